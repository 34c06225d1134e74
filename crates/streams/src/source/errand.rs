//! What a source's capture thread can be asked to do, by this instance or by another.

use std::collections::BTreeSet;

use rowcast_capture::{Capture, CapturedTable, Finding, Session, SupplementalChange};
use rowcast_model::{Audience, Error, ErrorKind, Result, Scn, UnitId};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) enum Errand {
    CatchUp,
    RelyOn(Scn),
    ListTables,
    PrepareSnapshot {
        is_afresh: bool,
    },
    Snapshot {
        jobs: Vec<String>,
        audience: Audience,
    },
    CancelSnapshots(BTreeSet<Audience>),
    SetSupplementalLogging(SupplementalChange),
    /// The only one for a source that is not connected.
    Reset,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub head: UnitId,
    pub tables: Vec<CapturedTable>,
    pub findings: Vec<Finding>,
}

impl Errand {
    /// Whether it waits until the log has all that was committed when it was asked.
    pub fn needs_catching_up(&self) -> bool {
        matches!(self, Self::CatchUp | Self::PrepareSnapshot { .. })
    }

    /// The outer error breaks the session. The inner one only refuses the errand.
    pub fn run(&self, session: &mut dyn Session, capture: &mut Capture) -> Result<Result<Answer>> {
        let mut answer = Answer::default();
        match self {
            Self::CatchUp => {}
            Self::RelyOn(scn) => capture.rely_on(*scn)?,
            Self::ListTables => answer.tables = session.tables(capture)?,
            Self::PrepareSnapshot { is_afresh } => {
                if *is_afresh {
                    // A reader starts a little before its position, and must not meet the damage again.
                    capture.writer.roll()?;
                }
                answer.tables = session.tables(capture)?;
            }
            Self::Snapshot { jobs, audience } => {
                jobs.iter().try_for_each(|job| capture.request_snapshot(job, *audience))?
            }
            Self::CancelSnapshots(audiences) => {
                audiences.iter().try_for_each(|audience| capture.cancel_snapshots_for(*audience))?
            }
            Self::SetSupplementalLogging(change) => {
                match session.set_supplemental_logging(capture, change)? {
                    Ok(findings) => answer.findings = findings,
                    Err(refusal) => return Ok(Err(refusal)),
                }
            }
            Self::Reset => return Ok(Err(Error::new(ErrorKind::WrongState, "the source's gap has gone"))),
        }
        Ok(Ok(Answer { head: capture.writer.head(), ..answer }))
    }
}
