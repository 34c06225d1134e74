//! What the tables looked like at the place in the binlog that capture has reached.

mod definition;
mod history;
mod types;

pub use self::definition::{Cascade, ColumnDefinition, Definition, Generated, Oddity, is_same_name};
pub use self::history::{Entry, History};
pub use self::types::DataType;
