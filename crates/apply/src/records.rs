//! What the sink knows of each table. It is kept in the target, and commits with the rows.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rowcast_model::{Error, Result, Table, TableName};
use serde::{Deserialize, Serialize};

use crate::pending::Pending;
use crate::{BOOKS, Target};

/// A table of the target, and the source's shape that it was last fitted to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Copy {
    pub name: TableName,
    pub shape: Arc<Table>,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub live: Copy,
    /// Gathers a snapshot that is to replace the live rows.
    pub replacement: Option<Replacement>,
    /// The source has dropped the table, or given its name to another.
    pub is_former: bool,
    /// The source has renamed or dropped it, or dropped one of its partitions, since its last change.
    pub may_be_gone: bool,
    #[serde(skip)]
    pub pending: Pending,
    /// New rows have been found to be there already.
    #[serde(skip)]
    pub is_wary: bool,
    #[serde(skip)]
    pub has_lacked_rows: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Replacement {
    pub copy: Copy,
    /// If not, the table's rows do not fit its new shape, and the snapshot that mends that is still to come.
    pub has_begun: bool,
}

impl Record {
    pub fn new(live: Copy) -> Self {
        let (replacement, is_former, may_be_gone, pending, is_wary, has_lacked_rows) = Default::default();
        Self { live, replacement, is_former, may_be_gone, pending, is_wary, has_lacked_rows }
    }

    /// The one that has the latest shape.
    pub fn newest(&self) -> &Copy {
        self.replacement.as_ref().map_or(&self.live, |replacement| &replacement.copy)
    }
}

#[derive(Default)]
pub struct Records {
    pub all: Vec<Record>,
    by_id: HashMap<u64, usize>,
    by_name: HashMap<TableName, usize>,
    unsaved: BTreeSet<usize>,
}

impl Records {
    pub fn load(target: &mut impl Target) -> Result<Self> {
        let mut records = Self::default();
        for note in target.notes()? {
            records.add(serde_json::from_str(&note).map_err(damaged)?);
        }
        records.unsaved.clear();
        Ok(records)
    }

    pub fn save(&mut self, target: &mut impl Target) -> Result<()> {
        for place in std::mem::take(&mut self.unsaved) {
            target.set_note(place, &serde_json::to_string(&self.all[place]).map_err(damaged)?)?;
        }
        Ok(())
    }

    pub fn with_id(&self, id: Option<u64>) -> Option<usize> {
        self.by_id.get(&id?).copied()
    }

    pub fn named(&self, name: &TableName) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn add(&mut self, record: Record) -> usize {
        self.all.push(record);
        self.edit(self.all.len() - 1, |_| {});
        self.all.len() - 1
    }

    /// The only way to change what is stored.
    pub fn edit<T>(&mut self, place: usize, edit: impl FnOnce(&mut Record) -> T) -> T {
        let record = &mut self.all[place];
        self.by_name.remove(&record.live.name);
        record.newest().shape.id.inspect(|id| _ = self.by_id.remove(id));
        let outcome = edit(record);
        self.by_name.insert(record.live.name.clone(), place);
        self.by_id.extend(record.newest().shape.id.map(|id| (id, place)));
        self.unsaved.insert(place);
        outcome
    }

    /// Another change log may be of another database, whose numbers mean other tables and columns.
    pub fn forget_ids(&mut self) {
        for place in 0..self.all.len() {
            self.edit(place, |record| {
                let replacement = record.replacement.as_mut().map(|replacement| &mut replacement.copy);
                for copy in replacement.into_iter().chain([&mut record.live]) {
                    let shape = Arc::make_mut(&mut copy.shape);
                    shape.id = None;
                    shape.columns.iter_mut().for_each(|column| column.id = None);
                }
            });
        }
    }
}

pub fn damaged(why: impl std::fmt::Display) -> Error {
    Error::failed(format!("the destination's table {BOOKS} was altered ({why})"))
        .with_fix("run `rowcast uninstall` on the destination, and start afresh with a snapshot")
}
