//! What is particular to SQLite as a site.

mod harness;
mod journal;
mod keys;
mod locks;
mod migrations;
mod neighbours;
mod random_workload;
mod replace;
mod tables;
mod values;
