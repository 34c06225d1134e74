//! Reads and writes the application's rows.

use std::borrow::Cow;
use std::sync::Arc;

use rowcast_model::Result;
use rowcast_sites::engine::{References, Refusal, Rows, Write};
use rowcast_sites::{Key, Row, Table, Value};
use rusqlite::{CachedStatement, ErrorCode, OptionalExtension, params_from_iter};

use super::mapping::{Mapping, parameter};
use super::{SqliteSite, references, refuse};
use crate::database::Database;
use crate::failure::{Outcome, is_duplicate, message_of};
use crate::schema::joined;
use crate::writing::affinity::{bound, value_of};

const MOST_CHARS_QUOTED: usize = 60;

impl SqliteSite {
    pub(super) fn mapping(&mut self, table: &Table) -> Outcome<Arc<Mapping>> {
        self.catalog.mapping(&self.database, table)
    }

    fn mapping_to_write(&mut self, table: &Table) -> Outcome<Arc<Mapping>> {
        let mapping = self.mapping(table)?;
        self.mirrors.prepare(&self.database, mapping.local.name())?;
        Ok(mapping)
    }
}

impl Rows for SqliteSite {
    fn lock_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Key>> {
        self.explained(|site| {
            let (mapping, mut found) = (site.mapping(table)?, Vec::new());
            let columns = joined(mapping.key_columns().map(|column| column.quoted.clone()));
            look_up(site.row_source(), &mapping, &columns, keys, |row| {
                let stored: rusqlite::Result<Vec<_>> =
                    (0..mapping.key.len()).map(|place| row.get_ref(place).map(value_of)).collect();
                found.push(mapping.key_of_stored(stored?));
                Ok(())
            })?;
            Ok(found)
        })
    }

    fn read_rows(
        &mut self,
        table: &Table,
        keys: &[&Key],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        self.explained(|site| {
            let mapping = site.mapping(table)?;
            let columns = mapping.column_list();
            look_up(site.row_source(), &mapping, &columns, keys, |row| Ok(visit(mapping.read_row(row)?)?))
        })
    }

    fn scan_rows(&mut self, table: &Table, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.explained(|site| {
            let mapping = site.mapping(table)?;
            check_null_keys(site.row_source(), &mapping)?;
            let sql = format!("SELECT {} FROM {}", mapping.column_list(), mapping.aliased());
            let mut statement = site.row_source().prepare(&sql)?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                visit(mapping.read_row(row)?)?;
            }
            Ok(())
        })
    }

    fn delete_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<()> {
        self.explained(|site| {
            let mapping = site.mapping_to_write(table)?;
            let sql = format!("DELETE FROM {} WHERE {}", mapping.aliased(), mapping.has_key(parameter));
            let mut delete = prepare_write(&site.database, &mapping, &sql)?;
            for key in keys {
                if let Some(stored) = mapping.stored_key(key)? {
                    delete.execute(params_from_iter(stored.iter().map(bound)))?;
                }
            }
            Ok(())
        })
    }

    fn write_rows(&mut self, table: &Table, write: Write, rows: &[&Row]) -> Result<Vec<Refusal>> {
        self.explained(|site| {
            let mapping = site.mapping_to_write(table)?;
            let (database, mut refusals) = (&site.database, Vec::new());
            let on_conflict = site.mirrors.conflict_clause(mapping.local.name(), &mapping.definition.sql);
            let sql = write_sql(&mapping, write, on_conflict);
            let mut statement = prepare_write(database, &mapping, &sql)?;
            for (index, row) in rows.iter().enumerate() {
                let refusal = match stored_row(&mapping, row) {
                    Ok(stored) => write_one(database, &mapping, write, &mut statement, &stored)?,
                    Err(reason) => Some((false, reason)),
                };
                refusals.extend(refusal.map(|(is_duplicate, reason)| Refusal {
                    index,
                    is_duplicate,
                    reason,
                }));
            }
            Ok(refusals)
        })
    }

    fn references(&mut self, table: &Table) -> Result<References> {
        self.explained(|site| {
            let (mapping, tables) = (site.mapping(table)?, site.catalog.tables(&site.database)?);
            Ok(references::of(&tables, &mapping.local))
        })
    }

    fn find_violations(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Refusal>> {
        self.explained(|site| {
            let (mapping, tables) = (site.mapping(table)?, site.catalog.tables(&site.database)?);
            references::find_violations(&site.database, &tables, &mapping, keys)
        })
    }

    fn find_orphaning(&mut self, table: &Table, former_rows: &[&Row]) -> Result<Vec<Refusal>> {
        self.explained(|site| {
            let (mapping, tables) = (site.mapping(table)?, site.catalog.tables(&site.database)?);
            references::find_orphaning(&site.database, &tables, &mapping, former_rows)
        })
    }
}

fn look_up(
    database: &Database,
    mapping: &Mapping,
    columns: &str,
    keys: &[&Key],
    mut visit: impl FnMut(&rusqlite::Row) -> Outcome<()>,
) -> Outcome<()> {
    let sql = format!("SELECT {columns} FROM {} WHERE {}", mapping.aliased(), mapping.has_key(parameter));
    let mut statement = database.prepare_cached(&sql)?;
    for key in keys {
        let Some(stored) = mapping.stored_key(key)? else { continue };
        let mut rows = statement.query(params_from_iter(stored.iter().map(bound)))?;
        if let Some(row) = rows.next()? {
            visit(row)?;
            if rows.next()?.is_some() {
                return refuse_shared_key(mapping);
            }
        }
    }
    Ok(())
}

