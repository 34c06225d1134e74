//! Applies a stream's changes to a database, exactly once. `docs/database-sinks.md` is the manual.
//!
//! ```text
//!  events ─▶ pending, by table ─▶ net effect ─▶ Target: a few statements for each table
//!     └─▶ shapes and snapshots ─▶ records ────▶ Target: DDL, and notes beside the position
//! ```
//!
//! A target checks no foreign key and fires no trigger, so tables are written in any order.

mod alteration;
mod follow;
mod layout;
mod net;
mod pending;
mod records;
mod replace;
mod sink;
mod target;
mod write;

pub use alteration::Alteration;
pub use layout::{Dialect, Field, Layout};
pub use sink::{DatabaseSink, Settings, loops};
pub use target::{BOOKS, Failure, Missing, Outcome, Target, Update, Updates, check_format, unfit_value};
