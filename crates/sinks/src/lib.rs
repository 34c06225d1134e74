//! Delivers a change log to a destination. `docs/sinks.md` is the manual.
//!
//! ```text
//!  Feed ──▶ Shaper ──▶ Sink ──▶ destination
//!    ▲                   │
//!    └── acknowledged ───┘
//! ```

mod contract;
mod cursor;
mod delivery;
mod disk;
mod feed;
mod file;
mod lines;
mod options;
mod output;
mod owners;
mod pump;
mod refusals;
mod register;
mod renames;
mod shaping;
mod stdout;

pub use contract::{Context, Deletes, Destination, Sink, Stored};
pub use cursor::Cursor;
pub use delivery::{Delivery, Plan, Watcher};
pub use disk::{make_directory, replace_file};
pub use feed::{Feed, Supply};
pub use file::FileDestination;
pub use options::Options;
pub use output::Output;
pub use refusals::{Refusal, Refusals};
pub use register::Register;
pub use renames::Renames;
pub use shaping::Ops;
pub use stdout::Stdout;
