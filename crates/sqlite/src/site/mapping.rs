//! A table of the plan, as this database stores it.

use std::borrow::Cow;
use std::sync::Arc;

use rowcast_model::quote_identifier;
use rowcast_sites::{Key, Row, TableShape, Value};

use super::catalog::LocalTable;
use super::refuse;
use crate::failure::Outcome;
use crate::schema::{Definition, joined};
use crate::triggers::{ROW, all, is_identical};
use crate::writing::affinity::{Storage, value_of};

pub struct MappedColumn {
    /// As the plan spells it.
    pub name: String,
    pub quoted: String,
    pub storage: Storage,
}

pub struct Mapping {
    pub local: Arc<LocalTable>,
    /// With its key in the plan's order.
    pub definition: Definition,
    /// In the plan's order.
    pub columns: Vec<MappedColumn>,
    /// Indexes into `columns`.
    pub key: Vec<usize>,
}

impl Mapping {
    pub fn new(local: Arc<LocalTable>, shape: &TableShape) -> Outcome<Self> {
        const FIX: &str = "make it match, and change replicated tables only with `rowcast site upgrade`";
        let mut columns = Vec::new();
        for planned in &shape.columns {
            let Some(column) = local.column(&planned.name) else {
                return refuse(format!("the table {:?} has no column {:?}", shape.name, planned.name), FIX);
            };
            let storage =
                Storage { affinity: local.affinity(column), kind: planned.kind, is_utf16: local.is_utf16 };
            columns.push(MappedColumn {
                name: planned.name.clone(),
                quoted: quote_identifier(&column.name),
                storage,
            });
        }
        let own = &local.definition;
        let part = |&column: &usize| {
            let name = &columns.get(column)?.quoted;
            own.key.iter().find(|part| own.quoted_column(part.column) == *name).cloned()
        };
        let key: Option<Vec<_>> = shape.key.iter().map(part).collect();
        let Some(key) = key.filter(|key| key.is_empty() || key.len() == own.key.len()) else {
            return refuse(
                format!("the table {:?} has another primary key than at central", shape.name),
                FIX,
            );
        };
        let definition = Definition { key, ..own.clone() };
        Ok(Self { local, definition, columns, key: shape.key.clone() })
    }

    pub fn is_for(&self, shape: &TableShape) -> bool {
        let own = self.columns.iter().map(|column| (&column.name, column.storage.kind));
        self.key == shape.key && own.eq(shape.columns.iter().map(|column| (&column.name, column.kind)))
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &MappedColumn> {
        self.key.iter().map(|&column| &self.columns[column])
    }

    /// The table under the alias `ROW`.
    pub fn aliased(&self) -> String {
        format!("{} AS {ROW}", self.local.qualified_name())
    }

    pub fn column_list(&self) -> String {
        joined(self.columns.iter().map(|column| column.quoted.clone()))
    }

    /// Whether `ROW` has, by the key's collations, the key whose parts `value` gives by their place.
    pub fn has_key(&self, value: impl Fn(usize) -> String) -> String {
        all(self.definition.key.iter().enumerate().map(|(place, part)| {
            let (name, collation) =
                (self.definition.quoted_column(part.column), quote_identifier(&part.collation));
            let equals = if part.is_nullable { "IS" } else { "=" };
            format!("{ROW}.{name} {equals} {} COLLATE {collation}", value(place))
        }))
    }

    /// As `has_key`, and spelt the same.
    pub fn has_exact_key(&self, value: impl Fn(usize) -> String) -> String {
        if self.local.has_rowid_key {
            return self.has_key(value);
        }
        let stored = |place: usize| format!("{ROW}.{}", self.columns[self.key[place]].quoted);
        all([self.has_key(&value), self.is_same_key(stored, &value)])
    }

    pub fn is_same_key(&self, left: impl Fn(usize) -> String, right: impl Fn(usize) -> String) -> String {
        let parts = self.definition.key.iter().enumerate();
        all(parts.map(|(place, part)| is_identical(&self.definition, part, &left(place), &right(place))))
    }

    /// `None` if no row could have it.
    pub fn stored_key(&self, key: &Key) -> Outcome<Option<Vec<Value>>> {
        let values = key.values()?;
        let stored =
            self.key_columns().zip(&values).map(|(c, value)| c.storage.store(value).map(Cow::into_owned));
        Ok(stored.collect::<Option<Vec<_>>>().filter(|_| values.len() == self.key.len()))
    }

    pub fn key_of_stored(&self, stored: impl IntoIterator<Item = Value>) -> Key {
        Key::of(&Vec::from_iter(
            self.key_columns().zip(stored).map(|(column, value)| column.storage.read(value)),
        ))
    }

    /// Reads a result whose columns are `column_list`.
    pub fn read_row(&self, result: &rusqlite::Row) -> Outcome<Row> {
        let mut row = Vec::with_capacity(self.columns.len());
        for (index, column) in self.columns.iter().enumerate() {
            row.push(column.storage.read(value_of(result.get_ref(index)?)));
        }
        Ok(row)
    }
}

pub fn parameter(place: usize) -> String {
    format!("?{}", place + 1)
}
