//! Capture from the row binlog. `docs/mysql.md` is the manual.
//!
//! ```text
//!  binlog ─▶ decode ─▶ values ─▶ change log
//!              │ ▲
//!          ddl ▼ │ schema: each table as it was at that place
//! ```

mod binlog;
mod charset;
mod check;
mod ddl;
mod decode;
mod describe;
mod dialect;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod replicas;
mod schema;
mod scope;
mod server;
mod session;
mod values;

use rowcast_capture::{Capture, Finding, Session, Source, StopFlag};
use rowcast_model::{FilterLists, LogId, Result, Scn};

pub use self::dialect::dialect;
use crate::config::Config;

const ENGINE: &str = "mysql";

/// Why a table's definition is no longer trusted, as the reason for its snapshot.
mod lost_reasons {
    pub const UNSEEN: &str = rowcast_model::reasons::MADE_UNCOVERED;
    pub const NOT_UNDERSTOOD: &str = "Rowcast could not follow a statement that defined it";
    pub const DOUBTFUL: &str = "the effect of a statement on it is in doubt";
    pub const MISFIT: &str = "its definition has changed in a way that the binlog does not show";
}

struct MysqlSource {
    config: Config,
}

pub fn source(url: &str) -> Result<Box<dyn Source>> {
    Ok(Box::new(MysqlSource { config: Config::from_url(url)? }))
}

impl Source for MysqlSource {
    fn name(&self) -> String {
        match &self.config.database {
            Some(database) => format!("MySQL database {database:?} at {}", self.config.address()),
            None => format!("MySQL server at {}", self.config.address()),
        }
    }

    fn engine(&self) -> &'static str {
        ENGINE
    }

    fn database(&self) -> String {
        self.config.database.clone().unwrap_or_else(|| ENGINE.into())
    }

    /// The log counts the SCNs, as a place in the binlog means nothing after a failover.
    fn current_scn(&self) -> Result<Option<Scn>> {
        Ok(None)
    }

    fn check(&self, filter: &FilterLists) -> Result<Vec<Finding>> {
        check::check(&self.config, filter)
    }

    /// Capture itself puts nothing in the database.
    fn uninstall(&self, stop: &StopFlag) -> Result<Vec<String>> {
        crate::sink::uninstall(&mut crate::wire::Connection::open(&self.config, stop)?)
    }

    fn forget(&self, _log: LogId, _stop: &StopFlag) -> Result<()> {
        Ok(())
    }

    fn connect(&self, capture: &mut Capture) -> Result<Box<dyn Session>> {
        Ok(Box::new(session::connect(&self.config, capture)?))
    }
}
