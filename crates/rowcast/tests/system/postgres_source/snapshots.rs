//! Snapshots: whole, in step with the changes around them, and able to resume.

use std::collections::BTreeSet;

use rowcast_testkit::{Database, SUPERUSER};
use serde_json::Value;

use super::harness::{Consumer, TOASTED, tail};
use crate::support::events::{text, with_op};
use crate::support::replay::Replay;

const IN_SMALL_PIECES: &[&str] = &["--snapshot", "--snapshot-rows", "5"];
const ROWS: usize = 20_000;

fn fill_items(db: &Database) {
    db.run(&format!(
        "CREATE TABLE items (id int PRIMARY KEY, n int, body text);
         INSERT INTO items SELECT i, 0 FROM generate_series(1, {ROWS}) i"
    ));
}

fn count_distinct(events: &[Value], op: &str) -> usize {
    with_op(events, op).iter().map(|event| text(event, "position")).collect::<BTreeSet<_>>().len()
}

/// Does `meanwhile` soon after a snapshot of `items` has begun, kills the run, and lets another finish.
/// Returns the events of both.
#[track_caller]
fn interrupt_snapshot(db: &Database, meanwhile: impl FnOnce()) -> Vec<Value> {
    let mut consumer = Consumer::new(db, Replay::strict(), IN_SMALL_PIECES);
    let mut running = consumer.tail().start();
    running.wait_for_op(20, "read", "items");
    meanwhile();
    let first = running.kill();
    consumer.replay.feed(&first);

    // Larger pieces end it sooner.
    consumer.args = vec!["--snapshot".into()];
    let second = consumer.catch_up();
    consumer.assert_has(&["items"]);
    [first.events, second.events].concat()
}

#[test]
fn an_interrupted_snapshot_goes_on_where_it_was() {
    let db = Database::shared();
    fill_items(&db);
    let events = interrupt_snapshot(&db, || {});
    assert_eq!(count_distinct(&events, "snapshot_begin"), 1);
    assert_eq!(count_distinct(&events, "read"), ROWS);
}

#[test]
fn a_snapshot_outlives_a_crash_of_the_server() {
    let db = Database::dedicated(&[]);
    fill_items(&db);
    let events = interrupt_snapshot(&db, || {
        db.server.crash();
        db.server.start_again();
    });
    assert_eq!(count_distinct(&events, "snapshot_begin"), 1);
}

#[test]
fn rows_may_move_between_the_part_that_was_read_and_the_rest() {
    let db = Database::shared();
    fill_items(&db);
    db.run(&format!("UPDATE items SET body = {TOASTED} WHERE id IN (1, 19000, 19001)"));
    interrupt_snapshot(&db, || {
        // The log leaves out the body of a row that the snapshot has not reached, and now never will.
        db.run("UPDATE items SET id = -1 WHERE id = 19000");
        db.run("UPDATE items SET id = 30000 WHERE id = 1");
        db.run("UPDATE items SET n = 1 WHERE id IN (2, 19001); DELETE FROM items WHERE id IN (3, 19002)");
    });
}

#[test]
fn a_table_may_be_altered_while_it_is_read() {
    for change in [
        "ALTER TABLE items ADD five int DEFAULT 5",
        "ALTER TABLE items DROP n",
        "ALTER TABLE items ALTER id TYPE text",
        "ALTER TABLE items DROP CONSTRAINT items_pkey",
        "TRUNCATE items; INSERT INTO items VALUES (1), (30000)",
    ] {
        let db = Database::shared();
        fill_items(&db);
        interrupt_snapshot(&db, || db.run(change));
    }
}

#[test]
fn a_table_that_is_dropped_while_it_is_read_stops_nothing() {
    let db = Database::shared();
    fill_items(&db);
    db.run("CREATE TABLE others (id int PRIMARY KEY); INSERT INTO others VALUES (1)");
    let mut running = tail(&db).args(IN_SMALL_PIECES).args(["--until-caught-up"]).start();
    running.wait_for_op(1, "read", "items");
    db.run("DROP TABLE items");
    assert_eq!(Replay::strict().feed(&running.finish().succeeded()).rows("public", "others").len(), 1);
}

#[test]
fn a_table_without_a_key_has_no_change_doubled() {
    let db = Database::shared();
    db.run(
        "CREATE TABLE tallies (n int); ALTER TABLE tallies REPLICA IDENTITY FULL;
         INSERT INTO tallies SELECT i % 100 FROM generate_series(1, 50000) i",
    );
    let mut consumer = Consumer::new(&db, Replay::awaiting_snapshots(), IN_SMALL_PIECES);
    for last_op in ["snapshot_begin", "commit"] {
        let mut running = consumer.tail().start();
        let mut session = db.session();
        running.wait_for(last_op, |output| {
            let one_row = "ctid = (SELECT ctid FROM tallies LIMIT 1)";
            session
                .batch_execute(&format!(
                    "INSERT INTO tallies VALUES (1), (1); DELETE FROM tallies WHERE {one_row}"
                ))
                .unwrap();
            output.events.iter().any(|event| event["op"] == last_op)
        });
        consumer.replay.feed(&running.kill());
    }
    consumer.catch_up();
    consumer.assert_has(&["tallies"]);
}

