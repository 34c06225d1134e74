//! The columns that are made for another engine's. Sites and sinks make the same.

use rowcast_model::Result;
use rowcast_sites::ColumnType;

use crate::catalog::{Column, FieldType};
use crate::charset::Charset;
use crate::wire::{Connection, MAX_TEXT_BYTES};

/// A row may have 65,535 bytes. The rest is for columns that are added later.
const ROW_BYTES: usize = 48_000;
/// For text that is in a key and has no length of its own.
const KEY_CHARS: usize = 255;
/// For a decimal with no precision.
const DECIMAL_CHARS: u32 = 1000;

/// What the database allows.
pub struct Types {
    has_64_bits: bool,
    is_version_4: bool,
    key_bytes: usize,
    /// Of the text that is made.
    pub charset: String,
    char_bytes: usize,
}

#[derive(Clone, Copy)]
pub struct Wish {
    pub kind: ColumnType,
    /// The number of columns in the widest key that it is part of, or 0. A blob can be in none.
    pub key_width: usize,
    pub is_generated: bool,
}

impl Types {
    pub fn of(connection: &mut Connection) -> Result<Self> {
        let sql = "SELECT s.RDB$CHARACTER_SET_NAME, s.RDB$BYTES_PER_CHARACTER FROM RDB$DATABASE d \
            JOIN RDB$CHARACTER_SETS s ON s.RDB$CHARACTER_SET_NAME = COALESCE(d.RDB$CHARACTER_SET_NAME, 'NONE')";
        let (charset, char_bytes) = match &connection.rows(sql, &[])?.concat()[..] {
            [name, _] if name.text() == Some("NONE") && connection.charset == Charset::Utf8 => {
                ("UTF8".into(), 4)
            }
            [name, bytes] => (name.to_string(), bytes.integer().unwrap_or(4).max(1) as usize),
            _ => ("UTF8".into(), 4),
        };
        let facts = connection.facts;
        let key_bytes = (facts.page_bytes / 4).saturating_sub(16);
        Ok(Self {
            has_64_bits: facts.dialect == 3,
            is_version_4: facts.is_from_version_4(),
            key_bytes,
            charset,
            char_bytes,
        })
    }

