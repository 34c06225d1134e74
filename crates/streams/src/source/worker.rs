//! A source's capture thread. Whatever goes wrong, it shows that in the status and tries again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_capture::{Backoff, Capture, Finding, Level, Notices, Observer, Settings, run_session};
use rowcast_log::Pool;
use rowcast_model::{Error, ErrorKind, Result, Scn, TableName};

use super::files::LogFiles;
use super::pilot::ServerPilot;
use super::{Answer, ServedSource, SourceState, Status};
use crate::instance::shutting_down;
use crate::seat::Ending;
use crate::{Instance, OnFull, Release};

/// Between attempts after an error that will not pass by itself. Each may make the source decode its
/// log again.
const FAILED_DELAY: Duration = Duration::from_secs(10);
/// What a full disk takes from `retain` at a time, unless a quarter of the log is more.
const FULL_DISK_RELEASE_BYTES: u64 = 256 << 20;

/// In a cluster, how long an instance tries before it lets another,
const OWN_TRIES_FOR: Duration = Duration::from_secs(10);
/// and how long it leaves them to take the source.
const OTHERS_FIRST_FOR: Duration = Duration::from_secs(1);
const CLAIM_EVERY: Duration = Duration::from_millis(200);
/// The pieces that a cluster releases leave the store a little later.
const FULL_STORE_DELAY: Duration = Duration::from_secs(7);

pub(crate) struct Worker {
    instance: Arc<Instance>,
    source: Arc<ServedSource>,
    files: LogFiles,
    capture: Option<Capture>,
    backoff: Backoff,
    /// The last failure that was logged, until a connection has lasted.
    reported: Option<String>,
    disk_full_since: Option<Instant>,
    failing_since: Option<Instant>,
}

impl Worker {
    /// Opens the log, so that it can be read before the source answers.
    pub fn new(instance: Arc<Instance>, source: Arc<ServedSource>, data_dir: &Path, pool: Pool) -> Self {
        let files = LogFiles::new(data_dir, pool);
        let (capture, backoff, reported, disk_full_since) = Default::default();
        let mut worker = Self {
            instance,
            source,
            files,
            capture,
            backoff,
            reported,
            disk_full_since,
            failing_since: None,
        };
        if worker.source.shared.is_none()
            && let Err(error) = worker.open_log()
        {
            worker.show_failure(error);
        }
        let head = worker.source.log().map(|log| log.head().scn);
        worker.source.status.lock().head_at_start = head.unwrap_or_default();
        worker
    }

    pub fn run(mut self) {
        self.source.capture_thread.get_or_init(std::thread::current);
        while !self.instance.stop.is_raised() {
            if !self.has_duty() {
                std::thread::park_timeout(CLAIM_EVERY);
                continue;
            }
            let outcome = catch_unwind(AssertUnwindSafe(|| self.attempt()));
            let panicked = |_| {
                Err(Error::failed("capture met a bug in Rowcast")
                    .with_fix("report it, with the server's log"))
            };
            let Err(error) = outcome.unwrap_or_else(panicked) else { continue };
            let kind = error.kind;
            self.show_failure(error);
            let delay = match kind {
                ErrorKind::DiskFull if self.make_room_on_disk() => {
                    self.source.shared.as_ref().map_or(Duration::ZERO, |_| FULL_STORE_DELAY)
                }
                ErrorKind::DiskFull | ErrorKind::Unreachable if self.hand_back() => continue,
                ErrorKind::DiskFull | ErrorKind::Unreachable | ErrorKind::Busy => self.backoff.next_delay(),
                _ => FAILED_DELAY,
            };
            self.wait(delay);
        }
        let mut status = self.source.status.lock();
        (status.is_connected, status.error) = (false, Some(shutting_down()));
        status.failed_attempts += 1;
        self.source.status_changed.notify_all();
    }

    fn duty(&self) -> String {
        format!("source {}", self.source.name())
    }

    /// The trouble may be this machine's alone.
    fn hand_back(&mut self) -> bool {
        let Some((cluster, shared)) = self.instance.cluster.as_ref().zip(self.source.shared.as_ref()) else {
            return false;
        };
        if self.failing_since.get_or_insert_with(Instant::now).elapsed() < OWN_TRIES_FOR
            || !cluster.hand_back(&self.duty())
        {
            return false;
        }
        shared.stop_writing();
        let mut status = self.source.status.lock();
        (self.capture, status.written, status.lease) = (None, None, None);
        drop(status);
        self.instance.stop.sleep(OTHERS_FIRST_FOR);
        true
    }

