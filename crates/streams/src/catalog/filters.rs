use rowcast_model::sql::{Argument, Sql, SqlRow};
use rowcast_model::{Error, ErrorKind, Result, Scn, TableName, UnitId};

use super::Catalog;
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
        self.write(|sql| {
            let filter = apply(sql, record.id as i64, record.filter, change, at)?;
            self.update(sql, StreamRecord { filter, ..record.clone() })
        })
    }

    /// When the table passes: by its name, by its schema, or because there is no filter.
    pub fn spans(&self, stream: u64, name: &TableName) -> Result<Vec<Span>> {
        let select = "SELECT from_unit, until_unit FROM filter_spans
                      WHERE stream_id = ?1 AND schema_name IN (?2, '') AND table_name IN (?3, '')";
        let rows = self.read(|sql| {
            sql.query(select, &[(stream as i64).into(), (&name.schema).into(), (&name.table).into()])
        })?;
        rows.iter()
            .map(|row| Ok(Span { from: unit(row.bytes(0)?), until: row.optional_bytes(1)?.map(unit) }))
            .collect()
    }

    pub fn filter_entries(
        &self,
        stream: u64,
        after: Option<&FilterEntry>,
        limit: usize,
    ) -> Result<Vec<FilterEntry>> {
        let select = "SELECT schema_name, nullif(table_name, '') FROM filter_spans
                      WHERE stream_id = ?1 AND (schema_name, table_name) > (?2, ?3) AND until_unit IS NULL
                      ORDER BY schema_name, table_name LIMIT ?4";
        let ((schema, table), limit) =
            (after.map(key).unwrap_or_default(), i64::try_from(limit).unwrap_or(i64::MAX));
        let rows = self.read(|sql| {
            sql.query(select, &[(stream as i64).into(), schema.into(), table.into(), limit.into()])
        })?;
        rows.iter().map(|row| Ok(FilterEntry { schema: row.get(0)?, table: row.optional(1)? })).collect()
    }
}

/// Gives the stream `to` all the spans that the stream `from` has in another catalog.
pub(crate) fn copy_filter(source: &Catalog, from: u64, sql: &mut dyn Sql, to: i64) -> Result<()> {
    type Stored = (String, String, [u8; 12], Option<[u8; 12]>);
    let select = "SELECT schema_name, table_name, from_unit, until_unit FROM filter_spans
                  WHERE stream_id = ?1 AND (schema_name, table_name, from_unit) > (?2, ?3, ?4)
                  ORDER BY schema_name, table_name, from_unit LIMIT 1000";
    let mut last = (String::new(), String::new(), Vec::new());
    loop {
        let after = [(from as i64).into(), (&last.0).into(), (&last.1).into(), Argument::Bytes(&last.2)];
        let parse = |row: &SqlRow| Ok((row.get(0)?, row.get(1)?, row.bytes(2)?, row.optional_bytes(3)?));
        let spans: Vec<Stored> =
            source.read(|sql| sql.query(select, &after))?.iter().map(parse).collect::<Result<_>>()?;
        let Some((schema, table, from, _)) = spans.last().cloned() else { return Ok(()) };
        let values = spans.iter().flat_map(|(schema, table, from, until)| {
            [
                schema.into(),
                table.into(),
                Argument::Bytes(from),
                until.as_ref().map(|until| Argument::Bytes(until)).into(),
            ]
        });
        let row =
            |at: usize| format!("({to}, ?{}, ?{}, ?{}, ?{})", 4 * at + 1, 4 * at + 2, 4 * at + 3, 4 * at + 4);
        let rows = Vec::from_iter((0..spans.len()).map(row)).join(", ");
        sql.execute(&format!("INSERT INTO filter_spans VALUES {rows}"), &Vec::from_iter(values))?;
        last = (schema, table, from.into());
    }
}

