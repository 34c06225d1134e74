use rowcast_model::{Column, ColumnDefault, Details, Table, TableName};
use serde::{Deserialize, Serialize};

use super::DataType;

/// As much of a table's definition as capture needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub columns: Vec<ColumnDefinition>,
    /// The primary key's columns.
    pub key: Vec<String>,
    /// What a new column gets.
    pub charset: String,
    /// MariaDB keeps a hidden column, which is in the binlog, for each unique key that is too long to index.
    #[serde(default)]
    pub hash_columns: usize,
    #[serde(default)]
    pub cascades: Vec<Cascade>,
    #[serde(default)]
    pub oddity: Option<Oddity>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnDefinition {
    /// Survives a rename. `None` until the history has numbered it.
    pub id: Option<u32>,
    pub name: String,
    pub data_type: DataType,
    /// `None` for a type that has none.
    pub charset: Option<String>,
    pub is_required: bool,
    pub default: Option<ColumnDefault>,
    pub generated: Option<Generated>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Generated {
    Stored,
    Virtual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Oddity {
    /// MariaDB logs a sequence as a table of one row.
    Sequence,
    SystemVersioned,
    /// A site's journal, under a name of the user's choice.
    Own,
}

/// A foreign key. Its actions, if it has any, change the table's rows and leave nothing in the binlog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cascade {
    pub name: String,
    pub columns: Vec<String>,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
    pub deletes: bool,
    pub sets_on_delete: bool,
    pub sets_on_update: bool,
}

impl Cascade {
    pub fn acts(&self) -> bool {
        self.deletes || self.sets_on_delete || self.sets_on_update
    }
}

/// The names of columns and constraints ignore letter case on every server.
pub fn is_same_name(one: &str, other: &str) -> bool {
    one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

impl ColumnDefinition {
    /// The server does not always compute a virtual column for the binlog.
    pub fn is_captured(&self) -> bool {
        self.generated != Some(Generated::Virtual)
    }

    /// Whether it has a label that, in the server's description, may be short of a character.
    pub fn may_have_lost_labels(&self) -> bool {
        matches!(
            self.charset.as_deref(),
            Some("utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030" | "binary")
        ) && self.data_type.labels().is_some_and(|labels| labels.iter().any(|label| label.contains('?')))
    }

    /// Whether a value in the binlog means the same under both.
    fn reads_like(&self, other: &Self) -> bool {
        let is_same_type = match (&self.data_type, &other.data_type) {
            (DataType::Text(_) | DataType::JsonText, DataType::Text(_) | DataType::JsonText)
            | (DataType::Blob(_), DataType::Blob(_)) => true,
            (one, other) => {
                one.survives_in(other) && other.survives_in(one) && one.labels() == other.labels()
            }
        };
        is_same_type
            && (&self.name, &self.charset, self.generated) == (&other.name, &other.charset, other.generated)
    }
}

impl Definition {
    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|own| is_same_name(&own.name, column))
    }

    pub fn captured_columns(&self) -> impl Iterator<Item = &ColumnDefinition> {
        self.columns.iter().filter(|column| column.is_captured())
    }

    pub fn is_ignored(&self) -> bool {
        matches!(self.oddity, Some(Oddity::Sequence | Oddity::Own))
    }

    pub fn may_have_lost_labels(&self) -> bool {
        self.columns.iter().any(ColumnDefinition::may_have_lost_labels)
    }

    /// Spells the key as the columns are spelt, and makes them required as the server does.
    pub fn settle_key(&mut self) -> Option<()> {
        for part in 0..self.key.len() {
            let place = self.position(&self.key[part])?;
            self.columns[place].is_required = true;
            self.key[part] = self.columns[place].name.clone();
        }
        Some(())
    }

    /// Whether rows that were decoded by one would have come out the same by the other.
    pub fn reads_like(&self, other: &Self) -> bool {
        (&self.key, self.oddity, self.columns.len()) == (&other.key, other.oddity, other.columns.len())
            && self.columns.iter().zip(&other.columns).all(|(one, other)| one.reads_like(other))
    }

    pub fn to_table(&self, id: u64, name: &TableName) -> Table {
        let column = |column: &ColumnDefinition| Column {
            id: column.id,
            name: column.name.clone(),
            type_name: column.data_type.name(),
            kind: column.data_type.kind(),
            is_array: false,
            details: Details {
                is_required: column.is_required,
                default: column.default.clone(),
                ..column.data_type.details()
            },
        };
        let columns = Vec::from_iter(self.captured_columns().map(column));
        let place = |name: &String| columns.iter().position(|column| column.name == *name);
        let key = self.key.iter().filter_map(place).collect();
        Table { id: Some(id), name: name.clone(), columns, key, inserts_only: None }
    }
}
