//! Reads a table in the order of its key. The last key read is where the next piece starts.

use std::time::Instant;

use rowcast_capture::{Capture, SnapshotJob};
use rowcast_model::quote_identifier;
use rusqlite::params_from_iter;
use rusqlite::types::ValueRef;
use serde::{Deserialize, Serialize};

use crate::database::Database;
use crate::failure::Outcome;
use crate::layouts::Captured;
use crate::reading::SLICE;
use crate::schema::{Definition, KeyPart};
use crate::values::push_columns;

/// A part of a key, kept exactly.
#[derive(Serialize, Deserialize)]
enum KeyValue {
    Null,
    Integer(i64),
    RealBits(u64),
    Text(Vec<u8>),
    Blob(Vec<u8>),
}

impl KeyValue {
    fn new(value: ValueRef) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => Self::RealBits(number.to_bits()),
            ValueRef::Text(bytes) => Self::Text(bytes.to_vec()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.to_vec()),
        }
    }

    fn parameter(&self) -> ValueRef<'_> {
        match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::RealBits(bits) => ValueRef::Real(f64::from_bits(*bits)),
            Self::Text(bytes) => ValueRef::Text(bytes),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }
    }
}

pub fn take_piece(
    database: &Database,
    captured: &Captured,
    mut job: SnapshotJob,
    capture: &mut Capture,
) -> Outcome<()> {
    let (table, shape) = (captured.table(), &captured.shape);
    let started = Instant::now();
    let mut piece = capture.begin_piece(&job, shape)?;
    let after: Vec<KeyValue> = job.cursor.take().map(serde_json::from_value).transpose()?.unwrap_or_default();
    let last_row = job.rows.saturating_add(capture.settings.snapshot_piece_rows);
    'piece: for range in ranges(table, after.len()) {
        let mut query = database.prepare_cached(&range.sql)?;
        let mut rows =
            query.query(params_from_iter(after.iter().take(range.parameters).map(KeyValue::parameter)))?;
        while let Some(row) = rows.next()? {
            piece.read(shape, |values| push_columns(values, row, table.columns.len()))?;
            job.rows += 1;
            if range.is_resumable && (job.rows >= last_row || started.elapsed() >= SLICE) {
                let key = table.key_columns().map(|column| row.get_ref(column).map(KeyValue::new));
                job.cursor = Some(serde_json::to_value(key.collect::<Result<Vec<_>, _>>()?)?);
                break 'piece;
            }
        }
    }
    let estimated_rows = super::estimate_rows(database, table)?;
    database.end()?;
    Ok(capture.commit_piece(piece, job, shape, estimated_rows)?)
}

struct Range {
    sql: String,
    /// How many parts of the last key it takes.
    parameters: usize,
    is_resumable: bool,
}

/// The queries that give, one after the other, the rows past a key of `known_parts` parts (0: all rows).
/// Each is one seek in the key's index, whatever its mix of directions and collations.
fn ranges(table: &Definition, known_parts: usize) -> Vec<Range> {
    let select = format!("SELECT {} FROM main.{}", table.column_list(), table.quoted_name());
    let name = |part: &KeyPart| table.quoted_column(part.column);
    let collate = |part: &KeyPart| format!("COLLATE {}", quote_identifier(&part.collation));
    let nulls = table.key.iter().filter(|part| part.is_nullable);
    let has_null = Vec::from_iter(nulls.map(|part| format!("{} IS NULL", name(part)))).join(" OR ");
    let range = |parameters: usize| {
        let bounds = table.key.iter().take(parameters).enumerate().map(|(place, part)| {
            let past = if part.is_descending { "<" } else { ">" };
            let operator = if place + 1 < parameters { "=" } else { past };
            format!("{} {operator} ?{} {}", name(part), place + 1, collate(part))
        });
        let has_no_null = if has_null.is_empty() { "1".into() } else { format!("NOT ({has_null})") };
        let condition = Vec::from_iter(bounds.chain([has_no_null])).join(" AND ");
        let order = table.key.iter().skip(parameters.saturating_sub(1)).map(|part| {
            format!("{} {} {}", name(part), collate(part), if part.is_descending { "DESC" } else { "ASC" })
        });
        let sql = format!("{select} WHERE {condition} ORDER BY {}", Vec::from_iter(order).join(", "));
        Range { sql, parameters, is_resumable: true }
    };
    if known_parts > 0 {
        return (1..=known_parts.min(table.key.len())).rev().map(range).collect();
    }
    // Rows with NULL in the key have no place to resume from, so the first piece takes them all.
    let null_keys = Range { sql: format!("{select} WHERE {has_null}"), parameters: 0, is_resumable: false };
    (!has_null.is_empty()).then_some(null_keys).into_iter().chain([range(0)]).collect()
}
