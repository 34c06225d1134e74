//! The functions that a query may call, and the types that they return.

use jiff::Timestamp;
use rusqlite::Connection;
use rusqlite::functions::{Context as Arguments, FunctionFlags};
use rusqlite::types::{Value as Stored, ValueRef};

use super::Context;
use crate::sql::value::{Type, Value, time_text};

#[derive(Clone, Copy)]
pub enum Returns {
    Always(Type),
    FirstArgument,
    /// The type that the arguments share, from this one on.
    Shared(usize),
}

/// Casts become calls of these, as SQLite's own turn bad input into 0, and know no booleans or times.
const CASTS: [(&str, Type); 5] = [
    ("TO_BOOLEAN", Type::Boolean),
    ("TO_BIGINT", Type::Integer),
    ("TO_NUMBER", Type::Float),
    ("TO_CHAR", Type::Text),
    ("TO_TIMESTAMP", Type::Time),
];

const FUNCTIONS: [(Returns, &str); 7] = [
    (Returns::Always(Type::Boolean), "LIKE GLOB TO_BOOLEAN"),
    (
        Returns::Always(Type::Integer),
        "COUNT LENGTH OCTET_LENGTH INSTR SIGN UNICODE UNIXEPOCH ROW_NUMBER RANK DENSE_RANK NTILE TO_BIGINT",
    ),
    (Returns::Always(Type::Float), "AVG TOTAL ROUND JULIANDAY PERCENT_RANK CUME_DIST TO_NUMBER"),
    (
        Returns::Always(Type::Text),
        "UPPER LOWER SUBSTR SUBSTRING TRIM LTRIM RTRIM REPLACE CONCAT CONCAT_WS GROUP_CONCAT STRING_AGG HEX \
         QUOTE TYPEOF DATE TIME STRFTIME TIMEDIFF CURRENT_DATE CURRENT_TIME VERSION CURRENT_USER \
         CURRENT_DATABASE CURRENT_SCHEMA TO_CHAR",
    ),
    (Returns::Always(Type::Time), "NOW DATETIME TO_TIMESTAMP"),
    (Returns::FirstArgument, "SUM ABS NULLIF LAG LEAD FIRST_VALUE LAST_VALUE NTH_VALUE"),
    (Returns::Shared(0), "MIN MAX COALESCE IFNULL"),
];

fn all() -> impl Iterator<Item = (&'static str, Returns)> {
    let listed =
        FUNCTIONS.into_iter().flat_map(|(returns, names)| names.split(' ').map(move |name| (name, returns)));
    listed.chain([("IIF", Returns::Shared(1)), ("DECODE", Returns::Always(Type::Unknown))])
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| name)
}

/// `None` if there is no such function.
pub fn returns(function: &str) -> Option<Returns> {
    all().find(|(name, _)| name.eq_ignore_ascii_case(function)).map(|(_, returns)| returns)
}

pub fn cast_to(kind: Type) -> &'static str {
    CASTS.into_iter().find(|(_, result)| *result == kind).map_or("TO_CHAR", |(name, _)| name)
}

/// Adds those that SQLite does not have.
pub fn add(database: &Connection, context: &Context) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    let constants = [
        ("NOW", Value::Time(Timestamp::now())),
        ("VERSION", concat!("PostgreSQL 14.0 protocol, Rowcast ", env!("CARGO_PKG_VERSION")).into()),
        ("CURRENT_USER", context.caller.user.name().into()),
        ("CURRENT_DATABASE", context.caller.source.as_deref().into()),
        ("CURRENT_SCHEMA", context.schema().into()),
    ];
    for (name, value) in constants {
        database.create_scalar_function(name, 0, flags, move |_| Ok(to_stored(value.clone())))?;
    }
    for (name, kind) in CASTS {
        database.create_scalar_function(name, 1, flags, move |arguments| {
            cast(from_stored(arguments.get_raw(0)), kind)
        })?;
    }
    database.create_scalar_function("TO_CHAR", 2, flags, |arguments| format_time(arguments))?;
    database.create_scalar_function("DECODE", -1, flags, |arguments| Ok(to_stored(decode(arguments))))
}

/// `DECODE(value, match, result, ..., default)`, in which NULL matches NULL.
fn decode(arguments: &Arguments) -> Value {
    let values: Vec<Value> =
        (0..arguments.len()).map(|index| from_stored(arguments.get_raw(index))).collect();
    let Some((value, choices)) = values.split_first() else { return Value::Null };
    let (pairs, default) = choices.as_chunks();
    let chosen = pairs.iter().find(|[candidate, _]| candidate.clone().towards(value.kind()) == *value);
    chosen.map(|[_, result]| result).or(default.first()).cloned().unwrap_or(Value::Null)
}

fn format_time(arguments: &Arguments) -> rusqlite::Result<Option<String>> {
    const FIELDS: [(&str, &str); 7] = [
        ("YYYY", "%Y"),
        ("MM", "%m"),
        ("DD", "%d"),
        ("HH24", "%H"),
        ("MI", "%M"),
        ("SS", "%S"),
        ("FF", "%6f"),
    ];
    let refusal = || {
        let message = "TO_CHAR with a format takes a time, and knows YYYY, MM, DD, HH24, MI, SS and FF";
        rusqlite::Error::UserFunctionError(message.into())
    };
    let (time, format) =
        match (from_stored(arguments.get_raw(0)).towards(Type::Time), from_stored(arguments.get_raw(1))) {
            (Value::Null, _) | (_, Value::Null) => return Ok(None),
            (Value::Time(time), Value::Text(format)) => (time, format.to_uppercase()),
            _ => return Err(refusal()),
        };
    let text = FIELDS
        .iter()
        .fold(format, |text, (field, code)| text.replace(field, &time.strftime(code).to_string()));
    if text.contains(char::is_alphabetic) { Err(refusal()) } else { Ok(Some(text)) }
}

fn cast(value: Value, kind: Type) -> rusqlite::Result<Stored> {
    let value = match (value, kind) {
        (Value::Float(number), Type::Integer) => Value::Float(number.round()),
        (value, _) => value,
    };
    let wanted = match (value.towards(kind), kind) {
        (Value::Text(_) | Value::Float(_), Type::Integer) => "a whole number",
        (Value::Text(_), Type::Float) => "a number",
        (Value::Text(_) | Value::Float(_) | Value::Integer(_), Type::Boolean) => "a boolean",
        (Value::Text(_) | Value::Float(_) | Value::Integer(_), Type::Time) => "a time",
        (value, _) => return Ok(to_stored(value)),
    };
    Err(rusqlite::Error::UserFunctionError(format!("a value that is cast is not {wanted}").into()))
}

pub fn to_stored(value: Value) -> Stored {
    match value {
        Value::Null => Stored::Null,
        Value::Boolean(value) => Stored::Integer(value.into()),
        Value::Integer(number) => Stored::Integer(number),
        Value::Float(number) => Stored::Real(number),
        Value::Text(text) => Stored::Text(text),
        Value::Time(time) => Stored::Text(time_text(time)),
    }
}

pub fn from_stored(stored: ValueRef) -> Value {
    match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Float(number),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            Value::Text(String::from_utf8_lossy(bytes).into_owned())
        }
    }
}
