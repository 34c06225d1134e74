//! Firebird as a source, a sink and a site.

mod catalog;
mod charset;
mod config;
mod constraints;
mod lookup;
mod names;
mod sink;
mod site;
mod source;
mod tokens;
mod triggers;
mod types;
mod values;
mod wire;

pub use config::check_url;
pub use sink::destination;
pub use site::site;
pub use source::{dialect, source};
