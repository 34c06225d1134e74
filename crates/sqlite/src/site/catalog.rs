//! The application's schema, read once for as long as it stays the same.

use std::collections::HashMap;
use std::sync::Arc;

use rowcast_model::quote_identifier;
use rowcast_sites::{ForeignKey, ReferentialAction, Table};

use super::mapping::Mapping;
use super::{refuse, surrogate};
use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::{Declared, Definition, Schema, declared_columns, has_words};
use crate::writing::affinity::Affinity;

pub struct LocalTable {
    /// Its key is the surrogate, if it has one.
    pub definition: Definition,
    /// Without the generated ones.
    pub columns: Vec<Declared>,
    pub generated_columns: Vec<String>,
    pub is_strict: bool,
    pub is_utf16: bool,
    pub has_surrogate: bool,
    pub has_rowid_key: bool,
    pub foreign_keys: Vec<ForeignKey>,
}

impl LocalTable {
    fn read(database: &Database, mut definition: Definition, is_strict: bool) -> Outcome<Self> {
        let (generated, columns): (Vec<_>, _) =
            declared_columns(database, &definition.name, true)?.into_iter().partition(|c| c.is_generated);
        let rowid = definition.uniques.iter().flat_map(|unique| &unique.inputs).find(|input| input.is_rowid);
        let has_rowid_key = rowid.is_some_and(|rowid| columns.iter().any(|column| column.name == rowid.name));
        Ok(Self {
            has_surrogate: surrogate::adopt_as_key(&mut definition),
            foreign_keys: foreign_keys(database, &definition.name, &definition.sql)?,
            generated_columns: generated.into_iter().map(|column| column.name).collect(),
            definition,
            columns,
            is_strict,
            is_utf16: database.is_utf16()?,
            has_rowid_key,
        })
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    pub fn qualified_name(&self) -> String {
        format!("main.{}", quote_identifier(self.name()))
    }

    pub fn column(&self, name: &str) -> Option<&Declared> {
        self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))
    }

    pub fn affinity(&self, column: &Declared) -> Affinity {
        Affinity::of(&column.type_name, self.is_strict)
    }

    pub fn key_names(&self) -> Vec<String> {
        self.definition.key_columns().map(|column| self.definition.columns[column].name.clone()).collect()
    }
}

#[derive(Default)]
pub struct Tables {
    /// By name in lower case.
    usable: HashMap<String, Arc<LocalTable>>,
    unusable: HashMap<String, &'static str>,
}

impl Tables {
    fn read(database: &Database) -> Outcome<Self> {
        let schema = Schema::read_where(database, |_| true)?;
        let sql = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND strict";
        let strict: Vec<String> = database.list(sql, [], |row| row.get(0))?;
        let mut tables = Self::default();
        tables
            .unusable
            .extend(schema.skipped.iter().map(|(name, why)| (name.table.to_ascii_lowercase(), *why)));
        let mut locals = Vec::new();
        for definition in schema.tables {
            let is_strict = strict.contains(&definition.name);
            locals.push(LocalTable::read(database, definition, is_strict)?);
        }
        let parents: HashMap<_, _> = locals
            .iter()
            .map(|l| (l.name().to_ascii_lowercase(), (l.name().to_owned(), l.key_names())))
            .collect();
        for mut local in locals {
            for foreign_key in &mut local.foreign_keys {
                let Some((name, key)) = parents.get(&foreign_key.parent.to_ascii_lowercase()) else {
                    continue;
                };
                foreign_key.parent.clone_from(name);
                if foreign_key.parent_columns.is_empty() {
                    foreign_key.parent_columns.clone_from(key);
                }
            }
            tables.usable.insert(local.name().to_ascii_lowercase(), Arc::new(local));
        }
        Ok(tables)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<LocalTable>> {
        self.usable.values()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<LocalTable>> {
        self.usable.get(&name.to_ascii_lowercase())
    }

    /// As `get`, but a table that cannot be replicated is an error.
    pub fn find(&self, name: &str) -> Outcome<Option<&Arc<LocalTable>>> {
        match self.unusable.get(&name.to_ascii_lowercase()) {
            Some(why) => {
                refuse(format!("the table {name:?} cannot be replicated, because {why}"), "leave it out")
            }
            None => Ok(self.get(name)),
        }
    }

    pub fn unusable(&self) -> impl Iterator<Item = (&String, &&'static str)> {
        self.unusable.iter()
    }
}

#[derive(Default)]
pub struct Catalog {
    schema_version: i64,
    tables: Option<Arc<Tables>>,
    mappings: HashMap<String, Arc<Mapping>>,
}

impl Catalog {
    /// Forgets what it knows if the schema has changed.
    pub fn refresh(&mut self, database: &Database) -> Outcome<()> {
        let schema_version = database.schema_version()?;
        if schema_version != self.schema_version {
            *self = Self { schema_version, ..Self::default() };
        }
        Ok(())
    }

    pub fn tables(&mut self, database: &Database) -> Outcome<Arc<Tables>> {
        match &self.tables {
            Some(tables) => Ok(tables.clone()),
            None => Ok(self.tables.insert(Arc::new(Tables::read(database)?)).clone()),
        }
    }

    pub fn mapping(&mut self, database: &Database, table: &Table) -> Outcome<Arc<Mapping>> {
        if let Some(mapping) = self.mappings.get(table.name()).filter(|known| known.is_for(&table.shape)) {
            return Ok(mapping.clone());
        }
        let Some(local) = self.tables(database)?.find(table.name())?.cloned() else {
            let cause =
                format!("{} has no table {:?}, which is replicated", database.path.display(), table.name());
            return refuse(cause, "make it again, or give it back its name");
        };
        let mapping = Arc::new(Mapping::new(local, &table.shape)?);
        self.mappings.insert(table.name().into(), mapping.clone());
        Ok(mapping)
    }
}

/// A key that names no parent columns comes with none.
fn foreign_keys(database: &Database, table: &str, table_sql: &str) -> Outcome<Vec<ForeignKey>> {
    let sql = r#"SELECT seq = 0, "table", "from", "to", on_delete, on_update
                 FROM pragma_foreign_key_list(?1, 'main') ORDER BY id DESC, seq"#;
    let parts: Vec<(bool, String, String, Option<String>, String, String)> =
        database.list(sql, [table], |row| row.try_into())?;
    // No pragma says which of them are deferred. Deferring one too many refuses no more writes.
    let is_deferred = has_words(table_sql, &["initially", "deferred"]);
    let mut keys: Vec<ForeignKey> = Vec::new();
    for (is_first, parent, column, parent_column, on_delete, on_update) in parts {
        match keys.last_mut().filter(|_| !is_first) {
            Some(key) => {
                key.columns.push(column);
                key.parent_columns.extend(parent_column);
            }
            None => keys.push(ForeignKey {
                columns: vec![column],
                parent,
                parent_columns: Vec::from_iter(parent_column),
                on_delete: action(&on_delete),
                on_update: action(&on_update),
                is_deferred,
            }),
        }
    }
    Ok(keys)
}

fn action(sql: &str) -> ReferentialAction {
    use ReferentialAction::{Cascade, NoAction, Restrict, SetDefault, SetNull};
    [Restrict, Cascade, SetNull, SetDefault]
        .into_iter()
        .find(|action| action.sql() == sql)
        .unwrap_or(NoAction)
}
