//! What the writer and the readers of one log share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rowcast_model::{Error, LogId, Position, Result, UnitId};

use crate::segment::{self, Index};
use crate::{Reader, Storage, recovery};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub segment_bytes: u64,
    /// A segment that holds units is sealed at this age, so that a quiet log can be released too.
    pub segment_age: Duration,
    /// The most memory that open transactions take together.
    pub pool_bytes: usize,
    /// An open transaction moves to disk when it is larger than this,
    pub spill_bytes: usize,
    /// or older than this.
    pub spill_age: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            segment_bytes: 64 << 20,
            segment_age: Duration::from_secs(3600),
            pool_bytes: 256 << 20,
            spill_bytes: 128 << 20,
            spill_age: Duration::from_secs(600),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SegmentInfo {
    pub sequence: u64,
    pub after: UnitId,
    /// Readers stop here.
    pub bytes: u64,
}

/// What is durable, and so may be read.
#[derive(Default)]
pub(crate) struct Published {
    /// Oldest first. The last is still being written.
    pub segments: VecDeque<SegmentInfo>,
    pub last_index: Index,
    pub head: UnitId,
}

pub(crate) struct Shared {
    pub id: LogId,
    pub storage: Arc<dyn Storage>,
    pub options: Options,
    pub published: Mutex<Published>,
    pub grew: Condvar,
    pub pooled_bytes: AtomicUsize,
    pub spills: AtomicU64,
}

/// A handle on an open log, from `Writer::log`. Cheap to clone.
#[derive(Clone)]
pub struct Log(pub(crate) Arc<Shared>);

impl Log {
    pub fn id(&self) -> LogId {
        self.0.id
    }

    /// Every unit up to this one is durable and can be read.
    pub fn head(&self) -> UnitId {
        self.0.published.lock().head
    }

    /// The disk space that sealed segments take, which is what `release` can give back.
    pub fn sealed_bytes(&self) -> u64 {
        self.0.published.lock().segments.iter().rev().skip(1).map(|segment| segment.bytes).sum()
    }

    /// Reads what follows `after`, or all that is kept.
    pub fn read(&self, after: Option<Position>) -> Result<Reader> {
        Reader::open(self.0.clone(), after)
    }

    /// Ends every `Reader::wait` early.
    pub fn wake_readers(&self) {
        self.0.grew.notify_all();
    }

    /// Removes the sealed segments that hold nothing after `position`.
    pub fn release(&self, position: Position) -> Result<()> {
        loop {
            let mut published = self.0.published.lock();
            let is_done = |next: &SegmentInfo| Position::end_of(self.id(), next.after) <= position;
            if !published.segments.get(1).is_some_and(is_done) {
                return Ok(());
            }
            let oldest = published.segments.pop_front();
            drop(published);
            // One at a time and oldest first, so that no crash leaves a hole.
            oldest.map_or(Ok(()), |oldest| {
                recovery::remove(&*self.0.storage, &segment::name(oldest.sequence))
            })?;
            self.0.sync_names()?;
        }
    }
}

impl Shared {
    pub fn sync_names(&self) -> Result<()> {
        self.storage
            .sync_names()
            .map_err(|error| Error::io(format_args!("sync {}", self.storage.locate("")), &error))
    }
}
