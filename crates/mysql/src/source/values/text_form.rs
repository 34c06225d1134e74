//! A value as a query gives it, on a connection that converts no charset.

use rowcast_model::{Result, RowWriter, Value};

use super::Codec;
use super::number::push_float;
use crate::source::charset::Charsets;
use crate::source::schema::{ColumnDefinition, DataType};
use crate::wire::{Connection, quote_name};

pub enum TextForm {
    Integer,
    Decimal,
    Single,
    Double,
    /// With what follows it in the log.
    Time(&'static [u8]),
    Json,
    /// A query gives the bytes that the binlog has.
    Stored(Codec),
}

impl TextForm {
    /// Gives the expression to select, too.
    pub fn of(
        column: &ColumnDefinition,
        charsets: &mut Charsets,
        sql: &mut Connection,
    ) -> Result<(String, Self)> {
        let name = quote_name(&column.name);
        // The server would print a `FLOAT` with six digits, and a `DOUBLE(7,2)` with two after the point.
        let (double, bytes) = (format!("{name} * 1e0"), format!("CAST({name} AS BINARY)"));
        Ok(match (&column.data_type, &column.charset) {
            (_, Some(charset)) => (name, Self::Stored(Codec::Text(charsets.get(charset, sql)?))),
            (DataType::Integer { .. } | DataType::Year, _) => (name, Self::Integer),
            (DataType::Bit(_), _) => (format!("CAST({name} AS UNSIGNED)"), Self::Integer),
            (DataType::Decimal { .. }, _) => (name, Self::Decimal),
            (DataType::Float { bytes: 4, .. }, _) => (double, Self::Single),
            (DataType::Float { .. }, _) => (double, Self::Double),
            (DataType::Date | DataType::Time(_) | DataType::DateTime(_), _) => (name, Self::Time(b"")),
            (DataType::Timestamp(_), _) => (name, Self::Time(b"Z")),
            (DataType::Json, _) => (name, Self::Json),
            (DataType::Uuid, _) => (bytes, Self::Stored(Codec::Uuid)),
            (DataType::Inet4, _) => (bytes, Self::Stored(Codec::Inet4)),
            (DataType::Inet6, _) => (bytes, Self::Stored(Codec::Inet6)),
            _ => (name, Self::Stored(Codec::Binary { padded_to: 0 })),
        })
    }

    #[inline]
    pub fn push(&self, row: &mut RowWriter<'_>, value: &[u8], scratch: &mut Vec<u8>) -> Option<()> {
        let double = || std::str::from_utf8(value).ok()?.parse::<f64>().ok();
        match self {
            Self::Integer => row.push(Value::Integer(without_zero_fill(value))),
            Self::Decimal => row.push(Value::Text(without_zero_fill(value))),
            Self::Single => push_float(row, double()? as f32),
            Self::Double => push_float(row, double()?),
            Self::Json => row.push(Value::from_text(value)),
            Self::Time(zone) => {
                let mut value = value;
                if value.contains(&b'.') {
                    value = &value[..=value.iter().rposition(|&digit| digit != b'0')?];
                    value = value.strip_suffix(b".").unwrap_or(value);
                }
                match value.iter().position(|&byte| byte == b' ') {
                    Some(space) => row.push_text_pieces(&[&value[..space], b"T", &value[space + 1..], zone]),
                    None => row.push(Value::from_text(value)),
                }
            }
            Self::Stored(codec) => return codec.push(row, value, scratch),
        }
        Some(())
    }
}

#[inline]
fn without_zero_fill(mut digits: &[u8]) -> &[u8] {
    while let [b'0', b'0'..=b'9', ..] = digits {
        digits = &digits[1..];
    }
    digits
}
