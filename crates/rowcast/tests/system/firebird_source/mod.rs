//! What is Firebird's alone as a source.

mod connections;
mod migrations;
mod readers;
mod values;

use rowcast_testkit::{FirebirdDatabase, FirebirdServer};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::events::{changes, on_table, text, with_op};
use crate::support::process::{Launch, Output, rowcast};

fn database(charset: &str, dialect: u8, sql: &str) -> FirebirdDatabase {
    let database = FirebirdDatabase::create(&FirebirdServer::shared(), charset, dialect);
    database.run(sql);
    database
}

/// `rowcast tail` with a state of its own.
struct Tail {
    url: String,
    flags: Vec<&'static str>,
    state: TempDir,
}

impl Tail {
    /// Registers it.
    fn start(url: String, flags: &[&'static str]) -> Self {
        let tail = Self::new(url, flags);
        tail.catch_up();
        tail
    }

    fn new(url: String, flags: &[&'static str]) -> Self {
        Self { url, flags: flags.into(), state: tempfile::tempdir().unwrap() }
    }

    fn command(&self) -> Launch {
        rowcast(["tail", &self.url, "--state"]).args([self.state.path()]).args(&self.flags)
    }

    fn try_catch_up(&self) -> Output {
        self.command().args(["--until-caught-up"]).run()
    }

    #[track_caller]
    fn catch_up(&self) -> Output {
        self.try_catch_up().succeeded()
    }
}

/// Each change as `op table before after`.
fn change_lines(output: &Output) -> Vec<String> {
    let line = |event: &Value| {
        format!("{} {} {} {}", text(event, "op"), text(event, "table"), event["before"], event["after"])
    };
    changes(&output.events).into_iter().map(line).collect()
}

fn rows_of(output: &Output, op: &str, table: &str) -> Value {
    on_table(&output.events, op, table).into_iter().map(|event| event["after"].clone()).collect()
}

/// Each as `table: reason`.
fn snapshots(output: &Output) -> Vec<String> {
    let line = |event: &Value| format!("{}: {}", text(event, "table"), text(event, "reason"));
    with_op(&output.events, "snapshot_begin").into_iter().map(line).collect()
}
