//! SQLite as a Rowcast source and, in `site` and `sink`, as those.
//!
//! SQLite keeps no log that another process could follow, so triggers copy each change to a journal
//! table, inside the application's own transaction.
//!
//! ```text
//!  schema ──▶ coverage ──▶ triggers ──▶ journal ──▶ batch ──▶ change log
//!                                                     ▲           ▲
//!                                                 suspects     snapshot
//! ```
//!
//! `docs/sqlite.md` describes what is installed, and what this method cannot give.

mod batch;
mod check;
mod coverage;
mod database;
mod failure;
mod journal;
mod layouts;
mod objects;
mod old_rows;
mod readers;
mod reading;
mod releases;
mod schema;
mod session;
mod sink;
mod site;
mod snapshot;
mod source;
mod start;
mod supplemental;
mod suspects;
mod triggers;
mod values;
mod watch;
mod writing;

pub use database::files_of;
pub use sink::{DIALECT, SqliteDestination};
pub use site::SqliteSite;
pub use source::SqliteSource;
