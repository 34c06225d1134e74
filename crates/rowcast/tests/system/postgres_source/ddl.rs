//! Tables that change shape, and the text of the statements that change them.

use rowcast_testkit::Database;
use serde_json::{Value, json};

use super::harness::{Consumer, run_superuser_script, tail};
use crate::support::events::{on_table, pluck, text, with_op};
use crate::support::replay::Replay;

const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, n int)";

fn both_roles() -> [Database; 2] {
    [Database::shared(), Database::shared().with_owner_role()]
}

fn column_names(shape: &Value) -> Vec<&str> {
    shape["columns"].as_array().unwrap().iter().map(|column| text(column, "name")).collect()
}

/// The statement changes values with no row event, so only a new snapshot can bring them.
#[track_caller]
fn assert_read_again(setup: &str, statement: &str) {
    for db in both_roles() {
        db.run(setup);
        let mut consumer = Consumer::start_with(&db, Replay::awaiting_snapshots(), &[]);
        db.run("INSERT INTO items (id) VALUES (1), (2)");
        consumer.catch_up();
        db.run(statement);

        let events = consumer.catch_up().events;
        let begins = on_table(&events, "snapshot_begin", "items");
        assert!(begins.iter().any(|begin| !text(begin, "reason").is_empty()), "no snapshot for {}", db.role);
        consumer.assert_has(&["items"]);
    }
}

#[test]
fn a_column_added_with_a_default_brings_a_snapshot() {
    assert_read_again(ITEMS, "ALTER TABLE items ADD five int DEFAULT 5");
}

#[test]
fn a_default_that_is_added_and_dropped_at_once_brings_a_snapshot() {
    assert_read_again(
        ITEMS,
        "ALTER TABLE items ADD five int DEFAULT 5; ALTER TABLE items ALTER five DROP DEFAULT",
    );
}

#[test]
fn a_column_added_with_a_volatile_default_brings_a_snapshot() {
    assert_read_again(ITEMS, "ALTER TABLE items ADD luck text DEFAULT md5(random()::text)");
}

#[test]
fn a_change_of_type_brings_a_snapshot() {
    assert_read_again(ITEMS, "ALTER TABLE items ALTER n TYPE text USING 'n' || id");
}

#[test]
fn a_rewrite_to_the_same_type_brings_a_snapshot() {
    assert_read_again(ITEMS, "ALTER TABLE items ALTER n TYPE int USING id * 10");
}

#[test]
fn a_renamed_enum_label_brings_a_snapshot() {
    assert_read_again(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE items (id int PRIMARY KEY, mood mood DEFAULT 'sad')",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
    );
}

#[test]
fn an_unlogged_table_is_left_out_until_it_is_logged() {
    assert_read_again("CREATE UNLOGGED TABLE items (id int PRIMARY KEY)", "ALTER TABLE items SET LOGGED");
}

#[test]
fn a_captured_table_can_be_made_unlogged_and_is_read_again_when_it_returns() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start_with(&db, Replay::awaiting_snapshots(), &[]);
    db.run("ALTER TABLE items SET UNLOGGED");
    db.run("INSERT INTO items VALUES (1, 1)");
    db.run("ALTER TABLE items SET LOGGED");
    consumer.catch_up();
    consumer.assert_has(&["items"]);
}

#[test]
fn upkeep_that_changes_no_value_brings_no_snapshot() {
    let db = Database::shared();
    db.run(&format!("{ITEMS}; INSERT INTO items VALUES (1, 1)"));
    let mut consumer = Consumer::start(&db);
    for statement in [
        "ALTER TABLE items ADD note text",
        "ALTER TABLE items ALTER n SET DEFAULT 3",
        "CREATE INDEX CONCURRENTLY ON items (n)",
        "REINDEX TABLE CONCURRENTLY items",
        "VACUUM FULL items",
        "CLUSTER items USING items_pkey",
        "INSERT INTO items VALUES (2)",
    ] {
        db.run(statement);
    }
    let events = consumer.catch_up().events;
    assert_eq!(pluck(&with_op(&events, "snapshot_begin"), "reason"), json!([]));
    assert_eq!(pluck(&with_op(&events, "insert"), "after"), json!([{"id": 2, "n": 3, "note": null}]));
}

