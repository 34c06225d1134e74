//! The application changes its schema, whether Rowcast is running or not.

use serde_json::json;

use super::harness::{App, Consumer, snapshotted};
use crate::support::events::{on_table, pluck, text, with_op};
use crate::support::replay::Replay;

const TABLE: &str = "CREATE TABLE t(id INTEGER PRIMARY KEY, a, b); INSERT INTO t VALUES (1, 'a', 'b')";
const KEYLESS: &str = "CREATE TABLE t(id, a, b); INSERT INTO t VALUES (1, 'a', 'b')";

/// Migrates with both SQLites while Rowcast is away, and checks that capture then goes on.
#[track_caller]
fn assert_migration(schema: &str, migration: &str, expected_snapshots: &[&str]) {
    for run in [App::run, App::run_in_shell] {
        let app = App::new(schema);
        let mut consumer = Consumer::started_with(&app, Replay::awaiting_snapshots());
        run(&app, migration);
        assert_eq!(snapshotted(&consumer.catch_up()), expected_snapshots, "{migration}");
        app.tables().iter().for_each(|table| run(&app, &format!("INSERT INTO {table} DEFAULT VALUES")));
        assert_eq!(consumer.follow().len(), app.tables().len(), "{migration}");
    }
}

#[test]
fn migrations_that_change_no_value_need_no_snapshot() {
    for migration in [
        "ALTER TABLE t ADD c",
        "ALTER TABLE t DROP a",
        "CREATE UNIQUE INDEX i ON t(a)",
        "INSERT INTO t VALUES (2, 2, 2); CREATE INDEX i ON t(a); CREATE VIEW v AS SELECT 1; ANALYZE; VACUUM",
    ] {
        assert_migration(TABLE, migration, &[]);
        assert_migration(KEYLESS, migration, &[]);
    }
}

#[test]
fn migrations_that_may_change_values_bring_a_snapshot() {
    for migration in [
        "ALTER TABLE t ADD c DEFAULT 5",
        "ALTER TABLE t ADD c AS (a || b)",
        "ALTER TABLE t ADD c; UPDATE t SET c = 1",
        "ALTER TABLE t RENAME b TO c; UPDATE t SET c = 1",
        "ALTER TABLE t RENAME id TO k; UPDATE t SET k = 2",
        "ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO a",
        "ALTER TABLE t DROP a; ALTER TABLE t ADD a",
        "ALTER TABLE t RENAME b TO was; ALTER TABLE t ADD b; UPDATE t SET b = was || 1; ALTER TABLE t DROP was",
        "ALTER TABLE t DROP b; UPDATE t SET a = 1; ALTER TABLE t ADD b",
        "ALTER TABLE t DROP a; INSERT INTO t VALUES (2, 2); UPDATE t SET b = 3; DELETE FROM t WHERE id = 1",
    ] {
        assert_migration(TABLE, migration, &["t"]);
        assert_migration(KEYLESS, migration, &["t"]);
    }
}

#[test]
fn a_rebuilt_or_renamed_table_is_snapshotted_and_covered_again() {
    let rebuild =
        "BEGIN; CREATE TABLE u(id INTEGER PRIMARY KEY, a, b); INSERT INTO u SELECT id, upper(a), b FROM t;
                   DROP TABLE t; ALTER TABLE u RENAME TO t; COMMIT";
    assert_migration(TABLE, rebuild, &["t"]);
    assert_migration(TABLE, "ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (2, 2, 2)", &["u"]);
    let swap = "ALTER TABLE t RENAME TO u; CREATE TABLE t(id INTEGER PRIMARY KEY, z); UPDATE u SET a = 0";
    assert_migration(TABLE, swap, &["t", "u"]);
    assert_migration(TABLE, "DROP TRIGGER rowcast_1_update; UPDATE t SET a = 0", &["t"]);
}

#[test]
fn indexed_columns_can_be_renamed_and_dropped_under_the_guards() {
    let indexes =
        "CREATE UNIQUE INDEX i ON t(a); CREATE UNIQUE INDEX j ON t(json_extract(b, '$')) WHERE a > 0";
    for table in
        ["t(id INTEGER PRIMARY KEY, a, b)", "t(id, a, b)", "t(id PRIMARY KEY DEFAULT 9, a, b) WITHOUT ROWID"]
    {
        let schema = format!("CREATE TABLE {table}; {indexes}; INSERT INTO t VALUES (1, 1, '1')");
        for migration in [
            "ALTER TABLE t RENAME b TO c; REPLACE INTO t VALUES (2, 2, '1')",
            "DROP INDEX j; INSERT INTO t VALUES (2, 2, 'not json')",
            "DROP INDEX i; DROP INDEX j; ALTER TABLE t DROP a; ALTER TABLE t DROP b; REPLACE INTO t VALUES (2)",
        ] {
            assert_migration(&schema, migration, &["t"]);
        }
    }
}

