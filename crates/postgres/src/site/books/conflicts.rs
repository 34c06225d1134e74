//! `REPL$CONFLICT`.

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::engine::{Conflict, ConflictFilter};

use super::journal::site_id;
use crate::site::link::{Access, Link};
use crate::wire::{Format, Parameter};

pub const CONFLICTS: &str = "repl$conflict";
const COLUMNS: &str =
    "tablename, replid, kind, winner_site, loser_site, loser_row, status, reason, modifydate, detail";

impl Link {
    /// `statement` is given the conflicts' values, and the `FROM` item, `u`, that they come from.
    fn write_conflicts(
        &mut self,
        conflicts: &[Conflict],
        statement: impl Fn(&str, &str) -> String,
    ) -> Result<()> {
        if conflicts.is_empty() {
            return Ok(());
        }
        let values = format!("u.{}", COLUMNS.replace(", ", ", u."));
        let statement = statement(
            &values,
            &format!("unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) u (id, {COLUMNS})"),
        );
        self.with_storable_text(|link, storable| {
            let integers = |field: fn(&Conflict) -> i64| Parameter::integers(conflicts.iter().map(field));
            let texts = |field: fn(&Conflict) -> Option<&String>| {
                Parameter::optional_texts(
                    conflicts.iter().map(|row| Some(storable(field(row)?).into_owned())),
                )
            };
            let parameters = [
                integers(|conflict| conflict.id),
                texts(|conflict| Some(&conflict.table_name)),
                texts(|conflict| Some(&conflict.replid)),
                texts(|conflict| Some(&conflict.kind)),
                integers(|conflict| conflict.winner_site.0.into()),
                integers(|conflict| conflict.loser_site.0.into()),
                texts(|conflict| conflict.loser_row.as_ref()),
                texts(|conflict| Some(&conflict.status)),
                texts(|conflict| Some(&conflict.reason)),
                Parameter::times(conflicts.iter().map(|conflict| UnixMicros(conflict.found_micros))),
                Parameter::binaries(conflicts.iter().map(|conflict| &conflict.detail)),
            ];
            link.change(&statement, &parameters)
        })
    }

    pub fn add_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()> {
        let table = self.own(CONFLICTS);
        self.write_conflicts(conflicts, |values, source| {
            format!("INSERT INTO {table} ({COLUMNS}) SELECT {values} FROM {source}")
        })
    }

    pub fn update_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()> {
        let table = self.own(CONFLICTS);
        self.write_conflicts(conflicts, |values, source| {
            format!("UPDATE {table} t SET ({COLUMNS}) = ({values}) FROM {source} WHERE t.id = u.id")
        })
    }

    pub fn delete_conflicts(&mut self, ids: &[i64]) -> Result<()> {
        let statement = format!("DELETE FROM {} WHERE id = ANY ($1)", self.own(CONFLICTS));
        Ok(self.change(&statement, &[Parameter::integers(ids.iter().copied())])?)
    }

    pub fn count_conflicts(&mut self, status: &str) -> Result<u64> {
        let query = format!("SELECT count(*) FROM {} WHERE status = $1", self.own(CONFLICTS));
        self.count(&query, &[Parameter::text(status)])
    }

    pub fn scan_conflicts(
        &mut self,
        filter: ConflictFilter<'_>,
        visit: &mut dyn FnMut(Conflict) -> Result<()>,
    ) -> Result<()> {
        let (condition, parameter) = match filter {
            ConflictFilter::All => ("true", None),
            ConflictFilter::Status(status) => ("status = $1", Some(Parameter::text(status))),
            ConflictFilter::Id(id) => ("id = $1", Some(Parameter::integer(id))),
        };
        let table = self.own(CONFLICTS);
        let query =
            format!("SELECT id, {COLUMNS} FROM {table} WHERE {condition} ORDER BY tablename, replid, id");
        Ok(self.query(Access::ByKey, &query, parameter.as_slice(), Format::Binary, |mut row| {
            visit(Conflict {
                id: row.integer()?,
                table_name: row.text(),
                replid: row.text(),
                kind: row.text(),
                winner_site: site_id(row.integer()?),
                loser_site: site_id(row.integer()?),
                loser_row: row.next().flatten().map(|json| String::from_utf8_lossy(json).into_owned()),
                status: row.text(),
                reason: row.text(),
                found_micros: row.time()?.0,
                detail: row.bytes().into(),
            })
        })?)
    }
}
