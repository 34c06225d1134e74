//! Who reads the journal. Triggers write only while someone does.
//!
//! A reader with durable state is registered until it is uninstalled. Any other holds a lease. The triggers go
//! by the generator `ROWCAST$UNTIL`, as an old transaction of the application's would not see a new reader's row.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rowcast_capture::{Capture, StopFlag};
use rowcast_model::{Error, Filter, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::definition::Definition;
use super::journal::{clock, count};
use super::objects::locked;
use crate::config::Config;
use crate::wire::{Connection, Datum, Options};

const OLD_ROWS_NOTE: &str = "firebird/old-row-tables";
const LEASE: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(5);
/// The triggers outlast a lease by this much.
const MARGIN_SECONDS: u64 = 5;
const FOR_EVER: i32 = i32::MAX;

/// What a reader asks of the triggers. It is kept in the database, as any reader may renew them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Wants {
    pub filter: Filter,
    pub all_old_rows: bool,
    /// By their stored names.
    pub old_row_tables: BTreeSet<String>,
}

impl Wants {
    pub fn of(filter: &Filter, capture: &Capture) -> Result<Self> {
        let old_row_tables = capture.load(OLD_ROWS_NOTE)?.unwrap_or_default();
        Ok(Self { filter: filter.clone(), all_old_rows: capture.supplemental_logging()?.all, old_row_tables })
    }

    pub fn store_old_row_tables(&self, capture: &mut Capture) -> Result<()> {
        capture.store(OLD_ROWS_NOTE, &self.old_row_tables)
    }

    pub fn old_rows_of(&self, table: &Definition) -> bool {
        self.filter.passes(&table.name)
            && (self.all_old_rows || self.old_row_tables.contains(&table.stored_name))
    }

    pub fn of_all(connection: &mut Connection) -> Result<Vec<Self>> {
        let sql = format!("SELECT WANTS FROM ROWCAST$READERS WHERE {}", is_current(connection));
        connection.rows(&sql, &[])?.iter().flatten().map(from_json).collect()
    }

    pub fn publish(&self, connection: &mut Connection, reader: &str) -> Result<()> {
        let row = [to_json(self)?, reader.into()];
        locked(connection, |c| {
            Ok(c.execute("UPDATE ROWCAST$READERS SET WANTS = ? WHERE ID = ?", &row).map(drop)?)
        })
    }
}

pub fn to_json(value: &impl Serialize) -> Result<Datum> {
    serde_json::to_string(value).map(Datum::Text).map_err(|error| Error::failed(error.to_string()))
}

pub fn from_json<T: DeserializeOwned>(datum: &Datum) -> Result<T> {
    serde_json::from_slice(datum.bytes().unwrap_or_default()).map_err(|error| {
        Error::failed(format!("a row of Rowcast's own tables cannot be read: {error}"))
            .with_fix("run `rowcast uninstall`, and start afresh with a snapshot")
    })
}

/// A condition on `ROWCAST$READERS`.
pub fn is_current(connection: &Connection) -> String {
    format!("(EXPIRES IS NULL OR EXPIRES > {})", clock(connection.facts))
}

/// Registers at the last cut. Returns whether no other reader kept the triggers writing. Call it locked.
pub fn register(connection: &mut Connection, reader: &str, is_durable: bool, wants: &Wants) -> Result<bool> {
    remove_rows(connection, reader)?;
    let is_alone = Wants::of_all(connection)?.is_empty();
    let expires = if is_durable { "NULL".into() } else { lease_end(connection, 0) };
    let sql =
        format!("INSERT INTO ROWCAST$READERS VALUES (?, (SELECT LAST_CUT FROM ROWCAST$META), {expires}, ?)");
    connection.execute(&sql, &[reader.into(), to_json(wants)?])?;
    let end = if is_durable { FOR_EVER.to_string() } else { lease_end(connection, MARGIN_SECONDS) };
    move_end(connection, "MAXVALUE", &end)?;
    Ok(is_alone)
}

