//! Searches of the journals and the conflicts, for people.

use rowcast_model::Result;
use rowcast_sites::Journal;
use rowcast_sites::engine::{ChangeQuery, JournalRow, LedgerRow, Lookup, Shelf};

use super::CONFLICTS;
use super::journal::{COLUMNS, JournalNames, read_change, site_id};
use crate::site::PostgresSite;
use crate::site::link::Access;
use crate::wire::{Format, Parameter};

impl Lookup for PostgresSite {
    fn has_archives(&mut self, journal: &Journal) -> Result<bool> {
        let archive = self.link.journal(journal).old_changes;
        self.link.has_table(&archive)
    }

    fn newest_changes(
        &mut self,
        &ChangeQuery { journal, shelf, row, limit }: &ChangeQuery<'_>,
    ) -> Result<Vec<JournalRow>> {
        let JournalNames { changes, old_changes, .. } = self.link.journal(journal);
        // The offset keeps the planner from walking the whole primary key in the hope of an early match.
        let of_row = row.map_or(String::new(), |row| {
            let table = r#"upper(tablename) = upper($2 COLLATE "C")"#;
            format!("AND replid = $1 AND {table} AND replgrpid = {} OFFSET 0", row.replgrpid)
        });
        let query = format!(
            "SELECT * FROM (SELECT {COLUMNS} FROM {} WHERE {} {of_row}) found ORDER BY id DESC LIMIT {limit}",
            shelf.choose(changes, old_changes),
            shelf.condition()
        );
        let parameters =
            Vec::from_iter(row.iter().flat_map(|row| [row.replid, row.table]).map(Parameter::text));
        let access = if row.is_some() { Access::Free } else { Access::ByKey };
        let mut found = Vec::new();
        self.link.query(access, &query, &parameters, Format::Binary, |mut row| {
            found.push(read_change(&mut row)?);
            Ok(())
        })?;
        Ok(found)
    }

    fn ledger_rows(&mut self, journal: &Journal, shelf: Shelf, condition: &str) -> Result<Vec<LedgerRow>> {
        let JournalNames { ledger, old_ledger, .. } = self.link.journal(journal);
        let query = format!(
            "SELECT ID, REPLGRPID, DTYPE FROM {} WHERE {condition}",
            shelf.choose(ledger, old_ledger)
        );
        let mut found = Vec::new();
        self.link.query(Access::ByKey, &query, &[], Format::Binary, |mut row| {
            let (id, destination, dtype) = (row.integer()?, site_id(row.integer()?), row.integer()? as i16);
            found.push(LedgerRow { id, destination, dtype });
            Ok(())
        })?;
        Ok(found)
    }

    fn newest_conflicts(&mut self, status: &str, before: i64, limit: usize) -> Result<Vec<i64>> {
        let table = self.link.own(CONFLICTS);
        let query =
            format!("SELECT id FROM {table} WHERE status = $1 AND id < $2 ORDER BY id DESC LIMIT {limit}");
        self.link.integers(Access::ByKey, &query, &[Parameter::text(status), Parameter::integer(before)])
    }
}
