//! The application's tables, and what Rowcast adds to the database.

mod check;
mod cover;
mod create;
mod describe;
mod key_ranges;
mod objects;
mod script;
mod statements;
mod surrogate;
mod table_trigger;
mod uninstall;

use rowcast_capture::Finding;
use rowcast_model::Result;
use rowcast_sites::engine::Schema;
use rowcast_sites::{Plan, SiteId, Table, TableShape};

pub use self::cover::FRESH_NOTE;
pub use self::objects::{Names, UNTAKEN, set_utc_offset};
pub use self::script::Progress;
use super::FirebirdSite;
use crate::catalog;

impl Schema for FirebirdSite {
    fn table_names(&mut self) -> Result<Vec<String>> {
        let names = self.in_work(|site| catalog::application_tables(&mut site.connection))?;
        names.iter().map(|name| self.shown_name(name)).collect()
    }

    fn describe(&mut self, names: &[&str]) -> Result<Vec<Option<TableShape>>> {
        let surrogates = self.tables_with_surrogates()?;
        self.in_work(|site| names.iter().map(|name| site.shape_of(name, &surrogates)).collect())
    }

    fn create_tables(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        let findings = self.in_work(|site| site.create(tables))?;
        for table in tables.iter().filter(|table| table.has_surrogate) {
            let name = self.existing_relation(table.name())?.name.clone();
            self.note_surrogate(&name)?;
        }
        Ok(findings)
    }

    fn add_surrogate(&mut self, table: &str, site: SiteId) -> Result<()> {
        let name = self.existing_relation(table)?.name.clone();
        self.in_work(|own| own.fill_surrogate(&name, site))?;
        self.note_surrogate(&name)
    }

    fn assign_key_ranges(
        &mut self,
        tables: &[&Table],
        site: SiteId,
        is_central: bool,
    ) -> Result<Vec<Finding>> {
        let mut findings = self.claim_ranges(tables, site, is_central)?;
        // This is when tables are new to the site.
        findings.extend(self.in_work(|site| site.trigger_findings(tables))?);
        Ok(findings)
    }

    fn install(&mut self) -> Result<()> {
        self.make_books()
    }

    fn is_covered(&mut self, plan: &Plan, site: SiteId) -> Result<bool> {
        self.in_work(|own| own.has_cover(plan, site))
    }

    fn cover(&mut self, plan: &Plan, site: SiteId) -> Result<Vec<String>> {
        self.in_work(|own| own.renew_cover(plan, site))
    }

    fn run_script(&mut self, sql: &str) -> Result<()> {
        self.in_work(|site| site.run_statements(sql))
    }

    fn check(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        self.in_work(|site| site.findings(tables))
    }

    fn uninstall(&mut self, plan: &Plan) -> Result<Vec<String>> {
        self.remove_everything(plan)
    }
}
