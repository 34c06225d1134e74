//! Keys, old rows and values left out, and that the application's writes never fail for Rowcast's sake.

use rowcast_testkit::{Database, SUPERUSER};
use serde_json::json;

use super::harness::{Consumer, TOASTED, run_superuser_script, snapshot, tail};
use crate::support::events::{changes, on_table, pluck, text, with_op};
use crate::support::process::rowcast;
use crate::support::replay::Replay;

fn write_in_every_way(db: &Database, table: &str) {
    db.run(&format!("INSERT INTO {table} VALUES (7, 7); UPDATE {table} SET n = 8; DELETE FROM {table}"));
}

#[test]
fn a_table_without_identity_stays_writable_and_says_that_only_inserts_come() {
    for db in [Database::shared(), Database::shared().with_owner_role()] {
        db.run(
            "CREATE TABLE bare (id int, n int);
             CREATE TABLE mute (id int PRIMARY KEY, n int); ALTER TABLE mute REPLICA IDENTITY NOTHING;
             CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, n int)",
        );
        let mut running = tail(&db).capturing();
        let tables = ["bare", "mute", "deferred"];
        tables.iter().for_each(|table| write_in_every_way(&db, table));
        running.wait_for_op(1, "insert", "deferred");

        let output = running.stop().succeeded();
        assert_eq!(pluck(&changes(&output.events), "op"), json!(["insert", "insert", "insert"]));
        assert!(output.stderr.contains("rowcast: warning: "), "{}", output.stderr);
        for table in tables {
            assert!(
                text(on_table(&output.events, "schema", table)[0], "inserts_only")
                    .contains("REPLICA IDENTITY")
            );
            assert!(output.stderr.contains(table), "{}", output.stderr);
        }
    }
}

#[test]
fn tables_stay_writable_whatever_becomes_of_their_keys_while_rowcast_is_away() {
    let scripted = Database::shared().with_owner_role();
    run_superuser_script(&scripted);
    for db in [Database::shared(), scripted] {
        let losses = [
            ("loses_key", "ALTER TABLE loses_key DROP CONSTRAINT loses_key_pkey"),
            ("loses_column", "ALTER TABLE loses_column DROP id; ALTER TABLE loses_column ADD m int"),
            ("goes_mute", "ALTER TABLE goes_mute REPLICA IDENTITY NOTHING"),
            ("loses_index", "DROP INDEX by_n"),
            ("loses_type", "DROP DOMAIN code CASCADE; ALTER TABLE loses_type ADD m int"),
            ("made_later", "CREATE TABLE made_later (id int, n int)"),
            ("made_by_query", "CREATE TABLE made_by_query AS SELECT 1 id, 1 n"),
        ];
        db.run(
            "CREATE TABLE loses_key (id int PRIMARY KEY, n int); CREATE TABLE loses_column (id int PRIMARY KEY, n int);
             CREATE TABLE goes_mute (id int PRIMARY KEY, n int);
             CREATE TABLE loses_index (id int, n int NOT NULL); CREATE UNIQUE INDEX by_n ON loses_index (n);
             ALTER TABLE loses_index REPLICA IDENTITY USING INDEX by_n;
             CREATE DOMAIN code AS int; CREATE TABLE loses_type (id code PRIMARY KEY, n int)",
        );
        let mut consumer = Consumer::start_with(&db, Replay::lenient(), &[]);
        for (table, loss) in losses {
            db.run(loss);
            write_in_every_way(&db, table);
        }

        let events = consumer.catch_up().events;
        for (table, _) in losses {
            assert!(!on_table(&events, "insert", table).is_empty(), "no insert of {table}");
            assert!(
                on_table(&events, "schema", table).last().unwrap()["inserts_only"].is_string(),
                "{table}"
            );
        }
    }
}

#[test]
fn an_owner_without_the_script_frees_a_table_soon_after_it_loses_its_key() {
    let db = Database::shared().with_owner_role();
    db.run("CREATE TABLE items (id int PRIMARY KEY, n int)");
    let mut running = tail(&db).capturing();
    db.run("ALTER TABLE items DROP CONSTRAINT items_pkey");
    running.wait_for_events("the new shape", 1, |event| event["inserts_only"].is_string());
    write_in_every_way(&db, "items");
    running.wait_for_op(1, "insert", "items");
}

