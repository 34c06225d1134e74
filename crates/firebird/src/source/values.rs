//! To the log's form of a value. The journal and snapshots both come through here, so they cannot disagree.

use rowcast_model::{RowWriter, Value};

use crate::catalog::{Column, FieldType};
use crate::charset::Charset;
use crate::wire::Datum;

/// Text in these is read as it is stored: the server would turn a byte that they leave undefined into NUL.
pub fn single_byte(column: &Column) -> Option<Charset> {
    let name = column.charset.as_deref().filter(|name| !["NONE", "UTF8"].contains(name))?;
    Charset::named(name).ok()
}

/// Whether only the server knows the column's character set.
pub fn needs_conversion(column: &Column) -> bool {
    column.charset.as_deref().is_some_and(|name| !["NONE", "UTF8"].contains(&name))
        && single_byte(column).is_none()
}

/// From the stored bytes, or from UTF-8 where it `needs_conversion`. `none` is the charset of `NONE` columns.
pub fn text(column: &Column, mut bytes: Vec<u8>, none: Charset) -> Datum {
    if let FieldType::Char { .. } = column.kind {
        bytes.truncate(bytes.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1));
    }
    let charset = match column.has_no_charset() {
        true => none,
        false if bytes.is_ascii() => Charset::Utf8,
        false => single_byte(column).unwrap_or(Charset::Utf8),
    };
    let is_windows = column.charset.as_ref().is_some_and(|name| name.starts_with("WIN"));
    match charset.decode(bytes) {
        // Our decoder gives control codes for the bytes that Windows leaves undefined.
        Ok(text) if is_windows && text.contains(|letter| ('\u{80}'..='\u{9f}').contains(&letter)) => {
            Datum::RawText(charset.encode(&text).unwrap_or_default().into_owned())
        }
        Ok(text) => Datum::Text(text),
        Err(bytes) => Datum::RawText(bytes),
    }
}

pub fn push(row: &mut RowWriter<'_>, column: &Column, datum: &Datum) {
    match datum {
        Datum::Null => row.push(Value::Null),
        Datum::Boolean(truth) => row.push(Value::Boolean(*truth)),
        Datum::Number { .. } if matches!(column.kind, FieldType::Integer { bits: ..=64 }) => {
            row.push(Value::Integer(datum.to_string().as_bytes()));
        }
        Datum::Float(_) | Datum::Double(_) => {
            let digits = datum.to_string().replace("inf", "Infinity");
            row.push(Value::Float(digits.strip_suffix(".0").unwrap_or(&digits).as_bytes()));
        }
        Datum::Text(text) => row.push(Value::Text(text.as_bytes())),
        Datum::RawText(bytes) => row.push(Value::RawText(bytes)),
        Datum::Binary(bytes) => row.push(Value::Binary(bytes)),
        Datum::Timestamp(moment) => row.push(Value::Text(moment.to_string().as_bytes())),
        Datum::Instant(moment) => row.push(Value::Text(format!("{moment}Z").as_bytes())),
        Datum::Number { .. } | Datum::Date(_) | Datum::Time(_) => {
            row.push(Value::Text(datum.to_string().as_bytes()))
        }
    }
}
