//! Private servers, and a network that can fail, for Rowcast's tests and benchmark.
//!
//! Everything here panics on failure: a server that is missing fails a test, and never skips it.

mod browser;
mod daemon;
mod database;
mod firebird;
#[cfg(feature = "kafka")]
mod kafka;
mod mysql;
mod nats;
mod programs;
mod proxy;
mod rows;
mod s3;
mod server;
pub mod sql;

pub use self::mysql::{MYSQL_ADMIN, MysqlDatabase, MysqlServer, MysqlSession, mysql_program};
pub use browser::{Browser, Key, Region};
pub use database::Database;
pub use firebird::{FIREBIRD_ADMIN, FirebirdDatabase, FirebirdServer, FirebirdSession};
#[cfg(feature = "kafka")]
pub use kafka::{KafkaCluster, KafkaFault, KafkaRecord, KafkaRequest};
pub use nats::{NatsClient, NatsServer};
pub use programs::program;
pub use proxy::Proxy;
pub use rows::{Rows, hex};
pub use s3::S3Server;
pub use server::{PASSWORD, SUPERUSER, Server};
