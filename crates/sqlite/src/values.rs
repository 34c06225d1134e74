//! SQLite's values as Rowcast's. The journal and snapshots share this, so they cannot disagree.

use rowcast_model::{Error, Result, RowWriter, Value};
use rusqlite::types::ValueRef;

/// What a trigger journals for a column that is gone. Random, so that no real value equals it.
const ABSENT: [u8; 12] = [0x9d, 0x41, 0xe7, 0x0c, 0xb2, 0x58, 0x6f, 0xa3, 0x1e, 0xd4, 0x87, 0x3b];

pub fn absent_literal() -> String {
    format!("x'{}'", ABSENT.map(|byte| format!("{byte:02x}")).concat())
}

pub fn push_stored(row: &mut RowWriter, value: ValueRef) {
    match value {
        ValueRef::Null => row.push(Value::Null),
        ValueRef::Integer(number) => row.push(Value::Integer(itoa::Buffer::new().format(number).as_bytes())),
        ValueRef::Real(f64::INFINITY) => row.push(Value::Float(b"Infinity")),
        ValueRef::Real(f64::NEG_INFINITY) => row.push(Value::Float(b"-Infinity")),
        ValueRef::Real(number) => row.push(Value::Float(ryu::Buffer::new().format(number).as_bytes())),
        ValueRef::Text(bytes) => row.push(Value::from_text(bytes)),
        ValueRef::Blob(bytes) => row.push(Value::Binary(bytes)),
    }
}

pub fn push_journaled(row: &mut RowWriter, value: ValueRef) {
    match value {
        ValueRef::Blob(bytes) if bytes == ABSENT => row.push(Value::Absent),
        value => push_stored(row, value),
    }
}

/// Pushes the first `count` columns of a query's row.
pub fn push_columns(row: &mut RowWriter, source: &rusqlite::Row, count: usize) -> Result<()> {
    for index in 0..count {
        let value =
            source.get_ref(index).map_err(|error| Error::failed(format!("cannot read a row: {error}")))?;
        push_stored(row, value);
    }
    Ok(())
}
