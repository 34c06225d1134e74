//! Tables of every build, with any name.

use rowcast_model::quote_identifier;
use serde_json::json;

use super::harness::{App, Consumer, snapshotted};
use crate::support::events::{changes, pluck, with_op};
use crate::support::replay::Replay;

#[test]
fn a_key_is_followed_exactly_whatever_its_collation_and_place() {
    for suffix in ["", "WITHOUT ROWID"] {
        let app =
            App::new(&format!("CREATE TABLE t(v, n, s COLLATE NOCASE, PRIMARY KEY (s, n DESC)) {suffix}"));
        let mut consumer = Consumer::started(&app);
        app.run("INSERT INTO t VALUES (0, 1, 'a'); UPDATE t SET s = 'A'; UPDATE t SET n = 1.0; UPDATE t SET v = 1");
        let output = consumer.catch_up();
        assert_eq!(with_op(&output.events, "schema")[0]["key"], json!(["s", "n"]));
        let before = json!([null, {"s": "a", "n": 1}, {"s": "A", "n": 1}, null]);
        assert_eq!(pluck(&changes(&output.events), "before"), before);
    }
}

#[test]
fn equal_rows_with_no_key_are_counted_across_a_vacuum() {
    let app = App::new("CREATE TABLE t(a, b); INSERT INTO t VALUES (0, 0), (1, NULL), (1, NULL), (1, NULL)");
    let mut consumer = Consumer::started(&app);
    app.run(
        "DELETE FROM t WHERE rowid <= 2; VACUUM; UPDATE t SET b = 2 WHERE rowid = (SELECT min(rowid) FROM t)",
    );
    assert_eq!(consumer.follow(), ["delete 0,0", "delete 1,null", "update 1,2"]);
}

#[test]
fn rows_with_null_in_the_key_are_inserted_and_then_kept_right_by_snapshots() {
    let app = App::new("CREATE TABLE t(k TEXT PRIMARY KEY, v); INSERT INTO t VALUES ('a', 0), ('b', 0)");
    let consumer = Consumer::started(&app);
    let catch_up = || consumer.tail().args(["--until-caught-up", "--snapshot-rows", "1"]).run().succeeded();
    app.run("INSERT INTO t VALUES (NULL, 1), (NULL, 2), (NULL, 3)");
    assert_eq!(pluck(&changes(&catch_up().events), "key"), json!([null, null, null]));
    for write in
        ["UPDATE t SET v = 4 WHERE v = 1", "DELETE FROM t WHERE v = 2", "UPDATE t SET k = 'c' WHERE v = 3"]
    {
        app.run(write);
        let output = catch_up();
        assert_eq!(
            pluck(&with_op(&output.events, "read"), "after"),
            json!(app.query("SELECT * FROM t ORDER BY k"))
        );
        assert!(output.stderr.contains("NULL in its primary key"), "{}", output.stderr);
    }
}

#[test]
fn generated_columns_and_strict_tables_are_captured() {
    let app = App::new(
        "CREATE TABLE t(twice INT AS (a * 2), id INTEGER PRIMARY KEY, a ANY, s TEXT AS (a) STORED) STRICT",
    );
    let mut consumer = Consumer::started(&app);
    app.run("INSERT INTO t(a) VALUES (1); UPDATE t SET a = '4'");
    consumer.follow();
    assert_eq!(consumer.replay.rows("main", "t"), [json!({"twice": 8, "id": 1, "a": "4", "s": "4"})]);
}

#[test]
fn a_virtual_table_is_skipped_with_a_warning() {
    let app =
        App::new("CREATE VIRTUAL TABLE search USING fts5(body); CREATE TABLE t(id INTEGER PRIMARY KEY)");
    let mut running = app.tail().args(["--snapshot"]).capturing();
    running.wait_for_op(1, "snapshot_end", "t");
    app.run("INSERT INTO search VALUES ('text'); INSERT INTO t VALUES (1)");
    running.wait_for_op(1, "insert", "t");
    let output = running.stop().succeeded();
    assert!(output.events.iter().all(|event| event["table"].is_null() || event["table"] == "t"));
    assert_eq!(output.stderr.matches("warning: main.search is not captured").count(), 1, "{}", output.stderr);
}

