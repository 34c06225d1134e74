//! A single instance's catalog: one SQLite file. Every write is fsynced.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rowcast_log::sync_with_ancestors;
use rowcast_model::sql::{Argument, Sql, SqlRow};
use rowcast_model::{Error, ErrorKind, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Row, params_from_iter};

/// "RCAT", in the file's header.
const APPLICATION_ID: i64 = 0x5243_4154;
const VERSION: i64 = 1;
/// Given up on a full disk, where only a checkpoint lets the change log shrink.
const RESERVE_BYTES: usize = 1 << 20;

pub(crate) struct CatalogFile {
    connection: Mutex<Connection>,
    path: PathBuf,
    reserve: PathBuf,
}

/// Opens a file that only its owner may read, making it if it is missing.
pub(crate) fn private_file(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path)
}

impl CatalogFile {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let path = data_dir.join("catalog.db");
        private_file(&path).map_err(|error| Error::io(format_args!("open {}", path.display()), &error))?;
        let connection = Connection::open(&path).map_err(|error| explain(&path, &error))?;
        Self::on(connection, path, || sync_with_ancestors(data_dir))
    }

    pub(super) fn on(
        connection: Connection,
        path: PathBuf,
        sync_names: impl Fn() -> io::Result<()>,
    ) -> Result<Self> {
        let catalog = Self { connection: connection.into(), reserve: path.with_extension("reserve"), path };
        let is_new = catalog.with_room(|sql| {
            let is_new = catalog.is_new(sql)?;
            // On macOS a plain fsync leaves a write in the drive's cache.
            sql.batch("PRAGMA fullfsync = ON")?;
            sql.batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST")?;
            Ok(is_new)
        })?;
        let stamp = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}");
        // The last run may have left a commit that reads back and is not on disk, and the log is released by what
        // we read. So all is moved into the database, and a write starts the write-ahead file again.
        let first = match is_new {
            true => format!("BEGIN; {} {stamp}; COMMIT", include_str!("schema.sql")),
            false => format!("PRAGMA wal_checkpoint(RESTART); BEGIN; {stamp}; COMMIT"),
        };
        match catalog.with_room(|sql| sql.batch(&first)) {
            // The write-ahead file has been synced by then, and only an open catalog can make room.
            Err(error) if error.kind == ErrorKind::DiskFull && !is_new => {}
            outcome => outcome?,
        }
        // SQLite syncs the directory too, and ignores a failure.
        sync_names().map_err(|error| Error::io(format_args!("sync {}", catalog.path.display()), &error))?;
        catalog.keep_reserve();
        Ok(catalog)
    }

    fn is_new(&self, sql: &mut dyn Sql) -> Result<bool> {
        let mut number = |pragma| sql.one(&format!("PRAGMA {pragma}"), &[])?.get::<i64>(0);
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
        Err(refusal)
    }

    pub fn keep_reserve(&self) {
        if !self.reserve.exists() && fs::write(&self.reserve, vec![0xa5; RESERVE_BYTES]).is_err() {
            // Half a reserve would take the last free bytes.
            let _ = fs::remove_file(&self.reserve);
        }
    }

    pub fn give_up_reserve(&self) -> bool {
        fs::remove_file(&self.reserve).is_ok()
    }

    pub fn read<T>(&self, work: impl FnOnce(&mut dyn Sql) -> Result<T>) -> Result<T> {
        work(&mut Statements { connection: &self.connection.lock(), path: &self.path, may_be_full: false })
    }

    pub fn write<T>(&self, mut work: impl FnMut(&mut dyn Sql) -> Result<T>) -> Result<T> {
        self.with_room(|sql| {
            sql.batch("BEGIN")?;
            work(sql).and_then(|outcome| sql.batch("COMMIT").map(|()| outcome))
        })
    }

    /// Tries once more if the disk was full, after making what room it can.
    fn with_room<T>(&self, mut work: impl FnMut(&mut Statements<'_>) -> Result<T>) -> Result<T> {
        let connection = &self.connection.lock();
        let mut attempt = || {
            let mut sql = Statements { connection, path: &self.path, may_be_full: false };
            let outcome = work(&mut sql);
            if !connection.is_autocommit() {
                // The error that led here is the one to report.
                let _ = connection.execute_batch("ROLLBACK");
            }
            (outcome, sql.may_be_full)
        };
        match attempt() {
            (Err(_), true) => {
                self.give_up_reserve();
                // After a checkpoint, the write-ahead file is written from its start again, which takes
                // no new space. If it fails, the second attempt reports what matters.
                let _ = connection.execute_batch("PRAGMA wal_checkpoint(RESTART)");
                attempt().0
            }
            (outcome, _) => outcome,
        }
    }
}

struct Statements<'a> {
    connection: &'a Connection,
    path: &'a Path,
    may_be_full: bool,
}

impl Statements<'_> {
    fn batch(&mut self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(|error| self.failed(&error))
    }

    fn failed(&mut self, error: &rusqlite::Error) -> Error {
        self.may_be_full =
            matches!(error.sqlite_error_code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure));
        explain(self.path, error)
    }
}

impl Sql for Statements<'_> {
    fn query(&mut self, sql: &str, arguments: &[Argument<'_>]) -> Result<Vec<SqlRow>> {
        let values = arguments.iter().map(|argument| match *argument {
            Argument::Null => ValueRef::Null,
            Argument::Integer(number) => ValueRef::Integer(number),
            Argument::Text(text) => text.into(),
            Argument::Bytes(bytes) => bytes.into(),
        });
        let text = |value: ValueRef<'_>| match value {
            ValueRef::Null => None,
            ValueRef::Integer(number) => Some(number.to_string()),
            ValueRef::Real(number) => Some(number.to_string()),
            ValueRef::Text(text) => Some(String::from_utf8_lossy(text).into_owned()),
            ValueRef::Blob(bytes) => Some(SqlRow::text_of(bytes)),
        };
        let rows = self.connection.prepare_cached(sql).and_then(|mut statement| {
            let columns = 0..statement.column_count();
            let row = |row: &Row<'_>| {
                columns.clone().map(|at| row.get_ref(at).map(text)).collect::<Result<_, _>>().map(SqlRow)
            };
            statement.query_map(params_from_iter(values), row)?.collect()
        });
        rows.map_err(|error| self.failed(&error))
    }
}

fn explain(path: &Path, error: &rusqlite::Error) -> Error {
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
    fn a_commit_waits_for_the_drive() {
        let directory = tempfile::tempdir().unwrap();
        let catalog = CatalogFile::open(directory.path()).unwrap();
        let setting = |name| catalog.read(|sql| sql.one(&format!("PRAGMA {name}"), &[])?.get::<i64>(0));
        assert_eq!(["synchronous", "fullfsync"].map(setting), [Ok(2), Ok(1)]);
    }

    #[test]
    fn a_later_or_a_foreign_catalog_is_refused_and_left_alone() {
        for (change, expected) in [
            ("PRAGMA user_version = 2", "has format version 2"),
            ("PRAGMA application_id = 7", "not a Rowcast catalog"),
        ] {
            let directory = tempfile::tempdir().unwrap();
            CatalogFile::open(directory.path()).unwrap().connection.lock().execute_batch(change).unwrap();
            let before = fs::read(directory.path().join("catalog.db")).unwrap();
            let cause = CatalogFile::open(directory.path()).err().unwrap().cause;
            assert!(cause.contains(expected), "{cause}");
            assert_eq!(fs::read(directory.path().join("catalog.db")).unwrap(), before);
        }
    }
}
