use std::path::PathBuf;

use rowcast_capture::{Capture, Finding, Session, Source, StopFlag};
use rowcast_model::{FilterLists, LogId, Result, Scn};

use crate::database::{Database, Patience};
use crate::readers::Reader;
use crate::session::SqliteSession;
use crate::{check, journal, objects, schema, sink};

/// A SQLite file that another program writes.
pub struct SqliteSource {
    path: PathBuf,
}

impl SqliteSource {
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }
}

impl Source for SqliteSource {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn engine(&self) -> &'static str {
        "sqlite"
    }

    fn database(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn current_scn(&self) -> Result<Option<Scn>> {
        Ok(None)
    }

    fn held_bytes(&self, _log: LogId) -> Result<Option<u64>> {
        Database::open(&self.path)
            .and_then(|database| journal::size_bytes(&database))
            .map_err(|failure| failure.explain(&self.path))
    }

    fn check(&self, filter: &FilterLists) -> Result<Vec<Finding>> {
        let findings = Database::open(&self.path)
            .and_then(|database| check::findings(&database, &schema::resolve_filter(filter)));
        Ok(findings.unwrap_or_else(|failure| vec![failure.explain(&self.path).into()]))
    }

    fn uninstall(&self, stop: &StopFlag) -> Result<Vec<String>> {
        Database::open(&self.path)
            .and_then(|database| {
                let remove = || Ok([objects::remove(&database)?, sink::uninstall(&database)?].concat());
                database.write(Patience::UntilStopped(stop), remove)
            })
            .map_err(|failure| failure.explain(&self.path))
    }

    fn forget(&self, log: LogId, stop: &StopFlag) -> Result<()> {
        let reader = Reader::new(log.to_string(), true);
        Database::open(&self.path)
            .and_then(|database| database.write(Patience::UntilStopped(stop), || reader.forget(&database)))
            .map_err(|failure| failure.explain(&self.path))
    }

    fn connect(&self, capture: &mut Capture) -> Result<Box<dyn Session>> {
        capture.claim_for("SQLite")?;
        let session = Database::open(&self.path).and_then(|database| SqliteSession::start(database, capture));
        Ok(Box::new(session.map_err(|failure| failure.explain(&self.path))?))
    }
}
