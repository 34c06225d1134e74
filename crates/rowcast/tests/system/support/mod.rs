//! What the tests of every engine need: running the binary, waiting, and judging its events.

pub mod consumer;
mod dump;
pub mod events;
pub mod files;
pub mod ports;
pub mod process;
pub mod replay;
pub mod requests;
pub mod server;
mod session;
pub mod spelling;
pub mod tree;
pub mod wait;
