//! An ordinary connection, and what capture asks through it.

use std::collections::HashMap;

use rowcast_capture::StopFlag;
use rowcast_model::{Error, Result, TableName};

use super::binlog::{Gtids, Holdings, Place};
use super::charset::{Charset, Charsets};
use super::ddl::Context;
use super::replicas::Replicas;
use super::scope::Scope;
use crate::config::Config;
use crate::wire::error::PRIVILEGE_NEEDED;
use crate::wire::{Connection, SqlError, literal, quote_name, unexpected};

/// Capture waits for a table's lock in its only thread.
pub const SHORT_WAITS: &str = "lock_wait_timeout = 1, sql_mode = 'ALLOW_INVALID_DATES'";

pub struct Server {
    pub sql: Connection,
    pub charsets: Charsets,
    variables: HashMap<String, String>,
    /// Tells it from its replicas.
    pub identity: String,
    pub user: String,
    /// The URL's, as the server stores its name.
    pub database: Option<String>,
    pub ignores_cascades: bool,
    /// Those that capture stays behind.
    pub replicas: Replicas,
    /// Of the binlog file that is being read: its name without the number, and when it was begun.
    pub stem: String,
    pub file_time: Option<u32>,
}

/// Where the binlog ends, and which databases it is limited to or leaves out.
pub struct Status {
    pub stem: String,
    pub end: Place,
    pub only: String,
    pub ignored: String,
}

pub fn quoted(name: &TableName) -> String {
    format!("{}.{}", quote_name(&name.schema), quote_name(&name.table))
}

pub fn holdings(sql: &mut Connection) -> Result<Holdings> {
    let query = match sql.server.is_mariadb {
        true => "SELECT @@gtid_slave_pos, @@gtid_binlog_state",
        false => "SELECT @@global.gtid_executed, ''",
    };
    Ok(sql.one(query, |row| {
        Holdings::parse(&row.text(), &row.text()).ok_or_else(|| unexpected("a set of GTIDs"))
    })?)
}

impl Server {
    pub fn connect(config: &Config, stop: &StopFlag) -> Result<Self> {
        let mut sql = Connection::open(config, stop)?;
        sql.execute(format!("SET {SHORT_WAITS}"))?;
        let variables: HashMap<_, _> =
            sql.all("SHOW GLOBAL VARIABLES", |row| Ok((row.text(), row.text())))?.into_iter().collect();
        if variables.contains_key("show_gipk_in_create_table_and_information_schema") {
            sql.execute("SET show_gipk_in_create_table_and_information_schema = ON")?;
        }
        let (user, database) =
            sql.one("SELECT CURRENT_USER(), DATABASE()", |row| Ok((row.text(), row.optional_text())))?;
        let (name, host) = user.rsplit_once('@').unwrap_or((&user, "%"));
        let identity = sql.identity()?;
        Ok(Self {
            charsets: Charsets::read(&mut sql)?,
            user: format!("{}@{}", literal(name), literal(host)),
            sql,
            variables,
            identity,
            database,
            ignores_cascades: config.ignores_cascades,
            replicas: Replicas::default(),
            stem: String::new(),
            file_time: None,
        })
    }

    pub fn is_mariadb(&self) -> bool {
        self.sql.server.is_mariadb
    }

    /// Empty if the server has no such variable.
    pub fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    pub fn has_gtids(&self) -> bool {
        self.is_mariadb() || self.variable("gtid_mode") == "ON"
    }

    pub fn logs_what_it_replicates(&self) -> bool {
        self.variable("log_slave_updates") != "OFF" && self.variable("log_replica_updates") != "OFF"
    }

    pub fn is_replica(&mut self) -> Result<bool> {
        let query = match self.is_mariadb() {
            true => "SHOW ALL SLAVES STATUS",
            false if self.sql.server.version < [8, 0, 22] => "SHOW SLAVE STATUS",
            false => "SHOW REPLICA STATUS",
        };
        match self.sql.texts(query) {
            // That takes a privilege which capture has no other use for.
            Err(error) if error.is(&[PRIVILEGE_NEEDED]) && self.is_mariadb() => {
                let signs = "SELECT variable_value > 0 OR (@@read_only NOT IN ('0', 'OFF') AND @@gtid_slave_pos <> '')
                             FROM information_schema.global_status WHERE variable_name = 'SLAVES_RUNNING'";
                Ok(self.sql.one(signs, |row| Ok(row.bytes() == b"1"))?)
            }
            primaries => Ok(!primaries?.is_empty()),
        }
    }