pub fn unregister(connection: &mut Connection, reader: &str) -> Result<()> {
    locked(connection, |connection| remove_rows(connection, reader))?;
    // A generator is not rolled back, so this goes by what is committed.
    locked(connection, end_with_the_leases)
}

/// This reader's, and those whose leases have run out.
fn remove_rows(connection: &mut Connection, reader: &str) -> Result<()> {
    let sql = format!("DELETE FROM ROWCAST$READERS WHERE ID = ? OR NOT {}", is_current(connection));
    Ok(connection.execute(&sql, &[reader.into()]).map(drop)?)
}

/// Unless a durable reader is left. Call it locked.
pub fn end_with_the_leases(connection: &mut Connection) -> Result<()> {
    if count(&connection.value("SELECT COUNT(*) FROM ROWCAST$READERS WHERE EXPIRES IS NULL", &[])?) > 0 {
        return Ok(());
    }
    let end = format!(
        "IIF(GEN_ID(ROWCAST$UNTIL, 0) >= {FOR_EVER}, {}, {FOR_EVER})",
        lease_end(connection, MARGIN_SECONDS)
    );
    move_end(connection, "MINVALUE", &end)
}

/// Gives up the cuts up to this one. Call it locked.
pub fn acknowledge(connection: &mut Connection, reader: &str, cut: i64) -> Result<()> {
    let sql = "UPDATE ROWCAST$READERS SET ACKED = ? WHERE ID = ? AND ACKED < ?";
    Ok(connection.execute(sql, &[cut.into(), reader.into(), cut.into()]).map(drop)?)
}

fn lease_end(connection: &Connection, more_seconds: u64) -> String {
    format!("CAST({} + {} AS INTEGER)", clock(connection.facts), LEASE.as_secs() + more_seconds)
}

fn move_end(connection: &mut Connection, only: &str, end: &str) -> Result<()> {
    let sql = format!(
        "SELECT GEN_ID(ROWCAST$UNTIL, {only}(0, {end} - GEN_ID(ROWCAST$UNTIL, 0))) FROM RDB$DATABASE"
    );
    Ok(connection.value(&sql, &[]).map(drop)?)
}

/// Renews a lease until it is dropped, on a thread of its own, as one statement of the session may outlast it.
pub struct Lease {
    /// By the wall clock, which runs on while the machine sleeps.
    renewed_at: Arc<Mutex<SystemTime>>,
    _ends_on_drop: Sender<()>,
}

impl Lease {
    pub fn keep(config: Arc<Config>, reader: String) -> Result<Self> {
        let ((sender, receiver), renewed_at) = (mpsc::channel(), Arc::new(Mutex::new(SystemTime::now())));
        let noted = Arc::clone(&renewed_at);
        let keep = move || {
            while receiver.recv_timeout(RENEW_EVERY) == Err(RecvTimeoutError::Timeout) {
                // After a failure the session finds out for itself whether the lease has run out.
                let started = SystemTime::now();
                if renew(&config, &reader).unwrap_or(false) {
                    *noted.lock() = started;
                }
            }
        };
        std::thread::Builder::new().spawn(keep).map_err(|error| Error::io("start a thread", &error))?;
        Ok(Self { renewed_at, _ends_on_drop: sender })
    }

    pub fn may_have_run_out(&self) -> bool {
        self.renewed_at.lock().elapsed().map_or(true, |age| age > LEASE - RENEW_EVERY)
    }
}

/// One that has run out stays so, as the triggers may have been silent meanwhile.
fn renew(config: &Config, reader: &str) -> Result<bool> {
    Connection::connect(config, &StopFlag::default())?.transact(Options::READ_COMMITTED, |connection| {
        let (end, is_current) = (lease_end(connection, 0), is_current(connection));
        let sql = format!("UPDATE ROWCAST$READERS SET EXPIRES = {end} WHERE ID = ? AND {is_current}");
        if connection.execute(&sql, &[reader.into()])? == 0 {
            return Ok(false);
        }
        move_end(connection, "MAXVALUE", &lease_end(connection, MARGIN_SECONDS)).map(|()| true)
    })
}
