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
    for parts in (usize::from(!after.is_empty())..=after.len()).rev() {
        let sql = query(table, parts, most_rows - rows);
        let visit = |mut row: Vec<Datum>| {
            for (column, datum) in
                table.columns.iter().zip(&mut row).filter(|(column, _)| column.kind.is_text())
            {
                if let Datum::Binary(bytes) = datum {
                    *datum = values::text(column, std::mem::take(bytes), none);
                }
            }
            rows += 1;
            if rows == most_rows && !table.key.is_empty() {
                last_key =
                    Some(Vec::from_iter(table.key.iter().filter_map(|&at| row.get(at)).map(KeyPart::new)));
            }
            if table.key.is_empty() && rows % 10_000 == 0 {
                capture.observer.snapshot_progress(&table.name, rows, None);
            }
            piece.read(shape, |writer| {
                table
                    .columns
                    .iter()
                    .zip(&row)
                    .for_each(|(column, datum)| values::push(writer, column, datum));
                Ok(())
            })
        };
        connection.patiently(|connection| connection.for_each(&sql, &after[..parts], visit))?;
        if last_key.is_some() {
            break;
        }
    }
    sizer.took(&job, started.elapsed());
    job.rows += rows;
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
    let columns = joined(table.columns.iter().map(selected), ", ");
    let columns = if columns.is_empty() { "1" } else { &columns };
    let select = format!("SELECT {columns} FROM {}", quote_identifier(&table.stored_name));
    if table.key.is_empty() {
        return select;
    }
    let key = table.key.iter().map(|&at| quote_identifier(&table.columns[at].name));
    let bound = |(number, name)| format!(" AND {name} {} ?", if number < parts { "=" } else { ">" });
    let bounds: String = (1..=parts).zip(key.clone()).map(bound).collect();
    format!("{select} WHERE 1 = 1{bounds} ORDER BY {} ROWS {most_rows}", joined(key, ", "))
}
