//! The work that falls due with time: checkpoints, retention, and what each source may be told.

use std::time::{Duration, Instant};

use rowcast_model::{Audience, Result};

use crate::Instance;
use crate::parameters::Parameters;
use crate::seat::Ending;
use crate::source::{Errand, ServedSource};
use crate::stream::StreamState;

pub(crate) const TICK: Duration = Duration::from_millis(200);
const RESERVE_EVERY: Duration = Duration::from_secs(60);

pub(crate) fn run(instance: &Instance) {
    let (mut last_failure, mut reserved_at) = (None, Instant::now());
    while !instance.stop.is_raised() {
        // Each is tried, whatever became of the others.
        let checkpoints = instance.every_stream().into_iter().map(|stream| {
            let mut state = stream.state.lock();
            if state.seat.as_ref().is_some_and(|seat| seat.has_lapsed()) {
                stream.unseat(&mut state, Ending::offline());
            }
            if state.is_checkpoint_due() && instance.lease().is_ok() {
                instance.checkpoint(&mut state)
            } else {
                Ok(())
            }
        });
        let sources = instance.sources.iter().map(|source| instance.look_after(source));
        let failure = checkpoints.chain(sources).filter_map(Result::err).last();
        if let Some(error) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::error!(cause = error.cause, fix = error.fix, "housekeeping failed, and will try again");
        }
        last_failure = failure;
        if reserved_at.elapsed() >= RESERVE_EVERY {
            instance.catalog.keep_reserve();
            reserved_at = Instant::now();
        }
        std::thread::park_timeout(TICK);
    }
}

impl Instance {
    fn look_after(&self, source: &ServedSource) -> Result<()> {
        let Some(log) = source.log().ok().filter(|_| source.is_written_here()) else { return Ok(()) };
        self.set_spill_thresholds(source);
        self.cancel_snapshots_of_dropped_streams(source);
        source.set_applied(self.applied_by_all(source, &log));
        self.release_expired(source, &log)
    }

    /// Capture is shared, so the smallest threshold among the started streams holds.
    pub(crate) fn set_spill_thresholds(&self, source: &ServedSource) {
        let Some(log) = source.status.lock().written.clone() else { return };
        let streams = self.streams_of(source);
        let started = streams.iter().filter_map(|stream| {
            let record = &stream.state.lock().record;
            (record.state == StreamState::Started)
                .then(|| (record.parameters.spill_bytes(), record.parameters.spill_age()))
        });
        let smallest = started.reduce(|a, b| (a.0.min(b.0), a.1.min(b.1)));
        let (bytes, age) =
            smallest.unwrap_or((Parameters::default().spill_bytes(), Parameters::default().spill_age()));
        log.set_spill_thresholds(bytes, age);
    }

    fn cancel_snapshots_of_dropped_streams(&self, source: &ServedSource) {
        // In this order, as a stream exists before its snapshot does.
        let mut audiences = source.status.lock().snapshots.clone();
        let streams = self.streams_of(source);
        audiences.retain(|audience| {
            *audience != Audience::ALL && streams.iter().all(|stream| stream.audience != *audience)
        });
        if !audiences.is_empty() {
            source.send_if_idle(Errand::CancelSnapshots(audiences));
        }
    }
}
