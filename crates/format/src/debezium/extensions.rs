//! The types of PostgreSQL's extensions hstore, PostGIS and pgvector, from their text forms.

use super::value::{parse, split_at_byte, write_float};
use crate::json;

/// `"a"=>"1", "b"=>NULL` becomes a string that holds `{"a":"1","b":null}`.
pub fn write_hstore(out: &mut Vec<u8>, mut text: &[u8]) -> Option<()> {
    let start = out.len();
    out.push(b'{');
    while !text.is_empty() {
        text = copy_quoted(out, text)?.strip_prefix(b"=>")?;
        out.push(b':');
        text = match text.strip_prefix(b"NULL") {
            Some(rest) => {
                out.extend_from_slice(b"null");
                rest
            }
            None => copy_quoted(out, text)?,
        };
        if !text.is_empty() {
            text = text.strip_prefix(b", ")?;
            out.push(b',');
        }
    }
    out.push(b'}');
    let object = start..out.len();
    out.push(b'"');
    for at in object.clone() {
        if b"\"\\".contains(&out[at]) {
            out.push(b'\\');
        }
        out.push(out[at]);
    }
    out.push(b'"');
    out.drain(object);
    Some(())
}

/// Returns what follows the closing quote.
fn copy_quoted<'a>(out: &mut Vec<u8>, text: &'a [u8]) -> Option<&'a [u8]> {
    let mut rest = text.strip_prefix(b"\"")?;
    out.push(b'"');
    loop {
        json::escaped(out, rest.split_off(..rest.iter().position(|byte| b"\"\\".contains(byte))?)?);
        if *rest.split_off_first()? == b'"' {
            out.push(b'"');
            return Some(rest);
        }
        json::escaped(out, rest.split_off(..1)?);
    }
}

/// From extended WKB in hex.
pub fn write_geometry(out: &mut Vec<u8>, hex: &[u8]) -> Option<()> {
    const HAS_SRID: u32 = 0x2000_0000;
    (hex.len().is_multiple_of(2) && hex.iter().all(u8::is_ascii_hexdigit)).then_some(())?;
    let digit = |hex: u8| (hex & 15) + 9 * (hex >> 6);
    let bytes = hex.chunks_exact(2).map(|pair| digit(pair[0]) << 4 | digit(pair[1]));
    let mut header = bytes.clone();
    let read = if header.next()? == 1 { u32::from_le_bytes } else { u32::from_be_bytes };
    let mut word = || Some(read([header.next()?, header.next()?, header.next()?, header.next()?]));
    out.extend_from_slice(br#"{"wkb":"#);
    json::base64_of(out, bytes);
    out.extend_from_slice(br#","srid":"#);
    match word()? & HAS_SRID {
        0 => out.extend_from_slice(b"null"),
        _ => json::number(out, word()? as i32),
    }
    out.push(b'}');
    Some(())
}

/// From `[1,2.5]`.
pub fn write_vector(out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    let numbers = text.strip_prefix(b"[")?.strip_suffix(b"]")?.split(|&byte| byte == b',');
    numbers.clone().try_for_each(|number| parse::<f64>(number).map(drop))?;
    json::list(out, b"[]", numbers, write_float);
    Some(())
}

/// From `{1:0.5,3:2}/5`. The converter writes a map whose keys are no strings as a list of pairs.
pub fn write_sparse_vector(out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    let (entries, dimensions) = split_at_byte(text, b'/')?;
    let entries = entries.strip_prefix(b"{")?.strip_suffix(b"}")?.split(|&byte| byte == b',');
    let entries = entries.filter(|entry| !entry.is_empty()).map(|entry| {
        let (index, number) = split_at_byte(entry, b':')?;
        Some((parse::<i16>(index)?, parse::<f64>(number).map(|_| number)?))
    });
    entries.clone().try_for_each(|entry| entry.map(drop))?;
    out.extend_from_slice(br#"{"dimensions":"#);
    json::number(out, parse::<i16>(dimensions)?);
    out.extend_from_slice(br#","vector":"#);
    json::list(out, b"[]", entries.flatten(), |out, (index, number)| {
        out.push(b'[');
        json::number(out, index);
        out.push(b',');
        write_float(out, number);
        out.push(b']');
    });
    out.push(b'}');
    Some(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn written(write: fn(&mut Vec<u8>, &[u8]) -> Option<()>, text: &str) -> Option<Value> {
        let mut out = Vec::new();
        write(&mut out, text.as_bytes()).map(|()| serde_json::from_slice(&out).unwrap())
    }

    #[test]
    fn a_geometry_keeps_its_bytes_and_shows_its_srid() {
        let point = written(write_geometry, "0101000020E6100000000000000000F03F0000000000000040");
        assert_eq!(point, Some(json!({ "wkb": "AQEAACDmEAAAAAAAAAAA8D8AAAAAAAAAQA==", "srid": 4326 })));
        let empty = written(write_geometry, "000000000700000000");
        assert_eq!(empty, Some(json!({ "wkb": "AAAAAAcAAAAA", "srid": null })));
        assert_eq!(written(write_geometry, "POINT(1 2)"), None);
    }

    #[test]
    fn vectors_become_numbers() {
        assert_eq!(written(write_vector, "[1,-2.5,1e-07]"), Some(json!([1.0, -2.5, 1e-7])));
        let sparse = written(write_sparse_vector, "{1:0.5,3:2}/5");
        assert_eq!(sparse, Some(json!({ "dimensions": 5, "vector": [[1, 0.5], [3, 2.0]] })));
        assert_eq!(written(write_sparse_vector, "{}/40000"), None);
    }
}