#[test]
fn each_row_has_the_shape_of_its_own_time() {
    for db in both_roles() {
        db.run(ITEMS);
        let mut consumer = Consumer::start(&db);
        db.run("INSERT INTO items VALUES (1, 1)");
        db.run("ALTER TABLE items ADD note text; INSERT INTO items VALUES (2, 2, 'b')");
        db.run("ALTER TABLE items RENAME n TO m; INSERT INTO items VALUES (3, 3, 'c')");
        db.run("ALTER TABLE items DROP m; INSERT INTO items VALUES (4, 'd')");
        db.run("ALTER TABLE items ADD n bool; INSERT INTO items VALUES (5, 'e', true)");

        assert_eq!(
            pluck(&with_op(&consumer.catch_up().events, "insert"), "after"),
            json!([
                {"id": 1, "n": 1},
                {"id": 2, "n": 2, "note": "b"},
                {"id": 3, "m": 3, "note": "c"},
                {"id": 4, "note": "d"},
                {"id": 5, "note": "e", "n": true},
            ])
        );
        consumer.assert_has(&["items"]);
    }
}

#[test]
fn ddl_keeps_its_place_among_the_rows_of_its_transaction() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    // Each row's record directly follows that of the DDL, at another level of savepoints.
    db.run(
        "BEGIN; INSERT INTO items VALUES (1); ALTER TABLE items ADD a int; INSERT INTO items VALUES (2);
         ALTER TABLE items ADD b int; SAVEPOINT s; INSERT INTO items VALUES (3);
         ALTER TABLE items ADD c int; RELEASE s; INSERT INTO items VALUES (4); COMMIT",
    );

    let events = consumer.catch_up().events;
    let ops: Vec<_> =
        events.iter().map(|event| text(event, "op")).filter(|op| ["insert", "ddl"].contains(op)).collect();
    assert_eq!(ops, ["insert", "ddl", "insert", "ddl", "insert", "ddl", "insert"]);
}

#[test]
fn rows_of_a_table_and_a_type_that_are_gone_by_now_still_arrive() {
    for db in both_roles() {
        db.run(
            "CREATE DOMAIN amount AS int; CREATE TYPE mood AS ENUM ('sad');
             CREATE TABLE items (id int PRIMARY KEY, n amount, moods mood[])",
        );
        let mut consumer = Consumer::start(&db);
        db.run("INSERT INTO items VALUES (1, 2, '{sad}')");
        db.run("DROP TABLE items; DROP DOMAIN amount; DROP TYPE mood");

        let events = consumer.catch_up().events;
        assert_eq!(pluck(&with_op(&events, "insert"), "after"), json!([{"id": 1, "n": 2, "moods": ["sad"]}]));
        assert_eq!(with_op(&events, "insert")[0]["key"], json!({"id": 1}));
    }
}

#[test]
fn a_column_changes_type_twice_while_one_run_goes_on() {
    for db in both_roles() {
        db.run(&format!("{ITEMS}; INSERT INTO items VALUES (1, 1)"));
        let mut running = tail(&db).args(["--snapshot"]).capturing();
        running.wait_for_op(1, "snapshot_end", "items");
        db.run("ALTER TABLE items ALTER n TYPE text, ALTER id TYPE text");
        running.wait_for_events("the row as text", 1, |event| event["after"] == json!({"id": "1", "n": "1"}));
        db.run("ALTER TABLE items ALTER n TYPE bool USING true");
        running.wait_for_events("the row as boolean", 1, |event| {
            event["after"] == json!({"id": "1", "n": true})
        });
    }
}

