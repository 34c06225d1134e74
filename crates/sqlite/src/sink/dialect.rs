//! From the log's form of a value of SQLite to what all engines share.

use rowcast_apply::Dialect;
use rowcast_model::{Column, Value};
use rowcast_sites::{self as shared, ColumnType};

use crate::writing::affinity::{Affinity, Storage};
use crate::writing::types::kind_of;

pub static DIALECT: Dialect = Dialect { engine: "sqlite", column_type, portable };

fn column_type(column: &Column) -> ColumnType {
    kind_of(&column.type_name, Affinity::of(&column.type_name, true))
}

fn portable(value: Value<'_>, _: &Column, kind: ColumnType) -> shared::Value {
    match (stored(value), kind) {
        // Only a column of numeric affinity holds these kinds as numbers.
        (
            number @ (shared::Value::Integer(_) | shared::Value::Float(_)),
            ColumnType::Decimal { .. } | ColumnType::Json,
        ) => Storage { affinity: Affinity::Numeric, kind, is_utf16: false }.read(number),
        (value, _) => value,
    }
}

/// As the source had it.
pub fn stored(value: Value<'_>) -> shared::Value {
    let text = String::from_utf8_lossy;
    match value {
        Value::Null | Value::Absent | Value::Array(_) => shared::Value::Null,
        Value::Boolean(truth) => shared::Value::Integer(truth.into()),
        Value::Integer(digits) => text(digits)
            .parse()
            .map_or_else(|_| shared::Value::Text(text(digits).into()), shared::Value::Integer),
        Value::Float(digits) => text(digits)
            .parse()
            .map_or_else(|_| shared::Value::Text(text(digits).into()), shared::Value::Float),
        Value::Text(bytes) => shared::Value::Text(text(bytes).into()),
        Value::RawText(bytes) => shared::Value::RawText(bytes.into()),
        Value::Binary(bytes) => shared::Value::Binary(bytes.into()),
    }
}