#[test]
fn a_table_that_gains_a_key_is_read_again_and_then_followed_in_full() {
    for db in [Database::shared(), Database::shared().with_owner_role()] {
        db.run("CREATE TABLE items (id int, n int)");
        let mut consumer = Consumer::start_with(&db, Replay::awaiting_snapshots(), &[]);
        db.run("INSERT INTO items VALUES (1, 1), (2, 2), (3, 3); UPDATE items SET n = 0; DELETE FROM items WHERE id = 3");
        db.run("ALTER TABLE items ADD PRIMARY KEY (id)");
        assert_eq!(on_table(&consumer.catch_up().events, "snapshot_end", "items").len(), 1);

        db.run("UPDATE items SET n = 5 WHERE id = 1; DELETE FROM items WHERE id = 2");
        assert_eq!(pluck(&changes(&consumer.catch_up().events), "op"), json!(["update", "delete"]));
        consumer.assert_has(&["items"]);
    }
}

#[test]
fn an_unchanged_toast_value_is_named_and_is_not_null() {
    let db = Database::shared();
    db.run("CREATE TABLE pages (id int PRIMARY KEY, n int, body text)");
    let mut consumer = Consumer::start(&db);
    db.run(&format!(
        "INSERT INTO pages VALUES (1, 0, {TOASTED}); UPDATE pages SET n = 1; UPDATE pages SET id = 2"
    ));

    let events = consumer.catch_up().events;
    let updates = with_op(&events, "update");
    assert_eq!(pluck(&updates, "after"), json!([{"id": 1, "n": 1}, {"id": 2, "n": 1}]));
    assert_eq!(pluck(&updates, "unchanged"), json!([["body"], ["body"]]));
    consumer.assert_has(&["pages"]);
}

#[test]
fn full_identity_gives_the_whole_old_row_and_fills_in_toast_values() {
    let db = Database::shared();
    db.run(
        "CREATE TABLE pages (id int PRIMARY KEY, n int, body text); ALTER TABLE pages REPLICA IDENTITY FULL",
    );
    let mut consumer = Consumer::start(&db);
    db.run(&format!(
        "INSERT INTO pages VALUES (1, NULL, {TOASTED}); UPDATE pages SET n = 1; DELETE FROM pages"
    ));

    let body = db.value(&format!("SELECT {TOASTED}"));
    let (old, new) = (json!({"id": 1, "n": null, "body": body}), json!({"id": 1, "n": 1, "body": body}));
    let events = consumer.catch_up().events;
    assert_eq!(pluck(&changes(&events), "before"), json!([null, old, new]));
    assert_eq!(pluck(&changes(&events), "after"), json!([old, new, null]));
    assert_eq!(pluck(&changes(&events), "key"), json!([{"id": 1}, {"id": 1}, {"id": 1}]));
}

#[test]
fn a_key_that_is_stored_out_of_line_is_still_given() {
    let db = Database::shared();
    db.run(
        "CREATE TABLE pages (id text PRIMARY KEY, n int); ALTER TABLE pages ALTER id SET STORAGE EXTERNAL",
    );
    let mut consumer = Consumer::start(&db);
    let id = db.value(&format!("INSERT INTO pages VALUES (left({TOASTED}, 2400), 0) RETURNING id"));
    db.run("UPDATE pages SET n = 1");

    assert_eq!(with_op(&consumer.catch_up().events, "update")[0]["key"], json!({"id": id}));
    consumer.assert_has(&["pages"]);
}

#[test]
fn an_old_row_sent_by_key_has_no_other_column() {
    let db = Database::shared();
    db.run("CREATE TABLE lines (note text, line int, invoice int, PRIMARY KEY (invoice, line))");
    let mut consumer = Consumer::start(&db);
    db.run("INSERT INTO lines VALUES ('a', 1, 9); UPDATE lines SET line = 2; DELETE FROM lines");

    assert_eq!(
        pluck(&changes(&consumer.catch_up().events), "before"),
        json!([null, {"invoice": 9, "line": 1}, {"invoice": 9, "line": 2}])
    );
}

