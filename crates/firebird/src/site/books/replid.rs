//! Keys as the journal has them. A trigger spells a key in bytes: one column's text, or a JSON array of several.
//! Those are the `REPLID` if they are UTF-8 and short enough. If not they go to `EXACTID`, and `REPLID` is a hash.

use data_encoding::HEXUPPER;
use rowcast_sites::engine::JournalRow;
use rowcast_sites::{ColumnType, Key, Value, canonical};

use crate::catalog::FieldType;
use crate::charset::Charset;
use crate::names::digest;
use crate::site::mapping::KeyColumns;
use crate::values::{Codec, column_type};
use crate::wire::Datum;

pub const MAX_REPLID_BYTES: usize = 255;
/// The `REPLID` of a key that the trigger could not spell.
pub const UNSPELT: &str = "#unreadable key";
/// Starts a `JournalRow::replid` that carries `EXACTID`, in hexadecimal.
const CARRIED: char = '\0';

/// In an array it has no quotes.
pub fn is_bare(kind: FieldType) -> bool {
    matches!(kind, FieldType::Integer { .. })
}

pub fn carrying(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.starts_with(CARRIED) => text.into(),
        _ => format!("{CARRIED}{}", HEXUPPER.encode(bytes)),
    }
}

/// A user's trigger may write anything. What names no row gives a key that matches none.
pub fn key_of_change(table: &KeyColumns, change: &JournalRow, none: Charset) -> Key {
    let carried = change.replid.strip_prefix(CARRIED).and_then(|hex| HEXUPPER.decode(hex.as_bytes()).ok());
    let bytes = carried.unwrap_or_else(|| change.replid.clone().into_bytes());
    let parts = match table.codecs.len() {
        1 => Some(vec![bytes]),
        2 if table.has_surrogate => Some(vec![bytes, change.replgrpid.to_string().into_bytes()]),
        count => elements(&bytes).filter(|parts| parts.len() == count),
    };
    let values = parts
        .map(|parts| table.codecs.iter().zip(parts).map(|(codec, part)| value(codec, part, none)).collect());
    Key::of(&values.unwrap_or_else(|| vec![Value::Text(change.replid.clone())]))
}

fn value(codec: &Codec, bytes: Vec<u8>, none: Charset) -> Value {
    let kind = codec.column.kind;
    if let FieldType::Binary { bytes: length } | FieldType::Varbinary { bytes: length } = kind {
        let digits = Vec::from_iter(bytes.iter().copied().filter(|&byte| byte != b'-'));
        let uuid =
            HEXUPPER.decode(&digits.to_ascii_uppercase()).ok().filter(|_| length == 16 && bytes.len() == 36);
        return codec.decode(Datum::Binary(uuid.unwrap_or(bytes)));
    }
    let text = match if codec.column.has_no_charset() { none } else { Charset::Utf8 }.decode(bytes) {
        Ok(text) if kind.is_text() => return codec.decode(Datum::Text(text)),
        Ok(text) => text,
        Err(bytes) => return Value::RawText(bytes),
    };
    let datum = match kind {
        FieldType::Float => float(&text).map(|number| Datum::Float(number as f32)),
        FieldType::Double => float(&text).map(Datum::Double),
        FieldType::Integer { bits: ..=64 } if text.parse::<i64>().is_ok() => {
            text.parse::<i64>().ok().map(Datum::from)
        }
        _ => codec.convert(&canonical(&Value::Text(text.trim().into()), column_type(&codec.column))),
    };
    datum.map_or(Value::Text(text), |datum| codec.decode(datum))
}

