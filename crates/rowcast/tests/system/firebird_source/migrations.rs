//! The application's DDL works, and leaves no silent gap.

use serde_json::json;

use super::{Tail, change_lines, database, rows_of, snapshots};
use crate::support::events::{pluck, with_op};

const TABLE: &str =
    "CREATE TABLE t (id int PRIMARY KEY, a int, b varchar(3)); INSERT INTO t VALUES (1, 1, 'b')";

#[test]
fn columns_change_while_rowcast_is_away() {
    let db = database("UTF8", 3, TABLE);
    let tail = Tail::start(db.url(), &[]);
    for (sql, row) in [
        ("ALTER TABLE t ALTER a TO c; UPDATE t SET c = 2", json!({"id": 1, "c": 2, "b": "b"})),
        (
            "ALTER TABLE t ALTER b TYPE varchar(9); UPDATE t SET b = 'ninechars'",
            json!({"id": 1, "c": 2, "b": "ninechars"}),
        ),
        ("ALTER TABLE t DROP b; ALTER TABLE t ADD b varchar(9)", json!({"id": 1, "c": 2, "b": null})),
        ("ALTER TABLE t ADD d int; UPDATE t SET d = 4", json!({"id": 1, "c": 2, "b": null, "d": 4})),
    ] {
        db.run(sql);
        assert_eq!(rows_of(&tail.catch_up(), "read", "t"), json!([row]), "{sql}");
    }
    // It may be refused, but must not wait for itself.
    let _ = db
        .session()
        .try_rows("BEGIN READ COMMITTED; ALTER TABLE t ADD x int; ALTER TABLE t ALTER d TO y; ROLLBACK");
    tail.catch_up();
    db.run("ALTER TABLE t ALTER c SET NOT NULL; ALTER TABLE t ADD CONSTRAINT u UNIQUE (c); ALTER TABLE t DROP CONSTRAINT u");
    db.run("CREATE INDEX by_d ON t (d); ALTER TABLE t ADD e COMPUTED BY (c + 1); DELETE FROM t");
    let output = tail.catch_up();
    assert_eq!(
        (snapshots(&output), change_lines(&output)),
        (vec![], vec![r#"delete t {"id":1} null"#.into()])
    );
}

#[test]
fn tables_and_triggers_come_and_go_while_rowcast_runs() {
    let db = database("UTF8", 3, TABLE);
    let tail = Tail::new(db.url(), &[]);
    let mut running = tail.command().capturing();
    db.run("CREATE TABLE fresh (id int); INSERT INTO fresh VALUES (1)");
    running.wait_for_op(1, "read", "fresh");
    db.run("RECREATE TABLE fresh (name varchar(3)); INSERT INTO fresh VALUES ('new')");
    running.wait_for_op(2, "read", "fresh");

    // As a script for a bulk load does.
    let trigger = db.value("SELECT RDB$TRIGGER_NAME FROM RDB$TRIGGERS WHERE RDB$RELATION_NAME = 'T'");
    db.run(&format!("ALTER TRIGGER {trigger} INACTIVE; UPDATE t SET a = 7; ALTER TRIGGER {trigger} ACTIVE"));
    running.wait_for_op(1, "snapshot_end", "t");
    let output = running.stop().succeeded();
    assert_eq!(rows_of(&output, "read", "t")[0]["a"], 7);
    assert_eq!(
        pluck(&with_op(&output.events, "ddl"), "command"),
        json!(["CREATE TABLE", "DROP TABLE", "CREATE TABLE"])
    );
}

#[test]
fn a_restored_database_goes_on_only_if_nothing_is_missing() {
    let db = database("UTF8", 3, TABLE);
    let mut tail = Tail::start(db.url(), &[]);
    let old = db.restored();
    db.run("UPDATE t SET a = 2");
    tail.catch_up();
    let current = db.restored();

    // Another reader takes the old copy past our place.
    let other = Tail::start(old.url(), &[]);
    old.run("UPDATE t SET a = 3");
    other.catch_up();
    tail.url = old.url();
    tail.try_catch_up().failed_with("restored from a backup", "--snapshot");

    tail.url = current.url();
    current.run("UPDATE t SET a = 4");
    let output = tail.catch_up();
    assert_eq!(
        (&rows_of(&output, "update", "t")[0]["a"], with_op(&output.events, "ddl").len()),
        (&json!(4), 0)
    );
}
