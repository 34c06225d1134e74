//! MySQL's binary JSON, written byte for byte as the server prints it.

use std::io::Write;

use base64::Engine;

use super::number::{signed, write_decimal, write_padded};
use super::time::Clock;
use crate::source::binlog::column_types as types;
use crate::wire::Input;

/// The server's own limit is 100.
const DEEPEST: usize = 150;
const BASE64_LINE: usize = 76;

/// Entries may point at the same bytes, so a damaged document could grow without end. In a sound one, what grows
/// most is a control character, to six bytes.
pub fn longest_text(stored_bytes: usize) -> usize {
    stored_bytes.saturating_mul(8)
}

/// A value's type, and the bytes from its start to the end of what holds it.
#[derive(Clone, Copy)]
pub struct Node<'a>(u8, &'a [u8]);

impl<'a> Node<'a> {
    /// An empty document is what the server stores for NULL where NULL is not allowed.
    pub fn of_document(document: &'a [u8]) -> Self {
        document.split_first().map_or(Self(4, &[0]), |(kind, rest)| Self(*kind, rest))
    }

    pub fn is_object(self) -> bool {
        self.0 <= 1
    }

    pub fn is_array(self) -> bool {
        matches!(self.0, 2 | 3)
    }

    /// Each member of an object with its key, or each element of an array with an empty one.
    pub fn for_each(self, mut visit: impl FnMut(&'a [u8], Self) -> Option<()>) -> Option<()> {
        let (Self(kind, bytes), mut header) = (self, self.1);
        let width = if kind & 1 == 1 { 4 } else { 2 };
        let (count, _size) = (header.take_uint(width)? as usize, header.take_uint(width)?);
        let mut keys = header.take_bytes(if self.is_object() { count * (width + 2) } else { 0 })?;
        for _ in 0..count {
            let key = match keys.take_uint(width) {
                Some(start) => bytes.get(start as usize..)?.get(..keys.take_u16()?.into())?,
                None => &[],
            };
            let (kind, mut entry) = (header.take_u8()?, header.take_bytes(width)?);
            let is_inline = matches!(kind, 4..=6) || (width == 4 && matches!(kind, 7 | 8));
            visit(
                key,
                Self(kind, if is_inline { entry } else { bytes.get(entry.take_uint(width)? as usize..)? }),
            )?;
        }
        Some(())
    }

    pub fn write(self, text: &mut Vec<u8>, depth: usize, longest: usize) -> Option<()> {
        let Self(kind, mut bytes) = self;
        let mut digits = itoa::Buffer::new();
        let plain = match kind {
            _ if text.len() > longest => return None,
            0..=3 if depth < DEEPEST => {
                let mut list = List::open(text, self.is_object());
                self.for_each(|key, value| value.write(list.next(key), depth + 1, longest))?;
                list.close();
                return Some(());
            }
            4 => ["null", "true", "false"].get(usize::from(bytes.take_u8()?))?,
            5 | 7 | 9 => digits.format(signed(bytes.take_bytes(1 << ((kind - 3) / 2))?)?),
            6 | 8 | 10 => digits.format(bytes.take_uint(1 << ((kind - 4) / 2))?),
            11 => return write_double(text, f64::from_bits(bytes.take_uint(8)?)),
            12 => {
                write_string(text, std::str::from_utf8(take_sized(&mut bytes)?).ok()?.as_bytes());
                return Some(());
            }
            15 => return write_opaque(text, bytes.take_u8()?, take_sized(&mut bytes)?),
            _ => return None,
        };
        text.extend_from_slice(plain.as_bytes());
        Some(())
    }
}

/// The punctuation of an object or an array.
pub struct List<'a> {
    text: &'a mut Vec<u8>,
    is_object: bool,
    is_empty: bool,
}

impl<'a> List<'a> {
    pub fn open(text: &'a mut Vec<u8>, is_object: bool) -> Self {
        text.push(if is_object { b'{' } else { b'[' });
        Self { text, is_object, is_empty: true }
    }

