//! Values and transactions that are larger than the memory that Rowcast may use.

use std::fs;

use rowcast_testkit::Database;

use super::harness::{Consumer, snapshot, tail};
use crate::support::events::{text, with_op};
use crate::support::process::Output;
use crate::support::replay::Replay;

const MEGABYTE: u64 = 1 << 20;

#[test]
fn a_value_of_200_megabytes_arrives_whole() {
    // The 25 bytes repeat out of step with any buffer, so a piece that is lost or doubled shows.
    const PIECE: &str = "0123456789 abcdefghijk é";
    const PIECES: usize = 8 << 20;
    let db = Database::dedicated(&[]);
    db.run("CREATE TABLE pages (id int PRIMARY KEY, body text)");
    let consumer = Consumer::start(&db);
    db.run(&format!("INSERT INTO pages VALUES (1, repeat('{PIECE}', {PIECES}))"));

    let expected = PIECE.repeat(PIECES);
    let is_whole = |output: Output, op| text(&with_op(&output.events, op)[0]["after"], "body") == expected;
    assert!(is_whole(consumer.try_to_catch_up().succeeded(), "insert"));
    assert!(is_whole(snapshot(&db), "read"));
}

#[test]
fn a_transaction_larger_than_the_pool_stays_out_of_memory() {
    let db = Database::dedicated(&["logical_decoding_work_mem = 4MB"]);
    db.run("CREATE TABLE pages (id int PRIMARY KEY, body text)");
    let mut running = tail(&db).args(["--pool-size", "4M"]).capturing();
    db.run("INSERT INTO pages SELECT i, repeat(md5(i::text), 1000) FROM generate_series(1, 4000) i");
    running.wait_for_events("the commit", 1, |event| event["op"] == "commit");

    let peak = running.peak_memory_bytes();
    assert!(peak < (64 + 4) * MEGABYTE, "{} MB for a transaction of 128 MB", peak / MEGABYTE);
    let events = running.stop().succeeded().events;
    let sizes: Vec<_> =
        with_op(&events, "insert").iter().map(|row| text(&row["after"], "body").len()).collect();
    assert_eq!(sizes, [32_000; 4000]);
}

#[test]
fn a_log_that_was_delivered_is_not_kept() {
    let db = Database::shared();
    db.run("CREATE TABLE pages (id serial PRIMARY KEY, body text)");
    let mut consumer = Consumer::start_with(&db, Replay::strict(), &["--max-log-size", "2M"]);
    for _ in 0..20 {
        db.run("INSERT INTO pages (body) SELECT repeat('x', 10000) FROM generate_series(1, 50)");
    }
    consumer.catch_up();
    consumer.assert_has(&["pages"]);

    let files = fs::read_dir(consumer.state().join("log")).unwrap();
    let kept: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(kept <= 2 * MEGABYTE, "{kept} bytes are kept of 10 MB");
}
