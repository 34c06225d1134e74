//! Turns events into the lines that readers see. `docs/events.md` is the reference.

mod announcements;
mod debezium;
mod encoder;
mod json;
mod native;
mod table;
mod value;

pub use announcements::Announcements;
pub use encoder::{Encoder, Format, Message, Origin};
pub use native::{NativeEncoder, write_end, write_heartbeat};
