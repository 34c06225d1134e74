//! The definition of each captured table, as of the resume point. Both are notes in the change log, and are
//! stored together, so they cannot disagree.
//!
//! A table is *lost* while its definition cannot be trusted. Its rows are then dropped, and it has a snapshot
//! queued, whose first piece describes it again at a known place in the binlog.

use std::collections::{BTreeMap, BTreeSet};

use rowcast_capture::Capture;
use rowcast_log::{Shape, TableKey, Writer};
use rowcast_model::{ColumnDefault, Result, TableName};
use serde::{Deserialize, Serialize};

use super::Definition;

const TABLE_NOTES: &str = "mysql/table/";
/// Small enough for any reader of JSON. They have as many digits, so they sort alike as text.
const IDS: std::ops::Range<u64> = 1 << 50..1 << 52;
const CHARSETS_NOTE: &str = "mysql/database-charsets";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Survives a rename.
    pub id: u64,
    pub name: TableName,
    /// Of a lost table, the last one that was trusted.
    pub definition: Definition,
    pub is_lost: bool,
    /// How often the binlog has contradicted this very definition.
    pub misfits: u8,
    /// The parent whose change has cascaded to it since its last snapshot began.
    pub cascaded_from: Option<TableName>,
    last_column_id: u32,
    #[serde(skip)]
    shape: Option<Shape>,
}

impl Entry {
    pub fn new(name: TableName, definition: Definition) -> Self {
        let mut entry = Self {
            id: fastrand::u64(IDS),
            name,
            definition: Definition::default(),
            is_lost: false,
            misfits: 0,
            cascaded_from: None,
            last_column_id: 0,
            shape: None,
        };
        entry.define(definition);
        entry
    }

    /// Numbers the columns that are new.
    pub fn define(&mut self, mut definition: Definition) {
        for column in definition.columns.iter_mut().filter(|column| column.id.is_none()) {
            self.last_column_id += 1;
            column.id = Some(self.last_column_id);
        }
        if definition != self.definition {
            self.misfits = 0;
        }
        (self.definition, self.is_lost) = (definition, false);
    }

    pub fn is_readable(&self) -> bool {
        !self.is_lost && self.definition.oddity.is_none()
    }

    pub fn is_captured(&self) -> bool {
        self.is_lost || !self.definition.is_ignored()
    }

    /// The server renames the foreign keys that it has named itself.
    pub fn renamed(mut self, name: &TableName) -> Self {
        for key in &mut self.definition.cascades {
            if let Some(number) = key.name.strip_prefix(&format!("{}_ibfk_", self.name.table)) {
                key.name = format!("{}_ibfk_{number}", name.table);
            }
        }
        Self { name: name.clone(), ..self }
    }

    /// A default is a value, so that of an excluded column may not be stored.
    fn without_excluded_defaults(&self, writer: &Writer) -> Self {
        let (mut entry, followed) = (self.clone(), writer.excluded_names(TableKey::Id(self.id)));
        for column in entry.definition.columns.iter_mut().filter(|column| column.default.is_some()) {
            if followed.contains(&column.name) || writer.excluded_columns().contains(&self.name, &column.name)
            {
                column.default = Some(ColumnDefault::Computed);
            }
        }
        entry
    }

    pub fn job_name(&self) -> String {
        self.id.to_string()
    }
}

#[derive(Default)]
pub struct History {
    tables: BTreeMap<TableName, Entry>,
    names: BTreeMap<u64, TableName>,
    /// The tables that have a foreign key to each table.
    children: Option<BTreeMap<TableName, BTreeSet<TableName>>>,
    /// The default of each database.
    charsets: BTreeMap<String, String>,
    has_unstored_charsets: bool,
    unstored: BTreeSet<u64>,
    /// Tables, with the reason for a snapshot of each.
    wanted_snapshots: Vec<(u64, String)>,
    /// The tables whose `cascaded_from` may be set.
    pub cascaded: BTreeSet<u64>,
    /// Grows with each change, so that what was worked out from the definitions can be dropped.
    pub version: u64,
}

impl History {
    pub fn load(capture: &Capture) -> Result<Self> {
        let mut history =
            Self { charsets: capture.load(CHARSETS_NOTE)?.unwrap_or_default(), ..Self::default() };
        capture.load_all(TABLE_NOTES)?.into_iter().for_each(|entry| history.insert(entry));
        history.unstored.clear();
        Ok(history)
    }

    pub fn has_changed(&self) -> bool {
        !self.unstored.is_empty() || !self.wanted_snapshots.is_empty() || self.has_unstored_charsets
    }

    /// Call only between two transactions of the binlog, and store the resume point with it.
    pub fn store(&mut self, capture: &mut Capture) -> Result<()> {
        if std::mem::take(&mut self.has_unstored_charsets) {
            capture.store(CHARSETS_NOTE, &self.charsets)?;
        }
        for id in std::mem::take(&mut self.unstored) {
            let key = format!("{TABLE_NOTES}{id}");
            match self.with_id(id) {
                Some(entry) => capture.store(&key, &entry.without_excluded_defaults(&capture.writer))?,
                None => {
                    capture.writer.set_note(&key, None);
                    capture.cancel_snapshots_of(&id.to_string())?;
                }
            }
        }
        for (id, reason) in std::mem::take(&mut self.wanted_snapshots) {
            if let Some(entry) = self.with_id(id).filter(|entry| entry.is_captured()) {
                capture.snapshot_again(&entry.job_name(), &entry.name, &reason)?;
            }
        }
        Ok(())
    }

