//! Only what was committed arrives: whole, once and in commit order.

use std::io::Write;

use rowcast_testkit::Database;
use serde_json::{Value, json};

use super::harness::{Consumer, STREAM_EARLY, tail};
use crate::support::events::{changes, on_table, pluck, text, with_op};
use crate::support::wait::wait_until;

const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, note text)";

fn insert_range(first: u32, last: u32) -> String {
    format!("INSERT INTO items SELECT i, md5(i::text) FROM generate_series({first}, {last}) i")
}

fn ids(events: &[Value]) -> Vec<u64> {
    with_op(events, "insert").iter().map(|event| event["after"]["id"].as_u64().unwrap()).collect()
}

#[test]
fn each_kind_of_change_has_its_documented_form() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut running = tail(&db).capturing();
    let xid = db.value(
        "INSERT INTO items VALUES (1, 'a'); UPDATE items SET note = 'b'; UPDATE items SET id = 2;
         DELETE FROM items; TRUNCATE items; SELECT txid_current()",
    );
    running.wait_for_events("the commit", 1, |event| event["op"] == "commit");
    let events = running.stop().succeeded().events;

    let changes = changes(&events);
    assert_eq!(pluck(&changes, "op"), json!(["insert", "update", "update", "delete", "truncate"]));
    assert_eq!(pluck(&changes, "key"), json!([{"id": 1}, {"id": 1}, {"id": 2}, {"id": 2}, null]));
    assert_eq!(pluck(&changes, "before"), json!([null, null, {"id": 1}, {"id": 2}, null]));
    assert_eq!(
        pluck(&changes, "after"),
        json!([{"id": 1, "note": "a"}, {"id": 1, "note": "b"}, {"id": 2, "note": "b"}, null, null])
    );
    let begin = with_op(&events, "begin")[0];
    assert_eq!(begin["xid"], xid);
    assert!(db.is_true(&format!(
        "'{}'::timestamptz BETWEEN now() - interval '1 hour' AND now()",
        text(begin, "time")
    )));
    assert!(text(begin, "time").ends_with('Z'));
}

#[test]
fn the_scn_is_the_end_of_the_commit_record() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    let lsn = "SELECT pg_current_wal_insert_lsn() - '0/0'";
    let before: u64 = db.value(&format!("INSERT INTO items VALUES (1); {lsn}")).parse().unwrap();
    let after: u64 = db.value(lsn).parse().unwrap();

    let scn = with_op(&consumer.catch_up().events, "commit")[0]["scn"].as_u64().unwrap();
    assert!(before < scn && scn <= after, "{scn} is not between {before} and {after}");
}

#[test]
fn work_that_was_rolled_back_never_appears() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    db.run("BEGIN; INSERT INTO items VALUES (1); ROLLBACK");
    db.run(
        "BEGIN; INSERT INTO items VALUES (2);
         SAVEPOINT a; INSERT INTO items VALUES (3); SAVEPOINT b; INSERT INTO items VALUES (4); RELEASE b;
         ROLLBACK TO a; INSERT INTO items VALUES (5); COMMIT",
    );

    let events = consumer.catch_up().events;
    assert_eq!(ids(&events), [2, 5]);
    assert_eq!(with_op(&events, "begin").len(), 1);
}

#[test]
fn transactions_come_in_commit_order_not_in_the_order_of_their_changes() {
    let db = Database::dedicated(&[]);
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    let mut slow = db.session();
    slow.batch_execute("BEGIN; INSERT INTO items VALUES (1)").unwrap();
    db.run("INSERT INTO items VALUES (2)");
    assert_eq!(ids(&consumer.catch_up().events), [2]);

    db.run("INSERT INTO items VALUES (3)");
    slow.batch_execute("INSERT INTO items VALUES (4); COMMIT").unwrap();
    assert_eq!(ids(&consumer.catch_up().events), [3, 1, 4]);
}

#[test]
fn rows_of_one_copy_have_positions_of_their_own() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    let mut session = db.session();
    let mut copy = session.copy_in("COPY items (id) FROM STDIN").unwrap();
    (1..=3000).for_each(|id| writeln!(copy, "{id}").unwrap());
    copy.finish().unwrap();

    // The replay checks the positions.
    assert_eq!(ids(&consumer.catch_up().events), Vec::from_iter(1..=3000));
}

#[test]
fn a_commit_that_is_not_flushed_yet_counts_for_catching_up() {
    let db = Database::dedicated(&["synchronous_commit = off", "wal_writer_delay = 2s"]);
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    db.run("INSERT INTO items VALUES (1)");
    assert_eq!(ids(&consumer.catch_up().events), [1]);
}

