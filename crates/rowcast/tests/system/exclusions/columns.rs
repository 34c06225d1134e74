//! An excluded column's values reach no byte that Rowcast writes. Each has `SECRET` in it.

use std::path::Path;

use rowcast_testkit::Database;
use serde_json::{Value, json};

use crate::postgres_source::harness::{STREAM_EARLY, TOASTED};
use crate::sqlite_source::harness::App;
use crate::support::events::{pluck, with_op};
use crate::support::process::{Output, rowcast};
use crate::support::server::Served;
use crate::support::wait::wait_until;

/// All the files below the directory whose names end so, end to end.
fn contents(directory: &Path, ending: &str) -> String {
    let read = |path: std::path::PathBuf| match path.is_dir() {
        true => contents(&path, ending),
        false if !path.to_str().unwrap().ends_with(ending) => String::new(),
        false => String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned(),
    };
    std::fs::read_dir(directory).unwrap().map(|entry| read(entry.unwrap().path())).collect()
}

#[track_caller]
fn assert_no_secret(text: &str) {
    let around = |at: usize| String::from_utf8_lossy(&text.as_bytes()[at.saturating_sub(200)..at + 6]);
    assert_eq!(text.find("SECRET").map(around), None);
}

/// A server, as it keeps the log that it has delivered.
struct Watched(Served);

impl Watched {
    fn new(url: &str, excluded: &str) -> Self {
        let url = Value::from(url);
        let served =
            Served::with_config(format!("[sources.shop]\nurl = {url}\nexclude_columns = '{excluded}'"));
        served.sql("EXEC DBMS_YSTREAM_ADM.CREATE('s'); EXEC DBMS_YSTREAM_ADM.START('s')");
        served.read_all("s");
        Self(served)
    }

    /// The events since the last call.
    #[track_caller]
    fn check(&self) -> Vec<Value> {
        let with_schema = self.0.open("s", "until=caught-up&format=debezium-schema");
        assert_no_secret(&Value::from_iter(with_schema).to_string());
        let events = self.0.read_all("s");
        self.0.ack("s", &events.last().unwrap()["position"]);
        assert_no_secret(&json!(events).to_string());
        assert_no_secret(&(contents(&self.0.data_dir(), "") + &self.0.log_text()));
        events
    }

    /// Also asserts that what is not excluded came through.
    #[track_caller]
    fn check_has(&self, text: &str) {
        let events = json!(self.check()).to_string();
        assert!(
            events.contains(text) && contents(&self.0.data_dir(), ".segment").contains(text),
            "no {text} in {events}"
        );
    }

    fn snapshot(&self) {
        self.0.sql("EXEC DBMS_YSTREAM_ADM.SNAPSHOT('s', NULL)");
    }
}

#[test]
fn postgres_keeps_them_out_of_rows_old_rows_snapshots_and_partitions() {
    let db = Database::shared();
    db.run(
        "CREATE TABLE staff (pay text DEFAULT 'SECRET', id int PRIMARY KEY, name text); ALTER TABLE staff REPLICA IDENTITY FULL;
         CREATE TABLE visits (name text, pin text) PARTITION BY LIST (pin);
         CREATE TABLE others PARTITION OF visits DEFAULT; ALTER TABLE others REPLICA IDENTITY FULL",
    );
    let watched = Watched::new(&db.url(), "staff.pay, vis*.p?n");
    db.run(&format!(
        "INSERT INTO staff VALUES ('SECRET' || {TOASTED}, 1, 'Ann'), (DEFAULT, 2, 'Bo'); UPDATE staff SET id = id + 2;
         DELETE FROM staff WHERE id = 4"
    ));
    assert_eq!(pluck(&with_op(&watched.check(), "delete"), "before"), json!([{ "id": 4, "name": "Bo" }]));
    db.run(
        "CREATE TABLE some_visits PARTITION OF visits FOR VALUES IN ('SECRET'); ALTER TABLE some_visits REPLICA IDENTITY FULL;
         INSERT INTO visits VALUES ('Cy', 'SECRET'), ('Di', 'SECRET 2'); UPDATE visits SET name = name || '!'",
    );
    watched.check_has("Cy!");
    watched.snapshot();
    watched.check_has("Ann");
    db.run("ALTER TABLE visits DETACH PARTITION some_visits");
    watched.check_has("Cy!");
}

#[test]
fn postgres_withholds_only_the_ddl_text_that_may_hold_them() {
    let db = Database::shared();
    let watched = Watched::new(&db.url(), "staff.pay, staff.bonus");
    for ddl in [
        "CREATE TABLE staff AS SELECT 1 AS id, 'SECRET' AS pay",
        "ALTER TABLE staff ADD Bonus text DEFAULT 'SECRET'",
        "CREATE INDEX ON staff (id) WHERE pay <> 'SECRET'",
        "CREATE VIEW rich AS SELECT id FROM staff WHERE pay = 'SECRET'",
        "ALTER TABLE staff RENAME pay TO salary; ALTER TABLE staff ALTER salary SET DEFAULT 'SECRET'",
        "ALTER TABLE staff ADD name text",
        "CREATE TABLE other (pay text)",
    ] {
        db.run(ddl);
    }
    let texts = pluck(&with_op(&watched.check(), "ddl"), "sql");
    assert_eq!(
        texts,
        json!([
            null,
            null,
            null,
            null,
            null,
            null,
            "ALTER TABLE staff ADD name text",
            "CREATE TABLE other (pay text)"
        ])
    );
}

