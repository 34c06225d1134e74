//! SQLite as a source. The test process is the application.

mod commands;
mod cost;
mod errors;
pub mod harness;
mod large;
mod locks;
mod migrations;
mod random_workload;
mod readers;
mod replace;
mod samples;
mod snapshots;
mod tables;
mod transactions;
mod values;
mod writers;