#[test]
fn streamed_transactions_interleave_and_lose_what_they_roll_back() {
    let db = Database::dedicated(&[STREAM_EARLY]);
    db.run(ITEMS);
    let (mut live, mut late) = (Consumer::start(&db), Consumer::start(&db));
    let mut running = live.tail().capturing();
    let (mut first, mut second, mut doomed) = (db.session(), db.session(), db.session());
    first.batch_execute(&format!("BEGIN; {}", insert_range(1, 2000))).unwrap();
    second.batch_execute(&format!("BEGIN; {}", insert_range(10_001, 12_000))).unwrap();
    doomed.batch_execute(&format!("BEGIN; {}", insert_range(20_001, 22_000))).unwrap();
    let nested =
        format!("SAVEPOINT a; {}; SAVEPOINT b; {}", insert_range(2001, 4000), insert_range(4001, 6000));
    first.batch_execute(&nested).unwrap();
    db.run("INSERT INTO items VALUES (0)");
    running.wait_for_op(1, "insert", "items");
    wait_until("the server has streamed", || {
        db.is_true("sum(stream_txns) > 0 FROM pg_stat_replication_slots")
    });

    first.batch_execute(&format!("ROLLBACK TO a; {}", insert_range(6001, 8000))).unwrap();
    doomed.batch_execute("ROLLBACK").unwrap();
    second.batch_execute("COMMIT").unwrap();
    first.batch_execute("COMMIT").unwrap();
    running.wait_for_events("three commits", 3, |event| event["op"] == "commit");

    let expected: Vec<_> = [0..=0, 10_001..=12_000, 1..=2000, 6001..=8000].into_iter().flatten().collect();
    let output = running.stop().succeeded();
    live.replay.feed(&output).assert_complete();
    assert_eq!(ids(&output.events), expected);
    assert_eq!(ids(&late.catch_up().events), expected);
}

#[test]
fn a_shape_that_a_streamed_transaction_rolls_back_describes_no_row() {
    let db = Database::dedicated(&[STREAM_EARLY]);
    db.run(&format!("{ITEMS}; CREATE TABLE ticks (id int PRIMARY KEY)"));
    let mut consumer = Consumer::start(&db);
    let mut running = consumer.tail().capturing();
    let mut session = db.session();
    let (before, inside) = (insert_range(1, 2000), insert_range(2001, 4000));
    session
        .batch_execute(&format!("BEGIN; {before}; SAVEPOINT a; ALTER TABLE items ADD ghost int; {inside}"))
        .unwrap();
    db.run("INSERT INTO ticks VALUES (1)");
    running.wait_for_op(1, "insert", "ticks");
    session.batch_execute(&format!("ROLLBACK TO a; {}; COMMIT", insert_range(4001, 6000))).unwrap();
    running.wait_for_op(4000, "insert", "items");

    let output = running.stop().succeeded();
    assert!(!output.stdout().contains("ghost"));
    consumer.replay.feed(&output);
    consumer.assert_has(&["items"]);
}

#[test]
fn a_streamed_transaction_that_is_open_across_runs_arrives_once() {
    let db = Database::dedicated(&[STREAM_EARLY]);
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    let mut session = db.session();
    session.batch_execute(&format!("BEGIN; {}", insert_range(1, 3000))).unwrap();
    db.run("INSERT INTO items VALUES (0)");
    assert_eq!(ids(&consumer.catch_up().events), [0]);

    session.batch_execute(&format!("{}; COMMIT", insert_range(3001, 6000))).unwrap();
    assert_eq!(ids(&consumer.catch_up().events), Vec::from_iter(1..=6000));
}

#[test]
fn a_prepared_transaction_arrives_when_it_commits() {
    let db = Database::dedicated(&[STREAM_EARLY]);
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    db.run(&format!("BEGIN; {}; PREPARE TRANSACTION 'kept'", insert_range(1, 2000)));
    db.run("BEGIN; INSERT INTO items VALUES (5000); PREPARE TRANSACTION 'undone'");
    db.run("INSERT INTO items VALUES (0)");
    assert_eq!(ids(&consumer.catch_up().events), [0]);

    db.run("ROLLBACK PREPARED 'undone'");
    db.run("COMMIT PREPARED 'kept'");
    assert_eq!(ids(&consumer.catch_up().events), Vec::from_iter(1..=2000));
}

#[test]
fn one_truncate_of_several_tables_names_each() {
    let db = Database::shared();
    db.run(&format!("{ITEMS}; CREATE TABLE parts (id int PRIMARY KEY, item int REFERENCES items)"));
    let mut consumer = Consumer::start(&db);
    db.run("INSERT INTO items VALUES (1); INSERT INTO parts VALUES (1, 1)");
    db.run("TRUNCATE items CASCADE; INSERT INTO items VALUES (2)");

    let events = consumer.catch_up().events;
    assert_eq!(on_table(&events, "truncate", "items").len(), 1);
    assert_eq!(on_table(&events, "truncate", "parts").len(), 1);
    consumer.assert_has(&["items", "parts"]);
}

#[test]
fn messages_of_other_programs_are_no_events() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    db.run(
        "SELECT pg_logical_emit_message(true, 'other', 'a'), pg_logical_emit_message(false, 'other', 'b')",
    );
    db.run("INSERT INTO items VALUES (1)");

    let events = consumer.catch_up().events;
    assert_eq!(ids(&events), [1]);
    assert_eq!(with_op(&events, "begin").len(), 1);
}

#[test]
fn a_run_that_is_killed_inside_a_transaction_is_taken_up_with_no_gap() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    db.run(&insert_range(1, 50_000));
    for _ in 0..2 {
        let mut running = consumer.tail().start();
        running.wait_for_stderr("rowcast: capturing");
        db.run("UPDATE items SET note = note || '!' WHERE id <= 20000");
        running.wait_for_events("some rows", 100, |event| event["table"] == "items");
        consumer.replay.feed(&running.kill());
    }
    consumer.catch_up();
    consumer.assert_has(&["items"]);
    assert_eq!(changes(&consumer.catch_up().events).len(), 0, "a clean end repeats nothing");
}
