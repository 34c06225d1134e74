//! The audit trail: who did what, in a SQLite file of its own.
//!
//! A trail that cannot be written stops nothing, as dropping a stream is how a full disk is mended. Each
//! entry is also a line of the server's log.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rowcast_model::{Error, Result, UnixMicros};
use rusqlite::{Connection, params};

use crate::catalog::private_file;

const VERSION: i64 = 1;
const KEPT_ENTRIES: i64 = 200_000;
const TRIM_EVERY: i64 = 1000;
const MAX_TEXT_CHARS: usize = 1000;

const SCHEMA: &str =
    "CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY AUTOINCREMENT, time_micros INTEGER NOT NULL,
    user TEXT NOT NULL, action TEXT NOT NULL, target TEXT NOT NULL, detail TEXT NOT NULL, error TEXT) STRICT";

/// None of it may hold a secret.
#[derive(Clone, Debug, Default)]
pub struct Deed {
    pub user: String,
    pub action: String,
    pub target: String,
    pub detail: String,
}

#[derive(Clone, Debug)]
pub struct AuditEntry {
    pub id: i64,
    pub time: UnixMicros,
    pub deed: Deed,
    pub error: Option<String>,
}

pub struct Audit {
    path: PathBuf,
    /// Opened at the first use.
    connection: Mutex<Option<Connection>>,
}

impl Audit {
    pub(crate) fn new(data_dir: &Path) -> Self {
        Self { path: data_dir.join("audit.db"), connection: Mutex::default() }
    }

    /// `error` is why it failed or was refused.
    pub fn record(&self, deed: &Deed, error: Option<&str>) {
        let cut = |text: &str| text.chars().take(MAX_TEXT_CHARS).collect::<String>();
        let [user, action, target, detail] =
            [&deed.user, &deed.action, &deed.target, &deed.detail].map(|text| cut(text));
        let error = error.map(cut);
        tracing::info!(user, action, subject = target, detail, error, "audit");
        let written = self.with(|connection| {
            let values = params![UnixMicros::now().0, user, action, target, detail, error];
            connection.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?)", values)?;
            if connection.last_insert_rowid() % TRIM_EVERY == 0 {
                trim(connection, KEPT_ENTRIES)
            } else {
                Ok(())
            }
        });
        if let Err(error) = written {
            tracing::warn!(fix = error.fix, "{}", error.cause);
        }
    }

    /// The newest entries below the id `before` that hold `search` in any field.
    pub fn entries(&self, search: &str, before: i64, limit: u32) -> Result<Vec<AuditEntry>> {
        self.with(|connection| {
            let mut select = connection.prepare(
                "SELECT * FROM entries WHERE id < ?1
                 AND instr(lower(concat_ws(' ', user, action, target, detail, error)), lower(?2))
                 ORDER BY id DESC LIMIT ?3",
            )?;
            let entries = select.query_map(params![before, search, limit], |row| {
                let deed =
                    Deed { user: row.get(2)?, action: row.get(3)?, target: row.get(4)?, detail: row.get(5)? };
                Ok(AuditEntry { id: row.get(0)?, time: UnixMicros(row.get(1)?), deed, error: row.get(6)? })
            });
            entries?.collect()
        })
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut kept = self.connection.lock();
        let connection = kept.take().map_or_else(|| self.open(), Ok)?;
        work(kept.insert(connection)).map_err(|error| self.unusable(error))
    }

    fn open(&self) -> Result<Connection> {
        private_file(&self.path).map_err(|error| self.unusable(error))?;
        let connection = Connection::open(&self.path).map_err(|error| self.unusable(error))?;
        let made = match connection.pragma_query_value(None, "user_version", |row| row.get(0)) {
            Ok(0) => connection.execute_batch(&format!(
                "PRAGMA journal_mode = WAL; {SCHEMA}; PRAGMA user_version = {VERSION}"
            )),
            Ok(VERSION) => Ok(()),
            Ok(other) => {
                let cause =
                    format!("it has format version {other}, and this Rowcast reads version {VERSION}");
                return Err(self.unusable(cause).with_fix("upgrade Rowcast"));
            }
            Err(error) => Err(error),
        };
        made.map(|()| connection).map_err(|error| self.unusable(error))
    }

    fn unusable(&self, cause: impl std::fmt::Display) -> Error {
        Error::failed(format!("cannot use the audit trail {}: {cause}", self.path.display()))
            .with_fix("check that disk; if the file is damaged, move it away and restart the server")
    }
}

/// Takes from the largest group of one user and one outcome, so that nobody can push out what another did,
/// and refusals cannot push out what was done.
fn trim(connection: &Connection, kept: i64) -> rusqlite::Result<()> {
    let sql = "DELETE FROM entries WHERE id IN (SELECT id FROM entries
               WHERE (user, error ISNULL) = (SELECT user, error ISNULL FROM entries GROUP BY 1, 2 ORDER BY count(*) DESC)
               ORDER BY id LIMIT max((SELECT count(*) FROM entries) - ?1, 0))";
    connection.execute(sql, [kept]).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_do_not_push_out_what_was_done() {
        let directory = tempfile::tempdir().unwrap();
        let audit = Audit::new(directory.path());
        for error in [None, Some("a"), Some("b"), Some("c")] {
            audit.record(&Deed::default(), error);
        }
        audit.with(|connection| trim(connection, 3)).unwrap();
        let errors = audit.entries("", i64::MAX, 10).unwrap().into_iter().map(|entry| entry.error);
        assert_eq!(errors.collect::<Vec<_>>(), [Some("c".into()), Some("b".into()), None]);
    }

    #[test]
    fn one_user_does_not_push_out_what_another_did() {
        let directory = tempfile::tempdir().unwrap();
        let audit = Audit::new(directory.path());
        for user in ["admin", "guest", "guest", "guest"] {
            audit.record(&Deed { user: user.into(), ..Deed::default() }, None);
        }
        for (kept, expected) in [(9, &[4, 3, 2, 1][..]), (2, &[4, 1])] {
            audit.with(|connection| trim(connection, kept)).unwrap();
            let entries = audit.entries("", i64::MAX, 10).unwrap();
            assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.id)), expected);
        }
    }

    #[test]
    fn a_later_format_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        Audit::new(directory.path())
            .with(|connection| connection.execute_batch("PRAGMA user_version = 2"))
            .unwrap();
        let cause = Audit::new(directory.path()).entries("", i64::MAX, 1).unwrap_err().cause;
        assert!(cause.contains("format version 2"), "{cause}");
    }
}
