use rowcast_capture::Finding;
use rowcast_model::Result;
use rowcast_sites::engine::Schema;
use rowcast_sites::{Plan, SiteId, Table, TableShape};

use super::{Connection, Store, kind_of};
use crate::tables::Kind;

impl Schema for Connection {
    fn table_names(&mut self) -> Result<Vec<String>> {
        self.call("table_names", |open| open.store.tables.iter().map(|kind| kind.name().into()).collect())
    }

    fn describe(&mut self, names: &[&str]) -> Result<Vec<Option<TableShape>>> {
        self.call("describe", |open| {
            let find = |name| Kind::named(name).filter(|kind| open.store.tables.contains(kind));
            names.iter().map(|name| find(name).map(Kind::shape)).collect()
        })
    }

    fn create_tables(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        self.call("create_tables", |open| {
            open.writable().tables.extend(tables.iter().map(|table| kind_of(table)));
            Vec::new()
        })
    }

    fn add_surrogate(&mut self, table: &str, _: SiteId) -> Result<()> {
        panic!("engine: {table} has a primary key, and needs no surrogate")
    }

    /// There are no ranges, so that keys collide.
    fn assign_key_ranges(&mut self, _: &[&Table], _: SiteId, _: bool) -> Result<Vec<Finding>> {
        self.call("assign_key_ranges", |_| Vec::new())
    }

    fn install(&mut self) -> Result<()> {
        self.call("install", |_| ())
    }

    fn is_covered(&mut self, plan: &Plan, _: SiteId) -> Result<bool> {
        self.call("is_covered", |open| {
            plan.journals.iter().all(|journal| open.store.journals.contains_key(journal.name.as_str()))
                && open.store.covered == plan.tables.iter().map(kind_of).collect()
        })
    }

    fn cover(&mut self, plan: &Plan, _: SiteId) -> Result<Vec<String>> {
        self.call("cover", |open| {
            let store = open.writable();
            for journal in &plan.journals {
                store.journals.entry(journal.name.as_str().into()).or_default();
            }
            let before = std::mem::replace(&mut store.covered, plan.tables.iter().map(kind_of).collect());
            let changed: Vec<_> = store.covered.symmetric_difference(&before).copied().collect();
            // Making or dropping a trigger locks its table.
            open.exclusive.extend(changed);
            open.store.covered.difference(&before).map(|kind| kind.name().into()).collect()
        })
    }

    fn run_script(&mut self, sql: &str) -> Result<()> {
        panic!("engine: nobody sent the script {sql:?}")
    }

    fn check(&mut self, _: &[&Table]) -> Result<Vec<Finding>> {
        self.call("check", |_| Vec::new())
    }

    fn uninstall(&mut self, _: &Plan) -> Result<Vec<String>> {
        self.call("uninstall", |open| {
            let Store { tables, records, .. } = std::mem::take(open.writable());
            open.store = Store { tables, records, ..Store::default() };
            open.exclusive.extend(Kind::ALL);
            Vec::new()
        })
    }
}
