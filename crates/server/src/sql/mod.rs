//! The management language, and the port on which PostgreSQL clients speak it.
//!
//! `syntax` turns text into statements, and a `session` runs them: calls by way of `procedures`,
//! `SELECT` by way of `query`. `port` and `json` are the two ways in.

mod deeds;
mod error;
mod json;
mod management;
mod port;
mod procedures;
mod query;
mod session;
mod settings;
mod syntax;
mod value;

pub(crate) use json::run_to_json;
pub(crate) use port::serve;
#[cfg(any(test, fuzzing))]
pub use query::fuzzing;
