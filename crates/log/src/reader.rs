//! Reads the durable part of a log, a frame at a time.

use std::sync::Arc;
use std::time::Duration;

use rowcast_model::{Error, Event, Position, Result, Table, Unit, UnitId};

use crate::frame::{FrameKind, LogFile};
use crate::log::{Published, Shared};
use crate::record::{self, Shapes};
use crate::segment::{self, Index};

pub struct Reader {
    shared: Arc<Shared>,
    sequence: u64,
    file: LogFile,
    offset: u64,
    payload: Vec<u8>,
    shapes: Shapes,
    /// The unit that the next record belongs to, and that record's position.
    open_unit: Option<(Position, Unit)>,
    skip_through: Option<Position>,
}

/// The events of one frame. It must be read to its end before the next is asked for.
pub struct Batch<'a>(&'a mut Reader);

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
            Some(after) => published.segments.iter().rfind(|segment| end_of(segment.after) <= after),
        };
        let sequence = found.ok_or_else(expired)?.sequence;
        let is_last = published.segments.back().is_some_and(|last| last.sequence == sequence);
        let open_index = is_last.then(|| published.last_index.clone());
        drop(published);

        let file = LogFile::open(&*shared.storage, &segment::name(sequence))?;
        let (payload, shapes, offset) = (Vec::new(), Shapes::new(), segment::HEADER_BYTES);
        let mut reader =
            Self { shared, sequence, file, offset, payload, shapes, open_unit: None, skip_through: after };
        if let Some(after) = after {
            let index = open_index.map_or_else(|| Index::read_seal(&reader.file), Ok)?;
            let (start, shape_offsets) = index.seek(after.unit);
            for &offset in shape_offsets {
                reader.offset = offset;
                reader.read_frame()?;
            }
            reader.offset = start;
        }
        Ok(reader)
    }

    /// The next events, or `None` at the durable end of the log.
    pub fn next_batch(&mut self) -> Result<Option<Batch<'_>>> {
        loop {
            if self.is_at_end(&self.shared.published.lock()) {
                return Ok(None);
            }
            match self.read_frame()? {
                FrameKind::Records => return Ok(Some(Batch(self))),
                FrameKind::Seal => self.enter_next_segment()?,
                FrameKind::Shape | FrameKind::Checkpoint => {}
            }
        }
    }

    /// Waits at most `timeout` for more to read. If there is none, returns the unit up to which all
    /// has been read.
    pub fn wait(&self, timeout: Duration) -> Option<UnitId> {
        let mut published = self.shared.published.lock();
        if self.is_at_end(&published) {
            self.shared.grew.wait_for(&mut published, timeout);
        }
        self.is_at_end(&published).then_some(published.head)
    }

    /// An earlier segment is read up to its seal, so one that was cut short fails on the way.
    fn is_at_end(&self, published: &Published) -> bool {
        published
            .segments
            .back()
            .is_some_and(|last| last.sequence == self.sequence && self.offset >= last.bytes)
    }

    fn enter_next_segment(&mut self) -> Result<()> {
        if self
            .shared
            .published
            .lock()
            .segments
            .front()
            .is_none_or(|oldest| oldest.sequence > self.sequence + 1)
        {
            return Err(expired());
        }
        self.file = LogFile::open(&*self.shared.storage, &segment::name(self.sequence + 1))?;
        (self.sequence, self.offset) = (self.sequence + 1, segment::HEADER_BYTES);
        self.shapes.clear();
        Ok(())
    }

    fn read_frame(&mut self) -> Result<FrameKind> {
        let kind = self.file.read_frame(&mut self.offset, &mut self.payload)?;
        if kind == FrameKind::Shape {
            let (id, table) = self.file.parse(&self.payload, self.offset)?;
            self.shapes.insert(id, table);
        }
        Ok(kind)
    }
}

fn expired() -> Error {
    Error::gap("the change log no longer holds the changes that follow that position")
}

impl Batch<'_> {
    pub fn for_each(self, mut visit: impl FnMut(&Event<'_>) -> Result<()>) -> Result<()> {
        let reader = self.0;
        let malformed = || reader.file.damaged(reader.offset, "a record is malformed");
        let mut records = reader.payload.as_slice();
        let mut last_shape: Option<(u32, &Arc<Table>)> = None;
        while !records.is_empty() {
            let (op, body) = record::take(&mut records).ok_or_else(malformed)?;
            if op == record::BEGIN {
                let (id, unit) = record::parse_begin(body).ok_or_else(malformed)?;
                reader.open_unit = Some((Position { log: reader.shared.id, unit: id, index: 0 }, unit));
            }
            let (next, unit) = reader.open_unit.as_mut().ok_or_else(malformed)?;
            let index = if op == record::COMMIT { Position::LAST_INDEX } else { next.index };
            let position = Position { index, ..*next };
            next.index += 1;
            if reader.skip_through.is_some_and(|skipped| position <= skipped) {
                continue;
            }
            let shape = |id| {
                if last_shape.is_none_or(|(last, _)| last != id) {
                    last_shape = Some((id, reader.shapes.get(&id)?));
                }
                last_shape.map(|(_, table)| table)
            };
            let change = record::parse_change(op, body, shape).ok_or_else(malformed)?;
            visit(&Event { position, unit: *unit, change })?;
        }
        Ok(())
    }
}
