use std::fmt;

use serde::{Deserialize, Serialize};

use crate::quote_identifier;

/// A table's name exactly as the source stores it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub schema: String,
    pub table: String,
}

impl TableName {
    pub fn new(schema: impl Into<String>, table: impl Into<String>) -> Self {
        Self { schema: schema.into(), table: table.into() }
    }

    /// Safe to put in SQL.
    pub fn quoted(&self) -> String {
        format!("{}.{}", quote_identifier(&self.schema), quote_identifier(&self.table))
    }
}

/// For people: quoted only where a name list would need it.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |name: &str| {
            let plain = name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'_');
            if plain { name.to_owned() } else { quote_identifier(name) }
        };
        write!(f, "{}.{}", shown(&self.schema), shown(&self.table))
    }
}

/// A table's shape at one time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    /// Survives a rename, where the source has such a number.
    pub id: Option<u64>,
    pub name: TableName,
    pub columns: Vec<Column>,
    /// Indexes into `columns`, in key order. Empty if the table has no key.
    pub key: Vec<usize>,
    /// Set when updates and deletes cannot be captured: why not, and the fix.
    pub inserts_only: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// Survives a rename, where the source has such a number.
    pub id: Option<u32>,
    pub name: String,
    /// As the source spells it, such as `numeric(12,2)`.
    pub type_name: String,
    /// Of the column, or of its elements if it is an array.
    pub kind: Kind,
    pub is_array: bool,
    #[serde(default, skip_serializing_if = "Details::is_empty")]
    pub details: Details,
}

/// What the source says of a column besides its type's name. With no way to order DDL among the rows it may
/// be a moment out of date, so a row can contradict it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// It is `NOT NULL`.
    pub is_required: bool,
    pub default: Option<ColumnDefault>,
    /// The engine's own short name of the type under all domains and arrays, such as `int4`. Empty for one
    /// that a user composed.
    pub base_type: String,
    /// A decimal's digits, a time's digits after the point, or a bit string's length.
    pub precision: Option<u32>,
    pub scale: Option<i32>,
    /// Those of an enum, in order.
    pub labels: Option<Vec<String>>,
}

impl Details {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnDefault {
    /// In the text that a row would hold, or `true` or `false`.
    Constant(String),
    /// An expression, such as a sequence's next value.
    Computed,
}

impl Table {
    /// Whether the two are the same but for their columns' details.
    pub fn has_outline_of(&self, other: &Self) -> bool {
        fn outline(column: &Column) -> impl PartialEq {
            (column.id, &column.name, &column.type_name, column.kind, column.is_array)
        }
        (self.id, &self.name, &self.key, &self.inserts_only)
            == (other.id, &other.name, &other.key, &other.inserts_only)
            && self.columns.iter().map(outline).eq(other.columns.iter().map(outline))
    }
}

/// What a column's values mean, whichever engine they come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Boolean,
    Integer,
    Float,
    Decimal,
    Text,
    Json,
    Uuid,
    Binary,
    Date,
    Time,
    /// The log keeps the offset as stored (`10:00:00+02`); formats may turn it to UTC.
    TimeWithZone,
    Timestamp,
    TimestampWithZone,
    /// Carried in the source's text form.
    Other,
    /// Each value has its own type.
    Any,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Boolean => "boolean",
            Self::Integer => "integer",
            Self::Float => "float",
            Self::Decimal => "decimal",
            Self::Text => "text",
            Self::Json => "json",
            Self::Uuid => "uuid",
            Self::Binary => "binary",
            Self::Date => "date",
            Self::Time => "time",
            Self::TimeWithZone => "time_with_zone",
            Self::Timestamp => "timestamp",
            Self::TimestampWithZone => "timestamp_with_zone",
            Self::Other => "other",
            Self::Any => "any",
        }
    }
}
