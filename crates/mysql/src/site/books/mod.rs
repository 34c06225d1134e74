//! Rowcast's own tables.

mod archive;
mod conflicts;
mod journal;
mod lookup;
mod versions;

use jiff::Timestamp;
use rowcast_model::{Result, UnixMicros};
use rowcast_sites::engine::{
    Archived, Books, Conflict, ConflictFilter, JournalRow, RelayedChange, Settlement, StoredVersion,
    VersionFilter, VersionWrite,
};
use rowcast_sites::{Cut, Journal, Key, SiteId, Table, TableId};

pub use self::conflicts::{CONFLICT_DEFINITION, CONFLICTS};
pub use self::journal::{CHANGE_COLUMNS, LEDGER_COLUMNS, LEDGER_DEFINITION, Names, change_definition};
pub use self::versions::{VERSION_DEFINITION, VERSIONS};
use super::{MysqlSite, replid};
use crate::store::Frame;
use crate::wire::error::{TABLE_DENIED, UNKNOWN_TABLE};
use crate::wire::literal;

pub const STATE: &str = "REPL$STATE";
pub const STATE_DEFINITION: &str = "NAME varchar(255) PRIMARY KEY, VALUE longtext NOT NULL";
/// `MODIFYDATE` in microseconds since 1970.
const MODIFIED: &str = "coalesce(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', MODIFYDATE), 0)";

/// A `DATETIME` in UTC, or the nearest that there is.
fn time_literal(time: UnixMicros) -> String {
    const YEAR_1000: i64 = -30_610_224_000_000_000;
    let time = Timestamp::from_microsecond(time.0.max(YEAR_1000)).unwrap_or(Timestamp::MAX);
    format!("'{}'", format!("{time:.6}").replace('T', " ").trim_end_matches('Z'))
}

impl Books for MysqlSite {
    fn notes(&mut self, prefix: &str) -> Result<Vec<(String, String)>> {
        let query = format!(
            "SELECT NAME, VALUE FROM {STATE} WHERE left(NAME, {}) = {}",
            prefix.chars().count(),
            literal(prefix)
        );
        match self.link.sql.all(query, |row| Ok((row.text(), row.text()))) {
            Err(failure) if failure.is(&[UNKNOWN_TABLE]) => Ok(Vec::new()),
            // An account that may read only some tables is told this whether the table is there or not.
            Err(failure) if failure.is(&[TABLE_DENIED]) && !self.transaction.has_lock => Ok(Vec::new()),
            notes => Ok(notes?),
        }
    }

    fn set_note(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        self.link.write_each(Frame::STATEMENTS, [value], |sql, value| match value {
            Some(value) => {
                _ = sql
                    .raw("REPLACE INTO ")
                    .raw(STATE)
                    .raw(" VALUES (")
                    .text(name)
                    .raw(",")
                    .text(value)
                    .raw(")")
            }
            None => _ = sql.raw("DELETE FROM ").raw(STATE).raw(" WHERE NAME = ").text(name),
        })?;
        Ok(())
    }

    fn take_changes(&mut self, journal: &Journal, cut: Cut, limit: usize) -> Result<Vec<JournalRow>> {
        let backlog = self.transaction.backlogs.remove(&journal.name);
        let (changes, left) = journal::take(&mut self.link, journal, cut, limit, backlog)?;
        self.transaction.backlogs.extend(left.map(|left| (journal.name.clone(), left)));
        Ok(changes)
    }

    fn count_untaken(&mut self, journal: &Journal) -> Result<u64> {
        let query = format!("SELECT count(*) FROM {} WHERE CUT IS NULL", Names::of(journal).changes);
        Ok(self.link.number(&query)?.unsigned_abs())
    }

    fn key_of_change(&mut self, table: &Table, change: &JournalRow) -> Result<Key> {
        replid::key_of(&*self.key_view(table)?, table, change)
    }

    fn replid_of(&mut self, table: &Table, key: &Key) -> Result<(String, i64)> {
        replid::spell(key, table.has_surrogate)
    }

    fn append_changes(
        &mut self,
        journal: &Journal,
        table: Option<&Table>,
        cut: Cut,
        changes: &[RelayedChange<'_>],
    ) -> Result<()> {
        journal::append(&mut self.link, journal, table, cut, changes)
    }

    fn raise_change_ids(&mut self, journal: &Journal, floor: i64) -> Result<()> {
        journal::raise_ids(&mut self.link, journal, floor)
    }

    fn settle(&mut self, journal: &Journal, settlement: &Settlement<'_>) -> Result<()> {
        journal::settle(&mut self.link, journal, settlement)
    }

    fn taken_changes(
        &mut self,
        journal: &Journal,
        after_id: i64,
        limit: usize,
    ) -> Result<Vec<(JournalRow, Cut)>> {
        journal::taken(&mut self.link, journal, after_id, limit)
    }

    fn delete_changes(&mut self, journal: &Journal, ids: &[i64]) -> Result<()> {
        journal::delete(&mut self.link, journal, ids)
    }

    fn read_archive(&mut self, journal: &Journal, limit: usize) -> Result<Archived> {
        archive::read(&mut self.link, journal, limit)
    }

    fn delete_from_archive(&mut self, journal: &Journal, rows: &Archived) -> Result<()> {
        archive::delete(&mut self.link, journal, rows)
    }

    fn store_archive(&mut self, journal: &Journal, site: SiteId, rows: &Archived) -> Result<()> {
        archive::store(&mut self.link, journal, site, rows)
    }

    fn purge_archive(
        &mut self,
        journal: &Journal,
        site: Option<SiteId>,
        before: UnixMicros,
        limit: usize,
    ) -> Result<u64> {
        archive::purge(&mut self.link, journal, site, before, limit)
    }

    fn versions(&mut self, table: TableId, keys: &[&Key]) -> Result<Vec<Option<StoredVersion>>> {
        versions::read(&mut self.link, table, keys)
    }

    fn put_versions(&mut self, table: TableId, versions: &[VersionWrite<'_>]) -> Result<()> {
        versions::put(&mut self.link, table, versions)
    }

    fn delete_versions(&mut self, table: TableId, keys: &[&Key]) -> Result<()> {
        versions::delete(&mut self.link, table, keys)
    }

    fn scan_versions(
        &mut self,
        filter: &VersionFilter<'_>,
        visit: &mut dyn FnMut(TableId, Key, StoredVersion) -> Result<()>,
    ) -> Result<()> {
        versions::scan(&mut self.link, filter, visit)
    }

    fn add_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()> {
        conflicts::write(&mut self.link, conflicts, false)
    }

    fn update_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()> {
        conflicts::write(&mut self.link, conflicts, true)
    }

    fn delete_conflicts(&mut self, ids: &[i64]) -> Result<()> {
        Ok(journal::delete_by_id(&mut self.link, CONFLICTS, "", ids.iter().copied())?)
    }

    fn count_conflicts(&mut self, status: &str) -> Result<u64> {
        Ok(self
            .link
            .number(&format!("SELECT count(*) FROM {CONFLICTS} WHERE STATUS = {}", literal(status)))?
            .unsigned_abs())
    }

    fn scan_conflicts(
        &mut self,
        filter: ConflictFilter<'_>,
        visit: &mut dyn FnMut(Conflict) -> Result<()>,
    ) -> Result<()> {
        conflicts::scan(&mut self.link, filter, visit)
    }
}
