//! What must hold after a sync that nothing disturbed, and once the whole tree is at rest.

use std::collections::BTreeSet;

use rowcast_sites::SiteId;

use super::row_of;
use crate::tables::{Kind, RowId};
use crate::world::{Standing, World};

impl World {
    fn rows_at(&self, sites: [SiteId; 2]) -> BTreeSet<RowId> {
        sites.iter().flat_map(|site| self.sites[site].store.records.keys()).copied().collect()
    }

    /// Both ends hold the same rows of `kinds`, so each knows of the other's deletes too.
    pub fn judge_sync(&mut self, parent: SiteId, child: SiteId, kinds: &[Kind]) {
        for row in self.rows_at([parent, child]).into_iter().filter(|row| kinds.contains(&row.0)) {
            let (above, below) = (self.held(parent, row), self.held(child, row));
            assert!(
                above == below,
                "nothing skipped: after a sync {row:?} is {above:?} at {parent}, {below:?} at {child}"
            );
        }
        for (from, to) in [(parent, child), (child, parent)] {
            let gone = self.sites[&from]
                .seen
                .iter()
                .filter(|(row, _)| kinds.contains(&row.0) && self.held(to, **row).is_none());
            let last_writes = gone.filter_map(|(_, marks)| marks.last().copied());
            let deletes: Vec<_> =
                last_writes.filter(|&mark| self.model.writes[mark].record.is_none()).collect();
            deletes.into_iter().for_each(|mark| self.see_deleted(to, mark));
        }
    }

    /// The site must never take back what the delete removed, though another delete may be the one it has.
    fn see_deleted(&mut self, site: SiteId, delete: usize) {
        let row = self.model.writes[delete].row;
        if self.writes_of(row).filter(|(_, write)| write.record.is_none()).count() == 1 {
            self.see(site, delete);
        }
    }

    pub fn judge_outcome(&self) {
        for (parent, child) in self.edges() {
            for row in self.rows_at([parent, child]) {
                let (above, below) = (self.held(parent, row), self.held(child, row));
                assert!(
                    self.has_converged(parent, child, row),
                    "convergence: {row:?} is {above:?} at {parent}, and {below:?} at {child}"
                );
            }
            if self.model.restored.is_empty() {
                let joined = self.sites[&child].joined;
                self.judge_ledger(parent, child, joined);
                self.judge_ledger(child, parent, joined);
            }
        }
        let surviving = self.surviving_marks();
        for (mark, write) in self.model.writes.iter().enumerate().filter(|(_, write)| write.record.is_some())
        {
            assert!(
                write.may_vanish || surviving.contains(&mark),
                "no silent loss: #{mark} of {:?} is nowhere",
                write.row
            );
        }
    }

    fn has_converged(&self, parent: SiteId, child: SiteId, row: RowId) -> bool {
        let (above, below) = (self.held(parent, row), self.held(child, row));
        match row.0 {
            Kind::Down => above == below || self.keeps_its_own(child, parent, row),
            Kind::Up => above == below || self.keeps_its_own(parent, child, row),
            Kind::Routed => self.is_routed_rightly(parent, child, row),
            _ => above == below,
        }
    }

    /// In a table that travels one way, the receiver may hold a change from its own side of the edge,
    /// unless the sender's had seen it. What the sender holds must then be overwritten or kept.
    fn keeps_its_own(&self, receiver: SiteId, sender: SiteId, row: RowId) -> bool {
        let is_own = |author| match row.0 {
            Kind::Down => author == receiver,
            _ => !self.is_within(author, sender),
        };
        let (held, sent) = (self.held(receiver, row), self.held(sender, row));
        let is_forgotten = row.0 == Kind::Up && !self.model.restored.is_empty();
        let has_cause = self
            .writes_of(row)
            .any(|(_, write)| write.record == held && (is_own(write.author) || write.is_chosen));
        let is_accounted_for = sent.is_none_or(|sent| {
            let conflicts = self.sites.values().flat_map(|site| site.store.conflicts.values());
            self.model.writes[sent.mark].may_vanish
                || !self.model.restored.is_empty()
                || conflicts
                    .filter(|conflict| row_of(conflict) == row)
                    .any(|conflict| super::loser_of(conflict) == Some(sent.mark))
        });
        (has_cause || is_forgotten) && is_accounted_for
    }

    fn is_routed_rightly(&self, parent: SiteId, child: SiteId, row: RowId) -> bool {
        let (above, below) = (self.held(parent, row), self.held(child, row));
        let standing = |site| self.sites[&site].standing;
        let is_for_child = |record: crate::tables::Record| {
            record
                .address(row.0)
                .is_none_or(|to| self.is_within(to, child) && standing(to) == Standing::Member)
        };
        if above.is_some_and(is_for_child) || below.is_some_and(is_for_child) {
            return above == below;
        }
        let Some(address) = below.and_then(|record| record.address(row.0)) else { return true };
        // Nothing evicts a row whose address has not changed: one that was written here for another site,
        // or whose site has left.
        let is_written_here = self.writes_of(row).any(|(_, write)| {
            (self.is_within(write.author, child) || write.is_chosen)
                && write.record.is_some_and(|record| record.address(row.0) == Some(address))
        });
        is_written_here || self.is_within(address, child)
    }

    /// Each change has its ledger row, and of a row's changes the last was sent.
    fn judge_ledger(&self, site: SiteId, destination: SiteId, joined: u64) {
        let store = &self.sites[&site].store;
        let entries: Vec<_> = store.entries().filter(|(_, _, entry)| entry.tick > joined).collect();
        for &(journal, id, entry) in entries.iter().filter(|(_, _, entry)| entry.row.0.goes_everywhere()) {
            let dtype = journal.ledger.get(&(id, destination)).copied();
            let is_last = !entries.iter().any(|&(_, later, other)| later > id && other.row == entry.row);
            let is_right = match dtype {
                None => entry.from == destination,
                Some(dtype) => dtype == 0 || !is_last,
            };
            assert!(is_right, "ledger: {site} has {dtype:?} for {destination} and {entry:?}");
        }
    }
}
