//! Supplemental logging of all columns. For a table with a key, the triggers journal only the key of a
//! row that goes. Where a reader asks, they also journal the whole row before each update and delete.

use std::collections::{BTreeSet, VecDeque};

use rowcast_capture::Capture;
use rowcast_model::Result;
use serde::{Deserialize, Serialize};

use crate::journal::Entry;

const TABLES_NOTE: &str = "sqlite/old-row-tables";
/// A change follows its old row at once, unless triggers or cascades come between. But an update that
/// is ignored leaves one behind, so the oldest are given up past these limits.
const MOST_WAITING_ROWS: usize = 2000;
const MOST_WAITING_BYTES: usize = 16 << 20;

/// The tables whose old rows a reader wants.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OldRowTables {
    pub all: bool,
    /// In lower case.
    names: BTreeSet<String>,
}

impl OldRowTables {
    pub fn load(capture: &Capture) -> Result<Self> {
        Ok(Self {
            all: capture.supplemental_logging()?.all,
            names: capture.load(TABLES_NOTE)?.unwrap_or_default(),
        })
    }

    /// `all` is part of the database's setting, and stored with that.
    pub fn store_names(&self, capture: &mut Capture) -> Result<()> {
        capture.store(TABLES_NOTE, &self.names)
    }

    pub fn covers(&self, table: &str) -> bool {
        self.all || self.names.contains(&table.to_ascii_lowercase())
    }

    pub fn set(&mut self, table: &str, is_wanted: bool) {
        let name = table.to_ascii_lowercase();
        if is_wanted {
            self.names.insert(name);
        } else {
            self.names.remove(&name);
        }
    }
}

/// Old rows whose changes are still to be read.
#[derive(Default)]
pub struct WaitingRows {
    rows: VecDeque<Entry>,
    bytes: usize,
}

impl WaitingRows {
    pub fn push(&mut self, row: Entry) {
        while self.rows.len() >= MOST_WAITING_ROWS || self.bytes > MOST_WAITING_BYTES {
            let Some(oldest) = self.rows.pop_front() else { break };
            self.bytes -= oldest.values.len();
        }
        self.bytes += row.values.len();
        self.rows.push_back(row);
    }

    /// The newest row with the key of `change`, which is that change's own.
    pub fn take(&mut self, change: &Entry) -> Option<Entry> {
        if !change.captured.table().keeps_old_rows {
            return None;
        }
        let is_its_own = |row: &Entry| row.captured.id == change.captured.id && row.key() == change.key();
        let row = self.rows.remove(self.rows.iter().rposition(is_its_own)?)?;
        self.bytes -= row.values.len();
        Some(row)
    }
}
