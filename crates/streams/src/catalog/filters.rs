use rowcast_model::{Error, ErrorKind, Result, Scn, TableName, UnitId};
use rusqlite::Connection;

use super::{Catalog, Failure, Outcome, streams};
use crate::filter::Span;
use crate::stream::StreamRecord;
use crate::{FilterEntry, FilterSummary};

const MAX_TABLES: u64 = 1_000_000;
const MAX_SCHEMAS: u64 = 10_000;
const OPEN_SPAN: &str = "stream_id = ?1 AND schema_name = ?2 AND table_name = ?3 AND until_unit IS NULL";

#[derive(Clone, Copy)]
pub(crate) enum FilterChange<'a> {
    Add(&'a [FilterEntry]),
    Remove(&'a [FilterEntry]),
    PassEverything,
}

impl Catalog {
    /// Makes a change that holds for the units after `at`, and returns the stream's new record. A span
    /// outlives its part of the log, as a snapshot that began in it is judged by it to the end.
    pub fn change_filter(
        &self,
        record: &StreamRecord,
        change: FilterChange<'_>,
        at: UnitId,
    ) -> Result<StreamRecord> {
        self.write(|connection| {
            let filter = apply(connection, record.id as i64, record.filter, change, at)?;
            let record = StreamRecord { filter, ..record.clone() };
            streams::update(connection, &record)?;
            Ok(record)
        })
    }

    /// When the table passes: by its name, by its schema, or because there is no filter.
    pub fn spans(&self, stream: u64, name: &TableName) -> Result<Vec<Span>> {
        self.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT from_unit, until_unit FROM filter_spans WHERE stream_id = ?1 AND schema_name = ?2 AND table_name = ?3",
            )?;
            let mut spans = Vec::new();
            for (schema, table) in [(&*name.schema, &*name.table), (&name.schema, ""), ("", "")] {
                let mut rows = query.query((stream as i64, schema, table))?;
                while let Some(row) = rows.next()? {
                    spans.push(Span { from: unit(row.get(0)?), until: row.get::<_, Option<_>>(1)?.map(unit) });
                }
            }
            Ok(spans)
        })
    }

    pub fn filter_entries(
        &self,
        stream: u64,
        after: Option<&FilterEntry>,
        limit: usize,
    ) -> Result<Vec<FilterEntry>> {
        self.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT schema_name, nullif(table_name, '') FROM filter_spans
                 WHERE stream_id = ?1 AND (schema_name, table_name) > (?2, ?3) AND until_unit IS NULL
                 ORDER BY schema_name, table_name LIMIT ?4",
            )?;
            let (schema, table) = after.map(key).unwrap_or_default();
            let values = (stream as i64, schema, table, i64::try_from(limit).unwrap_or(i64::MAX));
            let entries =
                query.query_map(values, |row| Ok(FilterEntry { schema: row.get(0)?, table: row.get(1)? }))?;
            Ok(entries.collect::<Result<_, _>>()?)
        })
    }
}

fn apply(
    connection: &Connection,
    stream: i64,
    before: FilterSummary,
    change: FilterChange<'_>,
    at: UnitId,
) -> Outcome<FilterSummary> {
    let (mut tables, mut schemas) = match before {
        FilterSummary::Listed { tables, schemas } => (tables, schemas),
        FilterSummary::All if matches!(change, FilterChange::Add(_)) => {
            close(connection, stream, ("", ""), at)?;
            (0, 0)
        }
        FilterSummary::All => return Ok(before),
    };
    match change {
        FilterChange::Add(entries) => {
            for entry in entries {
                let count = if entry.table.is_some() { &mut tables } else { &mut schemas };
                *count += open(connection, stream, key(entry), at)?;
            }
        }
        FilterChange::Remove(entries) => {
            for entry in entries {
                let count = if entry.table.is_some() { &mut tables } else { &mut schemas };
                *count = count.saturating_sub(close(connection, stream, key(entry), at)?);
            }
        }
        FilterChange::PassEverything => {
            let (values, open) = ((stream, bytes(at)), "stream_id = ?1 AND until_unit IS NULL");
            connection
                .execute(&format!("DELETE FROM filter_spans WHERE {open} AND from_unit >= ?2"), values)?;
            connection.execute(&format!("UPDATE filter_spans SET until_unit = ?2 WHERE {open}"), values)?;
            open_everything(connection, stream, at)?;
            return Ok(FilterSummary::All);
        }
    }
    if tables > MAX_TABLES || schemas > MAX_SCHEMAS {
        let cause = format!(
            "the filter would have {tables} tables and {schemas} schemas, and its limits are {MAX_TABLES} and {MAX_SCHEMAS}"
        );
        let fix = "list schemas in place of their tables, or share them between two streams";
        return Err(Failure::Refused(Error::new(ErrorKind::Limit, cause).with_fix(fix)));
    }
    Ok(FilterSummary::Listed { tables, schemas })
}

/// Returns 1 if the entry is new.
fn open(connection: &Connection, stream: i64, (schema, table): (&str, &str), at: UnitId) -> Outcome<u64> {
    if connection
        .prepare_cached(&format!("SELECT 1 FROM filter_spans WHERE {OPEN_SPAN}"))?
        .exists((stream, schema, table))?
    {
        return Ok(0);
    }
    let mut insert = connection.prepare_cached("INSERT INTO filter_spans VALUES (?1, ?2, ?3, ?4, NULL)")?;
    Ok(insert.execute((stream, schema, table, bytes(at)))? as u64)
}

/// Returns 1 if the entry was there. A span that would be empty is removed.
fn close(connection: &Connection, stream: i64, (schema, table): (&str, &str), at: UnitId) -> Outcome<u64> {
    let run = |sql: String| connection.prepare_cached(&sql)?.execute((stream, schema, table, bytes(at)));
    let removed = run(format!("DELETE FROM filter_spans WHERE {OPEN_SPAN} AND from_unit >= ?4"))?;
    Ok((removed + run(format!("UPDATE filter_spans SET until_unit = ?4 WHERE {OPEN_SPAN}"))?) as u64)
}

pub(super) fn open_everything(connection: &Connection, stream: i64, at: UnitId) -> Outcome<()> {
    open(connection, stream, ("", ""), at).map(drop)
}

pub(super) fn forget_history(connection: &Connection, stream: i64) -> Outcome<()> {
    connection
        .execute("DELETE FROM filter_spans WHERE stream_id = ?1 AND until_unit IS NOT NULL", [stream])?;
    connection.execute(
        "UPDATE filter_spans SET from_unit = ?2 WHERE stream_id = ?1 AND from_unit > ?2",
        (stream, bytes(UnitId::default())),
    )?;
    Ok(())
}

fn key(entry: &FilterEntry) -> (&str, &str) {
    (&entry.schema, entry.table.as_deref().unwrap_or_default())
}

fn bytes(unit: UnitId) -> [u8; 12] {
    let [_, _, _, _, bytes @ ..] = (u128::from(unit.scn.0) << 32 | u128::from(unit.step)).to_be_bytes();
    bytes
}

fn unit(bytes: [u8; 12]) -> UnitId {
    let number = bytes.into_iter().fold(0, |number: u128, byte| number << 8 | u128::from(byte));
    UnitId { scn: Scn((number >> 32) as u64), step: number as u32 }
}
