//! A source in a cluster: one instance captures it and says how that goes, and the others show what it says.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowcast_capture::SupplementalLogging;
use rowcast_cluster::{Cluster, from_json, to_json};
use rowcast_log::{Log, Writer};
use rowcast_model::sql::Sql;
use rowcast_model::{Audience, Error, ErrorKind, Position, Result};
use serde::{Deserialize, Serialize};

use super::{Origin, ServedSource, SourceState};
use crate::Instance;

/// The writer keeps this much of the newest segments, for the readers beside it.
const SCRATCH_BYTES: u64 = 128 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Told {
    state: SourceState,
    error: Option<Error>,
    origin: Option<Origin>,
    snapshots: BTreeSet<Audience>,
    supplemental: SupplementalLogging,
    is_connected: bool,
    failed_attempts: u64,
}

/// What was last told. It is looked at many times a second, and seldom changes.
#[derive(Default)]
pub(super) struct Heard {
    text: Option<Arc<str>>,
    told: Told,
}

impl Heard {
    fn understand(&mut self, text: Option<Arc<str>>) -> Result<Told> {
        if text != self.text {
            *self = Self { told: text.as_deref().map(from_json).transpose()?.unwrap_or_default(), text };
        }
        Ok(self.told.clone())
    }
}

impl ServedSource {
    pub fn is_captured_here(&self) -> bool {
        self.shared.is_none() || self.status.lock().lease.is_some()
    }

    pub fn is_written_here(&self) -> bool {
        self.shared.as_ref().is_none_or(|shared| shared.is_writable())
    }

    /// A single instance holds the source's retention instead.
    pub fn require_kept(&self, sql: &mut dyn Sql, start: Position) -> Result<()> {
        self.shared.as_ref().map_or(Ok(()), |shared| shared.require_kept(sql, start))
    }

    pub(super) fn trim_scratch(&self, writer: &Writer) -> Result<()> {
        let Some(log) = self.shared.as_ref().map(|_| writer.log()) else { return Ok(()) };
        let oldest = log.end_of_oldest_segment().filter(|_| log.sealed_bytes() > SCRATCH_BYTES);
        oldest.map_or(Ok(()), |end| log.release(Position::end_of(log.id(), end)))
    }

    /// For the other instances.
    pub fn status_text(&self) -> Result<String> {
        let status = self.status.lock();
        to_json(&Told {
            state: status.state,
            error: status.error.clone(),
            origin: status.origin.clone(),
            snapshots: status.snapshots.clone(),
            supplemental: status.supplemental,
            is_connected: status.is_connected,
            failed_attempts: status.failed_attempts,
        })
    }
}

impl Instance {
    /// Brings the status up to what has been learnt of the shared log.
    pub(crate) fn show_shared(&self, cluster: &Cluster, source: &ServedSource) -> Result<()> {
        let Some(shared) = &source.shared else { return Ok(()) };
        // Under the lock, so that of two threads the later never shows the older.
        let mut status = source.status.lock();
        let (said, log) = (shared.status(), shared.log());
        let replaced = std::mem::replace(&mut status.log, log.clone())
            .filter(|old| Some(old.id()) != log.as_ref().map(Log::id));
        if status.lease.is_none() {
            let (text, epoch) = said.unzip();
            let told = status.heard.understand(text)?;
            let holder = epoch.and_then(|epoch| cluster.member(|member| member.epoch == Some(epoch)));
            (status.origin, status.snapshots, status.supplemental) =
                (told.origin, told.snapshots, told.supplemental);
            (status.state, status.error, status.is_connected) = match (cluster.lease(), &holder) {
                (Err(offline), _) => (SourceState::Retrying, Some(offline), false),
                (Ok(_), None) => (SourceState::Connecting, Some(unclaimed()), false),
                (Ok(_), Some(_)) => (told.state, told.error, told.is_connected),
            };
            // A change of holder starts the count again, and is no failure.
            status.failed_attempts = status.failed_attempts.max(told.failed_attempts);
            status.captured_by = holder.map(|holder| holder.name);
        }
        source.status_changed.notify_all();
        drop(status);
        if replaced.is_some() {
            self.end_readers_of_old_log(source);
        }
        Ok(())
    }
}

fn unclaimed() -> Error {
    Error::new(ErrorKind::Busy, "it is still connecting, as no instance has taken it on yet")
        .with_fix("try again in a moment; a primary instance that has it in its config must be online")
}
