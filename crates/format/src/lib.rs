//! Turns events into the lines that readers see. `docs/events.md` is the reference.

mod json;
mod native;
mod table;
mod value;

pub use native::NativeEncoder;