#[test]
fn the_identity_index_is_the_key() {
    let db = Database::shared();
    db.run(
        "CREATE TABLE users (id int PRIMARY KEY, mail text NOT NULL UNIQUE);
         ALTER TABLE users REPLICA IDENTITY USING INDEX users_mail_key; INSERT INTO users VALUES (1, 'a')",
    );
    let mut consumer = Consumer::start_with(&db, Replay::strict(), &["--snapshot"]);
    db.run("UPDATE users SET id = 2; UPDATE users SET mail = 'b'; INSERT INTO users VALUES (3, 'c')");

    let events = consumer.catch_up().events;
    assert_eq!(pluck(&changes(&events), "key"), json!([{"mail": "a"}, {"mail": "b"}, {"mail": "c"}]));
    consumer.assert_has(&["users"]);
}

#[test]
fn rows_that_swap_a_deferrable_key_are_matched_whole() {
    let db = Database::shared();
    db.run("CREATE TABLE seats (id int PRIMARY KEY DEFERRABLE, who text); ALTER TABLE seats REPLICA IDENTITY FULL");
    let mut consumer = Consumer::start(&db);
    db.run("INSERT INTO seats VALUES (1, 'a'), (2, 'b'); UPDATE seats SET id = 3 - id");

    assert_eq!(pluck(&with_op(&consumer.catch_up().events, "update"), "key"), json!([null, null]));
    consumer.assert_has(&["seats"]);
}

#[test]
fn identical_rows_without_a_key_are_counted() {
    let db = Database::shared();
    db.run("CREATE TABLE tallies (n int, note text); ALTER TABLE tallies REPLICA IDENTITY FULL");
    let mut consumer = Consumer::start(&db);
    db.run(
        "INSERT INTO tallies SELECT 1, NULL FROM generate_series(1, 4);
         DELETE FROM tallies WHERE ctid = '(0,1)'; UPDATE tallies SET n = 2 WHERE ctid = '(0,2)'",
    );
    consumer.catch_up();
    assert_eq!(consumer.replay.rows("public", "tallies").len(), 3);
    consumer.assert_has(&["tallies"]);
}

#[test]
fn generated_columns_break_no_update_and_read_the_same_by_log_and_snapshot() {
    for db in [Database::shared(), Database::shared().with_owner_role()] {
        db.run(
            "CREATE TABLE sums (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                                twice int GENERATED ALWAYS AS (n * 2) STORED, n int);
             ALTER TABLE sums REPLICA IDENTITY FULL",
        );
        let mut consumer = Consumer::start(&db);
        db.run("INSERT INTO sums (n) VALUES (1); UPDATE sums SET n = 2");

        let expected = match db.major_version() {
            18.. => json!([{"id": 1, "n": 2, "twice": 4}]),
            _ => json!([{"id": 1, "n": 2}]),
        };
        assert_eq!(pluck(&with_op(&consumer.catch_up().events, "update"), "after"), expected);
        assert_eq!(pluck(&with_op(&snapshot(&db).events, "read"), "after"), expected);

        if db.major_version() >= 18 {
            let as_after_an_upgrade = || {
                for name in db.column("SELECT pubname FROM pg_publication") {
                    db.run_as(
                        SUPERUSER,
                        &format!("ALTER PUBLICATION {name} SET (publish_generated_columns = none)"),
                    );
                }
            };
            as_after_an_upgrade();
            assert!(rowcast(["check", &db.url()]).run().stdout().contains("lacks generated columns"));
            Consumer::start(&db);
            db.run("UPDATE sums SET n = 3");
            as_after_an_upgrade();
            run_superuser_script(&db);
            db.run("UPDATE sums SET n = 4");
        }
    }
}

#[test]
fn the_newest_kind_of_generated_column_breaks_no_update_under_full_identity() {
    let db = Database::shared();
    let kind = if db.major_version() >= 18 { "VIRTUAL" } else { "STORED" };
    db.run("CREATE TABLE sums (id int PRIMARY KEY, n int); ALTER TABLE sums REPLICA IDENTITY FULL");
    let mut consumer = Consumer::start_with(&db, Replay::lenient(), &[]);
    db.run(&format!("ALTER TABLE sums ADD twice int GENERATED ALWAYS AS (n * 2) {kind}"));
    write_in_every_way(&db, "sums");

    assert_eq!(with_op(&consumer.catch_up().events, "insert")[0]["after"], json!({"id": 7, "n": 7}));
}
