//! A site's connection: where its tables are, how statements are planned, and how long they wait.

use std::time::Duration;

use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result, quote_identifier};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::config::Config;
use crate::server::OLDEST_VERSION;
use crate::wire::{Connection, Fields, Format, Parameter, SqlError, literal, unexpected};

/// The first half of the advisory lock's key: "ROWC".
const LOCK_CLASS: i32 = 0x524f_5743;

/// The server lets go of the site's lock within a minute of losing us. What we acknowledge must outlast a
/// failover to a synchronous standby.
const SETTINGS: &str = "SET synchronous_commit = on; SET work_mem = '32MB'; SET client_min_messages = error;
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 6";

/// How a statement is planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// As the planner likes.
    Free,
    /// Through an index. Statistics lag far behind tables that we fill, and a scan for each block of keys
    /// would cost the square of the rows.
    ByKey,
    /// `ByKey`, with the application's search path, which functions in its checks and indexes may need.
    /// The statement must qualify every name.
    Writing,
    /// `Free`, with that search path, for a write that no index serves.
    Scanning,
}

#[derive(Deserialize)]
pub struct Facts {
    /// Where Rowcast's tables are, and the tables whose names have no schema.
    pub schema: String,
    pub role: String,
    pub version: u32,
    pub encoding: String,
    deadlock_timeout_ms: u64,
    is_standby: bool,
}

pub struct Link {
    /// Closed after an error that is not the server's.
    connection: Option<Connection>,
    pub facts: Facts,
    /// Unknown after a rollback to a savepoint.
    pub(crate) access: Option<Access>,
}

