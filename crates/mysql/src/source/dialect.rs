//! From the log's form of a value of MySQL to what all engines share.

use rowcast_apply::Dialect;
use rowcast_model::{Column, Kind, Value};
use rowcast_sites::{self as shared, ColumnType};

/// For what goes up to `u64::MAX`.
const TWENTY_DIGITS: ColumnType = ColumnType::Decimal { precision: Some(20), scale: Some(0) };

pub fn dialect() -> &'static Dialect {
    &Dialect { engine: super::ENGINE, column_type, portable }
}

fn column_type(column: &Column) -> ColumnType {
    let (details, is_unsigned) = (&column.details, column.type_name.ends_with(" unsigned"));
    match (column.kind, details.base_type.as_str(), is_unsigned) {
        (Kind::Integer, "bigint", true) => TWENTY_DIGITS,
        (Kind::Integer, "bit", _) if details.precision == Some(1) => ColumnType::Boolean,
        (Kind::Integer, "bit", _) if details.precision == Some(64) => TWENTY_DIGITS,
        (Kind::Integer, "tinyint" | "year", _) | (Kind::Integer, "smallint", false) => {
            ColumnType::Integer { bits: 16 }
        }
        (Kind::Integer, "smallint" | "mediumint", _) | (Kind::Integer, "int", false) => {
            ColumnType::Integer { bits: 32 }
        }
        (Kind::Integer, ..) => ColumnType::Integer { bits: 64 },
        (Kind::Float, name, _) => ColumnType::Float { bits: if name == "float" { 32 } else { 64 } },
        (Kind::Decimal, ..) => ColumnType::Decimal {
            precision: details.precision.and_then(|digits| digits.try_into().ok()),
            scale: details.scale.and_then(|digits| digits.try_into().ok()),
        },
        (Kind::Text, "char" | "varchar", _) => {
            let length = column.type_name.split(['(', ')']).nth(1).and_then(|length| length.parse().ok());
            ColumnType::Text { max_chars: length.filter(|length| *length > 0) }
        }
        (Kind::Text, ..) => ColumnType::Text { max_chars: None },
        (Kind::Json, ..) => ColumnType::Json,
        (Kind::Uuid, ..) => ColumnType::Uuid,
        (Kind::Binary, ..) => ColumnType::Binary,
        (Kind::Date, ..) => ColumnType::Date,
        (Kind::Time, ..) => ColumnType::Time,
        (Kind::Timestamp, ..) => ColumnType::Timestamp,
        (Kind::TimestampWithZone, ..) => ColumnType::TimestampWithZone,
        _ => ColumnType::Other,
    }
}

fn portable(value: Value<'_>, _: &Column, kind: ColumnType) -> shared::Value {
    let text = match value {
        Value::Null | Value::Absent | Value::Array(_) => return shared::Value::Null,
        Value::Boolean(truth) => return shared::Value::Integer(truth.into()),
        Value::Binary(bytes) => return shared::Value::Binary(bytes.into()),
        Value::RawText(bytes) => return shared::Value::RawText(bytes.into()),
        Value::Integer(text) | Value::Float(text) | Value::Text(text) => String::from_utf8_lossy(text),
    };
    let converted = match kind {
        ColumnType::Integer { .. } | ColumnType::Boolean => text.parse().ok().map(shared::Value::Integer),
        ColumnType::Float { .. } => text.parse().ok().map(shared::Value::Float),
        ColumnType::Timestamp | ColumnType::TimestampWithZone => {
            Some(shared::Value::Text(text.replace('T', " ").replace('Z', "+00:00")))
        }
        _ => None,
    };
    converted.unwrap_or_else(|| shared::Value::Text(text.into()))
}
