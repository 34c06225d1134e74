//! What capture tells people.

use rowcast_model::{Filter, TableName};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    /// Capture works, but gives less than it could.
    Warning,
    /// Capture cannot start.
    Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Finding {
    pub level: Level,
    pub message: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(message: impl Into<String>) -> Self {
        Self { level: Level::Ok, message: message.into(), fix: None }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { level: Level::Warning, ..Self::ok(message) }
    }

    pub fn problem(message: impl Into<String>) -> Self {
        Self { level: Level::Problem, ..Self::ok(message) }
    }

    #[must_use]
    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    /// A warning for each entry of the filter that matches none of `existing`.
    pub fn unmatched<'a>(filter: &Filter, existing: impl Iterator<Item = &'a TableName>) -> Vec<Self> {
        let warning = |entry| {
            Self::warning(format!("there is no table {entry} now")).with_fix(
                "check the spelling, and use double quotes for upper case; or ignore this if it is made later",
            )
        };
        filter.unmatched(existing).into_iter().map(warning).collect()
    }
}

impl From<rowcast_model::Error> for Finding {
    fn from(error: rowcast_model::Error) -> Self {
        Self { level: Level::Problem, message: error.cause, fix: error.fix }
    }
}

impl From<Finding> for rowcast_model::Error {
    fn from(finding: Finding) -> Self {
        Self { fix: finding.fix, ..Self::failed(finding.message) }
    }
}

/// Shows findings as they come.
pub trait Notices: Send + Sync {
    fn notice(&self, finding: &Finding);
}

/// Shows what capture is doing.
pub trait Observer: Notices {
    /// Connected, or connected again: every later commit will be captured.
    fn capturing(&self, source: &str);
    /// `estimated_rows` is a guess, where the source has one.
    fn snapshot_progress(&self, table: &TableName, rows: u64, estimated_rows: Option<u64>);
    fn snapshot_finished(&self, table: &TableName, rows: u64);
}
