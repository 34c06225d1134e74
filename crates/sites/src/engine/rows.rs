use rowcast_model::Result;

use crate::{Key, Row, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// Never an upsert: a row that has appeared meanwhile must be refused as a duplicate.
    Insert,
    Update,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The row's place in the call.
    pub index: usize,
    /// It broke a unique or an exclusion constraint, so it may fit once other rows have changed.
    pub is_duplicate: bool,
    /// Names the constraint or the column, like `the column "price" cannot hold 1.005 exactly`.
    pub reason: String,
}

/// Which checks a table needs, by this database's own constraints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct References {
    /// `find_violations` may find something.
    pub has_deferred_checks: bool,
    /// A foreign key of any table, replicated or not, refers to it.
    pub is_referred_to: bool,
}

/// The application's rows, in the plan's column order and in the forms of the plan's column types.
///
/// A key that the table could not hold, such as text for an integer column, matches no row and is no
/// error. A key may also match a row whose own key is spelt differently; the caller tells them apart.
pub trait Rows {
    /// Locks those that exist until the transaction ends, and returns their own keys.
    fn lock_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Key>>;

    /// In any order.
    fn read_rows(
        &mut self,
        table: &Table,
        keys: &[&Key],
        visit: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()>;

    /// Every row, in any order.
    fn scan_rows(&mut self, table: &Table, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()>;

    fn delete_rows(&mut self, table: &Table, keys: &[&Key]) -> Result<()>;

    /// Writes all but the rows that it refuses: for a constraint, for a value that would be rounded or cut,
    /// or for a key that would not read back exactly. Sequences then never give out a key that was written.
    fn write_rows(&mut self, table: &Table, write: Write, rows: &[&Row]) -> Result<Vec<Refusal>>;

    fn references(&mut self, table: &Table) -> Result<References>;

    /// Those of the rows that break a foreign key of theirs, or another constraint that `Purpose::Apply`
    /// keeps from being checked. The parents of the others cannot go until the transaction ends.
    fn find_violations(&mut self, table: &Table, keys: &[&Key]) -> Result<Vec<Refusal>>;

    /// Given rows as they were before a delete or an update: those whose values are still referred to,
    /// and are now in no row.
    fn find_orphaning(&mut self, table: &Table, former_rows: &[&Row]) -> Result<Vec<Refusal>>;
}