#[test]
fn tables_of_two_thousand_columns_are_captured() {
    let filler = Vec::from_iter((2..2000).map(|number| format!("c{number} DEFAULT {number}"))).join(", ");
    let app = App::new(&format!(
        "CREATE TABLE keyed({filler}, u UNIQUE, id INTEGER PRIMARY KEY); CREATE TABLE keyless({filler}, u UNIQUE, id)"
    ));
    let mut consumer = Consumer::started(&app);
    for table in ["keyed", "keyless"] {
        app.run_in_shell(&format!(
            "INSERT INTO {table}(id, u) VALUES (1, 1), (2, 2), (3, 3); UPDATE {table} SET c1999 = 'x', id = 4 WHERE id = 1;
             REPLACE INTO {table}(id, u) VALUES (5, 2); DELETE FROM {table} WHERE id = 3"
        ));
    }
    assert_eq!(consumer.follow().len(), 14);
    app.assert_rebuilt_by(Replay::strict().feed(&app.snapshot()));
}

#[test]
fn a_key_may_be_wider_than_a_journal_row() {
    let key = Vec::from_iter((0..40).map(|number| format!("k{number}"))).join(", ");
    let columns = key.replace(',', " DEFAULT 0,");
    let app = App::new(&format!("CREATE TABLE t(u UNIQUE, {columns}, PRIMARY KEY ({key})) WITHOUT ROWID"));
    let mut consumer = Consumer::started(&app);
    app.run(
        "REPLACE INTO t(u, k39) VALUES (1, 1), (2, 2), (1, 3); INSERT OR IGNORE INTO t(u, k39) VALUES (2, 4);
         UPDATE t SET k35 = 1 WHERE u = 1",
    );
    assert_eq!(consumer.follow().len(), 5);
}

#[test]
fn any_name_works_for_a_table_or_a_column() {
    let (long_a, long_b) = ("x".repeat(300) + "a", "x".repeat(300) + "b");
    let names = [
        "new",
        "old",
        "select",
        "Mixed Case",
        "a.b",
        "q\"uo'te",
        "$1",
        "?1",
        "Таблица",
        "rowid",
        "_rowid_",
        "true",
        "c0",
        "layout",
        "[x]",
        "a;--",
        "",
        &long_a,
        &long_b,
    ];
    for key in ["PRIMARY KEY", ""] {
        let app = App::new("");
        let quoted = names.map(quote_identifier);
        for (number, name) in quoted.iter().enumerate() {
            app.run(&format!(
                "CREATE TABLE {name}(k INT {key}, {name}); CREATE UNIQUE INDEX i{number} ON {name}({name})"
            ));
        }
        let mut consumer = Consumer::started(&app);
        for name in &quoted {
            app.run_in_shell(&format!(
                "REPLACE INTO {name} VALUES (1, 'a'), (2, 'b'), (3, 'a'); UPDATE {name} SET k = 4, {name} = 'c' WHERE k = 2;
                 DELETE FROM {name} WHERE k = 3"
            ));
        }
        assert_eq!(consumer.follow().len(), 6 * names.len());
        app.assert_rebuilt_by(Replay::strict().feed(&app.snapshot()));
    }
}

