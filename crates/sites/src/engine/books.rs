use rowcast_model::{Result, UnixMicros};
use serde::{Deserialize, Serialize};

use crate::{Cut, Journal, Key, SiteId, Table, TableId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Insert,
    Update,
    Delete,
}

impl Operation {
    pub fn letter(self) -> &'static str {
        match self {
            Self::Insert => "I",
            Self::Update => "U",
            Self::Delete => "D",
        }
    }

    /// What is sent is the row as it is, so an unknown letter from a user's trigger does no harm.
    pub fn from_letter(letter: &str) -> Self {
        match letter {
            "I" | "i" => Self::Insert,
            "D" | "d" => Self::Delete,
            _ => Self::Update,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JournalRow {
    pub id: i64,
    pub table_name: String,
    pub replid: String,
    pub replgrpid: i64,
    pub operation: Operation,
    pub modified: UnixMicros,
    /// `OWNGRPID`.
    pub author: SiteId,
    /// `FROMGRPID`.
    pub from: SiteId,
    /// `TOGRPID`.
    pub address: Option<SiteId>,
}

/// A journal row that Rowcast writes itself.
#[derive(Clone, Copy, Debug)]
pub struct RelayedChange<'a> {
    /// The table's key; for a journal row about no table, one value.
    pub key: &'a Key,
    pub operation: Operation,
    pub modified: UnixMicros,
    pub author: SiteId,
    pub from: SiteId,
    pub address: Option<SiteId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LedgerRow {
    pub id: i64,
    pub destination: SiteId,
    pub dtype: i16,
}

/// The journal rows that a destination has committed: those with a cut after `after` and up to `through`,
/// of one of `tables` (in any letter case), that did not come from the destination, and whose address is
/// NULL or allowed.
#[derive(Clone, Copy, Debug)]
pub struct Settlement<'a> {
    pub destination: SiteId,
    pub after: Cut,
    pub through: Cut,
    pub tables: &'a [&'a str],
    /// `None` allows any.
    pub addresses: Option<&'a [SiteId]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Archived {
    pub changes: Vec<JournalRow>,
    pub ledger: Vec<LedgerRow>,
}

/// A row of `REPL$VERSION`, whose primary key is the table's id and the row's key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredVersion {
    pub cut: Cut,
    /// The neighbour that need not be sent it.
    pub source: Option<SiteId>,
    /// Some tens of bytes that mean nothing to the engine.
    pub detail: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct VersionWrite<'a> {
    pub key: &'a Key,
    pub version: StoredVersion,
    /// It is certain that the row has no version yet. Otherwise it is certain that it has.
    pub is_new: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct VersionFilter<'a> {
    pub tables: &'a [TableId],
    /// Its cost must follow the number of versions after this cut, not the number of all.
    pub after: Cut,
    pub except_source: Option<SiteId>,
}

/// A row of `REPL$CONFLICT`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    /// Given by the database, and never used again.
    pub id: i64,
    pub table_name: String,
    pub replid: String,
    pub kind: String,
    pub winner_site: SiteId,
    pub loser_site: SiteId,
    /// A JSON object; NULL if the loser is a delete.
    pub loser_row: Option<String>,
    pub status: String,
    pub reason: String,
    /// `MODIFYDATE`: microseconds since 1970, when it was found.
    pub found_micros: i64,
    /// The losing change, exactly, in a form that means nothing to the engine.
    pub detail: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub enum ConflictFilter<'a> {
    All,
    /// Its cost must not follow the number of rows with another status.
    Status(&'a str),
    Id(i64),
}

/// Rowcast's own tables.
pub trait Books {
    /// The rows of `REPL$STATE` whose names start with `prefix`, in any order. There are none, and it is no
    /// error, in a database that is not a site.
    fn notes(&mut self, prefix: &str) -> Result<Vec<(String, String)>>;

    /// With `None`, removes the note.
    fn set_note(&mut self, name: &str, value: Option<&str>) -> Result<()>;

