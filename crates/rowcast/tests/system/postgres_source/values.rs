//! Every type has one form, by log and by snapshot, whatever the database's settings.

use rowcast_testkit::{Database, Server};
use serde_json::{Value, json};

use super::harness::{Consumer, snapshot};
use crate::support::events::{pluck, with_op};
use crate::support::process::Output;

/// A type, a literal of it, and the JSON that it must become.
type Case = (&'static str, &'static str, &'static str);

const NUMBERS: &[Case] = &[
    ("bool", "true", "true"),
    ("bool", "false", "false"),
    ("int2", "-32768", "-32768"),
    ("int4", "2147483647", "2147483647"),
    ("int8", "-9223372036854775808", "-9223372036854775808"),
    ("int8", "9007199254740993", "9007199254740993"),
    ("float4", "0.1", "0.1"),
    ("float4", "1.2345678", "1.2345678"),
    ("float8", "0.30000000000000004", "0.30000000000000004"),
    ("float8", "-0", "-0.0"),
    ("float8", "NaN", r#""NaN""#),
    ("float8", "Infinity", r#""Infinity""#),
    ("float4", "-Infinity", r#""-Infinity""#),
    ("numeric(12,2)", "19.9", r#""19.90""#),
    (
        "numeric",
        "-123456789012345678901234567890.000000000010",
        r#""-123456789012345678901234567890.000000000010""#,
    ),
    ("numeric", "1e-20", r#""0.00000000000000000001""#),
    ("numeric", "NaN", r#""NaN""#),
    ("numeric", "-Infinity", r#""-Infinity""#),
    ("money", "-1234.5", r#""-$1,234.50""#),
];

const TEXTS: &[Case] = &[
    ("text", "", r#""""#),
    ("text", "a\"b\\c\n\t\r\u{1}\u{8}\u{b}\u{c}é😀", r#""a\"b\\c\n\t\r\u0001\b\u000b\fé😀""#),
    ("text", "\\N", r#""\\N""#),
    ("varchar(5)", "null", r#""null""#),
    ("char(4)", "ab", r#""ab  ""#),
    ("\"char\"", "x", r#""x""#),
    ("name", "Name", r#""Name""#),
    ("bytea", "\\x00ff105c", r#""AP8QXA==""#),
    ("bytea", "", r#""""#),
    ("uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", r#""a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11""#),
    (
        "json",
        r#"{"b": 1,  "b": 12345678901234567890.10}"#,
        r#""{\"b\": 1,  \"b\": 12345678901234567890.10}""#,
    ),
    ("jsonb", r#"{"b":1.10,"a":[]}"#, r#""{\"a\": [], \"b\": 1.10}""#),
    ("jsonb", "null", r#""null""#),
    ("jsonpath", "$.a[*]", r#""$.\"a\"[*]""#),
    ("xml", "<a>b</a>", r#""<a>b</a>""#),
];

const TIMES: &[Case] = &[
    ("date", "2026-03-01", r#""2026-03-01""#),
    ("date", "0044-03-15 BC", r#""-0043-03-15""#),
    ("date", "0001-01-01 BC", r#""0000-01-01""#),
    ("date", "12345-01-02", r#""+12345-01-02""#),
    ("date", "infinity", r#""infinity""#),
    ("time", "10:00:00.123456", r#""10:00:00.123456""#),
    ("time", "24:00:00", r#""24:00:00""#),
    ("timetz", "01:30:00+05:30", r#""20:00:00Z""#),
    ("timetz", "23:00:00.123456-02", r#""01:00:00.123456Z""#),
    ("timestamp", "2026-03-01 10:00:00", r#""2026-03-01T10:00:00""#),
    ("timestamp", "0044-03-15 12:00:00 BC", r#""-0043-03-15T12:00:00""#),
    ("timestamp", "294276-12-31 23:59:59.999999", r#""+294276-12-31T23:59:59.999999""#),
    ("timestamp", "-infinity", r#""-infinity""#),
    ("timestamptz", "2026-03-01 01:00:00.123456+03", r#""2026-02-28T22:00:00.123456Z""#),
    ("timestamptz", "0044-03-15 12:00:00+00 BC", r#""-0043-03-15T12:00:00Z""#),
    ("timestamptz", "infinity", r#""infinity""#),
    ("interval", "P1Y2M-3DT4H5M6.5S", r#""1 year 2 mons -3 days +04:05:06.5""#),
];

const OTHERS: &[Case] = &[
    ("inet", "192.0.2.1/24", r#""192.0.2.1/24""#),
    ("inet", "192.0.2.1", r#""192.0.2.1""#),
    ("cidr", "2001:db8::/32", r#""2001:db8::/32""#),
    ("macaddr", "08002b010203", r#""08:00:2b:01:02:03""#),
    ("macaddr8", "08002b0102030405", r#""08:00:2b:01:02:03:04:05""#),
    ("bit(4)", "0101", r#""0101""#),
    ("varbit", "1", r#""1""#),
    ("point", "(1.5,2)", r#""(1.5,2)""#),
    ("line", "{1,2,3}", r#""{1,2,3}""#),
    ("lseg", "[(0,0),(1,1)]", r#""[(0,0),(1,1)]""#),
    ("box", "(0,0),(1,1)", r#""(1,1),(0,0)""#),
    ("path", "[(0,0),(1,1)]", r#""[(0,0),(1,1)]""#),
    ("polygon", "((0,0),(1,1),(1,0))", r#""((0,0),(1,1),(1,0))""#),
    ("circle", "<(0,0),2>", r#""<(0,0),2>""#),
    ("tsvector", "cat:1 a", r#""'a' 'cat':1""#),
    ("tsquery", "a & b", r#""'a' & 'b'""#),
    ("pg_lsn", "16/B374D848", r#""16/B374D848""#),
    ("pg_snapshot", "10:20:14", r#""10:20:14""#),
    ("txid_snapshot", "10:20:", r#""10:20:""#),
    ("tid", "(1,2)", r#""(1,2)""#),
    ("regclass", "pg_class", r#""pg_class""#),
    ("regtype", "int4", r#""integer""#),
    ("int2vector", "1 2", r#""1 2""#),
    ("oidvector", "1 2", r#""1 2""#),
    ("int4range", "[1,5]", r#""[1,6)""#),
    ("int8range", "empty", r#""empty""#),
    ("numrange", "(1.50,)", r#""(1.50,)""#),
    ("daterange", "[2026-03-01,2026-03-02]", r#""[2026-03-01,2026-03-03)""#),
    ("tsrange", "[2026-03-01,)", r#""[\"2026-03-01 00:00:00\",)""#),
    ("tstzrange", "[2026-03-01 03:00+03,)", r#""[\"2026-03-01 00:00:00+00\",)""#),
    ("int4multirange", "{[1,2),[5,6)}", r#""{[1,2),[5,6)}""#),
];

const ARRAYS: &[Case] = &[
    ("int[]", "{}", "[]"),
    ("int[]", "{1,NULL,3}", "[1,null,3]"),
    ("int[]", "{{1,2},{3,4}}", "[[1,2],[3,4]]"),
    ("int[]", "[-1:0][5:5]={{1},{2}}", "[[1],[2]]"),
    ("int8[]", "{9223372036854775807}", "[9223372036854775807]"),
    ("bool[]", "{t,f}", "[true,false]"),
    ("float8[]", "{1.5,NaN,-Infinity}", r#"[1.5,"NaN","-Infinity"]"#),
    ("numeric[]", "{1.50,NaN}", r#"["1.50","NaN"]"#),
    (
        "text[]",
        r#"{"NULL",NULL,"","a,b","{c}","d\"e\\f"," g"}"#,
        r#"["NULL",null,"","a,b","{c}","d\"e\\f"," g"]"#,
    ),
    ("bytea[]", r#"{"\\x00ff"}"#, r#"["AP8="]"#),
    ("date[]", r#"{"0044-03-15 BC",infinity}"#, r#"["-0043-03-15","infinity"]"#),
    ("timestamptz[]", r#"{"2026-03-01 03:00+03"}"#, r#"["2026-03-01T00:00:00Z"]"#),
    ("jsonb[]", r#"{"null",NULL,"{\"a\":1}"}"#, r#"["null",null,"{\"a\": 1}"]"#),
    ("box[]", "{(1,1),(0,0);(3,3),(2,2)}", r#"["(1,1),(0,0)","(3,3),(2,2)"]"#),
];

const USER_TYPES: &str = "
    CREATE TYPE mood AS ENUM ('so so'); CREATE TYPE pair AS (n int, note text);
    CREATE DOMAIN amount AS int; CREATE DOMAIN small_amount AS amount; CREATE DOMAIN moment AS timestamptz;
    CREATE DOMAIN amounts AS int[]; CREATE TYPE span AS RANGE (subtype = float8)";

const OF_USER_TYPES: &[Case] = &[
    ("mood", "so so", r#""so so""#),
    ("mood[]", r#"{"so so"}"#, r#"["so so"]"#),
    ("pair", "(1,a b)", r#""(1,\"a b\")""#),
    ("pair[]", r#"{"(1,)"}"#, r#"["(1,)"]"#),
    ("amount", "5", "5"),
    ("small_amount", "5", "5"),
    ("amount[]", "{5}", "[5]"),
    ("amounts", "{5,6}", "[5,6]"),
    ("moment", "2026-03-01 03:00+03", r#""2026-03-01T00:00:00Z""#),
    ("span", "[1.5,2)", r#""[1.5,2)""#),
];

fn all_cases() -> Vec<Case> {
    [NUMBERS, TEXTS, TIMES, OTHERS, ARRAYS, OF_USER_TYPES].concat()
}

fn create_table(db: &Database, cases: &[Case]) {
    let columns: Vec<_> =
        cases.iter().enumerate().map(|(index, case)| format!("c{index} {}", case.0)).collect();
    db.run(&format!("{USER_TYPES}; CREATE TABLE things (id int PRIMARY KEY, {})", columns.join(", ")));
}

/// Inserts one row with all the literals and one of NULLs, and checks both ways of reading them.
#[track_caller]
fn assert_forms(db: &Database, consumer: &mut Consumer, cases: &[Case]) {
    let literals: Vec<_> = cases.iter().map(|case| format!("$literal${}$literal$", case.1)).collect();
    db.run(&format!("INSERT INTO things VALUES (1, {}); INSERT INTO things VALUES (2)", literals.join(", ")));
    for (op, output) in [("insert", consumer.catch_up()), ("read", snapshot(db))] {
        let rows: Vec<_> =
            output.events.iter().zip(&output.lines).filter(|(event, _)| event["op"] == op).collect();
        let [(values, line), (nulls, _)] = rows[..] else {
            panic!("expected two rows\n{}", output.summary())
        };
        let mut wrong = Vec::new();
        for (index, (kind, literal, expected)) in cases.iter().enumerate() {
            let (column, parsed) = (format!("c{index}"), serde_json::from_str::<Value>(expected).unwrap());
            let has_digits =
                [',', '}'].iter().any(|end| line.contains(&format!("\"{column}\":{expected}{end}")));
            let found = &values["after"][&column];
            if *found != parsed || (parsed.is_number() && !has_digits) {
                wrong.push(format!("{kind} {literal:?} is {found}, not {expected}"));
            }
            assert_eq!(nulls["after"].get(&column), Some(&Value::Null), "NULL of {kind}");
        }
        assert!(wrong.is_empty(), "in `{op}`:\n{}", wrong.join("\n"));
    }
}

#[test]
fn every_type_has_its_form() {
    let (db, mut cases) = (Database::shared().with_owner_role(), all_cases());
    if db.major_version() >= 15 {
        cases.push(("numeric(5,-2)", "12345", r#""12300""#));
    }
    create_table(&db, &cases);
    assert_forms(&db, &mut Consumer::start(&db), &cases);
}

#[test]
fn types_that_are_made_after_the_start_have_the_same_forms() {
    let db = Database::shared();
    let mut consumer = Consumer::start(&db);
    create_table(&db, OF_USER_TYPES);
    assert_forms(&db, &mut consumer, OF_USER_TYPES);
}

#[test]
fn the_settings_of_the_database_change_no_form() {
    let db = Database::shared();
    for setting in [
        "DateStyle = 'German, DMY'",
        "IntervalStyle = sql_standard",
        "TimeZone = 'Asia/Kathmandu'",
        "extra_float_digits = -5",
        "bytea_output = escape",
        "client_encoding = LATIN1",
        "standard_conforming_strings = off",
        "default_transaction_isolation = serializable",
    ] {
        db.run(&format!("ALTER DATABASE {} SET {setting}", db.name));
    }
    create_table(&db, &all_cases());
    assert_forms(&db, &mut Consumer::start(&db), &all_cases());
    // The event trigger runs with the application's settings.
    db.run("CREATE TABLE scratch (id int PRIMARY KEY)");
    db.run("ALTER TABLE scratch SET UNLOGGED");
}

/// The rows that `insert` adds, which must be the same by log and by snapshot.
#[track_caller]
fn captured(db: &Database, table: &str, insert: &[&str]) -> Vec<Value> {
    db.run(table);
    let mut consumer = Consumer::start(db);
    insert.iter().for_each(|statement| db.run(statement));
    let rows = |output: Output, op| -> Vec<_> {
        with_op(&output.events, op).iter().map(|row| json!([row["after"], row["value_types"]])).collect()
    };
    let by_log = rows(consumer.catch_up(), "insert");
    assert_eq!(by_log, rows(snapshot(db), "read"));
    by_log
}

#[test]
fn floats_at_the_ends_of_their_range_read_back_the_same() {
    let db = Database::shared();
    db.run("CREATE TABLE floats (x float8)");
    let mut consumer = Consumer::start(&db);
    let floats = [f64::MAX, f64::MIN_POSITIVE, 5e-324, -1e15, 123_456_789.125];
    floats.iter().for_each(|float| db.run(&format!("INSERT INTO floats VALUES ('{float:e}')")));

    let digits = |line: &String| line.split_once(r#""x":"#)?.1.split('}').next()?.parse::<f64>().ok();
    assert_eq!(consumer.catch_up().lines.iter().filter_map(digits).collect::<Vec<_>>(), floats);
    assert_eq!(snapshot(&db).lines.iter().filter_map(digits).collect::<Vec<_>>(), floats);
}

#[test]
fn an_enum_label_that_is_added_later_arrives() {
    let rows = captured(
        &Database::shared(),
        "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE days (mood mood)",
        &["ALTER TYPE mood ADD VALUE 'glad'", "INSERT INTO days VALUES ('glad')"],
    );
    assert_eq!(rows, [json!([{"mood": "glad"}, null])]);
}

#[test]
fn null_is_not_the_default_and_not_json_null() {
    let db = Database::shared();
    db.run("CREATE TABLE notes (n int DEFAULT 5, doc jsonb DEFAULT 'null')");
    let mut consumer = Consumer::start(&db);
    db.run("INSERT INTO notes VALUES (NULL, NULL), (DEFAULT, DEFAULT)");
    assert_eq!(
        pluck(&with_op(&consumer.catch_up().events, "insert"), "after"),
        json!([{"n": null, "doc": null}, {"n": 5, "doc": "null"}])
    );
}

#[test]
fn text_of_a_windows_1251_database_arrives_as_utf8() {
    let rows = captured(
        &Database::create(&Server::shared(), "ENCODING 'WIN1251'"),
        "CREATE TABLE \"заказы\" (\"имя\" text PRIMARY KEY, tags text[])",
        &["INSERT INTO \"заказы\" VALUES ('Ёжик', '{да}')"],
    );
    assert_eq!(rows, [json!([{"имя": "Ёжик", "tags": ["да"]}, null])]);
}

#[test]
fn ddl_of_a_windows_1251_database_arrives_as_utf8_and_a_byte_with_no_character_is_a_gap() {
    let db = Database::create(&Server::shared(), "ENCODING 'WIN1251'");
    let mut consumer = Consumer::start(&db);
    let create = "CREATE TABLE заказы (имя text PRIMARY KEY)";
    db.run(&format!("{create}; INSERT INTO заказы VALUES ('Ёжик')"));
    let events = consumer.catch_up().events;
    assert_eq!(pluck(&with_op(&events, "ddl"), "sql"), json!([create]));
    assert_eq!(pluck(&with_op(&events, "schema"), "table"), json!(["заказы"]));

    db.run(r"INSERT INTO заказы VALUES (E'\x98')");
    consumer.try_to_catch_up().failed_with("0x98", "--snapshot");
}

#[test]
fn text_that_is_not_utf8_arrives_as_marked_base64() {
    let rows = captured(
        &Database::create(&Server::shared(), "ENCODING 'SQL_ASCII'"),
        "CREATE TABLE notes (id int PRIMARY KEY, note text)",
        &[r"INSERT INTO notes VALUES (1, 'café'), (2, E'caf\351')"],
    );
    assert_eq!(
        rows,
        [
            json!([{"id": 1, "note": "café"}, null]),
            json!([{"id": 2, "note": "Y2Fm6Q=="}, {"after": {"note": "raw_text"}}]),
        ]
    );
}