    /// In a cluster, whether this instance is the one to capture. It drops a writer that is no longer of use.
    fn has_duty(&mut self) -> bool {
        let Some((cluster, shared)) = self.instance.cluster.as_ref().zip(self.source.shared.as_ref()) else {
            return true;
        };
        let lease = cluster.claim(&self.duty()).filter(|_| !self.instance.stop.is_raised());
        let mut status = self.source.status.lock();
        let is_same = status.lease.as_ref().map(|held| held.epoch) == lease.as_ref().map(|lease| lease.epoch);
        if !is_same {
            status.captured_by = lease.as_ref().map(|_| cluster.instance().into());
            (status.state, status.error, status.is_connected, status.reset_wanted) = Default::default();
            (self.backoff, self.failing_since) = Default::default();
        }
        if !is_same || !shared.is_writable() {
            (self.capture, status.written) = (None, None);
            shared.stop_writing();
        }
        status.lease = lease;
        status.lease.is_some()
    }

    fn open_log(&mut self) -> Result<()> {
        let (instance, source) = (&self.instance, &self.source);
        let mut writer = self.files.open(instance, source)?;
        writer.exclude_columns(source.excluded.clone());
        let settings = Settings {
            filter: source.settings.filter.clone(),
            is_durable: true,
            snapshot: false,
            snapshot_piece_rows: source.settings.snapshot_piece_rows,
            until_caught_up: false,
            max_log_bytes: u64::MAX,
        };
        let observer = Arc::new(Logger { source: source.name().to_owned() });
        let stop = source.status.lock().lease.as_ref().map_or(&instance.stop, |lease| &lease.stop).clone();
        let mut capture = Capture::new(writer, settings, stop, observer);
        capture.displaces_others = source.shared.is_some();
        capture.release_limit = (source.settings.release == Release::Applied).then_some(Scn(0));
        source.set_applied(Scn(0));
        source.publish_notes(&capture)?;
        source.status.lock().written = Some(capture.writer.log());
        instance.set_spill_thresholds(source);
        self.capture = Some(capture);
        Ok(())
    }

    fn attempt(&mut self) -> Result<()> {
        let Some(capture) = &mut self.capture else { return self.open_log() };
        let mut pilot = ServerPilot::new(&self.instance, &self.source);
        let outcome = run_session(&*self.source.settings.source, capture, &mut pilot);
        if pilot.connected_at.is_some_and(|at| at.elapsed() > Backoff::LONGEST) {
            (self.backoff, self.reported, self.disk_full_since, self.failing_since) = Default::default();
        }
        outcome
    }

    fn show_failure(&mut self, mut error: Error) {
        let name = self.source.name();
        let state = match error.kind {
            ErrorKind::Unreachable | ErrorKind::Busy => SourceState::Retrying,
            ErrorKind::DiskFull => SourceState::Paused,
            _ => SourceState::Failed,
        };
        if let Some(log) = self.source.log().ok().filter(|_| error.kind == ErrorKind::DiskFull) {
            let slowest = self.instance.slowest_stream(&self.source, &log);
            let held = slowest.map(|stream| {
                format!("read and acknowledge the stream {:?}, which holds the most; or ", stream.name)
            });
            error.fix = Some(format!(
                "{}free space on that disk, which must hold a whole transaction, and on SQLite all that is waiting",
                held.unwrap_or_default()
            ));
        }
        if error.kind == ErrorKind::Gap {
            let afresh = format!(
                "start afresh, with a snapshot for each stream: `rowcast source reset {name}`, or EXEC DBMS_YSTREAM_ADM.RESET_SOURCE();"
            );
            error.fix = Some(error.fix.map_or(afresh.clone(), |fix| format!("{fix}; or {afresh}")));
        }
        if self.reported.replace(error.cause.clone()).as_ref() != Some(&error.cause) {
            tracing::error!(
                source = name,
                state = state.name(),
                cause = error.cause,
                fix = error.fix,
                "not capturing"
            );
        }
        let mut status = self.source.status.lock();
        (status.state, status.error, status.is_connected, status.is_attempt_wanted) =
            (state, Some(error), false, false);
        status.failed_attempts += 1;
        self.source.status_changed.notify_all();
    }

