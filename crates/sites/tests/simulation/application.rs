//! The application's transactions, and the triggers that journal them.

use rowcast_model::UnixMicros;
use rowcast_sites::SiteId;
use rowcast_sites::engine::Operation;

use crate::engine::{Effect, Entry};
use crate::tables::{Kind, Mark, Record, Records, RowId, account, is_orphan, is_taken, rows_of};
use crate::world::{Site, Standing, World, trace};

#[derive(Clone, Copy, Debug)]
pub enum Statement {
    /// Inserts or updates the row, with this `extra`.
    Put(RowId, Option<i64>),
    /// Updates `extra`, and leaves the mark as it is.
    PutExtra(RowId, Mark, Option<i64>),
    Delete(RowId),
}
use Statement::{Delete, Put, PutExtra};

/// The journal IDs that a slow transaction keeps for itself.
const RESERVED_IDS: i64 = 16;

impl World {
    /// Starts a transaction that takes its journal IDs now, and commits after others.
    pub fn start_slow_writer(&mut self, id: SiteId) {
        let began = self.clock(id);
        let site = self.site(id);
        site.slow_writers.push((site.last_change_id, began));
        site.last_change_id += RESERVED_IDS;
    }

    pub fn write_at_random(&mut self, site: SiteId) -> bool {
        let kind = self.kinds[self.chance.usize(..self.kinds.len())];
        let Site { standing, store, .. } = &self.sites[&site];
        if matches!(standing, Standing::Leaving | Standing::Left) || !store.tables.contains(&kind) {
            return false;
        }
        let statements =
            if kind == Kind::Stock { self.stock_statements(site) } else { self.statements(site, kind) };
        let slow = if self.chance.bool() { self.site(site).slow_writers.pop() } else { None };
        self.transact(site, &statements, slow)
    }

    fn statements(&mut self, site: SiteId, kind: Kind) -> Vec<Statement> {
        let (chance, records) = (&mut self.chance, &self.sites[&site].store.records);
        let mut any_key = || chance.i64(1..=self.keys_per_table);
        let (row, other) = ((kind, any_key()), (kind, any_key()));
        let extra = |row| records.get(&row).and_then(|record| record.extra);
        let exists = records.contains_key(&row);
        match (kind, chance.u8(..8)) {
            (Kind::Account, _) => {
                let (first, amount) = (chance.i64(0..3), chance.i64(1..100));
                let (from, to) = (account(site, first), account(site, (first + 1) % 3));
                vec![
                    Put(from, Some(extra(from).unwrap_or(0) - amount)),
                    Put(to, Some(extra(to).unwrap_or(0) + amount)),
                ]
            }
            (Kind::Parent, 0..3) if exists => {
                let children = rows_of(records, Kind::Child).filter(|(_, child)| child.extra == Some(row.1));
                children.map(|(id, _)| Delete((Kind::Child, id))).chain([Delete(row)]).collect()
            }
            (_, 0..2) if exists => vec![Delete(row)],
            (Kind::Generated, _) if !exists => {
                vec![Put((kind, rows_of(records, kind).last().map_or(1, |(id, _)| id + 1)), None)]
            }
            (Kind::Unique, 2..5) if exists && records.contains_key(&other) => {
                vec![Put(row, None), Put(other, extra(row)), Put(row, extra(other))]
            }
            (Kind::Unique, _) => vec![Put(row, Some(chance.i64(0..=self.keys_per_table)))],
            (Kind::Child, _) => {
                let parent = (Kind::Parent, other.1);
                let new_parent = (!records.contains_key(&parent)).then_some(Put(parent, None));
                new_parent.into_iter().chain([Put(row, Some(parent.1))]).collect()
            }
            (Kind::Routed, 2..5) if exists => vec![Put(row, extra(row))],
            (Kind::Routed, 5) => vec![Put(row, None)],
            (Kind::Routed, _) => vec![Put(row, chance.choice(self.sites.keys()).map(|site| site.0.into()))],
            (_, 2) if exists => vec![Delete(row), Put(other, None)],
            (_, 3) => vec![Put(row, None), Put(other, None)],
            _ => vec![Put(row, None)],
        }
    }

