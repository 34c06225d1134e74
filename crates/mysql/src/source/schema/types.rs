use rowcast_model::{Details, Kind};
use serde::{Deserialize, Serialize};

use crate::wire::literal;

const SIZES: [&str; 4] = ["tiny", "", "medium", "long"];

/// A column's type, with every synonym resolved. Lengths of text are in characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DataType {
    /// `is_flag` is `TINYINT(1)`, which holds any `TINYINT`.
    Integer {
        bytes: u8,
        is_unsigned: bool,
        is_flag: bool,
    },
    /// `digits` are those of `FLOAT(7,2)`.
    Float {
        bytes: u8,
        digits: Option<(u32, u32)>,
    },
    Decimal {
        precision: u32,
        scale: u32,
    },
    Bit(u32),
    Year,
    Date,
    /// With the digits after the point, as for the next two.
    Time(u32),
    DateTime(u32),
    Timestamp(u32),
    Char(u32),
    VarChar(u32),
    /// With the bytes that its length takes, as for `Blob`.
    Text(u8),
    Binary(u32),
    VarBinary(u32),
    Blob(u8),
    Enum(Vec<String>),
    Set(Vec<String>),
    /// MySQL's, which is stored in a binary form.
    Json,
    /// MariaDB's, which is `LONGTEXT` with a check.
    JsonText,
    Geometry(String),
    Vector(u32),
    Uuid,
    Inet4,
    Inet6,
}

impl DataType {
    pub fn has_charset(&self) -> bool {
        matches!(
            self,
            Self::Char(_) | Self::VarChar(_) | Self::Text(_) | Self::Enum(_) | Self::Set(_) | Self::JsonText
        )
    }

    pub fn labels(&self) -> Option<&Vec<String>> {
        match self {
            Self::Enum(labels) | Self::Set(labels) => Some(labels),
            _ => None,
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Integer { .. } | Self::Bit(_) | Self::Year => Kind::Integer,
            Self::Float { .. } => Kind::Float,
            Self::Decimal { .. } => Kind::Decimal,
            Self::Date => Kind::Date,
            Self::Time(_) => Kind::Time,
            Self::DateTime(_) => Kind::Timestamp,
            Self::Timestamp(_) => Kind::TimestampWithZone,
            Self::Char(_) | Self::VarChar(_) | Self::Text(_) | Self::Enum(_) | Self::Set(_) => Kind::Text,
            Self::Binary(_) | Self::VarBinary(_) | Self::Blob(_) | Self::Geometry(_) | Self::Vector(_) => {
                Kind::Binary
            }
            Self::Json | Self::JsonText => Kind::Json,
            Self::Uuid => Kind::Uuid,
            Self::Inet4 | Self::Inet6 => Kind::Other,
        }
    }

    fn base_name(&self) -> String {
        let sized = |size: &u8, name: &str| format!("{}{name}", SIZES[usize::from(*size).clamp(1, 4) - 1]);
        let name = match self {
            Self::Text(size) => return sized(size, "text"),
            Self::Blob(size) => return sized(size, "blob"),
            Self::Integer { bytes: 1, .. } => "tinyint",
            Self::Integer { bytes: 2, .. } => "smallint",
            Self::Integer { bytes: 3, .. } => "mediumint",
            Self::Integer { bytes: 4, .. } => "int",
            Self::Integer { .. } => "bigint",
            Self::Float { bytes: 4, .. } => "float",
            Self::Float { .. } => "double",
            Self::Decimal { .. } => "decimal",
            Self::Bit(_) => "bit",
            Self::Year => "year",
            Self::Date => "date",
            Self::Time(_) => "time",
            Self::DateTime(_) => "datetime",
            Self::Timestamp(_) => "timestamp",
            Self::Char(_) => "char",
            Self::VarChar(_) => "varchar",
            Self::Binary(_) => "binary",
            Self::VarBinary(_) => "varbinary",
            Self::Enum(_) => "enum",
            Self::Set(_) => "set",
            Self::Json | Self::JsonText => "json",
            Self::Geometry(name) => name,
            Self::Vector(_) => "vector",
            Self::Uuid => "uuid",
            Self::Inet4 => "inet4",
            Self::Inet6 => "inet6",
        };
        name.into()
    }

    /// As the server spells it, less the charset and an integer's display width.
    pub fn name(&self) -> String {
        let rest = match self {
            Self::Integer { is_unsigned: true, .. } => " unsigned".into(),
            Self::Integer { is_flag: true, .. } => "(1)".into(),
            Self::Float { digits: Some((precision, scale)), .. } | Self::Decimal { precision, scale } => {
                format!("({precision},{scale})")
            }
            Self::Time(length @ 1..)
            | Self::DateTime(length @ 1..)
            | Self::Timestamp(length @ 1..)
            | Self::Bit(length)
            | Self::Char(length)
            | Self::VarChar(length)
            | Self::Binary(length)
            | Self::VarBinary(length)
            | Self::Vector(length) => format!("({length})"),
            Self::Enum(labels) | Self::Set(labels) => {
                format!("({})", Vec::from_iter(labels.iter().map(|label| literal(label))).join(","))
            }
            _ => String::new(),
        };
        self.base_name() + &rest
    }

    pub fn details(&self) -> Details {
        let (precision, scale) = match self {
            Self::Decimal { precision, scale } => (Some(*precision), Some(*scale as i32)),
            Self::Bit(digits) | Self::Time(digits) | Self::DateTime(digits) | Self::Timestamp(digits) => {
                (Some(*digits), None)
            }
            _ => (None, None),
        };
        let labels = self.labels().cloned();
        Details { base_type: self.base_name(), precision, scale, labels, ..Details::default() }
    }

    /// Whether every value reads the same once its column has the type `new`.
    pub fn survives_in(&self, new: &Self) -> bool {
        match (self, new) {
            (
                Self::Integer { bytes, is_unsigned, .. },
                Self::Integer { bytes: new_bytes, is_unsigned: new_is_unsigned, .. },
            ) => match (is_unsigned, new_is_unsigned) {
                (false, true) => false,
                (true, false) => new_bytes > bytes,
                _ => new_bytes >= bytes,
            },
            (Self::Decimal { precision, scale }, Self::Decimal { precision: digits, scale: new_scale }) => {
                scale == new_scale && digits >= precision
            }
            (Self::Bit(old), Self::Bit(new))
            | (Self::Time(old), Self::Time(new))
            | (Self::DateTime(old), Self::DateTime(new))
            | (Self::Timestamp(old), Self::Timestamp(new))
            | (Self::Char(old), Self::Char(new))
            | (Self::VarChar(old), Self::VarChar(new))
            | (Self::VarBinary(old), Self::VarBinary(new)) => new >= old,
            (Self::Text(old), Self::Text(new)) | (Self::Blob(old), Self::Blob(new)) => new >= old,
            (Self::VarChar(_), Self::Text(2..)) | (Self::VarBinary(_), Self::Blob(2..)) => true,
            (Self::Enum(old), Self::Enum(new)) => old.iter().all(|label| new.contains(label)),
            // A set's text lists its members in the type's order.
            (Self::Set(old), Self::Set(new)) => new.starts_with(old),
            _ => self == new,
        }
    }
}
