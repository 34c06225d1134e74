//! Tables and columns, as the system tables describe them in the open transaction.

use std::fmt;

use rowcast_model::{Result, quote_identifier};
use serde::{Deserialize, Serialize};

use crate::names::name_list;
use crate::wire::{Connection, Datum, MAX_TEXT_BYTES};

const TABLES: &str = "SELECT RDB$RELATION_NAME FROM RDB$RELATIONS WHERE COALESCE(RDB$SYSTEM_FLAG, 0) = 0 \
    AND RDB$VIEW_BLR IS NULL AND RDB$EXTERNAL_FILE IS NULL AND COALESCE(RDB$RELATION_TYPE, 0) = 0 ORDER BY 1";
/// A journal may be named freely, but its primary key is not.
const OWN_TABLES: &str = "SELECT RDB$RELATION_NAME FROM RDB$RELATION_CONSTRAINTS \
    WHERE RDB$CONSTRAINT_NAME STARTING WITH 'REPL$' AND RDB$CONSTRAINT_TYPE = 'PRIMARY KEY'";
const COLUMNS: &str = "SELECT c.RDB$FIELD_NAME, c.RDB$FIELD_ID, f.RDB$FIELD_TYPE, f.RDB$FIELD_SUB_TYPE, \
    f.RDB$FIELD_SCALE, f.RDB$FIELD_PRECISION, \
    COALESCE(f.RDB$CHARACTER_LENGTH, f.RDB$FIELD_LENGTH / COALESCE(s.RDB$BYTES_PER_CHARACTER, 1)), \
    s.RDB$CHARACTER_SET_NAME, o.RDB$COLLATION_NAME, \
    IIF(c.RDB$NULL_FLAG = 1 OR f.RDB$NULL_FLAG = 1, 1, 0), IIF(f.RDB$COMPUTED_BLR IS NULL, 0, 1), \
    COALESCE(f.RDB$DIMENSIONS, 0), c.RDB$GENERATOR_NAME, c.RDB$IDENTITY_TYPE, \
    c.RDB$DEFAULT_SOURCE, f.RDB$DEFAULT_SOURCE, r.RDB$RELATION_ID \
    FROM RDB$RELATION_FIELDS c JOIN RDB$FIELDS f ON f.RDB$FIELD_NAME = c.RDB$FIELD_SOURCE \
    JOIN RDB$RELATIONS r ON r.RDB$RELATION_NAME = c.RDB$RELATION_NAME \
    LEFT JOIN RDB$CHARACTER_SETS s ON s.RDB$CHARACTER_SET_ID = f.RDB$CHARACTER_SET_ID \
    LEFT JOIN RDB$COLLATIONS o ON o.RDB$CHARACTER_SET_ID = f.RDB$CHARACTER_SET_ID \
    AND o.RDB$COLLATION_ID = NULLIF(COALESCE(c.RDB$COLLATION_ID, f.RDB$COLLATION_ID), 0) \
    WHERE c.RDB$RELATION_NAME = ? AND r.RDB$VIEW_BLR IS NULL ORDER BY c.RDB$FIELD_POSITION, c.RDB$FIELD_ID";
