//! `REPLACE` deletes rows without firing a delete trigger, and other conflicts delete none.

use super::harness::{App, Consumer, snapshotted};
use crate::support::replay::Replay;

const USERS: &str = "CREATE TABLE users(id INTEGER PRIMARY KEY, email UNIQUE, phone UNIQUE, visits);
                     INSERT INTO users VALUES (1, 'a', 10, 0), (2, 'b', 20, 0), (3, 'c', 30, 0)";

/// Runs `writes` in both our SQLite and the shell's.
#[track_caller]
fn assert_changes(schema: &str, writes: &str, expected: &[&str]) {
    for run in [App::run, App::run_in_shell] {
        let app = App::new(schema);
        let mut consumer = Consumer::started(&app);
        run(&app, writes);
        assert_eq!(consumer.follow(), expected, "{writes}");
    }
}

#[test]
fn one_row_can_replace_several() {
    let writes = "INSERT OR REPLACE INTO users VALUES (1, 'b', 30, 1)";
    let app = App::new(USERS);
    let mut consumer = Consumer::started(&app);
    app.run(writes);
    let mut changes = consumer.follow();
    assert_eq!(changes.pop().unwrap(), "insert 1");
    changes.sort();
    assert_eq!(changes, ["delete 1", "delete 2", "delete 3"]);
}

#[test]
fn an_update_replaces_by_key_by_rowid_and_by_index() {
    assert_changes(USERS, "UPDATE OR REPLACE users SET id = 2 WHERE id = 1", &["delete 2", "update 2"]);
    assert_changes(USERS, "UPDATE OR REPLACE users SET oid = 2 WHERE id = 1", &["delete 2", "update 2"]);
    assert_changes(
        USERS,
        "UPDATE OR REPLACE users SET phone = '30' + 0 WHERE id = 1",
        &["delete 3", "update 1"],
    );
}

#[test]
fn ignored_rows_and_upserts_delete_nothing() {
    assert_changes(
        USERS,
        "INSERT OR IGNORE INTO users VALUES (1, 'b', 30, 1), (4, 'd', 40, 0);
         UPDATE OR IGNORE users SET email = 'a' WHERE id = 2;
         INSERT INTO users VALUES (5, 'c', 50, 0) ON CONFLICT (email) DO UPDATE SET visits = visits + 1;
         DELETE FROM users WHERE id = 1; INSERT INTO users VALUES (1, 'a', 10, 9)",
        &["insert 4", "update 3", "delete 1", "insert 1"],
    );
}

#[test]
fn a_delete_is_not_doubled_where_replace_fires_triggers() {
    let writes = "PRAGMA recursive_triggers = ON; REPLACE INTO users VALUES (1, 'b', 11, 1)";
    assert_changes(USERS, writes, &["delete 1", "delete 2", "insert 1"]);
}

#[test]
fn a_row_replaced_and_made_again_in_one_batch_is_deleted_in_between() {
    let writes = "REPLACE INTO users VALUES (4, 'a', 40, 0); INSERT INTO users VALUES (1, 'z', 10, 0)";
    assert_changes(USERS, writes, &["delete 1", "insert 4", "insert 1"]);
}

#[test]
fn a_row_that_a_trigger_touches_before_it_is_replaced_is_still_deleted() {
    let schema = format!(
        "{USERS}; CREATE TRIGGER count BEFORE INSERT ON users BEGIN
           UPDATE users SET visits = visits + 1 WHERE email = new.email;
         END"
    );
    assert_changes(
        &schema,
        "REPLACE INTO users VALUES (4, 'a', 40, 0)",
        &["update 1", "delete 1", "insert 4"],
    );
}

#[test]
fn every_kind_of_unique_index_can_replace() {
    let columns = "id INTEGER PRIMARY KEY, a TEXT NOT NULL DEFAULT abc, b INT, c, g AS (upper(a) || b)";
    for (index, new_a) in [
        ("(a COLLATE NOCASE DESC, b)", "'ABC'"),
        ("(b) WHERE t.a LIKE \"a%\" -- a comment", "'ax'"),
        ("(substr(\"a\", 1, 2) COLLATE NOCASE, /* , */ b + 1)", "'ABx'"),
        ("(g)", "'aBc'"),
        ("(a)", "NULL"),
        ("(b) WHERE rowid > 0", "'x'"),
    ] {
        let schema = format!(
            "CREATE TABLE t({columns}); CREATE UNIQUE INDEX i ON t{index}\n;
             INSERT INTO t VALUES (1, 'abc', 7, 0)"
        );
        let insert = format!("REPLACE INTO t VALUES (2, {new_a}, '7', 0)");
        assert_changes(&schema, &insert, &["delete 1", "insert 2"]);
        let update = format!(
            "INSERT INTO t VALUES (2, 'q', 8, 0); UPDATE OR REPLACE t SET a = {new_a}, b = 7 WHERE id = 2"
        );
        assert_changes(&schema, &update, &["insert 2", "delete 1", "update 2"]);
    }
}

