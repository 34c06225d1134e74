//! The work on stores that falls due with time. It has a thread of its own, as a store may hang.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rowcast_model::Result;

use crate::Instance;
use crate::source::ServedSource;

const TICK: Duration = Duration::from_secs(1);

pub(crate) fn run(instance: &Instance) {
    let mut last_failure = None;
    while !instance.stop.is_raised() {
        let outcomes = Vec::from_iter(
            instance.sources.iter().take_while(|_| !instance.stop.is_raised()).map(|source| tend(source)),
        );
        let has_more = outcomes.contains(&Ok(true));
        let failure = outcomes.into_iter().find_map(Result::err);
        if let Some(error) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::error!(
                cause = error.cause,
                fix = error.fix,
                "upkeep of a store failed, and will try again"
            );
        }
        last_failure = failure;
        if !has_more {
            std::thread::park_timeout(TICK);
        }
    }
}

/// Returns whether there may be more to do.
fn tend(source: &ServedSource) -> Result<bool> {
    if let Some(shared) = &source.shared {
        return shared.tidy();
    }
    let status = source.status.lock();
    let (Some(tiered), Some(log), Some(tier)) =
        (status.tiered.clone(), status.log.clone(), &source.settings.tier)
    else {
        return Ok(false);
    };
    drop(status);
    tiered.move_one(&log, SystemTime::now().checked_sub(tier.after).unwrap_or(UNIX_EPOCH).into())
}
