//! The triggers that must see applied rows: those of a stream that reads the same file, and those that
//! keep a virtual table, such as a full-text index, in step. SQLite turns triggers off all at once, but
//! still fires temporary ones, so these get a temporary copy for as long as the transaction lasts.

use std::collections::HashMap;

use rowcast_model::quote_identifier;
use rusqlite::config::DbConfig;

use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::{StoredTrigger, has_words, stored_triggers, written_tables};
use crate::site::{TRIGGER_PREFIX, forget_suspects};
use crate::triggers::layout_of;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Site,
    Stream,
    /// It writes to virtual tables alone.
    Index,
    /// It writes to a virtual table and to another, which must not be written to a second time.
    Mixed,
    Application,
}

pub fn virtual_tables(database: &Database) -> Outcome<Vec<String>> {
    let sql = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND rootpage = 0";
    database.list(sql, [], |row| row.get(0))
}

pub fn role_of(trigger: &StoredTrigger, virtual_tables: &[String]) -> Role {
    if trigger.name.starts_with(TRIGGER_PREFIX) {
        return Role::Site;
    } else if layout_of(&trigger.name).is_some() {
        return Role::Stream;
    }
    let written = written_tables(&trigger.sql);
    let is_virtual = |table: &&String| virtual_tables.iter().any(|name| name.eq_ignore_ascii_case(table));
    match written.iter().filter(is_virtual).count() {
        0 => Role::Application,
        count if count == written.len() => Role::Index,
        _ => Role::Mixed,
    }
}

#[derive(Clone, Default)]
pub struct Mirrors {
    /// The copies, for each table that this transaction has written to.
    by_table: HashMap<String, Vec<String>>,
}

impl Mirrors {
    /// To be called before a write to the table.
    pub fn prepare(&mut self, database: &Database, table: &str) -> Outcome<()> {
        if self.by_table.contains_key(table)
            || database.db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER)?
        {
            return Ok(());
        }
        if self.by_table.is_empty() {
            forget_suspects(database)?;
        }
        let virtual_tables = virtual_tables(database)?;
        let copies = self.by_table.entry(table.into()).or_default();
        for trigger in stored_triggers(database)? {
            // SQLite stores these first words in upper case, however they were typed.
            if trigger.table.eq_ignore_ascii_case(table)
                && matches!(role_of(&trigger, &virtual_tables), Role::Stream | Role::Index)
                && let Some(rest) = trigger.sql.strip_prefix("CREATE TRIGGER")
            {
                database.execute(&format!("CREATE TEMP TRIGGER{rest}"), [])?;
                copies.push(trigger.name);
            }
        }
        Ok(())
    }

    /// What a write to the table states, so that the table's own `ON CONFLICT` does not apply. It would also
    /// override the `OR REPLACE` in a trigger that keeps an index of text, so there it is left out if it can be.
    pub fn conflict_clause(&self, table: &str, table_sql: &str) -> &'static str {
        let has_copies = self.by_table.get(table).is_some_and(|copies| !copies.is_empty());
        if has_copies && !has_words(table_sql, &["on", "conflict"]) { "" } else { "OR ABORT" }
    }

    pub fn remove(&mut self, database: &Database) -> Outcome<()> {
        for name in self.by_table.drain().flat_map(|(_, copies)| copies) {
            database.execute_batch(&format!("DROP TRIGGER IF EXISTS temp.{}", quote_identifier(&name)))?;
        }
        Ok(())
    }
}