#[test]
fn a_table_and_its_columns_keep_their_ids_through_renames() {
    for db in both_roles() {
        db.run(ITEMS);
        let mut consumer = Consumer::start(&db);
        db.run("INSERT INTO items VALUES (1, 1)");
        db.run("ALTER TABLE items RENAME TO goods; ALTER TABLE goods RENAME id TO code");
        db.run("UPDATE goods SET n = 2");

        let events = consumer.catch_up().events;
        let (old, new) =
            (on_table(&events, "schema", "items")[0], on_table(&events, "schema", "goods").pop().unwrap());
        assert!(!old["table_id"].is_null());
        assert_eq!(old["table_id"], new["table_id"]);
        assert_eq!(new["key"], json!(["code"]));
        consumer.assert_has(&["goods"]);
    }
}

#[test]
fn a_new_shape_is_sent_even_if_no_row_follows() {
    for db in both_roles() {
        db.run(ITEMS);
        let mut running = tail(&db).capturing();
        db.run("ALTER TABLE items ADD price numeric(12,2)");
        running.wait_for_events("the new shape", 1, |event| {
            event["op"] == "schema"
                && column_names(event) == ["id", "n", "price"]
                && event["columns"][2]["type"] == "numeric(12,2)"
        });
    }
}

#[test]
fn a_new_table_is_captured_from_its_first_row() {
    let scripted = Database::shared().with_owner_role();
    run_superuser_script(&scripted);
    for db in [Database::shared(), scripted] {
        let mut consumer = Consumer::start(&db);
        db.run(&format!(
            "{ITEMS}; INSERT INTO items VALUES (1, 1), (2, 2); UPDATE items SET n = 3 WHERE id = 1"
        ));

        let events = consumer.catch_up().events;
        let ops: Vec<_> = events.iter().map(|event| text(event, "op")).collect();
        let ops: Vec<_> = ops.into_iter().filter(|op| !["schema", "heartbeat"].contains(op)).collect();
        assert_eq!(ops, ["begin", "ddl", "insert", "insert", "update", "commit"], "for {}", db.role);
        consumer.assert_has(&["items"]);
    }
}

#[test]
fn a_table_made_by_a_query_arrives_with_its_rows_once() {
    for db in both_roles() {
        let mut consumer = Consumer::start(&db);
        db.run("CREATE TABLE copied AS SELECT generate_series(1, 5) n; SELECT 1 n INTO selected");
        consumer.catch_up();
        consumer.assert_has(&["copied", "selected"]);
    }
}

#[test]
fn an_owner_without_the_script_gets_a_new_table_by_snapshot_and_no_ddl() {
    let db = Database::shared().with_owner_role();
    let mut consumer = Consumer::start_with(&db, Replay::awaiting_snapshots(), &[]);
    let mut running = consumer.tail().capturing();
    db.run(&format!("{ITEMS}; INSERT INTO items VALUES (1, 1), (2, 2)"));
    running.wait_for_op(1, "snapshot_end", "items");
    db.run("DELETE FROM items WHERE id = 1");
    running.wait_for_op(1, "delete", "items");

    let output = running.stop().succeeded();
    assert_eq!(with_op(&output.events, "ddl").len(), 0);
    consumer.replay.feed(&output);
    consumer.assert_has(&["items"]);
}

#[test]
fn ddl_is_its_own_statement_with_its_search_path() {
    let db = Database::shared();
    db.run("CREATE SCHEMA shop; CREATE TABLE shop.items (id int PRIMARY KEY)");
    let mut consumer = Consumer::start(&db);
    db.run(
        "SET search_path = shop, public; ALTER TABLE items ADD a text CHECK (a <> ';');
         INSERT INTO items VALUES (1, 'private'); ALTER TABLE items ADD b int; DROP TABLE items",
    );

    let events = consumer.catch_up().events;
    let ddl = with_op(&events, "ddl");
    let statements: Vec<_> = ddl.iter().map(|event| text(event, "sql").trim_end_matches(';')).collect();
    assert_eq!(
        statements,
        ["ALTER TABLE items ADD a text CHECK (a <> ';')", "ALTER TABLE items ADD b int", "DROP TABLE items"]
    );
    assert_eq!(pluck(&ddl, "command"), json!(["ALTER TABLE", "ALTER TABLE", "DROP TABLE"]));
    for event in ddl {
        assert_eq!((text(event, "schema"), text(event, "table")), ("shop", "items"));
        assert_eq!(event["search_path"], "shop, public");
    }
}

