//! A look at a stream's newest changes. It takes no seat, holds no log and moves no checkpoint.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rowcast_format::{Encoder, Format, Origin};
use rowcast_model::{Change, Position, Result, TableName, UnixMicros};

use super::selector::{Selector, estimate};
use crate::filter::StreamFilter;
use crate::stream::Sent;
use crate::{Instance, StreamState, User};

const MAX_CHANGES: usize = 100;
const MAX_ROW_BYTES: usize = 64 << 10;
const LONGEST_LOOK: Duration = Duration::from_millis(100);
/// However slow the machine is, a look reads this many.
const LEAST_BATCHES: usize = 16;
/// A first look reads a log from its start only if that is so small.
const SMALL_LOG_BYTES: u64 = 1 << 20;

pub struct Peek {
    /// The oldest first.
    pub changes: VecDeque<PeekedChange>,
    /// Where the next look goes on.
    pub position: Position,
    /// There were more than it shows.
    pub has_skipped: bool,
}

pub struct PeekedChange {
    pub position: Position,
    pub time: UnixMicros,
    pub table: Option<TableName>,
    /// In the native format. `None` if it is too large.
    pub line: Option<Vec<u8>>,
}

impl Instance {
    pub fn peek(&self, user: &User, name: &str, after: Option<Position>) -> Result<Peek> {
        let stream = self.stream(name, |stream| self.users.may_see(user, stream))?;
        self.users.require_reader(user, &stream)?;
        // Who could not read it now, nor make a stream of their own, must not get its rows this way.
        let is_off = matches!(stream.state.lock().record.state, StreamState::Created | StreamState::Stopped);
        if is_off || self.require_no_sink(&stream).is_err() {
            self.require_capture(user).map_err(|error| {
                error.during(format_args!("the stream {name:?} is not started, or is a sink's"))
            })?;
        }
        let source = self.source(&stream.source)?;
        let (log, case) = (source.log()?, source.origin()?.naming.case);
        let [oldest, head] = [log.oldest(), log.head()].map(|unit| Position::end_of(log.id(), unit));
        let start = {
            let state = stream.state.lock();
            state.require_whole(&log)?;
            state.record.start
        };
        let first = if log.bytes() <= SMALL_LOG_BYTES { oldest } else { head };
        let from =
            after.filter(|after| after.log == log.id()).unwrap_or(first).max(start).max(oldest).min(head);

        let filter = StreamFilter::new(self.catalog.clone(), stream.clone(), case);
        let mut selector = Selector::new(filter, stream.audience, start.unit, from);
        let (mut reader, mut encoder) =
            (log.read(Some(from))?, Encoder::new(Format::Native, &Origin::default()));
        let (mut changes, mut has_skipped, started) = (VecDeque::new(), false, Instant::now());
        let mut batches = 0;
        while let Some(batch) = reader.next_batch()? {
            batches += 1;
            if batches > LEAST_BATCHES && started.elapsed() > LONGEST_LOOK {
                return Ok(Peek {
                    changes,
                    position: Position::end_of(log.id(), log.head()),
                    has_skipped: true,
                });
            }
            selector.visit(batch, &mut Sent::default(), &mut |event| {
                if matches!(event.change, Change::Begin | Change::Commit | Change::Describe { .. }) {
                    return Ok(());
                }
                let line = (estimate(&event.change) <= MAX_ROW_BYTES).then(|| {
                    let mut line = Vec::new();
                    encoder.lines(event, false, &mut line);
                    line
                });
                if changes.len() == MAX_CHANGES {
                    has_skipped = changes.pop_front().is_some();
                }
                let table = event.change.table().map(|table| table.name.clone());
                changes.push_back(PeekedChange {
                    position: event.position,
                    time: event.unit.time,
                    table,
                    line,
                });
                Ok(())
            })?;
        }
        Ok(Peek { changes, position: selector.resumable.max(head), has_skipped })
    }
}
