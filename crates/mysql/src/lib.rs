//! MySQL and MariaDB as a source, a sink and a site.

mod config;
mod sink;
mod site;
mod source;
mod store;
mod wire;

pub use config::check_url;
pub use sink::destination;
pub use site::site;
#[cfg(any(test, fuzzing))]
pub use source::fuzzing;
pub use source::{dialect, source};
