//! Carries changes along an edge.

mod export;
mod header;
mod import;
mod sync;

pub(crate) use self::export::scan_pending;
pub use self::export::{Journals, export};
pub use self::import::{Imported, import};
pub use self::sync::{SyncReport, sync};
