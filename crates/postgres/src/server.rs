//! The server and our role in it, and whether capture can start there.

use rowcast_capture::{Finding, Level, StopFlag};
use rowcast_model::{Error, Filter, Result, quote_identifier};
use serde::Deserialize;

use crate::catalog::{Oid, TableFacts};
use crate::config::Config;
use crate::install::{Publications, SCRIPT_FIX, unowned_tables};
use crate::wire::Connection;
use crate::wire::error::{FREE_A_SLOT, INSUFFICIENT_PRIVILEGE};

pub const OLDEST_VERSION: u32 = 140_000;
const LEAVE_OUT: &str = "leave it out with --exclude-tables (in a server's config, exclude_tables)";
const NAMES_IN_A_MESSAGE: usize = 5;

#[derive(Deserialize)]
pub struct Server {
    pub version: u32,
    pub database_oid: Oid,
    pub role_oid: Oid,
    /// The superuser's script is installed.
    pub is_managed: bool,
    /// The role can probably install it.
    pub may_manage: bool,
    pub has_synchronous_standbys: bool,
    pub is_standby: bool,
    role: String,
    database: String,
    wal_level: String,
    may_publish: bool,
    slots: u32,
    max_slots: u32,
}

impl Server {
    pub const IS_MANAGED_SQL: &str =
        "EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'rowcast_ddl_end')";

    pub fn read(sql: &mut Connection) -> Result<Self> {
        Ok(sql.one(&format!(
            "SELECT json_build_object(
                 'version', current_setting('server_version_num')::int,
                 'database', current_database(),
                 'database_oid', (SELECT oid::int8 FROM pg_database WHERE datname = current_database()),
                 'role', rolname,
                 'role_oid', oid::int8,
                 'is_managed', {},
                 'may_manage', rolsuper OR EXISTS (
                     SELECT FROM pg_roles WHERE pg_has_role(oid, 'USAGE')
                        AND rolname IN ('rds_superuser', 'cloudsqlsuperuser', 'azure_pg_admin')),
                 'may_publish', has_database_privilege(current_database(), 'CREATE'),
                 'has_synchronous_standbys', current_setting('synchronous_standby_names') <> '',
                 'wal_level', current_setting('wal_level'),
                 'is_standby', pg_is_in_recovery(),
                 'slots', (SELECT count(*) FROM pg_replication_slots),
                 'max_slots', current_setting('max_replication_slots')::int)
             FROM pg_roles WHERE rolname = current_user",
            Self::IS_MANAGED_SQL
        ))?)
    }

    /// What every connection needs.
    pub fn settings(&self) -> Vec<Finding> {
        let major = self.version / 10_000;
        let version = match self {
            Self { version: ..OLDEST_VERSION, .. } => {
                Finding::problem(format!("PostgreSQL {major} is too old"))
                    .with_fix("upgrade to version 14 or later")
            }
            Self { is_standby: true, .. } => {
                Finding::problem("this server is a standby").with_fix("connect to the primary")
            }
            _ => Finding::ok(format!("PostgreSQL {major}.{}", self.version % 10_000)),
        };
        let wal_level = match self.wal_level.as_str() {
            "logical" => Finding::ok("wal_level is \"logical\""),
            level => Finding::problem(format!("wal_level is {level:?}, not \"logical\""))
                .with_fix("ALTER SYSTEM SET wal_level = logical; then restart PostgreSQL"),
        };
        vec![version, wal_level]
    }

    /// Whether a standby can keep a copy of a slot.
    pub fn has_failover_slots(&self) -> bool {
        self.version >= 170_000
    }

    pub fn free_slot(&self) -> Finding {
        let (free, all) = (self.max_slots.saturating_sub(self.slots), self.max_slots);
        match free {
            0 => Finding::problem(format!("no replication slot is free: max_replication_slots is {all}"))
                .with_fix(FREE_A_SLOT),
            _ => Finding::ok(format!("{free} of {all} replication slots are free")),
        }
    }

    pub fn open_replication(&self, config: &Config, stop: &StopFlag) -> Result<Connection> {
        Connection::open_for_replication(config, stop).map_err(|error| {
            if !error.is(&[INSUFFICIENT_PRIVILEGE]) {
                return error.into();
            }
            Error::failed(format!("the role {:?} lacks the REPLICATION privilege", self.role))
                .with_fix(format!("ALTER ROLE {} REPLICATION;", quote_identifier(&self.role)))
        })
    }

    /// What keeps this role from publishing the tables that it wants.
    pub fn publishing(
        &self,
        sql: &mut Connection,
        tables: &[TableFacts],
        filter: &Filter,
    ) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        if self.is_managed {
            return Ok(findings);
        }
        let (role, publications) = (quote_identifier(&self.role), Publications::for_server(self));
        if !self.may_publish && !publications.missing(sql)?.is_empty() {
            let grant = format!("GRANT CREATE ON DATABASE {} TO {role};", quote_identifier(&self.database));
            let problem = format!("the role {role} lacks the CREATE privilege that a publication needs");
            findings.push(Finding::problem(problem).with_fix(format!("{grant} or {SCRIPT_FIX}")));
        }
        let unowned = unowned_tables(sql)?;
        let wanted =
            tables.iter().filter(|table| filter.passes(&table.name) && !table.is_in(&publications.inserts));
        // An extension's tables are seldom what the user is after, so they do not stop capture.
        for (is_extension, level) in [(false, Level::Problem), (true, Level::Warning)] {
            let names: Vec<_> =
                wanted.clone().filter(|table| unowned.contains(&(table.oid, is_extension))).collect();
            if let Some(first) = names.first() {
                let message =
                    format!("the role {role} does not own {}, so it cannot capture that", list_names(&names));
                let fix =
                    format!("ALTER TABLE {} OWNER TO {role}; or {LEAVE_OUT}; or {SCRIPT_FIX}", first.name);
                findings.push(Finding { level, message, fix: Some(fix) });
            }
        }
        Ok(findings)
    }

    /// The tables that a snapshot could not read in full.
    pub fn unreadable(&self, sql: &mut Connection, tables: &[&TableFacts]) -> Result<Vec<Finding>> {
        Ok(self.why_unreadable(sql, tables)?.into_iter().flatten().collect())
    }

    /// One answer for each table.
    pub fn why_unreadable(
        &self,
        sql: &mut Connection,
        tables: &[&TableFacts],
    ) -> Result<Vec<Option<Finding>>> {
        let role = quote_identifier(&self.role);
        let barred: Vec<(Oid, bool)> = sql.all(
            "SELECT json_build_array(oid::int8, may_read) FROM pg_class,
                 LATERAL (SELECT has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')) r (may_read)
             WHERE relkind IN ('r', 'p') AND oid >= 16384 AND (NOT may_read OR row_security_active(oid))",
        )?;
        let finding = |table: &&TableFacts| {
            let (name, schema) = (&table.name, quote_identifier(&table.name.schema));
            Some(match barred.iter().find(|(oid, _)| *oid == table.oid)? {
                (_, true) => {
                    Finding::warning(format!("row-level security would hide rows of {name} from a snapshot"))
                        .with_fix(format!("ALTER ROLE {role} BYPASSRLS;"))
                }
                (_, false) => Finding::warning(format!(
                    "the role {role} lacks the SELECT privilege that a snapshot of {name} needs"
                ))
                .with_fix(format!(
                    "GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT SELECT ON {name} TO {role};"
                )),
            })
        };
        Ok(tables.iter().map(finding).collect())
    }
}

