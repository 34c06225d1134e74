//! What a site and a sink share, as both write the application's rows: the connection, the triggers that
//! must still fire, and what a column does to a value.

pub mod affinity;
pub mod mirror;
pub mod types;

use std::path::Path;
use std::time::Duration;

use rowcast_capture::StopFlag;
use rowcast_model::Error;
use rusqlite::config::DbConfig;

use crate::database::{Database, Patience};
use crate::failure::Outcome;

pub const LOCK_WAIT: Duration = Duration::from_secs(10);
/// The cache size is in KiB. `EXTRA` makes a commit durable without WAL too, and `fullfsync` on macOS.
const SETTINGS: &str =
    "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA cache_size = -24000; PRAGMA temp_store = FILE";
/// Enough for the statements of some dozens of tables.
const CACHED_STATEMENTS: usize = 256;

pub fn patience(stop: &StopFlag) -> Patience<'_> {
    Patience::ForOrUntilStopped(LOCK_WAIT, stop)
}

pub fn connect(path: &Path, may_create: bool, stop: &StopFlag) -> Outcome<Database> {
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
pub fn fire_triggers(database: &Database, is_on: bool) -> Outcome<bool> {
    let was_on = database.db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, is_on)?;
    Ok(was_on)
}

pub fn with_triggers<T>(database: &Database, is_on: bool, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let was_on = fire_triggers(database, is_on)?;
    let outcome = work();
    fire_triggers(database, was_on)?;
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_waits_for_the_disk_itself() {
        let directory = tempfile::tempdir().unwrap();
        let database = connect(&directory.path().join("new.db"), true, &StopFlag::default()).unwrap();
        let setting = |name| database.value::<i64>(&format!("PRAGMA {name}"), []).unwrap();
        assert_eq!(["synchronous", "fullfsync"].map(setting), [3, 1]);
    }
}
