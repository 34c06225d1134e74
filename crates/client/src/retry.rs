use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The pauses between attempts in one outage.
#[derive(Debug)]
pub struct Backoff {
    began: Instant,
    next_pause: Duration,
}

impl Backoff {
    pub fn new() -> Self {
        Self { began: Instant::now(), next_pause: FIRST_PAUSE }
    }

    /// Sleeps, or returns false if the outage has lasted for `limit`.
    pub fn pause_within(&mut self, limit: Duration) -> bool {
        let left = limit.saturating_sub(self.began.elapsed());
        // At random, so that the readers of a restarted server do not all come back at once.
        std::thread::sleep(self.next_pause.mul_f64(0.5 + fastrand::f64() / 2.0).min(left));
        self.next_pause = (self.next_pause * 2).min(LONGEST_PAUSE);
        !left.is_zero()
    }
}
