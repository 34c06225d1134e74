//! Delivers a change log to a destination. `docs/sinks.md` is the manual.

mod contract;
mod files;
mod options;
mod refusals;
mod renames;

pub use contract::{Context, Deletes, Destination, Sink, Stored};
pub use options::Options;
pub use refusals::{Refusal, Refusals};
pub use renames::Renames;
