//! Tells whether the database may have changed, without getting in a writer's way.

use std::time::{Duration, Instant, SystemTime};

use crate::database::Database;
use crate::failure::Outcome;

/// Two writes within one tick of the file system's clock leave the same time stamp, so we look again
/// once a fine clock has ticked, and once the coarsest has.
const SECOND_LOOKS: [Duration; 2] = [Duration::from_millis(30), Duration::from_millis(2100)];

/// Polls are quick while changes come, and slow down with the time since the last one.
const QUICKEST_POLL: Duration = Duration::from_millis(1);
/// Without WAL, each read makes writers wait.
const QUICKEST_POLL_WITHOUT_WAL: Duration = Duration::from_millis(10);
const SLOWEST_POLL: Duration = Duration::from_millis(100);
const QUIET_FOR_EACH_POLL: u32 = 50;

#[derive(PartialEq)]
enum Stamp {
    DataVersion(i64),
    File(Option<SystemTime>, u64),
}

pub struct Watch {
    /// Without WAL even the shortest read can make a writer wait, so only the file's time is polled.
    pub is_wal: bool,
    stamp: Option<Stamp>,
    stamped_at: Instant,
    stirred_at: Instant,
    second_looks: &'static [Duration],
}

impl Watch {
    pub fn new() -> Self {
        Self {
            is_wal: false,
            stamp: None,
            stamped_at: Instant::now(),
            stirred_at: Instant::now(),
            second_looks: &[],
        }
    }

    /// Has polls be quick again, as if a change had come.
    pub fn stir(&mut self) {
        self.stirred_at = Instant::now();
    }

    /// How long to wait before the next poll.
    pub fn pause(&self) -> Duration {
        let quickest = if self.is_wal { QUICKEST_POLL } else { QUICKEST_POLL_WITHOUT_WAL };
        (self.stamped_at.max(self.stirred_at).elapsed() / QUIET_FOR_EACH_POLL).clamp(quickest, SLOWEST_POLL)
    }

    pub fn may_have_changed(&mut self, database: &Database) -> Outcome<bool> {
        let metadata = database.metadata()?;
        let stamp = if self.is_wal {
            match database.value("PRAGMA main.data_version", []) {
                Err(failure) if failure.is_busy() => return Ok(true),
                version => Stamp::DataVersion(version?),
            }
        } else {
            Stamp::File(metadata.modified().ok(), metadata.len())
        };
        if self.stamp.as_ref() != Some(&stamp) {
            (self.stamp, self.stamped_at) = (Some(stamp), Instant::now());
            self.second_looks = if self.is_wal { &[] } else { &SECOND_LOOKS };
            return Ok(true);
        }
        let is_due = self.second_looks.first().is_some_and(|delay| self.stamped_at.elapsed() >= *delay);
        if is_due {
            self.second_looks.split_off_first();
        }
        Ok(is_due)
    }
}
