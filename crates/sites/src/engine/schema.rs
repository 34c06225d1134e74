use rowcast_capture::Finding;
use rowcast_model::Result;

use crate::{Plan, SiteId, Table, TableShape};

/// The application's tables, and what Rowcast adds to the database.
pub trait Schema {
    /// The application's ordinary tables, named as in `TableShape::name`, with none of Rowcast's own.
    /// A partitioned table counts once.
    fn table_names(&mut self) -> Result<Vec<String>>;

    /// Each table by its exact name, or else in any letter case. It is called for every table at every
    /// sync. A table with no primary key and the columns `REPLID` and `REPLGRPID` has those as its key.
    fn describe(&mut self, names: &[&str]) -> Result<Vec<Option<TableShape>>>;

    /// Makes tables that are missing, with their keys, indexes and foreign keys, and with types that hold
    /// every value exactly. Returns a warning for each thing that could not be carried.
    fn create_tables(&mut self, tables: &[&Table]) -> Result<Vec<Finding>>;

    /// Adds `REPLID` and `REPLGRPID` to a table with no key, and fills them.
    fn add_surrogate(&mut self, table: &str, site: SiteId) -> Result<()>;

    /// Gives the site a range of generated keys of its own. Returns a warning where that cannot be done.
    /// Central keeps the numbers that it has.
    fn assign_key_ranges(
        &mut self,
        tables: &[&Table],
        site: SiteId,
        is_central: bool,
    ) -> Result<Vec<Finding>>;

    /// Makes the tables for notes, versions and conflicts, if they are missing.
    fn install(&mut self) -> Result<()>;

    /// Whether every journal and trigger is there, enabled, and as `cover` would make it now. It is called
    /// at every sync, in any kind of transaction.
    fn is_covered(&mut self, plan: &Plan, site: SiteId) -> Result<bool>;

    /// Makes or renews the plan's journals, with their ledgers and archives, and its tables' triggers, and
    /// drops Rowcast's triggers from other tables. Returns the tables that had no working triggers.
    fn cover(&mut self, plan: &Plan, site: SiteId) -> Result<Vec<String>>;

    /// Runs an upgrade script, of any number of statements, inside the open `Manage` transaction. Rowcast's
    /// triggers are gone by then. Its writes are not journalled, even by the user's own triggers.
    fn run_script(&mut self, sql: &str) -> Result<()>;

    /// Each grant or trigger guard that is missing, and each kind of write that fires no trigger.
    fn check(&mut self, tables: &[&Table]) -> Result<Vec<Finding>>;

    /// Removes the triggers, the surrogate columns and every `REPL$` table, and says what that was.
    fn uninstall(&mut self, plan: &Plan) -> Result<Vec<String>>;
}
