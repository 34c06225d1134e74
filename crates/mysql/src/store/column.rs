//! A column as the catalog describes it, and what it can hold.

use rowcast_model::Result;
use rowcast_sites::ColumnType;

use crate::wire::{Fields, quote_name};

/// Of `information_schema.COLUMNS`, for `Column::read`.
pub const FIELDS: &str = "COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, IS_NULLABLE, COLUMN_DEFAULT, EXTRA, GENERATION_EXPRESSION, \
    CHARACTER_SET_NAME, COLLATION_NAME, CHARACTER_MAXIMUM_LENGTH, NUMERIC_PRECISION, NUMERIC_SCALE, DATETIME_PRECISION";
/// The names of the spatial types. The last is another name for the one before.
pub const GEOMETRIES: [&str; 9] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geometrycollection",
    "geomcollection",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Class {
    Integer {
        least: i128,
        most: i128,
    },
    Year,
    Bit {
        bits: u32,
    },
    Decimal {
        precision: u16,
        scale: i16,
    },
    /// With a scale, the server rounds to it.
    Float {
        bits: u8,
        scale: Option<usize>,
    },
    /// `CHAR` drops the spaces at its end.
    Chars {
        most: u32,
        is_padded: bool,
    },
    Text {
        most_bytes: u64,
    },
    /// `BINARY` pads with zero bytes.
    Bytes {
        exactly: Option<u64>,
    },
    Enum(Vec<String>),
    Set(Vec<String>),
    /// MySQL's, which is stored parsed. MariaDB's is text with a check.
    Json,
    Uuid,
    Date,
    Time {
        digits: usize,
    },
    Datetime {
        digits: usize,
    },
    Timestamp {
        digits: usize,
    },
    Other,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub quoted: String,
    /// Like `int(10) unsigned`.
    pub declared_type: String,
    pub class: Class,
    pub is_nullable: bool,
    pub default: Option<String>,
    /// Like `auto_increment`, in lower case.
    pub extra: String,
    pub is_computed: bool,
    pub charset: Option<String>,
    pub collation: Option<String>,
    pub is_checked_json: bool,
    /// It is in the primary key or in a foreign key.
    pub is_identifier: bool,
}