const KEY: &str = "SELECT s.RDB$FIELD_NAME FROM RDB$RELATION_CONSTRAINTS c \
    JOIN RDB$INDEX_SEGMENTS s ON s.RDB$INDEX_NAME = c.RDB$INDEX_NAME \
    WHERE c.RDB$RELATION_NAME = ? AND c.RDB$CONSTRAINT_TYPE = 'PRIMARY KEY' ORDER BY s.RDB$FIELD_POSITION";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relation {
    /// It is given again after a drop, and changes in a restore.
    pub id: u32,
    pub name: String,
    /// Computed ones too.
    pub columns: Vec<Column>,
    /// The primary key, as indexes into `columns`.
    pub key: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// Survives a rename, but not a restore.
    pub id: u32,
    pub name: String,
    pub kind: FieldType,
    /// Of text. `NONE` is one; `OCTETS` makes a binary type.
    pub charset: Option<String>,
    /// Unless it is the character set's own.
    pub collation: Option<String>,
    pub is_required: bool,
    pub is_computed: bool,
    /// Its values cannot be read.
    pub is_array: bool,
    /// The generator of an identity column.
    pub generator: Option<String>,
    pub is_always_generated: bool,
    /// The column's or its domain's, as SQL, without the word `DEFAULT`.
    pub default: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FieldType {
    Boolean,
    Integer {
        bits: u8,
    },
    /// It holds whatever fits in `bits`, which may be more digits than `precision`.
    Decimal {
        bits: u8,
        precision: u8,
        scale: u8,
    },
    DecimalFloat {
        digits: u8,
    },
    Float,
    /// Also a `NUMERIC` of more than 9 digits that was made in dialect 1.
    Double,
    Char {
        chars: u32,
    },
    Varchar {
        chars: u32,
    },
    TextBlob,
    /// `CHAR` in `OCTETS`, which is padded with zeros.
    Binary {
        bytes: u32,
    },
    Varbinary {
        bytes: u32,
    },
    Blob {
        subtype: i16,
    },
    Date,
    Time,
    Timestamp,
    TimeWithZone,
    TimestampWithZone,
    Unknown {
        code: i16,
    },
}

/// The application's and Rowcast's ordinary tables: no views, and no temporary or external tables.
pub fn table_names(connection: &mut Connection) -> Result<Vec<String>> {
    Ok(connection.rows(TABLES, &[])?.iter().flatten().map(Datum::to_string).collect())
}

/// Without the tables of a site, a sink or a source.
pub fn application_tables(connection: &mut Connection) -> Result<Vec<String>> {
    let own = connection.rows(OWN_TABLES, &[])?.concat();
    let mut names = table_names(connection)?;
    names.retain(|name| !is_own_name(name) && own.iter().all(|own| own.text() != Some(name)));
    Ok(names)
}

pub fn is_own_name(name: &str) -> bool {
    name.starts_with("REPL$") || name.starts_with("ROWCAST$")
}

/// By its exact name.
pub fn relation(connection: &mut Connection, name: &str) -> Result<Option<Relation>> {
    if !connection.facts.has_room_for(name) {
        return Ok(None);
    }
    let rows = connection.rows(COLUMNS, &[name.into()])?;
    let Some(id) = rows.first().and_then(|row| row.last()) else { return Ok(None) };
    let columns: Vec<Column> = rows.iter().map(|row| column(row)).collect();
    let key = connection.rows(KEY, &[name.into()])?;
    let place = |name: &Datum| columns.iter().position(|column| Some(column.name.as_str()) == name.text());
    let key = key.iter().flatten().filter_map(place).collect();
    Ok(Some(Relation { id: id.integer().unwrap_or(0) as u32, name: name.into(), columns, key }))
}

fn column(row: &[Datum]) -> Column {
    let optional = |index: usize| row.get(index).and_then(Datum::integer);
    let number = |index| optional(index).unwrap_or(0);
    let text =
        |index: usize| row.get(index).and_then(Datum::bytes).map(|b| String::from_utf8_lossy(b).into_owned());
    let (subtype, scale, length) = (number(3), number(4).unsigned_abs() as u8, number(6) as u32);
    let charset = text(7).unwrap_or_else(|| "NONE".into());
    let is_octets = charset == "OCTETS";
    let exact = |bits, most_digits| match (subtype, scale, number(5) as u8) {
        (0, 0, _) => FieldType::Integer { bits },
        (_, _, 0) => FieldType::Decimal { bits, precision: most_digits, scale },
        (_, _, precision) => FieldType::Decimal { bits, precision, scale },
    };
    let kind = match number(2) {
        7 => exact(16, 4),
        8 => exact(32, 9),
        16 => exact(64, 18),
        26 => exact(128, 38),
        10 => FieldType::Float,
        11 | 27 => FieldType::Double,
        12 => FieldType::Date,
        13 => FieldType::Time,
        35 => FieldType::Timestamp,
        14 if is_octets => FieldType::Binary { bytes: length },
        37 if is_octets => FieldType::Varbinary { bytes: length },
        14 => FieldType::Char { chars: length },
        37 => FieldType::Varchar { chars: length },
        23 => FieldType::Boolean,
        24 => FieldType::DecimalFloat { digits: 16 },
        25 => FieldType::DecimalFloat { digits: 34 },
        28 => FieldType::TimeWithZone,
        29 => FieldType::TimestampWithZone,
        261 if subtype == 1 && !is_octets => FieldType::TextBlob,
        261 => FieldType::Blob { subtype: subtype as i16 },
        code => FieldType::Unknown { code: code as i16 },
    };
    let default = text(14).or_else(|| text(15));
    Column {
        id: number(1) as u32,
        name: text(0).unwrap_or_default(),
        kind,
        charset: kind.is_text().then_some(charset),
        collation: text(8).filter(|_| kind.is_text()),
        is_required: number(9) == 1,
        is_computed: number(10) == 1,
        is_array: number(11) > 0,
        generator: text(12),
        is_always_generated: optional(13) == Some(0),
        default: default.and_then(|source| Some(source.trim().get("DEFAULT".len()..)?.trim().to_owned())),
    }
}

impl FieldType {
    pub fn is_text(self) -> bool {
        matches!(self, Self::Char { .. } | Self::Varchar { .. } | Self::TextBlob)
    }

    pub fn is_blob(self) -> bool {
        matches!(self, Self::TextBlob | Self::Blob { .. })
    }
}

/// As in SQL, without the character set of text.
impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Integer { bits: 16 } => f.write_str("SMALLINT"),
            Self::Integer { bits: 32 } => f.write_str("INTEGER"),
            Self::Integer { bits: 64 } => f.write_str("BIGINT"),
            Self::Integer { .. } => f.write_str("INT128"),
            Self::Decimal { bits: 32, precision: precision @ ..=4, scale } => {
                write!(f, "DECIMAL({precision},{scale})")
            }
            Self::Decimal { precision, scale, .. } => write!(f, "NUMERIC({precision},{scale})"),
            Self::DecimalFloat { digits } => write!(f, "DECFLOAT({digits})"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE PRECISION"),
            Self::Char { chars } => write!(f, "CHAR({chars})"),
            Self::Varchar { chars } => write!(f, "VARCHAR({chars})"),
            Self::TextBlob => f.write_str("BLOB SUB_TYPE TEXT"),
            Self::Binary { bytes } => write!(f, "CHAR({bytes}) CHARACTER SET OCTETS"),
            Self::Varbinary { bytes } => write!(f, "VARCHAR({bytes}) CHARACTER SET OCTETS"),
            Self::Blob { subtype: 0 | 1 } => f.write_str("BLOB SUB_TYPE BINARY"),
            Self::Blob { subtype } => write!(f, "BLOB SUB_TYPE {subtype}"),
            Self::Date => f.write_str("DATE"),
            Self::Time => f.write_str("TIME"),
            Self::Timestamp => f.write_str("TIMESTAMP"),
            Self::TimeWithZone => f.write_str("TIME WITH TIME ZONE"),
            Self::TimestampWithZone => f.write_str("TIMESTAMP WITH TIME ZONE"),
            Self::Unknown { code } => write!(f, "type {code}"),
        }
    }
}

