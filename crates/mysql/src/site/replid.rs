//! Keys as the journal holds them. A trigger runs in the application's session, so nothing here may depend
//! on that session's time zone or character set.

use data_encoding::HEXUPPER_PERMISSIVE;
use rowcast_model::{Error, Result};
use rowcast_sites::engine::JournalRow;
use rowcast_sites::{Key, Table, Value};

use crate::store::column::{Class, Column};
use crate::store::{Codec, View, joined};

/// The SQL for `REPLID` and `REPLGRPID`, from each of the key's columns and the SQL for its value.
pub fn expressions(parts: &[(&Column, String)], has_surrogate: bool) -> [String; 2] {
    let element = |(column, value): &(&Column, String)| match column.is_whole_number() {
        true => text_of(column, value),
        false => format!("JSON_QUOTE({})", text_of(column, value)),
    };
    match parts {
        [(id, value), (_, site)] if has_surrogate => [text_of(id, value), site.clone()],
        [(column, value)] => [text_of(column, value), "0".into()],
        _ => [format!("CONCAT('[', {}, ']')", joined(parts.iter().map(element), ", ',', ")), "0".into()],
    }
}

fn text_of(column: &Column, value: &str) -> String {
    let shown = match column.class {
        Class::Bytes { .. } => format!("HEX({value})"),
        Class::Timestamp { .. } => format!(
            "IF(UNIX_TIMESTAMP({value}) > 0, CAST(TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP({value}) * 1000000 MICROSECOND AS CHAR), \
             '0000-00-00 00:00:00')"
        ),
        _ => column.readable(value),
    };
    format!("CAST({shown} AS CHAR CHARACTER SET utf8mb4)")
}

pub fn spell(key: &Key, has_surrogate: bool) -> Result<(String, i64)> {
    let text = |value: &Value| match value {
        Value::Null => "null".into(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Text(text) => text.clone(),
        Value::Binary(bytes) | Value::RawText(bytes) => HEXUPPER_PERMISSIVE.encode(bytes),
    };
    let element = |value: &Value| match value {
        Value::Null | Value::Integer(_) => text(value),
        _ => serde_json::Value::from(text(value)).to_string(),
    };
    Ok(match &key.values()?[..] {
        [id, Value::Integer(site)] if has_surrogate => (text(id), *site),
        [only] => (text(only), 0),
        parts => (format!("[{}]", joined(parts.iter().map(element), ",")), 0),
    })
}

pub fn key_of(view: &View, table: &Table, change: &JournalRow) -> Result<Key> {
    let element = |part: serde_json::Value| match part {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    let parts = match view.key.len() {
        1 => vec![change.replid.clone()],
        _ if table.has_surrogate => vec![change.replid.clone(), change.replgrpid.to_string()],
        _ => serde_json::from_str::<Vec<_>>(&change.replid)
            .unwrap_or_default()
            .into_iter()
            .map(element)
            .collect(),
    };
    let values: Option<Vec<Value>> =
        view.key_codecs().zip(&parts).map(|(codec, text)| value_of(codec, text)).collect();
    values.filter(|_| parts.len() == view.key.len()).map(|values| Key::of(&values)).ok_or_else(|| {
        let JournalRow { id, replid, table_name, .. } = change;
        Error::failed(format!("the journal row {id} has the REPLID {replid:?}, which is no key of {table_name:?}")).with_fix(
            "correct that row with UPDATE, and the trigger that wrote it; binary is in hex, and a key of several columns is a JSON array",
        )
    })
}

fn value_of(codec: &Codec, text: &str) -> Option<Value> {
    match codec.column.class {
        Class::Bytes { .. } => HEXUPPER_PERMISSIVE.decode(text.as_bytes()).ok().map(Value::Binary),
        Class::Timestamp { .. } => Some(codec.decode(Some(text.trim_end_matches("+00:00").as_bytes()))),
        _ => Some(codec.decode(Some(text.as_bytes()))),
    }
}
