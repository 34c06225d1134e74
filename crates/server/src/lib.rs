//! The SQL port and the HTTP port of a Rowcast server.

mod http;
mod server;
mod settings;
mod sql;
mod tls;

pub use server::Server;
pub use settings::{Limits, ServerSettings, TlsFiles};
#[cfg(any(test, fuzzing))]
pub use sql::fuzzing;
