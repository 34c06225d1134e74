//! What people ask of a journal and of the conflicts. No sync uses any of it.

use rowcast_model::Result;

use super::Archived;
use crate::{Journal, SiteId};

/// Where a journal row and its ledger rows are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    Journal,
    Archive,
    /// That site's part of a separate database, which may have no archives yet.
    Separate(SiteId),
}

impl Shelf {
    /// In SQL that every engine takes.
    pub fn condition(self) -> String {
        match self {
            Self::Separate(site) => format!("SITEID = {site}"),
            Self::Journal | Self::Archive => "1 = 1".into(),
        }
    }

    pub fn choose<T>(self, journal: T, archive: T) -> T {
        if self == Self::Journal { journal } else { archive }
    }
}

/// A row, as a journal names it.
#[derive(Clone, Copy, Debug)]
pub struct RowName<'a> {
    /// In any letter case.
    pub table: &'a str,
    pub replid: &'a str,
    pub replgrpid: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct ChangeQuery<'a> {
    pub journal: &'a Journal,
    pub shelf: Shelf,
    /// `None`: the changes of every row.
    pub row: Option<RowName<'a>>,
    pub limit: usize,
}

pub trait Lookup {
    /// The changes with the highest IDs, highest first, and their ledger rows. An index by row would slow
    /// the application's writes, so asking for one row scans the shelf.
    fn find_changes(&mut self, query: &ChangeQuery<'_>) -> Result<Archived>;

    /// The highest conflict IDs below `before`, highest first.
    fn newest_conflicts(&mut self, status: &str, before: i64, limit: usize) -> Result<Vec<i64>>;
}

impl Archived {
    /// The SQL that reads `ID`, `REPLGRPID` and `DTYPE` for these changes. `None` if there are none.
    pub fn ledger_query(&self, ledger: &str, shelf: Shelf) -> Option<String> {
        let ids = Vec::from_iter(self.changes.iter().map(|change| change.id.to_string())).join(", ");
        let condition = shelf.condition();
        (!ids.is_empty())
            .then(|| format!("SELECT ID, REPLGRPID, DTYPE FROM {ledger} WHERE {condition} AND ID IN ({ids})"))
    }
}