#[test]
fn a_generated_column_conflicts_through_a_column_that_the_update_does_not_set() {
    let schema = "CREATE TABLE t(id INTEGER PRIMARY KEY, a, b, total AS (a + b) UNIQUE);
                  INSERT INTO t VALUES (1, 1, 2), (2, 5, 1)";
    assert_changes(schema, "UPDATE OR REPLACE t SET a = 2 WHERE id = 2", &["delete 1", "update 2"]);
}

#[test]
fn an_index_expression_is_not_tried_on_a_row_that_its_predicate_leaves_out() {
    let schema = "CREATE TABLE t(id INTEGER PRIMARY KEY, doc);
                  CREATE UNIQUE INDEX i ON t(json_extract(doc, '$.k')) WHERE json_valid(doc)";
    let writes = r#"REPLACE INTO t VALUES (1, 'not json'), (2, '{"k": 1}'), (3, '{"k": 1}')"#;
    assert_changes(schema, writes, &["insert 1", "insert 2", "delete 2", "insert 3"]);
}

#[test]
fn a_constraint_can_replace_on_a_plain_insert_into_a_table_without_rowid() {
    let schema =
        "CREATE TABLE t(a COLLATE NOCASE, b, u, PRIMARY KEY (b, a) ON CONFLICT REPLACE) WITHOUT ROWID;
                  CREATE UNIQUE INDEX i ON t(u); INSERT INTO t VALUES ('x', 1, 1), ('y', 1, 2)";
    assert_changes(schema, "INSERT INTO t VALUES ('X', 1, 3)", &["delete \"x\",1", "insert \"X\",1"]);
    assert_changes(schema, "REPLACE INTO t VALUES ('z', 1, 2)", &["delete \"y\",1", "insert \"z\",1"]);
}

#[test]
fn a_replaced_row_with_no_key_is_given_whole() {
    let schema = "CREATE TABLE t(a UNIQUE, b); INSERT INTO t VALUES (1, 'old'), (2, 'stays')";
    let writes = "REPLACE INTO t VALUES (1, 'new'); INSERT OR IGNORE INTO t VALUES (2, 'ignored')";
    assert_changes(schema, writes, &["delete 1,\"old\"", "insert 1,\"new\""]);
}

#[test]
fn a_vacuum_after_a_replace_with_no_key_brings_a_snapshot() {
    let app = App::new("CREATE TABLE t(a UNIQUE, b); INSERT INTO t VALUES (1, 'old'), (2, 'stays')");
    let mut consumer = Consumer::started(&app);
    app.run("REPLACE INTO t VALUES (1, 'new'); VACUUM");
    assert_eq!(snapshotted(&consumer.catch_up()), ["t"]);
}

#[test]
fn a_replace_through_an_index_made_while_rowcast_was_away_brings_a_snapshot() {
    let app = App::new("CREATE TABLE t(id INTEGER PRIMARY KEY, a); INSERT INTO t VALUES (1, 1)");
    let mut consumer = Consumer::started_with(&app, Replay::awaiting_snapshots());
    app.run("CREATE UNIQUE INDEX i ON t(a); REPLACE INTO t VALUES (2, 1)");
    assert_eq!(snapshotted(&consumer.catch_up()), ["t"]);
    app.run("REPLACE INTO t VALUES (3, 1)");
    assert_eq!(consumer.follow(), ["delete 2", "insert 3"]);
}

#[test]
fn a_partial_index_replaces_whatever_its_predicate_asks_of_the_new_row() {
    for term in ["doc", "lower(doc)", "json_extract(doc, '$')", "CASE WHEN active = '1' THEN doc END"] {
        for predicate in ["id > 1000", "active = '1'", "code = 5"] {
            let schema = format!(
                "CREATE TABLE t(id INTEGER PRIMARY KEY, doc TEXT, active INTEGER, code TEXT);
                 CREATE UNIQUE INDEX i ON t({term}) WHERE {predicate}; INSERT INTO t VALUES (1001, '7', 1, '5')"
            );
            let writes = "REPLACE INTO t VALUES (NULL, '7', 1, '5')";
            assert_changes(&schema, writes, &["delete 1001", "insert 1002"]);
        }
    }
}

#[test]
fn a_predicate_on_a_rowid_yet_to_be_chosen_still_keeps_an_expression_from_failing() {
    let schema = "CREATE TABLE t(id INTEGER PRIMARY KEY, doc);
                  CREATE UNIQUE INDEX i ON t(json_extract(doc, '$')) WHERE id > 1000";
    assert_changes(schema, "INSERT INTO t(doc) VALUES ('not json')", &["insert 1"]);
}

#[test]
fn a_null_replaces_through_a_default_that_calls_a_date_function() {
    // A fixed day, so that the test holds at midnight.
    let schema = "CREATE TABLE t(id INTEGER PRIMARY KEY, day TEXT NOT NULL DEFAULT (date('2020-01-01', '+1 day')) UNIQUE);
                  INSERT INTO t(id) VALUES (1)";
    assert_changes(schema, "REPLACE INTO t VALUES (2, NULL)", &["delete 1", "insert 2"]);
}
