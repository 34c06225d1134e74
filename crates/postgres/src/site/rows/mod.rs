//! The application's rows.

mod constraints;
pub(crate) mod keys;
pub(crate) mod write;

use std::sync::Arc;

use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sites::engine::{References, Refusal, Rows, Write};
use rowcast_sites::{Key, Row, Table, Value};

pub use self::constraints::Constraints;
use self::keys::Selection;
use super::PostgresSite;
use super::link::Access;
use super::relation::{Mapped, oid_array};
use super::values::Codec;
use crate::wire::{Fields, Format};

fn column_list<'a>(codecs: impl IntoIterator<Item = &'a Codec>) -> String {
    codecs.into_iter().map(|codec| format!("t.{}", codec.column.quoted())).collect::<Vec<_>>().join(", ")
}

#[inline]
fn decode<'a>(codecs: impl IntoIterator<Item = &'a Codec>, fields: Fields<'_>) -> Vec<Value> {
    codecs.into_iter().zip(fields).map(|(codec, field)| codec.decode(field)).collect()
}

impl PostgresSite {
    /// A table that was truncated or rewritten since a snapshot looks empty in it, and its rows would
    /// travel as deletes. So this locks it against that, and sees that it has not happened yet.
    fn readable(&mut self, table: &Table) -> Result<Arc<Mapped>> {
        let mapped = self.mapped(table)?;
        let relation = &mapped.relation;
        if self.transaction.has_one_snapshot && self.transaction.catalog.pinned.insert(relation.oid) {
            let is_unchanged: bool = self.link.one(&format!(
                "LOCK {} IN ACCESS SHARE MODE;
                 SELECT to_json({}::regclass::oid = {} AND NOT EXISTS (
                     SELECT FROM pg_class WHERE oid = ANY ({}) AND relkind = 'r'
                        AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)))",
                relation.own_rows(),
                crate::wire::literal(&relation.name),
                relation.oid,
                oid_array(relation.oids())
            ))?;
            if !is_unchanged {
                let cause =
                    format!("the table {:?} was truncated or rewritten during the sync", table.name());
                return Err(Error::new(ErrorKind::Busy, cause));
            }
        }
        Ok(mapped)
    }
}

impl Rows for PostgresSite {
    fn lock_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Key>> {
        let mut locked = Vec::new();
        if !keys.is_empty() {
            let table = self.mapped(table)?;
            let selection = Selection::to_read(&mut self.link, &table, keys)?;
            // The application can still add children to these rows. A delete takes the stronger lock itself.
            let query = selection.query(&table, &column_list(table.key_columns()), "FOR NO KEY UPDATE");
            self.link.query(Access::ByKey, &query, &selection.parameters, Format::Text, |fields| {
                locked.push(Key::of(&decode(table.key_columns(), fields)));
                Ok(())
            })?;
        }
        Ok(locked)
    }

    fn read_rows(
        &mut self,
        table: &Table,
        keys: &[&Key],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let table = self.readable(table)?;
        let selection = Selection::to_read(&mut self.link, &table, keys)?;
        let query = selection.query(&table, &column_list(&table.columns), "");
        let visit = |fields: Fields<'_>| visit(decode(&table.columns, fields));
        Ok(self.link.query(Access::ByKey, &query, &selection.parameters, Format::Text, visit)?)
    }

    fn scan_rows(&mut self, table: &Table, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        let table = self.readable(table)?;
        let query = format!("SELECT {} FROM {} t", column_list(&table.columns), table.relation.own_rows());
        let visit = |fields: Fields<'_>| visit(decode(&table.columns, fields));
        Ok(self.link.query(Access::Free, &query, &[], Format::Text, visit)?)
    }

    fn delete_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let table = self.mapped(table)?;
        let selection = Selection::new(&mut self.link, &table, keys)?;
        Ok(self.link.change(&selection.deletion(&table), &selection.parameters)?)
    }

    fn write_rows(&mut self, table: &Table, write: Write, rows: &[&Row]) -> Result<Vec<Refusal>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let table = self.mapped(table)?;
        let refusals = write::write(&mut self.link, &table, write, rows)?;
        let is_written =
            |index: &usize| refusals.binary_search_by_key(index, |refusal| refusal.index).is_err();
        let written: Vec<&Row> = (0..rows.len()).filter(is_written).map(|index| rows[index]).collect();
        self.advance_sequences(&table, write, &written)?;
        Ok(refusals)
    }

    fn references(&mut self, table: &Table) -> Result<References> {
        Ok(self.constraints(table)?.references())
    }

    fn find_violations(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Refusal>> {
        let (constraints, table) = (self.constraints(table)?, self.mapped(table)?);
        constraints.find_violations(&mut self.link, &table, keys)
    }

    fn find_orphaning(&mut self, table: &Table, former_rows: &[&Row]) -> Result<Vec<Refusal>> {
        let (constraints, table) = (self.constraints(table)?, self.mapped(table)?);
        constraints.find_orphaning(&mut self.link, &table, former_rows)
    }
}
