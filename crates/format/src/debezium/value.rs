//! One value in Debezium's encoding. `None` means that it has none, and leaves the output unfinished.

use rowcast_model::{Kind, Value};

use super::time::{self, Unit};
use super::{decimal, extensions, mysql};
use crate::json;

/// Every integer of so many digits is a double exactly.
const EXACT_DOUBLE_DIGITS: usize = 15;

#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    Boolean,
    Integer,
    /// Past 63 bits it does not fit.
    Unsigned,
    Float,
    Text,
    Uuid,
    Binary,
    /// With its scale.
    Decimal(i32),
    VariableDecimal,
    Money,
    Date,
    Time(Unit),
    ZonedTime,
    Timestamp(Unit),
    /// With its digits after the point.
    ZonedTimestamp(usize),
    Interval,
    Bit,
    Bits,
    /// MySQL's are numbers. With how many there are.
    NumberAsBits(u32),
    /// MySQL's, as it stores them.
    StoredGeometry {
        is_point: bool,
    },
    Point,
    Hstore,
    Geometry,
    Vector,
    SparseVector,
}

impl Encoding {
    #[inline]
    pub fn write(self, out: &mut Vec<u8>, value: Value<'_>) -> Option<()> {
        match (self, value) {
            (Self::Integer, Value::Integer(digits)) => out.extend_from_slice(digits),
            (Self::Text | Self::Uuid, Value::Text(text)) => json::string(out, text),
            (Self::Boolean, Value::Boolean(truth)) => {
                out.extend_from_slice(if truth { b"true" } else { b"false" })
            }
            (Self::Float, Value::Float(text)) => write_float(out, text),
            (Self::Float, Value::Integer(digits)) if digits.len() <= EXACT_DOUBLE_DIGITS => {
                write_float(out, digits)
            }
            (Self::Binary, Value::Binary(bytes)) => json::base64(out, bytes),
            (Self::Unsigned, Value::Integer(digits)) => json::number(out, parse::<i64>(digits)?),
            (Self::NumberAsBits(bits), Value::Integer(digits)) => mysql::write_bits(out, digits, bits)?,
            (Self::StoredGeometry { is_point }, Value::Binary(stored)) => {
                mysql::write_geometry(out, stored, is_point)?
            }
            (_, Value::Text(text)) => return self.write_from_text(out, text),
            _ => return None,
        }
        Some(())
    }

    pub fn write_array(self, out: &mut Vec<u8>, value: Value<'_>) -> Option<()> {
        let mut written = Some(());
        match value {
            Value::Null => out.extend_from_slice(b"null"),
            Value::Array(array) => json::list(out, b"[]", array.elements(), |out, element| {
                written = written.and_then(|()| self.write_array(out, element));
            }),
            _ => written = self.write(out, value),
        }
        written
    }

    fn write_from_text(self, out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
        match self {
            Self::Decimal(scale) => decimal::write(out, text, scale)?,
            Self::VariableDecimal => decimal::write_with_scale(out, text)?,
            Self::Money => decimal::write_money(out, text)?,
            Self::Date => json::number(out, time::days(text)?),
            Self::Time(unit) => json::number(out, time::since_midnight(text, unit)?),
            Self::Timestamp(unit) => json::number(out, time::since_epoch(text, unit)?),
            Self::ZonedTime => crate::value::write(out, Value::Text(text), Kind::TimeWithZone),
            Self::ZonedTimestamp(digits) => time::write_zoned(out, text, digits)?,
            Self::Interval => json::number(out, time::interval_micros(text)?),
            Self::Bit if matches!(text, b"0" | b"1") => {
                Self::Boolean.write(out, Value::Boolean(text == b"1"))?
            }
            Self::Bits => write_bits(out, text)?,
            Self::Point => write_point(out, text)?,
            Self::Hstore => extensions::write_hstore(out, text)?,
            Self::Geometry => extensions::write_geometry(out, text)?,
            Self::Vector => extensions::write_vector(out, text)?,
            Self::SparseVector => extensions::write_sparse_vector(out, text)?,
            _ => return None,
        }
        Some(())
    }
}

/// Never like an integer, as some consumers infer types.
pub fn write_float(out: &mut Vec<u8>, text: &[u8]) {
    if !crate::value::is_finite(text) {
        return json::string(out, text);
    }
    out.extend_from_slice(text);
    if text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-') {
        out.extend_from_slice(b".0");
    }
}

pub fn parse<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    std::str::from_utf8(text).ok()?.parse().ok()
}

pub fn split_at_byte(text: &[u8], byte: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&found| found == byte)?;
    Some((&text[..at], &text[at + 1..]))
}

/// The bits as one number, least byte first, with no leading zeros.
fn write_bits(out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    text.iter().all(|bit| b"01".contains(bit)).then_some(())?;
    let bits = &text[text.iter().position(|&bit| bit == b'1').unwrap_or(text.len())..];
    json::base64_of(out, bits.rchunks(8).map(|bits| bits.iter().fold(0, |byte, bit| byte << 1 | bit & 1)));
    Some(())
}

fn write_point(out: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    const LITTLE_ENDIAN_POINT: [u8; 5] = [1, 1, 0, 0, 0];
    let (x, y) = split_at_byte(text.strip_prefix(b"(")?.strip_suffix(b")")?, b',')?;
    let coordinates = [parse::<f64>(x)?, parse(y)?].map(f64::to_le_bytes);
    out.extend_from_slice(br#"{"x":"#);
    write_float(out, x);
    out.extend_from_slice(br#","y":"#);
    write_float(out, y);
    out.extend_from_slice(br#","wkb":"#);
    json::base64_of(out, LITTLE_ENDIAN_POINT.into_iter().chain(coordinates.into_iter().flatten()));
    out.extend_from_slice(br#","srid":null}"#);
    Some(())
}
