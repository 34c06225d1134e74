//! The catalog: users, streams, filters and checkpoints in one SQLite file. Every write is fsynced.

mod filters;
mod sources;
mod streams;
mod users;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rowcast_model::{Error, ErrorKind, Result};
use rusqlite::{Connection, ErrorCode};

pub(crate) use self::filters::FilterChange;
pub(crate) use self::sources::SourceRecord;

/// "RCAT", in the file's header.
const APPLICATION_ID: i64 = 0x5243_4154;
const VERSION: i64 = 1;
/// Given up on a full disk, where only a checkpoint lets the change log shrink.
const RESERVE_BYTES: usize = 1 << 20;

pub(crate) struct Catalog {
    connection: Mutex<Connection>,
    path: PathBuf,
    reserve: PathBuf,
}

enum Failure {
    Sqlite(rusqlite::Error),
    Refused(Error),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

type Outcome<T> = Result<T, Failure>;

/// Opens a file that only its owner may read, making it if it is missing.
pub(crate) fn private_file(path: &Path) -> std::io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path)
}

impl Catalog {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let path = data_dir.join("catalog.db");
        private_file(&path).map_err(|error| Error::io(format_args!("open {}", path.display()), &error))?;
        let connection = Connection::open(&path).map_err(|error| explain(&path, error.into()))?;
        let catalog = Self { connection: connection.into(), path, reserve: data_dir.join("catalog.reserve") };
        let set_up = |connection: &Connection| {
            let is_new = catalog.is_new(connection)?;
            connection.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST",
            )?;
            Ok(is_new)
        };
        let is_new = catalog.read(|connection| match set_up(connection) {
            Err(Failure::Sqlite(error)) if may_be_full(&error) && catalog.give_up_reserve() => {
                set_up(connection)
            }
            outcome => outcome,
        })?;
        if is_new {
            catalog.write(|connection| {
                connection.execute_batch(include_str!("schema.sql"))?;
                connection.pragma_update(None, "application_id", APPLICATION_ID)?;
                Ok(connection.pragma_update(None, "user_version", VERSION)?)
            })?;
        }
        catalog.keep_reserve();
        Ok(catalog)
    }

    fn is_new(&self, connection: &Connection) -> Outcome<bool> {
        let number = |pragma| connection.pragma_query_value(None, pragma, |row| row.get::<_, i64>(0));
        let path = self.path.display();
        let refusal = match (number("application_id")?, number("user_version")?) {
            (APPLICATION_ID, VERSION) => return Ok(false),
            (0, 0) if number("schema_version")? == 0 => return Ok(true),
            (APPLICATION_ID, version) => Error::failed(format!(
                "{path} has format version {version}, and this Rowcast reads version {VERSION}"
            ))
            .with_fix("upgrade Rowcast"),
            _ => {
                Error::failed(format!("{path} is not a Rowcast catalog")).with_fix("choose another data_dir")
            }
        };
        Err(Failure::Refused(refusal))
    }

    /// Sets the reserve aside again, if it was used and there is room.
    pub fn keep_reserve(&self) {
        if !self.reserve.exists() && fs::write(&self.reserve, vec![0xa5; RESERVE_BYTES]).is_err() {
            // Half a reserve would take the last free bytes.
            let _ = fs::remove_file(&self.reserve);
        }
    }

    /// Returns whether that freed any space.
    pub fn give_up_reserve(&self) -> bool {
        fs::remove_file(&self.reserve).is_ok()
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> Outcome<T>) -> Result<T> {
        work(&self.connection.lock()).map_err(|failure| explain(&self.path, failure))
    }

    fn write<T>(&self, work: impl Fn(&Connection) -> Outcome<T>) -> Result<T> {
        let mut connection = self.connection.lock();
        let attempt = |connection: &mut Connection| {
            let transaction = connection.transaction()?;
            let outcome = work(&transaction)?;
            transaction.commit()?;
            Ok(outcome)
        };
        match attempt(&mut connection) {
            Err(Failure::Sqlite(error)) if may_be_full(&error) => {
                self.give_up_reserve();
                // After a checkpoint, the write-ahead file is written from its start again, which takes
                // no new space. If it fails, the second attempt reports what matters.
                let _ = connection.execute_batch("PRAGMA wal_checkpoint(RESTART)");
                attempt(&mut connection)
            }
            outcome => outcome,
        }
        .map_err(|failure| explain(&self.path, failure))
    }
}

fn may_be_full(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
}

fn explain(path: &Path, failure: Failure) -> Error {
    let error = match failure {
        Failure::Refused(error) => return error,
        Failure::Sqlite(error) => error,
    };
    let cause = format!("cannot use the catalog {}: {error}", path.display());
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => {
            Error::new(ErrorKind::DiskFull, cause).with_fix("free some space on that disk")
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Error::failed(cause)
            .with_fix("restore it from a backup; or remove it, and create the users and streams again"),
        _ => Error::failed(cause).with_fix("check that disk, and this user's access to the file"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_or_a_foreign_catalog_is_refused_and_left_alone() {
        for (change, expected) in [
            ("PRAGMA user_version = 2", "has format version 2"),
            ("PRAGMA application_id = 7", "not a Rowcast catalog"),
        ] {
            let directory = tempfile::tempdir().unwrap();
            Catalog::open(directory.path()).unwrap().connection.lock().execute_batch(change).unwrap();
            let before = fs::read(directory.path().join("catalog.db")).unwrap();
            let cause = Catalog::open(directory.path()).err().unwrap().cause;
            assert!(cause.contains(expected), "{cause}");
            assert_eq!(fs::read(directory.path().join("catalog.db")).unwrap(), before);
        }
    }
}
