//! Private PostgreSQL servers, and a network that can fail, for Rowcast's tests and benchmark.
//!
//! Everything here panics on failure: a server that is missing fails a test, and never skips it.

mod database;
mod programs;
mod proxy;
mod server;

pub use database::Database;
pub use programs::program;
pub use proxy::Proxy;
pub use server::{PASSWORD, SUPERUSER, Server};
