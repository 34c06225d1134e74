//! Every type and charset, from the binlog and by snapshot, against the server's own text.

use rowcast_testkit::MysqlDatabase;
use serde_json::json;

use super::harness::{Consumer, assert_rebuilt, numbers, snapshot};
use crate::support::events::on_table;
use crate::support::replay::Replay;

const TYPES: &[(&str, &[&str])] = &[
    ("tinyint(1)", &["-1", "127", "-128"]),
    ("tinyint unsigned", &["255"]),
    ("smallint", &["-32768", "32767"]),
    ("mediumint", &["-5", "-8388608", "8388607"]),
    ("mediumint unsigned", &["16777215"]),
    ("int(6) zerofill", &["0", "42", "4294967295"]),
    ("bigint", &["-9223372036854775808", "9223372036854775807"]),
    ("bigint unsigned", &["18446744073709551615"]),
    ("float", &["0.1", "1.2345678", "-3.4e38", "1e-38", "3"]),
    ("float(30)", &["0.1234567890123"]),
    ("double(7,2)", &["12345.67", "-0.01"]),
    ("double precision", &["1.7976931348623157e308", "-2.5e-300", "0"]),
    ("decimal", &["0", "-9999999999"]),
    (
        "decimal(65,30)",
        &["-99999999999999999999999999999999999.999999999999999999999999999999", "0.000000001"],
    ),
    ("decimal(18,9)", &["1000000.5", "-0.000000001", "0"]),
    ("decimal(3,3)", &["0.5", "-0.001"]),
    ("numeric(6,2) zerofill", &["1.5", "0"]),
    ("bit", &["1", "0"]),
    ("bit(10)", &["b'1010000011'"]),
    ("bit(64)", &["18446744073709551615", "256"]),
    ("year", &["0", "1901", "2155"]),
    ("date", &["'0000-00-00'", "'2020-00-15'", "'2021-02-31'", "'9999-12-31'", "'0001-01-01'"]),
    ("time", &["'-838:59:59'", "'838:59:59'", "'00:00:00'", "'24:00:00'"]),
    ("time(1)", &["'-00:00:00.1'", "'-01:02:03.9'", "'10:00:00.5'"]),
    ("time(4)", &["'-00:00:01.0001'", "'-100:00:00'", "'00:00:00.0010'"]),
    ("time(6)", &["'-00:00:00.000001'", "'-838:59:58.999999'", "'10:20:30.12'"]),
    ("datetime", &["'0000-00-00 00:00:00'", "'9999-12-31 23:59:59'", "'2020-10-10 10:10:10'"]),
    ("datetime(3)", &["'1000-01-01 00:00:00.001'", "'2020-10-10 10:10:10'"]),
    ("datetime(6)", &["'1969-12-31 23:59:59.999999'"]),
    ("timestamp null", &["'0000-00-00 00:00:00'", "'2038-01-19 03:14:07'", "'2024-02-29 12:00:00'"]),
    ("timestamp(5) null", &["'2026-03-01 10:20:30.12345'", "'2026-03-01 10:20:30.1'"]),
    ("char(5)", &["''", "'ab  '", "' é🙂'"]),
    ("char(255)", &["repeat('🙂', 255)"]),
    ("varchar(63)", &["'a '", "'\\0\\\\\"\\n'"]),
    ("national varchar(100)", &["'Привет'"]),
    ("char(3) character set binary", &["'a'"]),
    ("binary(4)", &["x''", "x'0100'", "x'20202020'"]),
    ("varbinary(300)", &["x'00ff00'", "x''"]),
    ("tinytext", &["'tiny'"]),
    ("text(20000)", &["repeat('я', 40000)"]),
    ("long", &["'long'"]),
    ("longblob", &["repeat(x'00ff', 50000)"]),
    ("enum('a', 'it''s', 'b ', 'é,\\\\', '🙂', 'why?')", &["'no such'", "2", "3", "4", "5", "6"]),
    ("set('a','b','c','d','e','f','g','h','🙂')", &["''", "'🙂,a'", "511"]),
    ("geometry", &["ST_GeomFromText('LINESTRING(0 0, 1 1.5)')"]),
    ("point", &["point(1, -2)"]),
    (
        "json",
        &[
            "'null'",
            r#"'{"b": [1, -1, 70000, -3000000000, 18446744073709551615, 1.0, true], "aa": {}, "": "\\"\\u0001\\n🙂"}'"#,
            "json_array(1.50, cast('2020-01-01 10:00:00.5' as datetime(1)), date'2020-01-02', time'-10:00:00.5')",
            "json_array(1e15, 1e14, 1e-7, 1e-15, 1e-16, 1234567890123456.7e0, -0e0, unhex(repeat('41', 60)))",
            "json_object('large', json_array(repeat('x', 70000), 1, 70000, false))",
        ],
    ),
];
const MARIADB_TYPES: &[(&str, &[&str])] = &[
    ("uuid", &["'00112233-4455-1677-8899-aabbccddeeff'", "'123e4567-e89b-42d3-a456-426614170000'"]),
    ("enum('é') character set binary", &["1"]),
    ("int default @@server_id", &["1"]),
    ("inet4", &["'10.0.0.0'"]),
    (
        "inet6",
        &[
            "'::'",
            "'::1'",
            "'1::'",
            "'::ffff:1.2.3.4'",
            "'::1.2.3.4'",
            "'1:0:2:3:4:0:5:6'",
            "'1:0:0:2:0:0:0:3'",
        ],
    ),
    ("text compressed", &["''", "'short'", "repeat('long ', 1000)"]),
    ("varchar(500) compressed", &["'short'", "repeat('é', 400)"]),
    ("varbinary(255) compressed", &["repeat('b', 255)"]),
];

