//! What one site tells a neighbour.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::apply::Arrivals;
use crate::edge::{Generation, Receipt};
use crate::exchange::Introduction;
use crate::version::Version;
use crate::{Key, Plan, Row, Script, SiteId, SiteReport, TableId};

/// Where the sender stands. It heads a package, or goes alone as a greeting or an acknowledgement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    pub tree: u64,
    pub from: SiteId,
    pub to: SiteId,
    pub instance: u64,
    pub is_from_child: bool,
    pub is_leaving: bool,
    pub generation: Generation,
    pub blames_receiver: bool,
    /// The last package that the receiver is known to have, then each one since. In a package, the last is
    /// that package's own.
    pub receipts: Vec<Receipt>,
    /// The receiver's last package that the sender has applied.
    pub applied: Receipt,
    pub plan_version: u64,
    pub plan_token: u64,
    /// Those on the sender's side of the edge.
    pub sites: BTreeSet<SiteId>,
    pub sites_version: u64,
    pub id_epoch: u64,
    pub receivers_id_epoch: u64,
}

impl Header {
    pub fn latest(&self) -> Receipt {
        self.receipts.last().copied().unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Content {
    Row(Row),
    Deleted,
    Evicted,
}

impl Content {
    pub fn row(&self) -> Option<&Row> {
        match self {
            Self::Row(row) => Some(row),
            Self::Deleted | Self::Evicted => None,
        }
    }
}

/// A row's final state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub key: Key,
    pub version: Version,
    pub content: Content,
}

/// One consistent cut of a site: every row that its neighbour has not acknowledged.
pub struct Package {
    pub(crate) manifest: Manifest,
    pub(crate) rows: Arrivals,
}

/// All of a package but its rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub header: Header,
    pub made_micros: i64,
    /// For a child that may lack them.
    pub plan: Option<(Plan, Vec<Script>)>,
    /// For a child that has yet to join.
    pub introduction: Option<Introduction>,
    /// From a child that is reached by file.
    pub reports: Vec<SiteReport>,
    pub has_every_journal: bool,
    pub tables: BTreeMap<TableId, TableRows>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableRows {
    pub table: String,
    pub rows: u64,
}

impl Manifest {
    pub fn rows(&self) -> u64 {
        self.tables.values().fold(0, |sum, table| sum.saturating_add(table.rows))
    }
}

impl Package {
    pub fn rows(&self) -> u64 {
        self.rows.len()
    }
}
