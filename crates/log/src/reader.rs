//! Reads the durable part of a log, a frame at a time.

use std::sync::Arc;
use std::time::Duration;

use rowcast_model::{Error, ErrorKind, Position, Result, Table, UnitId};

use crate::Batch;
use crate::frame::{FrameKind, LogFile};
use crate::log::{Published, Shared};
use crate::segment::{self, Index};

pub struct Reader {
    shared: Arc<Shared>,
    sequence: u64,
    /// The frame last read.
    batch: Batch,
}

impl Reader {
    pub(crate) fn open(shared: Arc<Shared>, after: Option<Position>) -> Result<Self> {
        let published = shared.published.lock();
        let end_of = |unit| Position::end_of(shared.id, unit);
        let found = match after {
            None => published.segments.front(),
            Some(after) if after.log != shared.id => {
                return Err(Error::gap(format!("the position {after} is from another change log")));
            }
            Some(after) if after > end_of(published.head) => {
                return Err(Error::gap(format!("the position {after} is past the end of the change log")));
            }
            Some(after) => published.segments.iter().rfind(|segment| end_of(segment.header.after) <= after),
        };
        let sequence = found.ok_or_else(expired)?.header.sequence;
        let is_last = published.segments.back().is_some_and(|last| last.header.sequence == sequence);
        let open_index = is_last.then(|| published.last_index.clone());
        drop(published);

        let file = LogFile::open(&*shared.storage, &segment::name(sequence))?;
        let batch = Batch::empty(shared.id, file, segment::HEADER_BYTES, after);
        let mut reader = Self { shared, sequence, batch };
        if let Some(after) = after {
            let index = open_index.map_or_else(|| Index::read_seal(&reader.batch.file), Ok)?;
            let (start, shape_offsets) = index.seek(after.unit);
            for &offset in shape_offsets {
                reader.batch.end = offset;
                reader.read_frame()?;
            }
            reader.batch.end = start;
        }
        Ok(reader)
    }

    /// The events not yet visited, or `None` at the durable end of the log.
    pub fn next_batch(&mut self) -> Result<Option<&mut Batch>> {
        while self.batch.is_visited() {
            if self.is_at_end(&self.shared.published.lock()) {
                return Ok(None);
            }
            match self.read_frame() {
                Ok(FrameKind::Seal) => self.enter_next_segment()?,
                Ok(_) => {}
                // A store does not keep a released segment for one who has it open.
                Err(error) if error.kind == ErrorKind::Gap && self.is_done_with_released() => {
                    self.enter_next_segment()?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Some(&mut self.batch))
    }

    /// Waits at most `timeout` for more to read. If there is none, returns the unit up to which all
    /// has been read.
    pub fn wait(&self, timeout: Duration) -> Option<UnitId> {
        self.wait_unless(timeout, || false)
    }

    /// As `wait`, and misses no `Log::wake_readers` that follows a change to what `is_needed` sees.
    pub fn wait_unless(&self, timeout: Duration, is_needed: impl FnOnce() -> bool) -> Option<UnitId> {
        let mut published = self.shared.published.lock();
        if self.is_at_end(&published) && !timeout.is_zero() && !is_needed() {
            self.shared.grew.wait_for(&mut published, timeout);
        }
        self.is_at_end(&published).then_some(published.head)
    }

    /// An earlier segment is read up to its seal, so one that was cut short fails on the way.
    fn is_at_end(&self, published: &Published) -> bool {
        let last = published.segments.back().filter(|last| last.header.sequence == self.sequence);
        self.batch.is_visited() && last.is_some_and(|last| self.batch.end >= last.bytes)
    }

    fn is_done_with_released(&self) -> bool {
        let oldest = self.shared.published.lock().segments.front().map(|oldest| oldest.header);
        oldest.is_some_and(|oldest| oldest.sequence > self.sequence && self.batch.has_passed(oldest.after))
    }

    fn enter_next_segment(&mut self) -> Result<()> {
        let oldest = self.shared.published.lock().segments.front().map(|oldest| oldest.header);
        // Segments that held no unit are released with the last unit before them.
        let sequence = oldest
            .filter(|oldest| oldest.sequence <= self.sequence + 1 || self.batch.has_passed(oldest.after))
            .map(|oldest| oldest.sequence.max(self.sequence + 1))
            .ok_or_else(expired)?;
        self.batch.file = LogFile::open(&*self.shared.storage, &segment::name(sequence))?;
        (self.sequence, self.batch.end) = (sequence, segment::HEADER_BYTES);
        self.batch.shapes = Arc::default();
        Ok(())
    }

    fn read_frame(&mut self) -> Result<FrameKind> {
        let batch = &mut self.batch;
        let mut payload = Arc::get_mut(&mut batch.records).map(std::mem::take).unwrap_or_default();
        let kind = batch.file.read_frame(&mut batch.end, &mut payload)?;
        if kind == FrameKind::Shape {
            let (id, table): (u32, Arc<Table>) = batch.file.parse(&payload, batch.end)?;
            if table.key.iter().any(|&place| place >= table.columns.len()) {
                return Err(batch.file.damaged(batch.end, "a table's key names a column that it lacks"));
            }
            Arc::make_mut(&mut batch.shapes).insert(id, table);
        }
        batch.visited_bytes = if kind == FrameKind::Records { 0 } else { payload.len() };
        batch.records = Arc::new(payload);
        Ok(kind)
    }
}

pub fn expired() -> Error {
    Error::gap("the change log no longer holds the changes that follow that position")
}
