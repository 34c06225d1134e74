//! `REPLID` and `REPLGRPID`, the key of a table that has none.
//!
//! Adding them takes several commits. They count as a key only once a note says so, which commits with the plan.

use rowcast_model::{Error, Result, quote_identifier};
use rowcast_sites::SiteId;
use rowcast_sites::engine::Books;

use super::cover::Definition;
use crate::names::derived;
use crate::site::FirebirdSite;
use crate::types::Types;

pub const COLUMNS: [&str; 2] = ["REPLID", "REPLGRPID"];
pub const TRIGGER_PREFIX: &str = "REPL$S_";
const NOTE: &str = "firebird/surrogate/";

pub fn index_name(table: &str) -> String {
    derived("REPL$K_", table)
}

pub fn index_sql(table: &str) -> String {
    format!("CREATE UNIQUE INDEX {} ON {} (REPLID, REPLGRPID)", index_name(table), quote_identifier(table))
}

pub fn trigger(table: &str, site: SiteId) -> Definition {
    let body = format!(
        "AS BEGIN
  IF (NEW.REPLID IS NULL OR NEW.REPLGRPID IS NULL) THEN BEGIN
    NEW.REPLID = GEN_ID(REPL$SURROGATE, 1);
    NEW.REPLGRPID = {site};
  END
END"
    );
    Definition::new(
        TRIGGER_PREFIX,
        table,
        "BEFORE INSERT OR UPDATE",
        body,
        vec!["USAGE ON SEQUENCE REPL$SURROGATE".into()],
    )
}

impl FirebirdSite {
    /// `None` in a database that is no site, where the columns alone tell.
    pub(super) fn tables_with_surrogates(&mut self) -> Result<Option<Vec<String>>> {
        let is_site = self.all_tables()?.iter().any(|name| name == "REPL$CHANGELOG");
        let names = self.notes(NOTE)?.into_iter().map(|(name, _)| name[NOTE.len()..].to_owned());
        Ok(is_site.then(|| names.collect()))
    }

    pub(super) fn note_surrogate(&mut self, table: &str) -> Result<()> {
        self.set_note(&format!("{NOTE}{table}"), Some("1"))
    }

    pub(super) fn fill_surrogate(&mut self, table: &str, site: SiteId) -> Result<()> {
        let (relation, quoted, trigger) =
            (self.existing_relation(table)?, quote_identifier(table), trigger(table, site));
        self.require_guards(table)?;
        self.reserve(&[table])?;
        if !self.own_triggers()?.contains_key(&trigger.name) {
            if let Some(taken) =
                relation.columns.iter().find(|column| COLUMNS.contains(&column.name.as_str()))
            {
                return Err(Error::failed(format!(
                    "the table {table} has a column {} of its own",
                    taken.name
                ))
                .with_fix("rename that column, or give the table a primary key"));
            }
            let big = Types::big_integer(&self.connection);
            self.run_ddl(&format!("ALTER TABLE {quoted} ADD REPLID {big}, ADD REPLGRPID INTEGER"))?;
            self.run_ddl(&index_sql(table))?;
        }
        trigger.statements().iter().try_for_each(|sql| self.run_ddl(sql))?;
        self.checkpoint()?;
        self.forget_catalog();
        crate::triggers::announce(&mut self.connection, crate::triggers::EVERY_TABLE)?;
        self.run_ddl(&format!("UPDATE {quoted} SET REPLID = NULL WHERE REPLID IS NULL"))
    }
}