    fn wait(&mut self, delay: Duration) {
        let mut status = self.source.status.lock();
        let is_idle = |status: &mut Status| {
            let is_held = status.lease.as_ref().is_none_or(|lease| lease.is_valid());
            is_held
                && !status.is_attempt_wanted
                && status.reset_wanted.is_none()
                && !self.instance.stop.is_raised()
        };
        self.source.status_changed.wait_while_for(&mut status, is_idle, delay);
        let Some(reset) = status.reset_wanted.take() else { return };
        let allowed = if status.has_gap() { Ok(()) } else { Err(self.source.no_gap(&status)) };
        drop(status);
        reset.answer(allowed.and_then(|()| self.reset()).map(|()| Answer::default()));
    }

    fn reset(&mut self) -> Result<()> {
        self.files.abandon(&self.instance, &self.source)?;
        tracing::warn!(source = self.source.name(), "reset: the change log is given up for a new one");
        self.capture = None;
        let mut status = self.source.status.lock();
        let Status { failed_attempts, captured_by, lease, .. } = std::mem::take(&mut *status);
        *status = Status { failed_attempts, captured_by, lease, ..Status::default() };
        drop(status);
        self.instance.end_readers_of_old_log(&self.source);
        Ok(())
    }

    /// Returns whether any was made. All sources share the disk, so each gives up some `retain`.
    fn make_room_on_disk(&mut self) -> bool {
        let is_shared = self.source.shared.is_some();
        if let Some(shared) = self.source.shared.as_ref().filter(|shared| shared.is_writable()) {
            // It is our own disk that is full, which has only the writer's scratch files to give.
            shared.stop_writing();
            return false;
        }
        // A write to the store that fails ends the writer, and only a writer may release.
        if is_shared && !(self.has_duty() && (self.capture.is_some() || self.open_log().is_ok())) {
            return false;
        }
        let Some(capture) = &mut self.capture else { return false };
        let instance = &self.instance;
        // The open segment can go only once it is sealed. If it cannot be, the older ones still may.
        let writer = &mut capture.writer;
        if !is_shared
            && instance.with_reserve(|| writer.recover().and_then(|()| writer.roll())).is_err()
            && writer.recover().is_err()
        {
            return false;
        }
        let shrink = |source: &ServedSource| {
            let Ok(log) = source.log() else { return false };
            let (oldest, bytes) = (log.oldest(), log.bytes());
            let target = bytes.saturating_sub(FULL_DISK_RELEASE_BYTES.max(bytes / 4));
            instance.shrink_log(source, &log, target).is_ok() && log.oldest() > oldest
        };
        if instance.sources.iter().filter(|source| shrink(source)).count() > 0 {
            instance.catalog.keep_reserve();
            return true;
        }
        let full_for = self.disk_full_since.get_or_insert_with(Instant::now).elapsed();
        let why = "the change log's disk was full";
        self.source.settings.on_full == OnFull::FailStream
            && instance.fail_slowest_stream(&self.source, capture, why, full_for) == Ok(true)
            && capture.writer.sync().is_ok()
    }
}

impl Instance {
    pub(super) fn end_readers_of_old_log(&self, source: &ServedSource) {
        let ending = Error::gap("the source has been reset")
            .with_fix("read again with no position, to get a snapshot");
        for stream in self.streams_of(source) {
            stream.unseat(&mut stream.state.lock(), Ending::Error(ending.clone()));
        }
    }
}

struct Logger {
    source: String,
}

impl Notices for Logger {
    fn notice(&self, finding: &Finding) {
        match finding.level {
            Level::Ok => tracing::info!(source = self.source, detail = finding.message, "notice"),
            _ => tracing::warn!(source = self.source, cause = finding.message, fix = finding.fix, "warning"),
        }
    }
}

impl Observer for Logger {
    fn capturing(&self, database: &str) {
        tracing::info!(source = self.source, database, "capturing");
    }

    fn snapshot_progress(&self, table: &TableName, rows: u64, estimated_rows: Option<u64>) {
        tracing::debug!(
            source = self.source,
            table = table.to_string(),
            rows,
            estimated_rows,
            "snapshot goes on"
        );
    }

    fn snapshot_finished(&self, table: &TableName, rows: u64) {
        tracing::info!(source = self.source, table = table.to_string(), rows, "snapshot done");
    }
}
