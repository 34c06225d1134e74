//! PostgreSQL as a source: logical replication through `pgoutput`, with no extension. And as a site.

mod catalog;
mod check;
mod clock;
mod config;
mod decode;
mod identity;
mod install;
mod plain_sql;
mod server;
mod session;
mod sink;
mod site;
mod standbys;
mod wire;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use rowcast_capture::{Capture, Finding, Session, Source, StopFlag};
use rowcast_model::{FilterLists, LogId, Result, Scn};

use crate::clock::Clock;
use crate::config::Config;
#[cfg(any(test, fuzzing))]
pub use crate::decode::fuzzing;
pub use crate::plain_sql::PostgresServer;
pub use crate::sink::{DIALECT, PostgresDestination};
pub use crate::site::PostgresSite;
use crate::wire::Connection;

pub struct PostgresSource {
    config: Config,
    clock: Arc<Clock>,
    /// The server process that streamed to our last connection.
    last_sender: AtomicU32,
}

impl PostgresSource {
    /// Takes a `postgres://` URL. What it leaves out comes from the `PG*` variables.
    pub fn new(url: &str) -> Result<Self> {
        let config = Config::from_url(url)?;
        Ok(Self { clock: Arc::new(Clock::new(&config)), config, last_sender: AtomicU32::new(0) })
    }
}

impl Source for PostgresSource {
    fn name(&self) -> String {
        self.config.name()
    }

    fn engine(&self) -> &'static str {
        "postgresql"
    }

    fn database(&self) -> String {
        self.config.database.clone()
    }

    fn current_scn(&self) -> Result<Option<Scn>> {
        self.clock.now().map(Some)
    }

    fn held_bytes(&self, log: LogId) -> Result<Option<u64>> {
        let slot = install::slot_name(log);
        let held = self.clock.connect()?.all(&format!(
            "SELECT to_json(greatest(pg_current_wal_lsn() - restart_lsn, 0)::bigint)
             FROM pg_replication_slots WHERE slot_name = '{slot}'"
        ));
        Ok(held?.pop())
    }

    fn check(&self, filter: &FilterLists) -> Result<Vec<Finding>> {
        check::check(&self.config, filter)
    }

    fn administrator_script(&self) -> Option<String> {
        Some(install::script())
    }

    fn uninstall(&self, stop: &StopFlag) -> Result<Vec<String>> {
        let sql = &mut Connection::open(&self.config, stop)?;
        Ok([install::uninstall(sql, stop)?, sink::uninstall(sql)?].concat())
    }

    fn forget(&self, log: LogId, stop: &StopFlag) -> Result<()> {
        self.clock.reset();
        install::drop_slot(&mut Connection::open(&self.config, stop)?, &install::slot_name(log))
    }

    fn connect(&self, capture: &mut Capture) -> Result<Box<dyn Session>> {
        Ok(Box::new(session::connect(self, capture)?))
    }
}
