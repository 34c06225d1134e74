//! One spell of being online. The catalog lets it run from a later moment than we do, so it ends here first.

use std::time::Instant;

use parking_lot::Mutex;
use rowcast_capture::StopFlag;

pub struct Lease {
    /// No other lease has had it, or will.
    pub epoch: i64,
    /// `None` once it has ended.
    until: Mutex<Option<Instant>>,
    /// Raised when it is seen to have ended, and at shutdown.
    pub stop: StopFlag,
}

impl Lease {
    pub(crate) fn new(epoch: i64, until: Instant) -> Self {
        Self { epoch, until: Mutex::new(Some(until)), stop: StopFlag::default() }
    }

    /// Once false, always false.
    pub fn is_valid(&self) -> bool {
        let mut until = self.until.lock();
        if until.take_if(|until| Instant::now() >= *until).is_some() {
            self.stop.raise();
        }
        until.is_some()
    }

    pub(crate) fn extend(&self, to: Instant) {
        if self.is_valid() {
            self.until.lock().iter_mut().for_each(|until| *until = to);
        }
    }

    pub(crate) fn end(&self) {
        *self.until.lock() = None;
        self.stop.raise();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_renewal_that_comes_too_late_does_not_bring_a_lease_back() {
        let lease = Lease::new(1, Instant::now());
        lease.extend(Instant::now() + Duration::from_secs(3600));
        assert!(!lease.is_valid() && lease.stop.is_raised());
    }
}
