//! SQLite as a site. This file holds the connection and its transactions.
//!
//! The site's lock is SQLite's write lock, so nothing changes under a transaction that has it.

pub(crate) mod affinity;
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
pub(crate) mod mirror;
mod objects;
mod references;
mod replid;
mod rows;
mod schema;
mod script;
mod surrogate;
mod triggers;
pub(crate) mod types;
mod uninstall;
mod versions;

use std::path::Path;
use std::time::{Duration, Instant};

use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sites::engine::{self, Lookup, Purpose};
use rusqlite::config::DbConfig;

use self::catalog::Catalog;
use self::mirror::Mirrors;
pub use self::objects::OwnTables;
use crate::database::{Database, Patience};
use crate::failure::{Failure, Outcome};

const ENGINE: &str = "sqlite";
const LOCK_WAIT: Duration = Duration::from_secs(10);
/// The cache size is in KiB. `EXTRA` makes a commit durable without WAL too.
const SETTINGS: &str = "PRAGMA synchronous = EXTRA; PRAGMA cache_size = -24000; PRAGMA temp_store = FILE";
/// Enough for the statements of some dozens of tables.
const CACHED_STATEMENTS: usize = 256;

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

pub(crate) fn patience(stop: &StopFlag) -> Patience<'_> {
    Patience::ForOrUntilStopped(LOCK_WAIT, stop)
}

pub(crate) fn connect(path: &Path, may_create: bool, stop: &StopFlag) -> Outcome<Database> {
    let is_new = may_create && create_file(path)?;
    let database = Database::open(path)?;
    database.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
    database.retry(patience(stop), || {
        if is_new {
            database.execute_batch("PRAGMA journal_mode = WAL")?;
        }
        Ok(database.execute_batch(SETTINGS)?)
    })?;
    Ok(database)
}

/// Returns false if it is there already.
fn create_file(path: &Path) -> Outcome<bool> {
    match std::fs::File::create_new(path) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(Error::io(format_args!("create {}", path.display()), &error).into()),
    }
}

/// Temporary triggers fire either way. Returns the setting as it was.
pub(crate) fn fire_triggers(database: &Database, is_on: bool) -> Outcome<bool> {
    let was_on = database.db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, is_on)?;
    Ok(was_on)
}

fn with_triggers<T>(database: &Database, is_on: bool, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let was_on = fire_triggers(database, is_on)?;
    let outcome = work();
    fire_triggers(database, was_on)?;
    outcome
}

/// An error of the user's tables or settings, with its fix.
fn refuse<T>(cause: String, fix: impl Into<String>) -> Outcome<T> {
    Err(Failure::from(Error::failed(cause).with_fix(fix)))
}

/// SQLite's own words, without the statement.
pub(crate) fn message_of(error: &rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    }
}

pub(crate) fn joined(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}
