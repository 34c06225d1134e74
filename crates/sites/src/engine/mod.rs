//! What an engine implements to be a site. It stores and fetches; every decision is made above it.
//!
//! All calls but those of `Database` itself come inside a transaction. An error of the kind `Busy` (a
//! deadlock, a lock that was not granted in time) has the caller roll back and try again. A visitor's
//! error ends the scan, and is returned. No scan gathers its rows in memory.

mod books;
mod lookup;
mod rows;
mod schema;

use rowcast_model::{Identifier, Result, UnixMicros};

pub use self::books::{
    Archived, Books, Conflict, ConflictFilter, JournalRow, LedgerRow, Operation, RelayedChange, Settlement,
    StoredVersion, VersionFilter, VersionWrite,
};
pub use self::lookup::{ChangeQuery, Lookup, RowName, Shelf};
pub use self::rows::{References, Refusal, Rows, Write};
pub use self::schema::Schema;
use crate::Table;

#[derive(Clone, Copy, Debug)]
pub enum Purpose<'a> {
    /// Reads one snapshot, and takes no lock. The database need not be a site.
    Look,
    /// Takes the site's lock, and only then one snapshot, in which it also writes Rowcast's own tables.
    Send,
    /// Takes the site's lock. Each statement sees what is committed by then. No trigger fires, whether
    /// Rowcast's or the application's, and foreign keys neither cascade nor are checked.
    /// `exclusive` tables are first locked against writers, for an apply that keeps losing to them.
    Apply { exclusive: &'a [&'a Table] },
    /// Takes the site's lock, for DDL and bookkeeping. Triggers and foreign keys work as usual.
    Manage,
}

/// One connection. The site's lock keeps out other Rowcast processes, never the application, and ends
/// with the transaction or the process.
pub trait Database: Schema + Books + Rows + Send {
    /// As in a URL, such as `postgresql`.
    fn engine(&self) -> &'static str;

    /// Names the database for people, with no secret in it.
    fn location(&self) -> String;

    /// The schema that `TableShape::name` leaves out, where names can have one in front.
    fn usual_schema(&self) -> Option<&'static str> {
        None
    }

    /// What a name stands for, as a user would type it in this engine's SQL.
    fn name_of(&self, typed: &Identifier) -> String {
        typed.text.clone()
    }

    fn now(&mut self) -> UnixMicros {
        UnixMicros::now()
    }

    fn random(&mut self) -> u64 {
        fastrand::u64(..)
    }

    /// `None` for a database that nobody looks into, such as a simulated one.
    fn lookup(&mut self) -> Option<&mut dyn Lookup> {
        None
    }

    fn begin(&mut self, purpose: Purpose<'_>) -> Result<()>;

    /// Says that a `Send` only reads from here on. An engine whose writes block the application may
    /// commit them now, if later reads still see the same rows and versions.
    fn stop_writing(&mut self) -> Result<()> {
        Ok(())
    }

    /// How many statements of this transaction's scripts stay if it is rolled back, as they do where DDL
    /// commits. `run_script` skips them when it is given them again.
    fn kept_statements(&self) -> usize {
        0
    }

    /// Durable on return, whatever the database's own settings.
    fn commit(&mut self) -> Result<()>;

    /// Safe to call at any time. It also forgets whatever was cached during the transaction.
    fn roll_back(&mut self);
}