#[test]
fn every_type_is_the_same_from_the_binlog_and_by_snapshot() {
    let db = MysqlDatabase::shared();
    let types = [TYPES, if db.server.is_mariadb() { MARIADB_TYPES } else { &[] }].concat();
    let columns =
        String::from_iter(types.iter().enumerate().map(|(at, (kind, _))| format!(", c{at} {kind}")));
    let row = |id: usize| {
        String::from_iter(types.iter().map(|(_, values)| format!(", {}", values.get(id).unwrap_or(&"NULL"))))
    };
    let rows = Vec::from_iter((0..8).map(|id| format!("({id}{})", row(id)))).join(", ");

    // One table is described by the server, and one by its statement.
    db.run(&format!("CREATE TABLE described (id int PRIMARY KEY{columns})"));
    let output = Consumer::start(&db).follow_without_snapshot(&format!(
        "CREATE TABLE followed (id int PRIMARY KEY{columns}); SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+03:00';
         INSERT INTO described VALUES {rows}; INSERT INTO followed SELECT * FROM described;
         UPDATE followed SET id = id + 100; DELETE FROM followed WHERE id = 100"
    ));
    let shapes = ["described", "followed"]
        .map(|table| on_table(&output.events, "schema", table)[0]["columns"].clone());
    assert_eq!(shapes[0], shapes[1]);
    let first = &on_table(&output.events, "insert", "described")[0]["after"];
    let some =
        json!([first["c0"], first["c3"], first["c7"], first["c8"], first["c20"], first["c23"], first["c36"]]);
    assert_eq!(some, json!([-1, -5, u64::MAX, 0.1, 0, "-00:00:00.1", "AAAAAA=="]));
    assert_rebuilt(&db, Replay::strict().feed(&snapshot(&db, &[])));
}

#[test]
fn random_numbers_and_times_come_out_exactly() {
    let db = MysqlDatabase::shared();
    let mut consumer = Consumer::start(&db);
    consumer.follow_without_snapshot(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, d decimal(40,13), t2 time(2), t3 time(3), t5 time(5), at datetime(4),
                         ts timestamp(2) NULL, j json);
         SET sql_mode = '';
         INSERT INTO t SELECT i, (rand(1) - 0.5) * pow(10, i % 35 - 10), sec_to_time((rand(2) - 0.5) * pow(10, i % 7)),
             sec_to_time((rand(3) - 0.5) * pow(10, i % 7)), sec_to_time((rand(4) - 0.5) * pow(10, i % 7)),
             '1000-01-01' + INTERVAL rand(5) * 2e17 MICROSECOND, from_unixtime(1 + rand(6) * 2e9),
             json_array((rand(7) - 0.5) * pow(10, i % 50 - 25), round(rand(8) * 100) * pow(10, i % 40 - 20))
         FROM {}",
        numbers(999)
    ));
    assert_rebuilt(&db, Replay::strict().feed(&snapshot(&db, &[])));
}

#[test]
fn text_in_every_charset_of_the_server_becomes_utf8() {
    const TEXT: &str = "plain ~\\\\[ é€Ÿ Привет ґ αβγ שלום سلام ไทย ąčő 日本語 ｶﾅ ①～ 丂 한글 汉字 體 ᠠ 🙂";
    let db = MysqlDatabase::shared();
    let charsets = db.column("SELECT character_set_name FROM information_schema.character_sets");
    assert!(charsets.len() > 35);
    let columns =
        String::from_iter(charsets.iter().map(|name| format!(", `{name}` text CHARACTER SET `{name}`")));
    let values = String::from_iter(charsets.iter().map(|name| format!(", convert('{TEXT}' USING `{name}`)")));
    let mut consumer = Consumer::start(&db);
    let output = consumer.follow_without_snapshot(&format!(
        "CREATE TABLE t (id char(3) CHARACTER SET utf16 PRIMARY KEY{columns}); SET sql_mode = '';
         INSERT INTO t VALUES ('é '{values})"
    ));
    let row = &on_table(&output.events, "insert", "t")[0]["after"];
    assert!(
        row["latin1"].as_str().unwrap().contains("é€Ÿ") && row["sjis"].as_str().unwrap().contains("日本語")
    );
    assert_rebuilt(&db, Replay::strict().feed(&snapshot(&db, &[])));

    // The server would show a question mark for this byte.
    db.run("INSERT INTO t (id, cp1251) VALUES ('raw', x'c098')");
    for (output, op) in [(consumer.catch_up(), "insert"), (snapshot(&db, &[]), "read")] {
        let event =
            *on_table(&output.events, op, "t").iter().find(|event| event["key"]["id"] == "raw").unwrap();
        assert_eq!(
            json!([event["after"]["cp1251"], event["value_types"]["after"]]),
            json!(["wJg=", { "cp1251": "raw_text" }])
        );
    }
}

#[test]
fn a_row_larger_than_a_packet_comes_out_whole() {
    let db = MysqlDatabase::shared();
    Consumer::start(&db).follow_without_snapshot(
        "CREATE TABLE t (id int PRIMARY KEY, body longtext); INSERT INTO t VALUES (1, repeat('0123456789', 1700000)), (2, 'next')",
    );
}
