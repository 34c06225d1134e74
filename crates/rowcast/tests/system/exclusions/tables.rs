//! Wildcards in the excluded tables.

use rowcast_testkit::Database;
use serde_json::Value;

use crate::postgres_source::harness::Consumer;
use crate::sqlite_source::harness::App;
use crate::support::events::text;
use crate::support::process::rowcast;
use crate::support::replay::Replay;
use crate::support::server::Served;

/// The tables that any event names.
fn named(events: &[Value]) -> Vec<String> {
    let with_table = events.iter().filter(|event| event["table"].is_string());
    let mut names =
        Vec::from_iter(with_table.map(|event| format!("{}.{}", text(event, "schema"), text(event, "table"))));
    names.sort();
    names.dedup();
    names
}

#[test]
fn postgres_neither_publishes_nor_reads_a_table_that_a_pattern_excludes() {
    let db = Database::shared().with_owner_role();
    let tables = ["tmp_1", "\"Old one\"", "audit.a", "hr.tmp_1", "hr.log1", "hr.log12", "\"a*\"", "ab"];
    let for_each = |sql: &str| tables.map(|table| sql.replace("{}", table)).join(";");
    db.run(&format!(
        "CREATE SCHEMA audit; CREATE SCHEMA hr; {}",
        for_each("CREATE TABLE {} (id int PRIMARY KEY)")
    ));
    let patterns = r#"TMP_*, audit.*, *.log?, "Old "*, "a*", nothing_*"#;
    let mut consumer = Consumer::new(&db, Replay::strict(), &["--snapshot", "--exclude-tables", patterns]);
    let first = consumer.catch_up();
    db.run(&format!("{}; CREATE TABLE tmp_2 AS SELECT 1 AS id", for_each("INSERT INTO {} VALUES (1)")));
    let kept = ["hr.log12", "hr.tmp_1", "public.ab"];
    assert_eq!(named(&first.events), kept);
    assert_eq!(named(&consumer.catch_up().events), kept);
    assert_eq!(
        db.column("SELECT DISTINCT schemaname || '.' || tablename FROM pg_publication_tables ORDER BY 1"),
        kept
    );

    let checked = rowcast(["check", &db.url(), "--exclude-tables", patterns]).run().succeeded().stdout();
    assert!(checked.contains("no table public.nothing_*") && !checked.contains("tmp_"), "{checked}");
}

#[test]
fn sqlite_puts_no_trigger_on_a_table_that_a_pattern_excludes() {
    let app =
        App::new("CREATE TABLE kept (id INTEGER PRIMARY KEY); CREATE TABLE Tmp_1 (id INTEGER PRIMARY KEY)");
    let url = Value::from(app.path.to_str().unwrap());
    let served =
        Served::with_config(format!("[sources.shop]\nurl = {url}\nexclude_tables = ['tmp_?', 'ma*.*_old']"));
    served.sql("EXEC DBMS_YSTREAM_ADM.CREATE('s'); EXEC DBMS_YSTREAM_ADM.START('s')");
    app.run(
        "CREATE TABLE kept_old AS SELECT 1 AS id; INSERT INTO kept VALUES (1); INSERT INTO Tmp_1 VALUES (1)",
    );
    assert_eq!(named(&served.read_all("s")), ["main.kept"]);
    let others =
        "SELECT count(*) FROM sqlite_master WHERE type = 'trigger' AND tbl_name IN ('Tmp_1', 'kept_old')";
    assert_eq!(app.number(others), 0);

    let refused = app.tail().args(["--tables", "tmp_*"]).run();
    assert!(refused.code == 2 && refused.stderr.contains("in exclusions"), "{}", refused.stderr);
}
