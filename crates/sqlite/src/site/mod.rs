//! SQLite as a site. This file holds the connection and its transactions.
//!
//! The site's lock is SQLite's write lock, so nothing changes under a transaction that has it.

mod archive;
mod books;
mod catalog;
mod check;
mod conflicts;
mod coverage;
mod create;
mod cuts;
mod describe;
mod journal;
mod lookup;
mod mapping;
mod objects;
mod references;
mod replid;
mod rows;
mod schema;
mod script;
mod surrogate;
mod triggers;
mod uninstall;
mod versions;

use std::path::Path;
use std::time::Instant;

use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sites::engine::{self, Lookup, Purpose};

use self::catalog::Catalog;
pub use self::objects::{OwnTables, TRIGGER_PREFIX, forget_suspects};
use crate::database::Database;
use crate::failure::{Failure, Outcome};
use crate::writing::mirror::Mirrors;
use crate::writing::{LOCK_WAIT, connect, fire_triggers, patience};

const ENGINE: &str = "sqlite";

pub struct SqliteSite {
    database: Database,
    /// The application's rows as they were before `stop_writing` gave up the lock.
    snapshot: Option<Database>,
    stop: StopFlag,
    catalog: Catalog,
    mirrors: Mirrors,
}

impl SqliteSite {
    /// A file that this creates is in WAL mode.
    pub fn open(path: &Path, may_create: bool, stop: &StopFlag) -> Result<Self> {
        let database = connect(path, may_create, stop).map_err(|failure| failure.explain(path))?;
        let (catalog, mirrors) = Default::default();
        Ok(Self { database, snapshot: None, stop: stop.clone(), catalog, mirrors })
    }

    fn explained<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Result<T> {
        self.stop.check()?;
        work(self).map_err(|failure| failure.explain(&self.database.path))
    }

    fn with<T>(&self, work: impl FnOnce(&Database) -> Outcome<T>) -> Result<T> {
        self.stop.check()?;
        work(&self.database).map_err(|failure| failure.explain(&self.database.path))
    }

    fn row_source(&self) -> &Database {
        self.snapshot.as_ref().unwrap_or(&self.database)
    }

    fn start(&mut self, purpose: Purpose<'_>) -> Outcome<()> {
        let (database, patience) = (&self.database, patience(&self.stop));
        database.metadata()?;
        fire_triggers(database, !matches!(purpose, Purpose::Apply { .. }))?;
        if matches!(purpose, Purpose::Look) {
            database.begin_read(patience)?;
        } else {
            // Without WAL this waits for readers now, so that no later statement finds the file busy.
            database.retry(patience, || database.run("BEGIN EXCLUSIVE", []))?;
        }
        self.catalog.refresh(database)
    }

    /// A commit ends a connection's snapshot, so a second one takes over the rows before the lock goes.
    /// Rowcast's own tables are read anew, and only another Rowcast could have changed them.
    fn release_write_lock(&mut self) -> Outcome<()> {
        if self.snapshot.is_some() || !self.database.is_wal()? {
            return Ok(());
        }
        let snapshot = Database::open(&self.database.path)?;
        snapshot.begin_read(patience(&self.stop))?;
        let notes = objects::notes(&self.database, "")?;
        self.database.end()?;
        self.database.begin_read(patience(&self.stop))?;
        if objects::notes(&self.database, "")? != notes {
            let cause = format!("another Rowcast process is at work on {}", self.database.path.display());
            return Err(Error::new(ErrorKind::Busy, cause).into());
        }
        self.snapshot = Some(snapshot);
        Ok(())
    }

    fn finish(&mut self) -> Outcome<()> {
        self.snapshot = None;
        self.mirrors.remove(&self.database)?;
        let started = Instant::now();
        loop {
            match self.database.end() {
                Err(failure) if failure.is_busy() && started.elapsed() < LOCK_WAIT => self.stop.check()?,
                outcome => return outcome,
            }
        }
    }
}

impl engine::Database for SqliteSite {
    fn engine(&self) -> &'static str {
        ENGINE
    }

    fn location(&self) -> String {
        self.database.path.display().to_string()
    }

    fn usual_schema(&self) -> Option<&'static str> {
        Some("main")
    }

    fn lookup(&mut self) -> Option<&mut dyn Lookup> {
        Some(self)
    }

    fn begin(&mut self, purpose: Purpose<'_>) -> Result<()> {
        self.explained(|site| site.start(purpose))
    }

    fn stop_writing(&mut self) -> Result<()> {
        self.explained(Self::release_write_lock)
    }

    fn commit(&mut self) -> Result<()> {
        self.explained(Self::finish)
    }

    fn roll_back(&mut self) {
        self.snapshot = None;
        self.database.abandon();
        (self.catalog, self.mirrors) = Default::default();
    }
}

/// An error of the user's tables or settings, with its fix.
fn refuse<T>(cause: String, fix: impl Into<String>) -> Outcome<T> {
    Err(Failure::from(Error::failed(cause).with_fix(fix)))
}
