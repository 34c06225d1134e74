//! A table's definition in terms that every engine understands.

use serde::{Deserialize, Serialize};

use crate::{Key, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableShape {
    /// As stored; outside the default schema, `schema.table`. It is the journal's `TABLENAME`.
    pub name: String,
    /// The engine that it was read from.
    pub engine: String,
    /// Computed columns are not among them.
    pub columns: Vec<ColumnShape>,
    /// Indexes into `columns`. Empty with no primary key; with a surrogate, `REPLID` and then `REPLGRPID`.
    pub key: Vec<usize>,
    /// The key is one column that the database fills: serial, identity or rowid.
    pub has_generated_key: bool,
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    /// What only the same engine can make again, in a form of its own.
    pub native: serde_json::Value,
    /// What another engine will not get, each like `the check "price_positive"`.
    pub not_portable: Vec<String>,
}

impl TableShape {
    pub fn key_of(&self, row: &[Value]) -> Key {
        Key::of(self.key.iter().filter_map(|&column| row.get(column)))
    }

    /// By its exact name, or else in any letter case, as engines fold names differently.
    pub fn column(&self, name: &str) -> Option<usize> {
        let names = || self.columns.iter().map(|column| &column.name);
        names().position(|own| own == name).or_else(|| names().position(|own| own.eq_ignore_ascii_case(name)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnShape {
    pub name: String,
    pub kind: ColumnType,
    /// As its engine spells it.
    pub native_type: String,
    pub is_nullable: bool,
    pub default: Option<ColumnDefault>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnDefault {
    Constant(Value),
    /// The present date or time, as the column's type calls for.
    Now,
}

/// What a column holds, and the form in which that travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    /// `Integer` 0 or 1.
    Boolean,
    Integer {
        bits: u8,
    },
    /// `Float`. One of 32 bits travels as the double that its shortest text reads as.
    Float {
        bits: u8,
    },
    /// `Text` in plain digits, with the column's scale if it has one.
    Decimal {
        precision: Option<u16>,
        scale: Option<i16>,
    },
    Text {
        max_chars: Option<u32>,
    },
    Json,
    /// `Text` in lower case, with hyphens.
    Uuid,
    Binary,
    /// `Text` like `2026-03-01`.
    Date,
    /// `Text` like `10:00:00.5`, with no trailing zeros.
    Time,
    /// `Text` like `2026-03-01 10:00:00.5`, which is also how SQLite writes it.
    Timestamp,
    /// As `Timestamp`, in UTC, followed by `+00:00`.
    TimestampWithZone,
    /// `Text`, in its engine's text form: enums, arrays, ranges and the like.
    Other,
    /// A column of SQLite with no type.
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub columns: Vec<String>,
    pub is_unique: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    /// As `TableShape::name`.
    pub parent: String,
    pub parent_columns: Vec<String>,
    pub on_delete: ReferentialAction,
    pub on_update: ReferentialAction,
    pub is_deferred: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReferentialAction {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

impl ReferentialAction {
    pub fn sql(self) -> &'static str {
        match self {
            Self::NoAction => "NO ACTION",
            Self::Restrict => "RESTRICT",
            Self::Cascade => "CASCADE",
            Self::SetNull => "SET NULL",
            Self::SetDefault => "SET DEFAULT",
        }
    }
}
