//! Writes rows one by one, each with a prepared statement.

use std::borrow::Cow;
use std::collections::HashMap;

use rowcast_apply::{Field, Layout, Updates};
use rowcast_model::{Error, Row, RowWriter, Value, quote_identifier};
use rowcast_sites as shared;
use rusqlite::Statement;
use rusqlite::types::ValueRef;

use super::Trouble;
use super::dialect::{DIALECT, stored};
use super::tables::stored_sql;
use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::{declared_columns, joined};
use crate::values::push_stored;
use crate::writing::affinity::{Affinity, Storage, bound};
use crate::writing::mirror::Mirrors;

/// Holds rows between their going out and their coming back.
const HELD: &str = "temp.\"repl$held\"";

pub struct Table {
    /// Quoted, as are the other names here.
    pub(super) name: String,
    /// In the layout's order.
    pub(super) slots: Vec<Slot>,
    pub(super) key: Vec<usize>,
    /// All that are not generated, the target's own too.
    stored: Vec<String>,
    pub(super) rowid: &'static str,
    pub(super) on_conflict: &'static str,
    pub refuses_duplicates: bool,
}

pub(super) struct Slot {
    pub name: String,
    pub is_generated: bool,
    field: Field,
    storage: Storage,
    /// It has the affinity that the source's column has, so every value stays as it is.
    is_verbatim: bool,
    is_rowid: bool,
}

impl Slot {
    fn store(&self, value: Value<'_>) -> Result<shared::Value, Trouble> {
        let value = if self.is_verbatim { stored(value) } else { self.field.portable(value) };
        match self.storage.store(&value) {
            // SQLite would make up a number.
            Some(Cow::Borrowed(shared::Value::Null)) if self.is_rowid => {}
            Some(Cow::Borrowed(_)) => return Ok(value),
            Some(Cow::Owned(changed)) => return Ok(changed),
            None => {}
        }
        let cause = format!("the column {:?} cannot hold its value exactly", self.field.name);
        Err(Trouble::Unfit(rowcast_apply::unfit_value(cause)))
    }
}

impl Table {
    pub fn new(database: &Database, layout: &Layout, mirrors: &Mirrors) -> Outcome<Self> {
        let table = &layout.name.table;
        let columns = declared_columns(database, table, true)?;
        let is_utf16 = database.is_utf16()?;
        let is_strict =
            database.find("SELECT strict FROM pragma_table_list(?1) WHERE schema = 'main'", [table])?;
        let primary: Vec<String> =
            database.list("SELECT name FROM pragma_table_info(?1, 'main') WHERE pk > 0", [table], |row| {
                row.get(0)
            })?;
        let has_key_index: bool = database
            .value("SELECT count(*) > 0 FROM pragma_index_list(?1, 'main') WHERE origin = 'pk'", [table])?;
        let slot = |field: &Field| {
            let column = columns
                .iter()
                .find(|column| column.name.eq_ignore_ascii_case(&field.name))
                .ok_or_else(|| {
                    Error::failed(format!("it has lost the column {:?}", field.name))
                        .with_fix("start the sink again, which adds it, and take a snapshot of the table")
                })?;
            let affinity = Affinity::of(&column.type_name, is_strict == Some(true));
            Ok(Slot {
                name: quote_identifier(&column.name),
                is_generated: column.is_generated,
                storage: Storage { affinity, kind: field.kind, is_utf16 },
                is_verbatim: field
                    .native(DIALECT.engine)
                    .is_some_and(|source| Affinity::of(&source.type_name, true) == affinity),
                is_rowid: !has_key_index && primary.contains(&column.name),
                field: field.clone(),
            })
        };
        let is_in_key = |name: &String| {
            layout.key.iter().any(|&part| layout.fields[part].name.eq_ignore_ascii_case(name))
        };
        let is_free = |alias: &&str| !columns.iter().any(|column| column.name.eq_ignore_ascii_case(alias));
        Ok(Self {
            name: layout.name.quoted(),
            slots: layout.fields.iter().map(slot).collect::<Outcome<_>>()?,
            key: layout.key.clone(),
            stored: columns
                .iter()
                .filter(|column| !column.is_generated)
                .map(|column| quote_identifier(&column.name))
                .collect(),
            rowid: ["_rowid_", "rowid"].into_iter().find(is_free).unwrap_or("oid"),
            on_conflict: mirrors.conflict_clause(table, &stored_sql(database, table)?),
            refuses_duplicates: !primary.is_empty() && primary.iter().all(is_in_key),
        })
    }

    pub(super) fn written(&self) -> Vec<usize> {
        (0..self.slots.len()).filter(|&place| !self.slots[place].is_generated).collect()
    }

    pub(super) fn names(&self, places: &[usize]) -> String {
        joined(places.iter().map(|&place| self.slots[place].name.clone()))
    }

    /// Gives those columns to the parameters that follow the first `skipped`.
    fn bind(
        &self,
        statement: &mut Statement<'_>,
        skipped: usize,
        places: &[usize],
        row: &Row<'_>,
    ) -> Result<(), Trouble> {
        let values = Vec::from_iter(row.clone());
        for (index, &place) in places.iter().enumerate() {
            let value = self.slots[place].store(values.get(place).copied().unwrap_or(Value::Null))?;
            statement.raw_bind_parameter(skipped + index + 1, bound(&value))?;
        }
        Ok(())
    }

    fn has_key(&self) -> String {
        let parts = self
            .key
            .iter()
            .enumerate()
            .map(|(index, &place)| format!("{} = ?{}", self.slots[place].name, index + 1));
        Vec::from_iter(parts).join(" AND ")
    }

