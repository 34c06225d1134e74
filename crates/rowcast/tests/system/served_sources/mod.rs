//! What the engines do for a server's streams.

mod postgres_source;
mod prerequisites;
pub mod reader;
pub mod scenarios;
mod sqlite_source;
