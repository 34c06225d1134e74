//! From the log's form of a value of Firebird to what all engines share.

use rowcast_apply::Dialect;
use rowcast_model::{Column, Kind, Value};
use rowcast_sites::{self as shared, ColumnType};

pub fn dialect() -> &'static Dialect {
    static DIALECT: Dialect = Dialect { engine: "firebird", column_type, portable };
    &DIALECT
}

fn column_type(column: &Column) -> ColumnType {
    let name = column.type_name.as_str();
    let mut numbers = name.split(['(', ',', ')']).skip(1);
    match (column.kind, name) {
        (Kind::Boolean, _) => ColumnType::Boolean,
        (Kind::Integer, "SMALLINT") => ColumnType::Integer { bits: 16 },
        (Kind::Integer, "INTEGER") => ColumnType::Integer { bits: 32 },
        (Kind::Integer, _) => ColumnType::Integer { bits: 64 },
        (Kind::Float, "FLOAT") => ColumnType::Float { bits: 32 },
        (Kind::Float, _) => ColumnType::Float { bits: 64 },
        (Kind::Decimal, "INT128") => ColumnType::Decimal { precision: Some(39), scale: Some(0) },
        (Kind::Decimal, _) if name.starts_with("DECFLOAT") => {
            ColumnType::Decimal { precision: None, scale: None }
        }
        (Kind::Decimal, _) => ColumnType::Decimal {
            precision: numbers.next().and_then(|digits| digits.parse().ok()),
            scale: numbers.next().and_then(|digits| digits.parse().ok()),
        },
        (Kind::Text, _) => {
            ColumnType::Text { max_chars: numbers.next().and_then(|digits| digits.parse().ok()) }
        }
        (Kind::Binary, _) => ColumnType::Binary,
        (Kind::Date, _) => ColumnType::Date,
        (Kind::Time, _) => ColumnType::Time,
        (Kind::Timestamp, _) => ColumnType::Timestamp,
        (Kind::TimestampWithZone, _) => ColumnType::TimestampWithZone,
        _ => ColumnType::Other,
    }
}

fn portable(value: Value<'_>, column: &Column, _: ColumnType) -> shared::Value {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let or_text = |number: Option<_>, digits| number.unwrap_or_else(|| shared::Value::Text(text(digits)));
    match value {
        Value::Null | Value::Absent | Value::Array(_) => shared::Value::Null,
        Value::Boolean(truth) => shared::Value::Integer(truth.into()),
        Value::Integer(digits) => or_text(text(digits).parse().ok().map(shared::Value::Integer), digits),
        Value::Float(digits) => or_text(text(digits).parse().ok().map(shared::Value::Float), digits),
        Value::Text(moment) if matches!(column.kind, Kind::Timestamp | Kind::TimestampWithZone) => {
            shared::Value::Text(text(moment).replace('T', " ").replace('Z', "+00:00"))
        }
        Value::Text(bytes) => shared::Value::Text(text(bytes)),
        Value::RawText(bytes) => shared::Value::RawText(bytes.into()),
        Value::Binary(bytes) => shared::Value::Binary(bytes.into()),
    }
}
