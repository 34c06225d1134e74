//! Acknowledgements, and the checkpoints that make them durable.

use std::time::{Duration, Instant};

use rowcast_model::{Position, Result};

use crate::StreamState::{Running, Started, Stopped};
use crate::stream::{State, Stream};
use crate::{Instance, User, housekeeping};

/// A checkpoint falls due this much early, to be on disk within the interval.
const LEAD: Duration = housekeeping::TICK.saturating_mul(2);

impl State {
    /// With no reader connected, no later acknowledgement is on its way to share the write.
    pub(crate) fn is_checkpoint_due(&self) -> bool {
        let interval = self.record.parameters.checkpoint_interval();
        self.seat.is_none() || self.checkpointed_at.is_none_or(|at| at.elapsed() + LEAD >= interval)
    }
}

impl Instance {
    /// Takes note that all up to `position` is applied, and returns the stream's position now.
    pub fn acknowledge(
        &self,
        user: &User,
        name: &str,
        position: Position,
        durable: bool,
    ) -> Result<Position> {
        let known = self.streams.read().get(name).cloned();
        // With its reader here, there is nothing to learn of it.
        if known.is_none_or(|stream| stream.state.lock().seat.is_none()) {
            self.refresh_for(name)?;
        }
        let stream = self.stream(name, |stream| self.users.may_see(user, stream))?;
        self.users.require_reader(user, &stream)?;
        self.require_no_sink(&stream)?;
        self.take_acknowledgement(&stream, position, durable)
    }

    pub(crate) fn take_acknowledgement(
        &self,
        stream: &Stream,
        position: Position,
        durable: bool,
    ) -> Result<Position> {
        let source = self.source(&stream.source)?;
        let (log, is_snapshotting) =
            (source.log()?, source.status.lock().snapshots.contains(&stream.audience));
        self.lease()?;
        let mut state = stream.state.lock();
        self.require_own("acknowledging", &state)?;
        // One that was never started has given no position, so this one would only discard changes.
        state.require("acknowledging", &[Started, Running, Stopped])?;
        state.require_whole(&log)?;
        state.require_known(position, &log)?;
        if position > state.acknowledged {
            state.acknowledged = position;
            state.snapshot_moved_at = is_snapshotting.then(Instant::now).or(state.snapshot_moved_at);
            state.seat.iter().for_each(|seat| *seat.acknowledged_at.lock() = Some(Instant::now()));
        }
        if durable || state.is_checkpoint_due() {
            self.checkpoint(&mut state)?;
        }
        Ok(state.acknowledged)
    }

    pub(crate) fn checkpoint(&self, state: &mut State) -> Result<()> {
        let (old, new) = (state.record.checkpoint(), state.acknowledged);
        if new <= old || state.is_dropped {
            return Ok(());
        }
        state.update(&self.catalog, |record| record.applied = Some(new))?;
        state.checkpointed_at = Some(Instant::now());
        state.note_checkpoint(old);
        Ok(())
    }

    pub(crate) fn checkpoint_or_warn(&self, stream: &Stream) {
        if let Err(error) = self.checkpoint(&mut stream.state.lock()) {
            tracing::error!(stream = stream.name, cause = error.cause, fix = error.fix, "cannot checkpoint");
        }
    }
}
