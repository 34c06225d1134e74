//! One end of an edge: which packages are out, which have come in, and whether the two ends still
//! remember the same past.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::held::Held;
use crate::{Cut, Direction, SiteId, Table};

/// Past this, receipts from the middle are forgotten. At worst that costs a merge.
const MOST_OUTSTANDING: usize = 1000;

/// Names a package. The token tells two with one number apart, as a restored site makes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub number: u64,
    pub token: u64,
}

/// Counts the times that the edge was merged anew. The token settles two ends that begin at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Generation {
    pub number: u64,
    pub token: u64,
}

/// By journal.
pub(crate) type Cuts = BTreeMap<String, Cut>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Edge {
    pub is_to_parent: bool,
    /// Tells a child from another database that was given its id. It is 0 until the child has spoken.
    pub instance: u64,
    /// For a child: itself and all below it. For the parent: all others that it knows of.
    pub sites: BTreeSet<SiteId>,
    pub sites_version: u64,
    pub plan_token: u64,
    pub id_epoch: u64,
    pub contact_micros: Option<i64>,
    /// The ledger is written up to here. Unlike `acknowledged_cuts`, it never goes back.
    pub settled_cuts: Cuts,

    pub generation: Generation,
    /// This end began the generation, having found that the other was restored.
    pub blames_peer: bool,
    pub acknowledged: Receipt,
    pub acknowledged_cuts: Cuts,
    pub outstanding: Vec<(Receipt, Cuts)>,
    pub applied: Receipt,
}

impl Edge {
    pub fn acknowledged_cut(&self, journal: &str) -> Cut {
        self.acknowledged_cuts.get(journal).copied().unwrap_or_default()
    }

    pub fn settled_cut(&self, journal: &str) -> Cut {
        self.settled_cuts.get(journal).copied().unwrap_or_default()
    }

    /// In a merge, the peer may have lost even what it sent us.
    pub fn is_merging(&self, journal: &str) -> bool {
        self.generation.number > 0 && !self.acknowledged_cuts.contains_key(journal)
    }

    pub fn carries(&self, table: &Table) -> bool {
        table.direction != if self.is_to_parent { Direction::Down } else { Direction::Up }
    }

    pub fn leads_to(&self, address: Option<SiteId>) -> bool {
        self.is_to_parent || address.is_none_or(|address| self.sites.contains(&address))
    }

    pub fn is_unclaimed(&self) -> bool {
        !self.is_to_parent && self.instance == 0
    }

    pub fn is_on_path(&self, held: &Held) -> bool {
        !held.is_evicted && self.leads_to(held.version.address)
    }

    /// Whether a peer that has all up to `after` needs the row, or its eviction.
    pub fn is_due(&self, held: &Held, after: Cut) -> bool {
        self.is_on_path(held) || (!self.is_to_parent && held.moved_at > after)
    }

    /// The packages of which the peer may have applied the last.
    pub fn receipts(&self) -> Vec<Receipt> {
        [self.acknowledged].into_iter().chain(self.outstanding.iter().map(|(receipt, _)| *receipt)).collect()
    }

    pub fn issue(&mut self, token: u64, cuts: Cuts) {
        let last = self.outstanding.last().map_or(self.acknowledged, |(receipt, _)| *receipt);
        if self.outstanding.len() >= MOST_OUTSTANDING {
            self.outstanding.remove(MOST_OUTSTANDING / 2);
        }
        self.outstanding.push((Receipt { number: last.number + 1, token }, cuts));
    }

    /// Returns the cuts that are newly acknowledged, or `None` for a package that we do not know of.
    pub fn acknowledge(&mut self, receipt: Receipt) -> Option<Cuts> {
        if receipt.number < self.acknowledged.number || receipt == self.acknowledged {
            return Some(Cuts::new());
        }
        let place = self.outstanding.iter().position(|(issued, _)| *issued == receipt)?;
        let (_, cuts) = self.outstanding.drain(..=place).next_back()?;
        self.acknowledged_cuts.extend(cuts.clone());
        (self.acknowledged, self.blames_peer) = (receipt, false);
        Some(cuts)
    }

    /// Forgets what either end has had, so that everything is sent again and merged by version.
    pub fn restart(&mut self, generation: Generation, blames_peer: bool) {
        (self.generation, self.blames_peer) = (generation, blames_peer);
        (self.acknowledged, self.acknowledged_cuts, self.outstanding, self.applied) = Default::default();
        (self.plan_token, self.sites_version) = (0, 0);
    }
}
