//! The words that the rest of Rowcast speaks: values, tables, changes, positions and filters.
//! Nothing here does I/O.

mod change;
mod columns;
mod duration;
mod error;
mod filter;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod names;
mod pattern;
mod per_table;
mod position;
pub mod reasons;
mod row;
mod size;
pub mod sql;
mod table;

pub use change::{Audience, Change, Ddl, Event, Unit, UnitKind, UnixMicros};
pub use columns::ExcludedColumns;
pub use duration::parse_duration;
pub use error::{Error, ErrorKind, Result};
pub use filter::{Filter, FilterLists, NameCase, Naming};
pub use names::{Identifier, NameList, nearest, quote_identifier};
pub use pattern::PatternList;
pub use per_table::PerTable;
pub use position::{LogId, Position, Scn, UnitId};
pub use row::{Array, Row, RowWriter, Value};
pub use size::ByteSize;
pub use table::{Column, ColumnDefault, Details, Kind, Table, TableName};
