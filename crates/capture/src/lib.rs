//! What every source has in common: the traits that an engine implements, the loop that drives it,
//! and the list of snapshots still to take.

mod capture;
mod drive;
mod milestones;
mod piece_sizer;
mod report;
mod run;
mod snapshots;
mod source;
mod supplemental;

pub use capture::{Capture, Settings, StopFlag};
pub use drive::{Backoff, Move, Pilot, run_session};
pub use milestones::Milestones;
pub use piece_sizer::PieceSizer;
pub use report::{Finding, Level, Notices, Observer};
pub use run::run;
pub use snapshots::SnapshotJob;
pub use source::{CapturedTable, Session, Source};
pub use supplemental::{SupplementalChange, SupplementalLevel, SupplementalLogging};
