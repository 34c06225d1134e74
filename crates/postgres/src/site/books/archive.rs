//! The archives of a journal and its ledger, at a site or in a database of their own.

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::engine::{Archived, JournalRow, LedgerRow};
use rowcast_sites::{Journal, SiteId};

use super::journal::{COLUMNS, JournalNames, read_change, site_id};
use crate::site::link::{Access, Link};
use crate::site::relation::OWN_COMMENT;
use crate::wire::{Format, Parameter};

pub const CHANGE_COLUMNS: &str = r#"id bigint NOT NULL, tablename text COLLATE "C" NOT NULL,
    replid text COLLATE "C" NOT NULL, replgrpid bigint NOT NULL, op text NOT NULL, modifydate timestamptz NOT NULL,
    owngrpid integer NOT NULL, fromgrpid integer NOT NULL, togrpid bigint"#;
pub const LEDGER_COLUMNS: &str =
    "id bigint NOT NULL, replgrpid integer NOT NULL, dtype smallint NOT NULL, receipid bigint";

fn ledger_keys(rows: &[LedgerRow]) -> [Parameter; 2] {
    let destinations = rows.iter().map(|row| row.destination.0.into());
    [Parameter::integers(rows.iter().map(|row| row.id)), Parameter::integers(destinations)]
}

impl Link {
    pub fn delete_changes(&mut self, journal: &Journal, ids: &[i64]) -> Result<()> {
        let statement = format!("DELETE FROM {} WHERE id = ANY ($1)", self.journal(journal).changes);
        Ok(self.change(&statement, &[Parameter::integers(ids.iter().copied())])?)
    }

    pub fn read_archive(&mut self, journal: &Journal, limit: usize) -> Result<Archived> {
        let (names, mut archived) = (self.journal(journal), Archived::default());
        let limit = [Parameter::integer(limit.try_into().unwrap_or(i64::MAX))];
        let query = format!("SELECT {COLUMNS} FROM {} ORDER BY id LIMIT $1", names.old_changes);
        self.query(Access::ByKey, &query, &limit, Format::Binary, |mut row| {
            archived.changes.push(read_change(&mut row)?);
            Ok(())
        })?;
        let query =
            format!("SELECT id, replgrpid, dtype FROM {} ORDER BY id, replgrpid LIMIT $1", names.old_ledger);
        self.query(Access::ByKey, &query, &limit, Format::Binary, |mut row| {
            let (id, destination, dtype) = (row.integer()?, site_id(row.integer()?), row.integer()? as i16);
            archived.ledger.push(LedgerRow { id, destination, dtype });
            Ok(())
        })?;
        Ok(archived)
    }

    pub fn delete_from_archive(&mut self, journal: &Journal, rows: &Archived) -> Result<()> {
        let JournalNames { old_changes, old_ledger, .. } = self.journal(journal);
        let ids = Parameter::integers(rows.changes.iter().map(|change| change.id));
        self.change(&format!("DELETE FROM {old_changes} WHERE id = ANY ($1)"), &[ids])?;
        let statement = format!(
            "DELETE FROM {old_ledger} WHERE ctid = ANY (ARRAY(
                 SELECT (SELECT ctid FROM {old_ledger} WHERE id = u.id AND replgrpid = u.site)
                 FROM unnest($1, $2) u (id, site)))"
        );
        Ok(self.change(&statement, &ledger_keys(&rows.ledger))?)
    }

    pub fn store_archive(&mut self, journal: &Journal, site: SiteId, rows: &Archived) -> Result<()> {
        let JournalNames { old_changes, old_ledger, .. } = self.journal(journal);
        for (table, columns, key) in [
            (&old_changes, CHANGE_COLUMNS, "siteid, id, modifydate, owngrpid, op"),
            (&old_ledger, LEDGER_COLUMNS, "siteid, id, replgrpid, dtype"),
        ] {
            if !self.has_table(table)? {
                self.define(&format!(
                    "CREATE TABLE {table} ({columns}, siteid integer NOT NULL, PRIMARY KEY ({key}));
                     COMMENT ON TABLE {table} IS '{OWN_COMMENT}'"
                ))?;
            }
        }
        let statement = format!(
            "INSERT INTO {old_changes} ({COLUMNS}, siteid)
             SELECT *, {site} FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING"
        );
        let changes = || rows.changes.iter();
        let integers = |field: fn(&JournalRow) -> i64| Parameter::integers(changes().map(field));
        self.with_storable_text(|link, storable| {
            let parameters = [
                integers(|change| change.id),
                Parameter::texts(changes().map(|change| storable(&change.table_name).into_owned())),
                Parameter::texts(changes().map(|change| storable(&change.replid).into_owned())),
                integers(|change| change.replgrpid),
                Parameter::texts(changes().map(|change| change.operation.letter())),
                Parameter::times(changes().map(|change| change.modified)),
                integers(|change| change.author.0.into()),
                integers(|change| change.from.0.into()),
                Parameter::optional_integers(
                    changes().map(|change| change.address.map(|site| site.0.into())),
                ),
            ];
            link.change(&statement, &parameters)
        })?;
        let [ids, destinations] = ledger_keys(&rows.ledger);
        Ok(self.change(
            &format!(
                "INSERT INTO {old_ledger} (id, replgrpid, dtype, siteid)
                 SELECT *, {site} FROM unnest($1, $2, $3) ON CONFLICT DO NOTHING"
            ),
            &[ids, destinations, Parameter::integers(rows.ledger.iter().map(|row| row.dtype.into()))],
        )?)
    }

    pub fn purge_archive(
        &mut self,
        journal: &Journal,
        site: Option<SiteId>,
        before: UnixMicros,
        limit: usize,
    ) -> Result<u64> {
        let JournalNames { old_changes, old_ledger, .. } = self.journal(journal);
        if !self.has_table(&old_changes)? {
            return Ok(0);
        }
        let of_site = site.map_or("true".into(), |site| format!("siteid = {site}"));
        let statement = format!(
            "DELETE FROM {old_changes} WHERE ctid = ANY (ARRAY(
                 SELECT ctid FROM {old_changes} WHERE {of_site} AND modifydate < $1 ORDER BY id LIMIT $2))
             RETURNING id"
        );
        let parameters = [Parameter::time(before), Parameter::integer(limit.try_into().unwrap_or(i64::MAX))];
        let ids = self.integers(Access::ByKey, &statement, &parameters)?;
        // A restored site may have left a younger change under the same ID.
        let statement = format!(
            "DELETE FROM {old_ledger} l WHERE {of_site} AND id = ANY ($1)
                AND NOT EXISTS (SELECT FROM {old_changes} WHERE {of_site} AND id = l.id OFFSET 0)"
        );
        self.change(&statement, &[Parameter::integers(ids.iter().copied())])?;
        Ok(ids.len() as u64)
    }
}