/// The first rename comes before any row, and while Rowcast is not running.
fn follow_renames(url: &str, run: impl Fn(&str)) {
    run("CREATE TABLE staff (id INTEGER PRIMARY KEY, pay text DEFAULT 'SECRET', name text)");
    let watched = Watched::new(url, "staff.pay");
    watched.0.kill();
    run("ALTER TABLE staff RENAME pay TO salary");
    run("INSERT INTO staff VALUES (1, 'SECRET', 'Ann')");
    watched.0.restart();
    watched.check_has("Ann");
    assert!(watched.0.log_text().contains("salary"), "{}", watched.0.log_text());
    for (ddl, insert, name) in [
        ("ALTER TABLE staff RENAME name TO called", "staff VALUES (2, 'SECRET', 'Bo')", "Bo"),
        (
            "ALTER TABLE staff RENAME salary TO old; ALTER TABLE staff ADD pay text",
            "staff VALUES (3, 'SECRET', 'Cy', 'SECRET')",
            "Cy",
        ),
        ("ALTER TABLE staff RENAME TO people", "people VALUES (4, 'SECRET', 'Di', 'SECRET')", "Di"),
        (
            "ALTER TABLE people DROP COLUMN old; ALTER TABLE people ADD town text",
            "people VALUES (5, 'Ed', 'SECRET', 'Oslo')",
            "Oslo",
        ),
    ] {
        run(ddl);
        run(&format!("INSERT INTO {insert}"));
        watched.check_has(name);
    }
    watched.0.restart();
    watched.snapshot();
    watched.check_has("Oslo");

    watched.0.edit_config(|config| config.replace("staff.pay", "staff.other"));
    watched.0.restart();
    run("INSERT INTO people VALUES (6, 'Flo', 'open', 'Rome')");
    assert_eq!(with_op(&watched.0.read_all("s"), "insert")[0]["after"]["pay"], "open");
}

#[test]
fn they_stay_out_when_renamed_on_postgres() {
    let db = Database::shared();
    follow_renames(&db.url(), |sql| db.run(sql));
}

#[test]
fn they_stay_out_when_renamed_on_postgres_with_no_event_trigger() {
    let db = Database::shared().with_owner_role();
    follow_renames(&db.url(), |sql| db.run(sql));
}

#[test]
fn they_stay_out_when_renamed_on_sqlite() {
    let app = App::new("");
    follow_renames(app.path.to_str().unwrap(), |sql| app.run(sql));
}

#[test]
fn sqlite_keeps_them_out_of_old_rows_and_ddl_text() {
    let app = App::new("CREATE TABLE notes (name TEXT)");
    let watched = Watched::new(app.path.to_str().unwrap(), "*.pin");
    app.run("CREATE TABLE staff (id INTEGER PRIMARY KEY, pin DEFAULT 'SECRET'); ALTER TABLE notes ADD pin DEFAULT 'SECRET'");
    assert_eq!(pluck(&with_op(&watched.check(), "ddl"), "sql"), json!([null]));
    app.run("INSERT INTO notes (name) VALUES ('Ann'); UPDATE notes SET name = 'Bo'; DELETE FROM notes");
    assert_eq!(pluck(&with_op(&watched.check(), "delete"), "before"), json!([{ "name": "Bo" }]));
}

#[test]
fn tail_keeps_them_out_of_a_spill_file() {
    let (db, state) = (Database::dedicated(&[STREAM_EARLY]), tempfile::tempdir().unwrap());
    db.run("CREATE TABLE staff (id int PRIMARY KEY, pay text DEFAULT 'SECRET', name text)");
    let flags = ["--exclude-columns", "staff.pay,staff.typo", "--pool-size", "64K", "--state"];
    let mut running = rowcast(["tail", &db.url()]).args(flags).args([state.path()]).capturing();
    let mut open = db.session();
    open.batch_execute(
        "BEGIN; INSERT INTO staff SELECT i, 'SECRET', repeat('Ann', 99) FROM generate_series(1, 2000) i",
    )
    .unwrap();
    db.run("SELECT pg_logical_emit_message(true, 'flush', '')");
    wait_until("the transaction spills", || contents(state.path(), ".spill").contains("Ann"));
    assert_no_secret(&contents(state.path(), ""));
    open.batch_execute("COMMIT").unwrap();
    running.wait_for_op(2000, "insert", "staff");
    let output: Output = running.stop().succeeded();
    assert_no_secret(&output.stdout());
    assert!(
        output.stderr.contains("staff.typo is excluded, and there is no such column"),
        "{}",
        output.stderr
    );
}
