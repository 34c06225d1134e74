//! PostgreSQL under a server.

mod failures;
mod slots;
mod supplemental;
mod transactions;

use rowcast_testkit::Database;
use serde_json::Value;

use super::scenarios::{self, Engine};
use crate::postgres_source::harness::source_rows;

impl Engine for Database {
    const SCHEMA: &str = "public";

    fn url(&self) -> String {
        self.url()
    }

    fn connect(&self) -> Box<dyn FnMut(&str) + '_> {
        let mut session = self.session();
        Box::new(move |sql| session.batch_execute(sql).unwrap())
    }

    fn rows(&self, table: &str) -> Vec<Value> {
        source_rows(self, Self::SCHEMA, table)
    }

    fn cover_keyless(&self, table: &str) {
        self.run(&format!("ALTER TABLE {table} REPLICA IDENTITY FULL"));
    }
}

#[test]
fn current_scn_parts_earlier_commits_from_later_ones_even_if_they_are_asynchronous() {
    let db = Database::dedicated(&["wal_writer_delay = 10s"]);
    scenarios::current_scn_parts_earlier_commits_from_later_ones(&db, "SET synchronous_commit = off;");
}

#[test]
fn snapshots_reach_only_the_streams_that_asked() {
    scenarios::snapshots_reach_only_the_streams_that_asked(&Database::shared());
}

#[test]
fn a_snapshot_resumes_after_a_kill() {
    scenarios::a_snapshot_resumes_after_a_kill(&Database::shared());
}

#[test]
fn ddl_in_the_middle_of_a_snapshot_leaves_every_stream_whole() {
    scenarios::ddl_in_the_middle_of_a_snapshot_leaves_every_stream_whole(&Database::shared());
}

#[test]
fn a_snapshot_of_a_table_just_made_reaches_a_stream_just_made() {
    for db in [Database::shared(), Database::shared().with_owner_role()] {
        scenarios::a_snapshot_of_a_table_just_made_reaches_a_stream_just_made(&db);
    }
}

#[test]
fn a_transaction_past_the_size_threshold_is_spilled() {
    scenarios::a_transaction_past_the_size_threshold_is_spilled(&Database::shared());
}
