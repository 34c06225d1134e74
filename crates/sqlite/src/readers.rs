//! Who reads the journal. Triggers write only while someone does, and rows go once all have them.
//!
//! A reader with durable state is registered until it is uninstalled. Any other holds a lease, so the
//! journal stops growing soon after it is killed.

use std::cell::Cell;
use std::time::{Duration, Instant, SystemTime};

use rowcast_capture::Capture;
use rowcast_model::{Error, Filter};
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::coverage::Coverage;
use crate::database::{Database, Patience};
use crate::failure::{Failure, Outcome};
use crate::journal::Anchor;
use crate::layouts::{Layout, Origin};
use crate::objects;
use crate::old_rows::OldRowTables;

const LEASE: Duration = Duration::from_secs(30);
const RENEW_AFTER: Duration = Duration::from_secs(10);
/// How long one purge may hold the write lock.
const PURGE_TIME: Duration = Duration::from_millis(40);
const PURGE_ROWS: i64 = 500;
const IS_CURRENT: &str = "(expires IS NULL OR expires > julianday('now'))";

/// What a reader asks of the triggers. It is kept in the database, as any reader may renew them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Wants {
    #[serde(flatten)]
    pub filter: Filter,
    #[serde(default)]
    pub old_rows: OldRowTables,
}

impl Wants {
    pub fn of(filter: &Filter, capture: &Capture) -> Outcome<Self> {
        Ok(Self { filter: filter.clone(), old_rows: OldRowTables::load(capture)? })
    }
}

pub fn all_wants(database: &Database) -> Outcome<Vec<Wants>> {
    let sql = format!("SELECT filter FROM main.rowcast_readers WHERE {IS_CURRENT}");
    let wants: Vec<String> = database.list(&sql, [], |row| row.get(0))?;
    wants.iter().map(|json| Ok(serde_json::from_str(json)?)).collect()
}

/// This reader's row in `rowcast_readers`.
pub struct Reader {
    id: String,
    pub is_durable: bool,
    /// By the wall clock, as the lease is: it runs on while the machine sleeps.
    renewed_at: Cell<SystemTime>,
}

impl Reader {
    pub fn new(id: String, is_durable: bool) -> Self {
        Self { id, is_durable, renewed_at: Cell::new(SystemTime::now()) }
    }

    fn lease_days(&self) -> Option<f64> {
        (!self.is_durable).then(|| LEASE.as_secs_f64() / 86_400.0)
    }

    fn lease_is_older_than(&self, age: Duration) -> bool {
        !self.is_durable && self.renewed_at.get().elapsed().map_or(true, |elapsed| elapsed >= age)
    }

    /// Registers with no position yet; `acknowledge` sets it.
    pub fn register(&self, database: &Database, wants: &Wants) -> Outcome<()> {
        self.unregister(database)?;
        database.run(
            "INSERT INTO main.rowcast_readers VALUES (?1, 0, julianday('now') + ?2, ?3)",
            params![self.id, self.lease_days(), serde_json::to_string(wants)?],
        )?;
        self.renewed_at.set(SystemTime::now());
        Ok(())
    }

    /// Removes this reader's row, and those whose leases have run out.
    fn unregister(&self, database: &Database) -> Outcome<()> {
        let sql = format!("DELETE FROM main.rowcast_readers WHERE id = ?1 OR NOT {IS_CURRENT}");
        database.run(&sql, [&self.id]).map(drop)
    }

    /// Unregisters for good, but leaves the tables for a successor.
    pub fn forget(&self, database: &Database) -> Outcome<()> {
        if database.can_compile("SELECT 1 FROM main.rowcast_readers") {
            self.unregister(database)
        } else {
            Ok(())
        }
    }

    /// What the triggers serve for this reader.
    pub fn wants(&self, database: &Database) -> Outcome<Wants> {
        let json: String =
            database.value("SELECT filter FROM main.rowcast_readers WHERE id = ?1", [&self.id])?;
        Ok(serde_json::from_str(&json)?)
    }

