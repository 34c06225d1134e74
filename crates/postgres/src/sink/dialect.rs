//! From the log's form of a value of PostgreSQL back to the server's text, and to what all engines share.

use rowcast_apply::Dialect;
use rowcast_model::{Array, Column, Kind, Value};
use rowcast_sites::{self as shared, ColumnType};

use super::ENGINE;
use crate::site::values::to_hex;

pub static DIALECT: Dialect = Dialect { engine: ENGINE, column_type, portable };

fn column_type(column: &Column) -> ColumnType {
    let (name, arguments) = column.type_name.split_once('(').unwrap_or((&column.type_name, ""));
    let mut numbers = arguments.trim_end_matches(')').split(',');
    match (column.kind, name) {
        _ if column.is_array => ColumnType::Other,
        (Kind::Boolean, _) => ColumnType::Boolean,
        (Kind::Integer, "smallint") => ColumnType::Integer { bits: 16 },
        (Kind::Integer, "integer") => ColumnType::Integer { bits: 32 },
        (Kind::Integer, _) => ColumnType::Integer { bits: 64 },
        (Kind::Float, "real") => ColumnType::Float { bits: 32 },
        (Kind::Float, _) => ColumnType::Float { bits: 64 },
        (Kind::Decimal, "numeric") => ColumnType::Decimal {
            precision: numbers.next().and_then(|digits| digits.parse().ok()),
            scale: numbers.next().and_then(|digits| digits.parse().ok()),
        },
        (Kind::Decimal, _) => ColumnType::Decimal { precision: None, scale: None },
        (Kind::Text, "character" | "character varying") => {
            ColumnType::Text { max_chars: numbers.next().and_then(|digits| digits.parse().ok()) }
        }
        (Kind::Text, _) => ColumnType::Text { max_chars: None },
        (Kind::Json, _) => ColumnType::Json,
        (Kind::Uuid, _) => ColumnType::Uuid,
        (Kind::Binary, _) => ColumnType::Binary,
        (Kind::Date, _) => ColumnType::Date,
        (Kind::Time, _) => ColumnType::Time,
        (Kind::Timestamp, _) => ColumnType::Timestamp,
        (Kind::TimestampWithZone, _) => ColumnType::TimestampWithZone,
        (Kind::TimeWithZone | Kind::Other | Kind::Any, _) => ColumnType::Other,
    }
}

fn portable(value: Value<'_>, column: &Column, kind: ColumnType) -> shared::Value {
    let mut text = Vec::new();
    match value {
        Value::Null | Value::Absent => return shared::Value::Null,
        Value::Boolean(truth) => return shared::Value::Integer(truth.into()),
        Value::Binary(bytes) => return shared::Value::Binary(bytes.into()),
        Value::Integer(digits) | Value::Float(digits) => {
            let digits = String::from_utf8_lossy(digits);
            let number = match value {
                Value::Integer(_) => digits.parse().ok().map(shared::Value::Integer),
                _ => digits.parse().ok().map(shared::Value::Float),
            };
            return number.unwrap_or_else(|| shared::Value::Text(digits.into()));
        }
        _ => push_text(&mut text, value, column),
    }
    let mut text = match String::from_utf8(text) {
        Ok(text) => text,
        Err(raw) => return shared::Value::RawText(raw.into_bytes()),
    };
    match kind {
        ColumnType::Text { max_chars: Some(_) } if column.type_name.starts_with("character(") => {
            text.truncate(text.trim_end_matches(' ').len())
        }
        ColumnType::TimestampWithZone => {
            text.rfind("+00").into_iter().for_each(|at| text.insert_str(at + 3, ":00"))
        }
        _ => {}
    }
    shared::Value::Text(text)
}

/// The server's own text of a value, where that is what the log holds.
#[inline]
pub fn plain_text<'a>(value: Value<'a>, column: &Column) -> Option<&'a [u8]> {
    match value {
        Value::Boolean(truth) => Some(if truth { b"t" } else { b"f" }),
        Value::Text(_) if matches!(column.kind, Kind::Date | Kind::Timestamp | Kind::TimestampWithZone) => {
            None
        }
        Value::Integer(text) | Value::Float(text) | Value::Text(text) | Value::RawText(text) => Some(text),
        Value::Null | Value::Absent | Value::Binary(_) | Value::Array(_) => None,
    }
}

/// The server's own text of a value that is not NULL.
pub fn push_text(out: &mut Vec<u8>, value: Value<'_>, column: &Column) {
    match (plain_text(value, column), value) {
        (Some(text), _) => out.extend_from_slice(text),
        (None, Value::Binary(bytes)) => out.extend(to_hex(bytes)),
        (None, Value::Text(date)) => push_date(out, date),
        (None, Value::Array(array)) => push_array(out, array, column),
        (None, _) => {}
    }
}

/// `-0043-03-15T12:00:00Z` becomes `0044-03-15 12:00:00+00 BC`.
fn push_date(out: &mut Vec<u8>, iso: &[u8]) {
    let unsigned = iso.strip_prefix(b"+").or(iso.strip_prefix(b"-")).unwrap_or(iso);
    let (year, rest) = unsigned.split_at(unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count());
    if year.is_empty() {
        return out.extend_from_slice(iso);
    }
    let is_before_christ = iso.starts_with(b"-") || year == b"0000";
    if is_before_christ {
        let year = String::from_utf8_lossy(year).parse::<u64>().unwrap_or_default().saturating_add(1);
        out.extend(format!("{year:04}").bytes());
    } else {
        out.extend_from_slice(year);
    }
    let (local, zone) = rest.strip_suffix(b"Z").map_or((rest, &b""[..]), |local| (local, b"+00"));
    out.extend(local.iter().map(|&byte| if byte == b'T' { b' ' } else { byte }));
    out.extend_from_slice(zone);
    out.extend_from_slice(if is_before_christ { b" BC" } else { b"" });
}

fn push_array(out: &mut Vec<u8>, array: Array<'_>, column: &Column) {
    let delimiter = match column.type_name.as_str() {
        "box[]" => b';',
        name if name.ends_with(".geometry[]") || name.ends_with(".geography[]") => b':',
        _ => b',',
    };
    if !array.bounds().is_empty() {
        out.extend([array.bounds(), b"="].concat());
    }
    out.push(b'{');
    let mut text = Vec::new();
    for (place, element) in array.elements().enumerate() {
        out.extend((place > 0).then_some(delimiter));
        match element {
            Value::Null | Value::Absent => out.extend(b"NULL"),
            Value::Array(inner) => push_array(out, inner, column),
            _ => {
                text.clear();
                push_text(&mut text, element, column);
                let is_special = |byte: &u8| b"\"\\{} \t\n\r\x0b\x0c".contains(byte) || *byte == delimiter;
                let needs_quotes =
                    text.is_empty() || text.eq_ignore_ascii_case(b"null") || text.iter().any(is_special);
                out.extend(needs_quotes.then_some(b'"'));
                for &byte in &text {
                    out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
                    out.push(byte);
                }
                out.extend(needs_quotes.then_some(b'"'));
            }
        }
    }
    out.push(b'}');
}
