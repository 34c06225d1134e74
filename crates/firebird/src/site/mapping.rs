//! The plan's tables, as this database has them.

use std::collections::HashMap;
use std::sync::Arc;

use rowcast_model::{Error, Result, quote_identifier};
use rowcast_sites::{ColumnShape, Key, Table, TableId};

use super::FirebirdSite;
use crate::catalog::{self, Column, Relation};
use crate::constraints::{self, Index, Reference};
use crate::lookup::has_key;
use crate::names::{find, outward};
use crate::triggers::{self, Trigger};
use crate::types::{Types, Wish};
use crate::values::Codec;
use crate::wire::Datum;

#[derive(Default)]
pub struct CatalogCache {
    names: Option<Arc<Vec<String>>>,
    relations: HashMap<String, Option<Arc<Relation>>>,
    keys: HashMap<(TableId, String), Arc<KeyColumns>>,
    tables: HashMap<(TableId, String), Arc<Mapped>>,
    rules: HashMap<String, Arc<Rules>>,
}

/// All that it takes to read the journal.
pub struct KeyColumns {
    pub codecs: Vec<Codec>,
    pub has_surrogate: bool,
}

pub struct Mapped {
    /// As stored.
    pub name: String,
    pub quoted: String,
    /// In the plan's order.
    pub columns: Vec<Codec>,
    pub key: Vec<usize>,
}

/// What a write to a table must get past.
pub struct Rules {
    /// Apart from the primary key.
    pub uniques: Vec<Index>,
    pub parents: Vec<Reference>,
    pub children: Vec<Reference>,
    pub triggers: Vec<Trigger>,
}

impl Mapped {
    pub fn key_columns(&self) -> impl Iterator<Item = &Codec> + Clone {
        self.key.iter().map(|&place| &self.columns[place])
    }

    /// The table is `t`.
    pub fn has_key(&self) -> String {
        has_key(self.key_columns())
    }

    /// `None` if no row can have it.
    pub fn encode_key(&self, key: &Key) -> Option<Vec<Datum>> {
        let values = key.values().ok().filter(|values| values.len() == self.key.len())?;
        let parts = self
            .key_columns()
            .zip(&values)
            .map(|(codec, value)| codec.encode(value).filter(|d| !d.is_null()));
        parts.collect()
    }

    pub fn place_of(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|codec| codec.column.name == column)
    }
}

pub fn column_of<'a>(relation: &'a Relation, name: &str) -> Option<&'a Column> {
    find(name, relation.columns.iter().map(|column| column.name.as_str()))
        .map(|place| &relation.columns[place])
}

impl FirebirdSite {
    pub(super) fn forget_catalog(&mut self) {
        self.transaction.catalog = CatalogCache::default();
    }

    /// As stored, and Rowcast's own too.
    pub(super) fn all_tables(&mut self) -> Result<Arc<Vec<String>>> {
        if let Some(names) = &self.transaction.catalog.names {
            return Ok(names.clone());
        }
        let names = self.in_work(|site| catalog::table_names(&mut site.connection))?;
        Ok(self.transaction.catalog.names.insert(Arc::new(names)).clone())
    }

    /// Of those that exist.
    pub(super) fn stored_names<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> Result<Vec<String>> {
        let all = self.all_tables()?;
        Ok(names.filter_map(|name| Some(all[find(name, all.iter().map(String::as_str))?].clone())).collect())
    }

    /// A stored name as the other sites know it.
    pub(super) fn shown_name(&mut self, stored: &str) -> Result<String> {
        Ok(outward(stored, self.all_tables()?.iter().map(String::as_str)))
    }

    pub(super) fn relation(&mut self, name: &str) -> Result<Option<Arc<Relation>>> {
        let Some(stored) = self.stored_names([name].into_iter())?.pop() else { return Ok(None) };
        if let Some(known) = self.transaction.catalog.relations.get(&stored) {
            return Ok(known.clone());
        }
        let relation = self.in_work(|site| catalog::relation(&mut site.connection, &stored))?.map(Arc::new);
        Ok(self.transaction.catalog.relations.entry(stored).or_insert(relation).clone())
    }

    pub(super) fn existing_relation(&mut self, name: &str) -> Result<Arc<Relation>> {
        self.relation(name)?
            .ok_or_else(|| Error::failed(format!("the table {name:?} is gone")).with_fix("sync again"))
    }

    pub(super) fn mapped(&mut self, table: &Table) -> Result<Arc<Mapped>> {
        let id = (table.id, table.name().to_owned());
        if let Some(known) = self.transaction.catalog.tables.get(&id) {
            return Ok(known.clone());
        }
        let relation = self.existing_relation(table.name())?;
        let codec = |planned: &ColumnShape| {
            let column = column_of(&relation, &planned.name).ok_or_else(|| {
                Error::failed(format!("it has lost the column {:?}", planned.name)).with_fix("sync again")
            })?;
            Codec::new(column, planned.kind, self.connection.charset)
        };
        let columns = table.shape.columns.iter().map(codec).collect::<Result<_>>();
        let columns =
            columns.map_err(|error| error.during(format_args!("cannot use the table {:?}", table.name())))?;
        let (name, key) = (relation.name.clone(), table.shape.key.clone());
        let mapped = Arc::new(Mapped { quoted: quote_identifier(&name), name, columns, key });
        Ok(self.transaction.catalog.tables.entry(id).or_insert(mapped).clone())
    }

    /// A script that failed halfway may have taken the column away, and left its changes in the journal.
    pub(super) fn key_columns(&mut self, table: &Table) -> Result<Arc<KeyColumns>> {
        let id = (table.id, table.name().to_owned());
        if let Some(known) = self.transaction.catalog.keys.get(&id) {
            return Ok(known.clone());
        }
        let (relation, mut codecs) = (self.relation(table.name())?, Vec::new());
        for planned in table.shape.key.iter().map(|&place| &table.shape.columns[place]) {
            let column = match relation.as_ref().and_then(|relation| column_of(relation, &planned.name)) {
                Some(column) => column.clone(),
                None => {
                    let types = Types::of(&mut self.connection)?;
                    types.column(
                        &planned.name,
                        types.choose(Wish { kind: planned.kind, key_width: 1, is_generated: false }),
                    )
                }
            };
            codecs.push(Codec::new(&column, planned.kind, self.connection.charset)?);
        }
        let keys = Arc::new(KeyColumns { codecs, has_surrogate: table.has_surrogate });
        Ok(self.transaction.catalog.keys.entry(id).or_insert(keys).clone())
    }

    /// By the stored name.
    pub(super) fn rules(&mut self, table: &str) -> Result<Arc<Rules>> {
        if let Some(known) = self.transaction.catalog.rules.get(table) {
            return Ok(known.clone());
        }
        let rules = self.in_work(|Self { connection, .. }| {
            let mut uniques = constraints::indexes(connection, table)?;
            uniques.retain(|index| index.is_unique && !index.is_primary);
            Ok(Rules {
                uniques,
                parents: constraints::references_from(connection, table)?,
                children: constraints::references_to(connection, table)?,
                triggers: triggers::of_table(connection, table)?,
            })
        })?;
        Ok(self.transaction.catalog.rules.entry(table.into()).or_insert(Arc::new(rules)).clone())
    }

    pub(super) fn require_guards(&mut self, table: &str) -> Result<()> {
        triggers::unguarded(table, &self.rules(table)?.triggers).into_iter().next().map_or(Ok(()), Err)
    }
}