    pub fn set_wants(&self, database: &Database, wants: &Wants) -> Outcome<()> {
        let json = serde_json::to_string(wants)?;
        database.run("UPDATE main.rowcast_readers SET filter = ?2 WHERE id = ?1", [&self.id, &json]).map(drop)
    }

    /// Fails unless the journal holds every change after `anchor`.
    pub fn verify(&self, database: &Database, database_id: &str, anchor: Anchor) -> Outcome<()> {
        let lost = |what: &str| match self.lease_is_older_than(LEASE) {
            // Other readers tidy up after one whose lease has run out.
            true => Failure::Lapsed,
            false => Error::gap(format!("changes of {} were missed: {what}", database.path.display())).into(),
        };
        // The quick question spares the long one, which reads the whole schema.
        let quick = database.find::<String>("SELECT database_id FROM main.rowcast_meta", []);
        if quick.ok().flatten().as_deref() != Some(database_id) {
            return Err(lost(match objects::installation(database)? {
                Some(_) => "it is another database than before, or Rowcast was uninstalled from it since",
                None => "Rowcast was uninstalled from it, or it is another database than before",
            }));
        }
        let sql = format!("SELECT {IS_CURRENT} FROM main.rowcast_readers WHERE id = ?1");
        match database.find(&sql, [&self.id])? {
            None => Err(lost("this reader is no longer registered in it")),
            Some(false) => Err(Failure::Lapsed),
            Some(true) if Anchor::at(database, anchor.id)? == Some(anchor) => Ok(()),
            Some(true) => {
                Err(lost("it or the change log was restored from a backup, or its journal was emptied"))
            }
        }
    }

    pub fn must_renew(&self) -> bool {
        self.lease_is_older_than(RENEW_AFTER)
    }

    /// Renews the lease if that is due and the database is free. Needs no transaction to be open.
    pub fn stay_registered(&self, database: &Database) -> Outcome<()> {
        if !self.must_renew() {
            return Ok(());
        }
        let renew = || objects::installation(database)?.map_or(Ok(()), |_| self.acknowledge(database, 0));
        match database.write(Patience::OneAttempt, renew) {
            Err(failure) if failure.is_busy() => Ok(()),
            outcome => outcome,
        }
    }

    /// Gives up the rows before `position`, and renews the lease. One that has run out stays so, as the
    /// triggers may have been silent meanwhile.
    pub fn acknowledge(&self, database: &Database, position: i64) -> Outcome<()> {
        let sql = format!(
            "UPDATE main.rowcast_readers SET acked = max(acked, ?2), expires = julianday('now') + ?3
             WHERE id = ?1 AND {IS_CURRENT}"
        );
        if database.run(&sql, params![self.id, position, self.lease_days()])? > 0 {
            self.renewed_at.set(SystemTime::now());
        }
        Ok(())
    }

    /// Unregisters, and removes what no other reader needs.
    pub fn leave(&self, database: &Database) -> Outcome<()> {
        if objects::installation(database)?.is_none() {
            return Ok(());
        }
        self.unregister(database)?;
        if all_wants(database)?.is_empty() {
            objects::remove(database).map(drop)
        } else {
            Coverage::renew(database, Origin::Created)?;
            purge(database).map(drop)
        }
    }
}

/// Deletes journal rows that every reader has, for a short time. Returns whether it got them all.
pub fn purge(database: &Database) -> Outcome<bool> {
    let started = Instant::now();
    let sql = format!("SELECT coalesce(min(acked), 0) FROM main.rowcast_readers WHERE {IS_CURRENT}");
    let slowest: i64 = database.value(&sql, [])?;
    Layout::purge_before(database, slowest)?;
    let sql = "DELETE FROM main.rowcast_journal WHERE id < min(?1, (SELECT min(id) FROM main.rowcast_journal) + ?2)";
    while started.elapsed() < PURGE_TIME {
        if database.run(sql, [slowest, PURGE_ROWS])? == 0 {
            return Ok(true);
        }
    }
    Ok(false)
}
