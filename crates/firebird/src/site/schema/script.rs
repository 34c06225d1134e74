//! Runs an upgrade script. It is committed halfway only where Firebird needs that: between DDL and a statement
//! that may use it. A note then lists the statements that are done, and the next try leaves those out.

use rowcast_model::{Error, Result};
use rowcast_sites::engine::Books;

use super::cover::{Definition, EVERY_CHANGE, TABLE_TRIGGER_PREFIX};
use super::statements::split;
use crate::names::digest;
use crate::site::FirebirdSite;
use crate::tokens::words;
use crate::triggers::{EVERY_TABLE, announce};

const NOTE: &str = "firebird/script";
const DDL: [&str; 9] =
    ["CREATE", "ALTER", "DROP", "RECREATE", "GRANT", "REVOKE", "COMMENT", "DECLARE", "SET"];
const NEEDS: &str = "SELECT RDB$DEPENDED_ON_NAME, RDB$FIELD_NAME FROM RDB$DEPENDENCIES \
    WHERE RDB$DEPENDENT_NAME = ? AND RDB$FIELD_NAME IS NOT NULL";

/// Statements, by their digests.
#[derive(Default)]
pub struct Progress {
    /// Committed by an earlier try, and not met yet in this one.
    earlier: Vec<String>,
    done: Vec<String>,
    /// How many of `done` are committed.
    committed: usize,
    has_written: bool,
}

impl Progress {
    pub fn after_commit(&mut self, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| error.during("the script's changes cannot be committed"))?;
        (self.committed, self.has_written) = (self.done.len(), false);
        Ok(())
    }

    pub fn kept_statements(&self) -> usize {
        self.committed + self.earlier.len()
    }
}

impl FirebirdSite {
    pub(in crate::site) fn save_progress(&mut self) -> Result<()> {
        let Some(Progress { earlier, done, .. }) = &self.work()?.script else { return Ok(()) };
        let note = [&done[..], earlier].concat().join(" ");
        self.set_note(NOTE, Some(&note))
    }

    pub(in crate::site) fn forget_progress(&mut self) -> Result<()> {
        self.set_note(NOTE, None)
    }

    fn progress(&mut self) -> Result<&mut Progress> {
        Ok(self.work()?.script.get_or_insert_default())
    }

    pub(super) fn run_statements(&mut self, script: &str) -> Result<()> {
        if self.work()?.script.is_none() {
            let note = self.notes(NOTE)?.pop().map(|(_, note)| note).unwrap_or_default();
            self.progress()?.earlier = note.split_whitespace().map(String::from).collect();
        }
        announce(&mut self.connection, EVERY_TABLE)?;
        for (place, sql) in split(script).into_iter().enumerate() {
            let (print, progress) = (
                digest(sql.split_whitespace().collect::<String>().as_bytes())[..16].to_owned(),
                self.progress()?,
            );
            match progress.earlier.iter().position(|earlier| *earlier == print) {
                Some(place) => _ = (progress.earlier.remove(place), progress.committed += 1),
                None => self
                    .run_statement(sql)
                    .map_err(|error| error.during(format_args!("statement {}", place + 1)))?,
            }
            self.progress()?.done.push(print);
        }
        self.forget_catalog();
        Ok(())
    }

    fn run_statement(&mut self, sql: &str) -> Result<()> {
        let words = words(sql);
        let is_ddl = DDL.contains(&words[0].as_str());
        let reads_rows = match Vec::from_iter(words.iter().take(3).map(String::as_str))[..] {
            ["COMMIT", ..] => return self.checkpoint(),
            ["ROLLBACK" | "CONNECT", ..] | ["SET", "TRANSACTION", ..] | [_, "DATABASE", ..]
                if words[0] != "ALTER" =>
            {
                return Err(Error::failed(
                    "a script cannot roll back, start a transaction, or use another database",
                ));
            }
            ["ALTER" | "DROP" | "RECREATE", "TABLE", ..] | [_, "INDEX", ..] | [_, _, "INDEX"] => true,
            _ => false,
        };
        // Such DDL would meet both the old and the new version of each row.
        if if is_ddl { reads_rows && self.progress()?.has_written } else { self.work()?.has_ddl } {
            self.checkpoint()?;
        }
        if words[0] == "ALTER"
            && words[1..].iter().any(|word| ["ALTER", "DROP", "DOMAIN"].contains(&word.as_str()))
        {
            self.clear_the_way(&words)?;
        }
        self.connection.forget_statements();
        let dialect = self.connection.facts.dialect;
        self.connection.patiently(|connection| connection.run_in_dialect(sql, dialect))?;
        self.work()?.has_ddl |= is_ddl;
        self.progress()?.has_written |= !is_ddl;
        Ok(())
    }

    /// Drops each of Rowcast's triggers that reads a column which the statement names. The others stay, so that no
    /// failure can leave their tables without.
    fn clear_the_way(&mut self, words: &[String]) -> Result<()> {
        let is_named = |name: &crate::wire::Datum| words.contains(&name.to_string());
        for (name, stored) in self.own_triggers()? {
            if !name.starts_with(TABLE_TRIGGER_PREFIX) || !words.contains(&stored.table) {
                continue;
            }
            let needs = self.connection.rows(NEEDS, &[name.as_str().into()])?;
            if needs.iter().any(|need| need.iter().all(is_named)) {
                self.run_ddl(&format!("DROP TRIGGER {name}"))?;
                let journal =
                    needs.iter().map(|need| need[0].to_string()).find(|table| *table != stored.table);
                let grants = Vec::from_iter(
                    journal.map(|journal| format!("INSERT ON {}", rowcast_model::quote_identifier(&journal))),
                );
                let definition =
                    Definition { name, table: stored.table, events: EVERY_CHANGE, body: stored.body, grants };
                self.work()?.restorers.extend(definition.statements());
            }
        }
        Ok(())
    }
}
