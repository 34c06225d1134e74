//! Works out which suspects `REPLACE` really deleted.
//!
//! A suspect was deleted if the next thing to happen at its key is that a row arrives there, or if
//! nothing more happens and no row is there now. An update in place moves the suspicion to that
//! update's entry: the application's own `BEFORE` trigger may touch the row before it goes.
//!
//! The lists are temporary tables, as one statement can raise millions of suspects.

use std::collections::BTreeMap;
use std::rc::Rc;

use rowcast_capture::Capture;
use rusqlite::params;

use crate::database::Database;
use crate::failure::Outcome;
use crate::journal::{self, Cursor, Entry, Op};
use crate::layouts::{Captured, Layouts};
use crate::reading::Reading;
use crate::triggers::{ROW, has_exact_key};

pub const TEMPORARY_TABLES: &str = "
    CREATE TEMP TABLE rowcast_suspects(layout, identity, entry, PRIMARY KEY (layout, identity)) WITHOUT ROWID;
    CREATE TEMP TABLE rowcast_replaced(entry INTEGER PRIMARY KEY);";

/// The batch whose suspects are judged.
#[derive(Clone, Copy)]
pub struct Span {
    pub end: i64,
    pub schema_version: i64,
    /// False if a `VACUUM` may have renumbered rows among its entries.
    pub has_stable_rowids: bool,
}

#[derive(Default)]
pub struct Verdicts {
    /// The tables with suspects, by layout.
    involved: BTreeMap<i64, Rc<Captured>>,
    /// The tables with a suspect that cannot be judged.
    pub undecided: BTreeMap<i64, Rc<Captured>>,
}

impl Verdicts {
    /// Judges the suspects from the entry `first` to the end of the span.
    pub fn reach(
        reading: &mut Reading,
        layouts: &mut Layouts,
        capture: &mut Capture,
        first: i64,
        span: Span,
    ) -> Outcome<Self> {
        let database = reading.database;
        database.run("DELETE FROM temp.rowcast_suspects", [])?;
        database.run("DELETE FROM temp.rowcast_replaced", [])?;
        let (mut verdicts, mut cursor) = (Self::default(), Cursor { position: first - 1 });
        loop {
            // The tables show the present, so the entries written since the span count as well.
            let is_comparable = database.schema_version()? == span.schema_version;
            let end = if is_comparable { journal::end(database)? } else { span.end };
            let find_layout = |id| layouts.get(database, &mut capture.writer, id);
            cursor.read(database, end, find_layout, |entry| {
                entry.map_or(Ok(()), |entry| verdicts.follow(database, &entry, span))?;
                Ok(reading.has_time())
            })?;
            if cursor.position >= end && verdicts.look_in_tables(reading, layouts, is_comparable)? {
                return Ok(verdicts);
            }
            reading.cut_if_due(capture)?;
        }
    }

    /// Whether the row of this entry was deleted right after it.
    pub fn was_replaced(&self, database: &Database, entry: &Entry) -> Outcome<bool> {
        let sql = "SELECT 1 FROM temp.rowcast_replaced WHERE entry = ?1";
        Ok(matches!(entry.op, Op::Suspect | Op::Update)
            && self.involved.contains_key(&entry.captured.id)
            && database.find::<i64>(sql, [entry.id])?.is_some())
    }

    fn follow(&mut self, database: &Database, entry: &Entry, span: Span) -> Outcome<()> {
        let (layout, is_keyless) = (entry.captured.id, entry.captured.table().is_keyless());
        let rowid = entry.rowid.to_be_bytes();
        let identity = if is_keyless { &rowid } else { entry.key() };
        let is_in_span = entry.id <= span.end;
        let close = || {
            let sql = "DELETE FROM temp.rowcast_suspects WHERE layout = ?1 AND identity = ?2";
            database.run(sql, params![layout, identity])
        };
        match entry.op {
            Op::Suspect
                if is_in_span && (entry.has_null_key() || (is_keyless && !span.has_stable_rowids)) =>
            {
                self.undecided.insert(layout, entry.captured.clone());
            }
            Op::Suspect if is_in_span => {
                self.involved.entry(layout).or_insert_with(|| entry.captured.clone());
                let sql = "REPLACE INTO temp.rowcast_suspects VALUES (?1, ?2, ?3)";
                database.run(sql, params![layout, identity, entry.id])?;
            }
            _ if !self.involved.contains_key(&layout) => {}
            Op::Update if is_in_span => {
                let sql = "UPDATE temp.rowcast_suspects SET entry = ?3 WHERE layout = ?1 AND identity = ?2";
                database.run(sql, params![layout, identity, entry.id])?;
            }
            Op::Insert | Op::MovedTo => {
                let sql = "SELECT entry FROM temp.rowcast_suspects WHERE layout = ?1 AND identity = ?2";
                if let Some(suspect) = database.find(sql, params![layout, identity])? {
                    confirm(database, suspect)?;
                    close()?;
                }
            }
            Op::Suspect | Op::Update | Op::MovedFrom | Op::Delete => drop(close()?),
            _ => {}
        }
        Ok(())
    }

    /// Judges open suspects by whether their rows exist. Returns false if time ran out first.
    fn look_in_tables(&mut self, reading: &Reading, layouts: &Layouts, is_comparable: bool) -> Outcome<bool> {
        let database = reading.database;
        for (layout, captured) in &self.involved {
            let is_readable = is_comparable && layouts.live_id(&captured.table().name) == Some(*layout);
            let exists = existence_query(captured);
            loop {
                let open: Vec<(Vec<u8>, i64)> = database.list(
                    "SELECT identity, entry FROM temp.rowcast_suspects WHERE layout = ?1 ORDER BY identity LIMIT 256",
                    [layout],
                    |row| Ok((row.get(0)?, row.get(1)?)),
                )?;
                let Some((last, _)) = open.last() else { break };
                if !is_readable {
                    self.undecided.insert(*layout, captured.clone());
                    break;
                }
                for (_, entry) in &open {
                    if database.find::<i64>(&exists, [entry])?.is_none() {
                        confirm(database, *entry)?;
                    }
                }
                let sql = "DELETE FROM temp.rowcast_suspects WHERE layout = ?1 AND identity <= ?2";
                database.run(sql, params![layout, last])?;
                if !reading.has_time() {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

fn confirm(database: &Database, entry: i64) -> Outcome<()> {
    database.run("INSERT INTO temp.rowcast_replaced VALUES (?1)", [entry]).map(drop)
}

/// Finds the stored row that the entry `?1` is about.
fn existence_query(captured: &Captured) -> String {
    let table = captured.table();
    let condition = match table.rowid.as_ref().filter(|_| table.is_keyless()) {
        Some(rowid) => format!("{ROW}.{rowid} = (SELECT rid FROM main.rowcast_journal WHERE id = ?1)"),
        None => has_exact_key(table, journal::value_of_entry),
    };
    format!("SELECT 1 FROM main.{} AS {ROW} WHERE {condition}", table.quoted_name())
}
