//! Keeps a column out of the log whatever it and its table come to be called.
//!
//! Each table that has had an excluded column has a note. In doubt a column stays out, for as long as the
//! entry that first excluded it is in the settings.

use rowcast_model::{Column, Ddl, ExcludedColumns, Result, Table, TableName};
use serde::{Deserialize, Serialize};

use crate::Writer;
use crate::frame::to_json;

const NOTES: &str = "excluded-columns/";
/// Each names the table that a table was part of, or was renamed from.
const FOREBEAR_NOTES: &str = "excluded-columns-from/";
/// Renames can form a ring.
const MOST_FOREBEARS: usize = 16;

/// What tells a table from the others.
#[derive(Clone, Copy)]
pub enum TableKey<'a> {
    Id(u64),
    Name(&'a TableName),
}

impl TableKey<'_> {
    fn text(self) -> String {
        match self {
            Self::Id(id) => id.to_string(),
            Self::Name(name) => name.quoted().to_ascii_lowercase(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Memory {
    table: TableName,
    /// The names of all its columns, as last seen.
    columns: Vec<String>,
    hidden: Vec<Hidden>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Hidden {
    id: Option<u32>,
    name: String,
    /// The table and column that the settings name.
    origin: (TableName, String),
}

impl Hidden {
    fn is(&self, column: &Column) -> bool {
        self.id
            .zip(column.id)
            .map_or(self.name.eq_ignore_ascii_case(&column.name), |(one, other)| one == other)
    }

    /// For a column with no number. A renamed one has a new name, and is where it was but for those that
    /// were dropped before it; an added one comes after all the old ones.
    fn may_have_become(&self, place: usize, table: &Table, before: &[String]) -> bool {
        let Some(was_at) = before.iter().position(|name| *name == self.name) else { return false };
        let (column, is_among) =
            (&table.columns[place], |names: &[String], c: &Column| names.contains(&c.name));
        column.id.is_none()
            && place <= was_at
            && !is_among(before, column)
            && !table.key.contains(&place)
            && !table.columns.iter().take(was_at + 1).any(|column| column.name == self.name)
            && !table.columns[..place].iter().any(|earlier| is_among(&before[was_at..], earlier))
            && !table.columns[place..].iter().any(|later| is_among(&before[..was_at], later))
    }
}

impl Writer {
    pub fn excludes_columns(&self) -> bool {
        !self.excluded.is_empty()
    }

    /// As the settings name them.
    pub fn excluded_columns(&self) -> &ExcludedColumns {
        &self.excluded
    }

    /// Says that `heir` has the columns of `forebear`: it is one of its partitions, or its new name.
    pub fn pass_on_exclusions(&mut self, forebear: TableKey<'_>, heir: TableKey<'_>) {
        let forebear = forebear.text();
        if self.memory(&forebear).is_some() || self.inherited_memory(&forebear).is_some() {
            self.set_note(&format!("{FOREBEAR_NOTES}{}", heir.text()), Some(forebear));
        }
    }

    /// Says which columns are left out although the settings do not name them as they are now called.
    pub fn take_followed_exclusions(&mut self) -> Vec<String> {
        std::mem::take(&mut self.followed_exclusions)
    }

    /// Whether the statement's text may hold a value of an excluded column: in a default, a condition, a
    /// query, or the bounds of a partition.
    pub fn may_reveal_excluded(&self, ddl: &Ddl) -> bool {
        let Some(sql) = ddl.sql.as_ref().filter(|_| self.excludes_columns()) else { return false };
        let sql = sql.to_ascii_lowercase().replace("\"\"", "\"");
        let table = ddl.table_name();
        let names = |name: &str| sql.contains(&name.to_ascii_lowercase());
        let mut memories = self.notes(NOTES).filter_map(|(_, note)| self.parse_memory(note));
        self.excluded.are_named_in(&sql, table.as_ref())
            || memories.any(|memory| {
                (Some(&memory.table) == table.as_ref() || names(&memory.table.table))
                    && (names("values") || memory.hidden.iter().any(|hidden| names(&hidden.name)))
            })
    }

    /// The names that the table's excluded columns have had.
    pub fn excluded_names(&self, table: TableKey<'_>) -> Vec<String> {
        let memory = self.memory(&table.text()).or_else(|| self.inherited_memory(&table.text()));
        memory.into_iter().flat_map(|memory| memory.hidden).map(|hidden| hidden.name).collect()
    }

    /// For each column, whether it enters the log.
    pub(crate) fn kept_columns(&mut self, table: &Table) -> Result<Vec<bool>> {
        if !self.excludes_columns() {
            return Ok(vec![true; table.columns.len()]);
        }
        let key = table.id.map_or(TableKey::Name(&table.name), TableKey::Id).text();
        let (mut hidden, mut before) = (Vec::new(), Vec::new());
        for memory in [self.inherited_memory(&key), self.memory(&key)].into_iter().flatten() {
            hidden.extend(memory.hidden);
            before = memory.columns;
        }
        let mut found = Vec::new();
        for (place, column) in table.columns.iter().enumerate() {
            let own_name = || (table.name.clone(), column.name.clone());
            let named = self.excluded.contains(&table.name, &column.name).then(own_name);
            let known = hidden.iter().find(|hidden| hidden.is(column));
            let former =
                known.or_else(|| hidden.iter().find(|old| old.may_have_become(place, table, &before)));
            if let (None, Some(Hidden { origin: (old_table, old_name), .. })) = (&named, former) {
                let (name, table) = (&column.name, &table.name);
                self.followed_exclusions.push(format!(
                    "the column {name:?} of {table} is left out, as it is taken for the excluded {old_name:?} of \
                     {old_table}"
                ));
            }
            let origin = named.or_else(|| former.map(|former| former.origin.clone()));
            found.push(origin.map(|origin| Hidden { id: column.id, name: column.name.clone(), origin }));
        }
        let is_kept = found.iter().map(Option::is_none).collect();
        // The new entries come first, and the old ones stay: rows of an earlier shape may still be on their way.
        let mut all: Vec<Hidden> = Vec::new();
        for entry in found.into_iter().flatten().chain(hidden) {
            if !all.iter().any(|other| (other.id, &other.name) == (entry.id, &entry.name)) {
                all.push(entry);
            }
        }
        if !all.is_empty() {
            let columns = table.columns.iter().map(|column| column.name.clone()).collect();
            let note = to_json(&Memory { table: table.name.clone(), columns, hidden: all })?;
            self.set_note(&format!("{NOTES}{key}"), Some(String::from_utf8_lossy(&note).into_owned()));
        }
        Ok(is_kept)
    }

    fn memory(&self, key: &str) -> Option<Memory> {
        self.parse_memory(self.note(&format!("{NOTES}{key}"))?)
    }

    /// Less the columns that the settings no longer exclude.
    fn parse_memory(&self, note: &str) -> Option<Memory> {
        let mut memory: Memory = serde_json::from_str(note).ok()?;
        memory.hidden.retain(|Hidden { origin: (table, column), .. }| self.excluded.contains(table, column));
        Some(memory).filter(|memory| !memory.hidden.is_empty())
    }

    /// By name alone, as another table has other numbers.
    fn inherited_memory(&self, key: &str) -> Option<Memory> {
        let forebear = |key: &str| self.note(&format!("{FOREBEAR_NOTES}{key}"));
        let forebears = std::iter::successors(forebear(key), |key| forebear(key));
        let mut memory = forebears.take(MOST_FOREBEARS).find_map(|key| self.memory(key))?;
        memory.hidden.iter_mut().for_each(|hidden| hidden.id = None);
        Some(memory)
    }
}
