//! Searches of the journals and the conflicts, for people.

use rowcast_model::Result;
use rowcast_sites::Journal;
use rowcast_sites::engine::{ChangeQuery, JournalRow, LedgerRow, Lookup, Shelf};

use super::journal::{read_change, read_entry, selected};
use super::{CONFLICTS, Names};
use crate::site::MysqlSite;
use crate::wire::literal;

impl Lookup for MysqlSite {
    fn has_archives(&mut self, journal: &Journal) -> Result<bool> {
        let [.., last_made] = journal.tables();
        Ok(self.link.probe(&last_made)?.is_some())
    }

    fn newest_changes(
        &mut self,
        &ChangeQuery { journal, shelf, row, limit }: &ChangeQuery<'_>,
    ) -> Result<Vec<JournalRow>> {
        let Names { changes, old_changes, .. } = Names::of(journal);
        let of_row = row.map_or(String::new(), |row| {
            let (replid, table) = (literal(row.replid), literal(row.table));
            format!(
                "AND REPLID = {replid} AND upper(TABLENAME) = upper({table}) AND REPLGRPID = {}",
                row.replgrpid
            )
        });
        let query = format!(
            "SELECT {} FROM {} WHERE {} {of_row} ORDER BY ID DESC LIMIT {limit}",
            selected(),
            shelf.choose(changes, old_changes),
            shelf.condition()
        );
        Ok(self.link.patiently(|link| link.sql.all(query, read_change))?)
    }

    fn ledger_rows(&mut self, journal: &Journal, shelf: Shelf, condition: &str) -> Result<Vec<LedgerRow>> {
        let Names { ledger, old_ledger, .. } = Names::of(journal);
        let query = format!(
            "SELECT ID, REPLGRPID, DTYPE FROM {} WHERE {condition}",
            shelf.choose(ledger, old_ledger)
        );
        Ok(self.link.sql.all(query, read_entry)?)
    }

    fn newest_conflicts(&mut self, status: &str, before: i64, limit: usize) -> Result<Vec<i64>> {
        let query = format!(
            "SELECT ID FROM {CONFLICTS} WHERE STATUS = {} AND ID < {before} ORDER BY ID DESC LIMIT {limit}",
            literal(status)
        );
        Ok(self.link.sql.all(query, |row| row.number())?)
    }
}
