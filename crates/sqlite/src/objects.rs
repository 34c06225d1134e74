//! The tables that Rowcast keeps in the database.

use rowcast_model::{Error, quote_identifier};

use crate::database::Database;
use crate::failure::{Failure, Outcome};
use crate::journal::VALUES_PER_ROW;
use crate::{schema, triggers};

const FORMAT: i64 = 1;
const TABLES: [&str; 4] = ["rowcast_journal", "rowcast_layouts", "rowcast_readers", "rowcast_meta"];

pub fn is_our_table(name: &str) -> bool {
    TABLES.iter().any(|table| table.eq_ignore_ascii_case(name))
}

fn present_tables(database: &Database) -> Outcome<Vec<String>> {
    let sql = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND name LIKE 'rowcast%'";
    let mut names: Vec<String> = database.list(sql, [], |row| row.get(0))?;
    names.retain(|name| is_our_table(name));
    Ok(names)
}

/// The random id given to this database when the tables were made, or `None` if they are not there.
pub fn installation(database: &Database) -> Outcome<Option<String>> {
    let present = present_tables(database)?;
    if present.is_empty() {
        return Ok(None);
    }
    check_format(database)?;
    if present.len() < TABLES.len() {
        return Err(Failure::damaged("one of them is gone"));
    }
    let id = database.find("SELECT database_id FROM main.rowcast_meta", [])?;
    id.map(Some).ok_or_else(|| Failure::damaged("rowcast_meta is empty"))
}

fn check_format(database: &Database) -> Outcome<()> {
    let sql = "SELECT format FROM main.rowcast_meta";
    match if database.can_compile(sql) { database.find::<i64>(sql, [])? } else { None } {
        Some(format) if format > FORMAT => Err(Error::failed(format!(
            "a newer Rowcast set up {}: its journal has format {format}, and this version reads {FORMAT}",
            database.path.display()
        ))
        .with_fix("upgrade Rowcast")
        .into()),
        _ => Ok(()),
    }
}

/// Makes the tables unless they are there, and returns the database's id.
pub fn install(database: &Database) -> Outcome<String> {
    if let Some(id) = installation(database)? {
        return Ok(id);
    }
    // The journal has no types, so values keep theirs; and no constraints, as the application's
    // `OR IGNORE` or `OR REPLACE` would decide what a conflict inside our triggers does.
    let values: Vec<_> = (0..VALUES_PER_ROW).map(|index| format!("c{index}")).collect();
    let id = format!("{:032x}", fastrand::u128(..));
    database.execute_batch(&format!(
        "CREATE TABLE main.rowcast_meta(format INTEGER, database_id TEXT);
         CREATE TABLE main.rowcast_readers(id TEXT, acked INTEGER, expires REAL, filter TEXT);
         CREATE TABLE main.rowcast_layouts(id INTEGER PRIMARY KEY, retired_at INTEGER, layout TEXT);
         CREATE TABLE main.rowcast_journal(id INTEGER PRIMARY KEY, at, layout, op, rid, {});
         INSERT INTO main.rowcast_meta VALUES ({FORMAT}, '{id}');",
        values.join(", ")
    ))?;
    Ok(id)
}

/// Drops our triggers and tables, and says what they were.
pub fn remove(database: &Database) -> Outcome<Vec<String>> {
    check_format(database)?;
    let mut trigger_count = 0;
    for trigger in schema::stored_triggers(database)? {
        if triggers::layout_of(&trigger.name).is_some() {
            drop_trigger(database, &trigger.name)?;
            trigger_count += 1;
        }
    }
    let mut removed = Vec::from_iter((trigger_count > 0).then(|| format!("{trigger_count} triggers")));
    for table in present_tables(database)? {
        database.execute_batch(&format!("DROP TABLE main.{}", quote_identifier(&table)))?;
        removed.push(format!("the table {table}"));
    }
    Ok(removed)
}

pub fn drop_trigger(database: &Database, name: &str) -> Outcome<()> {
    Ok(database.execute_batch(&format!("DROP TRIGGER main.{}", quote_identifier(name)))?)
}
