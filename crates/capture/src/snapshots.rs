//! The snapshots still to take: one job for each table and audience. They are notes in the log, so a
//! piece and the progress that it makes become durable together, and an interrupted snapshot resumes
//! exactly.
//!
//! No reader may get two snapshots of a table mixed, as each begins with "forget this table". So while
//! a table has a job for all readers, its jobs for single streams wait at their start.

use std::collections::BTreeSet;

use rowcast_log::{Shape, Transaction};
use rowcast_model::reasons::REQUESTED;
use rowcast_model::{Audience, Result, TableName, UnitId};
use serde::{Deserialize, Serialize};

use crate::capture::parse_note;
use crate::{Capture, Finding};

/// The streams that have jobs, so that finding them takes no walk through the jobs.
const STREAMS_NOTE: &str = "snapshot-audiences";
const WHOLE_SOURCE_NOTE: &str = "snapshot-of-all-requested";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotJob {
    /// The engine's own name for the table.
    pub table: String,
    #[serde(default)]
    pub audience: Audience,
    pub reason: String,
    pub rows: u64,
    /// Where the next piece starts, in the engine's own terms. `None` before the first piece.
    pub cursor: Option<serde_json::Value>,
    #[serde(default)]
    first_piece: Option<UnitId>,
}

impl SnapshotJob {
    fn new(table: &str, audience: Audience, reason: &str) -> Self {
        Self {
            table: table.into(),
            audience,
            reason: reason.into(),
            rows: 0,
            cursor: None,
            first_piece: None,
        }
    }

    /// Whether the user asked for it, as opposed to Rowcast finding that changes were missed.
    pub fn was_requested(&self) -> bool {
        self.reason == REQUESTED
    }

    pub fn begin_again(&mut self) {
        (self.rows, self.cursor, self.first_piece) = (0, None, None);
    }
}

/// With an empty `table`, the prefix of all the audience's jobs.
fn job_key(table: &str, audience: Audience) -> String {
    match audience {
        Audience::ALL => format!("snapshot/{table}"),
        Audience(stream) => format!("snapshot-for/{stream}/{table}"),
    }
}

impl Capture {
    /// Queues every table if the settings ask for a snapshot and this log has had none.
    pub fn snapshot_all_once(&mut self, tables: impl IntoIterator<Item = String>) -> Result<()> {
        if self.settings.snapshot && self.writer.note(WHOLE_SOURCE_NOTE).is_none() {
            self.store(WHOLE_SOURCE_NOTE, &true)?;
            for table in tables {
                self.request_snapshot(&table, Audience::ALL)?;
            }
        }
        Ok(())
    }

    /// Queues a table for one audience. If that has a job for it already, the job begins again.
    pub fn request_snapshot(&mut self, job_name: &str, audience: Audience) -> Result<()> {
        self.queue(&SnapshotJob::new(job_name, audience, REQUESTED))
    }

    /// Queues a table whose changes were missed, for all readers, from its first row even if it is half
    /// read. `reason` reads like "it was made before Rowcast could cover it".
    pub fn snapshot_again(&mut self, table: &str, name: &TableName, reason: &str) -> Result<()> {
        let queued = self.snapshot_of(table, Audience::ALL)?;
        if queued.is_some_and(|job| job.cursor.is_none() && !job.was_requested()) {
            return Ok(());
        }
        self.observer.notice(&Finding::warning(format!("taking a snapshot of {name}, because {reason}")));
        self.queue(&SnapshotJob::new(table, Audience::ALL, reason))
    }

    fn queue(&mut self, job: &SnapshotJob) -> Result<()> {
        if job.audience == Audience::ALL {
            self.restart_snapshots_of(&job.table)?;
        } else {
            let mut streams = self.streams_with_jobs()?;
            if streams.insert(job.audience) {
                self.store(STREAMS_NOTE, &streams)?;
            }
        }
        self.save_snapshot(job)
    }

    /// Has every job of the table begin again.
    pub fn restart_snapshots_of(&mut self, table: &str) -> Result<()> {
        for mut job in self.snapshots_of(table)? {
            job.begin_again();
            self.save_snapshot(&job)?;
        }
        Ok(())
    }

    pub fn has_snapshots(&self) -> bool {
        self.has_jobs(Audience::ALL) || self.writer.note(STREAMS_NOTE).is_some()
    }

    /// Who has jobs pending.
    pub fn snapshot_audiences(&self) -> Result<BTreeSet<Audience>> {
        let mut audiences = self.streams_with_jobs()?;
        audiences.extend(self.has_jobs(Audience::ALL).then_some(Audience::ALL));
        Ok(audiences)
    }

