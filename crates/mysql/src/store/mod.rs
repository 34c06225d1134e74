//! What sites and sinks share: tables as the server has them, exact values, and statements in bulk.

mod batch;
pub mod catalog;
mod codec;
pub mod column;
pub mod types;
pub mod undo;
mod view;

use std::time::{Duration, Instant};

use data_encoding::HEXLOWER;
use ring::digest::{SHA256, digest};
use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};

pub use self::batch::{Frame, Sql};
pub use self::codec::{Codec, Stored};
pub use self::view::View;
use crate::config::Config;
use crate::wire::error::LOCK_WAIT_TIMEOUT;
use crate::wire::{Connection, SqlError, literal};

/// Set in our sessions while they write rows that came from elsewhere. No trigger can be switched off, so
/// each has to look at this.
pub const APPLYING: &str = "@rowcast_applying";
/// The comment of each table of Rowcast's own, by which a journal that has been named freely is known.
pub const OWN_COMMENT: &str = "Rowcast's own";
/// DDL and scripts may be silent for hours. TCP's keepalives still notice a server that is gone.
const LONG_PATIENCE: Duration = Duration::from_secs(24 * 3600);
/// DDL that waits for a table keeps the application's statements waiting behind it.
const DDL_WAIT_SECONDS: u32 = 1;
/// Of MySQL. Each MariaDB that is admitted has a higher number.
const FIRST_WITH_EXACT_COLLATION: [u32; 3] = [8, 0, 17];

/// A connection to one database. It is always in a transaction that the next statement starts.
pub struct Link {
    pub sql: Connection,
    pub database: String,
    pub config: Config,
    pub stop: StopFlag,
    pub flushes_at_commit: bool,
    /// A wait for a row that times out rolls back the whole transaction.
    pub aborts_on_timeout: bool,
}

impl Link {
    pub fn open(config: &Config, stop: &StopFlag) -> Result<Self> {
        config.named_database()?;
        let config = config.primary(None, stop)?;
        let mut sql = Connection::open(&config, stop)?;
        if sql.server.version < FIRST_WITH_EXACT_COLLATION {
            return Err(Error::failed("MySQL before 8.0.17 can be a source, but neither a site nor a sink")
                .with_fix("upgrade the server"));
        }
        let (database, flushes_at_commit, aborts_on_timeout) = sql.one(
            "SELECT DATABASE(), @@innodb_flush_log_at_trx_commit IN (1, 3), @@innodb_rollback_on_timeout + 0",
            |row| Ok((row.text(), row.bytes() == b"1", row.bytes() == b"1")),
        )?;
        let mut link =
            Self { sql, database, config, stop: stop.clone(), flushes_at_commit, aborts_on_timeout };
        link.pin_settings()?;
        Ok(link)
    }

    pub fn pin_settings(&mut self) -> Result<()> {
        self.sql.pin_settings()?;
        // A long list of keys must stay a list of lookups, or it locks other rows too.
        let lists = match self.sql.server.is_mariadb {
            true => "in_predicate_conversion_threshold = 0",
            false => "range_optimizer_max_mem_size = 0",
        };
        // Or a `TIMESTAMP` that we make would set itself. Older servers do not let a session choose.
        let _ = self.sql.execute("SET explicit_defaults_for_timestamp = 1");
        // Or a table that we make with no key would get one. Few accounts may choose, and only on MySQL.
        let _ = self.sql.execute("SET sql_generate_invisible_primary_key = @@sql_generate_invisible_primary_key AND @@sql_require_primary_key");
        let wait = self.lock_wait_seconds();
        self.run(&format!(
            "SET autocommit = 0, unique_checks = 1, lock_wait_timeout = {wait}, innodb_lock_wait_timeout = {wait}, {lists};
             SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
        ))
    }

    pub fn lock_wait_seconds(&self) -> u64 {
        (self.config.timeouts.answer.as_secs() / 2).clamp(1, 3600)
    }

    pub fn name(config: &Config) -> String {
        format!("MySQL database {:?} at {}", config.database.as_deref().unwrap_or_default(), config.address())
    }

    pub fn run(&mut self, sql: &str) -> Result<()> {
        Ok(self.sql.execute(sql)?)
    }

    pub fn number(&mut self, sql: &str) -> Result<i64> {
        Ok(self.sql.one(sql, |row| row.number())?)
    }

