//! Two-way replication over a tree of databases. `docs/sites.md` is the manual.
//!
//! ```text
//!  triggers ─▶ journal ─absorb─▶ row versions ─send─▶ package ─apply─▶ the peer's rows and versions
//!                 └─▶ ledger ◀───────── settle ◀───── acknowledgement ──────┘
//! ```
//!
//! The journal is read once, into one version for each row. What a peer lacks is every version that is
//! newer than the cut which it has acknowledged, so neither cleanup nor a long outage changes what is sent.
//! All I/O, time and chance come through [`engine::Database`].

mod compare;
pub mod engine;
mod ids;
mod key;
mod plan;
mod shape;
mod value;

pub use compare::{canonical, is_same_row, is_same_value, row_as_json};
pub use ids::{Cut, SiteId, TableId};
pub use key::Key;
pub use plan::{Direction, Journal, Plan, Policy, Table};
pub use shape::{ColumnDefault, ColumnShape, ColumnType, ForeignKey, Index, ReferentialAction, TableShape};
pub use value::{Row, Value};