    /// For numbers of Rowcast's own. Dialect 1 has no `BIGINT`, but a double is exact up to 2^53.
    pub fn big_integer(connection: &Connection) -> &'static str {
        if connection.facts.dialect == 3 { "BIGINT" } else { "DOUBLE PRECISION" }
    }

    /// The longest texts become blobs until the row fits.
    pub fn choose_all(&self, wishes: &[Wish]) -> Vec<FieldType> {
        let mut types = Vec::from_iter(wishes.iter().map(|&wish| self.choose(wish)));
        let bytes = |kind: &FieldType| match *kind {
            FieldType::Char { chars } | FieldType::Varchar { chars } => chars as usize * self.char_bytes + 4,
            FieldType::Varbinary { bytes } => bytes as usize + 4,
            _ => 16,
        };
        while types.iter().map(bytes).sum::<usize>() > ROW_BYTES {
            let free =
                types.iter_mut().zip(wishes).filter(|(kind, wish)| wish.key_width == 0 && bytes(kind) > 16);
            let Some((widest, _)) = free.max_by_key(|(kind, _)| bytes(kind)) else { break };
            *widest = FieldType::TextBlob;
        }
        types
    }

    pub fn choose(&self, wish: Wish) -> FieldType {
        // An index on several columns takes five bytes for every four.
        let key_bytes = self.key_bytes * 4 / 5 / wish.key_width.max(1);
        let text = |chars: Option<u32>| match (chars.map(|chars| chars.max(1) as usize), wish.key_width) {
            (Some(chars), 0) if chars * self.char_bytes <= MAX_TEXT_BYTES => {
                FieldType::Varchar { chars: chars as u32 }
            }
            (_, 0) => FieldType::TextBlob,
            (chars, _) => FieldType::Varchar {
                chars: chars.unwrap_or(KEY_CHARS).min(key_bytes / self.char_bytes).max(1) as u32,
            },
        };
        match wish.kind {
            ColumnType::Boolean => FieldType::Boolean,
            ColumnType::Integer { bits: ..=16 } => FieldType::Integer { bits: 16 },
            ColumnType::Integer { bits: ..=32 } => FieldType::Integer { bits: 32 },
            ColumnType::Integer { .. } if self.has_64_bits => FieldType::Integer { bits: 64 },
            ColumnType::Integer { .. } if wish.is_generated || wish.key_width > 0 => {
                FieldType::Integer { bits: 32 }
            }
            ColumnType::Float { bits: 32 } => FieldType::Float,
            ColumnType::Integer { .. } | ColumnType::Float { .. } => FieldType::Double,
            ColumnType::Decimal { precision: Some(precision), scale } => {
                let scale = i32::from(scale.unwrap_or(0));
                let digits = (i32::from(precision) - scale.min(0)).max(scale).max(1);
                let bits = match digits {
                    ..=9 => 32,
                    10..=18 if self.has_64_bits => 64,
                    19..=38 if self.has_64_bits && self.is_version_4 => 128,
                    // With its sign, its point and a leading zero.
                    _ => return text(Some(digits as u32 + 3)),
                };
                FieldType::Decimal { bits, precision: digits as u8, scale: scale.max(0) as u8 }
            }
            ColumnType::Decimal { .. } => text(Some(DECIMAL_CHARS)),
            ColumnType::Text { max_chars } => text(max_chars),
            ColumnType::Uuid => FieldType::Varchar { chars: 36 },
            ColumnType::Json | ColumnType::Other | ColumnType::Any => text(None),
            ColumnType::Binary if wish.key_width > 0 => {
                FieldType::Varbinary { bytes: key_bytes.min(KEY_CHARS) as u32 }
            }
            ColumnType::Binary => FieldType::Blob { subtype: 0 },
            ColumnType::Date if self.has_64_bits => FieldType::Date,
            ColumnType::Time if self.has_64_bits => FieldType::Time,
            ColumnType::Time => text(Some(18)),
            ColumnType::TimestampWithZone if self.has_64_bits && self.is_version_4 => {
                FieldType::TimestampWithZone
            }
            ColumnType::Date | ColumnType::Timestamp | ColumnType::TimestampWithZone => FieldType::Timestamp,
        }
    }

    /// A column with nothing but a type.
    pub fn column(&self, name: &str, kind: FieldType) -> Column {
        let (id, collation, is_required, is_computed, is_array, generator, is_always_generated, default) =
            Default::default();
        let (name, charset) = (name.into(), kind.is_text().then(|| self.charset.clone()));
        Column {
            id,
            name,
            kind,
            charset,
            collation,
            is_required,
            is_computed,
            is_array,
            generator,
            is_always_generated,
            default,
        }
    }

    /// Whether a type of another Firebird database can be made here as it is.
    pub fn allows(&self, kind: FieldType) -> bool {
        use FieldType::*;
        match kind {
            Integer { bits: 128 }
            | Decimal { bits: 128, .. }
            | DecimalFloat { .. }
            | TimeWithZone
            | TimestampWithZone => self.has_64_bits && self.is_version_4,
            Integer { bits: 64 } | Decimal { bits: 64, .. } | Date | Time => self.has_64_bits,
            Unknown { .. } => false,
            _ => true,
        }
    }

    /// What a column that was made for `wanted` lacks, to follow its name.
    pub fn shortfall(wanted: ColumnType, made: FieldType) -> Option<String> {
        use ColumnType::*;
        Some(match (wanted, made) {
            (Integer { bits: 33.. }, FieldType::Integer { bits: 32 } | FieldType::Double) => {
                format!("is {made}, as dialect 1 has no BIGINT, so a number that this cannot hold is refused")
            }
            (Decimal { .. }, _) if made.is_text() => {
                "is text, as no number of this Firebird has so many digits".into()
            }
            (Text { max_chars }, FieldType::Varchar { chars })
                if max_chars.is_none_or(|most| most > chars) =>
            {
                format!("is in a key, so it holds only {chars} characters")
            }
            (Json | Other | Any, FieldType::Varchar { chars }) => {
                format!("is in a key, so it holds only {chars} characters")
            }
            (Binary, FieldType::Varbinary { bytes }) => {
                format!("is in a key, so it holds only {bytes} bytes")
            }
            (Time | Timestamp | TimestampWithZone, _) if !made.is_text() => {
                "keeps 4 digits of a second, so a time with more is refused".into()
            }
            _ => return None,
        })
    }
}
