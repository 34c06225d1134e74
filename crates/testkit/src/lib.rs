//! Private servers, and a network that can fail, for Rowcast's tests and benchmark.
//!
//! Everything here panics on failure: a server that is missing fails a test, and never skips it.

mod database;
#[cfg(feature = "kafka")]
mod kafka;
mod nats;
mod programs;
mod proxy;
mod server;

pub use database::Database;
#[cfg(feature = "kafka")]
pub use kafka::{KafkaCluster, KafkaFault, KafkaRecord, KafkaRequest};
pub use nats::{NatsClient, NatsServer};
pub use programs::program;
pub use proxy::Proxy;
pub use server::{PASSWORD, SUPERUSER, Server};