fn list_names(tables: &[&TableFacts]) -> String {
    let names: Vec<_> = tables.iter().take(NAMES_IN_A_MESSAGE).map(|table| table.name.to_string()).collect();
    match tables.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

pub fn first_problem(findings: impl IntoIterator<Item = Finding>) -> Result<()> {
    findings
        .into_iter()
        .find(|finding| finding.level == Level::Problem)
        .map_or(Ok(()), |problem| Err(problem.into()))
}

pub fn inserts_only_warning(table: &TableFacts, publications: &Publications) -> Option<Finding> {
    let (why, fix) = table.inserts_only(publications).filter(|_| !table.has_identity)?;
    Some(
        Finding::warning(format!("only inserts of {} are captured, because {why}", table.name)).with_fix(fix),
    )
}

/// Unlogged tables write no WAL.
pub fn unlogged_warnings(sql: &mut Connection, filter: &Filter) -> Result<Vec<Finding>> {
    let names: Vec<rowcast_model::TableName> = sql.all(
        "SELECT json_build_object('schema', nspname, 'table', relname)
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'r' AND relpersistence = 'u'",
    )?;
    let warning = |name| {
        Finding::warning(format!("{name} is unlogged, so it cannot be captured"))
            .with_fix(format!("ALTER TABLE {name} SET LOGGED;"))
    };
    Ok(names.into_iter().filter(|name| filter.passes(name)).map(warning).collect())
}
