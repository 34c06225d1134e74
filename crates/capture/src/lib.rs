//! What every source has in common: the traits that an engine implements, the loop that drives it,
//! and the list of snapshots still to take.

mod capture;
mod drive;
mod report;
mod run;
mod snapshots;
mod source;

pub use capture::{Capture, Settings, StopFlag};
pub use drive::{Backoff, Move, Pilot, run_session};
pub use report::{Finding, Level, Observer};
pub use run::run;
pub use snapshots::{PieceSizer, SnapshotJob};
pub use source::{Session, Source};
