//! A stream as a sink's feed.

use std::sync::Arc;
use std::time::Duration;

use rowcast_capture::StopFlag;
use rowcast_cluster::Lease;
use rowcast_log::Reader;
use rowcast_model::{Error, ErrorKind, Event, NameCase, Position, Result};
use rowcast_sinks::{Feed, Supply};

use super::selector::Selector;
use crate::filter::StreamFilter;
use crate::seat::{Ending, Seat};
use crate::source::ServedSource;
use crate::stream::{Sent, State, Stream, call_text, start_afresh};
use crate::{Instance, StreamState, User};

/// Holds the stream's seat, until it is dropped.
pub(crate) struct StreamFeed<'a> {
    instance: &'a Instance,
    source: &'a ServedSource,
    stream: Arc<Stream>,
    seat: Arc<Seat>,
    case: NameCase,
    start: Position,
    reading: Option<(Reader, Selector)>,
}

impl<'a> StreamFeed<'a> {
    /// `None` unless the stream is started, whole and free.
    pub fn take_seat(
        instance: &'a Instance,
        stream: Arc<Stream>,
        lease: Option<Arc<Lease>>,
    ) -> Result<Option<Self>> {
        let source = instance.source(&stream.source)?;
        let (log, case) = (source.log()?, source.origin()?.naming.case);
        let _retention = source.retention.lock();
        let mut state = stream.state.lock();
        instance.require_own("delivery", &state)?;
        let is_free = state.current() == StreamState::Started && !state.is_dropped;
        if !is_free || state.broken(log.id()).is_some() || instance.stop.is_raised() {
            return Ok(None);
        }
        let seat = Arc::new(Seat::new(Some(User::admin()), log, state.acknowledged, lease));
        let start = state.record.start;
        state.seat = Some(seat.clone());
        drop(state);
        Ok(Some(Self { instance, source, stream, seat, case, start, reading: None }))
    }

    /// Raised when the stream is stopped or starts afresh, or the server shuts down.
    pub fn stop_flag(&self) -> StopFlag {
        self.seat.stop.clone()
    }

    /// Stops the stream, unless it has been taken from us meanwhile. Returns the error as it is shown.
    pub fn halt(self, error: Error) -> Option<Error> {
        let mut state = self.stream.state.lock();
        if !self.is_seated(&state) || self.seat.has_lapsed() {
            return None;
        }
        let again = format!("then restart the server, or {}", call_text("START", &self.stream.name));
        let error = match (error.kind, &error.fix) {
            (ErrorKind::Gap, Some(_)) => error,
            (_, fix) => {
                let fix = format!("{}; {again}", fix.as_deref().unwrap_or("see to the destination"));
                error.with_fix(fix)
            }
        };
        state.halt = Some(error.clone());
        self.stream.unseat(&mut state, Ending::Error(error.clone()));
        Some(error)
    }

    fn is_seated(&self, state: &State) -> bool {
        state.seat.as_ref().is_some_and(|seat| Arc::ptr_eq(seat, &self.seat))
    }

    fn open_reader(&self, after: Position) -> Result<Reader> {
        let log = &self.seat.log;
        let _retention = self.source.retention.lock();
        let known = self.stream.state.lock().require_known(after, log);
        known.map_err(|error| Error::gap(format!("the destination is ahead: {}", error.cause)))?;
        self.seat.move_to(after);
        log.read(Some(after.min(Position::end_of(log.id(), log.head()))))
    }

    /// So that `SNAPSHOT` starts the stream afresh. Until then its log is kept, as the fault may be mended.
    fn note_gap(&self, error: Error) -> Error {
        if error.kind != ErrorKind::Gap {
            return error;
        }
        let error = error.with_fix(format!("check the sink's url; or {}", start_afresh(&self.stream.name)));
        let mut state = self.stream.state.lock();
        state.damage = Some((state.acknowledged.max(self.seat.position()), error.clone()));
        error
    }
}

impl Feed for StreamFeed<'_> {
    fn start(&self) -> Position {
        self.start
    }

    fn checkpoint(&self) -> Position {
        self.stream.state.lock().acknowledged
    }

    fn seek(&mut self, after: Position) -> Result<()> {
        let reader = self.open_reader(after).map_err(|error| self.note_gap(error))?;
        let filter = StreamFilter::new(self.instance.catalog.clone(), self.stream.clone(), self.case);
        self.reading = Some((reader, Selector::new(filter, self.stream.audience, self.start.unit, after)));
        Ok(())
    }

    fn visit(&mut self, visit: &mut dyn FnMut(&Event<'_>) -> Result<()>) -> Result<Supply> {
        if self.seat.has_lapsed() {
            self.stream.leave(&self.seat, Ending::offline());
            return Err(Error::stopped());
        }
        let Some((reader, selector)) = &mut self.reading else { return Ok(Supply::Drained) };
        let (position, mut sent) = (self.seat.position(), Sent::default());
        let damaged = |error| self.stream.note_damage(position, error);
        let (supply, reached) = match reader.next_batch().map_err(damaged)? {
            Some(batch) => {
                selector.visit(batch, &mut sent, visit).map_err(damaged)?;
                (Supply::More, selector.resumable)
            }
            None => match reader.wait(Duration::ZERO) {
                Some(head) => (Supply::Drained, Position::end_of(position.log, head)),
                None => (Supply::More, position),
            },
        };
        self.seat.move_to(position.max(reached));
        *self.stream.sent.lock() += sent;
        Ok(supply)
    }

    fn reached(&self) -> Position {
        self.seat.position()
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        if let Some((reader, _)) = &self.reading {
            reader.wait_unless(timeout, || self.seat.stop.is_raised());
        }
        Ok(())
    }

    /// Also just after a stop, so that what was delivered is not sent again.
    fn acknowledge(&mut self, position: Position) -> Result<()> {
        if let Some((cluster, sink)) = self.instance.cluster.as_ref().zip(self.instance.sink_of(&self.stream))
        {
            sink.save_files(cluster)?;
        }
        if position <= self.checkpoint() {
            return Ok(());
        }
        match self.instance.take_acknowledgement(&self.stream, position, false) {
            // It is noted, and housekeeping tries the checkpoint again. Or the stream has moved on.
            Err(_) if position <= self.checkpoint() || self.seat.stop.is_raised() => Ok(()),
            taken => taken.map(drop),
        }
    }
}

impl Drop for StreamFeed<'_> {
    fn drop(&mut self) {
        self.stream.leave(&self.seat, Ending::Left);
    }
}
