//! Gives a table, `t`, the rows of its snapshot, `s`, and leaves alone those that it has already.

use std::collections::HashMap;

use rowcast_apply::{Failure, Missing, Target};
use rowcast_model::{Result, quote_identifier};

use super::rows::Table;

use super::{FirebirdTarget, judged};
use crate::catalog::{Column, FieldType, insert_into};
use crate::names::{joined, name_list};
use crate::triggers::raise_generator;
use crate::wire::{Datum, MAX_TEXT_BYTES};

/// With no key, this many rows are compared at a time, each by its digest.
const ROWS_IN_MEMORY: i64 = 200_000;

/// Text is equal to itself with spaces after it, and in some collations in another case.
fn differs(column: &Column) -> String {
    let [t, s] = ["t", "s"].map(|row| format!("{row}.{}", quote_identifier(&column.name)));
    let as_bytes = match column.kind {
        FieldType::Char { chars } | FieldType::Varchar { chars } => {
            format!("VARCHAR({}) CHARACTER SET OCTETS", (4 * chars as usize).min(MAX_TEXT_BYTES))
        }
        FieldType::TextBlob | FieldType::Blob { .. } => "BLOB SUB_TYPE BINARY".into(),
        FieldType::Varbinary { .. } => column.type_sql(),
        _ => return format!("{t} IS DISTINCT FROM {s}"),
    };
    format!(
        "OCTET_LENGTH({t}) IS DISTINCT FROM OCTET_LENGTH({s}) OR CAST({t} AS {as_bytes}) <> CAST({s} AS {as_bytes})"
    )
}

impl FirebirdTarget {
    pub(super) fn merge_by_key(&mut self, table: &Table, snapshot: &str, missing: Missing<'_>) -> Result<()> {
        let (live, places) = (&table.quoted, table.written());
        let same_key = joined(
            table.columns(&table.key).map(|column| format!("t.{0} = s.{0}", quote_identifier(&column.name))),
            " AND ",
        );
        let is_missing = format!("NOT EXISTS (SELECT 1 FROM {snapshot} s WHERE {same_key})");
        match missing {
            Missing::Deleted => self.run_long(&format!("DELETE FROM {live} t WHERE {is_missing}"), &[])?,
            Missing::Marked(time) => {
                let (sql, time) = table.marking(&is_missing, time)?;
                self.run_long(&sql, &[time])?;
            }
            Missing::Kept => {}
        }
        let has_changed = format!("({})", joined(table.columns(&places).map(differs), " OR "));
        let settings = joined(
            table.columns(&places).map(|column| format!("{0} = s.{0}", quote_identifier(&column.name))),
            ", ",
        );
        let update = format!(
            "MERGE INTO {live} t USING {snapshot} s ON {same_key} WHEN MATCHED AND {has_changed} THEN UPDATE SET {settings}"
        );
        match self.attempt(|target| target.run_long(&update, &[]).map_err(judged)) {
            // They swap unique values, so all go out before any comes back.
            Err(Failure::Duplicate(_)) => self.run_long(
                &format!("DELETE FROM {live} t WHERE EXISTS (SELECT 1 FROM {snapshot} s WHERE {same_key} AND {has_changed})"),
                &[],
            )?,
            outcome => outcome?,
        }
        let names = name_list(table.columns(&places).map(|column| &column.name));
        let insert = insert_into(live, table.columns(&places));
        let is_new = format!("NOT EXISTS (SELECT 1 FROM {live} t WHERE {same_key})");
        self.run_long(&format!("{insert} SELECT {names} FROM {snapshot} s WHERE {is_new}"), &[])?;
        self.pass_highest(table, snapshot)
    }

    pub(super) fn merge_without_key(
        &mut self,
        table: &Table,
        snapshot: &str,
        missing: Missing<'_>,
    ) -> Result<()> {
        let (places, count) = (table.written(), format!("SELECT COUNT(*) FROM {snapshot}"));
        let rounds =
            self.connection.patiently(|c| c.value(&count, &[]))?.integer().unwrap_or(0) / ROWS_IN_MEMORY + 1;
        let removal = match missing {
            Missing::Deleted => {
                Some((format!("DELETE FROM {} t WHERE t.RDB$DB_KEY = ?", table.quoted), None))
            }
            Missing::Marked(time) => {
                Some(table.marking("t.RDB$DB_KEY = ?", time).map(|(sql, time)| (sql, Some(time)))?)
            }
            Missing::Kept => None,
        };
        for round in 0..rounds {
            let image = |row: &[Datum]| {
                Some(table.image(&places, row))
                    .filter(|image| i64::from_str_radix(&image[..8], 16).is_ok_and(|n| n % rounds == round))
            };
            let mut unmatched = HashMap::<String, u64>::new();
            self.connection.for_each(&table.scan_sql(snapshot), &[], |row| {
                image(&row).into_iter().for_each(|image| *unmatched.entry(image).or_default() += 1);
                Ok(())
            })?;
            let mut take = |image: &String| {
                unmatched.get_mut(image).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
            };
            self.scan_and_write(
                &table.scan_sql(&table.quoted),
                removal.as_ref().map_or("", |(sql, _)| sql),
                |mut row| {
                    image(&row).filter(|image| !take(image))?;
                    Some(removal.as_ref()?.1.iter().cloned().chain(row.pop()).collect())
                },
            )?;
            self.scan_and_write(&table.scan_sql(snapshot), &table.insert_sql(), |mut row| {
                image(&row).filter(&mut take)?;
                row.pop().map(|_| row)
            })?;
        }
        self.pass_highest(table, snapshot)
    }

    /// Runs `write` with the parameters that `choose` gives for a row of `scan`.
    fn scan_and_write(
        &mut self,
        scan: &str,
        write: &str,
        mut choose: impl FnMut(Vec<Datum>) -> Option<Vec<Datum>>,
    ) -> Result<()> {
        let (mut cursor, mut batch, mut bytes) = (self.connection.open(scan, &[])?, Vec::new(), 0);
        while let Some(row) = self.connection.next(&mut cursor)? {
            let Some(chosen) = choose(row) else { continue };
            bytes += chosen
                .iter()
                .map(|datum| size_of::<Datum>() + datum.bytes().map_or(0, <[u8]>::len))
                .sum::<usize>();
            batch.push(chosen);
            if bytes > 1 << 20 {
                self.connection.execute_all(write, &std::mem::take(&mut batch))?;
                bytes = 0;
            }
        }
        self.connection.close(cursor);
        Ok(self.connection.execute_all(write, &batch)?)
    }

    fn pass_highest(&mut self, table: &Table, snapshot: &str) -> Result<()> {
        for slot in &table.slots {
            let Some(generator) = &slot.generator else { continue };
            let sql = format!("SELECT MAX({}) FROM {snapshot}", slot.codec.quoted());
            let highest = self.connection.patiently(|connection| connection.value(&sql, &[]))?;
            raise_generator(&mut self.connection, generator, highest.integer().unwrap_or(0))?;
        }
        Ok(())
    }
}
