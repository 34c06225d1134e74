//! Giving up the journal: what may go as capture runs, and what is left when it ends.

use std::time::{Duration, Instant};

use rowcast_capture::Capture;
use rowcast_model::Scn;

use super::SqliteSession;
use crate::database::Patience;
use crate::failure::Outcome;
use crate::readers;
use crate::releases::PURGE_PAUSE;
use crate::snapshot::Snapshots;
use crate::start::Resume;

const CLOSING_PATIENCE: Duration = Duration::from_secs(5);

impl SqliteSession {
    /// Call only when the log is synced.
    pub(super) fn release_if_due(&mut self, capture: &Capture) -> Outcome<()> {
        let position = self.releasable(capture);
        if !self.releases.is_due(position, self.reader.must_renew(), Instant::now()) {
            return Ok(());
        }
        let is_done = match self.release(position, Patience::OneAttempt) {
            Err(failure) if failure.is_busy() => false,
            outcome => outcome?,
        };
        self.releases.attempted(is_done.then_some(position), Instant::now());
        Ok(())
    }

    fn releasable(&mut self, capture: &Capture) -> i64 {
        let acknowledged = self.milestones.position_at(capture.release_limit.unwrap_or(Scn(u64::MAX)));
        self.snapshots.needs_journal_after().unwrap_or(self.resume.anchor.id).min(acknowledged)
    }

    /// Returns false if rows are left to purge.
    fn release(&self, position: i64, patience: Patience) -> Outcome<bool> {
        let database = &self.database;
        database.write(patience, || {
            self.reader.verify(database, &self.resume.database_id, self.resume.anchor)?;
            self.reader.acknowledge(database, position)?;
            readers::purge(database)
        })
    }

    pub(super) fn leave(&mut self) -> Outcome<()> {
        self.has_left = true;
        self.database.metadata()?;
        self.database.write(Patience::For(CLOSING_PATIENCE), || self.reader.leave(&self.database))
    }

    pub(super) fn release_all(&mut self, capture: &Capture) -> Outcome<()> {
        // After a stop, the log may have dropped the last batch that we read.
        let Some(synced) = Resume::load(capture)? else { return Ok(()) };
        self.resume = synced;
        self.snapshots = Snapshots::default();
        let (started, position) = (Instant::now(), self.releasable(capture));
        while !self.release(position, Patience::For(CLOSING_PATIENCE / 5))?
            && started.elapsed() < CLOSING_PATIENCE
        {
            std::thread::sleep(PURGE_PAUSE);
        }
        Ok(())
    }
}
