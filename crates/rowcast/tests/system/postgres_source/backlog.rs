//! A backlog is read through SQL calls, and gives just what streaming would.

use std::time::Duration;

use rowcast_testkit::{Database, Proxy, SUPERUSER};
use serde_json::Value;

use super::harness::{
    Consumer, STREAM_EARLY, TOASTED, current_lsn, wait_for_confirmation, wait_for_idle_slots,
};
use crate::support::events::with_op;
use crate::support::process::Output;
use crate::support::replay::Replay;
use crate::support::wait::wait_until;

const ITEMS: &str = "CREATE TABLE items (id serial PRIMARY KEY, note text)";
const ADD_ONE: &str = "INSERT INTO items DEFAULT VALUES";
const IS_STREAMING: &str = "count(*) = 1 FROM pg_stat_replication WHERE state IN ('catchup', 'streaming')";

fn database(settings: &[&str]) -> Database {
    let db = Database::dedicated(&[settings, &["log_statement = all"]].concat());
    db.run(ITEMS);
    db
}

fn add(rows: u32) -> String {
    format!("INSERT INTO items (note) SELECT repeat(md5(i::text), 10) FROM generate_series(1, {rows}) i")
}

fn add_in_hundreds(db: &Database, rows: u32) {
    db.run(&format!("DO $$ BEGIN FOR n IN 1 .. {} LOOP {}; COMMIT; END LOOP; END $$", rows / 100, add(100)));
}

/// Each takes the WAL on to the next multiple of 16 MB.
fn skip_segments(db: &Database, count: usize) {
    (0..count).for_each(|_| {
        db.run_as(SUPERUSER, "SELECT pg_logical_emit_message(false, 'skip', ''); SELECT pg_switch_wal()")
    });
}

fn calls(db: &Database) -> usize {
    let log = db.server.log();
    log.split("LOG:  statement:").filter(|statement| statement.contains("COPY (SELECT lsn, data")).count()
}

/// Each log has positions of its own.
fn without_positions(output: Output) -> Vec<Value> {
    let mut events = output.events;
    events.iter_mut().for_each(|event| event["position"] = Value::Null);
    events
}

#[test]
fn a_call_gives_the_events_that_streaming_does() {
    let db = database(&[STREAM_EARLY]);
    let mut peeking = Consumer::start(&db);
    let mut streaming = Consumer::start(&db);
    streaming.url += "?options=-c%20temp_file_limit%3D0";
    let (mut slow, large) = (db.session(), add(1000));
    slow.batch_execute(&format!("BEGIN; {large}")).unwrap();
    db.run(&format!("INSERT INTO items (note) VALUES ({TOASTED}), ('é''\n'), (NULL)"));
    db.run(&format!("BEGIN; {large}; ROLLBACK"));
    db.run(&format!("BEGIN; {large}; SAVEPOINT a; {large}; ROLLBACK TO a; {ADD_ONE}; COMMIT"));
    slow.batch_execute(&format!("{large}; COMMIT")).unwrap();
    db.run(&format!(
        "{large}; ALTER TABLE items ADD at timestamptz; UPDATE items SET at = now() WHERE id % 7 = 0"
    ));
    db.run("CREATE TABLE other (id int PRIMARY KEY, raw bytea); INSERT INTO other VALUES (1, '\\xff00')");
    db.run("TRUNCATE other; INSERT INTO other VALUES (2, '\\xffff'); DELETE FROM items WHERE id % 5 = 0");
    skip_segments(&db, 2);

    let streamed = without_positions(streaming.catch_up());
    assert_eq!(calls(&db), 0);
    let peeked = without_positions(peeking.catch_up());
    assert_eq!(calls(&db), 1);
    assert_eq!(peeked.len(), streamed.len());
    peeked.iter().zip(&streamed).for_each(|(peeked, streamed)| assert_eq!(peeked, streamed));
    peeking.assert_has(&["items", "other"]);
}

#[test]
fn calls_follow_each_other_and_then_streaming_takes_over() {
    let db = database(&[]);
    let mut consumer = Consumer::start(&db);
    add_in_hundreds(&db, 10_000);
    skip_segments(&db, 15);
    // The first call ends inside one, and the last inside the other.
    let (mut first, mut last) = (db.session(), db.session());
    db.run("CHECKPOINT");
    first.batch_execute(&format!("BEGIN; {ADD_ONE}")).unwrap();
    skip_segments(&db, 4);
    first.batch_execute(&format!("{ADD_ONE}; COMMIT")).unwrap();
    last.batch_execute(&format!("BEGIN; {ADD_ONE}")).unwrap();
    db.run(ADD_ONE);

    let mut running = consumer.tail().start();
    wait_until("it streams", || db.is_true(IS_STREAMING));
    last.batch_execute("COMMIT").unwrap();
    running.wait_for_op(10_004, "insert", "items");
    let output = running.stop().succeeded();
    assert_eq!((calls(&db), with_op(&output.events, "insert").len()), (2, 10_004));
    consumer.replay.feed(&output);
    consumer.assert_has(&["items"]);
}

#[test]
fn a_run_that_ends_with_its_call_confirms_it_and_keeps_little_wal() {
    for segments in [2, 6] {
        let db = database(&[]);
        let consumer = Consumer::start(&db);
        for _ in 0..segments {
            skip_segments(&db, 1);
            db.run(ADD_ONE);
            db.run("CHECKPOINT");
        }
        let lsn = current_lsn(&db);
        consumer.try_to_catch_up().succeeded();
        assert_eq!(calls(&db), 1);
        wait_for_confirmation(&db, &lsn);
        assert!(db.is_true(&format!("'{lsn}' - restart_lsn <= 64 << 20 FROM pg_replication_slots")));
    }
}

