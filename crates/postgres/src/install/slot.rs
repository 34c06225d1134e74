//! The replication slot, and the proof that it still leads on from the end of our log.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rowcast_capture::{Capture, Finding};
use rowcast_model::{Error, ErrorKind, LogId, Result, Scn};
use serde::Deserialize;

use super::origin::parse_lsn;
use crate::wire::{Connection, unexpected};

const EXPLAIN_WAIT_AFTER: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Slot {
    confirmed: Option<u64>,
    is_lost: bool,
}

pub fn slot_name(log: LogId) -> String {
    format!("rowcast_{log}")
}

/// The server may not have noticed yet that the slot's last reader is gone.
pub fn drop_slot(sql: &mut Connection, name: &str) -> Result<()> {
    let slot = format!("pg_replication_slots WHERE slot_name = '{name}' AND database = current_database()");
    Ok(sql.execute(&format!(
        "SELECT pg_terminate_backend(active_pid, 2000) FROM {slot} AND active;
         SELECT pg_drop_replication_slot(slot_name) FROM {slot}"
    ))?)
}

/// Makes the slot if the log has no start point yet, and otherwise checks it. Returns how far it is
/// confirmed, which is the start point if there was none.
pub fn open_slot(
    replication: &mut Connection,
    name: &str,
    can_fail_over: bool,
    capture: &Capture,
) -> Result<Scn> {
    let head = capture.writer.head().scn;
    let slot: Option<Slot> = replication
        .all(&format!(
            "SELECT json_build_object('confirmed', confirmed_flush_lsn - '0/0', 'is_lost', wal_status IS NOT DISTINCT FROM 'lost')
             FROM pg_replication_slots WHERE slot_name = '{name}' AND database = current_database()"
        ))?
        .pop();
    match slot {
        None if head == Scn(0) => create(replication, name, can_fail_over, capture),
        None => {
            Err(Error::gap(format!("the replication slot {name} has been dropped, so changes are missing")))
        }
        Some(Slot { is_lost: true, .. }) => Err(Error::gap(format!(
            "PostgreSQL has invalidated the replication slot {name} and discarded its changes \
             (see max_slot_wal_keep_size, and from version 18 idle_replication_slot_timeout)"
        ))),
        Some(Slot { confirmed: None, .. }) => {
            Err(Error::new(ErrorKind::Busy, format!("the replication slot {name} is still being made")))
        }
        // An earlier run made the slot and was killed before it could note that.
        Some(Slot { confirmed: Some(start), .. }) if head == Scn(0) => Ok(Scn(start)),
        // We confirm only what the log has synced, so a slot that is further on was moved by someone else.
        Some(Slot { confirmed: Some(confirmed), .. }) if Scn(confirmed) > head => Err(Error::gap(format!(
            "the replication slot {name} is past the end of the change log, so changes are missing: it was made \
             anew or advanced, or the change log is an old copy"
        ))),
        Some(Slot { confirmed: Some(confirmed), .. }) => Ok(Scn(confirmed)),
    }
}

/// Lets standbys copy a slot that was made without that, by an earlier release or on an earlier server version.
pub fn enable_failover(replication: &mut Connection, name: &str) -> Result<()> {
    let query = format!(
        "SELECT to_json(active) FROM pg_replication_slots WHERE slot_name = '{name}' AND NOT failover"
    );
    match replication.all(&query)?.pop() {
        None => Ok(()),
        // The command would wait for as long as that lasts.
        Some(true) => Err(Error::new(ErrorKind::Busy, format!("the replication slot {name} is in use"))),
        Some(false) => Ok(replication.execute(&format!("ALTER_REPLICATION_SLOT {name} (FAILOVER true)"))?),
    }
}

fn create(replication: &mut Connection, name: &str, can_fail_over: bool, capture: &Capture) -> Result<Scn> {
    let lifetime = if capture.settings.is_durable { "" } else { "TEMPORARY" };
    let options = if can_fail_over { "(SNAPSHOT 'nothing', FAILOVER true)" } else { "NOEXPORT_SNAPSHOT" };
    let command = format!("CREATE_REPLICATION_SLOT {name} {lifetime} LOGICAL pgoutput {options}");
    // The server waits for open transactions, with no limit of ours. TCP keepalives still find it dead.
    let patience = std::mem::replace(&mut replication.patience, Duration::MAX);
    let observer = &capture.observer;
    let made = std::thread::scope(|scope| {
        let (_creating, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            if done.recv_timeout(EXPLAIN_WAIT_AFTER) == Err(RecvTimeoutError::Timeout) {
                observer.notice(&Finding::ok("waiting for the transactions that are open now to end"));
            }
        });
        replication.texts(&command)
    })?;
    replication.patience = patience;
    made.get(1).and_then(|start| parse_lsn(start)).ok_or_else(|| unexpected("a slot"))
}
