//! Captures for one reader: pauses while the log is full, and reconnects with back-off.

use std::time::{Duration, Instant};

use rowcast_model::{ByteSize, Error, ErrorKind, Result};

use crate::{Backoff, Capture, Finding, Move, Pilot, Session, Source, run_session};

/// How long a run that is meant to end, or has never connected, goes on trying.
const PATIENCE: Duration = Duration::from_secs(90);

/// Captures until stopped, caught up if the settings say so, or failed. However it ends, the log
/// holds exactly what was synced, and `run` may be called again.
pub fn run(source: &dyn Source, capture: &mut Capture) -> Result<()> {
    let mut pilot = BySettings { connected_at: None };
    let mut outage: Option<Outage> = None;
    loop {
        let attempt_at = Instant::now();
        let Err(error) = run_session(source, capture, &mut pilot) else { return Ok(()) };
        let connected_at = pilot.connected_at;
        let may_retry = match error.kind {
            ErrorKind::Busy => true,
            ErrorKind::Unreachable => connected_at.is_some(),
            _ => false,
        };
        if connected_at.is_some_and(|at| at >= attempt_at && at.elapsed() > Backoff::LONGEST) {
            outage = None;
        }
        let outage = outage.get_or_insert_with(Outage::new);
        let is_patient = connected_at.is_some() && !capture.settings.until_caught_up;
        if !may_retry || (!is_patient && outage.since.elapsed() > PATIENCE) {
            return Err(error);
        }
        outage.wait(&error, capture);
        if capture.stop.is_raised() {
            return Ok(());
        }
    }
}

struct Outage {
    since: Instant,
    backoff: Backoff,
    last_cause: String,
}

impl Outage {
    fn new() -> Self {
        Self { since: Instant::now(), backoff: Backoff::default(), last_cause: String::new() }
    }

    fn wait(&mut self, error: &Error, capture: &Capture) {
        if error.cause != self.last_cause {
            capture.observer.notice(&Finding::warning(format!("{}; trying again", error.cause)));
            self.last_cause.clone_from(&error.cause);
        }
        capture.stop.sleep(self.backoff.next_delay());
    }
}

struct BySettings {
    connected_at: Option<Instant>,
}

impl Pilot for BySettings {
    fn connected(&mut self, session: &mut dyn Session, capture: &mut Capture) -> Result<()> {
        self.connected_at = Some(Instant::now());
        if capture.settings.until_caught_up { session.set_goal(capture) } else { Ok(()) }
    }

    fn next_move(&mut self, session: &mut dyn Session, capture: &mut Capture) -> Result<Move> {
        if capture.settings.until_caught_up && session.has_reached_goal() && !capture.has_snapshots() {
            return Ok(Move::End);
        }
        if capture.writer.log().sealed_bytes() <= capture.settings.max_log_bytes {
            return Ok(Move::Step);
        }
        let limit = ByteSize(capture.settings.max_log_bytes);
        capture.warn_once(
            Finding::warning(format!(
                "the change log is past its limit of {limit}, so capture pauses until it is read"
            ))
            .with_fix("read faster or raise the limit; meanwhile the source keeps the changes"),
        );
        Ok(Move::StandBy)
    }
}
