//! Keys as the journal has them: the server's text of one column, or a JSON array of several.

use rowcast_model::Result;
use rowcast_sites::engine::JournalRow;
use rowcast_sites::{ColumnType, Key, Value, canonical};

use crate::site::relation::Mapped;
use crate::site::values::{Codec, to_hex};

/// A user's trigger may write anything. What names no row gives a key that matches none.
pub fn key_of_change(table: &Mapped, change: &JournalRow) -> Key {
    let value = |codec: &Codec, text: &str| {
        let value = codec.decode(Some(text.as_bytes()));
        match codec.kind {
            // `to_json` writes a `T` in these.
            ColumnType::Timestamp | ColumnType::TimestampWithZone if text.contains('T') => {
                canonical(&value, codec.kind).into_owned()
            }
            _ => value,
        }
    };
    let mut columns = table.key_columns();
    match (columns.next(), columns.next()) {
        (Some(only), None) => Key::of([&value(only, &change.replid)]),
        (Some(id), Some(site)) if table.has_surrogate => {
            Key::of([&value(id, &change.replid), &value(site, &change.replgrpid.to_string())])
        }
        _ => match elements(&change.replid).filter(|texts| texts.len() == table.key.len()) {
            Some(texts) => Key::of(
                &table.key_columns().zip(texts).map(|(codec, text)| value(codec, &text)).collect::<Vec<_>>(),
            ),
            None => Key::of([&Value::Text(change.replid.clone())]),
        },
    }
}

/// The text of each scalar in a JSON array, numbers with every digit.
fn elements(json: &str) -> Option<Vec<String>> {
    let (mut rest, mut texts) = (json.trim().strip_prefix('[')?.strip_suffix(']')?.trim_start(), Vec::new());
    while !rest.is_empty() {
        let length = if rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            texts.push(strings.next()?.ok()?);
            strings.byte_offset()
        } else {
            let bare = rest.split(',').next()?;
            texts.push(bare.trim_end().into());
            bare.len()
        };
        rest = rest[length..].trim_start();
        rest = rest.strip_prefix(',').unwrap_or(rest).trim_start();
    }
    Some(texts)
}

pub fn replid_of(table: &Mapped, key: &Key) -> Result<(String, i64)> {
    let is_integer = |codec: &Codec| matches!(codec.kind, ColumnType::Integer { .. });
    if table.key_columns().all(is_integer) && key.as_str().parse::<i64>().is_ok() {
        return Ok((key.as_str().into(), 0));
    }
    let values = key.values()?;
    let mut texts = table.key_columns().zip(&values).map(|(codec, value)| (codec, text_of(codec, value)));
    Ok(match &values[..] {
        [_] => (texts.next().map(|(_, text)| text).unwrap_or_default(), 0),
        [_, Value::Integer(site)] if table.has_surrogate => {
            (texts.next().map(|(_, text)| text).unwrap_or_default(), *site)
        }
        _ => {
            let element = |(codec, text): (&Codec, String)| match codec.kind {
                ColumnType::Integer { .. } if text.parse::<i64>().is_ok() => text,
                _ => serde_json::Value::from(text).to_string(),
            };
            (format!("[{}]", texts.map(element).collect::<Vec<_>>().join(",")), 0)
        }
    })
}

/// A key that the table could not hold still needs a name, for its conflict.
pub fn plain_text(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Text(text) => text.replace('\0', "\\u0000"),
        Value::Binary(bytes) | Value::RawText(bytes) => String::from_utf8_lossy(&to_hex(bytes)).into_owned(),
    }
}

fn text_of(codec: &Codec, value: &Value) -> String {
    let Ok(Some(bytes)) = codec.encode(value) else { return plain_text(value) };
    let text = String::from_utf8_lossy(&bytes);
    if codec.kind == ColumnType::TimestampWithZone {
        text.replace("+00:00", "+00")
    } else {
        text.into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_keep_every_digit_and_character() {
        let json = r#" [12345678901234567890.50 , "a\",]", true,"" ] "#;
        assert_eq!(elements(json).unwrap(), ["12345678901234567890.50", "a\",]", "true", ""]);
        assert_eq!([elements("7"), elements(r#"["a]"#)], [None, None]);
    }
}
