use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What came of a SQL text: the results of the statements that ran, and the error that ended it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SqlOutcome {
    /// One for each statement that succeeded.
    pub results: Vec<SqlResult>,
    /// Why the next statement failed.
    pub error: Option<SqlError>,
}

/// The result of one statement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SqlResult {
    /// The kind of statement, such as `SELECT`.
    pub command: String,
    /// Empty if the statement is not a query.
    #[serde(default)]
    pub columns: Vec<String>,
    /// Each has one value for each column.
    #[serde(default)]
    pub rows: Vec<Vec<Value>>,
    /// Notices and warnings.
    #[serde(default)]
    pub warnings: Vec<SqlWarning>,
}

/// Something to know about a statement that succeeded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SqlWarning {
    /// `warning` or `notice`.
    #[serde(default)]
    pub level: String,
    /// What the matter is.
    pub message: String,
    /// What to do about it.
    pub fix: Option<String>,
}

/// Why a statement failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SqlError {
    /// The five-character code, as on the SQL port.
    pub sqlstate: String,
    /// The cause.
    pub message: String,
    /// What to do about it.
    pub fix: Option<String>,
    /// The place in the text, in characters from 1.
    pub position: Option<usize>,
    /// The line of that place, from 1.
    pub line: Option<usize>,
    /// The place in that line, in characters from 1.
    pub column: Option<usize>,
}

impl std::fmt::Display for SqlError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)?;
        self.fix.iter().try_for_each(|fix| write!(f, "\nfix: {fix}"))
    }
}

impl std::error::Error for SqlError {}
