//! Searches of the journals and the conflicts, for people.

use rowcast_model::Result;
use rowcast_sites::SiteId;
use rowcast_sites::engine::{Archived, ChangeQuery, LedgerRow, Lookup, Shelf};
use rusqlite::{params, params_from_iter};

use super::SqliteSite;
use super::journal::read_change;
use super::objects::{self, CHANGE_COLUMNS, Names};

impl Lookup for SqliteSite {
    fn find_changes(
        &mut self,
        &ChangeQuery { journal, shelf, row, limit }: &ChangeQuery<'_>,
    ) -> Result<Archived> {
        self.with(|database| {
            let mut found = Archived::default();
            if shelf != Shelf::Journal
                && !objects::exists(database, &objects::archive_of(&journal.changes_table))?
            {
                return Ok(found);
            }
            let Names { changes, ledger, old_changes, old_ledger } = Names::of(journal);
            let of_row = row.map_or(String::new(), |row| {
                format!("AND REPLID = ?1 AND TABLENAME = ?2 COLLATE NOCASE AND REPLGRPID = {}", row.replgrpid)
            });
            let sql = format!(
                "SELECT {CHANGE_COLUMNS} FROM main.{} WHERE {} {of_row} ORDER BY ID DESC LIMIT {limit}",
                shelf.choose(changes, old_changes),
                shelf.condition()
            );
            let values = params_from_iter(row.iter().flat_map(|row| [row.replid, row.table]));
            found.changes = database.list(&sql, values, read_change)?;
            if let Some(sql) = found.ledger_query(&shelf.choose(ledger, old_ledger), shelf) {
                found.ledger = database.list(&sql, [], |row| {
                    Ok(LedgerRow { id: row.get(0)?, destination: SiteId(row.get(1)?), dtype: row.get(2)? })
                })?;
            }
            Ok(found)
        })
    }

    fn newest_conflicts(&mut self, status: &str, before: i64, limit: usize) -> Result<Vec<i64>> {
        let sql = format!(
            r#"SELECT ID FROM main."REPL$CONFLICT" WHERE STATUS = ?1 AND ID < ?2 ORDER BY ID DESC LIMIT {limit}"#
        );
        self.with(|database| database.list(&sql, params![status, before], |row| row.get(0)))
    }
}