    /// Gives the text, ready for the next value.
    pub fn next(&mut self, key: &[u8]) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.is_empty) {
            self.text.extend_from_slice(b", ");
        }
        if self.is_object {
            write_string(self.text, key);
            self.text.extend_from_slice(b": ");
        }
        self.text
    }

    pub fn close(self) {
        self.text.push(if self.is_object { b'}' } else { b']' });
    }
}

pub fn write(text: &mut Vec<u8>, document: &[u8]) -> Option<()> {
    Node::of_document(document).write(text, 0, longest_text(document.len()))?;
    std::str::from_utf8(text).ok().map(drop)
}

/// Its length comes first, seven bits to a byte.
fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut length = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = bytes.take_u8()?;
        length |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return bytes.take_bytes(length.try_into().ok()?);
        }
    }
    None
}

fn write_string(text: &mut Vec<u8>, mut string: &[u8]) {
    text.push(b'"');
    while let Some(at) = string.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20)) {
        text.extend_from_slice(&string[..at]);
        match b"\"\\\x08\x0c\n\r\t".iter().position(|special| *special == string[at]) {
            Some(place) => text.extend([b'\\', b"\"\\bfnrt"[place]]),
            None => text.extend(format!("\\u{:04x}", string[at]).bytes()),
        }
        string = &string[at + 1..];
    }
    text.extend_from_slice(string);
    text.push(b'"');
}

/// With an exponent only where plain digits would need many zeros, and never like an integer.
fn write_double(text: &mut Vec<u8>, number: f64) -> Option<()> {
    // Like the server, and unlike the standard library, this rounds a last digit that is halfway to an even one.
    let mut shortest = ryu::Buffer::new();
    let shortest = shortest.format(number.abs());
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = format!("{whole}{fraction}");
    let significant = all.trim_start_matches('0');
    let point = exponent.parse::<i32>().ok()? + significant.len() as i32 - fraction.len() as i32;
    let digits = significant.trim_end_matches('0');
    let (count, zeros) = (digits.len() as i32, |count: i32| "0".repeat(count as usize));
    text.extend(number.is_sign_negative().then_some(b'-'));
    match point {
        _ if digits.is_empty() => write!(text, "0.0"),
        _ if point < -14 || (point > 15 && count <= point) => {
            write!(text, "{}{}{}e{}", &digits[..1], if count > 1 { "." } else { "" }, &digits[1..], point - 1)
        }
        ..=0 => write!(text, "0.{}{digits}", zeros(-point)),
        _ if point >= count => write!(text, "{digits}{}.0", zeros(point - count)),
        _ => write!(text, "{}.{}", &digits[..point as usize], &digits[point as usize..]),
    }
    .ok()
}

/// A value of one of SQL's types.
fn write_opaque(text: &mut Vec<u8>, kind: u8, mut bytes: &[u8]) -> Option<()> {
    if kind == types::DECIMAL {
        let (precision, scale) = (bytes.take_u8()?, bytes.take_u8()?);
        return write_decimal(text, bytes, precision.into(), scale.into());
    }
    text.push(b'"');
    if [types::DATE, types::OLD_TIME, types::OLD_DATETIME, types::OLD_TIMESTAMP].contains(&kind) {
        let packed = bytes.take_uint(8)? as i64;
        let (whole, micros) = (packed.unsigned_abs() >> 24, packed.unsigned_abs() & 0xff_ffff);
        let clock = match kind {
            types::OLD_TIME => Clock::of_packed_time(packed < 0, whole, micros),
            _ => Clock::of_packed_datetime(whole, micros),
        };
        if kind != types::OLD_TIME {
            clock.write_date(text)?;
        }
        if kind != types::DATE {
            text.extend((kind != types::OLD_TIME).then_some(b' '));
            clock.write_whole_seconds(text)?;
            text.push(b'.');
            write_padded(text, clock.micros, 6);
        }
    } else {
        write!(text, "base64:type{kind}:").ok()?;
        let encoded = base64::engine::general_purpose::STANDARD.encode(bytes);
        text.extend(Vec::from_iter(encoded.as_bytes().chunks(BASE64_LINE)).join(&b"\\n"[..]));
    }
    text.push(b'"');
    Some(())
}
