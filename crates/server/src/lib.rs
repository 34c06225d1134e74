//! The SQL port and the HTTP port of a Rowcast server.

mod settings;

pub use settings::{Limits, ServerSettings, TlsFiles};