#[test]
fn a_collation_that_only_the_application_has_stops_nobody() {
    let app = App::new("");
    app.connection.create_collation("backwards", |a: &str, b: &str| b.cmp(a)).unwrap();
    app.run(
        "CREATE TABLE by_key(k TEXT COLLATE backwards PRIMARY KEY, v);
         CREATE TABLE by_column(id INTEGER PRIMARY KEY, name TEXT COLLATE backwards UNIQUE, v);
         INSERT INTO by_key VALUES ('a', 1); INSERT INTO by_column VALUES (1, 'a', 1)",
    );
    let mut consumer = Consumer::started(&app);
    app.run("REPLACE INTO by_key VALUES ('a', 2); REPLACE INTO by_column VALUES (2, 'a', 2)");
    app.run_in_shell("UPDATE by_key SET v = 3; UPDATE by_column SET v = 3");
    let expected = ["delete \"a\",1", "insert \"a\",2", "delete 1", "insert 2", "update \"a\",3", "update 2"];
    assert_eq!(consumer.follow(), expected);

    app.run("CREATE TABLE unreadable(k TEXT COLLATE backwards PRIMARY KEY) WITHOUT ROWID");
    let output = app.snapshot();
    assert_eq!(snapshotted(&output), ["by_column", "by_key"]);
    assert!(output.stderr.contains("main.unreadable is not captured"), "{}", output.stderr);
}

#[test]
fn the_triggers_work_on_a_wary_connection_that_attaches_the_database() {
    let app =
        App::new("CREATE TABLE t(id INTEGER PRIMARY KEY, a); CREATE UNIQUE INDEX i ON t(a) WHERE a <> \"x\"");
    let mut consumer = Consumer::started(&app);
    let other = rusqlite::Connection::open_in_memory().unwrap();
    other.execute("ATTACH ?1 AS other", [app.path.to_str().unwrap()]).unwrap();
    other.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML, false).unwrap();
    other
        .execute_batch("PRAGMA trusted_schema = OFF; REPLACE INTO other.t VALUES (1, 'a'), (2, 'a')")
        .unwrap();
    assert_eq!(consumer.follow(), ["insert 1", "delete 1", "insert 2"]);
}

#[test]
fn the_old_values_of_a_keyless_row_are_found_past_what_other_triggers_write() {
    let filler = Vec::from_iter((0..70).map(|number| format!("c{number} DEFAULT {number}"))).join(", ");
    let app = App::new(&format!(
        "CREATE TABLE t({filler}, id, v); CREATE TABLE audit(id); INSERT INTO t(id, v) VALUES (1, 0), (2, 0), (3, 0);
         CREATE TRIGGER spare BEFORE DELETE ON t BEGIN
           INSERT INTO audit VALUES (old.id); UPDATE t SET v = v + 1; SELECT RAISE(IGNORE) WHERE old.id = 2;
         END"
    ));
    let mut consumer = Consumer::started(&app);
    app.run_in_shell("UPDATE t SET rowid = rowid + 10, v = 5; DELETE FROM t");
    assert_eq!(consumer.follow().iter().filter(|change| change.starts_with("delete")).count(), 2);
}

#[test]
fn a_content_table_that_is_named_like_a_shadow_table_draws_its_own_warning() {
    let app = App::new(
        "CREATE TABLE docs_content(id INTEGER PRIMARY KEY, body);
         CREATE VIRTUAL TABLE docs USING fts5(body, content='docs_content')",
    );
    let output = Consumer::new(&app, Replay::strict()).catch_up_with(&[]);
    assert!(output.stderr.contains("main.docs_content is not captured"), "{}", output.stderr);
    assert!(!output.stderr.contains("docs_data"), "{}", output.stderr);

    // Such a connection could not load a schema with a trigger on that table.
    let wary = rusqlite::Connection::open(&app.path).unwrap();
    wary.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true).unwrap();
    assert_eq!(wary.query_row("SELECT count(*) FROM docs_content", [], |row| row.get(0)), Ok(0));
}

#[test]
fn a_shadow_table_that_is_wanted_without_its_virtual_table_draws_a_warning() {
    let app = App::new("CREATE VIRTUAL TABLE docs USING fts5(body)");
    let output = app.tail().args(["--until-caught-up", "--tables", "docs_content"]).run().succeeded();
    assert!(output.stderr.contains("main.docs_content is not captured"), "{}", output.stderr);
}
