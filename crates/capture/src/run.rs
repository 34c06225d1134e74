//! Drives a source: connects, steps, pauses while the log is full, and reconnects with back-off.

use std::time::{Duration, Instant};

use rowcast_model::{ByteSize, Error, ErrorKind, Result};

use crate::{Capture, Finding, Session, Source};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// How long a run that is meant to end, or has never connected, goes on trying.
const PATIENCE: Duration = Duration::from_secs(90);
const PAUSE_TICK: Duration = Duration::from_millis(100);

/// Captures until stopped, caught up if the settings say so, or failed. However it ends, the log
/// holds exactly what was synced, and `run` may be called again.
pub fn run(source: &dyn Source, capture: &mut Capture) -> Result<()> {
    let mut connected_at = None;
    let mut outage: Option<Outage> = None;
    loop {
        let attempt_at = Instant::now();
        let outcome = source.connect(capture).and_then(|session| {
            capture.writer.sync()?;
            capture.observer.capturing(&source.name());
            connected_at = Some(Instant::now());
            drive(session, capture)
        });
        let Err(error) = outcome else { return Ok(()) };
        capture.writer.recover()?;
        let may_retry = match error.kind {
            ErrorKind::Stopped => return Ok(()),
            ErrorKind::Busy => true,
            ErrorKind::Unreachable => connected_at.is_some(),
            _ => false,
        };
        // A connection that fails at once is no recovery, so the delay goes on growing.
        if connected_at.is_some_and(|at| at >= attempt_at && at.elapsed() > LONGEST_DELAY) {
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
    delay: Duration,
    last_cause: String,
}

impl Outage {
    fn new() -> Self {
        Self { since: Instant::now(), delay: FIRST_DELAY, last_cause: String::new() }
    }

    fn wait(&mut self, error: &Error, capture: &Capture) {
        if error.cause != self.last_cause {
            capture.observer.notice(&Finding::warning(format!("{}; trying again", error.cause)));
            self.last_cause.clone_from(&error.cause);
        }
        // Jitter keeps many readers of one server from returning at the same moment.
        capture.stop.sleep(self.delay.mul_f64(0.5 + fastrand::f64() / 2.0));
        self.delay = (self.delay * 2).min(LONGEST_DELAY);
    }
}

fn drive(mut session: Box<dyn Session>, capture: &mut Capture) -> Result<()> {
    match step_until_done(&mut *session, capture) {
        // A stop can cut a step short anywhere, so what that step did is forgotten.
        Err(error) if error.kind == ErrorKind::Stopped => capture.writer.recover()?,
        outcome => outcome?,
    }
    session.close(capture)
}

fn step_until_done(session: &mut dyn Session, capture: &mut Capture) -> Result<()> {
    let log = capture.writer.log();
    let until_caught_up = capture.settings.until_caught_up;
    if until_caught_up {
        session.set_goal(capture)?;
    }
    while !capture.stop.is_raised() {
        if until_caught_up && session.has_reached_goal() && !capture.has_snapshots() {
            break;
        }
        if log.sealed_bytes() <= capture.settings.max_log_bytes {
            session.step(capture)?;
            continue;
        }
        let limit = ByteSize(capture.settings.max_log_bytes);
        capture.warn_once(
            Finding::warning(format!(
                "the change log is past its limit of {limit}, so capture pauses until it is read"
            ))
            .with_fix("read faster or raise the limit; meanwhile the source keeps the changes"),
        );
        session.stand_by(capture)?;
        capture.stop.sleep(PAUSE_TICK);
    }
    Ok(())
}
