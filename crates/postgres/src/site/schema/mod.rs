//! The application's tables, and what Rowcast adds to the database.

mod check;
mod cover;
mod create;
mod describe;
mod journals;
mod key_ranges;
mod surrogate;
mod table_trigger;
mod wanted;

use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sites::engine::Schema;
use rowcast_sites::{Plan, SiteId, Table, TableShape};

pub use self::check::cannot_apply;
pub use self::create::ALREADY_THERE;
pub use self::describe::SEQUENCE_OPTIONS;
use self::wanted::{ARCHIVE_TRIGGER, fill};
use super::PostgresSite;
use super::books::{CONFLICTS, CUTS, STATE, VERSIONS};
use super::relation::OWN_COMMENT;
use crate::wire::error::INSUFFICIENT_PRIVILEGE;
use crate::wire::{SqlError, literal};

pub const SILENCE_TRIGGERS: &str = "SET LOCAL session_replication_role = replica";
pub const LONGEST_NAME_BYTES: usize = 63;

pub fn too_long(name: &str) -> Error {
    Error::new(
        ErrorKind::Limit,
        format!("the name {name:?} is longer than PostgreSQL's {LONGEST_NAME_BYTES} bytes"),
    )
    .with_fix("choose a shorter one")
}

fn needs_ownership(failure: SqlError) -> Error {
    match failure.is(&[INSUFFICIENT_PRIVILEGE]) {
        true => {
            failure.error.with_fix("connect as a role that owns the tables and has CREATE on their schema")
        }
        false => failure.error,
    }
}

impl Schema for PostgresSite {
    fn table_names(&mut self) -> Result<Vec<String>> {
        Ok(self.names()?.in_order.clone())
    }

    fn describe(&mut self, names: &[&str]) -> Result<Vec<Option<TableShape>>> {
        self.shapes(names)
    }

    fn create_tables(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        self.create_missing(tables)
    }

    fn add_surrogate(&mut self, table: &str, site: SiteId) -> Result<()> {
        self.add_surrogate_columns(table, site)
    }

    fn assign_key_ranges(
        &mut self,
        tables: &[&Table],
        site: SiteId,
        is_central: bool,
    ) -> Result<Vec<Finding>> {
        self.claim_ranges(tables, site, is_central)
    }

    fn install(&mut self) -> Result<()> {
        let tables = [STATE, VERSIONS, CUTS, CONFLICTS].map(|name| self.link.own(name));
        let names: Vec<_> = ["state", "versions", "cuts", "conflicts"]
            .into_iter()
            .zip(tables.iter().map(String::as_str))
            .collect();
        let comments = tables.iter().map(|table| format!("COMMENT ON TABLE {table} IS '{OWN_COMMENT}';"));
        let script = fill(include_str!("install.sql"), &names) + &comments.collect::<String>();
        self.link.define(&script).map_err(needs_ownership)
    }

    fn is_covered(&mut self, plan: &Plan, site: SiteId) -> Result<bool> {
        self.is_as_planned(plan, site)
    }

    fn cover(&mut self, plan: &Plan, site: SiteId) -> Result<Vec<String>> {
        self.make_as_planned(plan, site)
    }

    fn run_script(&mut self, sql: &str) -> Result<()> {
        // No other transaction sees these triggers, which swallow what the user's own would journal.
        let mute = self.link.own("repl$mute");
        let journals: Vec<String> = self.link.all(&format!(
            "SELECT to_json(tgrelid::regclass::text) FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
             WHERE tgname = '{ARCHIVE_TRIGGER}' AND tgnargs = 0 AND relnamespace = quote_ident({})::regnamespace",
            literal(&self.link.facts.schema)
        ))?;
        let trigger = |journal| {
            format!(
                r#"CREATE TRIGGER "REPL$MUTE" BEFORE INSERT ON {journal} FOR EACH ROW EXECUTE FUNCTION {mute}();"#
            )
        };
        self.link.define(&format!(
            "CREATE FUNCTION {mute}() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'; {}",
            journals.iter().map(trigger).collect::<String>()
        ))?;
        self.forget_catalog();
        // Inside a block, the script cannot end our transaction.
        let block = literal(format!("BEGIN EXECUTE {}; END", literal(sql)));
        let run = format!(
            "SET LOCAL search_path TO DEFAULT; SET LOCAL check_function_bodies TO DEFAULT; DO {block}; SET CONSTRAINTS ALL IMMEDIATE"
        );
        self.link.define(&run).map_err(|failure| {
            match failure.error.cause.contains("transaction commands") {
                true => failure
                    .error
                    .with_fix("take BEGIN and COMMIT out of the script: it runs as one transaction"),
                false => failure.error,
            }
        })?;
        self.link.reset_settings()?;
        Ok(self.link.define(&format!("DROP FUNCTION {mute}() CASCADE"))?)
    }

    fn check(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        self.findings(tables)
    }

    fn uninstall(&mut self, plan: &Plan) -> Result<Vec<String>> {
        let functions = self.present_functions()?;
        let triggers = self.drop_functions(&functions)?;
        let mut removed =
            Vec::from_iter((triggers > 0).then(|| format!("{triggers} triggers, with their functions")));
        for table in plan.tables.iter().filter(|table| table.has_surrogate) {
            if let Some(relation) = self.relations(&[table.name()])?.pop().flatten() {
                // An inherited column goes with its parent's.
                let own: Vec<String> = self.link.all(&format!(
                    "SELECT to_json('DROP ' || quote_ident(attname)) FROM pg_attribute
                     WHERE attrelid = {} AND lower(attname) IN ('replid', 'replgrpid') AND attinhcount = 0",
                    relation.oid
                ))?;
                if !own.is_empty() {
                    self.link
                        .define(&format!("ALTER TABLE {} {}", relation.name, own.join(", ")))
                        .map_err(needs_ownership)?;
                }
                removed.push(format!("the columns REPLID and REPLGRPID of {:?}", table.name()));
            }
        }
        let objects: Vec<(String, String)> = self.link.all(&format!(
            "SELECT json_build_array(CASE relkind WHEN 'S' THEN 'sequence' ELSE 'table' END, relname) FROM pg_class c
             WHERE relnamespace = quote_ident({})::regnamespace AND relkind IN ('r', 'S')
               AND (obj_description(oid, 'pg_class') = '{OWN_COMMENT}' OR (starts_with(relname, 'repl$') AND relname <> 'repl$conflict_id_seq'))
             ORDER BY relkind = 'S', relname",
            literal(&self.link.facts.schema)
        ))?;
        for (kind, name) in objects {
            // Only a default can depend on a sequence.
            let cascade = if kind == "sequence" { "CASCADE" } else { "" };
            self.link.define(&format!("DROP {kind} IF EXISTS {} {cascade}", self.link.own(&name)))?;
            removed.push(format!("the {kind} {}", name.to_ascii_uppercase()));
        }
        self.transaction.untaken.clear();
        self.forget_catalog();
        Ok(removed)
    }
}
