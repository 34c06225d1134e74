//! The replication manager: its page in Chromium, its API and its metrics.

mod access;
mod conflicts;
pub mod harness;
mod history;
mod metrics;
mod openapi;
mod overview;
mod pages;
mod sites;
mod streams;