#[test]
fn a_large_transaction_that_outlasts_a_call_arrives_once() {
    let db = database(&[STREAM_EARLY]);
    let mut consumer = Consumer::start(&db);
    let mut open = db.session();
    open.batch_execute(&format!("BEGIN; {}", add(1000))).unwrap();
    db.run(ADD_ONE);
    skip_segments(&db, 2);

    let mut running = consumer.tail().start();
    wait_until("it streams", || db.is_true(IS_STREAMING));
    open.batch_execute(&format!("{}; COMMIT", add(1000))).unwrap();
    running.wait_for_op(2001, "insert", "items");
    let output = running.stop().succeeded();
    assert_eq!((calls(&db), with_op(&output.events, "insert").len()), (1, 2001));
    consumer.replay.feed(&output);
    consumer.assert_has(&["items"]);
}

#[test]
fn ddl_that_a_call_gives_and_a_savepoint_undoes_never_appears() {
    let db = database(&[STREAM_EARLY]);
    let mut consumer = Consumer::start(&db);
    let large = add(1000);
    db.run(ADD_ONE);
    db.run(&format!(
        "BEGIN; {large}; ALTER TABLE items ADD kept int; SAVEPOINT a; ALTER TABLE items ADD undone int; {large};
         ROLLBACK TO a; {large}; COMMIT"
    ));
    skip_segments(&db, 2);
    let output = consumer.catch_up();
    assert_eq!((calls(&db), with_op(&output.events, "ddl").len()), (1, 1));
    consumer.assert_has(&["items"]);
}

#[test]
fn a_kill_or_a_cut_in_the_middle_of_a_call_loses_nothing() {
    let db = database(&[]);
    let proxy = Proxy::to(db.server.port());
    let mut consumer = Consumer::start(&db);
    consumer.url = db.url_for(SUPERUSER, proxy.port());
    add_in_hundreds(&db, 20_000);
    skip_segments(&db, 2);
    // So no connection carries the whole of it.
    proxy.cut_each_after(3 << 20);
    proxy.delay(Duration::from_millis(5));

    let mut running = consumer.tail().start();
    running.wait_for_op(1, "insert", "items");
    consumer.replay.feed(&running.kill());
    wait_for_idle_slots(&db);
    consumer.catch_up();
    assert!(calls(&db) >= 2);
    consumer.assert_has(&["items"]);
}

#[test]
fn a_result_past_the_limit_of_temporary_files_is_streamed() {
    let db = database(&["work_mem = 64kB"]).with_owner_role();
    db.run_as(SUPERUSER, &format!("ALTER TABLE items OWNER TO {}", db.role));
    let mut consumer = Consumer::start(&db);
    let mut catch_up = |rows| {
        add_in_hundreds(&db, rows);
        skip_segments(&db, 2);
        // It lets the slot's restart point move here, or the next call would not be worth making.
        db.run_as(SUPERUSER, "CHECKPOINT");
        assert_eq!(with_op(&consumer.catch_up().events, "insert").len(), rows as usize);
        (calls(&db), db.server.log().contains("temporary file size exceeds"))
    };
    assert_eq!(catch_up(100), (0, false), "this role cannot set a limit");
    db.run_as(SUPERUSER, &format!("ALTER ROLE {} SET temp_file_limit = '1MB'", db.role));
    assert_eq!(catch_up(1000), (1, false));
    assert_eq!(catch_up(5000), (2, true));
    consumer.assert_has(&["items"]);
}

#[test]
fn a_result_far_larger_than_its_wal_is_cut_short_by_our_own_limit() {
    let db = database(&["log_temp_files = 0"]);
    let consumer = Consumer::start_with(&db, Replay::strict(), &["--tables", "items"]);
    add_in_hundreds(&db, 2000);
    db.run(
        "CREATE TABLE numbers (n numeric); INSERT INTO numbers SELECT 1e100000 FROM generate_series(1, 6000)",
    );
    db.run(ADD_ONE);
    skip_segments(&db, 2);
    assert_eq!(with_op(&consumer.try_to_catch_up().succeeded().events, "insert").len(), 2001);
    assert!(db.server.log().contains("(524288kB)"), "{}", db.server.log());
}

#[test]
fn wide_rows_are_streamed() {
    let db = database(&[]);
    let mut consumer = Consumer::start(&db);
    db.run(&format!("INSERT INTO items (note) SELECT {TOASTED} FROM generate_series(1, 10)"));
    skip_segments(&db, 2);
    consumer.catch_up();
    assert_eq!(calls(&db), 0);
    consumer.assert_has(&["items"]);
}

#[test]
fn a_pause_in_the_middle_of_a_call_holds_no_snapshot() {
    let db = database(&[]);
    let mut consumer = Consumer::start_with(&db, Replay::strict(), &["--max-log-size", "1M"]);
    add_in_hundreds(&db, 60_000);
    skip_segments(&db, 1);

    let mut running = consumer.tail().start_unread();
    running.wait_for_stderr("capture pauses");
    let has_call =
        "count(*) > 0 FROM pg_stat_activity WHERE query LIKE '%peek_binary%' AND pid <> pg_backend_pid()";
    wait_until("the call has ended", || calls(&db) > 0 && !db.is_true(has_call));
    running.read_stdout();
    running.wait_for_op(60_000, "insert", "items");
    wait_for_confirmation(&db, &current_lsn(&db));
    consumer.replay.feed(&running.stop().succeeded());
    consumer.assert_has(&["items"]);
}
