//! Rowcast's own tables.

mod archive;
mod conflicts;
mod cuts;
mod journal;
mod ledger;
mod lookup;
mod notes;
mod replid;
mod untaken;
mod versions;

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::engine::{
    Archived, Books, Conflict, ConflictFilter, JournalRow, RelayedChange, Settlement, StoredVersion,
    VersionFilter, VersionWrite,
};
use rowcast_sites::{Cut, Journal, Key, SiteId, Table, TableId};

pub use self::archive::{CHANGE_COLUMNS, LEDGER_COLUMNS};
pub use self::conflicts::CONFLICTS;
pub use self::journal::{CUTS, JournalNames};
pub use self::notes::STATE;
pub use self::untaken::{Untaken, runs_of};
pub use self::versions::{Pages, VERSIONS};
use super::PostgresSite;

impl Books for PostgresSite {
    fn notes(&mut self, prefix: &str) -> Result<Vec<(String, String)>> {
        self.link.notes(prefix)
    }

    fn set_note(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        self.link.set_note(name, value)
    }

    fn take_changes(&mut self, journal: &Journal, cut: Cut, limit: usize) -> Result<Vec<JournalRow>> {
        self.take(journal, cut, limit)
    }

    fn count_untaken(&mut self, journal: &Journal) -> Result<u64> {
        self.untaken_count(journal)
    }

    fn key_of_change(&mut self, table: &Table, change: &JournalRow) -> Result<Key> {
        Ok(replid::key_of_change(&*self.mapped(table)?, change))
    }

    fn replid_of(&mut self, table: &Table, key: &Key) -> Result<(String, i64)> {
        replid::replid_of(&*self.mapped(table)?, key)
    }

    fn append_changes(
        &mut self,
        journal: &Journal,
        table: Option<&Table>,
        cut: Cut,
        changes: &[RelayedChange<'_>],
    ) -> Result<()> {
        self.append(journal, table, cut, changes)
    }

    fn raise_change_ids(&mut self, journal: &Journal, floor: i64) -> Result<()> {
        self.link.raise_change_ids(journal, floor)
    }

    fn settle(&mut self, journal: &Journal, settlement: &Settlement<'_>) -> Result<()> {
        self.link.settle(journal, settlement)
    }

    fn taken_changes(
        &mut self,
        journal: &Journal,
        after_id: i64,
        limit: usize,
    ) -> Result<Vec<(JournalRow, Cut)>> {
        self.link.taken_changes(journal, after_id, limit)
    }

    fn delete_changes(&mut self, journal: &Journal, ids: &[i64]) -> Result<()> {
        self.link.delete_changes(journal, ids)
    }

    fn read_archive(&mut self, journal: &Journal, limit: usize) -> Result<Archived> {
        self.link.read_archive(journal, limit)
    }

    fn delete_from_archive(&mut self, journal: &Journal, rows: &Archived) -> Result<()> {
        self.link.delete_from_archive(journal, rows)
    }

    fn store_archive(&mut self, journal: &Journal, site: SiteId, rows: &Archived) -> Result<()> {
        self.link.store_archive(journal, site, rows)
    }

    fn purge_archive(
        &mut self,
        journal: &Journal,
        site: Option<SiteId>,
        before: UnixMicros,
        limit: usize,
    ) -> Result<u64> {
        self.link.purge_archive(journal, site, before, limit)
    }

    fn versions(&mut self, table: TableId, keys: &[&Key]) -> Result<Vec<Option<StoredVersion>>> {
        self.read_versions(table, keys)
    }

    fn put_versions(&mut self, table: TableId, versions: &[VersionWrite<'_>]) -> Result<()> {
        self.write_versions(table, versions)
    }

    fn delete_versions(&mut self, table: TableId, keys: &[&Key]) -> Result<()> {
        self.change_versions(table, keys, |_| None)
    }

    fn scan_versions(
        &mut self,
        filter: &VersionFilter<'_>,
        visit: &mut dyn FnMut(TableId, Key, StoredVersion) -> Result<()>,
    ) -> Result<()> {
        self.scan_pages(filter, visit)
    }

    fn add_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()> {
        self.link.add_conflicts(conflicts)
    }

    fn update_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()> {
        self.link.update_conflicts(conflicts)
    }

    fn delete_conflicts(&mut self, ids: &[i64]) -> Result<()> {
        self.link.delete_conflicts(ids)
    }

    fn count_conflicts(&mut self, status: &str) -> Result<u64> {
        self.link.count_conflicts(status)
    }

    fn scan_conflicts(
        &mut self,
        filter: ConflictFilter<'_>,
        visit: &mut dyn FnMut(Conflict) -> Result<()>,
    ) -> Result<()> {
        self.link.scan_conflicts(filter, visit)
    }
}
