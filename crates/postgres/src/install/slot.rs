//! The replication slot, and the proof that it still leads on from the end of our log.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rowcast_capture::{Capture, Finding};
use rowcast_model::{Error, LogId, Result, Scn};
use serde::{Deserialize, Serialize};

use super::Publications;
use crate::catalog::Oid;
use crate::server::Server;
use crate::wire::{Connection, unexpected};

const EXPLAIN_WAIT_AFTER: Duration = Duration::from_secs(1);

/// Which database a log was filled from, and through what.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub system: String,
    pub timeline: u32,
    pub database: Oid,
    pub slot: String,
    pub publications: Publications,
}

#[derive(Deserialize)]
struct Slot {
    confirmed: Option<u64>,
    is_lost: bool,
}

impl Origin {
    pub const NOTE: &str = "postgres/origin";

    pub fn identify(
        replication: &mut Connection,
        server: &Server,
        slot: String,
        publications: Publications,
    ) -> Result<Self> {
        let fields = replication.texts("IDENTIFY_SYSTEM")?;
        let [system, timeline, ..] = fields.as_slice() else { return Err(unexpected("an identity")) };
        let timeline = timeline.parse().map_err(|_| unexpected("a timeline"))?;
        Ok(Self { system: system.clone(), timeline, database: server.database_oid, slot, publications })
    }

    /// Checks that the server is this one still, with all the history up to `head`.
    pub fn verify(&mut self, replication: &mut Connection, server: &Server, head: Scn) -> Result<()> {
        let now = Self::identify(replication, server, self.slot.clone(), self.publications.clone())?;
        if (&now.system, now.database) != (&self.system, self.database) {
            return Err(Error::gap(
                "another database is at this address now, not the one that the change log was made from",
            ));
        }
        let mut history_end = Scn(replication.one("SELECT to_json(pg_current_wal_flush_lsn() - '0/0')")?);
        if now.timeline != self.timeline {
            let command = format!("TIMELINE_HISTORY {}", now.timeline);
            let history =
                if now.timeline > self.timeline { replication.texts(&command)?.pop() } else { None };
            history_end = history.and_then(|history| fork_point(&history, self.timeline)).unwrap_or_default();
        }
        if history_end < head {
            return Err(Error::gap(
                "the server lacks changes that were already captured: it was restored, or failed over",
            ));
        }
        *self = now;
        Ok(())
    }

    pub fn start_command(&self, from: Scn, streams_open_transactions: bool) -> String {
        format!(
            "START_REPLICATION SLOT {} LOGICAL {:X}/{:X} (proto_version '2', messages 'true', streaming '{}', \
             publication_names '{}')",
            self.slot,
            from.0 >> 32,
            from.0 as u32,
            streams_open_transactions,
            self.publications.both().join(",")
        )
    }
}

/// Where a timeline's history left `ancestor`.
fn fork_point(history: &str, ancestor: u32) -> Option<Scn> {
    history
        .lines()
        .find_map(|line| parse_lsn(line.strip_prefix(&format!("{ancestor}\t"))?.split('\t').next()?))
}

fn parse_lsn(text: &str) -> Option<Scn> {
    let (high, low) = text.split_once('/')?;
    Some(Scn(
        u64::from(u32::from_str_radix(high, 16).ok()?) << 32 | u64::from(u32::from_str_radix(low, 16).ok()?)
    ))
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
pub fn open_slot(replication: &mut Connection, name: &str, capture: &Capture) -> Result<Scn> {
    let head = capture.writer.head().scn;
    let slot: Option<Slot> = replication
        .all(&format!(
            "SELECT json_build_object('confirmed', confirmed_flush_lsn - '0/0', 'is_lost', wal_status IS NOT DISTINCT FROM 'lost')
             FROM pg_replication_slots WHERE slot_name = '{name}' AND database = current_database()"
        ))?
        .pop();
    match slot {
        None if head == Scn(0) => create(replication, name, capture),
        None => {
            Err(Error::gap(format!("the replication slot {name} has been dropped, so changes are missing")))
        }
        Some(Slot { is_lost: true, .. }) => Err(Error::gap(format!(
            "PostgreSQL has invalidated the replication slot {name} and discarded its changes (see max_slot_wal_keep_size)"
        ))),
        Some(Slot { confirmed: None, .. }) => Err(Error::new(
            rowcast_model::ErrorKind::Busy,
            format!("the replication slot {name} is still being made"),
        )),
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

fn create(replication: &mut Connection, name: &str, capture: &Capture) -> Result<Scn> {
    let lifetime = if capture.settings.is_durable { "" } else { "TEMPORARY" };
    let command = format!("CREATE_REPLICATION_SLOT {name} {lifetime} LOGICAL pgoutput NOEXPORT_SNAPSHOT");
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_says_where_each_timeline_ended() {
        let history = "1\t0/3000000\tno recovery target specified\n\n11\t1/A0\tbefore 2026-01-01\n";
        assert_eq!(
            [1, 11, 2].map(|timeline| fork_point(history, timeline)),
            [Some(Scn(0x300_0000)), Some(Scn(0x1_0000_00a0)), None]
        );
    }
}