    pub fn charset(&self, database: &str) -> Option<&str> {
        self.charsets.get(database).map(String::as_str)
    }

    pub fn set_charset(&mut self, database: &str, charset: Option<String>) {
        let old = self.charsets.remove(database);
        self.has_unstored_charsets |= old != charset;
        self.charsets.extend(charset.map(|charset| (database.into(), charset)));
    }

    pub fn forget_charsets(&mut self, is_unwanted: impl Fn(&str) -> bool) {
        self.charsets.retain(|database, _| !is_unwanted(database));
        self.has_unstored_charsets = true;
    }

    pub fn all(&self) -> impl Iterator<Item = &Entry> {
        self.tables.values()
    }

    pub fn get(&self, name: &TableName) -> Option<&Entry> {
        self.tables.get(name)
    }

    pub fn with_id(&self, id: u64) -> Option<&Entry> {
        self.tables.get(self.names.get(&id)?)
    }

    /// Takes the place of any table of that name.
    pub fn insert(&mut self, entry: Entry) {
        self.remove(&entry.name);
        self.note_change(entry.id);
        self.cascaded.extend(entry.cascaded_from.is_some().then_some(entry.id));
        self.names.insert(entry.id, entry.name.clone());
        self.tables.insert(entry.name.clone(), Entry { shape: None, ..entry });
    }

    /// Numbers the tables in the order given, which is then that of their snapshots.
    pub fn insert_all(&mut self, tables: Vec<(TableName, Definition)>) {
        for (id, (name, definition)) in (fastrand::u64(IDS)..).zip(tables) {
            self.insert(Entry { id, ..Entry::new(name, definition) });
        }
    }

    pub fn remove(&mut self, name: &TableName) -> Option<Entry> {
        let entry = self.tables.remove(name)?;
        self.names.remove(&entry.id);
        self.note_change(entry.id);
        Some(entry)
    }

    pub fn edit(&mut self, name: &TableName, change: impl FnOnce(&mut Entry)) {
        if let Some(mut entry) = self.remove(name) {
            change(&mut entry);
            self.insert(entry);
        }
    }

    fn note_change(&mut self, id: u64) {
        self.unstored.insert(id);
        self.children = None;
        self.version += 1;
    }

    /// Stops trusting the table's definition. The table need not be known.
    pub fn lose(&mut self, name: &TableName, reason: &str) {
        let entry = self.remove(name).unwrap_or_else(|| Entry::new(name.clone(), Definition::default()));
        self.insert(Entry { is_lost: true, ..entry });
        self.want_snapshot(name, reason);
    }

    pub fn want_snapshot(&mut self, name: &TableName, reason: &str) {
        self.wanted_snapshots.extend(self.tables.get(name).map(|entry| (entry.id, reason.into())));
    }

    /// It changes nothing of how the table's rows are read.
    pub fn set_cascaded_from(&mut self, name: &TableName, parent: Option<&TableName>) {
        let entry = self.tables.get_mut(name);
        if let Some(entry) = entry.filter(|entry| entry.cascaded_from.is_some() != parent.is_some()) {
            entry.cascaded_from = parent.cloned();
            self.cascaded.insert(entry.id);
            self.unstored.insert(entry.id);
        }
    }

    pub fn children_of(&mut self, parent: &TableName) -> Vec<TableName> {
        let children = self.children.get_or_insert_with(|| {
            let mut children = BTreeMap::<_, BTreeSet<_>>::new();
            for entry in self.tables.values() {
                for cascade in &entry.definition.cascades {
                    children.entry(cascade.parent.clone()).or_default().insert(entry.name.clone());
                }
            }
            children
        });
        children.get(parent).into_iter().flatten().cloned().collect()
    }

    /// `None` if the table is unknown or not readable.
    pub fn shape(&mut self, name: &TableName, writer: &mut Writer) -> Result<Option<Shape>> {
        let Some(entry) = self.tables.get_mut(name).filter(|entry| entry.is_readable()) else {
            return Ok(None);
        };
        if entry.shape.is_none() {
            entry.shape = Some(writer.shape(entry.definition.to_table(entry.id, name))?);
        }
        Ok(entry.shape.clone())
    }

    /// Takes the server's description of a known table.
    pub fn adopt(&mut self, name: &TableName, mut described: Definition, writer: &mut Writer) -> Result<()> {
        let Some(entry) = self.get(name) else { return Ok(()) };
        let old = &entry.definition;
        for column in &mut described.columns {
            column.id = old.position(&column.name).and_then(|place| old.columns[place].id);
        }
        if described == *old && !entry.is_lost {
            return Ok(());
        }
        // While a column has no number, the log considers that it may be an excluded one under a new name.
        if writer.excludes_columns() && described.oddity.is_none() {
            writer.shape(described.to_table(entry.id, name))?;
        }
        self.edit(name, |entry| entry.define(described));
        Ok(())
    }
}
