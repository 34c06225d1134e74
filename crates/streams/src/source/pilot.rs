//! Steers one connection of a served source: requests, the log's limit, and what the source may discard.

use std::time::{Duration, Instant};

use rowcast_capture::{Capture, Move, Pilot, Session};
use rowcast_model::{ByteSize, Error, ErrorKind, Result};

use super::requests::Request;
use super::{Origin, ServedSource, SourceState};
use crate::{Instance, OnFull, Release};

/// The log counts as full without a break until it has had room for this long.
const RELIEF: Duration = Duration::from_secs(10);

pub(super) struct ServerPilot<'a> {
    instance: &'a Instance,
    source: &'a ServedSource,
    /// The requests that the session's goal was set for.
    catching_up: Vec<Request>,
    pub connected_at: Option<Instant>,
    /// The first and the last time in this spell.
    full: Option<(Instant, Instant)>,
    is_paused: bool,
}

impl<'a> ServerPilot<'a> {
    pub fn new(instance: &'a Instance, source: &'a ServedSource) -> Self {
        Self { instance, source, catching_up: Vec::new(), connected_at: None, full: None, is_paused: false }
    }

    fn serve_requests(&mut self, session: &mut dyn Session, capture: &mut Capture) -> Result<()> {
        if !self.catching_up.is_empty() && session.has_reached_goal() {
            while let Some(request) = self.catching_up.pop() {
                request.run(self.source, session, capture)?;
            }
        }
        let take_one = || {
            self.source.requests.lock().extract_if(.., |request| !request.errand.needs_catching_up()).next()
        };
        while let Some(request) = take_one() {
            request.run(self.source, session, capture)?;
        }
        if self.catching_up.is_empty() {
            self.catching_up.extend(
                self.source.requests.lock().extract_if(.., |request| request.errand.needs_catching_up()),
            );
            if !self.catching_up.is_empty() {
                session.set_goal(capture)?;
            }
        }
        Ok(())
    }

    /// Why capture must pause, if it must.
    fn make_room(&mut self, capture: &mut Capture) -> Result<Option<Error>> {
        let Some(limit) = self.source.settings.max_log_bytes else { return Ok(None) };
        let log = self.source.log()?;
        if log.bytes() <= limit {
            return Ok(None);
        }
        let why = format!("the change log reached its max_log_size of {}", ByteSize(limit));
        while !self.instance.shrink_log(self.source, &log, limit)? {
            let Some(slowest) = self.instance.slowest_stream(self.source, &log) else { break };
            let now = Instant::now();
            let since = self.full.filter(|(_, last)| last.elapsed() < RELIEF).map_or(now, |(since, _)| since);
            self.full = Some((since, now));
            let may_fail = self.source.settings.on_full == OnFull::FailStream;
            if !(may_fail && self.instance.fail_slowest_stream(self.source, capture, &why, now - since)?) {
                let cause =
                    format!("capture is paused, as {why}; the stream {:?} holds the most", slowest.name);
                let fix = "read and acknowledge that stream, drop it, or raise the limit; meanwhile the source keeps the changes";
                return Ok(Some(Error::new(ErrorKind::DiskFull, cause).with_fix(fix)));
            }
        }
        Ok(None)
    }

    fn show(&self, state: SourceState, error: Option<Error>) {
        let mut status = self.source.status.lock();
        (status.state, status.error, status.is_connected) = (state, error, true);
        // It was for a gap that has gone, and must not wait for the next failure.
        status.reset_wanted.take().inspect(|reset| reset.answer(Err(self.source.no_gap(&status))));
        self.source.status_changed.notify_all();
    }
}

impl Pilot for ServerPilot<'_> {
    fn connected(&mut self, session: &mut dyn Session, capture: &mut Capture) -> Result<()> {
        let first_scn = capture
            .load::<Origin>(Origin::NOTE)?
            .map_or(capture.writer.head().scn, |origin| origin.first_scn);
        capture.store(Origin::NOTE, &Origin { naming: session.naming(), first_scn })?;
        capture.writer.sync()?;
        self.source.publish_notes(capture)?;
        self.connected_at = Some(Instant::now());
        self.show(SourceState::Capturing, None);
        Ok(())
    }

    fn next_move(&mut self, session: &mut dyn Session, capture: &mut Capture) -> Result<Move> {
        capture.release_limit =
            (self.source.settings.release == Release::Applied).then(|| self.source.applied());
        self.serve_requests(session, capture)?;
        self.source.trim_scratch(&capture.writer)?;
        if !capture.writer.is_dirty() {
            self.source.status.lock().snapshots = capture.snapshot_audiences()?;
        }
        let was_full_lately = self.full.is_some_and(|(_, last)| last.elapsed() < RELIEF);
        let pause = self.make_room(capture)?;
        if let Some(error) = pause.as_ref().filter(|_| !was_full_lately) {
            tracing::warn!(source = self.source.name(), cause = error.cause, fix = error.fix, "paused");
        }
        if std::mem::replace(&mut self.is_paused, pause.is_some()) || self.is_paused {
            self.show(if self.is_paused { SourceState::Paused } else { SourceState::Capturing }, pause);
        }
        Ok(if self.is_paused { Move::StandBy } else { Move::Step })
    }
}

impl Drop for ServerPilot<'_> {
    fn drop(&mut self) {
        self.source.requests.lock().append(&mut self.catching_up);
    }
}
