use super::*;

/// Each type, with values that are hard for it.
const TYPES: [(&str, &[&str]); 31] = [
    ("boolean", &["t", "f"]),
    ("smallint", &["-32768"]),
    ("bigint", &["9223372036854775807", "-9223372036854775808"]),
    ("real", &["0.1", "NaN", "-0", "3.4028235e38", "1e-45", "-Infinity"]),
    ("float8", &["0.30000000000000004", "NaN", "-0", "1.7976931348623157e308", "5e-324", "Infinity"]),
    ("numeric", &["1.500", "NaN", "-Infinity", "123456789012345678901234567890.000000000000000000001"]),
    ("numeric(6, 2)", &["-9999.99", "0", "NaN"]),
    ("money", &["-12.34"]),
    ("text", &["", "\\N", "a\tb\nc\r\\.", "я😀 ", "NULL"]),
    ("varchar(3)", &["яя "]),
    ("char(4)", &["a", ""]),
    ("\"char\"", &["x"]),
    ("name", &["a b"]),
    ("bytea", &["\\x", "\\x00ff5c"]),
    ("date", &["0044-03-15 BC", "infinity", "5874897-12-31"]),
    ("time(3)", &["24:00:00", "00:00:00.001"]),
    ("timetz", &["10:00:00.5+05:45"]),
    ("timestamp", &["294276-12-31 23:59:59.999999", "-infinity", "0001-01-01 00:00:00 BC"]),
    ("timestamptz(0)", &["2026-03-01 10:00:00+02", "0044-03-15 12:00:00+00 BC", "infinity"]),
    ("interval", &["1 year -2 days 00:00:00.000001"]),
    ("uuid", &["A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"]),
    ("json", &["null", "{\"a\": 1,  \"a\": 1e400}"]),
    ("jsonb", &["null", "[12345678901234567890.10]"]),
    ("inet", &["10.0.0.1", "::1/64"]),
    ("bit(3)", &["101"]),
    ("int[]", &["{}", "[0:1][1:1]={{1},{NULL}}"]),
    ("varchar(2)[]", &["{\"\",NULL,\"a,\"}"]),
    ("tstzrange", &["empty", "[2026-03-01,)"]),
    ("point", &["(0.1,-0)"]),
    ("tsvector", &["a:1 b"]),
    ("citext", &["Tea"]),
];

#[test]
fn every_type_travels_exactly_as_a_value_and_as_a_key() {
    let is_key = |kind: &str| !matches!(kind, "json" | "point");
    let (mut schema, mut inserts) = (String::from("CREATE EXTENSION citext;"), String::new());
    for (n, (kind, values)) in TYPES.iter().enumerate() {
        schema += &format!(
            "CREATE TABLE t{n} (id {} PRIMARY KEY, v {kind}, w {kind});",
            if is_key(kind) { kind } else { "int" }
        );
        for (place, value) in values.iter().enumerate() {
            let key = if is_key(kind) { format!("'{value}'") } else { place.to_string() };
            inserts += &format!("INSERT INTO t{n} VALUES ({key}, '{value}');");
        }
    }
    let (central, branch) = pair(&schema);
    let each = |statement: &str| {
        (0..TYPES.len()).map(|n| statement.replace("{t}", &format!("t{n}"))).collect::<String>()
    };
    let count: usize = TYPES.iter().map(|(_, values)| values.len()).sum();
    let all = each("SELECT t::text FROM {t} t ORDER BY 1;");
    for (site, statements, count) in [
        (&central, inserts, count),
        (&branch, each("UPDATE {t} SET w = v, v = NULL;"), count),
        (&central, each("DELETE FROM {t};"), 0),
    ] {
        site.run(&statements);
        let expected = site.lines(&all);
        central.sync(&branch);
        assert_eq!((central.lines(&all), branch.lines(&all)), (expected.clone(), expected.clone()));
        assert_eq!(expected.len(), count);
    }
}

