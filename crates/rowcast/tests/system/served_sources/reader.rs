//! A stream, and a consumer that keeps a copy of its tables.

use serde_json::Value;

use crate::support::process::Output;
use crate::support::replay::Replay;
use crate::support::server::{ADMIN_PASSWORD, Served};
use crate::support::wait::wait_until;

pub const SOURCE: &str = "shop";

/// A server with one source, which is capturing. `settings` are lines of that source's section.
pub fn serve(url: &str, settings: &str) -> Served {
    let served = Served::with_config(format!("[sources.{SOURCE}]\nurl = {}\n{settings}\n", Value::from(url)));
    wait_for_source(&served, SOURCE);
    served
}

#[track_caller]
pub fn wait_for_source(served: &Served, source: &str) {
    wait_until("the source is capturing", || source_state(served, source) == "CAPTURING");
}

pub fn source_state(served: &Served, source: &str) -> String {
    let sql = format!("SELECT STATUS FROM V$SOURCE WHERE SOURCE_NAME = '{source}'");
    served.sql_on(source, &sql)[0]["STATUS"].as_str().unwrap().to_owned()
}

#[track_caller]
pub fn current_scn(served: &Served) -> u64 {
    served.sql("SELECT CURRENT_SCN FROM V$DATABASE")[0]["CURRENT_SCN"].as_u64().unwrap()
}

/// The warnings and notices of SQL that must succeed, as one text.
#[track_caller]
pub fn warnings_of(served: &Served, sql: &str) -> String {
    let outcome = served.sql_as("admin", ADMIN_PASSWORD, None, sql);
    assert!(outcome["error"].is_null(), "{outcome}\nin: {sql}");
    outcome["results"][0]["warnings"].to_string()
}

pub struct Reader<'a> {
    served: &'a Served,
    name: String,
    pub replay: Replay,
}

impl<'a> Reader<'a> {
    /// Creates and starts a stream of all tables.
    #[track_caller]
    pub fn start(served: &'a Served, name: &str) -> Self {
        Self::start_on(served, SOURCE, name)
    }

    #[track_caller]
    pub fn start_on(served: &'a Served, source: &str, name: &str) -> Self {
        served.sql_on(source, &format!("EXEC DBMS_YSTREAM_ADM.CREATE('{name}')"));
        let reader = Self { served, name: name.into(), replay: Replay::awaiting_snapshots() };
        reader.call("START", "");
        reader
    }

    /// The text of a call on this stream. `rest` is empty, or the other arguments.
    pub fn statement(&self, procedure: &str, rest: &str) -> String {
        let comma = if rest.is_empty() { "" } else { ", " };
        format!("EXEC DBMS_YSTREAM_ADM.{procedure}('{}'{comma}{rest})", self.name)
    }

    #[track_caller]
    pub fn call(&self, procedure: &str, rest: &str) {
        self.served.sql(&self.statement(procedure, rest));
    }

    #[track_caller]
    pub fn set(&self, parameter: &str, value: &str) {
        self.call("STOP", "");
        self.call("SET_PARAMETER", &format!("'{parameter}', '{value}'"));
        self.call("START", "");
    }

    /// One column of the stream's row in a view.
    #[track_caller]
    pub fn shown(&self, view: &str, column: &str) -> Value {
        let sql = format!("SELECT {column} FROM {view} WHERE SERVER_NAME = '{}'", self.name);
        self.served.sql(&sql)[0][column].clone()
    }

    /// For a stream whose positions are of a new log.
    pub fn start_afresh(&mut self) {
        self.replay = Replay::awaiting_snapshots();
    }

    /// Reads until caught up, and acknowledges nothing.
    #[track_caller]
    pub fn peek(&self) -> Vec<Value> {
        let events = self.served.read_all(&self.name);
        self.wait_until_free();
        events
    }

    #[track_caller]
    pub fn wait_until_free(&self) {
        wait_until("the reader has left", || self.shown("V$YSTREAM_SERVER", "STATUS") != "RUNNING");
    }

    /// Reads until caught up, replays that and acknowledges it.
    #[track_caller]
    pub fn catch_up(&mut self) -> Vec<Value> {
        let mut events = self.peek();
        if let Some(last) = events.iter().rev().find(|event| event["position"].is_string()) {
            self.served.ack(&self.name, &last["position"]);
        }
        events.pop();
        let lines = events.iter().map(Value::to_string).collect();
        let output = Output { code: 0, lines, events, stderr: String::new() };
        self.replay.feed(&output).assert_complete();
        output.events
    }
}
