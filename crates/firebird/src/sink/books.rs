//! `REPL$SINK`: each sink's position, its notes, and its steps.
//!
//! DDL commits apart from the position, so after a crash the events that caused it come again. Each such change
//! commits with a step that tells the next start to undo it or to skip it.

use rowcast_apply::check_format;
use rowcast_model::{Error, ErrorKind, Result, quote_identifier};
use serde::{Deserialize, Serialize};

use super::FirebirdTarget;
use crate::catalog;
use crate::triggers::{EVERY_TABLE, announce};
use crate::wire::{Connection, Datum, Options};

const TABLE: &str = "REPL$SINK";
/// Notes count from 0.
pub const POSITION: i64 = -1;
const STEPS: i64 = -2;
/// Inserted, and never committed.
const LOCK: i64 = -3;

/// Names are as stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Created {
        name: String,
        is_copy: bool,
    },
    Renamed {
        from: String,
        to: String,
    },
    Altered {
        table: String,
        layout_digest: String,
    },
    /// To be dropped once this is committed.
    Obsolete(String),
}

pub fn install(connection: &mut Connection) -> Result<()> {
    let is_there = |c: &mut Connection| {
        c.transact(Options::READ_ONLY_SNAPSHOT, |c| catalog::relation(c, TABLE)).map(|r| r.is_some())
    };
    if is_there(connection)? {
        return Ok(());
    }
    let sql = format!(
        "CREATE TABLE {TABLE} (SINK VARCHAR(200) CHARACTER SET UTF8 NOT NULL, ENTRY INTEGER NOT NULL, \
         FORMAT INTEGER NOT NULL, NOTE BLOB SUB_TYPE TEXT CHARACTER SET UTF8, PRIMARY KEY (SINK, ENTRY))"
    );
    match connection.transact(Options::READ_COMMITTED, |connection| connection.run(&sql)) {
        // Another sink may have been quicker.
        Err(error) if !is_there(connection)? => {
            Err(Error::from(error).during(format_args!("cannot make {TABLE}")))
        }
        _ => Ok(()),
    }
}

/// Drops the tables of all sinks in a transaction of its own, and says what they were.
pub fn uninstall(connection: &mut Connection) -> Result<Vec<String>> {
    connection.transact(Options::READ_COMMITTED, |connection| {
        let mut tables = catalog::table_names(connection)?;
        tables.retain(|name| name == TABLE || name.starts_with("REPL$SINK_"));
        tables
            .iter()
            .try_for_each(|name| connection.run(&format!("DROP TABLE {}", quote_identifier(name))))?;
        Ok(tables.iter().map(|name| format!("the table {name}")).collect())
    })
}

impl FirebirdTarget {
    pub(super) fn set_entry(&mut self, entry: i64, note: &str) -> Result<()> {
        let sql = format!("UPDATE OR INSERT INTO {TABLE} (SINK, ENTRY, FORMAT, NOTE) VALUES (?, ?, ?, ?)");
        let row = [self.id.as_str().into(), entry.into(), check_format(None)?.into(), note.into()];
        Ok(self.connection.execute_all(&sql, &[row])?)
    }

    fn entries(&mut self, condition: &str) -> Result<Vec<Vec<Datum>>> {
        let sql =
            format!("SELECT ENTRY, FORMAT, NOTE FROM {TABLE} WHERE SINK = ? AND {condition} ORDER BY ENTRY");
        Ok(self.connection.rows(&sql, &[self.id.as_str().into()])?)
    }

    pub(super) fn read_notes(&mut self) -> Result<Vec<String>> {
        Ok(self.entries("ENTRY >= 0")?.iter().map(|row| row[2].to_string()).collect())
    }

    pub(super) fn forget_entries(&mut self) -> Result<()> {
        let sql = format!("DELETE FROM {TABLE} WHERE SINK = ? AND ENTRY >= {POSITION}");
        self.connection.execute(&sql, &[self.id.as_str().into()])?;
        self.settle_steps()
    }

