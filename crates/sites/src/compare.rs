//! When two values are the same, though their engines spell them differently.

mod json;
mod number;
mod time;

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use self::number::Number;
use crate::{ColumnType, TableShape, Value};

/// One form for all spellings of the same value of that type, which is the type's usual form. Anything else
/// is unchanged. It never rounds.
pub fn canonical(value: &Value, kind: ColumnType) -> Cow<'_, Value> {
    respelt(value, kind).map_or(Cow::Borrowed(value), Cow::Owned)
}

fn respelt(value: &Value, kind: ColumnType) -> Option<Value> {
    match (kind, value) {
        (_, Value::Null | Value::Binary(_) | Value::RawText(_))
        | (ColumnType::Boolean | ColumnType::Integer { .. }, Value::Integer(_)) => None,
        (ColumnType::Boolean, Value::Text(text)) => boolean(text),
        (ColumnType::Boolean | ColumnType::Integer { .. }, _) => integer(value).map(Value::Integer),
        (ColumnType::Float { .. }, _) => float(value).map(Value::Float),
        (ColumnType::Decimal { scale, .. }, _) => decimal(value, scale.unwrap_or(0)).map(Value::Text),
        (ColumnType::Json, Value::Text(text)) => json::canonical(text).map(Value::Text),
        (ColumnType::Json, _) => Number::of(value).map(|number| Value::Text(number.as_json())),
        (ColumnType::Uuid, Value::Text(text)) => uuid(text).map(Value::Text),
        (ColumnType::Date, Value::Text(text)) => time::date(text).map(Value::Text),
        (ColumnType::Time, Value::Text(text)) => time::time(text).map(Value::Text),
        (ColumnType::Timestamp, Value::Text(text)) => time::timestamp(text).map(Value::Text),
        (ColumnType::TimestampWithZone, Value::Text(text)) => time::instant(text).map(Value::Text),
        _ => None,
    }
}

fn boolean(text: &str) -> Option<Value> {
    let is_among = |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_among(["true", "t", "1"]);
    (is_true || is_among(["false", "f", "0"])).then_some(Value::Integer(is_true.into()))
}

fn integer(value: &Value) -> Option<i64> {
    match value {
        // Its shortest text may end in zeros that the number itself does not have.
        Value::Float(number) => (number.fract() == 0.0).then(|| i64::try_from(*number as i128).ok())?,
        _ => Number::of(value)?.plain(0)?.parse().ok(),
    }
}

fn float(value: &Value) -> Option<f64> {
    let number = match value {
        Value::Float(number) => return (*number == 0.0).then_some(0.0),
        Value::Integer(whole) => return Some(*whole as f64).filter(|near| *near as i128 == (*whole).into()),
        Value::Text(text) => text.parse::<f64>().ok()?,
        _ => return None,
    };
    // Words such as `NaN` have no digits on either side.
    (Number::of(value) == Number::of(&Value::Float(number))).then_some(number + 0.0)
}

fn decimal(value: &Value, scale: i16) -> Option<String> {
    if let Some(number) = Number::of(value) {
        return number.plain(scale.try_into().unwrap_or(0));
    }
    let special = if let Value::Float(number) = value { *number } else { float(value)? };
    Some(word_for(special).into())
}

fn word_for(not_finite: f64) -> &'static str {
    match not_finite {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

fn uuid(text: &str) -> Option<String> {
    let bare = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
    let mut digits = bare.replace('-', "").to_ascii_lowercase();
    if digits.len() != 32 || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    for place in [20, 16, 12, 8] {
        digits.insert(place, '-');
    }
    Some(digits)
}

/// By `canonical`. NaN equals NaN.
pub fn is_same_value(a: &Value, b: &Value, kind: ColumnType) -> bool {
    a == b
        || match (&*canonical(a, kind), &*canonical(b, kind)) {
            (Value::Float(a), Value::Float(b)) if a.is_nan() => b.is_nan(),
            (a, b) => a == b,
        }
}

pub fn is_same_row(shape: &TableShape, a: &[Value], b: &[Value]) -> bool {
    a.len() == b.len()
        && shape.columns.iter().zip(a.iter().zip(b)).all(|(column, (a, b))| is_same_value(a, b, column.kind))
}

/// An object with every digit and no NUL. Bytes are in base64; a decimal, and a JSON document, are strings.
pub fn row_as_json(shape: &TableShape, row: &[Value]) -> String {
    let members = shape.columns.iter().zip(row).map(|(column, value)| {
        format!("{}:{}", serde_json::Value::from(column.name.as_str()), value_as_json(value, column.kind))
    });
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

fn value_as_json(value: &Value, kind: ColumnType) -> serde_json::Value {
    match value {
        Value::Null => serde_json::Value::Null,
        Value::Integer(flag @ (0 | 1)) if kind == ColumnType::Boolean => (*flag == 1).into(),
        Value::Integer(number) => (*number).into(),
        Value::Float(number) if number.is_finite() => (*number).into(),
        Value::Float(number) => word_for(*number).into(),
        Value::Text(text) => text.as_str().into(),
        Value::Binary(bytes) | Value::RawText(bytes) => BASE64.encode(bytes).into(),
    }
}

#[cfg(test)]
mod tests;
