//! The archives of a journal and its ledger, at a site or in a database of their own.

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::engine::{Archived, JournalRow, LedgerRow, Lookup};
use rowcast_sites::{Journal, SiteId};

use super::journal::{CHANGE_COLUMNS, read_change, read_entry, runs_of, site_datum, timestamp};
use super::replid;
use crate::names::digest;
use crate::site::FirebirdSite;
use crate::site::schema::Names;
use crate::wire::Datum;

impl FirebirdSite {
    pub(super) fn archive_changes(&mut self, journal: &Journal, ids: &[i64]) -> Result<()> {
        let Names { changes, ledger, .. } = Names::of(journal);
        let runs = Vec::from_iter(runs_of(ids).iter().map(|run| [*run.start(), *run.end()].map(Datum::from)));
        for table in [ledger, changes] {
            self.connection.execute_all(&format!("DELETE FROM {table} WHERE ID BETWEEN ? AND ?"), &runs)?;
        }
        Ok(())
    }

    pub(super) fn archived(&mut self, journal: &Journal, limit: usize) -> Result<Archived> {
        let Names { old_changes, old_ledger, .. } = Names::of(journal);
        let changes = format!("SELECT {CHANGE_COLUMNS} FROM {old_changes} ORDER BY ID ROWS {limit}");
        let ledger =
            format!("SELECT ID, REPLGRPID, DTYPE FROM {old_ledger} ORDER BY ID, REPLGRPID ROWS {limit}");
        // Other engines have no NUL in text.
        let change = |row: &Vec<Datum>| JournalRow {
            replid: row[2].to_string().replace('\0', "\u{fffd}"),
            ..read_change(row)
        };

        Ok(Archived {
            changes: self.connection.rows(&changes, &[])?.iter().map(change).collect(),
            ledger: self.connection.rows(&ledger, &[])?.iter().map(|row| read_entry(row)).collect(),
        })
    }

    pub(super) fn delete_archived(&mut self, journal: &Journal, rows: &Archived) -> Result<()> {
        let Names { old_changes, old_ledger, .. } = Names::of(journal);
        let ids = Vec::from_iter(rows.changes.iter().map(|change| [Datum::from(change.id)]));
        self.connection.execute_all(&format!("DELETE FROM {old_changes} WHERE ID = ?"), &ids)?;
        let keys =
            Vec::from_iter(rows.ledger.iter().map(|row| [row.id.into(), site_datum(Some(row.destination))]));
        Ok(self
            .connection
            .execute_all(&format!("DELETE FROM {old_ledger} WHERE ID = ? AND REPLGRPID = ?"), &keys)?)
    }

    pub(super) fn store_archived(&mut self, journal: &Journal, site: SiteId, rows: &Archived) -> Result<()> {
        self.make_separate_archives(journal)?;
        let (Names { old_changes, old_ledger, .. }, none) = (Names::of(journal), self.connection.charset);
        let change = |change: &JournalRow| {
            let JournalRow { id, table_name, replid, replgrpid, operation, modified, .. } = change;
            let print =
                digest(format!("{table_name}\0{replid}\0{}{}", operation.letter(), modified.0).as_bytes());
            let mut row = vec![
                (*id).into(),
                table_name.as_str().into(),
                replid::readable(replid.clone().into(), none).into(),
            ];
            row.extend([(*replgrpid).into(), operation.letter().into(), timestamp(*modified)]);
            row.extend([Some(change.author), Some(change.from), change.address, Some(site)].map(site_datum));
            row.push(print[..16].into());
            row
        };
        let entry = |row: &LedgerRow| {
            vec![
                row.id.into(),
                site_datum(Some(row.destination)),
                i64::from(row.dtype).into(),
                site_datum(Some(site)),
            ]
        };
        for (sql, rows) in [
            (
                format!(
                    "INSERT INTO {old_changes} ({CHANGE_COLUMNS}, SITEID, FINGERPRINT) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
                ),
                Vec::from_iter(rows.changes.iter().map(change)),
            ),
            (
                format!("INSERT INTO {old_ledger} (ID, REPLGRPID, DTYPE, SITEID) VALUES (?, ?, ?, ?)"),
                Vec::from_iter(rows.ledger.iter().map(entry)),
            ),
        ] {
            let failures = self.connection.execute_each(&sql, &rows)?.into_iter().filter_map(Result::err);
            failures.filter(|error| !error.is_duplicate()).try_for_each(Err)?;
        }
        Ok(())
    }

    pub(super) fn purge(
        &mut self,
        journal: &Journal,
        site: Option<SiteId>,
        before: UnixMicros,
        limit: usize,
    ) -> Result<u64> {
        if !self.has_archives(journal)? {
            return Ok(0);
        }
        let Names { old_changes, old_ledger, .. } = Names::of(journal);
        let (of_site, before) =
            (site.map_or("1 = 1".into(), |site| format!("SITEID = {site}")), timestamp(before));
        let sql = format!("SELECT ID FROM {old_changes} WHERE {of_site} AND MODIFYDATE < ? ROWS {limit}");
        let ids =
            self.connection.patiently(|connection| connection.rows(&sql, std::slice::from_ref(&before)))?;
        let dated = Vec::from_iter(ids.iter().map(|id| [id[0].clone(), before.clone()]));
        let sql = format!("DELETE FROM {old_changes} WHERE {of_site} AND ID = ? AND MODIFYDATE < ?");
        self.connection.execute_all(&sql, &dated)?;
        let sql = format!(
            "DELETE FROM {old_ledger} d WHERE {of_site} AND ID = ? \
             AND NOT EXISTS (SELECT 1 FROM {old_changes} c WHERE {of_site} AND c.ID = d.ID)"
        );
        self.connection.execute_all(&sql, &ids)?;
        Ok(ids.len() as u64)
    }
}
