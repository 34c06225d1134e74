//! `rowcast pipe`, and the sinks of a server.

pub mod database;
mod files;
#[cfg(feature = "kafka")]
mod kafka;
mod messages;
mod nats;
mod pipe;
mod served;
mod shaping;
mod shop;
pub mod webhook;
