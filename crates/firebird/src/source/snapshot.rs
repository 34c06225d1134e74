//! Snapshots, taken while the application writes.
//!
//! Each piece is read in a transaction that sees exactly the cuts that the change log has. So its rows are true at
//! its place in the log: earlier changes are in them, and later ones follow.

use std::time::{Duration, Instant};

use rowcast_capture::{Capture, PieceSizer, SnapshotJob};
use rowcast_model::{Error, Result, quote_identifier};
use serde::{Deserialize, Serialize};

use super::definition::Definition;
use super::image::packed_bytes;
use super::known::Known;
use super::values;
use crate::catalog::Column;
use crate::names::joined;
use crate::wire::{Connection, Datum};

pub const PIECE_TIME: Duration = Duration::from_millis(200);

/// A part of a key, kept exactly.
#[derive(Serialize, Deserialize)]
enum KeyPart {
    /// The server converts it to any other type.
    Text(String),
    DoubleBits(u64),
    RawText(Vec<u8>),
    Binary(Vec<u8>),
}

impl KeyPart {
    fn new(datum: &Datum) -> Self {
        match datum {
            Datum::Float(number) => Self::DoubleBits(f64::from(*number).to_bits()),
            Datum::Double(number) => Self::DoubleBits(number.to_bits()),
            Datum::RawText(bytes) => Self::RawText(bytes.clone()),
            Datum::Binary(bytes) => Self::Binary(bytes.clone()),
            other => Self::Text(other.to_string()),
        }
    }

    fn parameter(self) -> Datum {
        match self {
            Self::Text(text) => Datum::Text(text),
            Self::DoubleBits(bits) => Datum::Double(f64::from_bits(bits)),
            Self::RawText(bytes) => Datum::RawText(bytes),
            Self::Binary(bytes) => Datum::Binary(bytes),
        }
    }
}

/// A table with no key is one piece, since nothing could tell a row read from the same row inserted.
pub fn take_piece(
    connection: &mut Connection,
    known: &Known,
    mut job: SnapshotJob,
    sizer: &mut PieceSizer,
    capture: &mut Capture,
) -> Result<()> {
    let (table, shape, started) = (&known.note.definition, &known.shape, Instant::now());
    let unreadable =
        |error: serde_json::Error| Error::failed(format!("a snapshot's place cannot be kept: {error}"));
    let after: Vec<KeyPart> =
        job.cursor.clone().map(serde_json::from_value).transpose().map_err(unreadable)?.unwrap_or_default();
    let after = Vec::from_iter(after.into_iter().map(KeyPart::parameter));
    let none = connection.charset;
    let mut piece = capture.begin_piece(&job, shape)?;
    let (most_rows, mut rows, mut last_key) = (sizer.rows(&job), 0, None);
    let mut job_rows = job.rows;
    let mut add = |mut row: Vec<Datum>| -> Result<Vec<Datum>> {
        for (column, datum) in table.columns.iter().zip(&mut row).filter(|(column, _)| column.kind.is_text())
        {
            if let Datum::Binary(bytes) = datum {
                *datum = values::text(column, std::mem::take(bytes), none);
            }
        }
        job_rows += 1;
        if table.key.is_empty() && job_rows.is_multiple_of(10_000) {
            capture.observer.snapshot_progress(&table.name, job_rows, None);
        }
        piece.read(shape, |writer| {
            table.columns.iter().zip(&row).for_each(|(column, datum)| values::push(writer, column, datum));
            Ok(())
        })?;
        Ok(row)
    };
    for parts in (usize::from(!after.is_empty())..=after.len()).rev() {
        if let Some((sql, parameters)) = hidden_by_padding(table, &after[..parts]) {
            connection.patiently(|c| c.for_each(&sql, &parameters, |row| add(row).map(drop)))?;
        }
        let sql = query(table, parts, most_rows - rows);
        let visit = |row: Vec<Datum>| {
            let row = add(row)?;
            rows += 1;
            if rows == most_rows && !table.key.is_empty() {
                last_key =
                    Some(Vec::from_iter(table.key.iter().filter_map(|&at| row.get(at)).map(KeyPart::new)));
            }
            Ok(())
        };
        connection.patiently(|connection| connection.for_each(&sql, &after[..parts], visit))?;
        if last_key.is_some() {
            break;
        }
    }
    sizer.took(&job, started.elapsed());
    job.rows = job_rows;
    job.cursor = last_key.map(serde_json::to_value).transpose().map_err(unreadable)?;
    capture.commit_piece(piece, job, shape, None)
}

fn selected(column: &Column) -> String {
    let name = quote_identifier(&column.name);
    match (values::single_byte(column), packed_bytes(column)) {
        (None, _) => column.selected(""),
        (Some(_), Some(bytes)) => format!("CAST({name} AS VARCHAR({bytes}) CHARACTER SET OCTETS)"),
        // A cast alone gives the same blob, which the server converts when it is opened.
        (Some(_), None) => format!("CAST({name} AS BLOB SUB_TYPE 0) || x''"),
    }
}

/// The rows that equal the last key before its part number `parts`, and pass it there. Each is one seek in the index.
fn query(table: &Definition, parts: usize, most_rows: u64) -> String {
    let select = select(table, parts, |name| format!("{name} > ?"));
    match table.key.is_empty() {
        true => select,
        false => format!("{select} ORDER BY {} ROWS {most_rows}", joined(key_names(table), ", ")),
    }
}

/// `'a'` with a line feed after it follows `'a'` in the index, but is less in a comparison, which pads with spaces.
fn hidden_by_padding(table: &Definition, after: &[Datum]) -> Option<(String, Vec<Datum>)> {
    let (last, equal) = after.split_last()?;
    let start = match last {
        _ if !table.columns[*table.key.get(equal.len())?].kind.is_text() => return None,
        Datum::Text(text) => text.trim_end_matches(' ').into(),
        other => other.clone(),
    };
    // `IIF` keeps the comparison from bounding the index scan.
    let sql =
        select(table, after.len(), |name| format!("{name} STARTING WITH ? AND IIF({name} < ?, 1, 0) = 1"));
    Some((sql, [equal, &[start, last.clone()]].concat()))
}

/// With a parameter that each part of the key before number `parts` must equal, and a condition on that one.
fn select(table: &Definition, parts: usize, last: impl Fn(&str) -> String) -> String {
    let columns = joined(table.columns.iter().map(selected), ", ");
    let columns = if columns.is_empty() { "1" } else { &columns };
    let bound = |(number, name): (usize, String)| match number < parts {
        true => format!(" AND {name} = ?"),
        false => format!(" AND {}", last(&name)),
    };
    let bounds: String = (1..=parts).zip(key_names(table)).map(bound).collect();
    format!("SELECT {columns} FROM {} WHERE 1 = 1{bounds}", quote_identifier(&table.stored_name))
}

fn key_names(table: &Definition) -> impl Iterator<Item = String> {
    table.key.iter().map(|&at| quote_identifier(&table.columns[at].name))
}