/// Firebird prints too few digits of a fraction, so the trigger writes `HIGH:LOW:EXPONENT`, with 28 bits in each
/// of the first two.
fn float(text: &str) -> Option<f64> {
    let [high, low, exponent] = *Vec::from_iter(text.split(':')) else { return text.trim().parse().ok() };
    let (high, low, exponent) =
        (high.parse::<f64>().ok()?, low.parse::<f64>().ok()?, exponent.parse::<i32>().ok()?);
    let unit = 2f64.powi(-28);
    Some((high + low * unit) * unit * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

/// The bytes of each scalar in a JSON array.
fn elements(json: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (mut rest, mut parts) =
        (json.trim_ascii().strip_prefix(b"[")?.strip_suffix(b"]")?.trim_ascii(), Vec::new());
    while !rest.is_empty() {
        let mut part = Vec::new();
        if let Some(quoted) = rest.strip_prefix(b"\"") {
            rest = quoted;
            loop {
                match *rest.split_off_first()? {
                    b'"' => break,
                    b'\\' => part.push(*rest.split_off_first()?),
                    byte => part.push(byte),
                }
            }
        } else {
            part.extend(
                rest.split_off(..rest.iter().position(|&byte| byte == b',').unwrap_or(rest.len()))?
                    .trim_ascii(),
            );
        }
        parts.push(part);
        rest = rest.trim_ascii_start();
        rest = rest.strip_prefix(b",").unwrap_or(rest).trim_ascii_start();
    }
    Some(parts)
}

/// The bytes that a trigger would spell, and `REPLGRPID`.
pub fn spell(table: Option<&KeyColumns>, values: &[Value], none: Charset) -> (Vec<u8>, i64) {
    let codec = |place: usize| table.and_then(|table| table.codecs.get(place));
    match values {
        [only] => (part(codec(0), only, none), 0),
        [id, Value::Integer(site)] if table.is_some_and(|table| table.has_surrogate) => {
            (part(codec(0), id, none), *site)
        }
        _ => {
            let element = |(place, value)| {
                let bytes = part(codec(place), value, none);
                if codec(place).is_some_and(|codec| is_bare(codec.column.kind))
                    && matches!(value, Value::Integer(_))
                {
                    return bytes;
                }
                let escaped = bytes
                    .into_iter()
                    .flat_map(|byte| b"\\\"".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
                [b'"'].into_iter().chain(escaped).chain([b'"']).collect()
            };
            ([b"[", &*Vec::from_iter(values.iter().enumerate().map(element)).join(&b','), b"]"].concat(), 0)
        }
    }
}

fn part(codec: Option<&Codec>, value: &Value, none: Charset) -> Vec<u8> {
    let text = match (value, codec.and_then(|codec| Some((codec, codec.encode(value)?)))) {
        (_, Some((codec, Datum::Text(text)))) if codec.column.has_no_charset() => {
            return none.encode(&text).unwrap_or_default().into_owned();
        }
        (_, Some((codec, Datum::Binary(bytes))))
            if codec.column.kind == (FieldType::Binary { bytes: 16 }) =>
        {
            let hex = Value::Text(HEXUPPER.encode(&bytes));
            return part(None, &canonical(&hex, ColumnType::Uuid), none).to_ascii_uppercase();
        }
        (_, Some((_, Datum::Boolean(truth)))) => truth.to_string().to_uppercase(),
        (_, Some((_, Datum::Time(time)))) => format!("{time:.4}"),
        (_, Some((_, Datum::Timestamp(at)))) => format!("{} {:.4}", at.date(), at.time()),
        (Value::Null, _) => "null".into(),
        (Value::Integer(number), _) => number.to_string(),
        (Value::Float(number), _) => number.to_string(),
        (Value::Text(text), _) => text.clone(),
        (Value::Binary(bytes) | Value::RawText(bytes), _) => return bytes.clone(),
    };
    text.into_bytes()
}

/// `REPLID` and `EXACTID`.
pub fn stored(bytes: Vec<u8>) -> [Datum; 2] {
    match str::from_utf8(&bytes) {
        Ok(text) if bytes.len() <= MAX_REPLID_BYTES => [text.into(), Datum::Null],
        _ => [format!("#{}", firebird_hash(&bytes)).into(), bytes.into()],
    }
}

/// What Firebird's `HASH` gives.
fn firebird_hash(bytes: &[u8]) -> i64 {
    bytes.iter().fold(0i64, |hash, &byte| {
        let hash = (hash << 4).wrapping_add(byte.into());
        let top = hash & (0xf << 60);
        (hash ^ (top >> 56)) & !top
    })
}

/// For people. It fits a `REPLID` column of any engine, and differs for each key.
pub fn readable(bytes: Vec<u8>, none: Charset) -> String {
    let text = String::from_utf8(bytes).or_else(|error| none.decode(error.into_bytes()));
    let text = text.unwrap_or_else(|bytes| HEXUPPER.encode(&bytes)).replace('\0', "\\u0000");
    if text.chars().nth(MAX_REPLID_BYTES).is_none() {
        return text;
    }
    format!("{}#{}", String::from_iter(text.chars().take(200)), &digest(text.as_bytes())[..32])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_keep_every_byte() {
        let json = b" [12.50 , \"a\\\",]\xff\\\\\", true,\"\" ] ";
        assert_eq!(elements(json).unwrap(), [&b"12.50"[..], b"a\",]\xff\\", b"true", b""]);
        assert_eq!([elements(b"7"), elements(b"[\"a]")], [None, None]);
    }
}
