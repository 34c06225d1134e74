//! A source as the server sees it: its status, and the way to its capture thread.

mod errand;
mod files;
mod pilot;
mod requests;
mod shared;
mod worker;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rowcast_capture::{Capture, SupplementalLogging};
use rowcast_cluster::{Cluster, Lease, SharedLog, Tiered};
use rowcast_log::Log;
use rowcast_model::{Audience, Error, ErrorKind, ExcludedColumns, Naming, Result, Scn, UnitId};
use serde::{Deserialize, Serialize};

pub(crate) use self::errand::{Answer, Errand};
pub(crate) use self::files::open_stored;
pub(crate) use self::requests::{Reply, Request};
pub(crate) use self::worker::Worker;
use crate::SourceSettings;

/// How long a call waits for a source to connect.
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// Enough for a log that is not behind to reach the present.
const HEAD_PATIENCE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SourceState {
    #[default]
    Connecting,
    Capturing,
    /// There is no room in the change log, so the source keeps the changes.
    Paused,
    /// It cannot be reached.
    Retrying,
    /// It needs a person. It is tried again all the same.
    Failed,
}

impl SourceState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Connecting => "CONNECTING",
            Self::Capturing => "CAPTURING",
            Self::Paused => "PAUSED",
            Self::Retrying => "RETRYING",
            Self::Failed => "FAILED",
        }
    }
}

/// What the first connection taught us, kept as a note for the times when the source is down.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub naming: Naming,
    /// The log has every transaction above this.
    pub first_scn: Scn,
}

impl Origin {
    const NOTE: &str = "served";
}

#[derive(Default)]
pub(crate) struct Status {
    pub state: SourceState,
    pub error: Option<Error>,
    pub log: Option<Log>,
    /// The writer's own, if that is here. In a cluster it is not the one that is read.
    pub written: Option<Log>,
    pub tiered: Option<Arc<Tiered>>,
    /// In a cluster: the instance that captures it, and the lease if that is this one.
    pub captured_by: Option<String>,
    pub lease: Option<Arc<Lease>>,
    pub head_at_start: Scn,
    pub origin: Option<Origin>,
    /// Who has snapshots still to come, as of the log's durable head.
    pub snapshots: BTreeSet<Audience>,
    pub supplemental: SupplementalLogging,
    is_connected: bool,
    failed_attempts: u64,
    is_attempt_wanted: bool,
    reset_wanted: Option<Request>,
    heard: shared::Heard,
}

impl Status {
    pub fn has_gap(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.kind == ErrorKind::Gap)
    }
}

pub(crate) struct ServedSource {
    pub settings: SourceSettings,
    pub shared: Option<Arc<SharedLog>>,
    pub status: Mutex<Status>,
    /// Held while the log is released, and while a stream or a reader takes hold of a part of it.
    pub retention: Mutex<()>,
    excluded: ExcludedColumns,
    status_changed: Condvar,
    requests: Mutex<Vec<Request>>,
    applied_scn: AtomicU64,
    capture_thread: OnceLock<Thread>,
}

impl ServedSource {
    pub fn new(settings: SourceSettings, cluster: Option<&Arc<Cluster>>) -> Result<Self> {
        let excluded = ExcludedColumns::new(settings.exclude_columns.clone()).map_err(|error| {
            error.during(format_args!("exclude_columns of the source {:?}", settings.name))
        })?;
        let (status, retention, status_changed, requests, applied_scn, capture_thread) = Default::default();
        Ok(Self {
            shared: cluster.map(|cluster| SharedLog::new(cluster, &settings.name)),
            settings,
            status,
            retention,
            excluded,
            status_changed,
            requests,
            applied_scn,
            capture_thread,
        })
    }

    pub fn name(&self) -> &str {
        &self.settings.name
    }

    pub fn log(&self) -> Result<Log> {
        let status = self.status.lock();
        status.log.clone().ok_or_else(|| self.trouble(&status))
    }

    pub fn origin(&self) -> Result<Origin> {
        let status = self.status.lock();
        status.origin.clone().ok_or_else(|| self.trouble(&status))
    }

