//! Rowcast's own tables.

mod archive;
mod conflicts;
mod journal;
mod lookup;
pub mod replid;
pub mod versions;

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::engine::{
    Archived, Books, Conflict, ConflictFilter, JournalRow, RelayedChange, Settlement, StoredVersion,
    VersionFilter, VersionWrite,
};
use rowcast_sites::{Cut, Journal, Key, SiteId, Table, TableId};

pub use self::journal::{CHANGE_COLUMNS, Untaken, timestamp};
use super::FirebirdSite;
use super::schema::Names;
use crate::wire::{Datum, code};

fn number(datum: &Datum) -> i64 {
    datum.integer().unwrap_or(0)
}

impl Books for FirebirdSite {
    fn notes(&mut self, prefix: &str) -> Result<Vec<(String, String)>> {
        match self
            .connection
            .rows("SELECT NAME, NOTE FROM REPL$STATE WHERE NAME STARTING WITH ?", &[prefix.into()])
        {
            Err(error) if error.is(&[code::UNKNOWN_TABLE]) => Ok(Vec::new()),
            rows => Ok(rows?.iter().map(|row| (row[0].to_string(), row[1].to_string())).collect()),
        }
    }

    fn set_note(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        Ok(match value {
            Some(value) => self.connection.execute(
                "UPDATE OR INSERT INTO REPL$STATE (NAME, NOTE) VALUES (?, ?)",
                &[name.into(), value.into()],
            ),
            None => self.connection.execute("DELETE FROM REPL$STATE WHERE NAME = ?", &[name.into()]),
        }
        .map(drop)?)
    }

    fn take_changes(&mut self, journal: &Journal, cut: Cut, limit: usize) -> Result<Vec<JournalRow>> {
        self.take(journal, cut, limit)
    }

    fn count_untaken(&mut self, journal: &Journal) -> Result<u64> {
        let sql = format!("SELECT COUNT(*) FROM {} WHERE CUT < 0", Names::of(journal).changes);
        Ok(number(&self.connection.patiently(|connection| connection.value(&sql, &[]))?) as u64)
    }

    fn key_of_change(&mut self, table: &Table, change: &JournalRow) -> Result<Key> {
        if change.replid == replid::UNSPELT {
            // No such row has ever been sent, so it matters only while it is there.
            let table = self.mapped(table)?;
            self.with_rows(|site| site.scan(&table, &table.key, |_| Ok(())))?;
        }
        Ok(replid::key_of_change(&*self.key_columns(table)?, change, self.connection.charset))
    }

    fn replid_of(&mut self, table: &Table, key: &Key) -> Result<(String, i64)> {
        let none = self.connection.charset;
        let (bytes, replgrpid) = replid::spell(Some(&*self.key_columns(table)?), &key.values()?, none);
        Ok((replid::readable(bytes, none), replgrpid))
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
        self.raise_ids(journal, floor)
    }

    fn settle(&mut self, journal: &Journal, settlement: &Settlement<'_>) -> Result<()> {
        self.write_ledger(journal, settlement)
    }

    fn taken_changes(
        &mut self,
        journal: &Journal,
        after_id: i64,
        limit: usize,
    ) -> Result<Vec<(JournalRow, Cut)>> {
        self.taken(journal, after_id, limit)
    }

    fn delete_changes(&mut self, journal: &Journal, ids: &[i64]) -> Result<()> {
        self.archive_changes(journal, ids)
    }

    fn read_archive(&mut self, journal: &Journal, limit: usize) -> Result<Archived> {
        self.archived(journal, limit)
    }

    fn delete_from_archive(&mut self, journal: &Journal, rows: &Archived) -> Result<()> {
        self.delete_archived(journal, rows)
    }

    fn store_archive(&mut self, journal: &Journal, site: SiteId, rows: &Archived) -> Result<()> {
        self.store_archived(journal, site, rows)
    }

    fn purge_archive(
        &mut self,
        journal: &Journal,
        site: Option<SiteId>,
        before: UnixMicros,
        limit: usize,
    ) -> Result<u64> {
        self.purge(journal, site, before, limit)
    }

    fn versions(&mut self, table: TableId, keys: &[&Key]) -> Result<Vec<Option<StoredVersion>>> {
        versions::get(&mut self.connection, table, keys)
    }

    fn put_versions(&mut self, table: TableId, versions: &[VersionWrite<'_>]) -> Result<()> {
        versions::put(&mut self.connection, table, versions)
    }

    fn delete_versions(&mut self, table: TableId, keys: &[&Key]) -> Result<()> {
        versions::delete(&mut self.connection, table, keys)
    }

    fn scan_versions(
        &mut self,
        filter: &VersionFilter<'_>,
        visit: &mut dyn FnMut(TableId, Key, StoredVersion) -> Result<()>,
    ) -> Result<()> {
        versions::scan(&mut self.connection, filter, visit)
    }

    fn add_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()> {
        conflicts::add(&mut self.connection, conflicts)
    }

    fn update_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()> {
        conflicts::update(&mut self.connection, conflicts)
    }

    fn delete_conflicts(&mut self, ids: &[i64]) -> Result<()> {
        let ids = Vec::from_iter(ids.iter().map(|&id| [Datum::from(id)]));
        Ok(self.connection.execute_all("DELETE FROM REPL$CONFLICT WHERE ID = ?", &ids)?)
    }

    fn count_conflicts(&mut self, status: &str) -> Result<u64> {
        Ok(number(
            &self
                .connection
                .value("SELECT COUNT(*) FROM REPL$CONFLICT WHERE STATUS = ?", &[status.into()])?,
        ) as u64)
    }

    fn scan_conflicts(
        &mut self,
        filter: ConflictFilter<'_>,
        visit: &mut dyn FnMut(Conflict) -> Result<()>,
    ) -> Result<()> {
        conflicts::scan(&mut self.connection, filter, visit)
    }
}
