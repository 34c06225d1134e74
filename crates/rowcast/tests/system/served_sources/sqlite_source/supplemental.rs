//! Supplemental logging, as what the triggers journal.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::SharedApp;
use crate::served_sources::reader::{Reader, serve, warnings_of};
use crate::served_sources::scenarios::{self, Engine, old_values, snapshotted, whole_rows};
use crate::support::events::{changes, text};

const ADD_ALL: &str = "ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS";

#[test]
fn it_decides_the_old_values() {
    scenarios::supplemental_logging_decides_the_old_values(&SharedApp::new(""));
}

#[test]
fn a_table_with_no_key_has_whole_old_rows_whatever_is_asked() {
    let db = SharedApp::new("CREATE TABLE t (id, n)");
    let served = serve(&db.url(), "");
    let mut reader = Reader::start(&served, "s");
    assert!(
        warnings_of(&served, "ALTER TABLE t DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS").contains("always")
    );
    assert_eq!(old_values(&db, &mut reader, "t"), whole_rows());
}

#[test]
fn each_old_row_is_the_one_that_was_stored_through_conflicts_cascades_and_key_changes() {
    let wide = String::from_iter((0..40).map(|column| format!(", c{column} DEFAULT {column}")));
    let db = SharedApp::new(&format!(
        "CREATE TABLE parent (id INTEGER PRIMARY KEY, code UNIQUE, n {wide});
         CREATE TABLE child (id TEXT PRIMARY KEY, code UNIQUE, n,
                             owner REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE) WITHOUT ROWID"
    ));
    let served = serve(&db.url(), "");
    let mut reader = Reader::start(&served, "s");
    let (mut run, mut rng) = (db.connect(), fastrand::Rng::with_seed(11));
    // A write just before the triggers change must not cost a snapshot.
    run("PRAGMA foreign_keys = ON; INSERT INTO parent (id, code) VALUES (1, 1)");
    served.sql(ADD_ALL);
    for step in 0..1500 {
        let (table, conflict) = (["parent", "child"][rng.usize(..2)], ["REPLACE", "IGNORE"][rng.usize(..2)]);
        let [a, b, c] = [(); 3].map(|()| rng.u32(1..12));
        run(&match rng.u8(..7) {
            0 => format!("INSERT OR {conflict} INTO parent (id, code, n) VALUES ({a}, {b}, {step})"),
            1 | 2 => format!(
                "INSERT OR {conflict} INTO child SELECT {a}, {b}, {step}, id FROM parent WHERE id >= {c} LIMIT 1"
            ),
            3 => format!("UPDATE {table} SET n = {step} WHERE id <= {a}"),
            4 => format!("UPDATE OR {conflict} {table} SET id = {b} WHERE id = {a}"),
            5 => format!("UPDATE OR {conflict} {table} SET code = {b} WHERE id = {a}"),
            _ => format!("DELETE FROM {table} WHERE id = {a} AND {b} > 6"),
        });
    }
    let events = reader.catch_up();
    assert!(snapshotted(&events).is_empty());
    db.assert_copied(&reader, &["parent", "child"]);
    let mut stored: HashMap<String, &Value> = HashMap::new();
    for event in changes(&events) {
        let place = |row: &str| format!("{} {}", text(event, "table"), event[row]["id"]);
        if event["op"] != "insert" {
            assert_eq!(stored.remove(&place("before")), Some(&event["before"]), "{event}");
        }
        if event["op"] != "delete" {
            stored.insert(place("after"), &event["after"]);
        }
    }
}

#[test]
fn the_triggers_for_old_rows_outlive_migrations_and_other_readers() {
    let db = SharedApp::new("CREATE TABLE t (id int PRIMARY KEY, n int, spare)");
    let served = serve(&db.url(), "");
    let mut reader = Reader::start(&served, "s");
    served.sql(ADD_ALL);
    served.terminate();
    db.app().run_in_shell(
        "ALTER TABLE t RENAME spare TO other; ALTER TABLE t DROP other;
         INSERT INTO t VALUES (5, 5); UPDATE t SET n = 6",
    );
    // This reader renews the triggers, and wants no old rows itself.
    db.app().snapshot();
    db.run("DELETE FROM t");
    served.restart();
    let events = reader.catch_up();
    assert_eq!(changes(&events).pop().unwrap()["before"], json!({"id": 5, "n": 6}));
    assert_eq!(old_values(&db, &mut reader, "t"), whole_rows());
}

#[test]
fn a_locked_database_refuses_the_change() {
    let db = SharedApp::new("CREATE TABLE t (id int PRIMARY KEY, n int)");
    let served = serve(&db.url(), "");
    let (mut reader, mut run) = (Reader::start(&served, "s"), db.connect());
    run("BEGIN IMMEDIATE");
    assert!(served.sql_error(ADD_ALL).contains("is locked"));
    run("COMMIT");
    assert_eq!(old_values(&db, &mut reader, "t"), scenarios::key_only());
}
