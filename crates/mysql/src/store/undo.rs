//! DDL commits by itself, so a transaction that fails or is killed leaves it behind. Each step that would
//! mislead the next attempt is noted before it is taken, and the note goes with the transaction's commit.

use rowcast_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Link;
use crate::wire::error::UNKNOWN_TABLE;
use crate::wire::quote_name;

const NOTHING_TO_DROP: u16 = 1091;
pub const SURROGATE_INDEX: &str = "REPL$KEY";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Created(String),
    Renamed {
        from: String,
        to: String,
    },
    AddedSurrogate(String),
    /// It cannot be undone, and must not be done twice. `before` is the fingerprint of the definition.
    Altered {
        table: String,
        before: String,
    },
    /// A table of our own, which goes once the transaction has committed.
    Discarded(String),
}

pub fn to_note(steps: &[Step]) -> String {
    serde_json::to_string(steps).unwrap_or_default()
}

pub fn from_note(note: &str) -> Result<Vec<Step>> {
    serde_json::from_str(note).map_err(|error| {
        Error::failed(format!("a note of Rowcast's own cannot be read: {error}")).with_fix("upgrade Rowcast")
    })
}

impl Link {
    /// The step may not have been taken, or may have been undone already.
    pub fn undo(&mut self, step: &Step) -> Result<()> {
        let statement = match step {
            Step::Created(table) if self.probe(table)? == Some(false) => {
                format!("DROP TABLE {}", quote_name(table))
            }
            Step::Renamed { from, to } if self.probe(from)?.is_none() => {
                format!("RENAME TABLE {} TO {}", quote_name(to), quote_name(from))
            }
            Step::AddedSurrogate(table) => {
                format!(
                    "ALTER TABLE {} DROP INDEX {SURROGATE_INDEX}, DROP REPLID, DROP REPLGRPID",
                    quote_name(table)
                )
            }
            Step::Discarded(table) => format!("DROP TABLE IF EXISTS {}", quote_name(table)),
            _ => return Ok(()),
        };
        self.run("SET foreign_key_checks = 0")?;
        match self.define(&statement) {
            Err(failure) if failure.is(&[UNKNOWN_TABLE, NOTHING_TO_DROP]) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    /// Whether the table has rows, if it is there.
    pub fn probe(&mut self, table: &str) -> Result<Option<bool>> {
        let query = format!("SELECT 1 FROM {} LIMIT 1", quote_name(table));
        match self.patiently(|link| link.sql.texts(query)) {
            Err(failure) if failure.is(&[UNKNOWN_TABLE]) => Ok(None),
            rows => Ok(Some(!rows?.is_empty())),
        }
    }
}