    /// Why the source is not capturing.
    pub fn trouble(&self, status: &Status) -> Error {
        let connecting = || {
            Error::new(
                ErrorKind::Busy,
                "it is still connecting, which waits for transactions that are open in it",
            )
            .with_fix("try again in a moment")
        };
        let error = status.error.clone().unwrap_or_else(connecting);
        // The caller typed nothing wrong.
        let kind = if error.kind == ErrorKind::Usage { ErrorKind::Failed } else { error.kind };
        let fix = error.fix.unwrap_or_else(|| "see to the database; Rowcast goes on trying".into());
        Error::new(kind, error.cause)
            .with_fix(fix)
            .during(format_args!("the source {:?} is not capturing", self.name()))
    }

    /// Tries at once if it is not connected, as someone may just have mended it.
    pub fn require_connected(&self) -> Result<Log> {
        let mut status = self.status.lock();
        if !status.is_connected {
            let failed_before = status.failed_attempts;
            status.is_attempt_wanted = true;
            self.status_changed.notify_all();
            let is_open =
                |status: &mut Status| !status.is_connected && status.failed_attempts == failed_before;
            self.status_changed.wait_while_until(&mut status, is_open, Instant::now() + CONNECT_PATIENCE);
        }
        status.log.clone().filter(|_| status.is_connected).ok_or_else(|| self.trouble(&status))
    }

    /// At or above every commit that has finished, and below every one that has yet to begin.
    pub fn current_scn(&self) -> Result<Scn> {
        let log = self.require_connected()?;
        // Only the instance that captures the database needs a way to it.
        match if self.is_captured_here() { self.settings.source.current_scn()? } else { None } {
            Some(scn) => Ok(scn.max(log.head().scn)),
            None => Ok(self.ask(Errand::CatchUp)?.head.scn),
        }
    }

    /// The unit that all later commits follow, and that no reader has passed.
    pub fn now(&self) -> Result<UnitId> {
        let (scn, log) = (self.current_scn()?, self.log()?);
        // A failover could give the SCNs up to there to other commits.
        if !log.wait_for(scn, HEAD_PATIENCE) {
            self.ask(Errand::RelyOn(scn))?;
        }
        Ok(UnitId { scn, step: 0 }.max(log.head()))
    }

    /// The earliest start point that the log can serve.
    pub fn oldest(&self) -> Result<UnitId> {
        Ok(self.log()?.oldest().max(UnitId { scn: self.origin()?.first_scn, step: 0 }))
    }

    /// Gives up the change log for a new one, if the source has a gap.
    pub fn reset(&self) -> Result<()> {
        let reply = self.begin_reset()?;
        let outcome = reply.wait(requests::PATIENCE).unwrap_or_else(|| {
            let is_under_way = self.is_captured_here() && self.status.lock().reset_wanted.take().is_none();
            is_under_way.then(|| reply.wait(Duration::MAX)).flatten().unwrap_or_else(|| {
                Err(Error::new(ErrorKind::Busy, "the source is busy connecting, so it was not reset")
                    .with_fix("try again"))
            })
        });
        outcome.map(drop)
    }

    pub fn begin_reset(&self) -> Result<Reply> {
        let is_here = self.is_captured_here();
        let mut status = self.status.lock();
        if !status.has_gap() || status.reset_wanted.is_some() {
            return Err(self.no_gap(&status));
        }
        if !is_here {
            drop(status);
            return Ok(self.submit(Errand::Reset));
        }
        let (request, reply) = Reply::to(Errand::Reset);
        status.reset_wanted = Some(request);
        self.status_changed.notify_all();
        Ok(reply)
    }

    fn no_gap(&self, status: &Status) -> Error {
        let cause =
            format!("the source {:?} is {} and has no gap to recover from", self.name(), status.state.name());
        Error::new(ErrorKind::WrongState, cause).with_fix("to send a stream every row again, call SNAPSHOT")
    }

    pub fn wake(&self) {
        let _status = self.status.lock();
        self.status_changed.notify_all();
    }

    pub fn set_applied(&self, scn: Scn) {
        self.applied_scn.store(scn.0, Ordering::Relaxed);
    }

    fn applied(&self) -> Scn {
        Scn(self.applied_scn.load(Ordering::Relaxed))
    }

    /// Call only when the log is synced.
    fn publish_notes(&self, capture: &Capture) -> Result<()> {
        let notes =
            (capture.load(Origin::NOTE)?, capture.snapshot_audiences()?, capture.supplemental_logging()?);
        let status = &mut *self.status.lock();
        (status.origin, status.snapshots, status.supplemental) = notes;
        Ok(())
    }
}
