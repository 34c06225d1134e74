//! Fits a table's definition to what the binlog says of its columns. Where they differ, the definition is wrong.

use rowcast_model::Result;

use crate::source::binlog::MappedColumn;
use crate::source::binlog::column_types::*;
use crate::source::schema::{ColumnDefinition, DataType, Definition};
use crate::source::server::Server;
use crate::source::values::{Codec, decimal_bytes};
use crate::wire::Input;

/// One column of a row event.
pub struct Field {
    width: Width,
    /// `None` if it is not captured.
    pub codec: Option<Codec>,
    pub is_json: bool,
}

#[derive(Clone, Copy)]
enum Width {
    Fixed(usize),
    /// The value's length comes first, in so many bytes.
    Counted(usize),
}

impl Field {
    /// `text` and `width` are as for `layout`.
    pub fn fit(
        column: &ColumnDefinition,
        mapped: &MappedColumn<'_>,
        text: Codec,
        width: u32,
    ) -> Option<Self> {
        let is_named_so = mapped.name.is_none_or(|name| name == column.name.as_bytes());
        let (width, codec) = layout(column, mapped, text, width).filter(|_| is_named_so)?;
        Some(Self { width, codec: column.is_captured().then_some(codec), is_json: mapped.code == JSON })
    }

    #[inline]
    pub fn take<'a>(&self, rows: &mut &'a [u8]) -> Option<&'a [u8]> {
        let bytes = match self.width {
            Width::Fixed(bytes) => bytes,
            Width::Counted(bytes) => rows.take_uint(bytes)? as usize,
        };
        rows.take_bytes(bytes)
    }
}

/// `None` if they differ.
pub fn fit(
    definition: &Definition,
    mapped: &[MappedColumn<'_>],
    server: &mut Server,
) -> Result<Option<Vec<Field>>> {
    let Some((shown, hidden)) = mapped.split_at_checked(definition.columns.len()) else { return Ok(None) };
    if hidden.len() != definition.hash_columns || hidden.iter().any(|column| column.code != LONG_LONG) {
        return Ok(None);
    }
    let mut fields = Vec::new();
    for (column, mapped) in definition.columns.iter().zip(shown) {
        let (text, width) = match &column.charset {
            Some(name) if column.is_captured() => {
                let charset = server.charsets.get(name, &mut server.sql);
                let charset =
                    charset.map_err(|error| error.during(format_args!("the column {:?}", column.name)))?;
                (Codec::Text(charset), server.charsets.widths.get(name))
            }
            name => (
                Codec::Binary { padded_to: 0 },
                name.as_ref().and_then(|name| server.charsets.widths.get(name)),
            ),
        };
        let Some(field) = Field::fit(column, mapped, text, width.copied().unwrap_or(1)) else {
            return Ok(None);
        };
        fields.push(field);
    }
    fields.extend(hidden.iter().map(|_| Field { width: Width::Fixed(8), codec: None, is_json: false }));
    Ok(Some(fields))
}

/// `text` is the codec for a string of varying length, whose characters take at most `width` bytes.
fn layout(
    column: &ColumnDefinition,
    mapped: &MappedColumn<'_>,
    text: Codec,
    width: u32,
) -> Option<(Width, Codec)> {
    use DataType as Type;
    use Width::{Counted, Fixed};
    let (size, bytes) = (mapped.size, mapped.size as usize);
    let (string, blob) = (Counted(if size > 255 { 2 } else { 1 }), (1..=4).contains(&size));
    let holds = |length: &u32, extra: u32| length.checked_mul(width) == size.checked_sub(extra);
    let with_fraction = |whole: usize| Fixed(whole + bytes.div_ceil(2));
    Some(match (&column.data_type, mapped.code) {
        (&Type::Integer { bytes, is_unsigned, .. }, code)
            if [(1, TINY), (2, SHORT), (3, MEDIUM), (4, LONG), (8, LONG_LONG)].contains(&(bytes, code))
                && mapped.is_unsigned != Some(!is_unsigned) =>
        {
            (Fixed(bytes.into()), if is_unsigned { Codec::Unsigned } else { Codec::Signed })
        }
        (Type::Float { bytes: 4, .. }, FLOAT) => (Fixed(4), Codec::Float),
        (Type::Float { bytes: 8, .. }, DOUBLE) => (Fixed(8), Codec::Float),
        (&Type::Decimal { precision, scale }, DECIMAL) if (precision, scale) == (size, mapped.scale) => {
            (Fixed(decimal_bytes(precision, scale)), Codec::Decimal { precision, scale })
        }
        (Type::Bit(bits), BIT) if *bits == size => (Fixed(bytes.div_ceil(8)), Codec::Bit),
        (Type::Year, YEAR) => (Fixed(1), Codec::Year),
        (Type::Date, DATE) => (Fixed(3), Codec::Date),
        (Type::Time(digits), TIME) if *digits == size => (with_fraction(3), Codec::Time),
        (Type::DateTime(digits), DATETIME) if *digits == size => (with_fraction(5), Codec::DateTime),
        (Type::Timestamp(digits), TIMESTAMP) if *digits == size => (with_fraction(4), Codec::Timestamp),
        (Type::Time(0), OLD_TIME) => (Fixed(3), Codec::OldTime),
        (Type::DateTime(0), OLD_DATETIME) => (Fixed(8), Codec::OldDateTime),
        (Type::Timestamp(0), OLD_TIMESTAMP) => (Fixed(4), Codec::OldTimestamp),
        (Type::Char(length), CHAR) | (Type::VarChar(length) | Type::VarBinary(length), VARCHAR)
            if holds(length, 0) =>
        {
            (string, text)
        }
        (Type::VarChar(length) | Type::VarBinary(length), COMPRESSED_VARCHAR) if holds(length, 1) => {
            (string, Codec::Compressed(text.into()))
        }
        (Type::Binary(length), CHAR) if *length == size => (string, Codec::Binary { padded_to: bytes }),
        (Type::Text(_) | Type::Blob(_) | Type::JsonText, BLOB)
        | (Type::Geometry(_), GEOMETRY)
        | (Type::Vector(_), VECTOR)
            if blob =>
        {
            (Counted(bytes), text)
        }
        (Type::Text(_) | Type::Blob(_) | Type::JsonText, COMPRESSED_BLOB) if blob => {
            (Counted(bytes), Codec::Compressed(text.into()))
        }
        (Type::Vector(_), VARCHAR) => (string, text),
        (Type::Enum(labels), ENUM) if size <= 2 => (Fixed(bytes), Codec::Enum(labels.clone())),
        (Type::Set(labels), SET) if size <= 8 => (Fixed(bytes), Codec::Set(labels.clone())),
        (Type::Json, JSON) if blob => (Counted(bytes), Codec::Json),
        (Type::Uuid, CHAR) if size == 16 => (string, Codec::Uuid),
        (Type::Inet4, CHAR) if size == 4 => (string, Codec::Inet4),
        (Type::Inet6, CHAR) if size == 16 => (string, Codec::Inet6),
        _ => return None,
    })
}