/// SQLite lets any number of rows have a key with NULL in it.
pub fn check_null_keys(database: &Database, mapping: &Mapping) -> Outcome<()> {
    let table = &mapping.definition;
    let nullable = table.key.iter().filter(|part| part.is_nullable);
    let has_null =
        Vec::from_iter(nullable.map(|part| format!("{} ISNULL", table.quoted_column(part.column))));
    if has_null.is_empty() {
        return Ok(());
    }
    let key = joined(mapping.key_columns().map(|column| column.quoted.clone()));
    let (from, has_null) = (mapping.aliased(), has_null.join(" OR "));
    let sql = format!("SELECT 1 FROM {from} WHERE {has_null} GROUP BY {key} HAVING count(*) > 1");
    if database.find::<i64>(&sql, [])?.is_some() { refuse_shared_key(mapping) } else { Ok(()) }
}

fn refuse_shared_key(mapping: &Mapping) -> Outcome<()> {
    let (table, key) = (mapping.local.name(), mapping.local.key_names().join(", "));
    refuse(
        format!(
            "several rows of the table {table:?} share one key ({key}), as SQLite allows where it holds NULL"
        ),
        "give each of those rows a key of its own, or delete them",
    )
}

fn prepare_write<'a>(database: &'a Database, mapping: &Mapping, sql: &str) -> Outcome<CachedStatement<'a>> {
    database.prepare_cached(sql).or_else(|error| {
        refuse(
            format!("cannot write to the table {:?}: {}", mapping.local.name(), message_of(&error)),
            "its constraints, indexes and full-text tables must need no function, collation or tokenizer that \
             only the application has",
        )
    })
}

/// The parameters are the row's values, in the plan's order.
fn write_sql(mapping: &Mapping, write: Write, on_conflict: &str) -> String {
    let places = 0..mapping.columns.len();
    if write == Write::Insert {
        let (table, columns) = (mapping.local.qualified_name(), mapping.column_list());
        return format!(
            "INSERT {on_conflict} INTO {table}({columns}) VALUES ({})",
            joined(places.map(parameter))
        );
    }
    let is_all_key = mapping.key.len() == mapping.columns.len();
    let settings = places
        .filter(|place| is_all_key || !mapping.key.contains(place))
        .map(|place| format!("{} = {}", mapping.columns[place].quoted, parameter(place)));
    let has_key = mapping.has_key(|part| parameter(mapping.key[part]));
    format!("UPDATE {on_conflict} {} SET {} WHERE {has_key}", mapping.aliased(), joined(settings))
}

/// The values to bind, or why the table cannot have them.
fn stored_row<'a>(mapping: &Mapping, row: &'a Row) -> Result<Vec<Cow<'a, Value>>, String> {
    if row.len() != mapping.columns.len() {
        return Err(format!("the row has {} values for {} columns", row.len(), mapping.columns.len()));
    }
    let mut values = Vec::with_capacity(row.len());
    for (place, (column, value)) in mapping.columns.iter().zip(row).enumerate() {
        let is_sound_key = |stored: &Value| match stored {
            Value::Integer(_) if mapping.local.has_rowid_key && stored == value => true,
            // A rowid would be made up in place of NULL.
            Value::Null => !mapping.local.has_rowid_key,
            _ => column.storage.read(stored.clone()) == *value,
        };
        match column.storage.store(value) {
            Some(stored) if !mapping.key.contains(&place) || is_sound_key(&stored) => values.push(stored),
            _ => {
                let shown: String = Key::of([value]).as_str().chars().take(MOST_CHARS_QUOTED).collect();
                let shown = if matches!(value, Value::Null) { "NULL" } else { shown.trim_start_matches('f') };
                return Err(format!("the column {} cannot hold {shown} exactly", column.quoted));
            }
        }
    }
    Ok(values)
}

/// Whether the row was refused as a duplicate, and the reason, if it was refused.
fn write_one(
    database: &Database,
    mapping: &Mapping,
    write: Write,
    statement: &mut CachedStatement,
    row: &[Cow<Value>],
) -> Outcome<Option<(bool, String)>> {
    let key = || mapping.key.iter().map(|&column| &*row[column]);
    // No constraint keeps these keys apart.
    if write == Write::Insert && (mapping.local.has_surrogate || key().any(|part| *part == Value::Null)) {
        let sql = format!("SELECT 1 FROM {} WHERE {}", mapping.aliased(), mapping.has_key(parameter));
        let mut find = database.prepare_cached(&sql)?;
        if find.query_row(params_from_iter(key().map(bound)), |_| Ok(())).optional()?.is_some() {
            return Ok(Some((true, "another row has the same key".into())));
        }
    }
    let error = match statement.execute(params_from_iter(row.iter().map(|value| bound(value)))) {
        Ok(0) => return Ok(Some((false, "no row has its key".into()))),
        Ok(_) => return Ok(None),
        Err(error) => error,
    };
    // `Unknown` is an expression of a check or an index that fails on this row.
    use ErrorCode::{ConstraintViolation, TooBig, TypeMismatch, Unknown};
    match error.sqlite_error().filter(|_| !database.is_autocommit()) {
        Some(cause) if matches!(cause.code, ConstraintViolation | TypeMismatch | TooBig | Unknown) => {
            Ok(Some((is_duplicate(&error), message_of(&error))))
        }
        _ => Err(error.into()),
    }
}
