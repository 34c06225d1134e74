//! What a transaction has learnt of the database's tables.

use std::collections::HashMap;
use std::sync::Arc;

use rowcast_model::{Error, Result};
use rowcast_sites::{Table, TableId};

use super::MysqlSite;
use crate::store::View;
use crate::store::catalog::{Listed, Reference, Relation, Trigger};

#[derive(Default)]
pub struct Catalog {
    tables: Option<Arc<[Listed]>>,
    triggers: Option<Arc<[Trigger]>>,
    references: Option<Arc<[Reference]>>,
    relations: HashMap<String, Arc<Relation>>,
    views: HashMap<TableId, Arc<View>>,
}

fn cached<T>(slot: &mut Option<Arc<[T]>>, read: impl FnOnce() -> Result<Vec<T>>) -> Result<Arc<[T]>> {
    Ok(match slot {
        Some(known) => known.clone(),
        None => slot.insert(read()?.into()).clone(),
    })
}

impl MysqlSite {
    pub(super) fn listed(&mut self) -> Result<Arc<[Listed]>> {
        cached(&mut self.transaction.catalog.tables, || self.link.tables())
    }

    pub(super) fn triggers(&mut self) -> Result<Arc<[Trigger]>> {
        cached(&mut self.transaction.catalog.triggers, || self.link.triggers(None))
    }

    pub(super) fn foreign_keys(&mut self) -> Result<Arc<[Reference]>> {
        cached(&mut self.transaction.catalog.references, || self.link.references())
    }

    /// A server may keep names in lower case.
    pub(super) fn has_own(&mut self, name: &str) -> Result<bool> {
        Ok(self.listed()?.iter().any(|table| table.is_own && table.name.eq_ignore_ascii_case(name)))
    }

    /// One of the application's tables, by its exact name or else in any letter case.
    pub(super) fn find(&mut self, name: &str) -> Result<Option<Arc<Relation>>> {
        if let Some(known) = self.transaction.catalog.relations.get(name) {
            return Ok(Some(known.clone()));
        }
        let (listed, lower) = (self.listed()?, name.to_lowercase());
        let names = || listed.iter().filter(|table| !table.is_own).map(|table| &table.name);
        let Some(stored) =
            names().find(|own| *own == name).or_else(|| names().find(|own| own.to_lowercase() == lower))
        else {
            return Ok(None);
        };
        let relation = self.relations.pin(&mut self.link, stored)?;
        self.transaction.catalog.relations.extend(relation.clone().map(|relation| (name.into(), relation)));
        Ok(relation)
    }

    pub(super) fn relation(&mut self, name: &str) -> Result<Arc<Relation>> {
        let database = self.link.database.clone();
        self.find(name)?
            .ok_or_else(|| Error::failed(format!("the database {database:?} has no table {name:?}")))
    }

    pub(super) fn view(&mut self, table: &Table) -> Result<Arc<View>> {
        let columns = || table.shape.columns.iter().map(|column| (column.name.as_str(), column.kind));
        // An upgrade gives a table another shape under its id.
        let is_current = |view: &&Arc<View>| {
            view.key == table.shape.key
                && view.relation.name.eq_ignore_ascii_case(table.name())
                && view.codecs.len() == table.shape.columns.len()
                && view.codecs.iter().zip(columns()).all(|(codec, (name, kind))| {
                    codec.planned == kind && codec.column.name.eq_ignore_ascii_case(name)
                })
        };
        if let Some(known) = self.transaction.catalog.views.get(&table.id).filter(is_current) {
            return Ok(known.clone());
        }
        let view = Arc::new(View::new(&self.relation(table.name())?, columns(), table.shape.key.clone())?);
        self.transaction.catalog.views.insert(table.id, view.clone());
        Ok(view)
    }

    /// The key's columns alone, which must be there even while the others are not as planned.
    pub(super) fn key_view(&mut self, table: &Table) -> Result<Arc<View>> {
        self.view(table).or_else(|_| {
            let parts = table.shape.key.iter().map(|&place| &table.shape.columns[place]);
            let columns = parts.map(|column| (column.name.as_str(), column.kind));
            Ok(Arc::new(View::new(
                &self.relation(table.name())?,
                columns,
                (0..table.shape.key.len()).collect(),
            )?))
        })
    }
}
