//! Hands each call on Rowcast's own tables to the file that keeps that table.

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::engine::{
    Archived, Books, Conflict, ConflictFilter, JournalRow, RelayedChange, Settlement, StoredVersion,
    VersionFilter, VersionWrite,
};
use rowcast_sites::{Cut, Journal, Key, SiteId, Table, TableId};

use super::{SqliteSite, archive, conflicts, journal, objects, replid, versions};

impl Books for SqliteSite {
    fn notes(&mut self, prefix: &str) -> Result<Vec<(String, String)>> {
        self.with(|database| objects::notes(database, prefix))
    }

    fn set_note(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        self.with(|database| objects::set_note(database, name, value))
    }

    fn take_changes(&mut self, journal: &Journal, cut: Cut, limit: usize) -> Result<Vec<JournalRow>> {
        self.with(|database| journal::take(database, journal, cut, limit))
    }

    fn count_untaken(&mut self, journal: &Journal) -> Result<u64> {
        self.with(|database| journal::count_untaken(database, journal))
    }

    fn key_of_change(&mut self, table: &Table, change: &JournalRow) -> Result<Key> {
        self.explained(|site| replid::key_of(&*site.mapping(table)?, change))
    }

    fn replid_of(&mut self, table: &Table, key: &Key) -> Result<(String, i64)> {
        self.explained(|site| {
            let mapping = site.mapping(table)?;
            replid::spell(&site.database, Some(&mapping), key).map(|key| (key.replid, key.replgrpid))
        })
    }

    fn append_changes(
        &mut self,
        journal: &Journal,
        table: Option<&Table>,
        cut: Cut,
        changes: &[RelayedChange<'_>],
    ) -> Result<()> {
        self.explained(|site| {
            let mapping = table.map(|table| site.mapping(table)).transpose()?;
            journal::append(
                &site.database,
                journal,
                table.map(Table::name).zip(mapping.as_deref()),
                cut,
                changes,
            )
        })
    }

    fn raise_change_ids(&mut self, journal: &Journal, floor: i64) -> Result<()> {
        self.with(|database| journal::raise_ids(database, journal, floor))
    }

    fn settle(&mut self, journal: &Journal, settlement: &Settlement<'_>) -> Result<()> {
        self.with(|database| journal::settle(database, journal, settlement))
    }

    fn taken_changes(
        &mut self,
        journal: &Journal,
        after_id: i64,
        limit: usize,
    ) -> Result<Vec<(JournalRow, Cut)>> {
        self.with(|database| journal::taken(database, journal, after_id, limit))
    }

    fn delete_changes(&mut self, journal: &Journal, ids: &[i64]) -> Result<()> {
        self.with(|database| journal::delete(database, journal, ids))
    }

    fn read_archive(&mut self, journal: &Journal, limit: usize) -> Result<Archived> {
        self.with(|database| archive::read(database, journal, limit))
    }

    fn delete_from_archive(&mut self, journal: &Journal, rows: &Archived) -> Result<()> {
        self.with(|database| archive::delete(database, journal, rows))
    }

    fn store_archive(&mut self, journal: &Journal, site: SiteId, rows: &Archived) -> Result<()> {
        self.with(|database| archive::store(database, journal, site, rows))
    }

    fn purge_archive(
        &mut self,
        journal: &Journal,
        site: Option<SiteId>,
        before: UnixMicros,
        limit: usize,
    ) -> Result<u64> {
        self.with(|database| archive::purge(database, journal, site, before, limit))
    }

    fn versions(&mut self, table: TableId, keys: &[&Key]) -> Result<Vec<Option<StoredVersion>>> {
        self.with(|database| versions::get(database, table, keys))
    }

    fn put_versions(&mut self, table: TableId, versions: &[VersionWrite<'_>]) -> Result<()> {
        self.with(|database| versions::put(database, table, versions))
    }

    fn delete_versions(&mut self, table: TableId, keys: &[&Key]) -> Result<()> {
        self.with(|database| versions::delete(database, table, keys))
    }

    fn scan_versions(
        &mut self,
        filter: &VersionFilter<'_>,
        visit: &mut dyn FnMut(TableId, Key, StoredVersion) -> Result<()>,
    ) -> Result<()> {
        self.with(|database| versions::scan(database, filter, visit))
    }

    fn add_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()> {
        self.with(|database| conflicts::add(database, conflicts))
    }

    fn update_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()> {
        self.with(|database| conflicts::update(database, conflicts))
    }

    fn delete_conflicts(&mut self, ids: &[i64]) -> Result<()> {
        self.with(|database| conflicts::delete(database, ids))
    }

    fn count_conflicts(&mut self, status: &str) -> Result<u64> {
        self.with(|database| conflicts::count(database, status))
    }

    fn scan_conflicts(
        &mut self,
        filter: ConflictFilter<'_>,
        visit: &mut dyn FnMut(Conflict) -> Result<()>,
    ) -> Result<()> {
        self.with(|database| conflicts::scan(database, filter, visit))
    }
}
