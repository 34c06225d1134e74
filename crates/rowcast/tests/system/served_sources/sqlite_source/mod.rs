//! SQLite under a server.

mod journal;
mod supplemental;

use std::sync::{Mutex, MutexGuard};

use serde_json::Value;

use super::scenarios::{self, Engine};
use crate::sqlite_source::harness::{App, connect};

/// An application that threads can share.
struct SharedApp(Mutex<App>);

impl SharedApp {
    fn new(schema: &str) -> Self {
        Self(Mutex::new(App::new(schema)))
    }

    fn app(&self) -> MutexGuard<'_, App> {
        self.0.lock().unwrap()
    }
}

impl Engine for SharedApp {
    const SCHEMA: &str = "main";

    fn url(&self) -> String {
        self.app().path.display().to_string()
    }

    fn connect(&self) -> Box<dyn FnMut(&str) + '_> {
        let connection = connect(&self.app().path);
        Box::new(move |sql| connection.execute_batch(sql).unwrap())
    }

    fn rows(&self, table: &str) -> Vec<Value> {
        self.app().rows(table)
    }
}

#[test]
fn current_scn_parts_earlier_commits_from_later_ones() {
    scenarios::current_scn_parts_earlier_commits_from_later_ones(&SharedApp::new(""), "");
}

#[test]
fn snapshots_reach_only_the_streams_that_asked() {
    scenarios::snapshots_reach_only_the_streams_that_asked(&SharedApp::new(""));
}

#[test]
fn a_snapshot_resumes_after_a_kill() {
    scenarios::a_snapshot_resumes_after_a_kill(&SharedApp::new(""));
}

#[test]
fn ddl_in_the_middle_of_a_snapshot_leaves_every_stream_whole() {
    scenarios::ddl_in_the_middle_of_a_snapshot_leaves_every_stream_whole(&SharedApp::new(""));
}

#[test]
fn a_snapshot_of_a_table_just_made_reaches_a_stream_just_made() {
    scenarios::a_snapshot_of_a_table_just_made_reaches_a_stream_just_made(&SharedApp::new(""));
}

#[test]
fn a_transaction_past_the_size_threshold_is_spilled() {
    scenarios::a_transaction_past_the_size_threshold_is_spilled(&SharedApp::new(""));
}
