//! What the application's schema holds.

mod definition;
mod index_sql;
mod inspect;
mod words;

use std::collections::HashMap;

pub use definition::{Definition, Input, KeyPart, Stored, Unique};
pub use inspect::{Declared, declared_columns};
use rowcast_capture::Finding;
use rowcast_model::{Filter, FilterLists, NameCase, Naming, TableName};
use words::has_option;
pub use words::{cannot_fail, has_words, plain_default, written_tables};

use crate::database::Database;
use crate::failure::Outcome;
use crate::{objects, site};

const SCHEMA: &str = "main";

pub fn table_name(table: &str) -> TableName {
    TableName::new(SCHEMA, table)
}

pub fn naming() -> Naming {
    Naming { default_schema: SCHEMA.into(), case: NameCase::Ignored }
}

/// The fix for a table that cannot be captured.
pub fn leave_out(name: &TableName) -> String {
    format!("leave it out with --exclude-tables '{name}' (in a server's config, exclude_tables)")
}

pub fn resolve_filter(lists: &FilterLists) -> Filter {
    lists.resolve(SCHEMA, NameCase::Ignored)
}

pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn joined(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

#[derive(Default)]
pub struct Schema {
    pub tables: Vec<Definition>,
    /// Wanted tables that cannot be captured, each with the reason.
    pub skipped: Vec<(TableName, &'static str)>,
    /// Wanted shadow tables, each with the virtual table that it stores.
    shadows: Vec<(TableName, TableName)>,
    all_names: Vec<TableName>,
}

impl Schema {
    /// Reads the tables that pass any of `filters`.
    pub fn read(database: &Database, filters: &[Filter]) -> Outcome<Self> {
        Self::read_where(database, |name| filters.iter().any(|filter| filter.passes(name)))
    }

    pub fn read_where(database: &Database, is_wanted: impl Fn(&TableName) -> bool) -> Outcome<Self> {
        let site_tables = site::OwnTables::find(database)?;
        let sql = "SELECT name, sql, rowid FROM main.sqlite_master WHERE type <> 'trigger' AND sql NOTNULL";
        let named = |row: &rusqlite::Row| {
            Ok((lossy_text(row, 0)?, Stored { sql: lossy_text(row, 1)?, rowid: row.get(2)? }))
        };
        let mut stored = HashMap::from_iter(database.list(sql, [], named)?);
        let listed: Vec<(String, String, bool)> = database.list(
            "SELECT name, type, wr FROM pragma_table_list
             WHERE schema = 'main' AND type <> 'view' AND name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY name",
            [],
            |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)),
        )?;
        let mut schema = Self::default();
        for (table, kind, is_without_rowid) in listed {
            let name = table_name(&table);
            if objects::is_our_table(&table) || site_tables.has(&table) {
                continue;
            }
            schema.all_names.push(name.clone());
            if !is_wanted(&name) {
                continue;
            }
            if kind == "shadow" {
                match shadow_owner(&table, &stored) {
                    Some(owner) => schema.shadows.push((name, table_name(owner))),
                    // A trigger on it would make the whole schema unreadable to a defensive connection.
                    None => {
                        schema.skipped.push((name, "SQLite takes it for a shadow table unless it is renamed"))
                    }
                }
                continue;
            }
            if kind == "virtual" {
                schema.skipped.push((name, "a virtual table and its shadow tables can have no triggers"));
                continue;
            }
            match inspect::table(database, table, is_without_rowid, &mut stored)? {
                Ok(definition) => schema.tables.push(definition),
                Err(reason) => schema.skipped.push((name, reason)),
            }
        }
        Ok(schema)
    }

    /// The names of the tables that a reader with this filter captures.
    pub fn tables_in<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = &'a str> {
        self.tables.iter().map(|table| table.name.as_str()).filter(|name| filter.passes(&table_name(name)))
    }

    pub fn has_table(&self, table: &str) -> bool {
        self.all_names.iter().any(|name| name.table == table)
    }

    /// What a reader with this filter should know that it does not get.
    pub fn warnings(&self, filter: &Filter) -> Vec<Finding> {
        // The warning about a virtual table speaks for the shadow tables that store it.
        let shadows = self.shadows.iter().filter(|(_, owner)| !filter.passes(owner));
        let shadows = shadows.map(|(name, _)| (name, "it is a shadow table of a virtual table"));
        let skipped = self.skipped.iter().map(|(name, reason)| (name, *reason)).chain(shadows);
        let skipped = skipped.filter(|(name, _)| filter.passes(name)).map(|(name, reason)| {
            Finding::warning(format!("{name} is not captured, because {reason}")).with_fix(leave_out(name))
        });
        skipped.chain(Finding::unmatched(filter, self.all_names.iter())).collect()
    }
}

/// The virtual table that a shadow table stores. SQLite goes by the name alone, so it also takes the
/// application's `X_content` for one where the full-text table `X` keeps no content of its own.
fn shadow_owner<'a>(table: &str, stored: &'a HashMap<String, Stored>) -> Option<&'a str> {
    let (owner, suffix) = table.rsplit_once('_')?;
    let (owner, Stored { sql, .. }) = stored.iter().find(|(name, _)| name.eq_ignore_ascii_case(owner))?;
    let is_external = has_option(sql, "content") && !has_option(sql, "contentless_unindexed");
    (!(is_external && suffix.eq_ignore_ascii_case("content"))).then_some(owner)
}

pub struct StoredTrigger {
    pub name: String,
    pub table: String,
    pub sql: String,
}

impl StoredTrigger {
    /// `RAISE(IGNORE)` and `RAISE(FAIL)` keep the change, but skip the triggers that are still to fire.
    pub fn can_skip_others(&self) -> bool {
        ["ignore", "fail"].iter().any(|action| has_words(&self.sql, &["raise", "(", action]))
    }
}

/// Every trigger, oldest first. SQLite fires the newest first.
pub fn stored_triggers(database: &Database) -> Outcome<Vec<StoredTrigger>> {
    database.list(
        "SELECT name, tbl_name, sql FROM main.sqlite_master WHERE type = 'trigger' ORDER BY rowid",
        [],
        |row| Ok(StoredTrigger { name: row.get(0)?, table: row.get(1)?, sql: lossy_text(row, 2)? }),
    )
}

/// SQL may hold comments and strings in any encoding.
pub fn lossy_text(row: &rusqlite::Row, index: usize) -> rusqlite::Result<String> {
    Ok(String::from_utf8_lossy(row.get_ref(index)?.as_bytes().unwrap_or_default()).into_owned())
}
