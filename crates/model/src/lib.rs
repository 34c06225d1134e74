//! The words that the rest of Rowcast speaks: values, tables, changes, positions and filters.
//! Nothing here does I/O.

mod change;
mod error;
mod filter;
mod names;
mod position;
mod row;
mod size;
mod table;

pub use change::{Change, Ddl, Event, Unit, UnitKind, UnixMicros};
pub use error::{Error, ErrorKind, Result};
pub use filter::{Filter, FilterLists, NameCase};
pub use names::{NameList, quote_identifier};
pub use position::{LogId, Position, Scn, UnitId};
pub use row::{Array, Row, RowWriter, Value};
pub use size::ByteSize;
pub use table::{Column, Kind, Table, TableName};
