//! What the writer and the readers of one log share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rowcast_model::{LogId, Position, Result, Scn, UnitId, UnixMicros};
use serde::{Deserialize, Serialize};

use crate::segment::{self, Header, Index};
use crate::spilling::{Pool, Spilled, Spilling};
use crate::{Reader, Storage, Tip, recovery};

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

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SegmentInfo {
    pub header: Header,
    /// Readers stop here.
    pub bytes: u64,
}

/// What is durable, and so may be read.
#[derive(Default)]
pub(crate) struct Published {
    /// Oldest first. The last is still being written.
    pub segments: VecDeque<SegmentInfo>,
    /// A released segment that may still be on disk.
    pub unremoved: Option<u64>,
    pub last_index: Index,
    pub head: UnitId,
    pub last_unit: UnitId,
}

impl Published {
    pub fn extend(&mut self, segment: SegmentInfo) {
        while self.segments.back().is_some_and(|last| last.header.sequence >= segment.header.sequence) {
            self.segments.pop_back();
        }
        self.segments.push_back(segment);
    }

    pub fn end_at(&mut self, tip: Tip) {
        self.extend(tip.segment);
        (self.last_index, self.head, self.last_unit) = (tip.index, tip.head, tip.last_unit);
    }

    pub fn begin_at(&mut self, sequence: u64) {
        while self.segments.front().is_some_and(|oldest| oldest.header.sequence < sequence) {
            self.segments.pop_front();
        }
    }
}

pub(crate) struct Shared {
    pub id: LogId,
    pub storage: Arc<dyn Storage>,
    pub options: Options,
    pub published: Mutex<Published>,
    pub grew: Condvar,
    pub pool: Pool,
    pub spilling: Spilling,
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

    /// Returns whether the head has reached `scn` in that time.
    pub fn wait_for(&self, scn: Scn, timeout: Duration) -> bool {
        let mut published = self.0.published.lock();
        self.0.grew.wait_while_for(&mut published, |published| published.head.scn < scn, timeout);
        published.head.scn >= scn
    }

    /// The last durable unit that holds events. Up to the head, there is nothing after it.
    pub fn last_unit(&self) -> UnitId {
        self.0.published.lock().last_unit
    }

    /// All that follows this unit is still kept.
    pub fn oldest(&self) -> UnitId {
        self.0.published.lock().segments.front().map(|oldest| oldest.header.after).unwrap_or_default()
    }

    /// The end of the last segment that was sealed before `time`.
    pub fn sealed_before(&self, time: UnixMicros) -> UnitId {
        let published = self.0.published.lock();
        let old = published.segments.iter().skip(1).take_while(|next| next.header.created < time);
        old.last().map(|next| next.header.after).unwrap_or_default()
    }

    /// The end of the oldest segment, if it is sealed.
    pub fn end_of_oldest_segment(&self) -> Option<UnitId> {
        self.0.published.lock().segments.get(1).map(|next| next.header.after)
    }

    /// Oldest first. The last is still being written.
    pub fn segments(&self) -> Vec<SegmentInfo> {
        self.0.published.lock().segments.iter().copied().collect()
    }

    pub fn bytes(&self) -> u64 {
        self.0.published.lock().segments.iter().map(|segment| segment.bytes).sum()
    }

    /// The size of the segments that a reader at `position` still needs.
    pub fn bytes_after(&self, position: Position) -> u64 {
        let published = self.0.published.lock();
        let mut end = published.last_unit;
        let needed = published.segments.iter().rev().take_while(|segment| {
            Position::end_of(self.id(), std::mem::replace(&mut end, segment.header.after)) > position
        });
        needed.map(|segment| segment.bytes).sum()
    }

    /// Replaces the `spill_bytes` and `spill_age` of the options, for open transactions too.
    pub fn set_spill_thresholds(&self, bytes: usize, age: Duration) {
        self.0.spilling.set_thresholds(bytes, age);
    }

    pub fn spilled(&self) -> Spilled {
        self.0.spilling.totals()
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
        let _published = self.0.published.lock();
        self.0.grew.notify_all();
    }

    /// Removes the sealed segments that hold nothing after `position`.
    pub fn release(&self, position: Position) -> Result<()> {
        loop {
            self.remove_released()?;
            let next = self.0.published.lock().segments.get(1).map(|next| next.header);
            let next = next.map(|next| (next.sequence, Position::end_of(self.id(), next.after)));
            let Some((next, end)) = next.filter(|(_, end)| *end <= position) else { return Ok(()) };
            self.0.storage.retire(next - 1, end)?;
            let mut published = self.0.published.lock();
            published.begin_at(next);
            published.unremoved = Some(next - 1);
        }
    }

    /// One at a time and oldest first, so that no crash or failure leaves a hole.
    fn remove_released(&self) -> Result<()> {
        let Some(sequence) = self.0.published.lock().unremoved else { return Ok(()) };
        recovery::remove(&*self.0.storage, &segment::name(sequence))?;
        self.0.sync_names()?;
        self.0.published.lock().unremoved = None;
        Ok(())
    }
}

impl Shared {
    pub fn sync_names(&self) -> Result<()> {
        recovery::sync_names(&*self.storage)
    }
}
