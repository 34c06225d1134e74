//! Searches of the journals and the conflicts, for people.

use rowcast_model::Result;
use rowcast_sites::Journal;
use rowcast_sites::engine::{ChangeQuery, JournalRow, LedgerRow, Lookup, Shelf};
use rusqlite::{params, params_from_iter};

use super::SqliteSite;
use super::journal::{read_change, read_ledger_row};
use super::objects::{self, CHANGE_COLUMNS, Names};

impl Lookup for SqliteSite {
    fn has_archives(&mut self, journal: &Journal) -> Result<bool> {
        self.with(|database| objects::exists(database, &objects::archive_of(&journal.changes_table)))
    }

    fn newest_changes(
        &mut self,
        &ChangeQuery { journal, shelf, row, limit }: &ChangeQuery<'_>,
    ) -> Result<Vec<JournalRow>> {
        let Names { changes, old_changes, .. } = Names::of(journal);
        let of_row = row.map_or(String::new(), |row| {
            format!("AND REPLID = ?1 AND TABLENAME = ?2 COLLATE NOCASE AND REPLGRPID = {}", row.replgrpid)
        });
        let sql = format!(
            "SELECT {CHANGE_COLUMNS} FROM main.{} WHERE {} {of_row} ORDER BY ID DESC LIMIT {limit}",
            shelf.choose(changes, old_changes),
            shelf.condition()
        );
        let values = params_from_iter(row.iter().flat_map(|row| [row.replid, row.table]));
        self.with(|database| database.list(&sql, values, read_change))
    }

    fn ledger_rows(&mut self, journal: &Journal, shelf: Shelf, condition: &str) -> Result<Vec<LedgerRow>> {
        let Names { ledger, old_ledger, .. } = Names::of(journal);
        let sql = format!(
            "SELECT ID, REPLGRPID, DTYPE FROM {} WHERE {condition}",
            shelf.choose(ledger, old_ledger)
        );
        self.with(|database| database.list(&sql, [], read_ledger_row))
    }

    fn newest_conflicts(&mut self, status: &str, before: i64, limit: usize) -> Result<Vec<i64>> {
        let sql = format!(
            r#"SELECT ID FROM main."REPL$CONFLICT" WHERE STATUS = ?1 AND ID < ?2 ORDER BY ID DESC LIMIT {limit}"#
        );
        self.with(|database| database.list(&sql, params![status, before], |row| row.get(0)))
    }
}
