//! Declared types and defaults, to and from the terms that all engines share.

use rowcast_sites::{ColumnDefault, ColumnType, Value, canonical};

use super::affinity::{Affinity, value_of};
use crate::database::Database;
use crate::schema::{plain_default, quote_text};

/// A double keeps any decimal of this many digits.
const MOST_EXACT_DIGITS: u16 = 15;

/// SQLite enforces no width, so none is passed on but a decimal's.
pub fn kind_of(type_name: &str, affinity: Affinity) -> ColumnType {
    let declared = type_name.to_ascii_uppercase();
    let (name, arguments) = declared.split_once('(').unwrap_or((&declared, ""));
    match (affinity, name.trim()) {
        (Affinity::Text, _) => ColumnType::Text { max_chars: None },
        (Affinity::Real, _) => ColumnType::Float { bits: 64 },
        (Affinity::None, name) if name.contains("BLOB") => ColumnType::Binary,
        (Affinity::None, _) | (_, "POINT" | "INTERVAL") => ColumnType::Any,
        (_, name) if name.contains("INT") => ColumnType::Integer { bits: 64 },
        (_, "BOOL" | "BOOLEAN") => ColumnType::Boolean,
        (_, "DECIMAL" | "DEC" | "NUMERIC" | "NUMBER") => decimal(arguments),
        (_, "DATE") => ColumnType::Date,
        (_, "TIME") => ColumnType::Time,
        (_, "DATETIME" | "TIMESTAMP" | "TIMESTAMP WITHOUT TIME ZONE") => ColumnType::Timestamp,
        (_, "TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE") => ColumnType::TimestampWithZone,
        (_, "JSON") => ColumnType::Json,
        (_, "UUID" | "GUID") => ColumnType::Uuid,
        _ => ColumnType::Any,
    }
}

fn decimal(arguments: &str) -> ColumnType {
    let mut numbers =
        arguments.trim_end_matches(')').split(',').map(|number| number.trim().parse::<i16>().ok());
    match (numbers.next().flatten(), numbers.next().unwrap_or(Some(0))) {
        (Some(precision @ 1..=1000), Some(scale)) if (0..=precision).contains(&scale) => {
            ColumnType::Decimal { precision: precision.try_into().ok(), scale: Some(scale) }
        }
        _ => ColumnType::Decimal { precision: None, scale: None },
    }
}

/// A type's name decides its affinity, so all that could look like a number and is none is `TEXT`.
pub fn declare(kind: ColumnType) -> String {
    match kind {
        ColumnType::Decimal {
            precision: Some(precision @ ..=MOST_EXACT_DIGITS),
            scale: Some(scale @ 0..),
        } => {
            return format!("DECIMAL({precision},{scale})");
        }
        ColumnType::Text { max_chars: Some(most) } => return format!("VARCHAR({most})"),
        ColumnType::Decimal { .. }
        | ColumnType::Text { .. }
        | ColumnType::Json
        | ColumnType::Uuid
        | ColumnType::Other => "TEXT",
        ColumnType::Boolean => "BOOLEAN",
        ColumnType::Integer { .. } => "INTEGER",
        ColumnType::Float { .. } => "REAL",
        ColumnType::Binary => "BLOB",
        ColumnType::Date => "DATE",
        ColumnType::Time => "TIME",
        ColumnType::Timestamp => "TIMESTAMP",
        ColumnType::TimestampWithZone => "TIMESTAMPTZ",
        ColumnType::Any => "",
    }
    .into()
}

/// `None` if another engine could not have it.
pub fn default_of(database: &Database, sql: &str, kind: ColumnType) -> Option<ColumnDefault> {
    use ColumnType::{Date, Time, Timestamp, TimestampWithZone};
    let compact: String = sql.to_ascii_lowercase().split_whitespace().collect();
    match (compact.as_str(), kind) {
        ("current_timestamp" | "datetime('now')", Timestamp | TimestampWithZone)
        | ("current_date" | "date('now')", Date)
        | ("current_time" | "time('now')", Time) => return Some(ColumnDefault::Now),
        _ => {}
    }
    let is_literal = compact.starts_with('\'') && compact.ends_with('\'');
    if !is_literal && (compact.contains('(') || compact.contains("current_")) {
        return None;
    }
    let select = format!("SELECT {}", plain_default(sql)?);
    let value = database.query_row(&select, [], |row| row.get_ref(0).map(value_of)).ok()?;
    let value = canonical(&value, kind).into_owned();
    // The plan is kept as JSON, which has no infinity.
    (!matches!(value, Value::Float(number) if !number.is_finite())).then_some(ColumnDefault::Constant(value))
}

pub fn default_sql(default: &ColumnDefault, kind: ColumnType) -> Option<String> {
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    Some(match (default, kind) {
        (ColumnDefault::Now, ColumnType::Date) => "CURRENT_DATE".into(),
        (ColumnDefault::Now, ColumnType::Time) => "CURRENT_TIME".into(),
        (ColumnDefault::Now, ColumnType::TimestampWithZone) => "(datetime('now') || '+00:00')".into(),
        (ColumnDefault::Now, _) => "CURRENT_TIMESTAMP".into(),
        (ColumnDefault::Constant(value), _) => match value {
            Value::Null => "NULL".into(),
            Value::Integer(number) => number.to_string(),
            Value::Float(number) if number.is_finite() => format!("{number:?}"),
            Value::Text(text) if !text.contains('\0') => quote_text(text),
            Value::Binary(bytes) => format!("x'{}'", hex(bytes)),
            Value::Float(_) | Value::Text(_) | Value::RawText(_) => return None,
        },
    })
}
