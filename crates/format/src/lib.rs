//! Turns events into the lines that readers see. `docs/events.md` is the reference.

mod announcements;
mod json;
mod native;
mod table;
mod value;

pub use announcements::Announcements;
pub use native::{NativeEncoder, write_end, write_heartbeat};
