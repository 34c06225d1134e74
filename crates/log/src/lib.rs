//! The change log: one writer appends whole transactions, any number of readers follow.
//!
//! ```text
//!  Transaction ──commit──▶ Writer ──sync──▶ segments ──▶ Reader
//!  (pool, spill)              checkpoint, fsync, publish
//! ```
//!
//! A checkpoint frame commits everything before it, together with the source's resume point. Readers
//! see nothing past the last fsynced checkpoint, and recovery keeps nothing past the last whole one.
//! `docs/change-log.md` gives the format.

mod batch;
mod checkpoint;
mod exclusions;
#[cfg(any(test, feature = "faulty"))]
pub mod faulty;
mod frame;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod log;
mod mark;
mod mirror;
mod reader;
mod record;
mod recovery;
mod segment;
mod shape;
mod spilling;
mod storage;
mod transaction;
mod write_behind;
mod writer;

#[cfg(test)]
mod tests;

pub use batch::Batch;
pub use exclusions::TableKey;
pub use log::{Log, Options, SegmentInfo};
pub use mirror::{Mirror, Tip};
pub use reader::{Reader, expired};
pub use segment::{HEADER_BYTES as SEGMENT_HEADER_BYTES, name as segment_name, sequence_of};
pub use shape::Shape;
pub use spilling::{Pool, Spilled};
pub use storage::{Directory, Scratch, Storage, StoredFile, sync_directory, sync_with_ancestors};
pub use transaction::{Savepoint, Transaction};
pub use write_behind::WriteBehind;
pub use writer::Writer;