    pub(super) fn lock_and_begin(&mut self) -> Result<Option<String>> {
        self.connection.begin(Options::READ_COMMITTED)?;
        let sql = format!("INSERT INTO {TABLE} (SINK, ENTRY, FORMAT) VALUES (?, {LOCK}, 0)");
        match self.connection.execute(&sql, &[self.id.as_str().into()]) {
            Err(error) if error.is_duplicate() || error.error.kind == ErrorKind::Busy => {
                return Err(Error::new(ErrorKind::Busy, "another process is writing for this sink"));
            }
            outcome => outcome?,
        };
        self.lock = Some(self.connection.set_aside());
        self.connection.begin(Options::READ_COMMITTED)?;
        announce(&mut self.connection, EVERY_TABLE)?;
        let mut position = None;
        self.steps.clear();
        for row in self.entries(&format!("ENTRY IN ({POSITION}, {STEPS})"))? {
            check_format(row[1].integer())?;
            match row[0].integer() {
                Some(POSITION) => position = Some(row[2].to_string()),
                _ => {
                    self.steps = serde_json::from_str(&row[2].to_string()).map_err(|error| {
                        Error::failed(format!("the destination's table {TABLE} was altered ({error})"))
                    })?;
                }
            }
        }
        self.undo_steps()?;
        Ok(position)
    }

    /// In the open transaction. An obsolete table is stored only with the position, as DDL may commit before that.
    pub(super) fn record(&mut self, step: Step) -> Result<()> {
        let is_stored_now = !matches!(step, Step::Obsolete(_));
        self.steps.push(step);
        if is_stored_now { self.store_steps(false) } else { Ok(()) }
    }

    fn store_steps(&mut self, with_obsolete: bool) -> Result<()> {
        let steps = Vec::from_iter(
            self.steps.iter().filter(|step| with_obsolete || !matches!(step, Step::Obsolete(_))),
        );
        if steps.is_empty() {
            let sql = format!("DELETE FROM {TABLE} WHERE SINK = ? AND ENTRY = {STEPS}");
            return Ok(self.connection.execute(&sql, &[self.id.as_str().into()]).map(drop)?);
        }
        self.set_entry(STEPS, &serde_json::json!(steps).to_string())
    }

    /// The position that is about to commit accounts for them.
    pub(super) fn settle_steps(&mut self) -> Result<()> {
        if self.steps.is_empty() {
            return Ok(());
        }
        self.steps.retain(|step| matches!(step, Step::Obsolete(_)));
        self.store_steps(true)
    }

    /// One that somebody is reading stays on the list.
    pub(super) fn drop_obsolete_tables(&mut self) {
        for place in (0..self.steps.len()).rev() {
            let Step::Obsolete(name) = self.steps[place].clone() else { continue };
            let step = self.steps.remove(place);
            let dropped = self.apart(Options { lock_seconds: 0, ..Options::READ_COMMITTED }, |target| {
                target.drop_if_there(&name).and_then(|()| target.store_steps(true))
            });
            if dropped.is_err() {
                self.steps.insert(place, step);
            }
        }
    }

    /// Commits the work in a transaction beside the open one.
    pub(super) fn apart(
        &mut self,
        options: Options<'_>,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let outer = self.connection.set_aside();
        let begun = self.connection.begin(options).map_err(Error::from);
        let outcome = begun.and_then(|()| work(self)).and_then(|()| Ok(self.connection.commit()?));
        self.connection.resume(outer);
        outcome
    }

    fn drop_if_there(&mut self, name: &str) -> Result<()> {
        if catalog::relation(&mut self.connection, name)?.is_some() {
            self.connection.forget_statements();
            self.connection.run(&format!("DROP TABLE {}", quote_identifier(name)))?;
        }
        Ok(())
    }

    /// Puts the tables back under the names that the stored notes know, last step first.
    fn undo_steps(&mut self) -> Result<()> {
        while let Some(place) =
            self.steps.iter().rposition(|step| matches!(step, Step::Created { .. } | Step::Renamed { .. }))
        {
            match self.steps[place].clone() {
                Step::Renamed { from, to } => {
                    let moved = self.existing(&to)?;
                    self.create_copy(&from, &moved)?;
                    self.move_rows(&moved, &from, |target| {
                        target.steps.pop();
                        target.steps.remove(place);
                        target.store_steps(true)
                    })?;
                }
                Step::Created { name, is_copy } => {
                    // Any other is used as it is, and somebody may have built on it by now.
                    let is_in_the_way =
                        |step: &Step| matches!(step, Step::Renamed { from, .. } if *from == name);
                    if is_copy || self.steps.iter().any(is_in_the_way) {
                        self.drop_if_there(&name)?;
                        // Its alterations go with it.
                        self.steps
                            .retain(|step| !matches!(step, Step::Altered { table, .. } if *table == name));
                    }
                    self.steps.remove(place);
                    self.store_steps(true)?;
                    self.checkpoint()?;
                }
                Step::Altered { .. } | Step::Obsolete(_) => {}
            }
        }
        Ok(())
    }
}
