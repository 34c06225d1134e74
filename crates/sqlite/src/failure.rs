//! What goes wrong inside this crate, and how it is put to people.

use std::path::Path;

use rowcast_model::{Error, ErrorKind};
use rusqlite::{ErrorCode, ffi};

pub type Outcome<T> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    Sqlite(rusqlite::Error),
    /// Our lease ran out, so the triggers may have stopped writing for us.
    Lapsed,
    Explained(Error),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Explained(error)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::damaged(format_args!("a record cannot be read: {error}"))
    }
}

impl Failure {
    /// Someone other than Rowcast has written to its tables.
    pub fn damaged(detail: impl std::fmt::Display) -> Self {
        let cause = format!("Rowcast's tables in the database were altered ({detail})");
        Error::gap(cause).with_fix("run `rowcast uninstall` on the database").into()
    }

    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Sqlite(error) if is_busy(error))
    }

    pub fn explain(self, path: &Path) -> Error {
        match self {
            Self::Sqlite(error) => explain_sqlite(&error, path),
            Self::Lapsed => Error::new(ErrorKind::Busy, format!("the lease on {} ran out", path.display())),
            Self::Explained(error) => error,
        }
    }
}

/// SQLite's own words, without the statement.
pub fn message_of(error: &rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    }
}

/// Whether a row was refused for another that has its key, or one of its unique values.
pub fn is_duplicate(error: &rusqlite::Error) -> bool {
    let codes =
        [ffi::SQLITE_CONSTRAINT_UNIQUE, ffi::SQLITE_CONSTRAINT_PRIMARYKEY, ffi::SQLITE_CONSTRAINT_ROWID];
    error.sqlite_error().is_some_and(|error| codes.contains(&error.extended_code.get()))
}

fn is_busy(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed))
}

/// A WAL's index that cannot grow, as when the file is opened on a full disk, has a code of its own.
fn is_disk_full(error: &rusqlite::Error) -> bool {
    error.sqlite_error().is_some_and(|error| {
        error.code == ErrorCode::DiskFull || error.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE
    })
}

fn explain_sqlite(error: &rusqlite::Error, path: &Path) -> Error {
    let path = path.display();
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => Error::failed(format!("{path} is not a SQLite database"))
            .with_fix("check the path; Rowcast cannot read an encrypted database"),
        Some(ErrorCode::ReadOnly) => {
            Error::failed(format!("{path} is read-only, but Rowcast must keep a journal in it"))
                .with_fix("give this user write access to the file and to its directory")
        }
        Some(ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            Error::failed(format!("cannot open {path}, or a file that SQLite needs beside it"))
                .with_fix("give this user read and write access to the file and to its directory")
        }
        _ if is_disk_full(error) => {
            Error::new(ErrorKind::DiskFull, format!("the disk is full, so SQLite cannot work on {path}"))
                .with_fix("free some space beside that file, and in the directory for temporary files")
        }
        Some(ErrorCode::SystemIoFailure) => Error::failed(format!("cannot read or write {path}: {error}"))
            .with_fix("check the disk, its free space, and this user's quota and file size limit"),
        Some(ErrorCode::DatabaseCorrupt) => Error::failed(format!("{path} is damaged: {error}"))
            .with_fix("run PRAGMA integrity_check on it, and restore it from a backup if need be"),
        _ if is_busy(error) => Error::new(ErrorKind::Busy, format!("{path} is locked by another program"))
            .with_fix("end that program's transaction, and do not use PRAGMA locking_mode = EXCLUSIVE"),
        _ => Error::failed(format!("{path}: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_with_no_room_is_reported_as_a_full_disk() {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        let full = connection.execute_batch("PRAGMA max_page_count = 1; CREATE TABLE t(a)").unwrap_err();
        let error = Failure::from(full).explain(Path::new("shop.db"));
        assert_eq!(error.kind, ErrorKind::DiskFull);
        assert!(error.cause.contains("shop.db") && error.fix.is_some());
    }

    #[test]
    fn so_is_no_room_for_the_index_of_a_wal_but_no_other_failure_of_the_disk() {
        let kind = |code| {
            let error = rusqlite::Error::SqliteFailure(ffi::Error::new(code), None);
            Failure::from(error).explain(Path::new("shop.db")).kind
        };
        assert_eq!(kind(ffi::SQLITE_IOERR_SHMSIZE), ErrorKind::DiskFull);
        assert_eq!(kind(ffi::SQLITE_IOERR_READ), ErrorKind::Failed);
    }
}
