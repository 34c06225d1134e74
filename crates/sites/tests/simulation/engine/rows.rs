use rowcast_model::Result;
use rowcast_sites::engine::{References, Refusal, Rows, Write};
use rowcast_sites::{Key, Row, Table};

use super::{Connection, Mode, kind_of};
use crate::tables::{Kind, Record, id_of, is_orphan, is_taken, key, rows_of};

fn refusal(index: usize, is_duplicate: bool, reason: &str) -> Refusal {
    Refusal { index, is_duplicate, reason: reason.into() }
}

impl Rows for Connection {
    fn lock_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Key>> {
        let found = self.call("lock_rows", |open| {
            let rows = keys.iter().map(|key| (kind_of(table), id_of(key)));
            let found: Vec<_> = rows.filter(|row| open.store.records.contains_key(row)).collect();
            open.locked.extend(&found);
            found.into_iter().map(|(_, id)| key(id)).collect()
        })?;
        Ok(self.shuffled(found))
    }

    fn read_rows(
        &mut self,
        table: &Table,
        keys: &[&Key],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let rows = self.call("read_rows", |open| {
            let read = |id| Some(open.store.records.get(&(kind_of(table), id))?.to_row(id));
            keys.iter().filter_map(|key| read(id_of(key))).collect()
        })?;
        self.shuffled(rows).into_iter().try_for_each(visit)
    }

    fn scan_rows(&mut self, table: &Table, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let rows = self.call("scan_rows", |open| {
            rows_of(&open.store.records, kind_of(table)).map(|(id, record)| record.to_row(id)).collect()
        })?;
        self.shuffled(rows).into_iter().try_for_each(visit)
    }

    fn delete_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<()> {
        self.call("delete_rows", |open| {
            assert_eq!(open.mode, Mode::Apply, "engine: a delete would fire triggers");
            for row in keys.iter().map(|key| (kind_of(table), id_of(key))) {
                if open.store.records.remove(&row).is_some() {
                    open.locked.insert(row);
                }
            }
        })
    }

    fn write_rows(&mut self, table: &Table, write: Write, rows: &[&Row]) -> Result<Vec<Refusal>> {
        self.call("write_rows", |open| {
            assert_eq!(open.mode, Mode::Apply, "engine: a write would fire triggers");
            let mut refusals = Vec::new();
            for (index, values) in rows.iter().enumerate() {
                let (id, record) = Record::from_row(values);
                let row = (kind_of(table), id);
                let exists = open.store.records.contains_key(&row);
                assert!(exists || write == Write::Insert, "engine: an update of the missing row {row:?}");
                if exists && write == Write::Insert {
                    refusals.push(refusal(index, true, "the primary key is taken"));
                } else if is_taken(&open.store.records, row, record) {
                    refusals.push(refusal(index, true, "the unique value is taken"));
                } else {
                    open.store.records.insert(row, record);
                    open.locked.insert(row);
                }
            }
            refusals
        })
    }

    fn references(&mut self, table: &Table) -> Result<References> {
        let kind = kind_of(table);
        self.call("references", |_| References {
            has_deferred_checks: kind == Kind::Child,
            is_referred_to: kind == Kind::Parent,
        })
    }

    fn find_violations(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Refusal>> {
        self.call("find_violations", |open| {
            let mut refusals = Vec::new();
            for (index, key) in keys.iter().enumerate().filter(|_| kind_of(table) == Kind::Child) {
                let Some(&child) = open.store.records.get(&(Kind::Child, id_of(key))) else { continue };
                if is_orphan(&open.store.records, child) {
                    refusals.push(refusal(index, false, "its parent is missing"));
                } else {
                    open.pinned.extend(child.extra.map(|parent| (Kind::Parent, parent)));
                }
            }
            refusals
        })
    }

    fn find_orphaning(&mut self, table: &Table, former_rows: &[&Row]) -> Result<Vec<Refusal>> {
        self.call("find_orphaning", |open| {
            let records = &open.store.records;
            let orphans = |id| {
                kind_of(table) == Kind::Parent
                    && !records.contains_key(&(Kind::Parent, id))
                    && rows_of(records, Kind::Child).any(|(_, child)| child.extra == Some(id))
            };
            let offending =
                former_rows.iter().enumerate().filter(|(_, row)| orphans(Record::from_row(row).0));
            offending.map(|(index, _)| refusal(index, false, "a child refers to it")).collect()
        })
    }
}
