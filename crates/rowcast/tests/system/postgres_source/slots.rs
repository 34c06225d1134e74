//! The slot holds what Rowcast has not logged and no more, and a slot that cannot be trusted is an error.

use rowcast_testkit::Database;

use super::harness::{Consumer, current_lsn, tail, wait_for_confirmation, wait_for_idle_slots};
use crate::support::events::{changes, with_op};
use crate::support::replay::Replay;
use crate::support::wait::wait_until;

const ITEMS: &str = "CREATE TABLE items (id serial PRIMARY KEY, note text)";
const ADD_ONE: &str = "INSERT INTO items DEFAULT VALUES";
/// Far more than a pipe holds.
const ADD_MANY: &str = "INSERT INTO items (note) SELECT md5(i::text) FROM generate_series(1, 20000) i";

fn drop_slot(db: &Database) -> String {
    wait_for_idle_slots(db);
    let slot = db.slots().remove(0);
    db.run(&format!("SELECT pg_drop_replication_slot('{slot}')"));
    slot
}

/// The consumer must refuse to go on, every time, and a fresh start must bring all rows.
#[track_caller]
fn assert_gap(db: &Database, consumer: &Consumer, cause: &str) {
    for _ in 0..2 {
        let output = consumer.try_to_catch_up().failed_with(cause, "--snapshot");
        assert_eq!(changes(&output.events).len(), 0);
    }
    Consumer::start_with(db, Replay::strict(), &["--snapshot"]).assert_has(&["items"]);
}

#[test]
fn the_first_start_works_amid_writes() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::new(&db, Replay::strict(), &["--snapshot"]);
    let mut running = consumer.tail().start();
    std::thread::scope(|scope| {
        let start = scope.spawn(|| running.wait_for_op(20, "insert", "items"));
        let mut session = db.session();
        while !start.is_finished() {
            session.batch_execute(ADD_ONE).unwrap();
        }
    });
    consumer.replay.feed(&running.stop().succeeded());
    consumer.catch_up();
    consumer.assert_has(&["items"]);
}

#[test]
fn an_idle_database_holds_no_wal_of_a_busy_one() {
    let (idle, busy) = (Database::shared(), Database::shared());
    idle.run(ITEMS);
    let consumer = Consumer::new(&idle, Replay::strict(), &[]);
    let running = consumer.tail().capturing();
    busy.run(&format!("{ITEMS}; {ADD_MANY}"));
    let lsn = current_lsn(&busy);

    wait_for_confirmation(&idle, &lsn);
    let released =
        format!("restart_lsn >= '{lsn}' FROM pg_replication_slots WHERE database = current_database()");
    wait_until("the WAL is released", || {
        // A slot can restart only at the kind of record that a checkpoint writes.
        busy.run(&format!("{ADD_ONE}; CHECKPOINT"));
        idle.is_true(&released)
    });
    assert_eq!(changes(&running.stop().succeeded().events).len(), 0);
}

#[test]
fn what_is_confirmed_to_the_server_survives_a_kill() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    let running = consumer.tail().start_unread();
    db.run(ADD_MANY);
    db.run(ADD_ONE);
    wait_for_confirmation(&db, &current_lsn(&db));
    consumer.replay.feed(&running.kill());
    consumer.catch_up();
    consumer.assert_has(&["items"]);
}

#[test]
fn a_stdout_that_blocks_does_not_cost_the_connection() {
    let db = Database::dedicated(&["wal_sender_timeout = 3s"]);
    db.run(ITEMS);
    // With no state, a lost connection would end the run. The small log makes capture itself wait.
    let mut running = tail(&db).args(["--max-log-size", "1M"]).start_unread();
    running.wait_for_stderr("rowcast: capturing");
    (0..3).for_each(|_| db.run(ADD_MANY));
    let blocked_at = db.value("SELECT now()");
    let answered =
        format!("bool_or(reply_time > '{blocked_at}'::timestamptz + '4s') FROM pg_stat_replication");
    running.wait_for("an answer after the server's timeout", |_| db.is_true(&answered));

    running.read_stdout();
    running.wait_for_op(60_000, "insert", "items");
    running.stop().succeeded();
}

#[test]
fn the_server_can_shut_down_while_stdout_blocks() {
    let db = Database::dedicated(&["wal_sender_timeout = 0"]);
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    let mut running = consumer.tail().start_unread();
    running.wait_for_stderr("rowcast: capturing");
    db.run(ADD_MANY);
    db.server.restart();
    db.run(ADD_ONE);

    running.read_stdout();
    running.wait_for_op(20_001, "insert", "items");
    consumer.replay.feed(&running.stop().succeeded());
    consumer.assert_has(&["items"]);
}

#[test]
fn what_a_crashed_server_sends_again_is_not_delivered_again() {
    let db = Database::dedicated(&[]);
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    db.run(ADD_ONE);
    consumer.catch_up();
    db.server.crash();
    db.server.start_again();
    db.run(ADD_ONE);

    assert_eq!(with_op(&consumer.catch_up().events, "insert").len(), 1);
    consumer.assert_has(&["items"]);
}

#[test]
fn a_dropped_slot_is_a_gap() {
    let db = Database::shared();
    db.run(ITEMS);
    let consumer = Consumer::start(&db);
    db.run(ADD_ONE);
    let slot = drop_slot(&db);
    assert_gap(&db, &consumer, &slot);
}

#[test]
fn a_slot_that_was_made_anew_is_a_gap() {
    let db = Database::shared();
    db.run(ITEMS);
    let consumer = Consumer::start(&db);
    db.run(ADD_ONE);
    let slot = drop_slot(&db);
    db.run(&format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"));
    db.run(ADD_ONE);
    assert_gap(&db, &consumer, &slot);
}

#[test]
fn a_slot_that_someone_else_advanced_is_a_gap() {
    let db = Database::shared();
    db.run(ITEMS);
    let consumer = Consumer::start(&db);
    db.run(ADD_ONE);
    wait_for_idle_slots(&db);
    let slot = db.slots().remove(0);
    db.run(&format!("SELECT pg_replication_slot_advance('{slot}', pg_current_wal_lsn())"));
    assert_gap(&db, &consumer, &slot);
}

#[test]
fn a_slot_that_the_server_invalidated_is_a_gap() {
    let db = Database::dedicated(&["max_slot_wal_keep_size = 1MB"]);
    db.run(ITEMS);
    let consumer = Consumer::start(&db);
    wait_until("the slot has lost its WAL", || {
        db.run(ADD_ONE);
        db.run("SELECT pg_switch_wal(); CHECKPOINT");
        db.is_true("wal_status = 'lost' FROM pg_replication_slots")
    });
    assert_gap(&db, &consumer, &db.slots()[0]);
}

#[test]
fn another_database_behind_the_same_state_is_a_gap() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    for other in [Database::shared(), Database::dedicated(&[])] {
        other.run(&format!("{ITEMS}; {ADD_ONE}"));
        consumer.url = other.url();
        assert_gap(&other, &consumer, "database");
    }

    consumer.url = db.url();
    db.run(ADD_ONE);
    consumer.catch_up();
    consumer.assert_has(&["items"]);
}

#[test]
fn dropped_publications_are_a_gap() {
    let db = Database::shared();
    db.run(ITEMS);
    let consumer = Consumer::start(&db);
    for publication in db.column("SELECT quote_ident(pubname) FROM pg_publication") {
        db.run(&format!("DROP PUBLICATION IF EXISTS {publication}"));
    }
    db.run(ADD_ONE);
    assert_gap(&db, &consumer, "publication");
}
