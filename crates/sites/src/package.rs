//! What one site tells a neighbour.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::apply::Arrivals;
use crate::edge::{Generation, Receipt};
use crate::version::Version;
use crate::{Key, Plan, Row, Script, SiteId, TableId};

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
    pub(crate) header: Header,
    /// For a child that may lack them.
    pub(crate) plan: Option<(Plan, Vec<Script>)>,
    pub(crate) has_every_journal: bool,
    pub(crate) tables: BTreeSet<TableId>,
    pub(crate) rows: Arrivals,
}

impl Package {
    pub fn from(&self) -> SiteId {
        self.header.from
    }

    pub fn to(&self) -> SiteId {
        self.header.to
    }

    pub fn rows(&self) -> u64 {
        self.rows.len()
    }
}
