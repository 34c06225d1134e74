//! One change on its way through a block.

use std::collections::BTreeSet;

use super::Arrival;
use super::judge::Verdict;
use super::offenders::Case;
use crate::held::Held;
use crate::package::Entry;
use crate::record::Kind;
use crate::{Row, SiteId};

pub(super) struct Item<'a> {
    pub arrival: &'a Arrival,
    pub local: Option<Held>,
    pub exists: bool,
    pub verdict: Verdict,
    pub case: Case,
    /// The table already holds what the change says.
    pub is_same: bool,
    pub parked: Option<(Kind, String)>,
    pub merged: Option<Merged>,
    /// Its sender may not make it, so it is only kept as a record.
    pub is_refused: bool,
}

/// The change has been joined with the local row, column by column.
pub(super) struct Merged {
    pub row: Row,
    /// The sites whose changes the local row lacked.
    pub authors: BTreeSet<SiteId>,
    /// The columns that the local row has lost, and those that the change has.
    pub lost: [Vec<String>; 2],
}

impl<'a> Item<'a> {
    pub fn entry(&self) -> &'a Entry {
        &self.arrival.entry
    }

    /// What is to be written, if it is taken.
    pub fn row(&self) -> Option<&Row> {
        self.merged.as_ref().map(|merged| &merged.row).or(self.entry().content.row())
    }

    pub fn is_taken(&self) -> bool {
        self.verdict.takes_incoming && self.parked.is_none()
    }

    pub fn is_written(&self) -> bool {
        self.is_taken() && !self.is_same
    }

    /// The change that is here already, come back with a higher stamp.
    pub fn is_restamped(&self) -> bool {
        let Entry { version, content, .. } = self.entry();
        self.exists == content.row().is_some()
            && (self.merged.is_none() || self.is_same)
            && self
                .local
                .as_ref()
                .is_some_and(|local| !local.is_evicted && local.version.is_same_write(version))
    }

    /// Of the local row, or of the change. None means that it won or lost whole.
    pub fn lost_columns(&self, is_incoming: bool) -> Vec<String> {
        self.merged.as_ref().map(|merged| merged.lost[usize::from(is_incoming)].clone()).unwrap_or_default()
    }

    pub fn winner(&self) -> SiteId {
        self.local.as_ref().map_or(SiteId::NOWHERE, |local| local.version.stamp.site)
    }

    pub fn author(&self) -> SiteId {
        let last = self.entry().version.stamp.site;
        let others = self.merged.as_ref().filter(|merged| !merged.authors.contains(&last));
        others.and_then(|merged| merged.authors.first().copied()).unwrap_or(last)
    }
}