#[test]
fn a_password_beside_ddl_reaches_neither_events_nor_the_log() {
    let db = Database::shared();
    let role = db.create_role("clerk", "");
    let consumer = Consumer::start(&db);
    let mut running = consumer.tail().capturing();
    db.run(&format!("ALTER ROLE {role} PASSWORD 'hunter2'; {ITEMS}"));
    db.run(&format!("DO $$ BEGIN ALTER ROLE {role} PASSWORD 'hunter2'; ALTER TABLE items ADD a int; END $$"));
    db.run(
        "CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
         CREATE USER MAPPING FOR PUBLIC SERVER nowhere OPTIONS (password 'hunter2'); INSERT INTO items VALUES (1)",
    );
    running.wait_for_op(1, "insert", "items");

    let output = running.kill();
    assert!(output.stdout().contains(ITEMS));
    assert!(!output.stdout().contains("hunter2"));
    for file in std::fs::read_dir(consumer.state().join("log")).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"));
    }
}

#[test]
fn ddl_obeys_the_filter() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start_with(&db, Replay::strict(), &["--tables", "items"]);
    db.run("CREATE TABLE salaries (id int PRIMARY KEY); ALTER TABLE items ADD a int");
    db.run("CREATE INDEX ON salaries (id); ALTER TABLE salaries ADD b int DEFAULT 1");
    db.run("DROP TABLE salaries");

    let output = consumer.catch_up();
    assert_eq!(pluck(&with_op(&output.events, "ddl"), "table"), json!(["items"]));
    assert!(!output.stdout().contains("salaries"), "{}", output.stdout());
}

#[test]
fn ddl_works_for_a_plain_role_with_an_odd_search_path_and_temporary_tables() {
    let db = Database::shared();
    let role = db.create_role("app", "");
    db.run(&format!("CREATE SCHEMA app AUTHORIZATION {role}"));
    let mut consumer = Consumer::start(&db);
    db.run_as(
        &role,
        "SET search_path = '';
         CREATE TEMP TABLE scratch (id int PRIMARY KEY); INSERT INTO scratch VALUES (1); UPDATE scratch SET id = 2;
         CREATE TEMP TABLE pg_class (id int); ALTER TABLE scratch ADD n int DEFAULT 1; DROP TABLE scratch;
         CREATE UNLOGGED TABLE app.cache (id int PRIMARY KEY); CREATE VIEW app.one AS SELECT 1;
         CREATE TABLE app.items (id int PRIMARY KEY); INSERT INTO app.items VALUES (1); UPDATE app.items SET id = 2",
    );

    let output = consumer.catch_up();
    assert!(!output.stdout().contains("scratch"), "{}", output.stdout());
    consumer.replay.assert_table("app", "items", &[json!({"id": 2})]);
}

#[test]
fn ddl_in_open_transactions_does_not_queue_behind_rowcast() {
    let db = Database::dedicated(&[]);
    let mut consumer = Consumer::start(&db);
    let mut first = db.session();
    first.batch_execute("BEGIN; CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1)").unwrap();
    db.run("SET lock_timeout = '10s'; CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1)");
    first.batch_execute("UPDATE a SET id = 2; COMMIT").unwrap();
    db.run("UPDATE b SET id = 2");

    consumer.catch_up();
    consumer.assert_has(&["a", "b"]);
}
