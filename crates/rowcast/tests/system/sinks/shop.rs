//! A source with two tables, and a directory for a pipe's state and output.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::events::text;
use crate::support::process::{Launch, Output, rowcast};
use crate::support::server::Served;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

pub struct Shop {
    pub db: SiteDb,
    pub directory: TempDir,
}

impl Shop {
    pub fn new(engine: Engine) -> Self {
        Self::of(SiteDb::new(engine))
    }

    pub fn of(db: SiteDb) -> Self {
        db.run("CREATE TABLE orders (id integer PRIMARY KEY, note text); CREATE TABLE items (id integer PRIMARY KEY)");
        Self { db, directory: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn order(&self, id: u32) {
        self.db.run(&format!("INSERT INTO orders VALUES ({id}, 'order {id}')"));
    }

    /// With a state, and run in the shop's directory.
    pub fn pipe(&self, to: &str, more: &[&str]) -> Launch {
        rowcast(["pipe", &self.db.url(), to, "--state", "state"])
            .args(more)
            .in_directory(self.directory.path())
    }

    #[track_caller]
    pub fn catch_up(&self, to: &str, more: &[&str]) -> Output {
        self.pipe(to, more).args(["--until-caught-up"]).run().succeeded()
    }

    /// `keys` go under `[sinks.out]`.
    pub fn serve(&self, keys: &str) -> Served {
        Served::with_config(format!("[sources.shop]\nurl = '{}'\n[sinks.out]\n{keys}\n", self.db.url()))
    }
}

/// The files of the directory, in the order in which they were written.
/// Its whole lines.
pub fn events_in(file: &Path) -> Vec<Value> {
    let text = fs::read_to_string(file).unwrap_or_default();
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

/// Each row change and truncate, as in `insert orders 7`.
pub fn story(events: &[Value]) -> Vec<String> {
    let told = events.iter().filter(|event| event.get("after").is_some() || event["op"] == "truncate");
    told.map(|event| format!("{} {} {}", text(event, "op"), text(event, "table"), event["key"]["id"]))
        .collect()
}

#[track_caller]
pub fn wait_for_story(file: &Path, expected: &[&str]) {
    wait_until("the changes are in the file", || story(&events_in(file)).len() >= expected.len());
    assert_eq!(story(&events_in(file)), expected);
}

/// The one sink's row of `V$SINK`, once it has this status.
#[track_caller]
pub fn sink_with_status(served: &Served, status: &str) -> Value {
    let mut sink = Value::Null;
    wait_until(&format!("the sink is {status}"), || {
        sink = served.sql("SELECT * FROM V$SINK WHERE SINK_NAME = 'out'").remove(0);
        sink["STATUS"] == status
    });
    sink
}
