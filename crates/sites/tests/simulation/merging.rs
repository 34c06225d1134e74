//! Histories of one table under the policy `merge`: `mark` is an ordinary column, and `extra` a counter.
//! Their judge knows only what the application did, and what a user can see.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_sites::SiteId;

use crate::application::Statement::{self, Delete, Put, PutExtra};
use crate::engine::Effect;
use crate::model::{loser_of, row_of};
use crate::tables::{Kind, Mark, Record, RowId};
use crate::world::World;

#[derive(Default)]
pub struct Stock {
    pub has_deletes: bool,
    pub is_restored: bool,
    pub has_changed_policy: bool,
    rows: BTreeMap<RowId, Past>,
}

#[derive(Default)]
struct Past {
    inserts: usize,
    /// By a delete or a decision, after which the counter need not be the sum.
    is_upset: bool,
    sum: i64,
    setters: BTreeSet<SiteId>,
    /// The marks that nobody has written over.
    standing: BTreeSet<Mark>,
}

impl Stock {
    pub fn note_write(&mut self, site: SiteId, effect: &Effect, before: Option<Record>) {
        let past = self.rows.entry(effect.row).or_default();
        let extra = |record: Option<Record>| record.and_then(|record| record.extra).unwrap_or(0);
        past.sum += extra(effect.record) - extra(before);
        past.inserts += usize::from(before.is_none());
        past.is_upset |= effect.record.is_none();
        let [old, new] = [before, effect.record].map(|record| record.map(|record| record.mark));
        if old != new {
            past.standing.retain(|mark| Some(*mark) != old);
            past.standing.extend(new);
            past.setters.extend(old.map(|_| site));
        }
    }

    pub fn note_decision(&mut self, row: RowId) {
        let past = self.rows.entry(row).or_default();
        (past.is_upset, past.standing) = (true, BTreeSet::new());
    }
}

impl World {
    pub fn stock_statements(&mut self, site: SiteId) -> Vec<Statement> {
        let row = (Kind::Stock, self.chance.i64(1..=self.keys_per_table));
        let has_deletes = self.stock.as_ref().is_some_and(|stock| stock.has_deletes);
        let is_taken = self.stock.as_ref().is_some_and(|stock| stock.rows.contains_key(&row));
        let Some(Record { mark, extra }) = self.sites[&site].store.records.get(&row).copied() else {
            return Vec::from_iter((has_deletes || !is_taken).then_some(Put(row, Some(100))));
        };
        let moved = extra.map(|extra| extra + self.chance.i64(-9..=9));
        vec![match self.chance.u8(..8) {
            0 if has_deletes => Delete(row),
            1 => Put(row, moved),
            // The first row's mark has one author, so that row must never be in conflict.
            2 | 3 if row.1 > 1 => Put(row, extra),
            _ => PutExtra(row, mark, moved),
        }]
    }

    pub fn judge_stock(&mut self) {
        let (Some(stock), members) = (&self.stock, self.members()) else { return };
        let records = &self.sites[&members[0]].store.records;
        for site in &members {
            assert!(
                self.sites[site].store.records == *records,
                "merged convergence: {site} differs from {}",
                members[0]
            );
        }
        let conflicts = Vec::from_iter(self.sites.values().flat_map(|site| site.store.conflicts.values()));
        assert!(
            conflicts.iter().all(|conflict| conflict.kind == "conflict"),
            "merged: a change was parked or refused"
        );
        for (row, past) in stock.rows.iter().filter(|_| !stock.is_restored) {
            let losers = Vec::from_iter(conflicts.iter().filter(|c| row_of(c) == *row).map(|c| loser_of(c)));
            let record = records.get(row);
            for &mark in &past.standing {
                let is_kept =
                    record.is_some_and(|record| record.mark == mark) || losers.contains(&Some(mark));
                assert!(is_kept, "merged loss: write #{mark} of {row:?} is nowhere");
            }
            if past.inserts == 1 && !past.is_upset && !stock.has_changed_policy {
                let count = record.and_then(|record| record.extra);
                assert!(
                    count == Some(past.sum),
                    "counter: {row:?} has {count:?}, and the sum is {}",
                    past.sum
                );
                assert!(past.setters.len() > 1 || losers.is_empty(), "merged conflict: {row:?} had none");
                self.totals.add("counters that were added up", 1);
            }
        }
    }
}
