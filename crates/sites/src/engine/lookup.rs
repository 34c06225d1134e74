//! What people ask of a journal and of the conflicts. No sync uses any of it.

use rowcast_model::Result;

use super::{Archived, JournalRow, LedgerRow};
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
    fn has_archives(&mut self, journal: &Journal) -> Result<bool>;

    /// Those with the highest IDs, highest first. An index by row would slow the application's writes, so
    /// asking for one row scans the shelf.
    fn newest_changes(&mut self, query: &ChangeQuery<'_>) -> Result<Vec<JournalRow>>;

    /// `condition` is SQL that every engine takes.
    fn ledger_rows(&mut self, journal: &Journal, shelf: Shelf, condition: &str) -> Result<Vec<LedgerRow>>;

    /// The highest conflict IDs below `before`, highest first.
    fn newest_conflicts(&mut self, status: &str, before: i64, limit: usize) -> Result<Vec<i64>>;
}

impl ChangeQuery<'_> {
    /// The newest changes, and their ledger rows.
    pub(crate) fn find(&self, lookup: &mut dyn Lookup) -> Result<Archived> {
        if self.shelf != Shelf::Journal && !lookup.has_archives(self.journal)? {
            return Ok(Archived::default());
        }
        let changes = lookup.newest_changes(self)?;
        if changes.is_empty() {
            return Ok(Archived::default());
        }
        let ids = Vec::from_iter(changes.iter().map(|change| change.id.to_string())).join(", ");
        let condition = format!("{} AND ID IN ({ids})", self.shelf.condition());
        Ok(Archived { changes, ledger: lookup.ledger_rows(self.journal, self.shelf, &condition)? })
    }
}
