//! The application's tables, and what Rowcast adds to the database.

mod cascades;
mod check;
mod cover;
mod create;
mod describe;
mod script;
mod statements;
mod triggers;

use rowcast_capture::Finding;
use rowcast_model::{Error, Result};
use rowcast_sites::engine::Schema;
use rowcast_sites::{Plan, SiteId, Table, TableShape};

pub use self::script::Progress;
use super::MysqlSite;
use super::books::{CONFLICT_DEFINITION, CONFLICTS, STATE, STATE_DEFINITION, VERSION_DEFINITION, VERSIONS};
use crate::store::catalog::is_own_name;
use crate::store::undo::{SURROGATE_INDEX, Step};
use crate::wire::quote_name;

/// The second in which the server started, and a counter. `AUTO_INCREMENT` would overwrite the application's
/// `LAST_INSERT_ID()`.
const SURROGATE_DEFAULT: &str = "DEFAULT (UUID_SHORT() & 72057594037927935)";

impl Schema for MysqlSite {
    fn table_names(&mut self) -> Result<Vec<String>> {
        Ok(self.listed()?.iter().filter(|table| !table.is_own).map(|table| table.name.clone()).collect())
    }

    fn describe(&mut self, names: &[&str]) -> Result<Vec<Option<TableShape>>> {
        let (references, is_mariadb) = (self.foreign_keys()?, self.link.sql.server.is_mariadb);
        names
            .iter()
            .map(|name| Ok(self.find(name)?.map(|found| describe::shape(&found, &references, is_mariadb))))
            .collect()
    }

    fn create_tables(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        self.create_all(tables)
    }

    fn add_surrogate(&mut self, table: &str, site: SiteId) -> Result<()> {
        let relation = self.relation(table)?;
        relation.require_transactions()?;
        if let Some(counter) = relation.columns.iter().find(|column| column.is_generated()) {
            return Err(Error::failed(format!(
                "{table:?} can have no surrogate key, as {:?} is its one AUTO_INCREMENT column",
                counter.name
            ))
            .with_fix(format!("ALTER TABLE {} ADD PRIMARY KEY ({})", relation.quoted, counter.quoted)));
        }
        self.announce(Step::AddedSurrogate(relation.name.clone()))?;
        // MySQL lets no default that differs from row to row fill a new column.
        self.define(&format!(
"ALTER TABLE {} ADD REPLID bigint NOT NULL AUTO_INCREMENT, ADD REPLGRPID int NOT NULL DEFAULT {site},
                            ADD UNIQUE KEY {SURROGATE_INDEX} (REPLID, REPLGRPID)",
            relation.quoted
))?;
        Ok(self.define(&format!(
            "ALTER TABLE {} MODIFY REPLID bigint NOT NULL {SURROGATE_DEFAULT}",
            relation.quoted
        ))?)
    }

    /// InnoDB counts on from the highest key that it has seen, whichever site made it, so there are no ranges.
    fn assign_key_ranges(
        &mut self,
        tables: &[&Table],
        site: SiteId,
        _is_central: bool,
    ) -> Result<Vec<Finding>> {
        for table in tables.iter().filter(|table| table.has_surrogate) {
            let relation = self.relation(table.name())?;
            if relation.column("REPLGRPID").is_some_and(|issuer| issuer.default != Some(site.to_string())) {
                self.define(&format!("ALTER TABLE {} ALTER REPLGRPID SET DEFAULT {site}", relation.quoted))?;
            }
        }
        self.key_warnings(tables)
    }

    fn install(&mut self) -> Result<()> {
        self.transaction.catalog = Default::default();
        let tables =
            [(VERSIONS, VERSION_DEFINITION), (CONFLICTS, CONFLICT_DEFINITION), (STATE, STATE_DEFINITION)];
        tables.into_iter().try_for_each(|(name, definition)| self.link.create_own(name, definition))
    }

    fn is_covered(&mut self, plan: &Plan, _site: SiteId) -> Result<bool> {
        self.has_cover(plan)
    }

    fn cover(&mut self, plan: &Plan, site: SiteId) -> Result<Vec<String>> {
        self.renew_cover(plan, site)
    }

    fn run_script(&mut self, sql: &str) -> Result<()> {
        self.run_statements(sql)
    }

    fn check(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        self.findings(tables)
    }

    /// `REPL$STATE` goes last, so that a run that is cut short can be repeated.
    fn uninstall(&mut self, plan: &Plan) -> Result<Vec<String>> {
        let mut removed = Vec::new();
        for trigger in self.triggers()?.iter().filter(|trigger| is_own_name(&trigger.name)) {
            self.define(&format!("DROP TRIGGER IF EXISTS {}", quote_name(&trigger.name)))?;
            removed.push(format!("the trigger {} on {}", trigger.name, trigger.table));
        }
        for table in plan.tables.iter().filter(|table| table.has_surrogate) {
            if let Some(relation) = self
                .find(table.name())?
                .filter(|found| found.indexes.iter().any(|index| index.name == SURROGATE_INDEX))
            {
                self.link.undo(&Step::AddedSurrogate(relation.name.clone()))?;
                removed.push(format!("the columns REPLID and REPLGRPID of {}", relation.name));
            }
        }
        let listed = self.listed()?;
        let mut own = Vec::from_iter(
            listed.iter().filter(|table| table.is_own && !table.name.starts_with(rowcast_apply::BOOKS)),
        );
        own.sort_by_key(|table| table.name.eq_ignore_ascii_case(STATE));
        for table in own {
            self.link.undo(&Step::Discarded(table.name.clone()))?;
            removed.push(format!("the table {}", table.name));
        }
        Ok(removed)
    }
}
