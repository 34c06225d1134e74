//! All that the triggers of a table are generated from.

use rowcast_model::{ColumnDefault, Details, Kind, Table, quote_identifier};
use serde::{Deserialize, Serialize};

use crate::writing::affinity::Affinity;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    /// Its `CREATE TABLE` statement.
    pub sql: String,
    /// Its rowid in `sqlite_master` and its root page. `ALTER TABLE` keeps both, and a rebuild does not.
    /// Only a hint, as `VACUUM` changes them too.
    #[serde(default)]
    pub place: (i64, i64),
    pub columns: Vec<Column>,
    /// Empty if the table has no primary key that we can order by. It then has a `rowid`.
    pub key: Vec<KeyPart>,
    /// A name of the rowid that no column hides.
    pub rowid: Option<String>,
    /// Each way in which a new row can conflict with a stored one.
    pub uniques: Vec<Unique>,
    /// Whether `SELECT *` from it can be a subquery on any connection.
    pub allows_star: bool,
    /// Whether, though it has a key, a reader wants the whole row from before each update and delete.
    #[serde(default)]
    pub keeps_old_rows: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub type_name: String,
    /// Adding such a column gives the stored rows values, and fires no trigger.
    pub fills_itself: bool,
    #[serde(default)]
    pub is_required: bool,
    /// Only a number or a string.
    #[serde(default)]
    pub default: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyPart {
    pub column: usize,
    pub collation: String,
    pub is_descending: bool,
    pub is_nullable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unique {
    pub terms: Vec<Term>,
    /// The condition of a partial index.
    pub predicate: Option<String>,
    /// The columns that the terms and the predicate use.
    pub inputs: Vec<Input>,
    /// `None` for a constraint, which lasts as long as its table.
    pub index: Option<Stored>,
}

/// An object's row in `sqlite_master`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub sql: String,
    /// Only a hint, as `VACUUM` changes it.
    pub rowid: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    /// A quoted column name, or an expression.
    pub sql: String,
    /// Its place in `inputs`, unless it is an expression.
    pub input: Option<usize>,
    pub collation: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    /// What `REPLACE` stores in place of a NULL that the column does not allow.
    pub null_becomes: Option<String>,
    pub is_generated: bool,
    pub is_rowid: bool,
}

impl Column {
    fn kind(&self) -> Kind {
        let declared = self.type_name.to_ascii_uppercase();
        match Affinity::of(&declared, true) {
            Affinity::Numeric if declared.contains("INT") => Kind::Integer,
            Affinity::Text => Kind::Text,
            Affinity::None if declared.contains("BLOB") => Kind::Binary,
            Affinity::Real => Kind::Float,
            Affinity::Numeric | Affinity::None => Kind::Any,
        }
    }
}

impl Definition {
    pub fn is_keyless(&self) -> bool {
        self.key.is_empty()
    }

    pub fn quoted_name(&self) -> String {
        quote_identifier(&self.name)
    }

    pub fn quoted_column(&self, column: usize) -> String {
        quote_identifier(&self.columns[column].name)
    }

    /// Every column, for a `SELECT`.
    pub fn column_list(&self) -> String {
        Vec::from_iter((0..self.columns.len()).map(|column| self.quoted_column(column))).join(", ")
    }

    pub fn key_columns(&self) -> impl Iterator<Item = usize> {
        self.key.iter().map(|part| part.column)
    }

    /// The order of a row's values in the journal: the key, then the rest.
    pub fn journal_order(&self) -> Vec<usize> {
        let rest = (0..self.columns.len()).filter(|column| !self.key_columns().any(|key| key == *column));
        self.key_columns().chain(rest).collect()
    }

    /// The type to `CAST` a value to, for it to be compared as the column's values are.
    pub fn affinity(&self, column_name: &str) -> Option<&'static str> {
        let column = self.columns.iter().find(|column| column.name == column_name)?;
        match Affinity::of(&column.type_name, true) {
            Affinity::Text => Some("TEXT"),
            Affinity::Numeric | Affinity::Real => Some("NUMERIC"),
            Affinity::None => None,
        }
    }

    /// Whether the column keeps 1 and 1.0 apart, although they compare as equal.
    pub fn mixes_numbers(&self, column: usize) -> bool {
        matches!(self.columns[column].kind(), Kind::Any | Kind::Binary)
    }

    pub fn without_hints(&self) -> Self {
        let mut plain = Self { place: (0, 0), ..self.clone() };
        plain.uniques.iter_mut().filter_map(|unique| unique.index.as_mut()).for_each(|index| index.rowid = 0);
        plain
    }

    /// Whether its indexes are in range, as they need not be in one that was read from the database.
    pub fn is_sound(&self) -> bool {
        let inputs_exist = |unique: &Unique| {
            unique.terms.iter().filter_map(|term| term.input).all(|input| input < unique.inputs.len())
        };
        self.key_columns().all(|column| column < self.columns.len()) && self.uniques.iter().all(inputs_exist)
    }

    pub fn shape(&self) -> Table {
        let column = |column: &Column| rowcast_model::Column {
            id: None,
            name: column.name.clone(),
            type_name: column.type_name.clone(),
            kind: column.kind(),
            is_array: false,
            details: Details {
                is_required: column.is_required,
                default: column.default.clone().map(ColumnDefault::Constant),
                ..Details::default()
            },
        };
        Table {
            id: None,
            name: super::table_name(&self.name),
            columns: self.columns.iter().map(column).collect(),
            key: self.key_columns().collect(),
            inserts_only: None,
        }
    }
}
