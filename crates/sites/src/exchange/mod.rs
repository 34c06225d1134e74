//! Carries changes along an edge: directly, by calls over a network, or by file.

mod calls;
mod export;
mod files;
mod header;
mod import;
mod news;
mod remote;
mod sync;
mod trust;

pub(crate) use self::calls::{Call, Direct, Introduction, Line, unanswered};
pub(crate) use self::export::count_pending;
pub use self::export::{Journals, export};
pub use self::files::{Delivery, Summary, export_file, import_file, inspect};
pub(crate) use self::files::{deliver, open_file};
pub use self::import::{Imported, import};
pub(crate) use self::news::count_due;
pub use self::news::{News, Outlook, Standpoint, note_contact, outlook};
pub use self::remote::{Carrier, Message, Remote, answer_call, new_message, refuse, sync_remote};
pub(crate) use self::sync::sync_by;
pub use self::sync::{SyncReport, sync};
pub(crate) use self::trust::Trust;
