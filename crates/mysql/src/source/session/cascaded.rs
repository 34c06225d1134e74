//! When the tables that foreign keys have changed get their snapshots.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rowcast_capture::Capture;
use rowcast_model::Result;

use super::MysqlSession;

/// So cascades keep the server busy with snapshots of a table for at most a tenth of the time.
const REST_PER_WORK: u32 = 9;
const LEAST_REST: Duration = Duration::from_secs(1);

/// For each table, until when cascades call for no new snapshot.
#[derive(Default)]
pub struct Rests(HashMap<u64, Instant>);

impl Rests {
    /// Call after each piece of a snapshot.
    pub fn earn(&mut self, table: u64, started: Instant) {
        let until = self.0.entry(table).or_insert(started);
        *until = (*until).max(started) + started.elapsed() * (REST_PER_WORK + 1);
    }
}

impl MysqlSession {
    /// A snapshot that is under way is finished first, or none would ever end. A run that is to end takes
    /// the last ones as it reaches its goal.
    pub(super) fn request_cascaded(&mut self, capture: &mut Capture, reaches_goal: bool) -> Result<()> {
        let is_ending =
            capture.settings.until_caught_up && self.goal.as_ref().is_some_and(|goal| goal.is_reached);
        let (history, rests, now) = (&mut self.decoder.history, &mut self.rests.0, Instant::now());
        rests.retain(|_, until| *until + LEAST_REST > now);
        for id in history.cascaded.clone() {
            let entry = history.with_id(id);
            let Some((entry, parent)) = entry.zip(entry.and_then(|entry| entry.cascaded_from.as_ref()))
            else {
                history.cascaded.remove(&id);
                continue;
            };
            let is_due = match is_ending {
                true => reaches_goal,
                false => !rests.contains_key(&id) && capture.snapshots_of(&entry.job_name())?.is_empty(),
            };
            if is_due {
                let reason =
                    format!("a change to {parent} may have cascaded to it, which the binlog does not show");
                capture.snapshot_again(&entry.job_name(), &entry.name, &reason)?;
            }
        }
        Ok(())
    }
}
