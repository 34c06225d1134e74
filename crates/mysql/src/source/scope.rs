//! Which of a server's tables are captured.

use rowcast_model::{Filter, FilterLists, NameCase, Naming, TableName};
use serde::{Deserialize, Serialize};

use crate::store::catalog::is_own_name;

/// They hold the accounts, so no filter lets them in.
const SYSTEM_DATABASES: [&str; 4] = ["mysql", "sys", "information_schema", "performance_schema"];

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    pub filter: Filter,
    /// The URL's database, unless the filter lists tables or databases.
    only: Option<String>,
}

/// A server may tell `Orders` from `orders`, but it folds neither, so a typed name takes both.
pub fn naming(database: Option<&str>) -> Naming {
    Naming { default_schema: database.unwrap_or_default().to_ascii_lowercase(), case: NameCase::Ignored }
}

impl Scope {
    /// `database` is as the server stores it.
    pub fn new(lists: &FilterLists, database: Option<&str>) -> Self {
        let naming = naming(database);
        let filter = lists.resolve(&naming.default_schema, naming.case);
        let is_listed = filter.listed_tables().next().is_some() || filter.listed_schemas().next().is_some();
        Self { filter, only: database.filter(|_| !is_listed).map(String::from) }
    }

    pub fn covers(&self, name: &TableName) -> bool {
        !is_own_name(&name.table) && self.touches(&name.schema) && self.filter.passes(name)
    }

    /// Whether any table of the database can be captured.
    pub fn touches(&self, database: &str) -> bool {
        let folded = database.to_ascii_lowercase();
        !SYSTEM_DATABASES.contains(&folded.as_str())
            && self.only.as_ref().is_none_or(|only| only == database)
            && self.filter.touches_schema(&folded)
    }

    /// Whether its views and routines are wanted too.
    pub fn covers_whole(&self, database: &str) -> bool {
        self.touches(database) && self.filter.covers_schema(&database.to_ascii_lowercase())
    }

    /// Whether a statement that ran in `database` can name a captured table.
    pub fn may_be_changed_by(&self, database: &str, sql: &str) -> bool {
        let listed =
            self.filter.listed_tables().map(|name| name.schema.as_str()).chain(self.filter.listed_schemas());
        let mut databases = listed.chain(self.only.as_deref()).peekable();
        let sql = sql.to_lowercase();
        // Quotes inside a name are doubled in SQL.
        let is_named = |name: &str| name.contains(['`', '"']) || sql.contains(&name.to_lowercase());
        databases.peek().is_none() || self.touches(database) || databases.any(is_named)
    }
}
