//! MySQL and MariaDB as a source. Each test runs on whichever of the two the kit starts.

mod cascades;
mod commands;
mod ddl;
mod errors;
mod harness;
mod random_workload;
mod samples;
mod servers;
mod snapshots;
mod transactions;
mod values;
