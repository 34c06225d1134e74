//! The end of every history: faults stop, the tree comes to rest, and the model gives its verdict.

use rowcast_sites::{Keep, SiteId};

use crate::application::Statement::Put;
use crate::tables::Kind;
use crate::tree::{Schedule, Tree};
use crate::world::trace;

/// Far more than a tree that converges needs.
const MAX_ROUNDS: usize = 60;

impl Tree {
    pub fn finish(&self) {
        trace!(self.world.get(), "faults stop");
        // A restored site must get its parent's tables before it can serve its children.
        let (edges, has_restored) = {
            let world = self.world.get();
            (world.edges(), !world.model.restored.is_empty())
        };
        for (parent, child) in edges.into_iter().filter(|_| has_restored) {
            self.sync(parent, child, Schedule::All);
        }
        self.come_to_rest();
        let mut world = self.world.get();
        if world.stock.is_some() {
            world.judge_stock()
        } else {
            world.judge_outcome()
        }
        drop(world);
        self.probe_for_echoes();
        let members = self.world.get().members();
        for site in members {
            self.clean_up(site);
            let world = self.world.get();
            let kept = world.sites[&site].store.entries().find(|(_, _, entry)| !entry.is_archived);
            assert!(
                kept.is_none(),
                "cleanup: {site} keeps {:?}, which nobody lacks",
                kept.map(|(_, _, entry)| entry)
            );
        }
    }

    fn journal_rows(&self) -> usize {
        self.world.get().sites.values().map(|site| site.store.entries().count()).sum()
    }

    /// Syncs each edge, upwards and then downwards, and counts the rows that travelled.
    fn sync_all(&self) -> u64 {
        let edges = self.world.get().edges();
        let order = edges.iter().rev().chain(edges.iter().skip(1));
        let reports = order.map(|&(parent, child)| self.sync(parent, child, Schedule::All).unwrap());
        reports.map(|report| report.down.received + report.up.received).sum()
    }

    fn come_to_rest(&self) {
        for _ in 0..MAX_ROUNDS {
            let journalled = self.journal_rows();
            if self.sync_all() > 0 || self.journal_rows() != journalled {
                continue;
            }
            let parked: Vec<(SiteId, i64)> = {
                let world = self.world.get();
                let at = |site| world.sites[&site].store.parked().map(move |conflict| (site, conflict.id));
                world.members().into_iter().flat_map(at).collect()
            };
            let Some(&(site, _)) = self.world.get().chance.choice(&parked) else { return };
            for &(_, id) in parked.iter().filter(|parked| parked.0 == site) {
                let is_parked = self.world.get().site(site).store.parked().any(|conflict| conflict.id == id);
                let prefers_loser = self.world.get().chance.u8(..4) == 0;
                if is_parked && !(prefers_loser && self.resolve(site, id, Keep::Loser)) {
                    self.resolve(site, id, Keep::Winner);
                }
            }
        }
        panic!("no echo: the tree never comes to rest");
    }

    /// Two writes of a new row cross each edge as one row, once.
    fn probe_for_echoes(&self) {
        let (row, mut world) = ((Kind::Shared, 100), self.world.get());
        let (members, edges) = (world.members(), world.edges());
        let author = world.chance.choice(members).unwrap();
        if !world.site(author).store.covered.contains(&row.0) {
            return;
        }
        world.transact(author, &[Put(row, None), Put(row, None)], None);
        drop(world);
        let (journalled, travelled) = (self.journal_rows(), self.sync_all());
        assert!(travelled == edges.len() as u64, "no echo: {travelled} rows crossed {} edges", edges.len());
        assert!(
            self.journal_rows() == journalled + edges.len(),
            "no echo: a site journalled one change twice"
        );
        let world = self.world.get();
        for (a, b) in edges.into_iter().filter(|&(a, b)| a == author || b == author) {
            let (neighbour, entries) =
                (if a == author { b } else { a }, world.sites[&author].store.entries());
            let of_row = entries.filter(|(_, _, entry)| entry.row == row);
            let dtypes: Vec<_> =
                of_row.map(|(journal, id, _)| journal.ledger.get(&(id, neighbour))).collect();
            assert!(dtypes == [Some(&1), Some(&0)], "ledger: {author} has {dtypes:?} for {neighbour}");
        }
    }
}
