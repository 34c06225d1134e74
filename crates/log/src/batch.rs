//! The events of one frame.

use std::ops::ControlFlow;
use std::sync::Arc;

use rowcast_model::{Event, LogId, Position, Result, Table, Unit, UnitId};

use crate::frame::LogFile;
use crate::record::{self, Shapes};

/// The events of a frame that are still to be visited. A clone is cheap, and visits the same events
/// again, on any thread.
#[derive(Clone)]
pub struct Batch {
    log: LogId,
    pub(crate) file: LogFile,
    /// Where the frame ends in `file`.
    pub(crate) end: u64,
    pub(crate) records: Arc<Vec<u8>>,
    pub(crate) visited_bytes: usize,
    pub(crate) shapes: Arc<Shapes>,
    /// The unit that the next record belongs to, and that record's position.
    open_unit: Option<(Position, Unit)>,
    skip_through: Option<Position>,
    /// The last unit whose commit has been visited.
    finished: Option<UnitId>,
}

impl Batch {
    pub(crate) fn empty(log: LogId, file: LogFile, end: u64, skip_through: Option<Position>) -> Self {
        let (records, shapes) = Default::default();
        Self {
            log,
            file,
            end,
            records,
            visited_bytes: 0,
            shapes,
            open_unit: None,
            skip_through,
            finished: None,
        }
    }

    pub(crate) fn is_visited(&self) -> bool {
        self.visited_bytes >= self.records.len()
    }

    /// Whether nothing up to the end of `unit` is still to be visited.
    pub(crate) fn has_passed(&self, unit: UnitId) -> bool {
        self.finished >= Some(unit)
            || self.skip_through.is_some_and(|skipped| skipped >= Position::end_of(self.log, unit))
    }

    pub fn for_each(&mut self, mut visit: impl FnMut(&Event<'_>) -> Result<()>) -> Result<()> {
        self.visit(|event| visit(event).map(ControlFlow::Continue))
    }

    /// Visits events until there are no more, or `visit` asks for a break after one.
    pub fn visit(&mut self, mut visit: impl FnMut(&Event<'_>) -> Result<ControlFlow<()>>) -> Result<()> {
        let malformed = || self.file.damaged(self.end, "a record is malformed");
        let mut records = self.records.get(self.visited_bytes..).unwrap_or_default();
        let mut last_shape: Option<(u32, &Arc<Table>)> = None;
        while !records.is_empty() {
            let (op, body) = record::take(&mut records).ok_or_else(malformed)?;
            self.visited_bytes = self.records.len() - records.len();
            if op == record::BEGIN {
                let (id, unit) = record::parse_begin(body).ok_or_else(malformed)?;
                self.open_unit = Some((Position { log: self.log, unit: id, index: 0 }, unit));
            }
            let (next, unit) = self.open_unit.as_mut().ok_or_else(malformed)?;
            let index = if op == record::COMMIT { Position::LAST_INDEX } else { next.index };
            let position = Position { index, ..*next };
            next.index += 1;
            if op == record::COMMIT {
                self.finished = Some(next.unit);
            }
            if self.skip_through.is_some_and(|skipped| position <= skipped) {
                continue;
            }
            let shape = |id| {
                if last_shape.is_none_or(|(last, _)| last != id) {
                    last_shape = Some((id, self.shapes.get(&id)?));
                }
                last_shape.map(|(_, table)| table)
            };
            let change = record::parse_change(op, body, shape).ok_or_else(malformed)?;
            if visit(&Event { position, unit: *unit, change })?.is_break() {
                break;
            }
        }
        Ok(())
    }
}
