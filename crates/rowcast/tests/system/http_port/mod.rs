//! The HTTP port and its readers: raw connections, curl, the client crate and the Python example.

mod acknowledgements;
mod client;
mod consumer;
mod crashes;
mod delivery;
pub mod harness;
mod limits;
mod python_example;
mod routes;
mod slow_readers;
mod tls;
pub mod wire;
