//! What the instances of a cluster share. `docs/cluster.md` is the manual.
//!
//! ```text
//!  instance ── lease, duties, lists of pieces, errands ──▶ PostgreSQL
//!      └────── pieces of segments, never overwritten ────▶ store
//! ```
//!
//! PostgreSQL decides everything. An instance is online while its lease is a row there, and each of its
//! writes locks that row first, so none can follow the row's removal. A piece in the store means nothing
//! until such a write lists it.

mod cluster;
mod duties;
mod errands;
mod lease;
mod online;
mod pieces;
mod pool;
mod pulse;
mod shared_log;
mod store;
mod tier;

use rowcast_model::{Error, Result};

pub use cluster::{Cluster, ClusterSettings, Role, View};
pub use errands::Errand;
pub use lease::Lease;
pub use pulse::{Member, Outline, Pulse, Revisions};
pub use shared_log::{SharedLog, Upload};
pub use store::{Store, open as open_store};
pub use tier::Tiered;

pub fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|error| Error::failed(format!("cannot encode for the catalog: {error}")))
}

pub fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|_| rowcast_model::sql::malformed())
}
