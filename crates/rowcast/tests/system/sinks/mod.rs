//! `rowcast pipe`, and the sinks of a server.

mod files;
mod pipe;
mod served;
mod shaping;
mod shop;
