//! The types of the columns that Rowcast makes.

use rowcast_model::{Error, Result};
use rowcast_sites::ColumnType;

const LONGEST_NAME_CHARS: usize = 64;
/// InnoDB's limit, at four bytes to a character.
const INDEX_CHARS: u32 = 768;
/// Enough for any part of an index that is neither text nor binary.
const FIXED_PART_CHARS: u32 = 8;
/// A row has 65,535 bytes for all that is not `TEXT` or `BLOB`.
const ROW_CHARS: u32 = 14_000;
/// 38 digits before the point, which is as many as most engines' decimals have in all.
pub const WIDEST_DECIMAL: &str = "decimal(65,27)";

pub struct Wanted<'a> {
    pub kind: ColumnType,
    /// Its type in another MySQL.
    pub native: Option<&'a str>,
    /// Its values may be wider than its type says, as in SQLite.
    pub is_lax: bool,
}

impl Wanted<'_> {
    fn max_chars(&self) -> Option<u32> {
        match self.kind {
            ColumnType::Text { max_chars } if !self.is_lax => max_chars,
            ColumnType::Uuid => Some(36),
            _ => None,
        }
    }

    /// It takes as much of an index as it is given.
    pub fn is_string(&self) -> bool {
        use ColumnType::{Any, Binary, Json, Other, Text, Uuid};
        matches!(self.kind, Text { .. } | Json | Uuid | Binary | Other | Any)
    }

    pub fn is_too_wide(&self) -> bool {
        matches!(self.kind, ColumnType::Decimal { .. }) && self.decimal().is_none()
    }

    fn decimal(&self) -> Option<String> {
        let ColumnType::Decimal { precision: Some(precision), scale } = self.kind else { return None };
        let (precision, scale) = (i32::from(precision), i32::from(scale.unwrap_or(0)));
        let (precision, scale) = (precision.max(scale) - scale.min(0), scale.max(0));
        (precision <= 65 && scale <= 30).then(|| format!("decimal({precision},{scale})"))
    }

    /// The source's own type, where this server has it and it can be indexed as it is.
    fn kept(&self, is_indexed: bool, is_mariadb: bool) -> Option<&str> {
        let native = self.native?;
        let base = native.split(['(', ' ']).next().unwrap_or_default();
        let is_long = base.ends_with("text") || base.ends_with("blob") || base == "json";
        let is_mariadbs = ["uuid", "inet4", "inet6"].contains(&base);
        // In utf8mb4, text may take more bytes than it did.
        let is_remade = base == "varchar"
            || base.ends_with("text")
            || (is_indexed && is_long)
            || (is_mariadbs && !is_mariadb);
        (!is_remade).then_some(native)
    }
}

/// The characters that each string of an index may have.
pub fn share_of_index(columns: &[Wanted<'_>], index: &[usize]) -> u32 {
    let mut lengths = Vec::from_iter(index.iter().map(|&place| match &columns[place] {
        column if column.is_string() => column.max_chars().unwrap_or(INDEX_CHARS),
        _ => FIXED_PART_CHARS,
    }));
    lengths.sort_unstable();
    let mut left = INDEX_CHARS;
    for (place, &length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - place) as u32;
        if length > share {
            return share;
        }
        left -= length;
    }
    INDEX_CHARS
}

/// `keys` are the sets of columns that must be indexed whole.
pub fn column_types(columns: &[Wanted<'_>], keys: &[Vec<usize>], is_mariadb: bool) -> Vec<String> {
    let share =
        |place| keys.iter().filter(|key| key.contains(&place)).map(|key| share_of_index(columns, key)).min();
    let shares = Vec::from_iter((0..columns.len()).map(share));
    let indexed = columns.iter().zip(&shares).filter(|(column, _)| column.is_string());
    let mut left = ROW_CHARS.saturating_sub(
        indexed
            .filter_map(|(column, share)| Some(column.max_chars().unwrap_or(u32::MAX).min((*share)?)))
            .sum(),
    );
    let column_type = |(column, share): (&Wanted<'_>, Option<u32>)| {
        if let Some(native) = column.kept(share.is_some(), is_mariadb) {
            return native.into();
        }
        match (column.kind, share, column.max_chars()) {
            (ColumnType::Boolean, ..) => "tinyint(1)".into(),
            (ColumnType::Integer { bits: ..=16 }, ..) if !column.is_lax => "smallint".into(),
            (ColumnType::Integer { bits: ..=32 }, ..) if !column.is_lax => "int".into(),
            (ColumnType::Integer { .. }, ..) => "bigint".into(),
            (ColumnType::Float { bits: 32 }, ..) if !column.is_lax => "float".into(),
            (ColumnType::Float { .. }, ..) => "double".into(),
            (ColumnType::Decimal { .. }, ..) => column.decimal().unwrap_or_else(|| WIDEST_DECIMAL.into()),
            (ColumnType::Date, ..) => "date".into(),
            (ColumnType::Time, ..) => "time(6)".into(),
            // `TIMESTAMP` ends in 2038.
            (ColumnType::Timestamp | ColumnType::TimestampWithZone, ..) => "datetime(6)".into(),
            (ColumnType::Uuid, ..) => "char(36)".into(),
            (ColumnType::Binary, Some(share), _) => format!("varbinary({})", share * 4),
            (ColumnType::Binary, None, _) => "longblob".into(),
            (_, Some(share), most) => format!("varchar({})", most.unwrap_or(share).min(share)),
            (_, None, Some(most)) if most <= left => {
                left -= most;
                format!("varchar({most})")
            }
            _ => "longtext".into(),
        }
    };
    columns.iter().zip(shares).map(column_type).collect()
}

pub fn check_name(name: &str) -> Result<()> {
    let problem = match () {
        () if name.chars().count() > LONGEST_NAME_CHARS => "is longer than 64 characters",
        () if name.is_empty() || name.ends_with(' ') => "is empty or ends with a space",
        () if name.chars().any(|c| c == '\0' || c.len_utf8() == 4) => "holds an emoji or the like",
        () => return Ok(()),
    };
    Err(Error::failed(format!("MySQL does not allow the name {name:?}, which {problem}"))
        .with_fix("rename it"))
}
