//! What the system catalogs say of the tables, and what a change in that means.

mod drift;
mod facts;
mod types;
mod visibility;

pub use drift::missed_changes;
pub use facts::{ColumnFacts, EnumLabels, Oid, TableFacts, describe, describe_all, describe_sql};
pub use types::{ColumnType, Types};
pub use visibility::{Visibility, Xid, barrier};
