use std::sync::Arc;

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::engine::{
    Archived, Books, Conflict, ConflictFilter, JournalRow, RelayedChange, Settlement, StoredVersion,
    VersionFilter, VersionWrite,
};
use rowcast_sites::{Cut, Journal, Key, SiteId, Table, TableId};

use super::{Connection, Entry, kind_of};
use crate::tables::{id_of, key};

const NO_ARCHIVE: &str = "engine: nobody asked to move or purge an archive";

impl Books for Connection {
    fn notes(&mut self, prefix: &str) -> Result<Vec<(String, String)>> {
        self.call("notes", |open| {
            let notes = open.store.notes.iter().filter(|(name, _)| name.starts_with(prefix));
            notes.map(|(name, value)| (String::from(&**name), String::from(&**value))).collect()
        })
    }

    fn set_note(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        self.call("set_note", |open| {
            match value {
                Some(value) => open.writable().notes.insert(name.into(), value.into()),
                None => open.writable().notes.remove(name),
            };
        })
    }

    fn take_changes(&mut self, journal: &Journal, cut: Cut, limit: usize) -> Result<Vec<JournalRow>> {
        self.call("take_changes", |open| {
            let entries = open.writable().journal(&journal.name).entries.iter_mut();
            let take = |(&id, entry): (&i64, &mut Entry)| {
                entry.cut = Some(cut);
                entry.to_row(id)
            };
            entries.filter(|(_, entry)| entry.cut.is_none()).take(limit).map(take).collect()
        })
    }

    fn count_untaken(&mut self, journal: &Journal) -> Result<u64> {
        self.call("count_untaken", |open| {
            let entries = open.store.journals[journal.name.as_str()].entries.values();
            entries.filter(|entry| entry.cut.is_none()).count() as u64
        })
    }

    fn key_of_change(&mut self, _: &Table, change: &JournalRow) -> Result<Key> {
        Ok(key(change.replid.parse().unwrap()))
    }

    fn replid_of(&mut self, _: &Table, key: &Key) -> Result<(String, i64)> {
        Ok((id_of(key).to_string(), 0))
    }

