use super::harness::{Pair, exact_rows, shell};
use crate::support::tree::SiteDb;

#[test]
fn any_value_in_any_column_arrives_unchanged() {
    let types =
        ["INT", "TEXT", "REAL", "BLOB", "", "DECIMAL(5,2)", "BOOLEAN", "DATETIME", "JSON", "UUID", "STRING"];
    let columns =
        Vec::from_iter(types.iter().enumerate().map(|(place, name)| format!("c{place} {name}"))).join(", ");
    let pair = Pair::new(&format!("CREATE TABLE t(id INTEGER PRIMARY KEY, {columns})"));
    pair.branch.run(&format!(
        "WITH sample(v) AS (VALUES (NULL), (1), (9007199254740993), (1.005), (0.1 + 0.2), (1e300), (5e-324), (-9e999), (1.0),
             ('true'), ('NaN'), ('Infinity'), ('2026-03-01T10:00:00.500Z'), ('{{ \"b\": 1.50, \"a\": 1 }}'), (''), (x'00ff'),
             ('A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'), ('a' || char(0)), (CAST(x'ff' AS TEXT)))
         INSERT INTO t SELECT NULL{} FROM sample",
        ", v".repeat(types.len())
    ));
    pair.sync(&["t"]);
    assert_eq!(exact_rows(&pair.central, "t").len(), 19);
}

#[test]
fn a_value_that_the_columns_affinity_would_alter_is_parked() {
    let branch = SiteDb::sqlite();
    branch.run("CREATE TABLE t(id TEXT PRIMARY KEY, big REAL, code NUMERIC)");
    let pair =
        Pair::of(SiteDb::sqlite(), branch, "CREATE TABLE t(id TEXT PRIMARY KEY, code TEXT, big INT)", &["t"]);
    pair.central
        .run("INSERT INTO t VALUES ('fits', '7', 3), ('zeros', '007', 3), ('digits', '7', 9007199254740993)");
    pair.central.sync_with_parked(&pair.branch);
    assert_eq!(pair.branch.lines("SELECT id FROM t"), ["fits"]);
    assert_eq!(
        pair.branch.lines("SELECT REASON FROM REPL$CONFLICT ORDER BY REPLID"),
        [
            r#"the column "big" cannot hold 9007199254740993 exactly"#,
            r#"the column "code" cannot hold "007" exactly"#
        ]
    );
}

#[test]
fn a_table_of_postgresql_is_made_with_types_that_hold_its_values() {
    let (central, branch) = (SiteDb::postgres(), SiteDb::missing_sqlite());
    central.run(
        "CREATE TABLE rates(rate numeric(5,2) PRIMARY KEY, name varchar(9) NOT NULL DEFAULT 'it''s' UNIQUE);
         CREATE TABLE t(id serial PRIMARY KEY, rate numeric(5,2) REFERENCES rates ON DELETE CASCADE, long numeric(30,10),
             free numeric CHECK (free > 0), ratio float8, spot point, doc jsonb, is_on boolean DEFAULT true,
             at timestamptz DEFAULT now(), token uuid DEFAULT gen_random_uuid());
         INSERT INTO rates VALUES (1.5, 'low'), (2, 'high');
         INSERT INTO t VALUES (1, 1.5, 12345678901234567890.0123456789, 1.10, 'NaN', '(1,2)', '10')",
    );
    central.init(1);
    central.add_tables(&["--all"]);
    let warnings = branch.join(2, &central).stderr;
    assert!(warnings.contains("t_free_check") && warnings.contains("token"), "{warnings}");
    assert_eq!(
        branch.lines("SELECT type FROM pragma_table_info('t')").join(" "),
        "INTEGER DECIMAL(5,2) TEXT TEXT REAL TEXT TEXT BOOLEAN TIMESTAMPTZ TEXT"
    );
    assert_eq!(branch.lines("SELECT long, free, ratio FROM t"), ["12345678901234567890.0123456789|1.10|NaN"]);
    assert!(branch.try_run("INSERT INTO rates VALUES (3, 'low')").is_err());
    assert!(branch.try_run("INSERT INTO t(rate) VALUES (9)").is_err());

    branch.run(
        "UPDATE rates SET name = 'lower' WHERE rate = 1.5; DELETE FROM rates WHERE rate = 2; INSERT INTO rates(rate) VALUES (0.1);
         UPDATE t SET is_on = 0; INSERT INTO t(rate) VALUES (0.1)",
    );
    central.sync(&branch);
    assert_eq!(central.lines("SELECT * FROM rates ORDER BY 1"), ["0.10|it's", "1.50|lower"]);
    assert_eq!(
        central.lines("SELECT long, free, ratio, is_on, at > now() - interval '1 hour' FROM t ORDER BY id"),
        ["12345678901234567890.0123456789|1.10|NaN|f|t", "NULL|NULL|NULL|t|t"]
    );
}

#[test]
fn minus_zero_is_parked_and_not_made_zero() {
    let (central, branch) = (SiteDb::postgres(), SiteDb::missing_sqlite());
    central.run("CREATE TABLE t(id int PRIMARY KEY, ratio float8)");
    central.init(1);
    central.add_tables(&["--all"]);
    branch.join(2, &central);
    central.run("INSERT INTO t VALUES (1, '0'), (2, '-0')");
    central.sync_with_parked(&branch);
    assert_eq!(branch.lines("SELECT id FROM t"), ["1"]);
    assert_eq!(
        branch.lines("SELECT REASON FROM REPL$CONFLICT"),
        [r#"the column "ratio" cannot hold -0.0 exactly"#]
    );
}

#[test]
fn text_that_a_utf16_database_would_alter_is_parked() {
    let (table, branch) = ("CREATE TABLE t(id INT PRIMARY KEY, name TEXT)", SiteDb::missing_sqlite());
    shell(&branch, &format!("PRAGMA encoding = 'UTF-16'; {table};"));
    let pair = Pair::of(SiteDb::sqlite(), branch, table, &["t"]);
    pair.central.run("INSERT INTO t VALUES (1, 'чай' || char(65535, 128512)), (2, CAST(x'f7e0e9' AS TEXT))");
    pair.central.sync_with_parked(&pair.branch);
    assert_eq!(pair.branch.lines("SELECT * FROM t"), ["1|чай\u{ffff}\u{1f600}"]);
}