#[test]
fn a_column_of_a_very_wide_table_can_be_dropped() {
    let columns = Vec::from_iter((0..1100).map(|number| format!("c{number}"))).join(", ");
    let schema = format!("CREATE TABLE t(id INTEGER PRIMARY KEY, {columns})");
    assert_migration(&schema, "ALTER TABLE t DROP c77; INSERT INTO t(c78) VALUES (1)", &["t"]);
}

#[test]
fn a_running_capture_reports_each_step_in_order() {
    let app = App::new(TABLE);
    let mut running = app.tail().capturing();
    app.run(
        "BEGIN IMMEDIATE; CREATE TABLE fresh(id INTEGER PRIMARY KEY); INSERT INTO fresh VALUES (1); COMMIT",
    );
    running.wait_for_op(1, "snapshot_end", "fresh");
    app.run("INSERT INTO fresh VALUES (2)");
    running.wait_for_op(1, "insert", "fresh");
    app.run("ALTER TABLE fresh ADD note TEXT");
    running.wait_for_events("the new shape", 1, |event| event["columns"][1]["name"] == "note");
    app.run("INSERT INTO fresh VALUES (3, 'x'); DROP TABLE fresh");
    running.wait_for_op(2, "ddl", "fresh");

    let output = running.stop().succeeded();
    let sql = json!(["CREATE TABLE fresh(id INTEGER PRIMARY KEY)", "DROP TABLE \"fresh\""]);
    assert_eq!(pluck(&with_op(&output.events, "ddl"), "sql"), sql);
    assert_eq!(pluck(&on_table(&output.events, "read", "fresh"), "after"), json!([{"id": 1}]));
    let inserted = json!([{"id": 2}, {"id": 3, "note": "x"}]);
    assert_eq!(pluck(&on_table(&output.events, "insert", "fresh"), "after"), inserted);
    assert!(
        output.stderr.contains("snapshot of main.fresh, because it was made before"),
        "{}",
        output.stderr
    );
}

#[test]
fn a_change_keeps_the_shape_that_its_table_had_then() {
    let app = App::new(TABLE);
    let mut consumer = Consumer::started(&app);
    app.run("INSERT INTO t VALUES (2, 'gone', 'kept'); ALTER TABLE t DROP a");
    let output = consumer.catch_up();
    assert_eq!(
        pluck(&with_op(&output.events, "insert"), "after"),
        json!([{"id": 2, "a": "gone", "b": "kept"}])
    );
}

#[test]
fn a_rebuild_that_puts_the_triggers_back_is_not_taken_for_an_added_or_dropped_column() {
    for auto_vacuum in ["NONE", "FULL"] {
        for (columns, values) in [("a, b, c", "upper(a), b, 1"), ("a", "upper(a)")] {
            let app = App::new(&format!("PRAGMA auto_vacuum = {auto_vacuum}; VACUUM; {TABLE}"));
            let mut consumer = Consumer::started_with(&app, Replay::awaiting_snapshots());
            let saved = app.query("SELECT sql FROM sqlite_master WHERE type = 'trigger' ORDER BY rowid");
            app.run(&format!(
                "CREATE TABLE u(id INTEGER PRIMARY KEY, {columns}); INSERT INTO u SELECT id, {values} FROM t;
                 DROP TABLE t; ALTER TABLE u RENAME TO t"
            ));
            saved.iter().for_each(|trigger| app.run(text(trigger, "sql")));
            assert_eq!(snapshotted(&consumer.catch_up()), ["t"], "{columns}");
        }
    }
}

#[test]
fn a_vacuum_that_rowcast_has_seen_costs_a_later_migration_no_snapshot() {
    let app = App::new(&format!("CREATE TABLE gone(a); {TABLE}; DROP TABLE gone"));
    let mut consumer = Consumer::started(&app);
    for migration in ["VACUUM", "ALTER TABLE t ADD c"] {
        app.run(migration);
        assert!(consumer.follow().is_empty());
    }
}
