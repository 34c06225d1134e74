//! PostgreSQL's types in the terms that all engines share.

use rowcast_sites::ColumnType;

use crate::catalog::Oid;
use crate::site::relation::Column;

pub const BPCHAR: Oid = 1042;
pub const JSONB: Oid = 3802;
const INTERVAL: Oid = 1186;
/// Types whose input functions keep all that they accept: booleans, bytes, integers, text, `json`, XML,
/// network addresses, numerics, UUIDs, bit strings and text search.
const LOSSLESS: [Oid; 19] =
    [16, 17, 20, 21, 23, 25, 26, 114, 142, 650, 774, 829, 869, 1043, 1562, 1700, 2950, 3614, 3615];

impl Column {
    pub fn kind(&self) -> ColumnType {
        let modifier = u32::try_from(self.modifier - 4).ok();
        match self.base_oid {
            16 => ColumnType::Boolean,
            17 => ColumnType::Binary,
            20 => ColumnType::Integer { bits: 64 },
            21 => ColumnType::Integer { bits: 16 },
            23 => ColumnType::Integer { bits: 32 },
            25 | BPCHAR | 1043 => ColumnType::Text { max_chars: modifier },
            114 | JSONB => ColumnType::Json,
            700 => ColumnType::Float { bits: 32 },
            701 => ColumnType::Float { bits: 64 },
            1082 => ColumnType::Date,
            1083 => ColumnType::Time,
            1114 => ColumnType::Timestamp,
            1184 => ColumnType::TimestampWithZone,
            1700 => ColumnType::Decimal {
                precision: modifier.map(|both| (both >> 16) as u16),
                // Eleven bits with a sign.
                scale: modifier.map(|both| ((both & 0x7ff) as i16 ^ 0x400) - 0x400),
            },
            2950 => ColumnType::Uuid,
            _ => ColumnType::Other,
        }
    }

    /// Whether only the server can tell that `text` is stored with nothing lost.
    pub fn may_alter(&self, text: &[u8]) -> bool {
        let is_lossless = self.is_enum
            || LOSSLESS.contains(&self.base_oid)
            || LOSSLESS.contains(&self.element_oid)
            || (self.base_oid == INTERVAL && !text.contains(&b'.'));
        self.modifier >= 0 || !is_lossless
    }
}

/// A type that holds every value which a column of SQLite holds in that form. SQLite enforces no length,
/// width or scale, so neither does this.
pub fn roomy_type(kind: ColumnType) -> &'static str {
    match kind {
        ColumnType::Boolean => "boolean",
        ColumnType::Integer { .. } => "bigint",
        ColumnType::Float { .. } => "double precision",
        ColumnType::Decimal { .. } => "numeric",
        ColumnType::Json => "json",
        ColumnType::Uuid => "uuid",
        ColumnType::Binary => "bytea",
        ColumnType::Date => "date",
        ColumnType::Time => "time",
        ColumnType::Timestamp => "timestamp",
        ColumnType::TimestampWithZone => "timestamptz",
        ColumnType::Text { .. } | ColumnType::Other | ColumnType::Any => "text",
    }
}
