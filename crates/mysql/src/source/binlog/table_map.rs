//! The event that comes before rows, and says how their columns are stored.

use rowcast_model::TableName;

use self::column_types::*;
use crate::wire::Input;

pub mod column_types {
    pub const TINY: u8 = 1;
    pub const SHORT: u8 = 2;
    pub const LONG: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const OLD_TIMESTAMP: u8 = 7;
    pub const LONG_LONG: u8 = 8;
    pub const MEDIUM: u8 = 9;
    pub const DATE: u8 = 10;
    pub const OLD_TIME: u8 = 11;
    pub const OLD_DATETIME: u8 = 12;
    pub const YEAR: u8 = 13;
    pub const VARCHAR: u8 = 15;
    pub const BIT: u8 = 16;
    pub const TIMESTAMP: u8 = 17;
    pub const DATETIME: u8 = 18;
    pub const TIME: u8 = 19;
    pub const COMPRESSED_BLOB: u8 = 140;
    pub const COMPRESSED_VARCHAR: u8 = 141;
    pub const VECTOR: u8 = 242;
    pub const JSON: u8 = 245;
    pub const DECIMAL: u8 = 246;
    pub const ENUM: u8 = 247;
    pub const SET: u8 = 248;
    pub const BLOB: u8 = 252;
    pub const CHAR: u8 = 254;
    pub const GEOMETRY: u8 = 255;
}

const SIGNEDNESS_FIELD: u8 = 1;
const NAMES_FIELD: u8 = 4;

pub struct TableMap<'a> {
    pub name: TableName,
    rest: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub struct MappedColumn<'a> {
    pub code: u8,
    /// By the type: a string's most bytes, the bytes of a blob's length or of an enum, a decimal's digits, a
    /// number of bits, or the digits of a fraction of a second.
    pub size: u32,
    pub scale: u32,
    /// These two are there only if `binlog_row_metadata` asks for them.
    pub is_unsigned: Option<bool>,
    pub name: Option<&'a [u8]>,
}

impl<'a> TableMap<'a> {
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        // After the table's number and the flags.
        let mut rest = body.get(8..)?;
        let mut take_name = || {
            let name = String::from_utf8(rest.take_counted()?.into()).ok();
            rest.take_u8().and(name)
        };
        let name = TableName::new(take_name()?, take_name()?);
        Some(Self { name, rest })
    }

    /// `None` if a type is not known.
    pub fn columns(&self) -> Option<Vec<MappedColumn<'a>>> {
        let mut rest = self.rest;
        let (codes, mut metadata) = (rest.take_counted()?, rest.take_counted()?);
        let mut columns: Vec<_> =
            codes.iter().map(|&code| column(code, &mut metadata)).collect::<Option<_>>()?;
        rest.take_bytes(codes.len().div_ceil(8))?;
        while let Some(field) = rest.take_u8() {
            let mut value = rest.take_counted()?;
            // Servers differ in whether those two types are numbers.
            if field == SIGNEDNESS_FIELD && !codes.contains(&YEAR) && !codes.contains(&BIT) {
                let is_number = |code| matches!(code, TINY..=DOUBLE | LONG_LONG | MEDIUM | DECIMAL);
                for (place, column) in columns.iter_mut().filter(|column| is_number(column.code)).enumerate()
                {
                    column.is_unsigned = value.get(place / 8).map(|bits| bits & 0x80 >> (place % 8) != 0);
                }
            } else if field == NAMES_FIELD {
                columns.iter_mut().for_each(|column| column.name = value.take_counted());
            }
        }
        Some(columns)
    }
}

fn column<'a>(mut code: u8, metadata: &mut &[u8]) -> Option<MappedColumn<'a>> {
    let mut take = || metadata.take_u8().map(u32::from);
    let (size, scale) = match code {
        TINY..=LONG | OLD_TIMESTAMP..=YEAR => (0, 0),
        FLOAT | DOUBLE | TIMESTAMP..=TIME | COMPRESSED_BLOB | VECTOR | JSON | BLOB | GEOMETRY => (take()?, 0),
        VARCHAR | COMPRESSED_VARCHAR => (take()? | take()? << 8, 0),
        BIT => (take()? + take()? * 8, 0),
        DECIMAL => (take()?, take()?),
        // The real type is in the first byte, with the two high bits of the length hidden in it.
        CHAR => {
            let first = take()?;
            code = first as u8 | 0x30;
            ((!first & 0x30) << 4 | take()?, 0)
        }
        _ => return None,
    };
    Some(MappedColumn { code, size, scale, is_unsigned: None, name: None })
}
