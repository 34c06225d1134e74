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

mod absorb;
mod apply;
mod cells;
mod cleanup;
mod compare;
mod edge;
pub mod engine;
mod exchange;
mod grant;
mod held;
mod ids;
pub mod inspect;
mod key;
mod key_claim;
mod manage;
mod package;
mod parked;
mod plan;
mod record;
mod reports;
mod resolve;
mod route;
mod seal;
mod shape;
mod site;
mod spool;
mod status;
mod token;
mod value;
mod verify;
mod version;

pub use cleanup::{CleanupOptions, CleanupReport, clean_up};
pub use compare::{canonical, is_same_row, is_same_value, row_as_json};
pub use exchange::{
    Carrier, Delivery, Imported, Journals, Message, News, Outlook, Remote, Standpoint, Summary, SyncReport,
    answer_call, export, export_file, import, import_file, inspect, new_message, note_contact, outlook,
    refuse, sync, sync_remote,
};
pub use grant::{confirm_restore, issue_token, issued_token, own_token, revoke_token};
pub use ids::{Cut, SiteId, TableId};
pub use key::Key;
pub use key_claim::KeyClaim;
pub use manage::{
    Script, TableOptions, add_tables, init, join, join_from_file, join_remote, leave, retire, uninstall,
    upgrade,
};
pub use package::{Package, TableRows};
pub use plan::{Direction, Journal, Plan, Policy, Table};
pub use reports::SiteReport;
pub use resolve::{Keep, conflicts, resolve};
#[cfg(any(test, fuzzing))]
pub use seal::fuzzing;
pub use seal::{DEFAULT_MAX_PACKAGE_SIZE, Label, Sealed, is_package};
pub use shape::{ColumnDefault, ColumnShape, ColumnType, ForeignKey, Index, ReferentialAction, TableShape};
pub use site::Membership;
pub use spool::{BLOCK_ROWS, Spool, spool_failed};
pub use status::{EdgeStatus, Status, check, is_site, status};
pub use token::{EdgeName, PREFIX as TOKEN_PREFIX, Signing, Token};
pub use value::{Row, Value, untyped_number, widen};
pub use verify::{Difference, DifferenceKind, TableComparison, VerifyOptions, VerifyReport, verify};