    fn folds_names(&self) -> bool {
        self.variable("lower_case_table_names") != "0"
    }

    pub fn stored_name(&self, name: &TableName) -> TableName {
        match self.folds_names() {
            true => TableName::new(name.schema.to_lowercase(), name.table.to_lowercase()),
            false => name.clone(),
        }
    }

    pub fn scope(&self, lists: &rowcast_model::FilterLists) -> Scope {
        let database = self.database.as_ref().map(|name| self.stored_name(&TableName::new(name, "")).schema);
        Scope::new(lists, database.as_deref())
    }

    /// That of a statement on this connection.
    pub fn context<'a>(&self, widths: &'a HashMap<String, u32>) -> Context<'a> {
        let [major, minor, patch] = self.sql.server.version;
        let version = major.saturating_mul(10_000).saturating_add(minor.min(99) * 100 + patch.min(99));
        Context {
            is_mariadb: self.is_mariadb(),
            version,
            sql_mode: 0,
            database: "",
            folds_names: self.folds_names(),
            widths,
        }
    }

    pub fn decode_statement(&mut self, sql: &[u8], collation: u16) -> Result<String> {
        if sql.is_ascii() {
            return Ok(Charset::Utf8.decode_lossily(sql));
        }
        let name = self
            .charsets
            .of_collation(collation)
            .map_or_else(|| format!("of collation {collation}"), String::from);
        Ok(self.charsets.get(&name, &mut self.sql)?.decode_lossily(sql))
    }

    pub fn lacks(&self, privilege: &str, purpose: &str) -> Error {
        Error::failed(format!(
            "the account {} lacks the privilege {privilege}, which it needs to {purpose}",
            self.user
        ))
        .with_fix(format!("GRANT {privilege} ON *.* TO {};", self.user))
    }

    fn explained(&self, error: SqlError) -> Error {
        if error.is(&[PRIVILEGE_NEEDED]) {
            self.lacks("REPLICATION CLIENT", "find the binlog's end")
        } else {
            error.error
        }
    }

    pub fn status(&mut self) -> Result<Status> {
        let is_renamed = !self.is_mariadb() && self.sql.server.version >= [8, 2, 0];
        let query = if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        let status = self.sql.one(query, |row| {
            let file = row.text();
            let (stem, end) =
                Place::parse(&file, row.number()?).ok_or_else(|| unexpected("a binlog's name"))?;
            Ok(Status { stem: stem.into(), end, only: row.text(), ignored: row.text() })
        });
        status.map_err(|error| self.explained(error))
    }

    pub fn end(&mut self) -> Result<Place> {
        Ok(self.status()?.end)
    }

    pub fn oldest_file(&mut self) -> Result<u32> {
        let files = self
            .sql
            .all("SHOW BINARY LOGS", |row| Ok(Place::parse(&row.text(), 0).map(|(_, place)| place.file)));
        Ok(files.map_err(|error| self.explained(error))?.into_iter().flatten().min().unwrap_or(0))
    }

    pub fn gtids(&mut self) -> Result<Gtids> {
        let query =
            if self.is_mariadb() { "SELECT @@gtid_binlog_pos" } else { "SELECT @@global.gtid_executed" };
        Ok(self
            .sql
            .one(query, |row| Gtids::parse(&row.text()).ok_or_else(|| unexpected("a set of GTIDs")))?)
    }

    /// The databases that may have captured tables, each with its default charset.
    pub fn databases(&mut self, scope: &Scope) -> Result<Vec<(String, String)>> {
        let query = "SELECT schema_name, default_character_set_name FROM information_schema.schemata";
        let all = self.sql.all(query, |row| Ok((row.text(), super::ddl::usual_charset_name(&row.text()))))?;
        let stored =
            |(name, charset): (String, _)| (self.stored_name(&TableName::new(name, "")).schema, charset);
        Ok(all.into_iter().map(stored).filter(|(name, _)| scope.touches(name)).collect())
    }

    /// All that the account can see in those databases, captured or not.
    pub fn tables(&mut self, scope: &Scope) -> Result<Vec<TableName>> {
        let mut tables = Vec::new();
        for (database, _) in self.databases(scope)? {
            let query = format!("SHOW FULL TABLES FROM {}", quote_name(&database));
            for (table, kind) in self.sql.all(query, |row| Ok((row.text(), row.text())))? {
                tables.extend((kind != "VIEW").then(|| self.stored_name(&TableName::new(&database, table))));
            }
        }
        tables.sort();
        Ok(tables)
    }
}