    /// Up to `limit` visible rows that have no cut yet, lowest ID first, whenever they were committed. They
    /// now have `cut`. Its cost must follow the number of such rows, not the size of the journal. The
    /// database refuses a `DELETE` of a row with no cut, and a `TRUNCATE` that would take one.
    fn take_changes(&mut self, journal: &Journal, cut: Cut, limit: usize) -> Result<Vec<JournalRow>>;

    /// How many rows `take_changes` would give.
    fn count_untaken(&mut self, journal: &Journal) -> Result<u64>;

    /// The key of the row that a journal row is about.
    fn key_of_change(&mut self, table: &Table, change: &JournalRow) -> Result<Key>;

    /// A key as this database's triggers write it: `REPLID` and `REPLGRPID`.
    fn replid_of(&mut self, table: &Table, key: &Key) -> Result<(String, i64)>;

    /// Adds rows that have `cut` already. With no table, `TABLENAME` is `REPL$UPGRADE`.
    fn append_changes(
        &mut self,
        journal: &Journal,
        table: Option<&Table>,
        cut: Cut,
        changes: &[RelayedChange<'_>],
    ) -> Result<()>;

    /// Later journal IDs are above `floor`.
    fn raise_change_ids(&mut self, journal: &Journal, floor: i64) -> Result<()>;

    /// Writes the ledger. `DTYPE` is 1 if the same range of cuts has a later change of the same row, even
    /// one that the settlement leaves out, and otherwise 0. No range is settled twice.
    fn settle(&mut self, journal: &Journal, settlement: &Settlement<'_>) -> Result<()>;

    /// Up to `limit` rows that have a cut and an ID above `after_id`, lowest ID first.
    fn taken_changes(
        &mut self,
        journal: &Journal,
        after_id: i64,
        limit: usize,
    ) -> Result<Vec<(JournalRow, Cut)>>;

    /// Deletes journal rows and their ledger rows, which the triggers move to the archives.
    fn delete_changes(&mut self, journal: &Journal, ids: &[i64]) -> Result<()>;

    /// Up to `limit` rows of each archive.
    fn read_archive(&mut self, journal: &Journal, limit: usize) -> Result<Archived>;

    fn delete_from_archive(&mut self, journal: &Journal, rows: &Archived) -> Result<()>;

    /// Adds rows to the archives of a separate database, which is no site, making them if they are missing.
    /// They have one more column there, `SITEID`, so that sites can share them. A row that is there already
    /// is left alone; another row with the same ID, from a site that was restored, is kept beside it.
    fn store_archive(&mut self, journal: &Journal, site: SiteId, rows: &Archived) -> Result<()>;

    /// Deletes up to `limit` archived changes older than `before`, with their ledger rows, and counts them.
    /// In a separate database it touches those of `site` alone.
    fn purge_archive(
        &mut self,
        journal: &Journal,
        site: Option<SiteId>,
        before: UnixMicros,
        limit: usize,
    ) -> Result<u64>;

    /// One for each key, in order.
    fn versions(&mut self, table: TableId, keys: &[&Key]) -> Result<Vec<Option<StoredVersion>>>;

    /// No key comes twice.
    fn put_versions(&mut self, table: TableId, versions: &[VersionWrite<'_>]) -> Result<()>;

    fn delete_versions(&mut self, table: TableId, keys: &[&Key]) -> Result<()>;

    /// In any order.
    fn scan_versions(
        &mut self,
        filter: &VersionFilter<'_>,
        visit: &mut dyn FnMut(TableId, Key, StoredVersion) -> Result<()>,
    ) -> Result<()>;

    /// The ids that they come with are ignored.
    fn add_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()>;

    /// Replaces those with the same ids.
    fn update_conflicts(&mut self, conflicts: &[Conflict]) -> Result<()>;

    fn delete_conflicts(&mut self, ids: &[i64]) -> Result<()>;

    fn count_conflicts(&mut self, status: &str) -> Result<u64>;

    /// In the order of `TABLENAME`, `REPLID` and `ID`.
    fn scan_conflicts(
        &mut self,
        filter: ConflictFilter<'_>,
        visit: &mut dyn FnMut(Conflict) -> Result<()>,
    ) -> Result<()>;
}