#[test]
fn what_would_be_rounded_or_cut_is_parked() {
    let cases = [
        ("numeric(5, 2)", "'1.005'", "'1.50'"),
        ("int", "1.5", "2"),
        ("smallint", "40000", "-32768"),
        ("real", "0.123456789", "0.1"),
        ("boolean", "2", "1"),
        ("varchar(3)", "'abc  '", "'ab '"),
        ("text", "'a' || char(0)", "'a'"),
        ("text", "x'00'", "''"),
        ("date", "'2026-03-01 10:00:00'", "'2026-03-01'"),
        ("date", "'2026-02-30'", "'2024-02-29'"),
        ("timestamp(0)", "'2026-03-01 10:00:00.5'", "'2026-03-01T10:00:00'"),
        ("timestamptz", "'now'", "'2026-03-01 10:00:00+02:00'"),
        ("numeric(3, 1)[]", "'{1.25}'", "'{1.5}'"),
        ("daterange", "'[today,)'", "'[2026-03-01,)'"),
        ("interval", "'0.0000001 seconds'", "'1 hour'"),
        ("jsonb", "'{'", "'{}'"),
        ("jsonb", r#"'{"a": 1, "a": 2}'"#, r#"'{"a": {"a": 2}}'"#),
        ("jsonb[]", r#"'{"{\"a\": 1, \"a\": 2}"}'"#, r#"'{"{\"a\": 1}"}'"#),
    ];
    let columns: String = cases.iter().enumerate().map(|(n, (kind, ..))| format!(", c{n} {kind}")).collect();
    let central = central(&format!(
        "CREATE TABLE t (id int PRIMARY KEY {columns}); CREATE TABLE days (day timestamp, id uuid, PRIMARY KEY (day, id))"
    ));
    let branch = SiteDb::sqlite();
    branch.join(2, &central);
    for (n, (_, bad, good)) in cases.iter().enumerate() {
        branch.run(&format!("INSERT INTO t (id, c{n}) VALUES ({n}, {bad}), (100 + {n}, {good})"));
    }
    let id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    branch.run(&format!(
        "INSERT INTO days VALUES ('2026-03-01 10:00:00', '{id}'), ('2026-03-02T10:00', '{id}'),
                                 ('2026-02-30 10:00:00', '{id}'), ('2026-03-03 10:00:00', upper('{id}'))"
    ));
    central.sync_with_parked(&branch);
    assert_eq!(
        central.lines("SELECT min(id), count(*) FROM t"),
        [format!("100|{}", cases.len())],
        "{:#?}",
        parked(&central)
    );
    assert_eq!(central.lines("SELECT day FROM days"), ["2026-03-01 10:00:00"]);
    assert_eq!(parked(&central).len(), cases.len() + 3);
    assert!(parked(&central).contains(&r#"0|the column "c0" cannot hold 1.005 exactly"#.into()));
}

#[test]
fn tables_from_sqlite_hold_what_it_does_not_enforce() {
    let (central, branch) = (SiteDb::sqlite(), empty());
    central.run(
        "CREATE TABLE \"Kinds\" (id INTEGER PRIMARY KEY, code VARCHAR(2) UNIQUE DEFAULT 'x', at DATETIME DEFAULT CURRENT_TIMESTAMP);
         CREATE TABLE things (id INT PRIMARY KEY, kind INT REFERENCES kinds, price NUMERIC(4, 1), size FLOAT, data BLOB, anything);
         INSERT INTO kinds (code) VALUES ('longer');
         INSERT INTO things VALUES (9000000000, 1, 12345.25, 0.123456789012, x'00', 7), (2, NULL, 1, 2, NULL, 'seven')",
    );
    central.init(1);
    central.add_tables(&["--all"]);
    branch.join(2, &central);
    assert!(branch.try_run("UPDATE things SET kind = 5").unwrap_err().contains("foreign key"));
    branch.run("INSERT INTO \"Kinds\" DEFAULT VALUES; UPDATE things SET kind = NULL");
    central.sync(&branch);
    let things = central.lines("SELECT price, size, data, typeof(anything) FROM things ORDER BY id");
    assert_eq!(things, ["1|2|NULL|text", "12345.25|0.123456789012|\\x00|integer"]);
    central.command(&["verify"], &[&branch.url()]).run().succeeded();
}

#[test]
fn a_character_that_the_encoding_lacks_parks_its_row_alone() {
    let central = central("CREATE TABLE words (word text PRIMARY KEY, note text)");
    let branch = SiteDb::in_postgres(database_with("ENCODING 'WIN1251'"));
    branch.join(2, &central);
    central.run("INSERT INTO words VALUES ('чай', 'да'), ('😀', 'key'), ('note', '😀')");
    central.sync_with_parked(&branch);
    assert_eq!((contents(&branch, "words"), parked(&branch).len()), (vec!["(чай,да)".into()], 2));
    central.run("DELETE FROM words");
    central.sync(&branch);
    assert_same(&central, &branch, "words", 0);
}

#[test]
fn a_key_longer_than_an_index_entry_travels() {
    let (central, branch) = pair("CREATE TABLE words (word text PRIMARY KEY, n int)");
    central.run("INSERT INTO words SELECT repeat('a:', 5000) || i, i FROM generate_series(1, 3) i");
    central.sync(&branch);
    branch.run("UPDATE words SET n = 7 WHERE n = 1; DELETE FROM words WHERE n = 2");
    central.sync(&branch);
    assert_same(&central, &branch, "words", 2);
}