    fn next_mark(&self) -> Mark {
        if self.stock.is_some() { self.tick as Mark } else { self.model.writes.len() }
    }

    /// Commits them, unless they would break a constraint or wait for Rowcast's open transaction.
    pub fn transact(
        &mut self,
        id: SiteId,
        statements: &[Statement],
        slow: Option<(i64, UnixMicros)>,
    ) -> bool {
        let site = &self.sites[&id];
        let (mut change_id, modified) = slow.unwrap_or((site.last_change_id, self.clock(id)));
        if !site.allows(statements, change_id) {
            return false;
        }
        self.tick += 1;
        for &statement in statements {
            let (row, record) = statement.outcome(self.next_mark());
            let store = &self.sites[&id].store;
            let before = store.records.get(&row).copied();
            let entry = Entry {
                row,
                operation: match (before, record) {
                    (_, None) => Operation::Delete,
                    (None, _) => Operation::Insert,
                    _ => Operation::Update,
                },
                modified,
                author: id,
                from: id,
                address: record.or(before).and_then(|record| record.address(row.0)),
                cut: None,
                is_archived: false,
                tick: self.tick,
            };
            change_id += 1;
            let effect = Effect {
                row,
                record,
                journalled: store.covered.contains(&row.0).then_some((change_id, entry)),
            };
            trace!(
                self,
                "      {id} writes #{}: {statement:?} at {}",
                self.next_mark(),
                modified.0 % 10_i64.pow(12)
            );
            match &mut self.stock {
                Some(stock) => stock.note_write(id, &effect, before),
                None => self.note_write(id, &effect, before),
            }
            self.site(id).take_effect(effect);
        }
        let site = self.site(id);
        site.last_change_id = site.last_change_id.max(change_id);
        self.totals.add("writes", statements.len() as u64);
        self.totals.add("transactions that committed out of order", slow.is_some().into());
        true
    }
}

impl Statement {
    fn outcome(self, mark: usize) -> (RowId, Option<Record>) {
        match self {
            Put(row, extra) => (row, Some(Record { mark, extra })),
            PutExtra(row, mark, extra) => (row, Some(Record { mark, extra })),
            Delete(row) => (row, None),
        }
    }
}

impl Site {
    fn allows(&self, statements: &[Statement], after_change_id: i64) -> bool {
        let must_wait = |statement: &Statement| {
            let (row, record) = statement.outcome(0);
            let parent = record.and_then(|child| child.extra).filter(|_| row.0 == Kind::Child);
            self.transaction.as_ref().is_some_and(|open| {
                open.exclusive.contains(&row.0)
                    || open.locked.contains(&row)
                    || parent.is_some_and(|parent| open.locked.contains(&(Kind::Parent, parent)))
                    || (record.is_none() && open.pinned.contains(&row))
            })
        };
        // A slow transaction has held its rows all along, so nobody else has written them.
        let is_overtaken = |statement: &Statement| {
            let row = statement.outcome(0).0;
            let journal = self.store.journals.get(row.0.journal());
            journal.is_some_and(|journal| {
                journal.entries.range(after_change_id + 1..).any(|(_, entry)| entry.row == row)
            })
        };
        let uncommitted = self.transaction.iter().filter(|open| !open.has_snapshot());
        !statements.iter().any(|statement| must_wait(statement) || is_overtaken(statement))
            && keeps_constraints(&self.store.records, statements)
            && uncommitted.into_iter().all(|open| keeps_constraints(&open.store.records, statements))
    }

    fn take_effect(&mut self, effect: Effect) {
        self.store.take_effect(&effect);
        match &mut self.transaction {
            Some(open) if open.has_snapshot() => open.unseen.push(effect),
            Some(open) => open.store.take_effect(&effect),
            None => {}
        }
    }
}

fn keeps_constraints(records: &Records, statements: &[Statement]) -> bool {
    let mut records = records.clone();
    statements.iter().all(|statement| match statement.outcome(0) {
        (row, Some(record)) => {
            records.insert(row, record);
            !(is_taken(&records, row, record) || row.0 == Kind::Child && is_orphan(&records, record))
        }
        (row, None) => records.remove(&row).is_some(),
    })
}
