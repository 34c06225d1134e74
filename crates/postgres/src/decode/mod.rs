//! From `pgoutput` messages to committed transactions.

mod array;
mod decoder;
mod details;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod message;
mod open_transaction;
mod report;
mod rows;
mod shapes;
mod statements;
mod values;

pub use decoder::{Committed, Decoder, Outcome, Surroundings};
pub use open_transaction::{Effects, KeyText};
pub use report::TableReport;
pub use shapes::{Shapes, TableShape};
pub use values::push_value;