#[test]
fn pieces_follow_keys_of_any_type_and_order() {
    let db = Database::shared();
    db.run(
        r"CREATE TYPE size AS ENUM ('small', 'large');
          CREATE TABLE pairs (size size, word text, PRIMARY KEY (word, size));
          INSERT INTO pairs SELECT size, word FROM unnest(enum_range(NULL::size)) size,
              unnest(ARRAY['', 'a', 'B', 'it''s', 'back\slash', E'tab\t', E'line\n', 'é']) word;
          CREATE TABLE blobs (id bytea PRIMARY KEY); INSERT INTO blobs SELECT int4send(i) FROM generate_series(-9, 9) i;
          CREATE TABLE moments (at timestamptz, id char(3), PRIMARY KEY (at, id));
          INSERT INTO moments SELECT '2026-03-01'::timestamptz + i / 2 * interval '1 day', i FROM generate_series(1, 12) i;
          CREATE TABLE lists (id int[] PRIMARY KEY); INSERT INTO lists SELECT ARRAY[i % 3, i] FROM generate_series(1, 12) i;
          CREATE DOMAIN code AS char(3); CREATE TABLE old (id code PRIMARY KEY); INSERT INTO old SELECT generate_series(100, 106);
          ALTER DOMAIN code ADD CHECK (VALUE > '200') NOT VALID;
          CREATE TABLE nothing (id int PRIMARY KEY)",
    );
    let mut consumer = Consumer::new(&db, Replay::strict(), &["--snapshot", "--snapshot-rows", "3"]);
    let events = consumer.catch_up().events;
    assert_eq!(with_op(&events, "read").len(), 16 + 19 + 12 + 12 + 7);
    assert_eq!(with_op(&events, "snapshot_end").len(), 6);
    consumer.assert_has(&["pairs", "blobs", "moments", "lists", "old"]);
}

#[test]
fn a_state_is_snapshotted_once_whenever_it_first_asks() {
    let db = Database::shared();
    db.run("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)");
    let mut consumer = Consumer::new(&db, Replay::strict(), &[]);
    assert_eq!(with_op(&consumer.catch_up().events, "read").len(), 0);
    consumer.args.push("--snapshot".into());
    assert_eq!(with_op(&consumer.catch_up().events, "read").len(), 1);
    assert_eq!(with_op(&consumer.catch_up().events, "read").len(), 0);
}

#[test]
fn a_transaction_that_is_open_during_the_snapshot_is_not_lost() {
    let db = Database::dedicated(&[]);
    db.run("CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items VALUES (1, 0), (2, 0)");
    let mut consumer = Consumer::start(&db);
    let mut session = db.session();
    session
        .batch_execute("BEGIN; UPDATE items SET n = 1 WHERE id = 1; INSERT INTO items VALUES (3, 1)")
        .unwrap();
    consumer.args.push("--snapshot".into());
    consumer.catch_up();
    consumer.assert_has(&["items"]);

    session.batch_execute("COMMIT").unwrap();
    consumer.catch_up();
    consumer.assert_has(&["items"]);
}

#[test]
fn row_level_security_stops_a_snapshot_and_never_thins_it() {
    let db = Database::shared().with_owner_role();
    db.run(
        "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2);
         ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY odd ON items USING (id = 1)",
    );
    let mut consumer = Consumer::new(&db, Replay::strict(), &["--snapshot"]);
    let refused = consumer.try_to_catch_up().failed_with("items", "BYPASSRLS");
    assert_eq!(with_op(&refused.events, "snapshot_end").len(), 0);

    db.run_as(SUPERUSER, &format!("ALTER ROLE {} BYPASSRLS", db.role));
    consumer.replay.feed(&refused);
    consumer.catch_up();
    assert_eq!(consumer.replay.rows("public", "items").len(), 2);
}

#[test]
fn the_timeouts_of_the_role_do_not_end_a_snapshot() {
    let db = Database::shared().with_owner_role();
    db.run("CREATE TABLE tallies AS SELECT generate_series(1, 100000) n");
    let name = &db.name;
    db.run(&format!(
        "ALTER DATABASE {name} SET statement_timeout = '5ms';
         ALTER DATABASE {name} SET idle_in_transaction_session_timeout = '20ms'"
    ));
    Consumer::start_with(&db, Replay::strict(), &["--snapshot"]).assert_has(&["tallies"]);
}
