//! The application's rows.

mod backlog;
mod write;

use rowcast_model::{Error, Result};
use rowcast_sites::engine::{References, Refusal, Rows, Write};
use rowcast_sites::{Key, Row, Table};

pub use self::backlog::Backlog;
use super::FirebirdSite;
use super::mapping::{Mapped, Rules};
use crate::lookup::{for_keys, is_comparable};
use crate::wire::{Datum, SqlError, code};

impl Rules {
    /// Otherwise the order in which rows are written cannot matter.
    fn span_rows(&self) -> bool {
        !(self.uniques.is_empty() && self.parents.is_empty() && self.children.is_empty())
    }
}

pub(super) fn unreadable(table: &str, error: SqlError) -> Error {
    if !error.is(&[code::TRANSLITERATION, code::MALFORMED_STRING]) {
        return error.into();
    }
    Error::failed(format!("a row of {table} holds bytes that are not text in their column's character set")).with_fix(
        "mend that value. Firebird fails on it in a SELECT too, if the connection's character set is UTF8; \
         in WIN1251 it is the byte 0x98",
    )
}

impl FirebirdSite {
    /// `None` if no row can have it.
    fn findable(&mut self, table: &Mapped, key: &Key) -> Result<Option<Vec<Datum>>> {
        let Some(parts) = table.encode_key(key) else { return Ok(None) };
        Ok(is_comparable(&mut self.connection, table.key_columns().zip(&parts))?.then_some(parts))
    }

    fn find_rows(
        &mut self,
        table: &Mapped,
        [select, ending]: [&str; 2],
        keys: &[&Key],
        visit: impl FnMut(Vec<Datum>) -> Result<()>,
    ) -> Result<()> {
        let keys = keys
            .iter()
            .filter_map(|key| self.findable(table, key).transpose())
            .collect::<Result<Vec<_>>>()?;
        for_keys(&mut self.connection, [select, &table.has_key(), ending], &keys, visit)
            .map_err(|error| unreadable(&table.name, error))
    }

    fn lock(&mut self, table: &Mapped, keys: &[&Key]) -> Result<Vec<Key>> {
        let mut found = Vec::new();
        self.find_rows(table, [&table.select(table.key_columns()), "WITH LOCK"], keys, |row| {
            let values = table.key_columns().zip(row).map(|(codec, datum)| codec.decode(datum));
            found.push(Key::of(&Vec::from_iter(values)));
            Ok(())
        })?;
        Ok(found)
    }
}

impl Rows for FirebirdSite {
    fn lock_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Key>> {
        let table = self.mapped(table)?;
        self.lock(&table, keys)
    }

    fn read_rows(
        &mut self,
        table: &Table,
        keys: &[&Key],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        self.with_rows(|site| {
            let table = site.mapped(table)?;
            // Two keys that differ only in case or in trailing spaces may find one row, in two statements.
            let has_text_key = table.key_columns().any(|codec| codec.column.kind.is_text());
            let mut seen = std::collections::HashSet::new();
            site.find_rows(&table, [&table.select(table.columns.iter()), ""], keys, |row| {
                let row = table.decode(row);
                let is_repeated =
                    has_text_key && !seen.insert(Key::of(table.key.iter().map(|&place| &row[place])));
                if is_repeated { Ok(()) } else { visit(row) }
            })
        })
    }

    fn scan_rows(&mut self, table: &Table, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.with_rows(|site| {
            let table = site.mapped(table)?;
            let sql = table.select(table.columns.iter());
            site.connection
                .for_each(&sql, &[], |row| visit(table.decode(row)))
                .map_err(|error| unreadable(&table.name, error))
        })
    }

    fn delete_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<()> {
        let writer = self.writer(table)?;
        let blocked = self.delete_unreferenced(&writer, keys)?;
        blocked.into_iter().try_for_each(|place| self.transaction.backlog.hold_delete(&writer, keys[place]))
    }

    fn write_rows(&mut self, table: &Table, write: Write, rows: &[&Row]) -> Result<Vec<Refusal>> {
        let (writer, mut refusals) = (self.writer(table)?, Vec::new());
        let backlog = &mut self.transaction.backlog;
        // A row whose delete has to wait is still there.
        let (updates, inserts): (Vec<usize>, Vec<usize>) = (0..rows.len())
            .partition(|&index| write == Write::Update || backlog.cancel_delete(&writer, rows[index]));
        for (write, indexes) in [(Write::Update, updates), (Write::Insert, inserts)] {
            let due = Vec::from_iter(indexes.iter().map(|&index| rows[index]));
            for (place, obstacle) in self.put(&writer, write, &due)? {
                if obstacle.may_pass && writer.rules.span_rows() {
                    self.transaction.backlog.hold_row(&writer, write, due[place])?;
                } else {
                    let (index, reason) = (indexes[place], obstacle.reason);
                    refusals.push(Refusal { index, is_duplicate: obstacle.may_pass, reason });
                }
            }
        }
        self.advance_generators(table, write, rows)?;
        refusals.sort_by_key(|refusal| refusal.index);
        Ok(refusals)
    }

    fn references(&mut self, table: &Table) -> Result<References> {
        let table = self.mapped(table)?;
        let rules = self.rules(&table.name)?;
        Ok(References { has_deferred_checks: rules.span_rows(), is_referred_to: !rules.children.is_empty() })
    }

    fn find_violations(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Refusal>> {
        let table = self.mapped(table)?;
        self.work_off_backlog()?;
        Ok(self.transaction.backlog.refusals(&table, keys.iter().map(|&key| key.clone())))
    }

    fn find_orphaning(&mut self, table: &Table, former_rows: &[&Row]) -> Result<Vec<Refusal>> {
        let keys = Vec::from_iter(former_rows.iter().map(|row| table.shape.key_of(row)));
        self.find_violations(table, &Vec::from_iter(&keys))
    }
}