    fn append_changes(
        &mut self,
        journal: &Journal,
        table: Option<&Table>,
        cut: Cut,
        changes: &[RelayedChange<'_>],
    ) -> Result<()> {
        let mut world = self.enter("append_changes")?;
        let (tick, kind) = (world.tick, kind_of(table.expect("engine: nobody sent a script")));
        let site = world.site(self.site);
        for &RelayedChange { key, operation, modified, author, from, address } in changes {
            let (row, cut) = ((kind, id_of(key)), Some(cut));
            let entry =
                Entry { row, operation, modified, author, from, address, cut, is_archived: false, tick };
            site.last_change_id += 1;
            let id = site.last_change_id;
            site.open().writable().journal(&journal.name).entries.insert(id, entry);
        }
        Ok(())
    }

    fn raise_change_ids(&mut self, _: &Journal, floor: i64) -> Result<()> {
        let mut world = self.enter("raise_change_ids")?;
        let site = world.site(self.site);
        site.last_change_id = site.last_change_id.max(floor);
        Ok(())
    }

    fn settle(&mut self, journal: &Journal, settlement: &Settlement<'_>) -> Result<()> {
        let &Settlement { destination, after, through, tables, addresses } = settlement;
        self.call("settle", |open| {
            let journal = open.writable().journal(&journal.name);
            let in_range = |entry: &Entry| {
                !entry.is_archived && entry.cut.is_some_and(|cut| after < cut && cut <= through)
            };
            let mut later_rows = Vec::new();
            for (&id, entry) in journal.entries.iter().rev().filter(|(_, entry)| in_range(entry)) {
                let is_allowed =
                    entry.address.zip(addresses).is_none_or(|(to, allowed)| allowed.contains(&to));
                if is_allowed && entry.from != destination && tables.contains(&entry.row.0.name()) {
                    let before =
                        journal.ledger.insert((id, destination), later_rows.contains(&entry.row).into());
                    assert!(before.is_none(), "ledger: change {id} was settled twice for {destination}");
                }
                later_rows.push(entry.row);
            }
        })
    }

    fn taken_changes(
        &mut self,
        journal: &Journal,
        after_id: i64,
        limit: usize,
    ) -> Result<Vec<(JournalRow, Cut)>> {
        self.call("taken_changes", |open| {
            let entries = open.store.journals[journal.name.as_str()].entries.iter();
            let live = entries.filter(|&(&id, entry)| id > after_id && !entry.is_archived);
            live.filter_map(|(&id, entry)| Some((entry.to_row(id), entry.cut?))).take(limit).collect()
        })
    }

    fn delete_changes(&mut self, journal: &Journal, ids: &[i64]) -> Result<()> {
        self.call("delete_changes", |open| {
            let entries = &mut open.writable().journal(&journal.name).entries;
            for id in ids {
                let entry = entries.get_mut(id).unwrap();
                assert!(entry.cut.is_some(), "engine: change {id} was deleted before it was taken");
                entry.is_archived = true;
            }
        })
    }

    fn read_archive(&mut self, _: &Journal, _: usize) -> Result<Archived> {
        panic!("{NO_ARCHIVE}")
    }

    fn delete_from_archive(&mut self, _: &Journal, _: &Archived) -> Result<()> {
        panic!("{NO_ARCHIVE}")
    }

    fn store_archive(&mut self, _: &Journal, _: SiteId, _: &Archived) -> Result<()> {
        panic!("{NO_ARCHIVE}")
    }

    fn purge_archive(&mut self, _: &Journal, _: Option<SiteId>, _: UnixMicros, _: usize) -> Result<u64> {
        panic!("{NO_ARCHIVE}")
    }

    fn versions(&mut self, table: TableId, keys: &[&Key]) -> Result<Vec<Option<StoredVersion>>> {
        self.call("versions", |open| {
            keys.iter().map(|&key| open.store.versions.get(&(table, key.clone())).cloned()).collect()
        })
    }

    fn put_versions(&mut self, table: TableId, versions: &[VersionWrite<'_>]) -> Result<()> {
        self.call("put_versions", |open| {
            let stored = Arc::make_mut(&mut open.writable().versions);
            for (index, write) in versions.iter().enumerate() {
                let before = stored.insert((table, write.key.clone()), write.version.clone());
                assert_eq!(before.is_none(), write.is_new, "engine: `is_new` is wrong for {}", write.key);
                assert!(versions[..index].iter().all(|other| other.key != write.key), "engine: a key twice");
            }
        })
    }

    fn delete_versions(&mut self, table: TableId, keys: &[&Key]) -> Result<()> {
        self.call("delete_versions", |open| {
            for &key in keys {
                Arc::make_mut(&mut open.writable().versions).remove(&(table, key.clone()));
            }
        })
    }

    fn scan_versions(
        &mut self,
        filter: &VersionFilter<'_>,
        visit: &mut dyn FnMut(TableId, Key, StoredVersion) -> Result<()>,
    ) -> Result<()> {
        let found = self.call("scan_versions", |open| {
            let passing = open.store.versions.iter().filter(|((table, _), version)| {
                filter.tables.contains(table)
                    && version.cut > filter.after
                    && (version.source.is_none() || version.source != filter.except_source)
            });
            passing.map(|(row, version)| (row.clone(), version.clone())).collect()
        })?;
        self.shuffled(found).into_iter().try_for_each(|((table, key), version)| visit(table, key, version))
    }

    fn add_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()> {
        self.call("add_conflicts", |open| {
            for conflict in conflicts {
                let store = open.writable();
                store.last_conflict_id += 1;
                let id = store.last_conflict_id;
                Arc::make_mut(&mut store.conflicts).insert(id, Conflict { id, ..conflict.clone() });
            }
        })
    }

    fn update_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()> {
        self.call("update_conflicts", |open| {
            for conflict in conflicts {
                let before =
                    Arc::make_mut(&mut open.writable().conflicts).insert(conflict.id, conflict.clone());
                assert!(before.is_some(), "engine: there is no conflict {}", conflict.id);
            }
        })
    }

    fn delete_conflicts(&mut self, ids: &[i64]) -> Result<()> {
        self.call("delete_conflicts", |open| {
            for id in ids {
                Arc::make_mut(&mut open.writable().conflicts).remove(id);
            }
        })
    }

    fn count_conflicts(&mut self, status: &str) -> Result<u64> {
        self.call("count_conflicts", |open| {
            open.store.conflicts.values().filter(|conflict| conflict.status == status).count() as u64
        })
    }

    fn scan_conflicts(
        &mut self,
        filter: ConflictFilter<'_>,
        visit: &mut dyn FnMut(Conflict) -> Result<()>,
    ) -> Result<()> {
        let mut found: Vec<Conflict> = self.call("scan_conflicts", |open| {
            let passing = open.store.conflicts.values().filter(|conflict| match filter {
                ConflictFilter::All => true,
                ConflictFilter::Status(status) => conflict.status == status,
                ConflictFilter::Id(id) => conflict.id == id,
            });
            passing.cloned().collect()
        })?;
        found.sort_by(|a, b| (&a.table_name, &a.replid).cmp(&(&b.table_name, &b.replid)));
        found.into_iter().try_for_each(visit)
    }
}
