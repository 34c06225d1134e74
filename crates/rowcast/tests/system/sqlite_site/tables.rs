use super::harness::{Pair, schema, shell};
use crate::support::tree::SiteDb;

#[test]
fn odd_names_and_kinds_of_table_are_made_again_and_replicate() {
    let wide = Vec::from_iter((1..2000).map(|number| format!("c{number}"))).join(", ");
    let pair = Pair::new(&format!(
        r#"CREATE TABLE "it's ""odd""; --"("select" TEXT PRIMARY KEY, "a b" UNIQUE, "пароль");
           CREATE TABLE new(old INTEGER PRIMARY KEY, rowid, ID2 UNIQUE, KEY1, TABLEID, TOGRPID, OP);
           CREATE TABLE exact(id INT PRIMARY KEY, anything ANY, twice INT AS (id * 2) STORED) STRICT, WITHOUT ROWID;
           CREATE INDEX some ON exact(abs(id)) WHERE id > 0;
           CREATE TABLE only_key(a, b, PRIMARY KEY (a, b));
           CREATE TABLE wide(id INTEGER PRIMARY KEY, {wide});
           CREATE VIRTUAL TABLE search USING fts5(body); CREATE VIEW seen AS SELECT 1"#
    ));
    let tables = [r#"it's "odd"; --"#, "new", "exact", "only_key", "wide"];
    shell(
        &pair.branch,
        r#"INSERT INTO "it's ""odd""; --" VALUES ('k', 1, 2); INSERT INTO new(old, rowid, ID2) VALUES (1, 'r', 1);
           INSERT INTO exact VALUES (1, '007'); INSERT INTO only_key VALUES (1, 2); INSERT INTO wide(id, c1999) VALUES (1, 'z')"#,
    );
    pair.sync(&tables);
    shell(
        &pair.central,
        r#"REPLACE INTO "it's ""odd""; --" VALUES ('l', 1, 3); REPLACE INTO new(old, ID2) VALUES (2, 1);
           UPDATE exact SET anything = 1.0; UPDATE only_key SET a = a; UPDATE wide SET c1 = 1"#,
    );
    pair.sync(&tables);
    let at_central = schema(&pair.central);
    let made = Vec::from_iter(schema(&pair.branch).into_iter().filter(|line| !line.contains("REPL$")));
    assert!(
        made.iter().all(|line| at_central.contains(line))
            && made.iter().any(|line| line.starts_with("index|some"))
    );
    pair.central
        .command(&["site", "add-tables"], &["search"])
        .run()
        .failed_with("virtual table", "leave it out");
}

#[test]
fn foreign_keys_are_checked_by_the_parents_collation_and_affinity_and_never_cascade() {
    let pair = Pair::new(
        "CREATE TABLE shops(city TEXT COLLATE NOCASE, number INT, PRIMARY KEY (city, number));
         CREATE TABLE sales(id TEXT PRIMARY KEY, city, number, FOREIGN KEY (city, number) REFERENCES shops ON DELETE CASCADE);
         INSERT INTO shops VALUES ('Oslo', 1), ('Oslo', 2), ('Rome', 1), ('Rome', 2)",
    );
    pair.branch.run("INSERT INTO sales VALUES ('kept', 'OSLO', 1), ('loose', NULL, 9)");
    pair.sync(&["sales"]);

    pair.branch.run("INSERT INTO sales VALUES ('unseen', 'rome', '2')");
    pair.central.run("DELETE FROM shops WHERE city = 'Rome' OR number = 2");
    pair.central.sync_with_parked(&pair.branch);
    assert_eq!(pair.branch.lines("SELECT * FROM shops ORDER BY 1"), ["Oslo|1", "Rome|2"]);
    for site in [&pair.central, &pair.branch] {
        assert_eq!(site.lines("PRAGMA foreign_key_check"), [""; 0]);
    }
}

#[test]
fn a_file_that_is_missing_or_no_database_is_refused_and_left_alone() {
    let (site, other) = (SiteDb::missing_sqlite(), SiteDb::sqlite());
    site.syncing(&other).run().failed_with("there is no file", "check the path");
    assert!(!site.path().exists());

    let text = "not a database\n".repeat(100);
    std::fs::write(site.path(), &text).unwrap();
    site.command(&["site", "init"], &["--id", "1"])
        .run()
        .failed_with("not a SQLite database", "check the path");
    assert_eq!(std::fs::read_to_string(site.path()).unwrap(), text);
}

#[test]
fn each_of_many_tables_brings_the_rows_that_it_had() {
    let tables = Vec::from_iter((0..205).map(|number| format!("t{number}")));
    let make = |table| format!("CREATE TABLE {table}(id INT PRIMARY KEY); INSERT INTO {table} VALUES (1);");
    let pair = Pair::new(&tables.iter().map(make).collect::<String>());
    let rows = Vec::from_iter(tables.iter().map(|table| format!("SELECT id FROM {table}")));
    assert_eq!(pair.branch.lines(&rows.join(" UNION ALL ")).len(), tables.len());
}
