//! Partitions are delivered as their root, and inheriting tables as themselves.

use rowcast_testkit::Database;
use serde_json::json;

use super::harness::{Consumer, TOASTED, snapshot};
use crate::support::events::{changes, on_table, pluck, with_op};
use crate::support::replay::Replay;

/// `high` orders its columns differently, and `mid` is partitioned again.
const READINGS: &str = "
    CREATE TABLE readings (id int PRIMARY KEY, n int, note text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF readings FOR VALUES FROM (0) TO (100);
    CREATE TABLE mid PARTITION OF readings FOR VALUES FROM (100) TO (200) PARTITION BY HASH (id);
    CREATE TABLE mid_all PARTITION OF mid FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE TABLE high (note text, gone int, n int, id int NOT NULL); ALTER TABLE high DROP gone;
    ALTER TABLE readings ATTACH PARTITION high FOR VALUES FROM (200) TO (300)";

const FILL: &str = "INSERT INTO readings VALUES (1, 10, 'a'), (101, 20, 'b'), (201, 30, 'c')";

#[track_caller]
fn assert_root_follows(statements: &[&str]) {
    for db in [Database::shared(), Database::shared().with_owner_role()] {
        db.run(READINGS);
        let mut consumer = Consumer::start_with(&db, Replay::awaiting_snapshots(), &[]);
        db.run(FILL);
        consumer.catch_up();
        statements.iter().for_each(|statement| db.run(statement));
        consumer.catch_up();
        consumer.assert_has(&["readings"]);

        db.run("UPDATE readings SET n = n + 1");
        consumer.catch_up();
        consumer.assert_has(&["readings"]);
    }
}

#[test]
fn rows_of_all_partitions_come_as_the_root_by_log_and_by_snapshot() {
    for db in [Database::shared(), Database::shared().with_owner_role()] {
        db.run(READINGS);
        let mut consumer = Consumer::start(&db);
        db.run(FILL);
        db.run("UPDATE high SET n = 31; INSERT INTO mid_all VALUES (102, 21, 'd'); DELETE FROM low");

        let events = consumer.catch_up().events;
        assert_eq!(pluck(&changes(&events), "table"), json!(vec!["readings"; 6]));
        consumer.assert_has(&["readings"]);

        let output = snapshot(&db);
        assert_eq!(pluck(&with_op(&output.events, "snapshot_begin"), "table"), json!(["readings"]));
        Replay::strict().feed(&output).assert_table(
            "public",
            "readings",
            &consumer.replay.rows("public", "readings"),
        );
    }
}

#[test]
fn a_row_that_moves_between_partitions_keeps_its_toast_value() {
    assert_root_follows(&[
        &format!("UPDATE readings SET note = {TOASTED} WHERE id = 1"),
        "UPDATE readings SET id = 250 WHERE id = 1",
    ]);
}

#[test]
fn a_new_partition_is_followed() {
    assert_root_follows(&[
        "CREATE TABLE rest PARTITION OF readings DEFAULT; INSERT INTO readings VALUES (500, 1, 'z')",
        "UPDATE readings SET note = 'y' WHERE id = 500",
    ]);
}

#[test]
fn an_attached_partition_brings_its_rows() {
    assert_root_follows(&[
        "CREATE TABLE late (n int, note text, id int NOT NULL); INSERT INTO late VALUES (1, 'z', 500)",
        "ALTER TABLE readings ATTACH PARTITION late DEFAULT",
    ]);
}

#[test]
fn a_detached_partition_takes_its_rows_away() {
    assert_root_follows(&["ALTER TABLE readings DETACH PARTITION low", "UPDATE low SET n = 0"]);
}

#[test]
fn a_partition_can_be_detached_concurrently() {
    assert_root_follows(&["ALTER TABLE readings DETACH PARTITION low CONCURRENTLY"]);
}

#[test]
fn a_dropped_partition_takes_its_rows_away() {
    assert_root_follows(&["DROP TABLE mid"]);
}

#[test]
fn truncating_a_partition_empties_only_that_part() {
    assert_root_follows(&["TRUNCATE high"]);
}

#[test]
fn truncating_the_root_empties_it() {
    assert_root_follows(&["TRUNCATE readings; INSERT INTO readings VALUES (2, 2, 'z')"]);
}

#[test]
fn partitions_without_identity_stay_writable() {
    for db in [Database::shared(), Database::shared().with_owner_role()] {
        db.run(
            "CREATE TABLE logs (id int, n int) PARTITION BY RANGE (id); ALTER TABLE logs REPLICA IDENTITY FULL;
             CREATE TABLE keyed PARTITION OF logs (PRIMARY KEY (id)) FOR VALUES FROM (0) TO (10);
             CREATE TABLE bare PARTITION OF logs DEFAULT",
        );
        let mut consumer = Consumer::start_with(&db, Replay::lenient(), &[]);
        db.run("INSERT INTO logs VALUES (1, 1), (11, 1); UPDATE logs SET n = 2; DELETE FROM logs");

        let events = consumer.catch_up().events;
        assert_eq!(on_table(&events, "insert", "logs").len(), 2);
        assert!(on_table(&events, "schema", "logs")[0]["inserts_only"].is_string());
    }
}

#[test]
fn a_parent_has_none_of_the_rows_of_its_heirs() {
    for db in [Database::shared(), Database::shared().with_owner_role()] {
        db.run(
            "CREATE TABLE cities (id int PRIMARY KEY, n int);
             CREATE TABLE capitals (country text, PRIMARY KEY (id)) INHERITS (cities);
             CREATE TABLE villages () INHERITS (cities);
             INSERT INTO cities VALUES (1, 0); INSERT INTO capitals VALUES (2, 0, 'fr');
             INSERT INTO villages VALUES (3, 0)",
        );
        let mut consumer = Consumer::start_with(&db, Replay::strict(), &["--snapshot"]);
        db.run("UPDATE cities SET n = 1");
        consumer.catch_up();
        consumer.replay.assert_table("public", "cities", &[json!({"id": 1, "n": 1})]);
        consumer.assert_has(&["capitals"]);
    }
}
