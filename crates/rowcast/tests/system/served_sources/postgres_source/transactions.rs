//! Transactions that are open while streams are managed, and renames.

use rowcast_testkit::Database;

use crate::postgres_source::harness::STREAM_EARLY;
use crate::served_sources::reader::{Reader, current_scn, serve};
use crate::served_sources::scenarios::Engine;
use crate::support::events::{on_table, text, with_op};
use crate::support::wait::wait_until;

#[test]
fn test_finds_a_ddl_transaction_around_the_start_point_and_no_other() {
    let db = Database::dedicated(&[]);
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let served = serve(&db.url(), "");
    let mut run = db.connect();
    let test = |reader: &Reader| reader.statement("TEST", &current_scn(&served).to_string());

    run("BEGIN; ALTER TABLE t ADD COLUMN a int");
    let mut inside = Reader::start(&served, "inside");
    run("INSERT INTO t VALUES (1); COMMIT");
    let error = served.sql_error(&test(&inside));
    let events = inside.catch_up();
    assert!(error.contains(text(with_op(&events, "begin")[0], "xid")), "{error}");
    assert_eq!((with_op(&events, "ddl").len(), with_op(&events, "insert").len()), (1, 1));

    // Its first record starts exactly at the start point.
    let before = Reader::start(&served, "before");
    run("BEGIN; INSERT INTO t VALUES (2); ALTER TABLE t ADD COLUMN b int; COMMIT");
    run("BEGIN; INSERT INTO t VALUES (3)");
    let without_ddl = Reader::start(&served, "without_ddl");
    run("COMMIT");
    served.sql(&test(&before));
    served.sql(&test(&without_ddl));

    // The statement itself is still running.
    run("BEGIN; LOCK TABLE t");
    let waiting = std::thread::scope(|scope| {
        scope.spawn(|| db.run("ALTER TABLE t ADD COLUMN c int"));
        wait_until("the DDL waits", || db.is_true("EXISTS (SELECT FROM pg_locks WHERE NOT granted)"));
        let reader = Reader::start(&served, "waiting");
        run("COMMIT");
        reader
    });
    served.sql_error(&test(&waiting));
}

#[test]
fn an_open_transaction_past_the_age_threshold_is_spilled() {
    let db = Database::dedicated(&[STREAM_EARLY]);
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let served = serve(&db.url(), "");
    let (mut reader, mut run) = (Reader::start(&served, "s"), db.connect());
    reader.set("TXN_AGE_SPILL_THRESHOLD", "1");
    run("BEGIN; INSERT INTO t SELECT generate_series(1, 3000)");
    // The server sends only what is flushed, and this flushes it.
    current_scn(&served);
    wait_until("it is spilled", || reader.shown("V$YSTREAM_STAT", "SPILLED_TXNS") == 1);
    run("INSERT INTO t VALUES (0); COMMIT");
    reader.catch_up();
    db.assert_copied(&reader, &["t"]);
}

#[test]
fn a_stream_that_lists_a_table_sees_it_renamed_or_moved_away() {
    let db = Database::shared();
    db.run("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); CREATE SCHEMA attic");
    let served = serve(&db.url(), "");
    let mut reader = Reader::start(&served, "s");
    reader.call("ADD_TABLES", "'a, b', NULL");
    db.run("ALTER TABLE a RENAME TO gone; ALTER TABLE b SET SCHEMA attic");
    db.run("ALTER TABLE gone ADD COLUMN n int; INSERT INTO gone VALUES (1)");
    let events = reader.catch_up();
    let statements = Vec::from_iter(with_op(&events, "ddl").into_iter().map(|ddl| text(ddl, "sql")));
    assert_eq!(statements, ["ALTER TABLE a RENAME TO gone", "ALTER TABLE b SET SCHEMA attic"]);
    assert!(on_table(&events, "insert", "gone").is_empty());
}
