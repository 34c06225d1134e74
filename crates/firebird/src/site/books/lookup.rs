//! Searches of the journals and the conflicts, for people.

use rowcast_model::Result;
use rowcast_sites::Journal;
use rowcast_sites::engine::{ChangeQuery, JournalRow, LedgerRow, Lookup, Shelf};

use super::journal::{CHANGE_COLUMNS, read_change, read_entry};
use super::number;
use crate::site::FirebirdSite;
use crate::site::schema::Names;
use crate::wire::Datum;

impl Lookup for FirebirdSite {
    fn has_archives(&mut self, journal: &Journal) -> Result<bool> {
        let [_, _, old_changes, _] = journal.tables();
        Ok(self.all_tables()?.contains(&old_changes))
    }

    fn newest_changes(
        &mut self,
        &ChangeQuery { journal, shelf, row, limit }: &ChangeQuery<'_>,
    ) -> Result<Vec<JournalRow>> {
        let Names { changes, old_changes, .. } = Names::of(journal);
        let of_row = row.map_or(String::new(), |row| {
            let table = "UPPER(TABLENAME) = UPPER(CAST(? AS VARCHAR(128) CHARACTER SET UTF8))";
            format!("AND REPLID = ? AND {table} AND REPLGRPID = {}", row.replgrpid)
        });
        let sql = format!(
            "SELECT {CHANGE_COLUMNS} FROM {} WHERE {} {of_row} ORDER BY ID DESC ROWS {limit}",
            shelf.choose(changes, old_changes),
            shelf.condition()
        );
        let values = Vec::from_iter(row.iter().flat_map(|row| [row.replid, row.table]).map(Datum::from));
        let rows = self.connection.patiently(|connection| connection.rows(&sql, &values))?;
        Ok(rows.iter().map(|row| read_change(row)).collect())
    }

    fn ledger_rows(&mut self, journal: &Journal, shelf: Shelf, condition: &str) -> Result<Vec<LedgerRow>> {
        let Names { ledger, old_ledger, .. } = Names::of(journal);
        let sql = format!(
            "SELECT ID, REPLGRPID, DTYPE FROM {} WHERE {condition}",
            shelf.choose(ledger, old_ledger)
        );

        Ok(self.connection.rows(&sql, &[])?.iter().map(|row| read_entry(row)).collect())
    }

    fn newest_conflicts(&mut self, status: &str, before: i64, limit: usize) -> Result<Vec<i64>> {
        let sql =
            format!("SELECT ID FROM REPL$CONFLICT WHERE STATUS = ? AND ID < ? ORDER BY ID DESC ROWS {limit}");
        Ok(self
            .connection
            .rows(&sql, &[status.into(), before.into()])?
            .iter()
            .map(|row| number(&row[0]))
            .collect())
    }
}
