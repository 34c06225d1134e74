//! Snapshots in pieces.

use std::sync::atomic::{AtomicBool, Ordering};

use rowcast_testkit::MysqlDatabase;

use super::harness::{Consumer, assert_rebuilt, numbers, snapshot, snapshotted};
use crate::support::events::{on_table, with_op};
use crate::support::replay::Replay;

#[test]
fn every_kind_of_key_is_paged_with_no_row_missed_or_doubled() {
    let db = MysqlDatabase::shared();
    let keys = [
        (
            "k varchar(20) COLLATE utf8mb4_general_ci",
            "concat(elt(i % 4 + 1, 'a', 'B', 'é', '''\\\\'), i, ' ')",
            "k",
        ),
        ("k varchar(20) CHARACTER SET cp1251", "concat(elt(i % 3 + 1, 'я', 'Б', 'z'), i)", "k"),
        ("k char(9) CHARACTER SET ucs2", "concat('ü', i)", "k"),
        ("k binary(5)", "unhex(hex(i * 251))", "k"),
        ("k bigint unsigned", "18446744073709551615 - cast(i AS unsigned)", "k"),
        ("k decimal(30,20)", "1 + i * 0.00000000000000000001", "k"),
        ("k time(2)", "sec_to_time(i * 0.25 - 4)", "k"),
        ("k timestamp(6)", "from_unixtime(1e9) + INTERVAL i MICROSECOND", "k"),
        ("k year", "if(i % 2, 0, 2000)", "k, n"),
        ("k enum('z', 'a')", "i % 2 + 1", "k, n"),
        ("k float", "i / 7", "k"),
        ("k text", "concat(i, 'long')", "k(3)"),
        ("k int", "i % 3", "k DESC, n"),
    ];
    let own = [
        ("k uuid", "uuid()", "k"),
        ("k uuid", "md5(i)", "k"),
        ("k inet6", "concat(hex(i * 999), '::')", "k"),
    ];
    let keys = [&keys[..], if db.server.is_mariadb() { &own } else { &[] }].concat();
    for (number, (column, value, key)) in keys.iter().enumerate() {
        let value = value.replace("md5(i)", "insert(insert(md5(i), 13, 1, '4'), 17, 1, 'a')");
        db.run(&format!(
            "CREATE TABLE t{number} (n int, {column}, PRIMARY KEY ({key})); INSERT INTO t{number} SELECT i, {value} FROM {}",
            numbers(30)
        ));
    }
    let output = snapshot(&db, &["--snapshot-rows", "4"]);
    assert_eq!(with_op(&output.events, "read").len(), keys.len() * 30);
    assert_rebuilt(&db, Replay::strict().feed(&output));
}

/// Rows move between keys and are doubled on purpose, while the snapshot is killed again and again.
pub fn snapshots_under_writes_end_equal(db: &MysqlDatabase) {
    db.run(&format!(
        "CREATE TABLE keyed (id int PRIMARY KEY, n int); CREATE TABLE keyless (id int, n int);
         CREATE TABLE plain (id int PRIMARY KEY, n int) ENGINE = MyISAM; INSERT INTO keyed SELECT i, 0 FROM {};
         INSERT INTO keyless SELECT id % 50, 0 FROM keyed WHERE id < 200; INSERT INTO plain SELECT * FROM keyed WHERE id < 100",
        numbers(600)
    ));
    let mut consumer =
        Consumer::new(db, Replay::awaiting_snapshots(), &["--snapshot", "--snapshot-rows", "10"]);
    // With this the table is never quiet.
    let mut open = db.session();
    open.run("INSERT INTO keyed VALUES (4000, 0); BEGIN; INSERT INTO keyed VALUES (5000, 0)");
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut session, mut rng) = (db.session(), fastrand::Rng::with_seed(4));
            session.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED");
            for _ in (0..20_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let (a, b) = (rng.u32(..700), rng.u32(..700));
                session.run(&format!(
                    "BEGIN; UPDATE keyed SET n = n + 1 WHERE id BETWEEN {a} AND {a} + 20; UPDATE IGNORE keyed SET id = {a} WHERE id = {b};
                     INSERT INTO keyless VALUES ({a} % 50, 0); DELETE FROM keyless WHERE id = {b} % 50 LIMIT 1; COMMIT;
                     REPLACE INTO plain VALUES ({a} % 120, {b}); DO sleep(0.002)"
                ));
            }
        });
        for _ in 0..2 {
            let mut running = consumer.tail().capturing();
            running.wait_for_events("some rows", 60, |event| {
                ["read", "update"].iter().any(|op| event["op"] == *op)
            });
            consumer.replay.feed(&running.kill());
        }
        consumer.catch_up();
        is_done.store(true, Ordering::Relaxed);
    });
    open.run("COMMIT");
    consumer.follow_without_snapshot("DO 0");
}

#[test]
fn a_snapshot_under_writes_and_kills_ends_equal() {
    snapshots_under_writes_end_equal(&MysqlDatabase::shared());
}

#[test]
fn an_open_transaction_neither_stops_a_snapshot_nor_is_in_it() {
    let db = MysqlDatabase::shared();
    db.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let mut open = db.session();
    open.run("BEGIN; INSERT INTO t VALUES (2)");
    let mut consumer = Consumer::new(&db, Replay::strict(), &["--snapshot"]);
    assert_eq!(on_table(&consumer.catch_up().events, "read", "t").len(), 1);
    open.run("COMMIT");
    consumer.follow_without_snapshot("DO 0");
}

#[test]
fn a_filter_reaches_other_databases_and_a_table_that_enters_it_gets_a_snapshot() {
    let (db, other) = (MysqlDatabase::shared(), MysqlDatabase::shared());
    let tables = "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b LIKE a; CREATE TABLE `REPL$X` LIKE a";
    [&db, &other].iter().for_each(|db| db.run(tables));
    let mut consumer = Consumer::start_with(&db, Replay::awaiting_snapshots(), &["--exclude-tables", "b"]);
    let rows = "INSERT INTO a VALUES (1); INSERT INTO b VALUES (1); INSERT INTO `REPL$X` VALUES (1)";
    [&db, &other].iter().for_each(|db| db.run(rows));
    assert_eq!(with_op(&consumer.catch_up().events, "insert").len(), 1);

    consumer.args = vec!["--tables".into(), format!("a,b,{}.b", other.name)];
    let output = consumer.catch_up();
    assert_eq!(snapshotted(&output), ["b", "b"]);
    assert_eq!(consumer.replay.rows(&other.name, "b").len(), 1);
}