fn apply(
    sql: &mut dyn Sql,
    stream: i64,
    before: FilterSummary,
    change: FilterChange<'_>,
    at: UnitId,
) -> Result<FilterSummary> {
    let (mut tables, mut schemas) = match before {
        FilterSummary::Listed { tables, schemas } => (tables, schemas),
        FilterSummary::All if matches!(change, FilterChange::Add(_)) => {
            close(sql, stream, ("", ""), at)?;
            (0, 0)
        }
        FilterSummary::All => return Ok(before),
    };
    match change {
        FilterChange::Add(entries) => {
            for entry in entries {
                let count = if entry.table.is_some() { &mut tables } else { &mut schemas };
                *count += open(sql, stream, key(entry), at)?;
            }
        }
        FilterChange::Remove(entries) => {
            for entry in entries {
                let count = if entry.table.is_some() { &mut tables } else { &mut schemas };
                *count = count.saturating_sub(close(sql, stream, key(entry), at)?);
            }
        }
        FilterChange::PassEverything => {
            let (values, open) =
                (&[stream.into(), Argument::Bytes(&bytes(at))], "stream_id = ?1 AND until_unit IS NULL");
            sql.execute(&format!("DELETE FROM filter_spans WHERE {open} AND from_unit >= ?2"), values)?;
            sql.execute(&format!("UPDATE filter_spans SET until_unit = ?2 WHERE {open}"), values)?;
            open_everything(sql, stream, at)?;
            return Ok(FilterSummary::All);
        }
    }
    if tables > MAX_TABLES || schemas > MAX_SCHEMAS {
        let cause = format!(
            "the filter would have {tables} tables and {schemas} schemas, and its limits are {MAX_TABLES} and {MAX_SCHEMAS}"
        );
        let fix = "list schemas in place of their tables, or share them between two streams";
        return Err(Error::new(ErrorKind::Limit, cause).with_fix(fix));
    }
    Ok(FilterSummary::Listed { tables, schemas })
}

/// Returns 1 if the entry is new.
fn open(sql: &mut dyn Sql, stream: i64, entry: (&str, &str), at: UnitId) -> Result<u64> {
    let insert = format!(
        "INSERT INTO filter_spans SELECT ?1, ?2, ?3, ?4, NULL WHERE NOT EXISTS (SELECT 1 FROM filter_spans WHERE {OPEN_SPAN})"
    );
    count(sql, &insert, stream, entry, at)
}

/// Returns 1 if the entry was there. A span that would be empty is removed.
fn close(sql: &mut dyn Sql, stream: i64, entry: (&str, &str), at: UnitId) -> Result<u64> {
    let removed = count(
        sql,
        &format!("DELETE FROM filter_spans WHERE {OPEN_SPAN} AND from_unit >= ?4"),
        stream,
        entry,
        at,
    )?;
    Ok(removed
        + count(
            sql,
            &format!("UPDATE filter_spans SET until_unit = ?4 WHERE {OPEN_SPAN}"),
            stream,
            entry,
            at,
        )?)
}

/// Runs a statement on one entry, and counts the rows that it changes.
fn count(
    sql: &mut dyn Sql,
    statement: &str,
    stream: i64,
    (schema, table): (&str, &str),
    at: UnitId,
) -> Result<u64> {
    let values = [stream.into(), schema.into(), table.into(), Argument::Bytes(&bytes(at))];
    Ok(sql.query(&format!("{statement} RETURNING 1"), &values)?.len() as u64)
}

pub(super) fn open_everything(sql: &mut dyn Sql, stream: i64, at: UnitId) -> Result<()> {
    open(sql, stream, ("", ""), at).map(drop)
}

pub(super) fn forget_history(sql: &mut dyn Sql, stream: i64) -> Result<()> {
    sql.execute(
        "DELETE FROM filter_spans WHERE stream_id = ?1 AND until_unit IS NOT NULL",
        &[stream.into()],
    )?;
    sql.execute(
        "UPDATE filter_spans SET from_unit = ?2 WHERE stream_id = ?1 AND from_unit > ?2",
        &[stream.into(), Argument::Bytes(&bytes(UnitId::default()))],
    )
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
