//! Produces a reader's lines as it asks for them, so one that stalls costs nothing more.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_format::{write_end, write_heartbeat};
use rowcast_log::Reader;
use rowcast_model::{Error, ErrorKind, Position, Result, UnixMicros};

use super::ReadingHandle;
use super::encoders::Encoders;
use super::goal::Goal;
use super::selector::Selector;
use crate::SourceState;
use crate::seat::Ending;
use crate::source::ServedSource;
use crate::stream::Sent;

/// Small transactions that are already in the log are sent together, up to this much.
const SEND_BYTES: usize = 64 << 10;
const LONGEST_GATHERING: Duration = Duration::from_millis(5);
/// After this much silence a heartbeat is sent, if it has a new position,
const MOVING_HEARTBEAT: Duration = Duration::from_secs(1);
/// and after this much in any case.
const IDLE_HEARTBEAT: Duration = Duration::from_secs(4);
const IDLE_WAIT: Duration = Duration::from_millis(500);
const GOAL_WAIT: Duration = Duration::from_millis(5);
/// How long a read that is meant to end waits for a source that is not capturing.
const SOURCE_PATIENCE: Duration = Duration::from_secs(10);

/// One reader's connection to a stream. Dropping it frees the stream.
pub struct Reading {
    handle: ReadingHandle,
    source: Arc<ServedSource>,
    reader: Reader,
    selector: Selector,
    encoders: Encoders,
    goal: Option<Goal>,
    /// Met while reading ahead. What precedes it is sent first.
    failure: Option<Error>,
    /// All up to here is in the lines that have been made.
    position: Position,
    told: Position,
    told_at: Instant,
    stuck_since: Option<Instant>,
    has_ended: bool,
}

impl Reading {
    pub(super) fn new(
        handle: ReadingHandle,
        source: Arc<ServedSource>,
        reader: Reader,
        selector: Selector,
        encoders: Encoders,
        goal: Option<Goal>,
    ) -> Self {
        let position = handle.seat.position();
        let (failure, stuck_since, has_ended) = Default::default();
        let (told, told_at) = (position, Instant::now());
        Self {
            handle,
            source,
            reader,
            selector,
            encoders,
            goal,
            failure,
            position,
            told,
            told_at,
            stuck_since,
            has_ended,
        }
    }

    pub fn handle(&self) -> ReadingHandle {
        self.handle.clone()
    }

    /// Whole lines. It waits for them, but no longer than a heartbeat. `None` after the `end` line.
    pub fn next_lines(&mut self) -> Option<Vec<u8>> {
        if self.has_ended {
            return None;
        }
        let mut lines = Vec::new();
        while lines.is_empty() {
            let before = self.position;
            if let Err(error) = self.produce(&mut lines) {
                self.end(Ending::Error(error));
            }
            if self.handle.seat.has_lapsed() && !self.handle.is_ended() {
                (lines, self.position) = (Vec::new(), before);
                self.end(Ending::offline());
            }
            if let Some(ending) = self.handle.seat.ending() {
                let (message, fix) = ending.message_and_fix();
                write_end(&mut lines, self.position, ending.reason(), message, fix);
                self.has_ended = true;
            } else if lines.is_empty() && self.is_heartbeat_due() {
                write_heartbeat(&mut lines, self.position, UnixMicros::now());
                self.told = self.position;
            }
        }
        self.told_at = Instant::now();
        Some(lines)
    }

    fn is_heartbeat_due(&self) -> bool {
        self.told_at.elapsed() >= if self.position > self.told { MOVING_HEARTBEAT } else { IDLE_HEARTBEAT }
    }

    /// Does a bounded amount of work, or waits a little for some.
    fn produce(&mut self, lines: &mut Vec<u8>) -> Result<()> {
        let (started, mut sent, mut is_drained) = (Instant::now(), Sent::default(), false);
        while lines.len() < SEND_BYTES && !self.handle.is_ended() && started.elapsed() < LONGEST_GATHERING {
            self.read_ahead();
            let Some(progress) = self.encoders.pop_into(lines)? else {
                is_drained = true;
                break;
            };
            if progress.position > self.position {
                (self.position, self.stuck_since) = (progress.position, None);
            }
            sent += progress.sent;
        }
        self.report(sent);
        if !is_drained {
            return Ok(());
        }
        // The store, or a cluster's catalog.
        if let Some(error) =
            self.failure.take_if(|error| matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Busy))
        {
            self.end(Ending::Unavailable(error));
        } else if let Some(error) = self.failure.take() {
            return Err(self.handle.stream.note_damage(self.position, error));
        } else if let Some(last) = self.selector.last {
            self.position = self.position.max(last);
            self.end(Ending::CaughtUp);
        } else if lines.is_empty() {
            self.wait_for_more()?;
        }
        Ok(())
    }

    fn read_ahead(&mut self) {
        if self.failure.is_none() {
            self.failure = self.fill_encoders().err();
        }
    }

    fn fill_encoders(&mut self) -> Result<()> {
        let log = &self.handle.seat.log;
        // Only just before reading, so that running dry afterwards means that the goal is passed.
        if let Some(goal) = &mut self.goal
            && goal.is_in_log(&self.source, self.handle.stream.audience)?
        {
            (self.goal, self.selector.last) = (None, Some(Position::end_of(log.id(), log.head())));
        }
        while self.encoders.has_room() && !self.selector.is_finished() {
            let Some(batch) = self.reader.next_batch()? else { break };
            let slice = self.selector.slice(batch, self.encoders.slice_bytes())?;
            self.encoders.push(slice)?;
        }
        Ok(())
    }

    fn wait_for_more(&mut self) -> Result<()> {
        // Before the look at the log, so that all that precedes the trouble is sent.
        let trouble = self.trouble_with_source();
        let timeout = if self.goal.is_some() || trouble.is_some() { GOAL_WAIT } else { IDLE_WAIT };
        let Some(head) = self.reader.wait_unless(timeout, || self.handle.is_ended()) else { return Ok(()) };
        self.position = self.position.max(Position::end_of(self.position.log, head));
        trouble.map_or(Ok(()), Err)
    }

    /// A gap ends any read. A source that is down or paused ends only one that is waiting to end.
    fn trouble_with_source(&mut self) -> Option<Error> {
        let status = self.source.status.lock();
        let is_stuck = self.goal.is_some() && status.state != SourceState::Capturing;
        // Only new changes start the count again, as each attempt of the source looks like a recovery.
        let is_hopeless =
            is_stuck && self.stuck_since.get_or_insert_with(Instant::now).elapsed() > SOURCE_PATIENCE;
        (status.has_gap() || is_hopeless).then(|| self.source.trouble(&status))
    }

    fn report(&mut self, sent: Sent) {
        self.handle.seat.move_to(self.position);
        *self.handle.stream.sent.lock() += sent;
    }

    fn end(&self, ending: Ending) {
        self.handle.stream.leave(&self.handle.seat, ending);
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.handle.leave();
        let (stream, ending) = (&self.handle.stream.name, self.handle.seat.ending().unwrap_or(&Ending::Left));
        match ending {
            Ending::Unavailable(error) | Ending::Error(error) => {
                tracing::warn!(stream, cause = error.cause, fix = error.fix, "reader disconnected")
            }
            _ => tracing::info!(stream, reason = ending.reason(), "reader disconnected"),
        }
    }
}
