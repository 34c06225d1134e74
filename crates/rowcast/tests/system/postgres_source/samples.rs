//! Public sample databases come out value for value, loaded while `tail` runs and again by snapshot.

use std::path::PathBuf;

use rowcast_testkit::Database;

use super::harness::{Consumer, snapshot, source_rows};
use crate::support::replay::Replay;

fn sample(path: &str) -> String {
    let directory = PathBuf::from(std::env::var_os("ROWCAST_SAMPLES").expect("ROWCAST_SAMPLES is set"));
    std::fs::read_to_string(directory.join(path)).unwrap()
}

#[track_caller]
fn assert_comes_out_whole(script: &str, table_count: usize) {
    let db = Database::dedicated(&[]);
    let mut consumer = Consumer::new(&db, Replay::strict(), &[]);
    let mut running = consumer.tail().capturing();
    let file = db.server.write_file("sample.sql", script);
    db.run_program("psql", &["-X", "-q", "-v", "ON_ERROR_STOP=1", "-f", file.to_str().unwrap()]);
    db.run("CREATE SCHEMA test; CREATE TABLE test.loaded (id int PRIMARY KEY); INSERT INTO test.loaded VALUES (1)");
    running.wait_for_op(1, "insert", "loaded");
    consumer.replay.feed(&running.stop().succeeded());
    consumer.catch_up();

    let mut by_snapshot = Replay::strict();
    by_snapshot.feed(&snapshot(&db));
    let tables = db.column(
        "SELECT relname FROM pg_class
         WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition",
    );
    assert_eq!(tables.len(), table_count);
    for table in tables {
        let rows = source_rows(&db, "public", &table);
        assert!(!rows.is_empty(), "{table} is empty");
        consumer.replay.assert_table("public", &table, &rows);
        by_snapshot.assert_table("public", &table, &rows);
    }
}

#[test]
#[ignore = "needs ROWCAST_SAMPLES"]
fn the_pagila_sample_comes_out_whole() {
    assert_comes_out_whole(&(sample("pagila/schema.sql") + &sample("pagila/data.sql")), 15);
}

#[test]
#[ignore = "needs ROWCAST_SAMPLES"]
fn the_chinook_sample_comes_out_whole() {
    // The script begins by making a database of its own.
    let script = sample("chinook/postgres.sql");
    assert_comes_out_whole(script.split_once("\\c chinook;").unwrap().1, 11);
}