    fn streams_with_jobs(&self) -> Result<BTreeSet<Audience>> {
        Ok(self.load(STREAMS_NOTE)?.unwrap_or_default())
    }

    fn has_jobs(&self, audience: Audience) -> bool {
        self.writer.notes(&job_key("", audience)).next().is_some()
    }

    /// The job to work on, among those whose table `is_ready`. Audiences take turns, so that a large
    /// snapshot holds up no other stream's, and each has its tables in order.
    pub fn next_snapshot(&self, is_ready: impl Fn(&str) -> bool) -> Result<Option<SnapshotJob>> {
        let mut audiences = Vec::from_iter(self.snapshot_audiences()?);
        audiences.sort_by_key(|audience| *audience <= self.last_served);
        for audience in audiences {
            let prefix = job_key("", audience);
            let may_go_on = |(key, _): &(&str, &str)| {
                let table = key.strip_prefix(&prefix).unwrap_or_default();
                is_ready(table) && !self.must_wait(table, audience)
            };
            if let Some((key, note)) = self.writer.notes(&prefix).find(may_go_on) {
                return parse_note(key, note).map(Some);
            }
        }
        Ok(None)
    }

    fn must_wait(&self, table: &str, audience: Audience) -> bool {
        audience != Audience::ALL && self.writer.note(&job_key(table, Audience::ALL)).is_some()
    }

    /// The audience's job for the table, unless it has none or that must wait.
    pub fn snapshot_of(&self, table: &str, audience: Audience) -> Result<Option<SnapshotJob>> {
        if self.must_wait(table, audience) { Ok(None) } else { self.load(&job_key(table, audience)) }
    }

    /// Every audience's job for the table.
    pub fn snapshots_of(&self, table: &str) -> Result<Vec<SnapshotJob>> {
        let job = |audience| self.load(&job_key(table, audience)).transpose();
        self.snapshot_audiences()?.into_iter().filter_map(job).collect()
    }

    /// Notes a change to a job that is queued.
    pub fn save_snapshot(&mut self, job: &SnapshotJob) -> Result<()> {
        self.store(&job_key(&job.table, job.audience), job)
    }

    /// Forgets every job of a table that is gone.
    pub fn cancel_snapshots_of(&mut self, table: &str) -> Result<()> {
        self.snapshots_of(table)?.iter().try_for_each(|job| self.remove_job(job))
    }

    pub fn cancel_snapshots_for(&mut self, audience: Audience) -> Result<()> {
        let prefix = job_key("", audience);
        let keys: Vec<String> = self.writer.notes(&prefix).map(|(key, _)| key.to_owned()).collect();
        keys.iter().for_each(|key| self.writer.set_note(key, None));
        self.forget_if_served(audience)
    }

    fn remove_job(&mut self, job: &SnapshotJob) -> Result<()> {
        self.writer.set_note(&job_key(&job.table, job.audience), None);
        self.forget_if_served(job.audience)
    }

    fn forget_if_served(&mut self, audience: Audience) -> Result<()> {
        let mut streams = self.streams_with_jobs()?;
        if self.has_jobs(audience) || !streams.remove(&audience) {
            return Ok(());
        }
        if streams.is_empty() {
            self.writer.set_note(STREAMS_NOTE, None);
            return Ok(());
        }
        self.store(STREAMS_NOTE, &streams)
    }

    /// Starts a piece; the caller adds its rows with `Transaction::read`, and adds them to `job.rows`.
    pub fn begin_piece(&mut self, job: &SnapshotJob, shape: &Shape) -> Result<Transaction> {
        let mut piece = self.writer.begin();
        piece.make_piece(job.audience, job.first_piece);
        if job.cursor.is_none() {
            piece.snapshot_begin(shape, &job.reason)?;
        }
        Ok(piece)
    }

    /// Logs a piece. `job.cursor` says where the next one starts; `None` ends the table's snapshot.
    pub fn commit_piece(
        &mut self,
        mut piece: Transaction,
        mut job: SnapshotJob,
        shape: &Shape,
        estimated_rows: Option<u64>,
    ) -> Result<()> {
        self.last_served = job.audience;
        if job.cursor.is_some() {
            self.writer.commit_interlude(piece)?;
            job.first_piece.get_or_insert(self.writer.head());
            self.observer.snapshot_progress(&shape.table().name, job.rows, estimated_rows);
            return self.save_snapshot(&job);
        }
        piece.snapshot_end(shape)?;
        self.writer.commit_interlude(piece)?;
        self.remove_job(&job)?;
        self.observer.snapshot_finished(&shape.table().name, job.rows);
        Ok(())
    }
}
