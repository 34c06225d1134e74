//! `REPLID` and `REPLGRPID`, for a table with no key.

use rowcast_model::Result;
use rowcast_sites::SiteId;

use super::needs_ownership;
use crate::site::PostgresSite;
use crate::site::relation::OWN_COMMENT;
use crate::wire::literal;

const SURROGATE_SEQUENCE: &str = "repl$surrogate";

impl PostgresSite {
    /// One sequence serves all tables. Any role may draw from it, as any role may insert.
    fn surrogate_default(&mut self) -> Result<String> {
        let sequence = self.link.own(SURROGATE_SEQUENCE);
        if !self.link.has_table(&sequence)? {
            self.link.define(&format!(
                "CREATE SEQUENCE {sequence}; GRANT USAGE ON {sequence} TO PUBLIC;
                 COMMENT ON SEQUENCE {sequence} IS '{OWN_COMMENT}'"
            ))?;
        }
        Ok(format!("nextval({})", literal(sequence)))
    }

    pub(super) fn add_surrogate_columns(&mut self, table: &str, site: SiteId) -> Result<()> {
        let (relation, next) = (self.relation(table)?, self.surrogate_default()?);
        let statement = format!(
            "ALTER TABLE {} ADD IF NOT EXISTS replid bigint NOT NULL DEFAULT {next},
                            ADD IF NOT EXISTS replgrpid integer NOT NULL DEFAULT {site}",
            relation.name
        );
        self.link.define(&statement).map_err(needs_ownership)?;
        self.forget_catalog();
        self.index_surrogate(table)
    }

    /// A partitioned table can have no unique index without the columns that it is partitioned by.
    pub(super) fn index_surrogate(&mut self, table: &str) -> Result<()> {
        let relation = self.relation(table)?;
        let columns: Vec<String> =
            relation.surrogate_key().iter().flatten().map(|column| column.quoted()).collect();
        let is_indexed: bool = self.link.one(&format!(
            "SELECT to_json(count(*) > 0) FROM pg_index JOIN pg_class x ON x.oid = indexrelid
             WHERE indrelid = {} AND starts_with(relname, 'repl$')",
            relation.oid
        ))?;
        if !is_indexed {
            let unique = if relation.is_partitioned { "" } else { "UNIQUE" };
            let name = format!("repl$key_{:016x}", fastrand::u64(..));
            self.link.define(&format!(
                "CREATE {unique} INDEX {name} ON {} ({})",
                relation.name,
                columns.join(", ")
            ))?;
        }
        Ok(())
    }

    pub(super) fn set_surrogate_defaults(&mut self, table: &str, site: SiteId) -> Result<()> {
        let (relation, next) = (self.relation(table)?, self.surrogate_default()?);
        if let Some([id, issuer]) = relation.surrogate_key().as_deref() {
            let (id, issuer) = (id.quoted(), issuer.quoted());
            self.link.define(&format!(
                "ALTER TABLE {} ALTER {id} SET DEFAULT {next}, ALTER {issuer} SET DEFAULT {site}",
                relation.name
            ))?;
            let highest = format!("SELECT max({id}) FROM {} WHERE {issuer} = {site}", relation.own_rows());
            self.pass(&self.link.own(SURROGATE_SEQUENCE), &highest)?;
        }
        Ok(())
    }
}