    /// For statements whose time grows with the table.
    pub fn patiently<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let usual = self.sql.patience;
        self.sql.patience = usual.max(LONG_PATIENCE);
        let outcome = work(self);
        self.sql.patience = usual;
        outcome
    }

    /// Runs one statement of DDL, which commits the transaction even if it fails.
    pub fn define(&mut self, statement: &str) -> Result<(), SqlError> {
        let (started, usual) = (Instant::now(), self.lock_wait_seconds());
        self.run(&format!("SET lock_wait_timeout = {DDL_WAIT_SECONDS}"))?;
        let outcome = loop {
            match self.patiently(|link| link.sql.execute(statement)) {
                Err(failure) if failure.is(&[LOCK_WAIT_TIMEOUT]) && started.elapsed().as_secs() < usual => {
                    self.stop.sleep(Duration::from_millis(200));
                }
                Err(failure) if failure.code == 0 => return Err(failure),
                outcome => break outcome,
            }
        };
        let restored = self.run(&format!("SET lock_wait_timeout = {usual}"));
        outcome?;
        Ok(restored?)
    }

    /// Quoted. Locks belong to the whole server, and their names are short.
    fn lock_name(&self, purpose: &str) -> String {
        format!("'rowcast {}'", fingerprint(&format!("{}\0{purpose}", self.database)))
    }

    /// Ends the session that has the lock, which a frozen instance of a cluster may have left.
    pub fn end_holder(&mut self, purpose: &str) -> Result<()> {
        let holder =
            self.number(&format!("SELECT coalesce(IS_USED_LOCK({}), 0)", self.lock_name(purpose)))?;
        if holder != 0 {
            // It may have just ended. If it has not, the wait for the lock says so.
            let _ = self.sql.execute(format!("KILL {holder}"));
        }
        Ok(())
    }

    /// Keeps out other Rowcast processes until `unlock`, or the end of the connection. DDL does not end it.
    pub fn lock(&mut self, purpose: &str, patience: Duration) -> Result<()> {
        let (name, started) = (self.lock_name(purpose), Instant::now());
        while self.number(&format!("SELECT coalesce(GET_LOCK({name}, 0.5), 0)"))? == 0 {
            if started.elapsed() > patience {
                let cause = format!("another Rowcast process is at work on {}", Self::name(&self.config));
                return Err(Error::new(ErrorKind::Busy, cause).with_fix("let it finish, or stop it"));
            }
        }
        Ok(())
    }

    pub fn unlock(&mut self) -> Result<()> {
        self.run("DO RELEASE_ALL_LOCKS()")
    }

    /// Where commits are not durable by themselves, this needs the privilege `RELOAD`, and else does without.
    pub fn commit(&mut self) -> Result<()> {
        self.run("COMMIT")?;
        if !self.flushes_at_commit {
            match self.sql.execute("FLUSH NO_WRITE_TO_BINLOG ENGINE LOGS") {
                Err(failure) if failure.is(&[crate::wire::error::PRIVILEGE_NEEDED]) => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Compares by code point, and counts spaces at the end, as the other engines do.
    pub fn exact_collation(&self) -> &'static str {
        if self.sql.server.is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" }
    }

    pub fn table_options(&self) -> String {
        format!(
            "ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE {}",
            self.exact_collation()
        )
    }

    pub fn create_own(&mut self, name: &str, definition: &str) -> Result<()> {
        let (options, comment) = (self.table_options(), literal(OWN_COMMENT));
        Ok(self.define(&format!(
            "CREATE TABLE IF NOT EXISTS {name} ({definition}) {options} COMMENT {comment}"
        ))?)
    }
}

/// A bad value, a broken constraint, or a trigger's own signal.
pub fn is_about_the_data(failure: &SqlError) -> bool {
    // These have no SQLSTATE of their own: a row that is too large, lacks a value, has text that the
    // character set lacks, fits no partition, has the wrong SRID, or fails a check.
    const OTHERS: [u16; 8] = [1118, 1265, 1300, 1364, 1366, 1526, 3643, 3819];
    ["22", "23", "45"].iter().any(|class| failure.state.starts_with(class)) || failure.is(&OTHERS)
}

/// Of a value that its column cannot hold, in the form of the server's.
pub fn refusal(reason: String) -> SqlError {
    SqlError { code: 0, state: "22000".into(), error: rowcast_apply::unfit_value(reason) }
}

/// For names, and for telling whether a definition has changed. 32 hex digits.
pub fn fingerprint(text: &str) -> String {
    HEXLOWER.encode(&digest(&SHA256, text.as_bytes()).as_ref()[..16])
}

pub fn joined(parts: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    Vec::from_iter(parts.into_iter().map(|part| part.to_string())).join(separator)
}

pub fn name_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    joined(names.into_iter().map(|name| crate::wire::quote_name(name.as_ref())), ", ")
}
