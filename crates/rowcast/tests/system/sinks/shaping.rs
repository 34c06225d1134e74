//! What a sink leaves out, and what it renames.

use serde_json::json;

use super::shop::{Shop, story};
use crate::support::events::{pluck, with_op};
use crate::support::tree::Engine;

#[test]
fn a_transaction_with_nothing_left_is_not_sent() {
    let (shop, flags) = (Shop::new(Engine::Postgres), ["--ops", "Insert, truncate", "--snapshot"]);
    shop.order(1);
    assert_eq!(story(&shop.catch_up("-", &flags).events), ["read orders 1"]);
    shop.db.run("DELETE FROM orders");
    shop.db.run("CREATE SCHEMA other");
    shop.db.run("INSERT INTO orders VALUES (2, 'a'); UPDATE orders SET note = 'b'; TRUNCATE orders");
    let events = shop.catch_up("-", &flags).events;
    let ops = pluck(&events.iter().collect::<Vec<_>>(), "op");
    assert_eq!(ops, json!(["begin", "schema", "insert", "truncate", "commit"]));
    assert!(shop.catch_up("-", &[]).events.is_empty());
}

#[test]
fn rows_shapes_and_ddl_all_have_the_new_names() {
    let (shop, flags) = (Shop::new(Engine::Postgres), ["--rename", "public=dw", "--rename", "orders=sales"]);
    shop.catch_up("-", &flags);
    shop.db
        .run("ALTER TABLE orders ADD total int; INSERT INTO orders VALUES (1); INSERT INTO items VALUES (2)");
    let events = shop.catch_up("-", &flags).events;
    assert_eq!(story(&events), ["insert sales 1", "insert items 2"]);
    assert_eq!(pluck(&with_op(&events, "ddl"), "table"), json!(["sales"]));
    assert!(events.iter().all(|event| event["table"].is_null() || event["schema"] == "dw"));
}

#[test]
fn two_tables_are_never_sent_under_one_name() {
    let shop = Shop::new(Engine::Sqlite);
    shop.catch_up("-", &[]);
    shop.db.run("INSERT INTO orders VALUES (1, 'a'); INSERT INTO items VALUES (2)");
    shop.pipe("-", &["--rename", "orders=items"])
        .run()
        .failed_with("would both be sent as main.items", "apart");
    assert_eq!(story(&shop.catch_up("-", &[]).events), ["insert orders 1", "insert items 2"]);
}

#[test]
fn with_truncates_left_out_debeziums_format_has_none_before_a_snapshot_either() {
    let (shop, flags) =
        (Shop::new(Engine::Postgres), ["--format", "debezium", "--ops", "insert,update,delete"]);
    shop.order(1);
    shop.catch_up("-", &flags);
    shop.db.run("ALTER TABLE orders ADD total int DEFAULT 5");
    assert_eq!(pluck(&shop.catch_up("-", &flags).events.iter().collect::<Vec<_>>(), "op"), json!(["r"]));
}
