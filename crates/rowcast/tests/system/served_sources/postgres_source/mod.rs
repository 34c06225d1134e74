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
    fn schema(&self) -> &str {
        "public"
    }

    fn url(&self) -> String {
        self.url()
    }

    fn connect(&self) -> Box<dyn FnMut(&str) + '_> {
        let mut session = self.session();
        Box::new(move |sql| session.batch_execute(sql).unwrap())
    }

    fn rows(&self, table: &str) -> Vec<Value> {
        source_rows(self, self.schema(), table)
    }

    fn cover_keyless(&self, table: &str) {
        self.run(&format!("ALTER TABLE {table} REPLICA IDENTITY FULL"));
    }
}

#[test]
fn current_scn_parts_earlier_commits_from_later_ones_even_if_they_are_asynchronous() {
    let db = Database::dedicated(&["wal_writer_delay = 10s"]);
    scenarios::current_scn_parts_commits(&db, "SET synchronous_commit = off;");
}

#[test]
fn a_snapshot_of_a_table_just_made_reaches_a_stream_just_made_with_no_superuser() {
    scenarios::a_snapshot_of_a_table_just_made_reaches_a_stream_just_made(
        &Database::shared().with_owner_role(),
    );
}
