//! Any column holds any type, and each value comes out the same live and in a snapshot.

use serde_json::{Value, json};

use super::harness::{App, Consumer};
use crate::support::events::with_op;
use crate::support::process::Output;

/// Each literal, its JSON, and its type where the JSON leaves that open.
const VALUES: [(&str, &str, Option<&str>); 17] = [
    ("NULL", "null", None),
    ("'null'", "\"null\"", None),
    ("9223372036854775807", "9223372036854775807", None),
    ("-9223372036854775808", "-9223372036854775808", None),
    ("1.0", "1.0", None),
    ("0.1 + 0.2", "0.30000000000000004", None),
    ("1.0 / 3", "0.3333333333333333", None),
    ("-0.0", "-0.0", None),
    ("9e999", "\"Infinity\"", Some("float")),
    ("-9e999", "\"-Infinity\"", Some("float")),
    ("''", "\"\"", None),
    ("'007'", "\"007\"", None),
    ("'Жук 🐞 \"\\'", "\"Жук 🐞 \\\"\\\\\"", None),
    ("CAST(x'610062' AS TEXT)", "\"a\\u0000b\"", None),
    ("CAST(x'61ff' AS TEXT)", "\"Yf8=\"", Some("raw_text")),
    ("x''", "\"\"", Some("binary")),
    ("x'00ff10'", "\"AP8Q\"", Some("binary")),
];

fn lines_with_op<'a>(output: &'a Output, op: &str) -> Vec<(&'a String, &'a Value)> {
    output.lines.iter().zip(&output.events).filter(|(_, event)| event["op"] == op).collect()
}

#[test]
fn every_storage_class_comes_out_exactly() {
    for table in ["t(id INTEGER PRIMARY KEY, v)", "t(id, v)"] {
        let app = App::new(&format!("CREATE TABLE {table}"));
        let mut consumer = Consumer::started(&app);
        for (id, (literal, ..)) in VALUES.iter().enumerate() {
            app.run(&format!("INSERT INTO t VALUES ({id}, {literal})"));
        }
        for (output, op) in [(consumer.catch_up(), "insert"), (app.snapshot(), "read")] {
            let rows = lines_with_op(&output, op);
            assert_eq!(rows.len(), VALUES.len());
            for ((line, event), (_, json, type_name)) in rows.into_iter().zip(VALUES) {
                assert!(line.contains(&format!("\"v\":{json}}}")), "{line} lacks {json}");
                assert_eq!(event["value_types"]["after"]["v"].as_str(), type_name, "{line}");
            }
        }
    }
}

#[test]
fn each_affinity_gives_the_same_live_and_in_a_snapshot() {
    for key in ["PRIMARY KEY", ""] {
        let app = App::new(&format!(
            "CREATE TABLE t(id INT {key}, i BIGINT, r DOUBLE, t VARCHAR(9), b BLOB, n DECIMAL(9, 2), g REAL AS (i))"
        ));
        let mut consumer = Consumer::started(&app);
        for (id, (v, ..)) in VALUES.iter().enumerate() {
            app.run(&format!("INSERT INTO t VALUES ({id}, {v}, {v}, {v}, {v}, {v})"));
        }
        app.run("UPDATE t SET id = id + 100");
        let (live, snapshot) = (consumer.catch_up(), app.snapshot());
        let images = |output, op| {
            let image = |event: &Value| (event["after"].to_string(), event["value_types"]["after"].clone());
            Vec::from_iter(with_op(output, op).into_iter().map(image))
        };
        assert_eq!(images(&live.events, "update"), images(&snapshot.events, "read"));
        let columns = with_op(&snapshot.events, "schema")[0]["columns"].as_array().unwrap();
        let kinds: Value = columns.iter().map(|column| column["kind"].clone()).collect();
        assert_eq!(kinds, json!(["integer", "integer", "float", "text", "binary", "any", "float"]));
    }
}

#[test]
fn a_column_left_out_has_its_default_and_null_stays_null() {
    let app = App::new("CREATE TABLE t(id INTEGER PRIMARY KEY, v DEFAULT 5)");
    let mut consumer = Consumer::started(&app);
    app.run("INSERT INTO t(id) VALUES (1); INSERT INTO t VALUES (2, NULL)");
    consumer.follow();
    assert_eq!(consumer.replay.rows("main", "t"), [json!({"id": 1, "v": 5}), json!({"id": 2, "v": null})]);
}

#[test]
fn a_utf16_database_comes_out_as_utf8() {
    let app = App::in_mode(
        "delete",
        "PRAGMA encoding = 'UTF-16be'; CREATE TABLE t(k TEXT PRIMARY KEY, v UNIQUE);
         INSERT INTO t VALUES ('я', 1), ('🐞', 2), ('\u{ffee}', 3)",
    );
    assert_eq!(app.query("PRAGMA encoding"), [json!({"encoding": "UTF-16be"})]);
    let mut consumer = Consumer::new(&app, Default::default());
    consumer.catch_up_with(&["--snapshot", "--snapshot-rows", "1"]);
    app.run("REPLACE INTO t VALUES ('ю', 1); INSERT OR IGNORE INTO t VALUES ('🐞', 9)");
    assert_eq!(consumer.follow(), ["delete \"я\"", "insert \"ю\""]);
}
