//! Each PostgreSQL type, by snapshot and through the stream.

use rowcast_testkit::Database;
use serde_json::{Value, json};

use super::{assert_conforms, read, schema_of, serve, snapshot};

/// The type, a value, its JSON, and its schema's type and name.
type Case = (&'static str, &'static str, &'static str, &'static str);

const ENCODED: &[Case] = &[
    ("smallint", "-32768", "-32768", "int16"),
    ("oid", "4294967295", "4294967295", "int64"),
    ("real", "3", "3.0", "float"),
    ("float8", "-Infinity", r#""-Infinity""#, "double"),
    ("numeric(12,2)", "19.90", r#""B8Y=""#, "bytes Decimal"),
    (
        "numeric(50)",
        "-340282366920938463463374607431768211456",
        r#""/wAAAAAAAAAAAAAAAAAAAAA=""#,
        "bytes Decimal",
    ),
    ("numeric", "1.50", r#"{"scale":2,"value":"AJY="}"#, "struct VariableScaleDecimal"),
    ("price", "2.5", r#""GQ==""#, "bytes Decimal"),
    ("price[]", "{2.5,NULL}", r#"["GQ==",null]"#, "array"),
    ("money", "-1234.56", r#""/h3A""#, "bytes Decimal"),
    ("bool", "t", "true", "boolean"),
    ("bytea", r"\x00ff", r#""AP8=""#, "bytes"),
    ("date", "0001-12-31 BC", "-719163", "int32 Date"),
    ("time", "24:00:00", "86400000000", "int64 MicroTime"),
    ("time(0)", "00:00:01", "1000", "int32 Time"),
    ("timetz", "01:00:00.5+02", r#""23:00:00.5Z""#, "string ZonedTime"),
    ("timestamp(3)", "1969-12-31 23:59:59.999", "-1", "int64 Timestamp"),
    ("timestamp", "10000-01-01", "253402300800000000", "int64 MicroTimestamp"),
    ("timestamp", "-infinity", "-9223372036832400000", "int64 MicroTimestamp"),
    ("timestamptz", "2026-03-01 10:00:00.5+02", r#""2026-03-01T08:00:00.500000Z""#, "string ZonedTimestamp"),
    ("timestamptz(0)", "2026-03-01 10:00:00+00", r#""2026-03-01T10:00:00Z""#, "string ZonedTimestamp"),
    ("interval", "-1 mon +1 day -100:00:00.5", "-2903400500000", "int64 MicroDuration"),
    ("bit", "1", "true", "boolean"),
    ("varbit", "1000000001", r#""AQI=""#, "bytes Bits"),
    (
        "point",
        "(1,-2)",
        r#"{"x":1.0,"y":-2.0,"wkb":"AQEAAAAAAAAAAADwPwAAAAAAAADA","srid":null}"#,
        "struct Point",
    ),
    ("jsonb", "[1]", r#""[1]""#, "string Json"),
    ("xml", "<a/>", r#""<a/>""#, "string Xml"),
    ("hstore", "a=>NULL, \"b\\\"\"=>\"\\\\\n\"", r#""{\"a\":null,\"b\\\"\":\"\\\\\\n\"}""#, "string Json"),
    ("ltree", "a.b", r#""a.b""#, "string Ltree"),
    ("citext", "Ab", r#""Ab""#, "string"),
    ("tsvector", "a", r#""'a'""#, "string Tsvector"),
    ("cidr", "10.0.0.0/8", r#""10.0.0.0/8""#, "string"),
    ("date[]", "{1970-01-03}", "[2]", "array"),
];

/// Debezium has no encoding for these, or leaves the column out.
const NATIVE: &[Case] = &[
    ("numeric(5,2)", "NaN", r#""NaN""#, "string"),
    ("numeric", "Infinity", r#""Infinity""#, "string"),
    ("numeric[]", "{1.5,NaN}", r#"["1.5","NaN"]"#, "array"),
    ("date", "infinity", r#""infinity""#, "string"),
    ("timestamp", "294276-12-31 23:59:59", r#""+294276-12-31T23:59:59""#, "string"),
    ("interval", "178000000 years", r#""178000000 years""#, "string"),
    ("date[]", "{{1970-01-02},{NULL}}", "[[1],[null]]", "array"),
    ("circle", "<(1,2),3>", r#""<(1,2),3>""#, "string"),
    ("money_pair", "(1,2)", r#""(1,2)""#, "string"),
];

#[track_caller]
fn assert_encoded(cases: &[Case]) {
    let db = Database::shared();
    let list = |item: fn(usize, &Case) -> String| {
        Vec::from_iter(cases.iter().enumerate().map(|(n, case)| item(n, case))).join(", ")
    };
    db.run(&format!(
        "CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE EXTENSION citext; CREATE TYPE money_pair AS (a int, b int);
         CREATE DOMAIN amount AS numeric(4,1); CREATE DOMAIN price AS amount; CREATE TABLE t ({})",
        list(|n, case| format!("c{n} {}", case.0))
    ));
    let served = serve(&db.url());
    db.run(&format!(
        "SET lc_monetary = 'C'; INSERT INTO t VALUES ({})",
        list(|_, case| format!("'{}'", case.1))
    ));
    let plain = read(&served, "debezium").remove(0);
    for message in
        [read(&served, "debezium-schema").remove(0), snapshot(&db.url(), "debezium-schema").remove(0)]
    {
        assert_conforms(&message);
        assert_eq!(message["payload"]["after"], plain["after"]);
        for (n, (type_name, _, json, schema)) in cases.iter().enumerate() {
            let (column, expected) = (format!("c{n}"), serde_json::from_str::<Value>(json).unwrap());
            let found = schema_of(&message, &column);
            let name = found["name"].as_str().and_then(|name| name.rsplit('.').next());
            let found = Vec::from_iter(found["type"].as_str().into_iter().chain(name)).join(" ");
            assert_eq!(json!([plain["after"][column], found]), json!([expected, schema]), "{type_name}");
        }
    }
}

#[test]
fn each_type_has_debeziums_encoding() {
    assert_encoded(ENCODED);
}

#[test]
fn a_value_with_no_encoding_stays_true_and_its_schema_says_so() {
    assert_encoded(NATIVE);
}
