//! A column's type, under any of its names.

use super::lexer::Token;
use super::{FOREIGN_DIALECTS, REAL_AS_FLOAT, Tokens};
use crate::source::schema::DataType;
use crate::store::column::GEOMETRIES;

/// A type as it is written, before the column's charset is known.
pub struct Written {
    pub data_type: DataType,
    /// What the type's name implies.
    pub charset: Option<&'static str>,
    /// The characters that a `TEXT(n)` is to hold.
    pub text_length: Option<u32>,
    pub is_serial: bool,
}

/// The bytes that it takes to count so many.
pub fn length_bytes(count: u64) -> u8 {
    count.max(1).ilog(256).min(3) as u8 + 1
}

pub fn parse(tokens: &mut Tokens<'_>) -> Option<Written> {
    let context = tokens.context;
    if context.is_mariadb && context.has_mode(FOREIGN_DIALECTS) {
        return None;
    }
    let is_national = tokens.eat("NATIONAL") || tokens.sees_any(&["NCHAR", "NVARCHAR"]);
    let name = name(tokens)?;
    let mut written = Written {
        data_type: DataType::Year,
        charset: is_national.then_some("utf8mb3"),
        text_length: None,
        is_serial: name == "serial",
    };
    let arguments = tokens.group().map(Tokens::split).unwrap_or_default();
    if name == "enum" || name == "set" {
        let labels = arguments.iter().map(label).collect::<Option<_>>()?;
        let data_type = if name == "enum" { DataType::Enum(labels) } else { DataType::Set(labels) };
        return Some(Written { data_type, ..written });
    }
    let number = |mut argument: Tokens<'_>| argument.keyword()?.parse::<u32>().ok();
    let numbers: Vec<u32> = arguments.into_iter().map(number).collect::<Option<_>>()?;
    let (first, second) = (numbers.first().copied(), numbers.get(1).copied());
    let integer = |bytes| DataType::Integer { bytes, is_unsigned: false, is_flag: false };
    let float = |bytes| DataType::Float { bytes, digits: first.zip(second) };
    written.data_type = match name.as_str() {
        "bool" | "boolean" => DataType::Integer { bytes: 1, is_unsigned: false, is_flag: true },
        "tinyint" | "int1" => DataType::Integer { bytes: 1, is_unsigned: false, is_flag: first == Some(1) },
        "smallint" | "int2" => integer(2),
        "mediumint" | "middleint" | "int3" => integer(3),
        "int" | "integer" | "int4" => integer(4),
        "bigint" | "int8" => integer(8),
        "serial" => DataType::Integer { bytes: 8, is_unsigned: true, is_flag: false },
        "float" | "float4" if second.is_none() && first > Some(24) => float(8),
        "float" | "float4" => float(4),
        "real" if context.has_mode(REAL_AS_FLOAT) => float(4),
        "double" | "float8" | "real" => float(8),
        "decimal" | "dec" | "numeric" | "fixed" => DataType::Decimal {
            precision: first.filter(|&digits| digits > 0).unwrap_or(10),
            scale: second.unwrap_or(0),
        },
        "bit" => DataType::Bit(first.unwrap_or(1).max(1)),
        "year" if first != Some(2) => DataType::Year,
        "date" => DataType::Date,
        "time" => DataType::Time(first.unwrap_or(0)),
        "datetime" => DataType::DateTime(first.unwrap_or(0)),
        "timestamp" => DataType::Timestamp(first.unwrap_or(0)),
        "char" => DataType::Char(first.unwrap_or(1)),
        "varchar" => DataType::VarChar(first?),
        "binary" => DataType::Binary(first.unwrap_or(1)),
        "varbinary" => DataType::VarBinary(first?),
        "tinytext" => DataType::Text(1),
        "text" => {
            written.text_length = first.filter(|&length| length > 0);
            DataType::Text(2)
        }
        "mediumtext" => DataType::Text(3),
        "longtext" => DataType::Text(4),
        "tinyblob" => DataType::Blob(1),
        "blob" => {
            DataType::Blob(first.filter(|&length| length > 0).map_or(2, |length| length_bytes(length.into())))
        }
        "mediumblob" => DataType::Blob(3),
        "longblob" => DataType::Blob(4),
        "json" if context.is_mariadb => {
            written.charset = Some("utf8mb4");
            DataType::JsonText
        }
        "json" => DataType::Json,
        "geomcollection" => DataType::Geometry("geometrycollection".into()),
        _ if GEOMETRIES.contains(&name.as_str()) => DataType::Geometry(name),
        "vector" => DataType::Vector(first.unwrap_or(2048)),
        "uuid" => DataType::Uuid,
        "inet4" => DataType::Inet4,
        "inet6" => DataType::Inet6,
        _ => return None,
    };
    Some(written)
}

/// The usual name of a type whose name may have several words.
fn name(tokens: &mut Tokens<'_>) -> Option<String> {
    let name = tokens.keyword()?;
    let usual = match name.as_str() {
        "char" | "character" | "nchar" if tokens.eat_any(&["VARYING", "VARCHAR"]) => "varchar",
        "character" | "nchar" => "char",
        "nvarchar" | "varcharacter" => "varchar",
        "double" if tokens.eat("PRECISION") => "double",
        "long" if tokens.eat("VARBINARY") => "mediumblob",
        "long" => {
            tokens.eat_any(&["VARCHAR", "CHAR VARYING", "CHARACTER VARYING"]);
            "mediumtext"
        }
        _ => return Some(name),
    };
    Some(usual.into())
}

fn label(argument: &Tokens<'_>) -> Option<String> {
    match argument.all() {
        [Token::Text(label)] if !label.contains(char::REPLACEMENT_CHARACTER) => {
            Some(label.trim_end_matches(' ').into())
        }
        _ => None,
    }
}
