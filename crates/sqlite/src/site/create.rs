//! Makes the tables that a joining site lacks.

use rowcast_capture::Finding;
use rowcast_model::quote_identifier;
use rowcast_sites::{ColumnType, ForeignKey, Table, TableShape};

use super::describe::Native;
use super::{ENGINE, objects, refuse, surrogate};
use crate::database::Database;
use crate::failure::{Outcome, message_of};
use crate::schema::joined;
use crate::writing::types;

pub fn tables(database: &Database, tables: &[&Table]) -> Outcome<Vec<Finding>> {
    let mut findings = Vec::new();
    for table in tables {
        if objects::exists(database, table.name())? {
            continue;
        }
        let mut left_out = Vec::new();
        let has_parent = |key: &ForeignKey| {
            Ok(tables.iter().any(|table| table.name() == key.parent)
                || objects::exists(database, &key.parent)?)
        };
        if table.shape.engine == ENGINE {
            copy(database, &table.shape, &mut left_out)?;
        } else {
            translate(database, table, tables, has_parent, &mut left_out)?;
        }
        if table.has_surrogate {
            surrogate::create_index(database, table.name())?;
        }
        findings.extend(left_out.into_iter().map(|what| {
            Finding::warning(format!("the table {:?} was made without {what}", table.name()))
                .with_fix("add it by hand if this site needs it")
        }));
    }
    Ok(findings)
}

fn copy(database: &Database, shape: &TableShape, left_out: &mut Vec<String>) -> Outcome<()> {
    let native: Native = serde_json::from_value(shape.native.clone())?;
    create(database, shape, &native.table)?;
    for index in &native.indexes {
        if let Err(error) = database.execute(index, []) {
            left_out.push(format!("the index of `{index}` ({})", message_of(&error)));
        }
    }
    left_out.extend(native.triggers.iter().map(|name| format!("the trigger {name:?}")));
    Ok(())
}

fn create(database: &Database, shape: &TableShape, sql: &str) -> Outcome<()> {
    match database.prepare(sql) {
        Ok(mut statement) => Ok(statement.execute([]).map(drop)?),
        Err(error) => refuse(
            format!("cannot make the table {:?}: {}", shape.name, message_of(&error)),
            "make it by hand, with the same columns and primary key, and try again",
        ),
    }
}

fn translate(
    database: &Database,
    table: &Table,
    all_tables: &[&Table],
    has_parent: impl Fn(&ForeignKey) -> Outcome<bool>,
    left_out: &mut Vec<String>,
) -> Outcome<()> {
    let shape = &table.shape;
    left_out.extend(shape.not_portable.iter().cloned());
    let mut parts = Vec::from_iter((0..shape.columns.len()).map(|place| column(table, place, left_out)));
    if !table.has_surrogate && !has_counter(table) && !shape.key.is_empty() {
        let key = shape.key.iter().filter_map(|&place| shape.columns.get(place)).map(|column| &column.name);
        parts.push(format!("PRIMARY KEY ({})", quoted(key)));
    }
    for key in &shape.foreign_keys {
        if has_parent(key)? {
            parts.push(foreign_key(key));
        } else {
            left_out.push(format!("its foreign key to {:?}, which this site does not have", key.parent));
        }
    }
    let name = quote_identifier(&shape.name);
    create(database, shape, &format!("CREATE TABLE {name} (\n    {}\n)", parts.join(",\n    ")))?;
    for index in shape.indexes.iter().filter(|index| !objects::is_own_name(&index.name)) {
        // Names that were in different schemas, or in different letter case, meet here.
        let mut free = index.name.clone();
        while objects::exists(database, &free)?
            || all_tables.iter().any(|t| t.name().eq_ignore_ascii_case(&free))
        {
            free.push('_');
        }
        let unique = if index.is_unique { "UNIQUE " } else { "" };
        let sql = format!(
            "CREATE {unique}INDEX {} ON {name} ({})",
            quote_identifier(&free),
            quoted(&index.columns)
        );
        if let Err(error) = database.execute(&sql, []) {
            left_out.push(format!("the index {:?} ({})", index.name, message_of(&error)));
        }
    }
    Ok(())
}

fn has_counter(table: &Table) -> bool {
    let shape = &table.shape;
    let is_integer =
        |&key: &usize| shape.columns.get(key).is_some_and(|c| matches!(c.kind, ColumnType::Integer { .. }));
    shape.has_generated_key && shape.key.len() == 1 && shape.key.iter().all(is_integer)
}

fn column(table: &Table, place: usize, left_out: &mut Vec<String>) -> String {
    let column = &table.shape.columns[place];
    let mut sql = format!("{} {}", quote_identifier(&column.name), types::declare(column.kind));
    let is_in_key = table.shape.key.contains(&place);
    if is_in_key && table.has_surrogate {
        return sql;
    } else if is_in_key && has_counter(table) {
        // A plain rowid gives out the key of a deleted row again.
        return sql + " PRIMARY KEY AUTOINCREMENT";
    }
    if is_in_key || !column.is_nullable {
        sql += " NOT NULL";
    }
    match column.default.as_ref().map(|default| types::default_sql(default, column.kind)) {
        Some(Some(default)) => sql += &format!(" DEFAULT {default}"),
        Some(None) => left_out.push(format!("the default of the column {:?}", column.name)),
        None => {}
    }
    sql
}

fn foreign_key(key: &ForeignKey) -> String {
    format!(
        "FOREIGN KEY ({}) REFERENCES {} ({}) ON DELETE {} ON UPDATE {}{}",
        quoted(&key.columns),
        quote_identifier(&key.parent),
        quoted(&key.parent_columns),
        key.on_delete.sql(),
        key.on_update.sql(),
        if key.is_deferred { " DEFERRABLE INITIALLY DEFERRED" } else { "" }
    )
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    joined(names.into_iter().map(|name| quote_identifier(name)))
}
