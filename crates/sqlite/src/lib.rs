//! SQLite as a Rowcast source.

use std::path::PathBuf;

use rowcast_capture::{Capture, Finding, Session, Source, StopFlag};
use rowcast_model::{Error, FilterLists, Result};

pub struct SqliteSource {
    path: PathBuf,
}

impl SqliteSource {
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }

    fn unsupported(&self) -> Error {
        Error::failed(format!("this build cannot read the SQLite database {}", self.path.display()))
    }
}

impl Source for SqliteSource {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn check(&self, _: &FilterLists) -> Result<Vec<Finding>> {
        Err(self.unsupported())
    }

    fn uninstall(&self, _: &StopFlag) -> Result<Vec<String>> {
        Err(self.unsupported())
    }

    fn connect(&self, _: &mut Capture) -> Result<Box<dyn Session>> {
        Err(self.unsupported())
    }
}