impl Column {
    pub fn read(row: &mut Fields<'_>) -> Result<Self> {
        let (name, base, declared_type) = (row.text(), row.text(), row.text());
        let (is_nullable, default, extra) =
            (row.bytes() == b"YES", row.optional_text(), row.text().to_lowercase());
        let (is_computed, charset, collation) =
            (!row.bytes().is_empty(), row.optional_text(), row.optional_text());
        let (length, precision) =
            (row.optional_number().unwrap_or(0_u64), row.optional_number().unwrap_or(0_u16));
        let (scale, digits) = (row.optional_number::<u8>(), row.optional_number().unwrap_or(0));
        let integer = |bits: u32| match declared_type.contains("unsigned") {
            true => Class::Integer { least: 0, most: (1 << bits) - 1 },
            false => Class::Integer { least: -(1 << (bits - 1)), most: (1 << (bits - 1)) - 1 },
        };
        let class = match base.as_str() {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "year" => Class::Year,
            "bit" => Class::Bit { bits: precision.min(64).into() },
            "decimal" => Class::Decimal { precision, scale: scale.unwrap_or(0).into() },
            "float" => Class::Float { bits: 32, scale: scale.map(usize::from) },
            "double" => Class::Float { bits: 64, scale: scale.map(usize::from) },
            "char" | "varchar" => Class::Chars { most: length as u32, is_padded: base == "char" },
            "tinytext" | "text" | "mediumtext" | "longtext" => Class::Text { most_bytes: length },
            "binary" => Class::Bytes { exactly: Some(length) },
            "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "vector" => {
                Class::Bytes { exactly: None }
            }
            base if GEOMETRIES.contains(&base) => Class::Bytes { exactly: None },
            "enum" => Class::Enum(labels(&declared_type)),
            "set" => Class::Set(labels(&declared_type)),
            "json" => Class::Json,
            "uuid" => Class::Uuid,
            "date" => Class::Date,
            "time" => Class::Time { digits },
            "datetime" => Class::Datetime { digits },
            "timestamp" => Class::Timestamp { digits },
            _ => Class::Other,
        };
        let (quoted, is_checked_json, is_identifier) = (quote_name(&name), false, false);
        Ok(Self {
            name,
            quoted,
            declared_type,
            class,
            is_nullable,
            default,
            extra,
            is_computed,
            charset,
            collation,
            is_checked_json,
            is_identifier,
        })
    }

    pub fn kind(&self) -> ColumnType {
        match self.class {
            Class::Integer { most: ..0x8000, .. } | Class::Year => ColumnType::Integer { bits: 16 },
            Class::Integer { most: ..0x8000_0000, .. } => ColumnType::Integer { bits: 32 },
            // Other engines generate and refer to integers, and few keys are above their limit.
            Class::Integer { most, .. } if most <= i64::MAX.into() || self.is_identifier => {
                ColumnType::Integer { bits: 64 }
            }
            Class::Bit { bits: 1 } => ColumnType::Boolean,
            Class::Bit { bits: ..64 } => ColumnType::Integer { bits: 64 },
            Class::Integer { .. } | Class::Bit { .. } => {
                ColumnType::Decimal { precision: Some(20), scale: Some(0) }
            }
            Class::Decimal { precision, scale } => {
                ColumnType::Decimal { precision: Some(precision), scale: Some(scale) }
            }
            Class::Float { bits, .. } => ColumnType::Float { bits },
            Class::Chars { most, .. } => ColumnType::Text { max_chars: Some(most.max(1)) },
            Class::Text { .. } if !self.is_checked_json => ColumnType::Text { max_chars: None },
            Class::Text { .. } | Class::Json => ColumnType::Json,
            Class::Bytes { .. } => ColumnType::Binary,
            Class::Uuid => ColumnType::Uuid,
            Class::Date => ColumnType::Date,
            Class::Time { .. } => ColumnType::Time,
            Class::Datetime { .. } => ColumnType::Timestamp,
            Class::Timestamp { .. } => ColumnType::TimestampWithZone,
            Class::Enum(_) | Class::Set(_) | Class::Other => ColumnType::Other,
        }
    }

    pub fn is_generated(&self) -> bool {
        self.extra.contains("auto_increment")
    }

    pub fn is_whole_number(&self) -> bool {
        matches!(self.class, Class::Integer { .. } | Class::Year | Class::Bit { .. })
    }

    /// Whether two different values may be equal to the server, as `a` and `A ` are in most collations.
    pub fn compares_loosely(&self) -> bool {
        let is_exact =
            |collation: &String| collation.ends_with("nopad_bin") || collation.ends_with("0900_bin");
        self.collation.as_ref().is_some_and(|collation| !is_exact(collation))
    }

    /// SQL that gives all of `value`, which is of this column, as text. A `FLOAT` alone shows six digits.
    pub fn readable(&self, value: &str) -> String {
        match self.class {
            Class::Float { .. } => format!("{value} + 0e0"),
            Class::Year | Class::Bit { .. } => format!("CAST({value} AS UNSIGNED)"),
            Class::Integer { .. } | Class::Decimal { .. } if self.declared_type.contains("zerofill") => {
                format!("{value} + 0")
            }
            _ => value.into(),
        }
    }

    /// SQL that is equal for two values of this column only if they are the same.
    pub fn exact(&self, value: &str) -> String {
        match self.collation.is_some() || self.class == Class::Json {
            true => format!("CAST(CONVERT({value} USING utf8mb4) AS BINARY)"),
            false => value.into(),
        }
    }
}

/// From `enum('a','it''s')`.
fn labels(declared_type: &str) -> Vec<String> {
    let (mut labels, mut chars) = (Vec::new(), declared_type.chars().peekable());
    while chars.any(|c| c == '\'') {
        let mut label = String::new();
        while let Some(c) = chars.next() {
            label.push(match c {
                '\'' if chars.next_if_eq(&'\'').is_none() => break,
                '\\' => match chars.next() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('0') => '\0',
                    other => other.unwrap_or(c),
                },
                c => c,
            });
        }
        labels.push(label);
    }
    labels
}
