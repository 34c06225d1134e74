//! Hands each call on the schema to the file that does it, and keeps the catalog true.

use rowcast_capture::Finding;
use rowcast_model::Result;
use rowcast_sites::engine::Schema;
use rowcast_sites::{Plan, SiteId, Table, TableShape};

use super::coverage::Survey;
use super::{SqliteSite, check, create, describe, objects, refuse, script, surrogate, uninstall};
use crate::failure::Outcome;
use crate::schema::stored_triggers;

impl SqliteSite {
    fn altering<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Result<T> {
        self.explained(|site| {
            site.mirrors.remove(&site.database)?;
            let outcome = work(site);
            site.catalog = Default::default();
            outcome
        })
    }
}

impl Schema for SqliteSite {
    fn table_names(&mut self) -> Result<Vec<String>> {
        self.explained(|site| {
            let mut names =
                Vec::from_iter(site.catalog.tables(&site.database)?.all().map(|t| t.name().to_owned()));
            names.sort();
            Ok(names)
        })
    }

    fn describe(&mut self, names: &[&str]) -> Result<Vec<Option<TableShape>>> {
        self.explained(|site| {
            let (tables, triggers) = (site.catalog.tables(&site.database)?, stored_triggers(&site.database)?);
            let shape = |name: &&str| {
                let table = match (tables.find(name)?, name.strip_prefix("main.")) {
                    (None, Some(bare)) => tables.find(bare)?,
                    (table, _) => table,
                };
                table.map(|table| describe::shape(&site.database, table, &triggers)).transpose()
            };
            names.iter().map(shape).collect()
        })
    }

    fn create_tables(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        self.altering(|site| create::tables(&site.database, tables))
    }

    fn add_surrogate(&mut self, table: &str, id: SiteId) -> Result<()> {
        self.altering(|site| match site.catalog.tables(&site.database)?.find(table)? {
            Some(table) => surrogate::add(&site.database, table, id),
            None => refuse(format!("there is no table {table:?}"), "check its name"),
        })
    }

    fn assign_key_ranges(
        &mut self,
        tables: &[&Table],
        id: SiteId,
        _is_central: bool,
    ) -> Result<Vec<Finding>> {
        self.explained(|site| Ok(check::key_ranges(&*site.catalog.tables(&site.database)?, tables, id)))
    }

    fn install(&mut self) -> Result<()> {
        self.altering(|site| objects::install(&site.database))
    }

    fn is_covered(&mut self, plan: &Plan, id: SiteId) -> Result<bool> {
        self.explained(|site| Ok(Survey::take(&site.database, &mut site.catalog, plan, id)?.is_complete()))
    }

    fn cover(&mut self, plan: &Plan, id: SiteId) -> Result<Vec<String>> {
        self.altering(|site| {
            Survey::take(&site.database, &mut site.catalog, plan, id)?.mend(&site.database, plan, id)
        })
    }

    fn run_script(&mut self, sql: &str) -> Result<()> {
        self.altering(|site| script::run(&mut site.database, sql))
    }

    fn check(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        self.explained(|site| check::findings(&site.database, &*site.catalog.tables(&site.database)?, tables))
    }

    fn uninstall(&mut self, plan: &Plan) -> Result<Vec<String>> {
        self.altering(|site| uninstall::remove(&site.database, &*site.catalog.tables(&site.database)?, plan))
    }
}
