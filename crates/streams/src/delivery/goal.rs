//! Where a read that goes on only until it has caught up must end.

use std::time::Duration;

use rowcast_model::{Audience, Result};

use crate::source::{Errand, Reply, ServedSource};

pub(super) enum Goal {
    /// Capture is fetching all that was committed when the read began.
    Capture(Reply),
    Snapshots,
}

impl Goal {
    pub fn set(source: &ServedSource) -> Self {
        Self::Capture(source.submit(Errand::CatchUp))
    }

    /// Whether the log now has all that the read must deliver.
    pub fn is_in_log(&mut self, source: &ServedSource, audience: Audience) -> Result<bool> {
        if let Self::Capture(reply) = self {
            let Some(outcome) = reply.wait(Duration::ZERO) else { return Ok(false) };
            outcome?;
            *self = Self::Snapshots;
        }
        let snapshots = &source.status.lock().snapshots;
        Ok(!snapshots.contains(&audience) && !snapshots.contains(&Audience::ALL))
    }
}