impl Link {
    pub fn open(config: &Config, stop: &StopFlag) -> Result<Self> {
        let mut connection = Connection::open(config, stop)?;
        // A role with a schema of its own still finds a site that is further along its path.
        let state: Option<String> = connection.one(
            "SET LOCAL search_path TO DEFAULT;
             SELECT pg_catalog.to_json(pg_catalog.to_regclass('repl$state')::pg_catalog.oid)",
        )?;
        let facts: Facts = connection.one(&format!(
            "{SETTINGS}; SELECT json_build_object(
                 'schema', coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                                     WHERE c.oid = {}::oid), {}),
                 'role', current_user,
                 'version', current_setting('server_version_num')::int,
                 'encoding', current_setting('server_encoding'),
                 'deadlock_timeout_ms', (extract(epoch FROM current_setting('deadlock_timeout')::interval) * 1000)::int8,
                 'is_standby', pg_is_in_recovery())",
            literal(state.as_deref().unwrap_or("0")),
            literal(&connection.default_schema)
        ))?;
        if facts.version < OLDEST_VERSION {
            return Err(Error::failed(format!("PostgreSQL {} is too old", facts.version / 10_000))
                .with_fix("upgrade to version 14 or later"));
        }
        Ok(Self { connection: Some(connection), facts, access: Some(Access::Free) })
    }

    pub fn takes_any_character(&self) -> bool {
        matches!(self.facts.encoding.as_str(), "UTF8" | "SQL_ASCII")
    }

    pub fn is_standby(&self) -> bool {
        self.facts.is_standby
    }

    pub fn is_alive(&mut self) -> bool {
        self.execute("").is_ok()
    }

    pub fn set_patience(&mut self, patience: Duration) {
        self.connection.iter_mut().for_each(|connection| connection.patience = patience);
    }

    /// One of Rowcast's own objects, by its name as it would be typed with no quotes.
    pub fn own(&self, name: &str) -> String {
        format!("{}.{}", quote_identifier(&self.facts.schema), quote_identifier(&name.to_ascii_lowercase()))
    }

    /// The arguments of the advisory lock functions.
    pub fn site_lock(&self) -> String {
        format!("{LOCK_CLASS}, hashtext({})", literal(&self.facts.schema))
    }

    /// Well below `deadlock_timeout`, so that we give way before the application is chosen to.
    pub fn row_lock_timeout_ms(&self) -> u64 {
        (self.facts.deadlock_timeout_ms / 5).clamp(1, 1000)
    }

    /// Above `deadlock_timeout`, which is when autovacuum gives way.
    pub fn table_lock_timeout_ms(&self) -> u64 {
        self.facts.deadlock_timeout_ms.min(30_000) + 1000
    }

    /// First waits out autovacuum with a lock that stops no writer, and then briefly for `mode`.
    pub fn lock_tables(&mut self, tables: &[String], mode: &str) -> Result<()> {
        if tables.is_empty() {
            return Ok(());
        }
        let usual: String = self.one("SELECT to_json(current_setting('lock_timeout'))")?;
        Ok(self.execute(&format!(
            "SET LOCAL lock_timeout = {}; LOCK {tables} IN SHARE UPDATE EXCLUSIVE MODE;
             SET LOCAL lock_timeout = {}; LOCK {tables} IN {mode} MODE; SET LOCAL lock_timeout = {}",
            self.table_lock_timeout_ms(),
            self.row_lock_timeout_ms() * 3,
            literal(usual),
            tables = tables.join(", ")
        ))?)
    }

    pub fn end_transaction(&mut self, verb: &str) -> Result<()> {
        self.access = Some(Access::Free);
        let ended = self.execute(&format!("{verb}; SELECT pg_catalog.pg_advisory_unlock_all()"));
        if ended.is_err() {
            self.connection = None;
        }
        Ok(ended?)
    }

    /// Undoes what a user's script has set.
    pub fn reset_settings(&mut self) -> Result<()> {
        self.access = Some(Access::Free);
        self.with(Connection::reset_settings)?;
        Ok(self.execute(&format!("{SETTINGS}; SET LOCAL lock_timeout = {}", self.table_lock_timeout_ms()))?)
    }

    fn with<T>(&mut self, work: impl FnOnce(&mut Connection) -> Result<T, SqlError>) -> Result<T, SqlError> {
        let lost = || Error::new(ErrorKind::Unreachable, "the connection to PostgreSQL is lost");
        let outcome = work(self.connection.as_mut().ok_or_else(lost)?);
        if outcome.as_ref().is_err_and(|failure| failure.state.is_empty()) {
            self.connection = None;
        }
        outcome
    }

    pub fn plan(&mut self, access: Access) -> Result<(), SqlError> {
        if self.access == Some(access) {
            return Ok(());
        }
        let value = if matches!(access, Access::Free | Access::Scanning) { "DEFAULT" } else { "off" };
        let path = if matches!(access, Access::Writing | Access::Scanning) {
            "DEFAULT"
        } else {
            "pg_catalog, pg_temp"
        };
        let methods = ["seqscan", "bitmapscan", "hashjoin", "mergejoin", "material"];
        let settings = methods.map(|method| format!("SET LOCAL enable_{method} = {value};")).concat();
        self.execute(&format!("{settings} SET LOCAL search_path = {path}"))?;
        self.access = Some(access);
        Ok(())
    }

    /// Any number of statements, under the settings of the last.
    pub fn execute(&mut self, sql: &str) -> Result<(), SqlError> {
        self.with(|connection| connection.execute(sql))
    }

    /// DDL, or other statements whose names are the catalog's.
    pub fn define(&mut self, sql: &str) -> Result<(), SqlError> {
        self.plan(Access::Free)?;
        self.execute(sql)
    }

    /// Runs a query whose only column is JSON.
    pub fn all<T: DeserializeOwned>(&mut self, sql: &str) -> Result<Vec<T>, SqlError> {
        self.plan(Access::Free)?;
        self.with(|connection| connection.all(sql))
    }

    /// As `all`, for the catalog queries of every sync. After a join the catalog's statistics lag too.
    pub fn all_by_key<T: DeserializeOwned>(&mut self, sql: &str) -> Result<Vec<T>, SqlError> {
        self.plan(Access::ByKey)?;
        self.with(|connection| connection.all(sql))
    }

    pub fn one<T: DeserializeOwned>(&mut self, sql: &str) -> Result<T, SqlError> {
        Ok(self.all(sql)?.pop().ok_or_else(|| unexpected("an empty answer"))?)
    }

    pub fn query(
        &mut self,
        access: Access,
        sql: &str,
        parameters: &[Parameter],
        format: Format,
        mut visit: impl FnMut(Fields<'_>) -> Result<()>,
    ) -> Result<(), SqlError> {
        self.plan(access)?;
        let mut is_visitors_error = false;
        let outcome = self.with(|connection| {
            let visit = |fields: Fields<'_>| visit(fields).inspect_err(|_| is_visitors_error = true);
            match connection.query(sql, parameters, format, visit) {
                Err(failure) if is_visitors_error && failure.error.kind != ErrorKind::Stopped => {
                    Ok(Err(failure))
                }
                outcome => outcome.map(Ok),
            }
        });
        outcome?
    }

    /// A statement on Rowcast's own tables that gives no rows.
    pub fn change(&mut self, sql: &str, parameters: &[Parameter]) -> Result<(), SqlError> {
        self.query(Access::ByKey, sql, parameters, Format::Binary, |_| Ok(()))
    }

    /// The first column of each row, which is an integer.
    pub fn integers(&mut self, access: Access, sql: &str, parameters: &[Parameter]) -> Result<Vec<i64>> {
        let mut integers = Vec::new();
        self.query(access, sql, parameters, Format::Binary, |mut fields| {
            integers.push(fields.integer()?);
            Ok(())
        })?;
        Ok(integers)
    }

    pub fn count(&mut self, sql: &str, parameters: &[Parameter]) -> Result<u64> {
        Ok(self.integers(Access::ByKey, sql, parameters)?.pop().unwrap_or_default() as u64)
    }

    /// The server works on while we prepare the next statement, whose error this one's becomes.
    pub fn copy_ahead(&mut self, sql: &str, data: &[u8]) -> Result<(), SqlError> {
        self.with(|connection| connection.copy_ahead(sql, data))
    }

    pub fn copy_parts(&mut self, sql: &str, parts: impl Iterator<Item = Vec<u8>>) -> Result<(), SqlError> {
        self.with(|connection| connection.copy_parts(sql, parts))
    }

    pub fn copy_in(&mut self, sql: &str, data: &[u8]) -> Result<(), SqlError> {
        self.with(|connection| connection.copy_in(sql, data))
    }
}
