//! One value as native JSON.

use std::io::Write;

use rowcast_model::{Kind, Value};

use crate::json;

#[inline]
pub fn write(out: &mut Vec<u8>, value: Value<'_>, kind: Kind) {
    match value {
        Value::Null | Value::Absent => out.extend_from_slice(b"null"),
        Value::Boolean(true) => out.extend_from_slice(b"true"),
        Value::Boolean(false) => out.extend_from_slice(b"false"),
        // Many parsers read "-0" as the integer 0, which loses the sign.
        Value::Float(b"-0") => out.extend_from_slice(b"-0.0"),
        Value::Float(word) if !is_finite(word) => json::string(out, word),
        Value::Integer(digits) | Value::Float(digits) => out.extend_from_slice(digits),
        Value::Text(text) if kind == Kind::TimeWithZone => {
            write_time_in_utc(out, text).unwrap_or_else(|| json::string(out, text));
        }
        Value::Text(text) => json::string(out, text),
        Value::Binary(bytes) | Value::RawText(bytes) => json::base64(out, bytes),
        Value::Array(array) => {
            json::list(out, b"[]", array.elements(), |out, element| write(out, element, kind))
        }
    }
}

pub fn is_finite(float: &[u8]) -> bool {
    float.last().is_some_and(u8::is_ascii_digit)
}

/// The type of a value that is written as a string, where its column would suggest another.
#[inline]
pub fn surprising_type(value: Value<'_>, kind: Kind) -> Option<&'static str> {
    match value {
        Value::RawText(_) => Some("raw_text"),
        Value::Binary(_) if kind != Kind::Binary => Some("binary"),
        Value::Text(_) if matches!(kind, Kind::Binary | Kind::Float | Kind::Integer) => Some("text"),
        Value::Float(word) if kind != Kind::Float && !is_finite(word) => Some("float"),
        _ => None,
    }
}

/// Turns `10:00:00.5+02` into `08:00:00.5Z`.
fn write_time_in_utc(out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    const DAY: i32 = 86_400;
    let text = std::str::from_utf8(text).ok()?;
    let (local, offset) = text.split_at(text.find(['+', '-'])?);
    let (clock, fraction) = local.split_at(local.find('.').unwrap_or(local.len()));
    let seconds = |clock: &str| -> Option<i32> {
        clock
            .split(':')
            .zip([3600, 60, 1])
            .map(|(part, unit)| Some(i32::from(part.parse::<u8>().ok()?) * unit))
            .sum()
    };
    let east = seconds(&offset[1..])? * if offset.starts_with('-') { -1 } else { 1 };
    // With no offset there is nothing to wrap, and 24:00:00 stays itself.
    let utc = if east == 0 { seconds(clock)? } else { (seconds(clock)? - east).rem_euclid(DAY) };
    fraction.bytes().skip(1).all(|byte| byte.is_ascii_digit()).then_some(())?;
    write!(out, "\"{:02}:{:02}:{:02}{fraction}Z\"", utc / 3600, utc / 60 % 60, utc % 60).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_time_with_a_zone_wraps_round_midnight() {
        for (stored, utc) in [
            ("10:20:30.123456+02", "08:20:30.123456Z"),
            ("00:10:00+05:30", "18:40:00Z"),
            ("23:00:00-08:00:01", "07:00:01Z"),
            ("24:00:00+00", "24:00:00Z"),
        ] {
            let mut out = Vec::new();
            super::write_time_in_utc(&mut out, stored.as_bytes());
            assert_eq!(String::from_utf8(out).unwrap(), format!("{utc:?}"));
        }
    }
}
