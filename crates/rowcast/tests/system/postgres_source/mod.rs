//! PostgreSQL as a source, on private servers.

mod backlog;
mod commands;
mod connections;
mod ddl;
mod errors;
pub mod harness;
mod identity;
mod interruptions;
mod large;
mod names;
mod partitions;
mod random_workload;
mod round_trips;
mod samples;
mod slots;
mod snapshots;
mod transactions;
mod values;
mod writers;
