//! PostgreSQL as a source: logical replication through `pgoutput`, with no extension.

mod catalog;
mod check;
mod config;
mod decode;
mod install;
mod server;
mod session;
mod wire;

use rowcast_capture::{Capture, Finding, Session, Source, StopFlag};
use rowcast_model::{FilterLists, Result};

use crate::config::Config;
use crate::wire::Connection;

pub struct PostgresSource(Config);

impl PostgresSource {
    /// Takes a `postgres://` URL. What it leaves out comes from the `PG*` variables.
    pub fn new(url: &str) -> Result<Self> {
        Config::parse(url, |name| std::env::var(name).ok()).map(Self)
    }
}

impl Source for PostgresSource {
    fn name(&self) -> String {
        format!("PostgreSQL database {:?} at {}", self.0.database, self.0.address())
    }

    fn check(&self, filter: &FilterLists) -> Result<Vec<Finding>> {
        check::check(&self.0, filter)
    }

    fn administrator_script(&self) -> Option<String> {
        Some(install::script())
    }

    fn uninstall(&self, stop: &StopFlag) -> Result<Vec<String>> {
        install::uninstall(&mut Connection::open(&self.0, stop)?, stop)
    }

    fn connect(&self, capture: &mut Capture) -> Result<Box<dyn Session>> {
        Ok(Box::new(session::connect(&self.0, capture)?))
    }
}
