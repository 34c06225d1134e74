//! Runs that end or stall at awkward moments.

use std::time::Duration;

use rowcast_testkit::Database;

use super::harness::{Consumer, tail};
use crate::support::events::on_table;
use crate::support::process::rowcast;
use crate::support::replay::Replay;
use crate::support::wait::wait_until;

#[test]
fn a_reader_without_state_that_fails_leaves_no_publication() {
    let db = Database::shared().with_owner_role();
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let running = tail(&db).capturing();
    db.run("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = current_database()");

    running.finish().failed_with("no state", "--snapshot");
    assert_eq!(db.value("SELECT count(*) FROM pg_publication"), "0");
}

#[test]
fn a_reader_without_state_that_is_stopped_before_it_starts_leaves_no_publication() {
    let db = Database::dedicated(&[]).with_owner_role();
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let mut writer = db.session();
    writer.batch_execute("BEGIN; INSERT INTO t VALUES (1)").unwrap();
    let running = tail(&db).start();
    wait_until("the slot is being made", || !db.slots().is_empty());

    running.stop().succeeded();
    assert_eq!(db.value("SELECT count(*) FROM pg_publication"), "0");
}

#[test]
fn time_in_which_rowcast_did_not_listen_is_not_taken_for_silence() {
    let db = Database::dedicated(&[]);
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let mut running = rowcast(["tail", &format!("{}?answer_timeout=2", db.url())]).capturing();
    running.freeze_for(Duration::from_secs(4));
    let thawed = db.value("SELECT clock_timestamp()");
    let has_spoken = format!(
        "coalesce(max(reply_time) > '{thawed}'::timestamptz + '0.5 s', true) FROM pg_stat_replication"
    );
    wait_until("Rowcast has read from the quiet connection", || db.is_true(&has_spoken));
    db.run("INSERT INTO t VALUES (1)");

    running.wait_for_op(1, "insert", "t");
    running.stop().succeeded();
}

#[test]
fn catching_up_includes_a_snapshot_that_is_found_due_during_another() {
    let db = Database::shared().with_owner_role();
    db.run("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1)");
    let mut consumer = Consumer::start_with(&db, Replay::lenient(), &["--tables", "a,b"]);
    db.run("CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1)");
    consumer.args.push("--snapshot".into());

    let output = consumer.catch_up();
    assert_eq!(on_table(&output.events, "snapshot_end", "b").len(), 1);
    consumer.assert_has(&["a", "b"]);
}

#[test]
fn a_snapshot_follows_an_old_backlog_beside_a_busy_database() {
    let db = Database::dedicated(&[]);
    let other_db = Database::create(&db.server, "");
    let mut neighbour = other_db.session();
    neighbour.batch_execute("CREATE TABLE noise (n int)").unwrap();
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let mut consumer = Consumer::start_with(&db, Replay::lenient(), &[]);
    db.run("INSERT INTO t VALUES (1)");
    db.run("SELECT pg_sleep(1.1)");
    consumer.args.push("--snapshot".into());

    let mut running = consumer.tail().start();
    running.wait_for("the snapshot ends", |output| {
        neighbour.batch_execute("INSERT INTO noise VALUES (1)").unwrap();
        !on_table(&output.events, "snapshot_end", "t").is_empty()
    });
    consumer.replay.feed(&running.stop().succeeded());
    consumer.assert_has(&["t"]);
}
