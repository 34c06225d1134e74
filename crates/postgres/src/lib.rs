//! PostgreSQL as a source: logical replication through `pgoutput`, with no extension.

mod catalog;
mod check;
mod config;
mod decode;
mod install;
mod server;
mod session;
mod wire;

use std::sync::atomic::AtomicU32;

use rowcast_capture::{Capture, Finding, Session, Source, StopFlag};
use rowcast_model::{FilterLists, Result};

use crate::config::Config;
use crate::wire::Connection;

pub struct PostgresSource {
    config: Config,
    /// The server process that streamed to our last connection.
    last_sender: AtomicU32,
}

impl PostgresSource {
    /// Takes a `postgres://` URL. What it leaves out comes from the `PG*` variables.
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self {
            config: Config::parse(url, |name| std::env::var(name).ok())?,
            last_sender: AtomicU32::new(0),
        })
    }
}

impl Source for PostgresSource {
    fn name(&self) -> String {
        format!("PostgreSQL database {:?} at {}", self.config.database, self.config.address())
    }

    fn check(&self, filter: &FilterLists) -> Result<Vec<Finding>> {
        check::check(&self.config, filter)
    }

    fn administrator_script(&self) -> Option<String> {
        Some(install::script())
    }

    fn uninstall(&self, stop: &StopFlag) -> Result<Vec<String>> {
        install::uninstall(&mut Connection::open(&self.config, stop)?, stop)
    }

    fn connect(&self, capture: &mut Capture) -> Result<Box<dyn Session>> {
        Ok(Box::new(session::connect(&self.config, &self.last_sender, capture)?))
    }
}
