//! Drives one connection to a source, as a pilot directs.

use std::time::Duration;

use rowcast_model::{ErrorKind, Result};

use crate::{Capture, Finding, Session, Source};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const PAUSE_TICK: Duration = Duration::from_millis(100);

pub enum Move {
    Step,
    /// Stay connected, but log nothing.
    StandBy,
    End,
}

/// Decides what a session does next, and may use it between its steps.
pub trait Pilot {
    fn connected(&mut self, session: &mut dyn Session, capture: &mut Capture) -> Result<()>;
    fn next_move(&mut self, session: &mut dyn Session, capture: &mut Capture) -> Result<Move>;
}

/// Connects, and captures until stopped, ended by the pilot, or failed. However it ends, the log holds
/// exactly what was synced, and it may be called again.
pub fn run_session(source: &dyn Source, capture: &mut Capture, pilot: &mut dyn Pilot) -> Result<()> {
    capture.writer.recover()?;
    let Err(error) = connect_and_drive(source, capture, pilot) else { return Ok(()) };
    capture.writer.recover()?;
    if error.kind == ErrorKind::Stopped { Ok(()) } else { Err(error) }
}

fn connect_and_drive(source: &dyn Source, capture: &mut Capture, pilot: &mut dyn Pilot) -> Result<()> {
    let mut session = source.connect(capture)?;
    capture.writer.sync()?;
    capture.observer.capturing(&source.name());
    match drive(&mut *session, capture, pilot) {
        // A stop can cut a step short anywhere, so what that step did is forgotten.
        Err(error) if error.kind == ErrorKind::Stopped => capture.writer.recover()?,
        outcome => outcome?,
    }
    session.close(capture)
}

fn drive(session: &mut dyn Session, capture: &mut Capture, pilot: &mut dyn Pilot) -> Result<()> {
    warn_of_unmatched_exclusions(session, capture)?;
    pilot.connected(session, capture)?;
    while !capture.stop.is_raised() {
        match pilot.next_move(session, capture)? {
            Move::Step => session.step(capture)?,
            Move::StandBy => {
                session.stand_by(capture)?;
                capture.stop.sleep(PAUSE_TICK);
            }
            Move::End => break,
        }
        for followed in capture.writer.take_followed_exclusions() {
            let fix = "list it by its new name; or, to capture it, take the old one off the excluded columns";
            capture.warn_once(Finding::warning(followed).with_fix(fix));
        }
    }
    Ok(())
}

fn warn_of_unmatched_exclusions(session: &mut dyn Session, capture: &mut Capture) -> Result<()> {
    if !capture.writer.excludes_columns() {
        return Ok(());
    }
    let tables = session.tables(capture)?;
    let columns =
        tables.iter().flat_map(|table| table.columns.iter().map(|column| (&table.name, column.as_str())));
    for entry in capture.writer.excluded_columns().unmatched(columns) {
        capture.warn_once(
            Finding::warning(format!("{entry} is excluded, and there is no such column now"))
                .with_fix("check the spelling, or the column that was meant is being captured"),
        );
    }
    Ok(())
}

/// The growing delays between attempts to connect.
pub struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(FIRST_DELAY)
    }
}

impl Backoff {
    /// A connection that lasted less than this is no recovery, so the delay goes on growing.
    pub const LONGEST: Duration = Duration::from_secs(5);

    pub fn next_delay(&mut self) -> Duration {
        // Jitter keeps many readers of one server from returning at the same moment.
        let delay = self.0.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.0 = (self.0 * 2).min(Self::LONGEST);
        delay
    }
}
