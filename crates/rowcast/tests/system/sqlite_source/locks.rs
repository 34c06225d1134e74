//! Rowcast waits for the application's locks, however long they last.

use super::harness::{App, Consumer, JOURNAL_MODES, outline};

const TABLE: &str = "CREATE TABLE t(id INTEGER PRIMARY KEY)";

#[test]
fn a_start_waits_for_a_lock_and_can_be_stopped_meanwhile() {
    for mode in JOURNAL_MODES {
        let app = App::in_mode(mode, TABLE);
        app.run("BEGIN EXCLUSIVE");
        let (mut impatient, mut patient) = (app.tail().start(), app.tail().start());
        impatient.wait_for_stderr("is locked by another program");
        assert!(!impatient.stop().succeeded().stderr.contains("capturing"));
        app.run("COMMIT");
        patient.wait_for_stderr("capturing");
        app.run("INSERT INTO t VALUES (1)");
        patient.wait_for_op(1, "insert", "t");
    }
}

#[test]
fn a_long_exclusive_transaction_is_waited_out() {
    let app = App::in_mode("delete", TABLE);
    let consumer = Consumer::started(&app);
    app.run("BEGIN EXCLUSIVE; INSERT INTO t VALUES (1)");
    let mut running = consumer.tail().start();
    running.wait_for_stderr("is locked by another program");
    app.run("COMMIT");
    running.wait_for_op(1, "insert", "t");
    assert_eq!(outline(&running.stop().succeeded()), ["insert 1"]);
}

#[test]
fn a_long_read_by_the_application_does_not_hold_changes_back() {
    let app = App::in_mode("delete", TABLE);
    let mut consumer = Consumer::started(&app);
    app.run("INSERT INTO t VALUES (1); BEGIN");
    assert_eq!(app.number("SELECT count(*) FROM t"), 1);
    assert_eq!(consumer.follow(), ["insert 1"]);
}

#[test]
fn the_application_can_turn_wal_on_under_a_running_capture() {
    let app = App::in_mode("delete", TABLE);
    let mut running = app.tail().capturing();
    crate::support::wait::wait_until("WAL is on", || {
        app.connection.pragma_update(None, "journal_mode", "wal").is_ok()
    });
    for id in 1..=3 {
        app.run(&format!("INSERT INTO t VALUES ({id})"));
        running.wait_for_op(id, "insert", "t");
    }
    assert_eq!(outline(&running.stop().succeeded()).len(), 3);
}
