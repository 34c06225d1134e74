//! What the change log keeps: all that a stream has not acknowledged, and `retain` beyond that.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rowcast_capture::Capture;
use rowcast_log::Log;
use rowcast_model::{Position, Result, Scn};

use crate::Instance;
use crate::seat::Ending;
use crate::source::ServedSource;
use crate::stream::{Stream, StreamState};

/// How long a connected reader may keep the log full before `fail-stream` stops its stream. One large
/// transaction can fill the log for a moment, however fast it is read.
const READER_PATIENCE: Duration = Duration::from_secs(10);
/// A snapshot fills the log as fast as it can, so it is slowed to its reader's pace and not failed, unless
/// nothing of it is acknowledged for this long.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(60);

impl Instance {
    /// The log's end if no stream holds any of it.
    fn slowest_checkpoint(&self, source: &ServedSource, log: &Log) -> Position {
        let end = Position::end_of(log.id(), log.head());
        self.streams_of(source)
            .iter()
            .filter_map(|stream| stream.state.lock().hold(log))
            .fold(end, Position::min)
    }

    /// Every transaction up to this SCN is acknowledged, durably, by every stream.
    pub(crate) fn applied_by_all(&self, source: &ServedSource, log: &Log) -> Scn {
        // The head first, so that no unit up to it is later than the last.
        let head = log.head().scn;
        let last = Position::end_of(log.id(), log.last_unit());
        let streams = self.streams_of(source);
        let behind = streams.iter().filter_map(|stream| {
            let state = stream.state.lock();
            state.hold(log).filter(|checkpoint| *checkpoint < last).map(|_| state.applied_whole)
        });
        behind.fold(head, Scn::min)
    }

    pub(crate) fn release_expired(&self, source: &ServedSource, log: &Log) -> Result<()> {
        let _retention = source.retention.lock();
        let kept_from = SystemTime::now().checked_sub(source.settings.retain).unwrap_or(UNIX_EPOCH);
        let expired = Position::end_of(log.id(), log.sealed_before(kept_from.into()));
        // A reader may be replaying from before its checkpoint.
        let seats = self.streams_of(source).into_iter().filter_map(|stream| stream.state.lock().seat.clone());
        let read = seats.map(|seat| seat.position()).filter(|position| position.log == log.id());
        log.release(read.fold(expired.min(self.slowest_checkpoint(source, log)), Position::min))
    }

    /// Gives up `retain`, oldest first, until the log is no larger than `bytes`. Returns whether it is.
    pub(crate) fn shrink_log(&self, source: &ServedSource, log: &Log, bytes: u64) -> Result<bool> {
        let _retention = source.retention.lock();
        for must_checkpoint in [false, true] {
            if must_checkpoint && log.bytes() > bytes {
                self.streams_of(source)
                    .iter()
                    .try_for_each(|stream| self.checkpoint(&mut stream.state.lock()))?;
            }
            let slowest = self.slowest_checkpoint(source, log);
            let oldest_end = || log.end_of_oldest_segment().map(|unit| Position::end_of(log.id(), unit));
            while let Some(end) = oldest_end().filter(|end| *end <= slowest && log.bytes() > bytes) {
                log.release(end)?;
            }
        }
        Ok(log.bytes() <= bytes)
    }

    /// The stream that holds the most, if it holds a segment that could otherwise go.
    pub(crate) fn slowest_stream(&self, source: &ServedSource, log: &Log) -> Option<Arc<Stream>> {
        let oldest_end = Position::end_of(log.id(), log.end_of_oldest_segment()?);
        let holds = self.streams_of(source).into_iter().filter_map(|stream| {
            let state = stream.state.lock();
            // Of two that hold as much, one with no reader is the less likely to move.
            let rank = (state.hold(log).filter(|checkpoint| *checkpoint < oldest_end)?, state.seat.is_some());
            drop(state);
            Some((rank, stream))
        });
        holds.min_by_key(|(rank, _)| *rank).map(|(_, stream)| stream)
    }

    /// Stops the stream that holds the most, and lets its log go. Returns whether there was one.
    pub(crate) fn fail_slowest_stream(
        &self,
        source: &ServedSource,
        capture: &mut Capture,
        why: &str,
        full_for: Duration,
    ) -> Result<bool> {
        let log = &source.log()?;
        let Some(stream) = self.slowest_stream(source, log) else { return Ok(false) };
        let mut state = stream.state.lock();
        let is_loading = state.snapshot_moved_at.is_some_and(|at| at.elapsed() < SNAPSHOT_PATIENCE);
        let may_be_read = state.seat.is_some() || self.owner_elsewhere(&state).is_some();
        if state.is_dropped || is_loading || (may_be_read && full_for < READER_PATIENCE) {
            return Ok(false);
        }
        let failure = format!("it held the most when {why}, and on_full is fail-stream");
        state.update(&self.catalog, |record| {
            (record.state, record.failure) = (StreamState::Stopped, Some(failure))
        })?;
        if let Some(error) = state.broken(log.id()) {
            tracing::error!(stream = stream.name, cause = error.cause, fix = error.fix, "stream failed");
            stream.unseat(&mut state, Ending::Error(error));
        }
        capture.cancel_snapshots_for(stream.audience).map(|()| true)
    }
}
