//! Our connection to the application's file, and its transactions.
//!
//! Never open the file other than through SQLite: closing any descriptor of a file drops all the
//! POSIX locks that the process holds on it.

use std::fs::Metadata;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rowcast_capture::{Capture, Finding, StopFlag};
use rowcast_model::Error;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params};

use crate::failure::Outcome;

/// SQLite's own back-off grows to 100 ms, and would rarely hit the gaps that a busy writer leaves.
const LOCK_POLL: Duration = Duration::from_micros(500);
/// Kept short because, without WAL, waiting to write keeps the application's new readers out.
const LOCK_POLLS_PER_ATTEMPT: i32 = 100;
const PAUSE_BETWEEN_ATTEMPTS: Duration = Duration::from_millis(20);
const LONG_WAIT: Duration = Duration::from_secs(3);

/// How long to wait for a lock.
#[derive(Clone, Copy)]
pub enum Patience<'a> {
    OneAttempt,
    For(Duration),
    UntilStopped(&'a StopFlag),
    ForOrUntilStopped(Duration, &'a StopFlag),
    /// Until the capture is stopped, with a warning if the wait is long.
    Of(&'a Capture),
}

pub struct Database {
    connection: Connection,
    /// As the user gave it.
    pub path: PathBuf,
    identity: Option<(u64, u64)>,
}

impl Deref for Database {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Database {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

impl Database {
    pub fn open(path: &Path) -> Outcome<Self> {
        let unusable = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::NotFound => Error::failed(format!("there is no file {}", path.display()))
                .with_fix("check the path; Rowcast does not create a database"),
            _ => Error::io(format_args!("open {}", path.display()), &error),
        };
        let metadata = path.metadata().map_err(unusable)?;
        if !metadata.is_file() {
            let cause = format!("{} is not a SQLite database, nor a regular file", path.display());
            return Err(Error::failed(cause).with_fix("give the path of the database file").into());
        }
        // SQLite gives relative names such as `:memory:` and `file:x` a meaning of their own.
        let absolute = std::path::absolute(path).map_err(unusable)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(absolute, flags)?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.busy_handler(Some(|polls| {
            std::thread::sleep(LOCK_POLL);
            polls < LOCK_POLLS_PER_ATTEMPT
        }))?;
        Ok(Self { connection, path: path.to_owned(), identity: identity(&metadata) })
    }

    /// Fails if the path no longer leads to the file that we have open.
    pub fn metadata(&self) -> Outcome<Metadata> {
        let same = self.path.metadata().ok().filter(|metadata| identity(metadata) == self.identity);
        same.ok_or_else(|| {
            Error::gap(format!("{} was removed or replaced while Rowcast read it", self.path.display()))
                .into()
        })
    }

    /// The first column of the first row, if there is a row.
    pub fn find<T: FromSql>(&self, sql: &str, params: impl Params) -> Outcome<Option<T>> {
        Ok(self.prepare_cached(sql)?.query_row(params, |row| row.get(0)).optional()?)
    }

    pub fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Outcome<T> {
        Ok(self.prepare_cached(sql)?.query_row(params, |row| row.get(0))?)
    }

    pub fn list<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Outcome<Vec<T>> {
        Ok(self.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    /// Returns the number of rows changed.
    pub fn run(&self, sql: &str, params: impl Params) -> Outcome<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    pub fn can_compile(&self, sql: &str) -> bool {
        self.prepare(sql).is_ok()
    }

    /// Grows with each change of the schema, and with each `VACUUM`.
    pub fn schema_version(&self) -> Outcome<i64> {
        self.value("PRAGMA main.schema_version", [])
    }

    pub fn is_wal(&self) -> Outcome<bool> {
        Ok(self.value::<String>("PRAGMA main.journal_mode", [])? == "wal")
    }

    pub fn is_utf16(&self) -> Outcome<bool> {
        Ok(self.value::<String>("PRAGMA main.encoding", [])? != "UTF-8")
    }

    /// Starts a transaction that holds its read lock already, so that nothing in it finds the file busy.
    pub fn begin_read(&self, patience: Patience) -> Outcome<()> {
        self.retry(patience, || {
            self.run("BEGIN", [])?;
            self.find::<i64>("SELECT 1 FROM main.sqlite_master LIMIT 1", []).map(drop)
        })
    }

    /// Ends the open transaction, if there is one.
    pub fn end(&self) -> Outcome<()> {
        if !self.is_autocommit() {
            self.run("COMMIT", [])?;
        }
        Ok(())
    }

    pub fn read<T>(&self, patience: Patience, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        self.begin_read(patience)?;
        work().and_then(|value| self.end().map(|()| value)).inspect_err(|_| self.abandon())
    }

    /// Runs `work` in a write transaction; again, if that could not be committed for a lock.
    pub fn write<T>(&self, patience: Patience, mut work: impl FnMut() -> Outcome<T>) -> Outcome<T> {
        self.retry(patience, || {
            self.run("BEGIN EXCLUSIVE", [])?;
            let value = work()?;
            self.end()?;
            Ok(value)
        })
    }

    /// Rolls back the open transaction, if there is one.
    pub fn abandon(&self) {
        if !self.is_autocommit() {
            // The error that brought us here is the one to report, and closing rolls back too.
            let _ = self.execute_batch("ROLLBACK");
        }
    }

    /// Tries again while the file is busy. A failed attempt is rolled back.
    pub fn retry<T>(&self, patience: Patience, mut attempt: impl FnMut() -> Outcome<T>) -> Outcome<T> {
        let started = Instant::now();
        let mut has_warned = false;
        loop {
            let failure = match attempt().inspect_err(|_| self.abandon()) {
                Err(failure) if failure.is_busy() => failure,
                outcome => return outcome,
            };
            match patience {
                Patience::For(limit) if started.elapsed() < limit => {}
                Patience::ForOrUntilStopped(limit, stop) if started.elapsed() < limit => stop.check()?,
                Patience::OneAttempt | Patience::For(_) | Patience::ForOrUntilStopped(..) => {
                    return Err(failure);
                }
                Patience::UntilStopped(stop) => stop.check()?,
                Patience::Of(capture) => {
                    capture.stop.check()?;
                    if started.elapsed() > LONG_WAIT && !std::mem::replace(&mut has_warned, true) {
                        let message =
                            format!("{} is locked by another program; waiting", self.path.display());
                        capture.observer.notice(&Finding::warning(message));
                    }
                }
            }
            std::thread::sleep(PAUSE_BETWEEN_ATTEMPTS);
        }
    }
}

/// The file, and those that SQLite may keep beside it.
pub fn files_of(path: &Path) -> [PathBuf; 4] {
    ["", "-wal", "-shm", "-journal"].map(|ending| {
        let mut name = path.as_os_str().to_owned();
        name.push(ending);
        name.into()
    })
}

#[cfg(unix)]
fn identity(metadata: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino()))
}

/// Windows lets nobody replace a file that SQLite has open.
#[cfg(not(unix))]
fn identity(_: &Metadata) -> Option<(u64, u64)> {
    None
}
