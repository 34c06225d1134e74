use std::collections::HashMap;
use std::time::Duration;

use rowcast_model::Audience;

use crate::SnapshotJob;

const FIRST_ROWS: u64 = 1000;

/// Sizes pieces by how long the last one took, as changes wait while a piece is read.
pub struct PieceSizer {
    /// For each audience, the table that it is on and the rows for its next piece.
    next: HashMap<Audience, (String, u64)>,
    most_rows: u64,
    target: Duration,
}

impl PieceSizer {
    pub fn new(most_rows: u64, target: Duration) -> Self {
        Self { next: HashMap::new(), most_rows: most_rows.max(1), target }
    }

    /// How many rows to ask for. A table starts small, as its rows may be far wider than the last one's.
    pub fn rows(&self, job: &SnapshotJob) -> u64 {
        let known = self.next.get(&job.audience).filter(|(table, _)| *table == job.table);
        known.filter(|_| job.cursor.is_some()).map_or(FIRST_ROWS, |(_, rows)| *rows).clamp(1, self.most_rows)
    }

    /// Call before the job moves on.
    pub fn took(&mut self, job: &SnapshotJob, elapsed: Duration) {
        let factor = (self.target.as_secs_f64() / elapsed.as_secs_f64().max(1e-6)).clamp(0.1, 8.0);
        self.next.insert(job.audience, (job.table.clone(), (self.rows(job) as f64 * factor) as u64));
    }

    /// Call when no snapshot is left.
    pub fn clear(&mut self) {
        self.next.clear();
    }
}
