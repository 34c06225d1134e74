//! The table of every sink's position and notes.

use rowcast_apply::{BOOKS, check_format};
use rowcast_model::{Error, Result, TableName};

use crate::site::link::Link;
use crate::wire::error::INSUFFICIENT_PRIVILEGE;
use crate::wire::{Connection, literal};

/// The entry that holds the position. Notes count from 0.
pub const POSITION: i64 = -1;
/// Another sink made the table at the same moment.
const MADE_MEANWHILE: [&str; 3] = ["23505", "42P07", "42710"];

/// A sink keeps to the table that it has used, even if its role's default schema has changed since.
pub fn find_or_make(link: &mut Link, sink: &str) -> Result<TableName> {
    let schemas: Vec<String> = link.all(&format!(
        "SELECT to_json(nspname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         WHERE relname = '{BOOKS}' AND relkind = 'r' AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')"
    ))?;
    for books in schemas.iter().map(|schema| TableName::new(schema, BOOKS)) {
        let query =
            format!("SELECT to_json(EXISTS (SELECT FROM {} WHERE sink = {}))", books.quoted(), literal(sink));
        if link.one(&query)? {
            return Ok(books);
        }
    }
    let books = TableName::new(&link.facts.schema, BOOKS);
    if schemas.contains(&books.schema) {
        return Ok(books);
    }
    let made = link.execute(&format!(
        "CREATE TABLE {books} (sink text, entry int8, format int NOT NULL, value text, PRIMARY KEY (sink, entry));
         COMMENT ON TABLE {books} IS 'Kept by Rowcast: how far each sink has got'",
        books = books.quoted()
    ));
    match made {
        Err(failure) if failure.is(&[INSUFFICIENT_PRIVILEGE]) => Err(failure
            .error
            .during(format_args!("cannot make {books}, which keeps the sink's position"))
            .with_fix(
                "give the role CREATE on that schema, or a search_path that begins with one of its own",
            )),
        Err(failure) if !failure.is(&MADE_MEANWHILE) => Err(failure.into()),
        _ => Ok(books),
    }
}

/// Ends the sink's earlier session, which a frozen instance may have left in the middle of a transaction.
pub fn displace_others(link: &mut Link, sink: &str) -> Result<()> {
    let key = format!("hashtextextended({}, 0)", literal(sink));
    Ok(link.execute(&format!(
        "SELECT pg_terminate_backend(pid) FROM pg_locks
         WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) = {key}
           AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
         SELECT pg_advisory_lock({key})"
    ))?)
}

pub fn begin(link: &mut Link, books: &TableName, sink: &str) -> Result<Option<String>> {
    let (format, position): (i64, Option<String>) = link.one(&format!(
        "BEGIN; INSERT INTO {books} VALUES ({sink}, {POSITION}, {}, NULL) ON CONFLICT DO NOTHING;
         SELECT json_build_array(format, value) FROM {books} WHERE sink = {sink} AND entry = {POSITION} FOR UPDATE",
        check_format(None)?,
        books = books.quoted(),
        sink = literal(sink)
    ))?;
    check_format(Some(format))?;
    Ok(position)
}

pub fn notes(link: &mut Link, books: &TableName, sink: &str) -> Result<Vec<String>> {
    let (books, sink) = (books.quoted(), literal(sink));
    Ok(link.all(&format!(
        "SELECT to_json(value) FROM {books} WHERE sink = {sink} AND entry >= 0 ORDER BY entry"
    ))?)
}

pub fn set(books: &TableName, sink: &str, entry: i64, value: &str) -> Result<String> {
    Ok(format!(
        "INSERT INTO {} VALUES ({}, {entry}, {}, {}) ON CONFLICT (sink, entry) DO UPDATE SET value = excluded.value",
        books.quoted(),
        literal(sink),
        check_format(None)?,
        literal(value)
    ))
}

pub fn forget(link: &mut Link, books: &TableName, sink: &str) -> Result<()> {
    Ok(link.execute(&format!("DELETE FROM {} WHERE sink = {}", books.quoted(), literal(sink)))?)
}

/// Drops the tables of all sinks, and says what they were.
pub fn uninstall(sql: &mut Connection) -> Result<Vec<String>> {
    let tables: Vec<String> = sql.all(&format!(
        "SELECT to_json(oid::regclass::text) FROM pg_class WHERE starts_with(relname, '{BOOKS}') AND relkind = 'r' ORDER BY relname"
    ))?;
    if !tables.is_empty() {
        let statement = format!("SET LOCAL lock_timeout = '10s'; DROP TABLE {}", tables.join(", "));
        sql.execute(&statement).map_err(|failure| {
            Error::from(failure)
                .during("cannot drop the tables of sinks")
                .with_fix("stop the sinks that write here, and connect as the role that they used")
        })?;
    }
    Ok(tables.iter().map(|table| format!("the table {table}")).collect())
}
