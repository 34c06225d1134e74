//! The snapshots still to take. They are notes in the log, so a piece and the progress that it makes
//! become durable together, and an interrupted snapshot resumes exactly.

use std::time::Duration;

use rowcast_log::{Shape, Transaction};
use rowcast_model::{Result, TableName};
use serde::{Deserialize, Serialize};

use crate::capture::parse_note;
use crate::{Capture, Finding};

const JOB_PREFIX: &str = "snapshot/";
const WHOLE_SOURCE_NOTE: &str = "snapshot-of-all-requested";
const REQUESTED: &str = "requested";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SnapshotJob {
    /// The engine's own name for the table.
    pub table: String,
    pub reason: String,
    pub rows: u64,
    /// Where the next piece starts, in the engine's own terms. `None` before the first piece.
    pub cursor: Option<serde_json::Value>,
}

impl SnapshotJob {
    /// Whether the user asked for it, as opposed to Rowcast finding that changes were missed.
    pub fn was_requested(&self) -> bool {
        self.reason == REQUESTED
    }
}

fn job_key(table: &str) -> String {
    format!("{JOB_PREFIX}{table}")
}

impl Capture {
    /// Queues every table if the settings ask for a snapshot and this log has had none.
    pub fn snapshot_all_once(&mut self, tables: impl IntoIterator<Item = String>) -> Result<()> {
        if self.settings.snapshot && self.writer.note(WHOLE_SOURCE_NOTE).is_none() {
            self.store(WHOLE_SOURCE_NOTE, &true)?;
            for table in tables {
                self.save_snapshot(&SnapshotJob { table, reason: REQUESTED.into(), rows: 0, cursor: None })?;
            }
        }
        Ok(())
    }

    /// Queues a table whose changes were missed, from its first row even if it is half read.
    /// `reason` reads like "it was made before Rowcast could cover it".
    pub fn snapshot_again(&mut self, table: &str, name: &TableName, reason: &str) -> Result<()> {
        if self.snapshot_of(table)?.is_some_and(|job| job.cursor.is_none() && !job.was_requested()) {
            return Ok(());
        }
        self.observer.notice(&Finding::warning(format!("taking a snapshot of {name}, because {reason}")));
        self.save_snapshot(&SnapshotJob { table: table.into(), reason: reason.into(), rows: 0, cursor: None })
    }

    pub fn has_snapshots(&self) -> bool {
        self.writer.notes(JOB_PREFIX).next().is_some()
    }

    /// The queued jobs, in the order of their tables.
    pub fn snapshots(&self) -> impl Iterator<Item = Result<SnapshotJob>> {
        self.writer.notes(JOB_PREFIX).map(|(key, note)| parse_note(key, note))
    }

    pub fn snapshot_of(&self, table: &str) -> Result<Option<SnapshotJob>> {
        self.load(&job_key(table))
    }

    pub fn save_snapshot(&mut self, job: &SnapshotJob) -> Result<()> {
        self.store(&job_key(&job.table), job)
    }

    /// Forgets the job of a table that is gone.
    pub fn cancel_snapshot(&mut self, table: &str) {
        self.writer.set_note(&job_key(table), None);
    }

    /// Starts a piece; the caller adds its rows with `Transaction::read`, and adds them to `job.rows`.
    pub fn begin_piece(&mut self, job: &SnapshotJob, shape: &Shape) -> Result<Transaction> {
        let mut piece = self.writer.begin();
        if job.cursor.is_none() {
            piece.snapshot_begin(shape, &job.reason)?;
        }
        Ok(piece)
    }

    /// Logs a piece. `job.cursor` says where the next one starts; `None` ends the table's snapshot.
    pub fn commit_piece(
        &mut self,
        mut piece: Transaction,
        job: &SnapshotJob,
        shape: &Shape,
        estimated_rows: Option<u64>,
    ) -> Result<()> {
        if job.cursor.is_some() {
            self.writer.commit_interlude(piece)?;
            self.observer.snapshot_progress(&shape.table().name, job.rows, estimated_rows);
            return self.save_snapshot(job);
        }
        piece.snapshot_end(shape)?;
        self.writer.commit_interlude(piece)?;
        self.cancel_snapshot(&job.table);
        self.observer.snapshot_finished(&shape.table().name, job.rows);
        Ok(())
    }
}

/// Sizes pieces by how long the last one took, as changes wait while a piece is read.
pub struct PieceSizer {
    rows: u64,
    most_rows: u64,
    target: Duration,
}

impl PieceSizer {
    const FIRST_ROWS: u64 = 1000;

    pub fn new(most_rows: u64, target: Duration) -> Self {
        Self { rows: Self::FIRST_ROWS, most_rows: most_rows.max(1), target }
    }

    /// How many rows to ask for. A table starts small, as its rows may be far wider than the last one's.
    pub fn rows(&mut self, job: &SnapshotJob) -> u64 {
        if job.cursor.is_none() {
            self.rows = Self::FIRST_ROWS;
        }
        self.rows = self.rows.clamp(1, self.most_rows);
        self.rows
    }

    pub fn took(&mut self, elapsed: Duration) {
        let factor = (self.target.as_secs_f64() / elapsed.as_secs_f64().max(1e-6)).clamp(0.1, 8.0);
        self.rows = (self.rows as f64 * factor) as u64;
    }
}
