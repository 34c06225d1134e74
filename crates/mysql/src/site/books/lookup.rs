//! Searches of the journals and the conflicts, for people.

use rowcast_model::Result;
use rowcast_sites::SiteId;
use rowcast_sites::engine::{Archived, ChangeQuery, LedgerRow, Lookup, Shelf};

use super::journal::{read_change, selected};
use super::{CONFLICTS, Names};
use crate::site::MysqlSite;
use crate::wire::literal;

impl Lookup for MysqlSite {
    fn find_changes(
        &mut self,
        &ChangeQuery { journal, shelf, row, limit }: &ChangeQuery<'_>,
    ) -> Result<Archived> {
        let ([.., last_made], mut found) = (Names::unquoted(journal), Archived::default());
        if shelf != Shelf::Journal && self.link.probe(&last_made)?.is_none() {
            return Ok(found);
        }
        let Names { changes, ledger, old_changes, old_ledger } = Names::of(journal);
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
        found.changes = self.link.patiently(|link| link.sql.all(query, read_change))?;
        if let Some(query) = found.ledger_query(&shelf.choose(ledger, old_ledger), shelf) {
            found.ledger = self.link.sql.all(query, |row| {
                Ok(LedgerRow { id: row.number()?, destination: SiteId(row.number()?), dtype: row.number()? })
            })?;
        }
        Ok(found)
    }

    fn newest_conflicts(&mut self, status: &str, before: i64, limit: usize) -> Result<Vec<i64>> {
        let query = format!(
            "SELECT ID FROM {CONFLICTS} WHERE STATUS = {} AND ID < {before} ORDER BY ID DESC LIMIT {limit}",
            literal(status)
        );
        Ok(self.link.sql.all(query, |row| row.number())?)
    }
}
