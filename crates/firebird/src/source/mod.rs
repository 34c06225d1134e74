//! Capture through triggers, which copy each change to a journal in the application's own transaction.
//!
//! The journal's ids are not in commit order. So a reader stamps the rows that its snapshot is the first to see
//! with the next *cut* number, and a position is a cut.

mod batch;
mod check;
mod coverage;
mod definition;
mod dialect;
mod doubts;
mod image;
mod journal;
mod known;
mod monitor;
mod objects;
mod readers;
mod session;
mod snapshot;
mod start;
mod supplemental;
mod triggers;
mod values;
mod watch;

use std::sync::Arc;

use rowcast_capture::{Capture, Finding, Session, Source, StopFlag};
use rowcast_model::{FilterLists, LogId, Result, Scn};

pub use self::dialect::dialect;
use self::session::FirebirdSession;
use crate::config::Config;
use crate::wire::Connection;

pub fn source(url: &str) -> Result<Box<dyn Source>> {
    Ok(Box::new(FirebirdSource(Arc::new(Config::from_url(url)?))))
}

struct FirebirdSource(Arc<Config>);

impl Source for FirebirdSource {
    fn name(&self) -> String {
        self.0.location()
    }

    fn engine(&self) -> &'static str {
        dialect().engine
    }

    fn database(&self) -> String {
        let file = self.0.database.rsplit(['/', '\\']).next().unwrap_or_default();
        file.rsplit_once('.').map_or(file, |(stem, _)| stem).into()
    }

    fn current_scn(&self) -> Result<Option<Scn>> {
        Ok(None)
    }

    fn check(&self, filter: &FilterLists) -> Result<Vec<Finding>> {
        let findings = Connection::connect(&self.0, &StopFlag::default())
            .and_then(|mut connection| check::findings(&mut connection, &definition::resolve(filter)));
        Ok(findings.unwrap_or_else(|error| vec![error.into()]))
    }

    fn uninstall(&self, stop: &StopFlag) -> Result<Vec<String>> {
        let connection = &mut Connection::connect(&self.0, stop)?;
        Ok([crate::sink::uninstall(connection)?, objects::remove(connection, stop)?].concat())
    }

    fn forget(&self, log: LogId, stop: &StopFlag) -> Result<()> {
        let connection = &mut Connection::connect(&self.0, stop)?;
        if objects::installation(connection)?.is_none() {
            return Ok(());
        }
        readers::unregister(connection, &log.to_string())
    }

    fn connect(&self, capture: &mut Capture) -> Result<Box<dyn Session>> {
        capture.claim_for("Firebird")?;
        Ok(Box::new(FirebirdSession::start(Arc::clone(&self.0), capture)?))
    }
}
