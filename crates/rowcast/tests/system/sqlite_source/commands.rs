//! `check` and `uninstall`.

use super::harness::{App, Consumer};

const SCHEMA: &str = "CREATE TABLE t(id INTEGER PRIMARY KEY, u UNIQUE); CREATE TABLE rowcast_notes(text);
                      CREATE TRIGGER rowcast_mine AFTER INSERT ON t BEGIN SELECT 1; END";

#[test]
fn check_gives_advice_and_changes_nothing() {
    let app = App::in_mode("delete", &format!("{SCHEMA}; CREATE VIRTUAL TABLE search USING fts5(body)"));
    let before = std::fs::read(&app.path).unwrap();
    let report = app.command("check").args(["--exclude-tables", "typo"]).run().succeeded().stdout();
    for advice in [
        "PRAGMA journal_mode = WAL",
        "busy_timeout",
        "2 tables to capture",
        "main.rowcast_notes has no primary key",
        "main.search is not captured",
        "there is no table main.typo",
    ] {
        assert!(report.contains(advice), "{advice}\n{report}");
    }
    assert_eq!(std::fs::read(&app.path).unwrap(), before);
}

#[test]
fn check_names_a_reader_that_holds_the_journal_and_its_fix_works() {
    let app = App::new("CREATE TABLE t(id INTEGER PRIMARY KEY)");
    assert!(!app.command("check").run().succeeded().stdout().contains("warning"));
    Consumer::started(&app);
    app.run("INSERT INTO t VALUES (1), (2)");
    let report = app.command("check").run().succeeded().stdout();
    assert!(report.contains("holds 2 journal rows"), "{report}");

    app.run(report.split_once("gone for good: ").unwrap().1.lines().next().unwrap());
    let rows = app.journal_rows();
    app.run("INSERT INTO t VALUES (3)");
    assert_eq!(app.journal_rows(), rows);
}

#[test]
fn uninstall_restores_the_schema_and_stops_a_running_reader() {
    let app = App::new(SCHEMA);
    let schema = app.schema();
    let consumer = Consumer::started(&app);
    let (durable, passing) = (consumer.tail().capturing(), app.tail().capturing());
    let output = app.command("uninstall").run().succeeded();
    assert!((output.stdout() + &output.stderr).contains("rowcast_journal"), "{}", output.summary());
    for running in [durable, passing] {
        running.finish().failed_with("uninstalled", "--snapshot");
    }
    consumer.tail().run().failed_with("uninstalled", "--snapshot");
    app.command("uninstall").run().succeeded();
    assert_eq!(app.schema(), schema);
}