    pub(super) fn insert(&self, database: &Database, rows: &[Row<'_>]) -> Result<(), Trouble> {
        let places = self.written();
        let (names, marks) = (self.names(&places), vec!["?"; places.len()].join(", "));
        let mut statement = database.prepare_cached(&format!(
            "INSERT {} INTO {} ({names}) VALUES ({marks})",
            self.on_conflict, self.name
        ))?;
        for row in rows {
            self.bind(&mut statement, 0, &places, row)?;
            statement.raw_execute()?;
        }
        Ok(())
    }

    pub(super) fn update(&self, database: &Database, updates: &Updates<'_>) -> Result<Vec<usize>, Trouble> {
        let mut set = updates.columns.to_vec();
        set.retain(|&place| !self.slots[place].is_generated);
        let value = |column: &String| match set.iter().position(|&place| self.slots[place].name == *column) {
            Some(index) => format!("?{}", self.key.len() + index + 1),
            None => column.clone(),
        };
        let (table, has_key) = (&self.name, self.has_key());
        let sql = if updates.all_at_once {
            self.hold(database)?;
            format!(
                "INSERT INTO {HELD} SELECT {} FROM {table} WHERE {has_key}",
                joined(self.stored.iter().map(value))
            )
        } else {
            let columns = if set.is_empty() { &self.key[..1] } else { &set };
            let settings = columns
                .iter()
                .map(|&place| &self.slots[place].name)
                .map(|name| format!("{name} = {}", value(name)));
            format!("UPDATE {} {table} SET {} WHERE {has_key}", self.on_conflict, joined(settings))
        };
        let (mut statement, mut missed) = (database.prepare_cached(&sql)?, Vec::new());
        for (place, update) in updates.rows.iter().enumerate() {
            self.bind(&mut statement, 0, &self.key, &update.before)?;
            self.bind(&mut statement, self.key.len(), &set, &update.after)?;
            missed.extend((statement.raw_execute()? == 0).then_some(place));
        }
        drop(statement);
        if updates.all_at_once {
            self.delete(database, &Vec::from_iter(updates.rows.iter().map(|update| update.before.clone())))?;
            self.put_back(database)?;
        }
        Ok(missed)
    }

    /// Makes `HELD`, and gives its name. Its columns have no types, so values keep theirs.
    pub(super) fn hold(&self, database: &Database) -> Outcome<&'static str> {
        database.execute_batch(&format!("CREATE TABLE {HELD} ({})", self.stored.join(", ")))?;
        Ok(HELD)
    }

    pub(super) fn put_back(&self, database: &Database) -> Outcome<()> {
        let (table, names) = (&self.name, self.stored.join(", "));
        Ok(database.execute_batch(&format!(
            "INSERT {} INTO {table} ({names}) SELECT * FROM {HELD}; DROP TABLE {HELD}",
            self.on_conflict
        ))?)
    }

    pub(super) fn stored_names(&self) -> &[String] {
        &self.stored
    }

    /// What the table cannot hold is not in it.
    pub(super) fn delete(&self, database: &Database, rows: &[Row<'_>]) -> Result<(), Trouble> {
        if self.key.is_empty() {
            return self.delete_equal(database, rows);
        }
        let mut statement =
            database.prepare_cached(&format!("DELETE FROM {} WHERE {}", self.name, self.has_key()))?;
        for row in rows {
            match self.bind(&mut statement, 0, &self.key, row) {
                Err(Trouble::Unfit(_)) => {}
                bound => _ = (bound?, statement.raw_execute()?),
            }
        }
        Ok(())
    }

    /// One pass over the table finds them all, and tells `1` from `1.0` as `=` would not.
    fn delete_equal(&self, database: &Database, rows: &[Row<'_>]) -> Result<(), Trouble> {
        let mut wanted = HashMap::<Vec<u8>, usize>::new();
        for row in rows {
            let mut image = Vec::new();
            let mut values = self.slots.iter().zip(row.clone()).filter(|(slot, _)| !slot.is_generated);
            let push = |(slot, value): (&Slot, _)| {
                slot.store(value).map(|value| push_image(&mut image, bound(&value)))
            };
            if values.try_for_each(push).is_ok() {
                *wanted.entry(image).or_default() += 1;
            }
        }
        let (places, total) = (self.written(), wanted.values().sum());
        let mut scan = database.prepare_cached(&format!(
            "SELECT {}, {} FROM {}",
            self.names(&places),
            self.rowid,
            self.name
        ))?;
        let (mut stored, mut found, mut image) = (scan.raw_query(), Vec::<i64>::new(), Vec::new());
        while let Some(row) = stored.next()?.filter(|_| found.len() < total) {
            image.clear();
            (0..places.len())
                .try_for_each(|column| row.get_ref(column).map(|value| push_image(&mut image, value)))?;
            if let Some(left @ 1..) = wanted.get_mut(&image) {
                *left -= 1;
                found.push(row.get(places.len())?);
            }
        }
        drop(stored);
        let sql = format!("DELETE FROM {} WHERE {} = ?1", self.name, self.rowid);
        Ok(found.into_iter().try_for_each(|rowid| database.run(&sql, [rowid]).map(drop))?)
    }
}

fn push_image(image: &mut Vec<u8>, value: ValueRef<'_>) {
    // A column of real affinity does not keep the sign of zero.
    let value = if let ValueRef::Real(number) = value { ValueRef::Real(number + 0.0) } else { value };
    push_stored(&mut RowWriter::new(image), value);
}
