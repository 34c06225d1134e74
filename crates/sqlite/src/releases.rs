//! When to acknowledge and purge the journal. That is a write, which the application's writes must wait
//! for, so it is kept rare and put where the application pauses.

use std::time::{Duration, Instant};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = Duration::from_secs(10);
/// No change for this long counts as a pause.
const QUIET: Duration = Duration::from_secs(1);
/// So many journal rows do not wait for a pause.
const BACKLOG_ROWS: i64 = 10_000;
/// A writer that waits for SQLite's lock tries every 100 ms, so it is sure to get in between two purges.
pub const PURGE_PAUSE: Duration = Duration::from_millis(110);

pub struct Releases {
    released: i64,
    released_at: Instant,
    not_before: Instant,
    newest: i64,
    newest_at: Instant,
}

impl Releases {
    /// Assumes nothing released, as an earlier run may have left rows to purge.
    pub fn new(now: Instant) -> Self {
        Self { released: 0, released_at: now, not_before: now, newest: 0, newest_at: now }
    }

    /// `position` is how far the journal could be released.
    pub fn is_due(&mut self, position: i64, must_renew_lease: bool, now: Instant) -> bool {
        if position != self.newest {
            (self.newest, self.newest_at) = (position, now);
        }
        let rows = position - self.released;
        let has_waited = now >= self.newest_at + QUIET || now >= self.released_at + LONGEST_INTERVAL;
        now >= self.not_before && (must_renew_lease || rows >= BACKLOG_ROWS || (rows > 0 && has_waited))
    }

    /// How long until a purge that is under way may go on.
    pub fn pause(&self, now: Instant) -> Option<Duration> {
        self.not_before.checked_duration_since(now).filter(|_| self.newest > self.released)
    }

    /// `released` is `None` if the database was locked, or rows are left to purge.
    pub fn attempted(&mut self, released: Option<i64>, now: Instant) {
        self.not_before = now + if released.is_some() { SHORTEST_INTERVAL } else { PURGE_PAUSE };
        if let Some(position) = released {
            (self.released, self.released_at) = (position, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tenths of a second at which releases happen in 25 s, given the rows written in each.
    fn release_times(rows_written: impl Fn(u32) -> i64) -> Vec<u32> {
        let (start, mut position) = (Instant::now(), 0);
        let mut releases = Releases::new(start);
        let releases_at = |tenth: &u32| {
            let now = start + Duration::from_millis(100) * *tenth;
            position += rows_written(*tenth);
            let is_due = releases.is_due(position, false, now);
            if is_due {
                releases.attempted(Some(position), now);
            }
            is_due
        };
        (1..=250).filter(releases_at).collect()
    }

    #[test]
    fn a_release_waits_for_a_pause_but_not_for_ever() {
        assert!(release_times(|_| 0).is_empty());
        assert_eq!(release_times(|tenth| i64::from(tenth <= 30)), [40]);
        assert_eq!(release_times(|_| 1), [100, 200]);
    }

    #[test]
    fn an_unfinished_purge_says_when_it_goes_on() {
        let now = Instant::now();
        let mut releases = Releases::new(now);
        assert!(releases.is_due(BACKLOG_ROWS, false, now));
        releases.attempted(None, now);
        assert_eq!(releases.pause(now), Some(PURGE_PAUSE));
        releases.attempted(Some(BACKLOG_ROWS), now);
        assert_eq!(releases.pause(now), None);
    }

    #[test]
    fn a_flood_is_released_once_a_second() {
        assert_eq!(release_times(|_| BACKLOG_ROWS)[..3], [1, 11, 21]);
    }
}