impl Column {
    /// The type with its character set, fit for a column, a variable or a cast.
    pub fn type_sql(&self) -> String {
        match &self.charset {
            Some(charset) => format!("{} CHARACTER SET {charset}", self.kind),
            None => self.kind.to_string(),
        }
    }

    /// As in `CREATE TABLE`. With a generator it is an identity.
    pub fn definition(&self) -> String {
        let filling = match (&self.generator, &self.default) {
            (Some(_), _) => " GENERATED BY DEFAULT AS IDENTITY".into(),
            // It may end in a comment.
            (_, Some(default)) => format!(" DEFAULT {default}\n"),
            _ => String::new(),
        };
        let required = if self.is_required { " NOT NULL" } else { "" };
        let collation = self.collation.as_ref().map(|name| format!(" COLLATE {}", quote_identifier(name)));
        format!(
            "{} {}{filling}{required}{}",
            quote_identifier(&self.name),
            self.type_sql(),
            collation.unwrap_or_default()
        )
    }

    pub fn has_no_charset(&self) -> bool {
        self.charset.as_deref() == Some("NONE")
    }

    /// On the way to UTF-8, the server turns a byte that its character set leaves undefined into NUL.
    pub fn may_lose_bytes(&self) -> bool {
        self.charset.as_deref().is_some_and(|name| !["NONE", "UTF8", "UNICODE_FSS", "ASCII"].contains(&name))
    }

    /// In UTF-8 its text may be longer than anything but a blob can be.
    fn is_wide(&self) -> bool {
        let (FieldType::Char { chars } | FieldType::Varchar { chars }) = self.kind else { return false };
        !self.has_no_charset() && chars as usize > MAX_TEXT_BYTES / 4
    }

    /// What to select for its whole value. `prefix` is empty, or like `t.`.
    pub fn selected(&self, prefix: &str) -> String {
        let name = format!("{prefix}{}", quote_identifier(&self.name));
        match self.kind {
            _ if !self.is_wide() => name,
            FieldType::Char { .. } => {
                format!("CAST(TRIM(TRAILING FROM {name}) AS BLOB SUB_TYPE TEXT CHARACTER SET UTF8)")
            }
            _ => format!("CAST({name} AS BLOB SUB_TYPE TEXT CHARACTER SET UTF8)"),
        }
    }

    /// The parameter through which any value of it can be written.
    pub fn placeholder(&self) -> &'static str {
        if self.is_wide() { "CAST(? AS BLOB SUB_TYPE TEXT CHARACTER SET UTF8)" } else { "?" }
    }
}

/// An `INSERT` up to its rows, which may give values to identity columns of any kind. `table` is quoted.
pub fn insert_into<'a>(table: &str, mut columns: impl Iterator<Item = &'a Column> + Clone) -> String {
    let names = name_list(columns.clone().map(|column| &column.name));
    let overrides = columns.any(|column| column.is_always_generated);
    format!("INSERT INTO {table} ({names}){}", if overrides { " OVERRIDING SYSTEM VALUE" } else { "" })
}

/// With a parameter for each column.
pub fn insert_sql<'a>(table: &str, columns: impl Iterator<Item = &'a Column> + Clone) -> String {
    let parameters = Vec::from_iter(columns.clone().map(Column::placeholder)).join(", ");
    format!("{} VALUES ({parameters})", insert_into(table, columns))
}
