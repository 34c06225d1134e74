//! What is captured of a table, and the names that readers know it by.

use rowcast_capture::Finding;
use rowcast_model::{
    ColumnDefault, Details, Filter, FilterLists, Kind, NameCase, Naming, Result, Table, TableName,
};
use serde::{Deserialize, Serialize};

use crate::catalog::{self, Column, FieldType};
use crate::names::{SCHEMA, outward};
use crate::wire::Connection;

pub fn naming() -> Naming {
    Naming { default_schema: SCHEMA.into(), case: NameCase::FoldsToLower }
}

pub fn resolve(lists: &FilterLists) -> Filter {
    lists.resolve(SCHEMA, NameCase::FoldsToLower)
}

/// The application's tables, each by its stored name and by the readers' name.
pub fn table_names(connection: &mut Connection) -> Result<Vec<(String, TableName)>> {
    let stored = catalog::application_tables(connection)?;
    let odd = Vec::from_iter(stored.iter().filter(|name| name.contains(char::is_lowercase)));
    let shown = |name: &str| TableName::new(SCHEMA, outward(name, odd.iter().map(|name| name.as_str())));
    Ok(stored.iter().map(|name| (name.clone(), shown(name))).collect())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub stored_name: String,
    pub name: TableName,
    /// Without computed columns, and those that are `unreadable`.
    pub columns: Vec<Column>,
    pub key: Vec<usize>,
    pub unreadable: Vec<String>,
}

impl Definition {
    pub fn read(connection: &mut Connection, stored_name: &str, name: &TableName) -> Result<Option<Self>> {
        let Some(relation) = catalog::relation(connection, stored_name)? else { return Ok(None) };
        let is_readable =
            |column: &Column| !column.is_array && !matches!(column.kind, FieldType::Unknown { .. });
        let stored = relation.columns.iter().filter(|column| !column.is_computed).cloned();
        let (columns, unreadable): (Vec<_>, Vec<_>) = stored.partition(is_readable);
        let place = |&at: &usize| columns.iter().position(|column| *column == relation.columns[at]);
        Ok(Some(Self {
            stored_name: stored_name.into(),
            name: name.clone(),
            key: relation.key.iter().map(place).collect::<Option<_>>().unwrap_or_default(),
            columns,
            unreadable: unreadable.into_iter().map(|column| column.name).collect(),
        }))
    }

    /// Those that pass the filter.
    pub fn read_all(connection: &mut Connection, filter: &Filter) -> Result<Vec<Self>> {
        let names = table_names(connection)?.into_iter().filter(|(_, name)| filter.passes(name));
        names.filter_map(|(stored, name)| Self::read(connection, &stored, &name).transpose()).collect()
    }

    /// Whether one trigger serves both, and a row of one is a row of the other.
    pub fn has_rows_of(&self, other: &Self) -> bool {
        fn outline(column: &Column) -> impl PartialEq {
            (&column.name, column.kind, &column.charset)
        }
        (&self.name, &self.key) == (&other.name, &other.key)
            && self.columns.iter().map(outline).eq(other.columns.iter().map(outline))
    }

    pub fn table(&self) -> Table {
        let column = |column: &Column| rowcast_model::Column {
            id: None,
            name: outward(&column.name, self.columns.iter().map(|other| other.name.as_str())),
            type_name: column.type_sql(),
            kind: kind(column.kind),
            is_array: false,
            details: details(column),
        };
        let columns = self.columns.iter().map(column).collect();
        Table { id: None, name: self.name.clone(), columns, key: self.key.clone(), inserts_only: None }
    }

    pub fn warnings(&self) -> impl Iterator<Item = Finding> {
        self.unreadable.iter().map(|column| {
            Finding::warning(format!(
                "the column {column:?} of {} is left out, as it is an array or of an unknown type",
                self.name
            ))
            .with_fix("move its values to a table of their own, if readers need them")
        })
    }
}

pub fn kind(stored: FieldType) -> Kind {
    match stored {
        FieldType::Boolean => Kind::Boolean,
        FieldType::Integer { bits: 128 } | FieldType::Decimal { .. } | FieldType::DecimalFloat { .. } => {
            Kind::Decimal
        }
        FieldType::Integer { .. } => Kind::Integer,
        FieldType::Float | FieldType::Double => Kind::Float,
        FieldType::Char { .. } | FieldType::Varchar { .. } | FieldType::TextBlob => Kind::Text,
        FieldType::Binary { .. } | FieldType::Varbinary { .. } | FieldType::Blob { .. } => Kind::Binary,
        FieldType::Date => Kind::Date,
        FieldType::Time => Kind::Time,
        FieldType::Timestamp => Kind::Timestamp,
        FieldType::TimestampWithZone => Kind::TimestampWithZone,
        FieldType::TimeWithZone | FieldType::Unknown { .. } => Kind::Other,
    }
}

fn details(column: &Column) -> Details {
    let (precision, scale) = match column.kind {
        FieldType::Decimal { precision, scale, .. } => (Some(precision.into()), Some(scale.into())),
        FieldType::Time | FieldType::Timestamp | FieldType::TimestampWithZone => (Some(4), None),
        _ => (None, None),
    };
    let has_default = column.default.is_some() || column.generator.is_some();
    Details {
        is_required: column.is_required,
        default: has_default.then_some(ColumnDefault::Computed),
        base_type: column.kind.to_string().split(['(', ' ']).next().unwrap_or_default().to_lowercase(),
        precision,
        scale,
        labels: None,
    }
}
