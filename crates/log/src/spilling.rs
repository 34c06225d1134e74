//! When open transactions leave memory, and how much has.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

/// Counts the memory that open transactions hold. Logs that share one share its limit.
#[derive(Clone, Default)]
pub struct Pool(pub(crate) Arc<AtomicUsize>);

/// The source transactions that have moved to disk since the log was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spilled {
    pub transactions: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub(crate) struct Spilling {
    most_bytes: AtomicUsize,
    most_millis: AtomicU64,
    pub files: AtomicU64,
    pub transactions: AtomicU64,
    pub bytes: AtomicU64,
}

impl Spilling {
    pub fn set_thresholds(&self, bytes: usize, age: Duration) {
        self.most_bytes.store(bytes, Relaxed);
        self.most_millis.store(age.as_millis().try_into().unwrap_or(u64::MAX), Relaxed);
    }

    #[inline]
    pub fn most_bytes(&self) -> usize {
        self.most_bytes.load(Relaxed)
    }

    pub fn most_age(&self) -> Duration {
        Duration::from_millis(self.most_millis.load(Relaxed))
    }

    pub fn totals(&self) -> Spilled {
        Spilled { transactions: self.transactions.load(Relaxed), bytes: self.bytes.load(Relaxed) }
    }
}
