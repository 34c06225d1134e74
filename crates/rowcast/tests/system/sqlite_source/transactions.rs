//! What a change looks like, and which changes appear.

use serde_json::json;

use super::harness::{App, Consumer, JOURNAL_MODES, outline};
use crate::support::events::{changes, pluck, text, with_op};
use crate::support::replay::Replay;

const ITEMS: &str = "CREATE TABLE items(id INTEGER PRIMARY KEY, name TEXT)";

#[test]
fn changes_arrive_while_the_application_runs() {
    for mode in JOURNAL_MODES {
        let app = App::in_mode(mode, ITEMS);
        app.run("INSERT INTO items VALUES (9, 'from before')");
        let mut running = app.tail().capturing();
        app.run("INSERT INTO items VALUES (1, 'a')");
        running.wait_for_op(1, "insert", "items");
        app.run("UPDATE items SET name = 'b' WHERE id = 1; UPDATE items SET id = 2 WHERE id = 1");
        app.run("DELETE FROM items WHERE id = 2");
        running.wait_for_op(1, "delete", "items");

        let output = running.stop().succeeded();
        let changes = changes(&output.events);
        assert_eq!(outline(&output), ["insert 1", "update 1", "update 2", "delete 2"]);
        assert_eq!(pluck(&changes, "before"), json!([null, null, {"id": 1}, {"id": 2}]));
        assert_eq!(
            pluck(&changes, "after"),
            json!([{"id": 1, "name": "a"}, {"id": 1, "name": "b"}, {"id": 2, "name": "b"}, null])
        );
        assert_eq!(changes[0]["schema"], "main");
        let today = app.query("SELECT date('now', '-1 day') AS day");
        assert!(text(with_op(&output.events, "begin")[0], "time") > text(&today[0], "day"));
    }
}

#[test]
fn work_that_is_rolled_back_or_still_open_never_appears() {
    let app = App::new(ITEMS);
    let mut consumer = Consumer::started(&app);
    app.run(
        "BEGIN; INSERT INTO items VALUES (1, 'undone'); ROLLBACK;
         BEGIN; INSERT INTO items VALUES (2, 'kept');
         SAVEPOINT s; INSERT INTO items VALUES (3, 'undone'); DELETE FROM items; ROLLBACK TO s; COMMIT",
    );
    assert!(app.connection.execute_batch("INSERT INTO items VALUES (4, 'undone'), (2, 'twice')").is_err());
    app.run("BEGIN; INSERT INTO items VALUES (5, 'open')");
    assert_eq!(outline(&consumer.catch_up_with(&[])), ["insert 2"]);
    app.run("COMMIT");
    assert_eq!(consumer.follow(), ["insert 5"]);
}

#[test]
fn a_transaction_is_never_split() {
    let app = App::new(ITEMS);
    let mut running = app.tail().capturing();
    for _ in 0..3000 {
        app.run("BEGIN IMMEDIATE; INSERT INTO items(name) VALUES ('a'); INSERT INTO items(name) VALUES ('b'); COMMIT");
    }
    running.wait_for_op(6000, "insert", "items");
    let output = running.stop().succeeded();
    for pair in changes(&output.events).chunks(2) {
        assert_eq!(pair[0]["scn"], pair[1]["scn"]);
    }
}

#[test]
fn an_emptied_table_and_an_emptied_journal_both_go_on_from_where_they_were() {
    let app = App::new(ITEMS);
    let mut consumer = Consumer::started(&app);
    for _ in 0..3 {
        app.run("INSERT INTO items(name) VALUES ('a'), ('b'); DELETE FROM items");
        assert_eq!(consumer.follow(), ["insert 1", "insert 2", "delete 1", "delete 2"]);
        assert_eq!(app.journal_rows(), 1);
    }
}

#[test]
fn the_application_sees_its_own_rowids_and_counts() {
    let app = App::new(ITEMS);
    let mut consumer = Consumer::started(&app);
    app.run("INSERT INTO items VALUES (700, 'a'), (800, 'b')");
    assert_eq!((app.connection.last_insert_rowid(), app.connection.changes()), (800, 2));
    assert_eq!(app.query("INSERT INTO items(name) VALUES ('c') RETURNING id"), [json!({"id": 801})]);
    assert_eq!(consumer.follow().len(), 3);
}

#[test]
fn cascades_are_captured() {
    let app = App::new(
        "CREATE TABLE nodes(id INTEGER PRIMARY KEY, parent REFERENCES nodes ON UPDATE CASCADE ON DELETE CASCADE);
         INSERT INTO nodes VALUES (1, 1), (2, 1), (3, 2)",
    );
    let mut consumer = Consumer::started_with(&app, Replay::lenient());
    app.run("UPDATE nodes SET id = 10 WHERE id = 1");
    consumer.follow();
    app.run("DELETE FROM nodes WHERE id = 2");
    assert_eq!(consumer.follow(), ["delete 3", "delete 2"]);
}

#[test]
fn a_trigger_that_fires_before_ours_leaves_no_stale_row() {
    let app = App::new(ITEMS);
    let mut consumer = Consumer::started_with(&app, Replay::lenient());
    // Temporary triggers always fire first, and Rowcast cannot see them.
    app.run(
        "CREATE TEMP TRIGGER stamp AFTER INSERT ON items BEGIN
           UPDATE items SET name = 'stamped' WHERE id = new.id AND name = 'stamp me';
           UPDATE items SET id = -id WHERE id = new.id AND name = 'move me';
           DELETE FROM items WHERE id = new.id AND name = 'delete me';
         END;
         CREATE TEMP TRIGGER revive AFTER DELETE ON items WHEN old.name = 'revive me' BEGIN
           INSERT INTO items VALUES (old.id, 'revived');
         END;
         INSERT INTO items VALUES (1, 'stamp me'), (2, 'move me'), (3, 'delete me'), (4, 'revive me');
         DELETE FROM items WHERE id = 4",
    );
    consumer.follow();
    assert_eq!(app.rows("items").len(), 3);
}

#[test]
fn ours_are_renewed_to_fire_before_a_new_trigger() {
    let app = App::new(&format!("{ITEMS}; CREATE TABLE notes(text)"));
    let mut consumer = Consumer::started_with(&app, Replay::awaiting_snapshots());
    let writes = "INSERT INTO items(name) VALUES ('raw'); INSERT INTO notes VALUES ('raw')";
    app.run(
        "CREATE TRIGGER hide AFTER INSERT ON items BEGIN SELECT RAISE (IGNORE); END;
         CREATE TRIGGER edit AFTER INSERT ON notes BEGIN UPDATE notes SET text = 'edited' WHERE rowid = new.rowid; END",
    );
    app.run(writes);
    consumer.catch_up();
    app.run(writes);
    assert_eq!(consumer.follow(), ["insert 2", "insert \"raw\"", "update \"edited\""]);
}
