//! What an engine implements to be a sink. It only writes SQL; every decision is made above it.

use rowcast_model::{Error, LogId, Result, Row, TableName};

use crate::{Alteration, Layout};

/// The table of every sink's position and notes. The names of a sink's other tables begin with it too.
pub const BOOKS: &str = "repl$sink";
const FORMAT: i64 = 1;

/// Takes the format of a row of `BOOKS`, if there is one, and gives the format to write.
pub fn check_format(stored: Option<i64>) -> Result<i64> {
    match stored {
        Some(format) if format > FORMAT => Err(Error::failed(format!(
            "a newer Rowcast wrote {BOOKS}: it has format {format}, and this version reads {FORMAT}"
        ))
        .with_fix("upgrade Rowcast")),
        _ => Ok(FORMAT),
    }
}

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The rows broke a unique constraint, so they may fit in another order.
    Duplicate(Error),
    /// A value or a row will never fit.
    Refused(Error),
    /// The rows are not to blame.
    Other(Error),
}

/// For a value that its column cannot hold. A table that the sink has just made is rolled back with it.
pub fn unfit_value(cause: String) -> Error {
    Error::failed(cause).with_fix(
        "give that column of the destination a type that holds the value, making the table yourself if it is not there yet",
    )
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::Duplicate(error) | Failure::Refused(error) | Failure::Other(error)) = failure;
        error
    }
}

pub struct Update<'a> {
    /// Only its key counts.
    pub before: Row<'a>,
    pub after: Row<'a>,
}

pub struct Updates<'a> {
    /// Those to set. The key's are among them only if it changes.
    pub columns: &'a [usize],
    pub rows: &'a [Update<'a>],
    /// Take all the rows out before any goes back, so that they can swap unique values.
    pub all_at_once: bool,
}

/// What becomes of the rows that a snapshot lacks.
#[derive(Clone, Copy)]
pub enum Missing<'a> {
    Deleted,
    /// With this time, in the layout's last column.
    Marked(&'a str),
    Kept,
}

/// One connection. All calls but `begin` and `idle` come inside a transaction, in which no trigger fires
/// and foreign keys neither cascade nor are checked. Rows have one value for each of the layout's columns.
pub trait Target {
    /// A table that is ready to be written to.
    type Table;
    /// DDL commits the open transaction. There is then a commit, with a position, before `create_like`, `alter`
    /// and `rename`. There is none before `create` and `drop_own`, which must leave the transaction open.
    const DDL_COMMITS: bool = false;

    /// Keeps out every other process with this sink's id until the commit, and gives the stored position.
    fn begin(&mut self) -> Result<Option<String>>;
    /// Durable on return. Sequences then never give out a value that was written.
    fn commit(&mut self, position: Option<&str>) -> Result<()>;
    /// By their numbers, in order.
    fn notes(&mut self) -> Result<Vec<String>>;
    fn set_note(&mut self, number: usize, note: &str) -> Result<()>;
    /// Removes the position and the notes.
    fn forget(&mut self) -> Result<()>;
    fn idle(&mut self) {}
    /// Whether that log is captured from this very database. An engine that cannot tell a database from its
    /// copy says no.
    fn is_source_of(&mut self, _log: LogId) -> Result<bool> {
        Ok(false)
    }

    /// A failure undoes `work` alone.
    fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T>;

    /// What a table of the stream is called here.
    fn place(&mut self, name: &TableName) -> Result<TableName>;
    /// Where a table of the sink's own goes.
    fn own_place(&self, table: &str) -> TableName;
    /// `None` if there is no such table.
    fn column_names(&mut self, name: &TableName) -> Result<Option<Vec<String>>>;
    fn create(&mut self, layout: &Layout) -> Result<()>;
    /// An empty table that refuses what `model` refuses.
    fn create_like(&mut self, name: &TableName, model: &TableName) -> Result<()>;
    /// Refuses if the table's rows stand in the way.
    fn alter(&mut self, layout: &Layout, alteration: &Alteration) -> Outcome;
    fn rename(&mut self, from: &TableName, to: &TableName) -> Result<()>;
    /// Only ever called for a table of the sink's own, which may be gone.
    fn drop_own(&mut self, name: &TableName) -> Result<()>;
    /// The source has run DDL, which need not have changed any shape.
    fn note_ddl(&mut self) {}
    /// The source has changed a type of its own.
    fn follow_types(&mut self) -> Result<()> {
        Ok(())
    }
    fn is_empty(&mut self, name: &TableName) -> Result<bool>;
    /// Other sessions see the rows until the commit, unless it `may_block` them.
    fn empty(&mut self, name: &TableName, may_block: bool) -> Result<()>;

    /// Holds until the commit, or the next change of the schema. Never called inside `attempt`.
    fn open(&mut self, layout: &Layout) -> Result<Self::Table>;
    /// Whether `insert` is sure to fail on a key that is there.
    fn refuses_duplicates(table: &Self::Table) -> bool;
    fn insert(&mut self, table: &Self::Table, rows: &[Row<'_>]) -> Outcome;
    /// Gives the places of those that found no row.
    fn update(&mut self, table: &Self::Table, updates: &Updates<'_>) -> Outcome<Vec<usize>>;
    /// By key. In a table with none, one row for each that is given, with the very same values.
    fn delete(&mut self, table: &Self::Table, rows: &[Row<'_>]) -> Outcome;
    /// After a refusal, tries to remove its cause, as by adding a label to an enum. Says whether it did.
    fn mend(&mut self, _table: &Self::Table, _rows: &[Row<'_>]) -> Result<bool> {
        Ok(false)
    }
    /// Sets the layout's last column where it is NULL.
    fn mark_all(&mut self, table: &Self::Table, time: &str) -> Result<()>;
    /// Gives the table the rows of `snapshot`, which has the same columns.
    fn merge(&mut self, table: &Self::Table, snapshot: &TableName, missing: Missing<'_>) -> Result<()>;
}
