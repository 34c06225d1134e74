//! Keys as the journal holds them.
//!
//! `REPLID` is for people, and SQL cannot put every key in it exactly: 7 and '7' look the same, and a float
//! loses digits. So our triggers also copy the key's values to the untyped columns `KEY1`, `KEY2` and so on,
//! and count them in `KEYPARTS`. Rowcast's own rows have `KEYPARTS` 0, and the text of a `Key` in `KEY1`.
//! Rowids, surrogates and the rows of the user's triggers have `REPLID` alone.

use rowcast_sites::engine::JournalRow;
use rowcast_sites::{Key, Value};
use rusqlite::params_from_iter;

use super::mapping::{Mapping, parameter};
use super::refuse;
use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::lossy_text;
use crate::writing::affinity::{Affinity, bound};

/// Starts a `JournalRow::replid` that is the text of a `Key`, of stored values.
const EXACT: char = '\0';

pub fn needs_parts(mapping: &Mapping) -> bool {
    !mapping.local.has_rowid_key && !mapping.local.has_surrogate
}

/// The SQL for `REPLID`. An old SQLite may have no JSON functions.
pub fn expression(parts: &[String]) -> String {
    if let [part] = parts {
        return format!("CASE WHEN typeof({part}) IN ('integer', 'text') THEN {part} ELSE quote({part}) END");
    }
    let element = |part: &String| {
        let escapes =
            [(r"'\'", r"\"), ("'\"'", "\""), ("char(10)", "n"), ("char(13)", "r"), ("char(9)", "t")];
        let escaped = escapes
            .iter()
            .fold(part.clone(), |text, (from, to)| format!(r"replace({text}, {from}, '\{to}')"));
        format!(
            "CASE typeof({part}) WHEN 'text' THEN '\"' || {escaped} || '\"' WHEN 'blob' THEN '\"' || hex({part}) || '\"' \
             WHEN 'null' THEN 'null' ELSE quote({part}) END"
        )
    };
    format!("'[' || {} || ']'", Vec::from_iter(parts.iter().map(element)).join(" || ',' || "))
}

/// A key as the triggers would journal it.
pub struct Spelling {
    pub replid: String,
    pub replgrpid: i64,
    /// For `KEY1`, if `replid` is not enough.
    pub exact: Option<Key>,
}

pub fn spell(database: &Database, mapping: Option<&Mapping>, key: &Key) -> Outcome<Spelling> {
    let stored = match mapping.map(|mapping| mapping.stored_key(key)).transpose()?.flatten() {
        Some(stored) => stored,
        None => key.values()?,
    };
    if let [Value::Integer(id), Value::Integer(site)] = *stored
        && mapping.is_some_and(|mapping| mapping.local.has_surrogate)
    {
        return Ok(Spelling { replid: id.to_string(), replgrpid: site, exact: None });
    }
    if let Some(replid) = plain(&stored) {
        return Ok(Spelling { replid, replgrpid: 0, exact: None });
    }
    let sql = format!("SELECT {}", expression(&Vec::from_iter((0..stored.len()).map(parameter))));
    let values = params_from_iter(stored.iter().map(bound));
    let replid = database.prepare_cached(&sql)?.query_row(values, |row| lossy_text(row, 0))?;
    Ok(Spelling { replid, replgrpid: 0, exact: mapping.map(|_| Key::of(&stored)) })
}

/// The key as `REPLID`, if that gives it back in a column of any affinity.
fn plain(stored: &[Value]) -> Option<String> {
    match stored {
        [Value::Integer(number)] => Some(number.to_string()),
        [Value::Text(text)] if !text.starts_with(EXACT) && text.parse::<i64>().is_err() => Some(text.clone()),
        _ => None,
    }
}

/// The `JournalRow::replid` from which `key_of` gets these stored values back.
pub fn carrying(stored: &[Value]) -> String {
    plain(stored).unwrap_or_else(|| format!("{EXACT}{}", Key::of(stored)))
}

pub fn key_of(mapping: &Mapping, change: &JournalRow) -> Outcome<Key> {
    let replid = &change.replid;
    let values = if let Some(exact) = replid.strip_prefix(EXACT) {
        Key::from_stored(exact.into()).values().ok()
    } else if mapping.local.has_surrogate {
        replid.parse().ok().map(|id| vec![Value::Integer(id), Value::Integer(change.replgrpid)])
    } else if mapping.key.len() == 1 {
        let is_text = mapping.key_columns().all(|column| column.storage.affinity == Affinity::Text);
        let number = replid.parse().ok().filter(|_| !is_text);
        Some(vec![number.map_or_else(|| Value::Text(replid.clone()), Value::Integer)])
    } else {
        serde_json::from_str::<Vec<_>>(replid).ok().and_then(|parts| parts.iter().map(from_json).collect())
    };
    let Some(values) = values.filter(|values| values.len() == mapping.key.len()) else {
        return refuse(
            format!(
                "the journal row {} has the REPLID {replid:?}, which is no key of {:?}",
                change.id, change.table_name
            ),
            "correct that row with UPDATE, and the trigger that wrote it; a key of several columns is a JSON array",
        );
    };
    let stored =
        mapping.key_columns().zip(&values).map(|(c, value)| c.storage.affinity.apply(value).into_owned());
    Ok(mapping.key_of_stored(stored))
}

fn from_json(part: &serde_json::Value) -> Option<Value> {
    match part {
        serde_json::Value::Null => Some(Value::Null),
        serde_json::Value::String(text) => Some(Value::Text(text.clone())),
        number => number.as_i64().map(Value::Integer).or_else(|| number.as_f64().map(Value::Float)),
    }
}
