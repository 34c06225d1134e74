//! All that one database holds. A transaction or a backup is a copy of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowcast_model::UnixMicros;
use rowcast_sites::engine::{Conflict, JournalRow, Operation, StoredVersion};
use rowcast_sites::{Cut, Key, SiteId, TableId};

use crate::tables::{Kind, Record, Records, RowId};

#[derive(Clone, Default)]
pub struct Store {
    pub tables: BTreeSet<Kind>,
    /// The tables that have triggers.
    pub covered: BTreeSet<Kind>,
    pub records: Records,
    pub notes: BTreeMap<Arc<str>, Arc<str>>,
    pub journals: BTreeMap<Arc<str>, Arc<Journal>>,
    pub versions: Arc<BTreeMap<(TableId, Key), StoredVersion>>,
    pub conflicts: Arc<BTreeMap<i64, Conflict>>,
    pub last_conflict_id: i64,
}

/// Archived rows stay where they are, with a flag.
#[derive(Clone, Default)]
pub struct Journal {
    pub entries: BTreeMap<i64, Entry>,
    /// `DTYPE`, by journal ID and destination.
    pub ledger: BTreeMap<(i64, SiteId), i16>,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub row: RowId,
    pub operation: Operation,
    pub modified: UnixMicros,
    pub author: SiteId,
    pub from: SiteId,
    pub address: Option<SiteId>,
    pub cut: Option<Cut>,
    pub is_archived: bool,
    /// For the model alone: when it was written.
    pub tick: u64,
}

/// One statement of the application, with the journal row that its trigger wrote.
#[derive(Clone, Copy, Debug)]
pub struct Effect {
    pub row: RowId,
    pub record: Option<Record>,
    pub journalled: Option<(i64, Entry)>,
}

impl Store {
    pub fn journal(&mut self, name: &str) -> &mut Journal {
        Arc::make_mut(self.journals.get_mut(name).unwrap_or_else(|| panic!("there is no journal {name:?}")))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Journal, i64, &Entry)> {
        let journals = self.journals.values();
        journals.flat_map(|journal| journal.entries.iter().map(|(&id, entry)| (&**journal, id, entry)))
    }

    pub fn parked(&self) -> impl Iterator<Item = &Conflict> {
        self.conflicts.values().filter(|conflict| conflict.status == "parked")
    }

    pub fn take_effect(&mut self, effect: &Effect) {
        match effect.record {
            Some(record) => self.records.insert(effect.row, record),
            None => self.records.remove(&effect.row),
        };
        if let Some((id, entry)) = effect.journalled {
            self.journal(effect.row.0.journal()).entries.insert(id, entry);
        }
    }
}

impl Entry {
    pub fn to_row(self, id: i64) -> JournalRow {
        JournalRow {
            id,
            table_name: self.row.0.name().into(),
            replid: self.row.1.to_string(),
            replgrpid: 0,
            operation: self.operation,
            modified: self.modified,
            author: self.author,
            from: self.from,
            address: self.address,
        }
    }
}
