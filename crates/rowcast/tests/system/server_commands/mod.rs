//! `serve`, its config, `quickstart`, and the commands that talk to a server.

mod config;
mod harness;
pub mod quickstart;
mod reading;
mod serving;
mod sql;
mod streams;
