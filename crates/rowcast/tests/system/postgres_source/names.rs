//! Awkward names, and the filters that pick tables by name.

use rowcast_testkit::Database;
use serde_json::json;

use super::harness::{Consumer, source_rows};
use crate::support::events::{changes, text, with_op};
use crate::support::replay::Replay;

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[test]
fn any_name_works_for_a_schema_a_table_and_a_column() {
    let (long_a, long_b) = ("x".repeat(62) + "a", "x".repeat(62) + "b");
    let names =
        ["a\"b", "it's", "a.b", "a$$b", "two words", "Mixed", "Заказы", "select", "a\\b%s", &long_a, &long_b];
    for db in [Database::shared(), Database::shared().with_owner_role()] {
        let for_each_name = |sql: &str| db.run(&names.map(|name| sql.replace('@', &quoted(name))).join(";"));
        for_each_name(
            "CREATE SCHEMA @; CREATE TABLE @.@ (@ int PRIMARY KEY, n int); INSERT INTO @.@ VALUES (1), (2)",
        );
        let mut consumer =
            Consumer::start_with(&db, Replay::strict(), &["--snapshot", "--snapshot-rows", "1"]);
        for_each_name(
            "ALTER TABLE @.@ ADD m int; UPDATE @.@ SET @ = 3 WHERE @ = 1; CREATE TABLE @.later (@ int)",
        );
        for_each_name("INSERT INTO @.later VALUES (1)");

        consumer.catch_up();
        for name in names {
            for table in [name, "later"] {
                consumer.replay.assert_table(name, table, &source_rows(&db, name, table));
            }
        }
    }
}

#[test]
fn filters_pick_the_same_tables_for_snapshot_and_log() {
    let db = Database::shared();
    let tables = ["public.items", "public.\"Odd, one\"", "shop.items", "shop.secrets"];
    db.run("CREATE SCHEMA shop");
    for table in tables {
        db.run(&format!("CREATE TABLE {table} (id serial PRIMARY KEY); INSERT INTO {table} DEFAULT VALUES"));
    }
    let cases: [(&[&str], &[&str]); 5] = [
        (&["--tables", "ITEMS"], &["public.items"]),
        (&["--tables", "\"Odd, one\", shop.items"], &["public.Odd, one", "shop.items"]),
        (&["--schemas", "shop", "--tables", "items"], &["public.items", "shop.items", "shop.secrets"]),
        (&["--schemas", "shop", "--exclude-tables", "shop.secrets"], &["shop.items"]),
        (&["--exclude-tables", "items"], &["public.Odd, one", "shop.items", "shop.secrets"]),
    ];
    for (filter, expected) in cases {
        let mut consumer = Consumer::new(&db, Replay::strict(), &[filter, &["--snapshot"]].concat());
        let by_snapshot = consumer.catch_up().events;
        tables.iter().for_each(|table| db.run(&format!("INSERT INTO {table} DEFAULT VALUES")));
        let by_log = consumer.catch_up().events;

        for events in [with_op(&by_snapshot, "snapshot_end"), changes(&by_log)] {
            let mut found: Vec<_> = events
                .iter()
                .map(|event| format!("{}.{}", text(event, "schema"), text(event, "table")))
                .collect();
            found.sort();
            assert_eq!(found, expected, "with {filter:?}");
        }
        assert_eq!(with_op(&by_log, "begin").len(), expected.len(), "an empty transaction sends nothing");
    }
}

#[test]
fn a_filter_may_name_a_table_that_is_made_later() {
    let db = Database::shared();
    let mut consumer = Consumer::start_with(&db, Replay::strict(), &["--tables", "shop.items"]);
    db.run(
        "CREATE SCHEMA shop; CREATE TABLE shop.items (id int PRIMARY KEY); INSERT INTO shop.items VALUES (1)",
    );
    consumer.catch_up();
    consumer.replay.assert_table("shop", "items", &[json!({"id": 1})]);
}

#[test]
fn a_table_that_is_renamed_into_the_filter_arrives_whole() {
    for db in [Database::shared(), Database::shared().with_owner_role()] {
        db.run("CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE rebuilt (id int PRIMARY KEY)");
        let mut consumer = Consumer::start_with(&db, Replay::awaiting_snapshots(), &["--tables", "items"]);
        db.run("INSERT INTO items VALUES (1); INSERT INTO rebuilt VALUES (2), (3)");
        db.run("ALTER TABLE items RENAME TO retired; ALTER TABLE rebuilt RENAME TO items");
        db.run("DELETE FROM items WHERE id = 3");
        consumer.catch_up();
        consumer.assert_has(&["items"]);
    }
}
