//! Named streams over the change logs of several sources. `docs/streams.md` is the manual.
//!
//! ```text
//!  source thread ──▶ change log ──▶ Reading ──▶ lines
//!        ▲               ▲             │ filter
//!     requests       retention         ▼
//!        └─ procedures ──┴──────▶ catalog ◀── acknowledgements
//! ```
//!
//! Every call blocks. Locks are taken in this order: a stream's procedure, what is known of the
//! cluster, a source's retention, the list of streams, a stream's state, its filter version, the users, the catalog.

mod acknowledge;
mod audit;
mod catalog;
mod cluster;
mod delivery;
mod filter;
mod housekeeping;
mod instance;
mod parameters;
mod procedures;
mod reports;
mod retention;
mod seat;
mod settings;
mod sinks;
mod source;
mod stream;
mod upkeep;
mod users;

pub use audit::{Audit, AuditEntry, Deed};
pub use cluster::{InstanceReport, Moved, move_into_cluster};
pub use delivery::{Peek, PeekedChange, ReadOptions, Reading, ReadingHandle};
pub use filter::{FilterEntry, FilterSummary};
pub use instance::{Caller, Instance};
pub use parameters::ParameterReport;
pub use procedures::{MAX_STREAMS, Warnings, require_stream_name};
pub use reports::{SourceReport, StreamReport};
pub use settings::{InstanceSettings, OnFull, Release, SinkSettings, SourceSettings, Tier};
pub use sinks::{SinkReport, SinkState};
pub use source::SourceState;
pub use stream::StreamState;
pub use users::{ADMIN, ScramSecret, User, UserReport, admin_password_path};
