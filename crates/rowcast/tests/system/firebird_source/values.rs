//! The journal and a snapshot give the same exact values.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rowcast_testkit::FirebirdDatabase;
use serde_json::{Value, json};

use super::{Tail, database, rows_of};
use crate::support::events::{brief, on_table, pluck};
use crate::support::process::Output;

/// Gives the journal's events. The snapshot goes a row at a time, so that each key is a place to go on from.
#[track_caller]
fn assert_captured(url: String, write: impl FnOnce(), tables: &[(&str, Value)]) -> Output {
    let tail = Tail::start(url.clone(), &[]);
    write();
    let journal = tail.catch_up();
    let snapshot = Tail::new(url, &["--snapshot", "--snapshot-rows", "1"]).catch_up();
    for (table, expected) in tables {
        for (op, output) in [("insert", &journal), ("read", &snapshot)] {
            let found = rows_of(output, op, table);
            assert!(
                found == *expected,
                "{op} {table}:\n{:.3000}\n{}\n{}",
                found.to_string(),
                brief(expected),
                output.stderr
            );
        }
    }
    journal
}

fn run(db: &FirebirdDatabase, sql: &str) -> impl FnOnce() {
    move || db.run(sql)
}

#[test]
fn every_type_keeps_its_edge_values() {
    let db = database(
        "UTF8",
        3,
        r#"CREATE TABLE numbers (id bigint PRIMARY KEY, s smallint, n numeric(18,4), d decimal(4,2), f float,
             x double precision, b boolean, twice COMPUTED BY (1 / 0), list int[2]);
           CREATE TABLE times (t timestamp, d date, c time, PRIMARY KEY (t, d, c));
           CREATE TABLE "Odd ""name"" я_45678901234567890" ("a b" char(4) PRIMARY KEY, v varchar(9), o char(2) CHARACTER SET octets,
             w varchar(3) CHARACTER SET octets, memo blob sub_type text);
           CREATE TABLE floats (a double precision PRIMARY KEY, b float, c float, d float, e float, f float, g float, h float)"#,
    );
    let sql = r#"INSERT INTO numbers (id, s, n, d, f, x, b) VALUES (-9223372036854775807 - 1, -32768, -922337203685477.5807, -0.05, 0.1, 1e0 / 3, true);
        INSERT INTO numbers (id) VALUES (0);
        INSERT INTO numbers (id, s, n, d, f, x, b) VALUES (9223372036854775807, 0, 922337203685477.5807, 1.5, 16777216, 0.1e0 + 0.2e0, false);
        INSERT INTO times VALUES ('0001-01-01 00:00', '9999-12-31', '00:00');
        INSERT INTO times VALUES ('0001-01-01 00:00', '9999-12-31', '23:59:59.9999');
        INSERT INTO times VALUES ('2026-03-01 10:00:00.5', '0001-01-01', '01:02:03.0004');
        INSERT INTO "Odd ""name"" я_45678901234567890" VALUES ('', '', x'', x'', '');
        INSERT INTO "Odd ""name"" я_45678901234567890" VALUES ('1;', NULL, NULL, NULL, NULL);
        INSERT INTO "Odd ""name"" я_45678901234567890" VALUES ('я', '😀;2; ', x'FF20', x'2000', 'щ ');
        INSERT INTO floats VALUES (0.1e0, 1, 2, 3, 4, 5, 6, NULL); INSERT INTO floats VALUES (1e300, 1, 2, 3, 4, 5, NULL, 7)"#;
    let numbers = json!([
        {"id": i64::MIN, "s": -32768, "n": "-922337203685477.5807", "d": "-0.05", "f": 0.1, "x": 1.0 / 3.0, "b": true},
        {"id": 0, "s": null, "n": null, "d": null, "f": null, "x": null, "b": null},
        {"id": i64::MAX, "s": 0, "n": "922337203685477.5807", "d": "1.50", "f": 16_777_216, "x": 0.1 + 0.2, "b": false},
    ]);
    let times = json!([
        {"t": "0001-01-01T00:00:00", "d": "9999-12-31", "c": "00:00:00"},
        {"t": "0001-01-01T00:00:00", "d": "9999-12-31", "c": "23:59:59.9999"},
        {"t": "2026-03-01T10:00:00.5", "d": "0001-01-01", "c": "01:02:03.0004"},
    ]);
    let texts = json!([
        {"a b": "", "v": "", "o": "AAA=", "w": "", "memo": ""},
        {"a b": "1;", "v": null, "o": null, "w": null, "memo": null},
        {"a b": "я", "v": "😀;2; ", "o": "/yA=", "w": "IAA=", "memo": "щ "},
    ]);
    let floats = json!([
        {"a": 0.1, "b": 1, "c": 2, "d": 3, "e": 4, "f": 5, "g": 6, "h": null},
        {"a": 1e300, "b": 1, "c": 2, "d": 3, "e": 4, "f": 5, "g": null, "h": 7},
    ]);
    let tables = [
        ("numbers", numbers),
        ("times", times),
        (r#"Odd "name" я_45678901234567890"#, texts),
        ("floats", floats),
    ];
    let journal = assert_captured(db.url(), run(&db, sql), &tables);
    assert!(journal.stderr.contains(r#""LIST" of main.numbers is left out"#), "{}", journal.stderr);
}

#[test]
fn a_legacy_database_is_read_in_its_own_character_sets_and_dialect() {
    let db = database(
        "WIN1251",
        1,
        "CREATE TABLE goods (code char(6) NOT NULL PRIMARY KEY COLLATE pxw_cyrl, name varchar(20), raw varchar(9) CHARACTER SET none,
           memo blob sub_type text, wide varchar(20000), price numeric(9,2), total numeric(15,2), made date)",
    );
    let sql = "INSERT INTO goods VALUES ('Ёж', 'Чай № 1 ', x'F7E0E9', 'Ђ€', rpad(_win1251 x'FF', 20000, _win1251 x'FF'), 0.10, 1234567890123.45, '2026-03-01 10:00:00.5');
        INSERT INTO goods (code, made) VALUES ('яд', '0099-12-31')";
    let rows = json!([
        {"code": "Ёж", "name": "Чай № 1 ", "raw": "чай", "memo": "Ђ€", "wide": "я".repeat(20_000), "price": "0.10",
         "total": 1_234_567_890_123.45, "made": "2026-03-01T10:00:00.5"},
        {"code": "яд", "name": null, "raw": null, "memo": null, "wide": null, "price": null, "total": null, "made": "0099-12-31T00:00:00"},
    ]);
    assert_captured(db.url() + "?charset=WIN1251", run(&db, sql), &[("goods", rows)]);

    // WIN1251 has no character for this byte.
    let odd = database(
        "WIN1251",
        3,
        "CREATE TABLE t (v varchar(2), memo blob sub_type text, dos char(2) CHARACTER SET dos437)",
    );
    let sql = "INSERT INTO t VALUES (_win1251 x'E098', _win1251 x'98', 'é')";
    assert_captured(odd.url(), run(&odd, sql), &[("t", json!([{"v": "4Jg=", "memo": "mA==", "dos": "é"}]))]);

    // With no charset in the URL, text that is not UTF-8 comes as its bytes.
    let tail = Tail::start(db.url(), &[]);
    db.run("UPDATE goods SET wide = NULL WHERE price > 0");
    assert_eq!(rows_of(&tail.catch_up(), "update", "goods")[0]["raw"], STANDARD.encode([0xF7, 0xE0, 0xE9]));
}

#[test]
fn rows_and_blobs_of_any_size_arrive_whole_and_a_key_is_compared_by_its_bytes() {
    let db = database(
        "UTF8",
        3,
        "CREATE TABLE big (a varchar(7000), data blob, b varchar(7000), other blob sub_type -5);
         CREATE TABLE tags (name varchar(9) PRIMARY KEY COLLATE unicode_ci)",
    );
    let mut random = fastrand::Rng::with_seed(1);
    let data = Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(3 << 20));
    let sql =
        "INSERT INTO big VALUES (rpad('😀', 7000, '😀'), ?, rpad('b', 5000, 'b'), CAST(x'0102' AS blob))";
    let row = json!({"a": "😀".repeat(7000), "data": STANDARD.encode(&data), "b": "b".repeat(5000), "other": "AQI="});
    assert_captured(db.url(), || db.session().run_with_blobs(sql, &[&data]), &[("big", json!([row]))]);

    let tail = Tail::start(db.url(), &[]);
    db.run("UPDATE big SET data = NULL; INSERT INTO tags VALUES ('a')");
    db.run("UPDATE tags SET name = 'a'; UPDATE tags SET name = 'A'; UPDATE tags SET name = 'A '");
    let events = tail.catch_up().events;
    let update = on_table(&events, "update", "big")[0];
    assert!(update["before"] == row && update["after"]["data"].is_null());
    assert_eq!(
        pluck(&on_table(&events, "update", "tags"), "before"),
        json!([null, {"name": "a"}, {"name": "A"}])
    );
}

#[test]
fn a_snapshot_reads_keys_that_the_index_and_a_comparison_order_differently() {
    let db = database("UTF8", 3, "CREATE TABLE t (a varchar(4), b varchar(4), PRIMARY KEY (a, b))");
    let keys = ["", "\n", "a", "a\n", "a\n\n", "a \t", "a b", "b "];
    let rows = Vec::from_iter(keys.iter().flat_map(|a| keys.map(|b| (*a, b))));
    db.run(&String::from_iter(rows.iter().map(|(a, b)| format!("INSERT INTO t VALUES ('{a}', '{b}');"))));
    let sorted = |mut rows: Vec<Value>| {
        rows.sort_by_key(Value::to_string);
        rows
    };
    let expected = sorted(rows.iter().map(|(a, b)| json!({"a": a, "b": b})).collect());
    for piece in ["1", "3"] {
        let output = Tail::new(db.url(), &["--snapshot", "--snapshot-rows", piece]).catch_up();
        assert_eq!(sorted(rows_of(&output, "read", "t").as_array().unwrap().clone()), expected);
    }
}
