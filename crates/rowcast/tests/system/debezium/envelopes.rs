//! What each kind of change becomes.

use rowcast_format::Format;
use rowcast_testkit::Database;
use serde_json::{Value, json};

use super::{assert_conforms, outline, read, records, schema_of, serve};
use crate::postgres_source::harness::TOASTED;
use crate::sqlite_source::harness::App;

#[test]
fn changes_become_envelopes_keys_and_tombstones() {
    let db = Database::shared();
    db.run("CREATE TABLE t (id text PRIMARY KEY, n int NOT NULL, note text DEFAULT 'none')");
    let served = serve(&db.url());
    db.run(
        r"INSERT INTO t VALUES ('a', 1, NULL); UPDATE t SET n = 2; UPDATE t SET id = E'🙂\b\x1f'; DELETE FROM t; TRUNCATE t",
    );
    let (odd, row) = ("🙂\u{8}\u{1f}", |id: &str, n: i32| json!({ "id": id, "n": n, "note": null }));
    let lines = read(&served, "debezium");
    let expected = json!([
        ["c", null, row("a", 1)],
        ["u", null, row("a", 2)],
        ["d", row("a", 0), null],
        ["c", null, row(odd, 2)],
        ["d", row(odd, 0), null],
        ["t", null, null]
    ]);
    assert_eq!(outline(&lines), expected);
    let source = &lines[0]["source"];
    let named = ["connector", "name", "db", "schema", "table", "snapshot"].map(|field| source[field].clone());
    assert_eq!(named, ["postgresql", "shop", &db.name, "public", "t", "false"]);
    let begin = served.read_all("s").into_iter().find(|event| event["op"] == "begin").unwrap();
    let committed: jiff::Timestamp = begin["time"].as_str().unwrap().parse().unwrap();
    assert_eq!(json!([source["txId"].to_string(), source["lsn"]]), json!([begin["xid"], begin["scn"]]));
    let times =
        json!([committed.as_millisecond(), committed.as_microsecond(), committed.as_nanosecond() as i64]);
    assert_eq!(json!([source["ts_ms"], source["ts_us"], source["ts_ns"]]), times);
    assert!(lines[0]["ts_us"].as_i64() >= source["ts_us"].as_i64());
    let sources = |lines: Vec<Value>| Vec::from_iter(lines.iter().map(|line| line["source"].clone()));
    assert_eq!(sources(read(&served, "debezium")), sources(lines));

    let summary = |record: &Value| json!([record["key_text"], record["value"]["op"], record["part"]]);
    let (old, new) = (r#"{"id":"a"}"#, r#"{"id":"\uD83D\uDE42\b\u001F"}"#);
    let expected = json!([
        [old, "c", 0],
        [old, "u", 0],
        [old, "d", 0],
        [old, null, 1],
        [new, "c", 2],
        [new, "d", 0],
        [new, null, 1],
        [null, "t", 0]
    ]);
    assert_eq!(Value::from_iter(records(&served, Format::Debezium).iter().map(summary)), expected);
    for record in records(&served, Format::DebeziumSchema) {
        [&record["key"], &record["value"]]
            .into_iter()
            .filter(|part| !part.is_null())
            .for_each(assert_conforms);
    }
}

#[test]
fn a_large_value_that_did_not_change_is_marked_and_never_null() {
    let db = Database::shared();
    db.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, body text, data bytea, words text[], amounts numeric[]);
         INSERT INTO t VALUES (1, {TOASTED}, {TOASTED}::bytea, ARRAY[{TOASTED}],
                               (SELECT array_agg(random()::numeric) FROM generate_series(1, 2000)))"
    ));
    let served = serve(&db.url());
    db.run("UPDATE t SET id = id");
    let (update, marker) = (read(&served, "debezium-schema").remove(0), "__debezium_unavailable_value");
    let data = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
    let expected = json!({ "id": 1, "body": marker, "data": data, "words": [marker], "amounts": marker });
    assert_eq!(update["payload"]["after"], expected);
    assert_conforms(&update);
}

#[test]
fn rows_that_went_with_no_delete_are_cleared_by_a_truncate() {
    let db = Database::shared();
    db.run(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
         CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
         INSERT INTO t VALUES (1), (2)",
    );
    let served = serve(&db.url());
    served.sql("EXEC DBMS_YSTREAM_ADM.SNAPSHOT('s', 't')");
    served.read_all("s");
    db.run("DROP TABLE t1");
    let lines = read(&served, "debezium");
    let row = |id: i32| json!(["r", null, { "id": id }]);
    assert_eq!(outline(&lines), json!([row(1), row(2), ["t", null, null], row(2)]));
    assert!(lines.iter().all(|line| line["source"]["snapshot"] == "true"));
}

#[test]
fn a_sqlite_column_gives_whatever_it_holds() {
    let app = App::new(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INT NOT NULL DEFAULT 5, price NUMERIC, name TEXT DEFAULT 'it''s', data BLOB)",
    );
    let served = serve(app.path.to_str().unwrap());
    app.run("INSERT INTO t VALUES (1, 2, 3, 'a', x'01'), (2, 'two', 9007199254740993, x'ff', 'text')");
    let (lines, with_schema) = (read(&served, "debezium"), read(&served, "debezium-schema"));
    assert_eq!(lines[0]["after"], json!({ "id": 1, "n": 2, "price": 3.0, "name": "a", "data": "AQ==" }));
    let odd =
        json!({ "id": 2, "n": "two", "price": 9_007_199_254_740_993_i64, "name": "/w==", "data": "text" });
    assert_eq!((&lines[1]["after"], &with_schema[1]["payload"]["after"]), (&odd, &odd));
    assert_eq!(lines[0].get("value_types"), None);
    assert_eq!(
        lines[1]["value_types"],
        json!({ "after": { "n": "text", "name": "binary", "data": "text" } })
    );
    assert_eq!(json!([lines[0]["source"]["connector"], lines[0]["source"]["db"]]), json!(["sqlite", "app"]));

    with_schema.iter().for_each(assert_conforms);
    assert_eq!(schema_of(&with_schema[0], "n"), json!({ "type": "int64", "optional": false, "default": 5 }));
    assert_eq!(schema_of(&with_schema[0], "name")["default"], "it's");
    let types = |row: usize| {
        ["price", "name", "data"].map(|column| schema_of(&with_schema[row], column)["type"].clone())
    };
    assert_eq!(types(0), ["double", "string", "bytes"]);
    assert_eq!(types(1), ["int64", "bytes", "string"]);
}
