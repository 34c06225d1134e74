//! Several readers, their leases, and what is left in the database.

use rowcast_testkit::FirebirdDatabase;
use serde_json::json;

use super::{Tail, change_lines, database, rows_of, snapshots};
use crate::served_sources::scenarios;
use crate::support::process::rowcast;
use crate::support::tree::{Engine, SiteDb};

const TABLES: &str = "CREATE TABLE a (id int PRIMARY KEY, secret int); CREATE TABLE b (id int)";

fn journal_rows(db: &FirebirdDatabase) -> String {
    db.value("SELECT count(*) FROM ROWCAST$JOURNAL WHERE ID > 0")
}

fn objects(db: &FirebirdDatabase) -> Vec<String> {
    db.column(
        "SELECT trim(name) FROM (SELECT RDB$RELATION_NAME AS name FROM RDB$RELATIONS UNION SELECT RDB$TRIGGER_NAME FROM RDB$TRIGGERS
         UNION SELECT RDB$GENERATOR_NAME FROM RDB$GENERATORS UNION SELECT RDB$USER FROM RDB$USER_PRIVILEGES)
         WHERE name NOT SIMILAR TO '(RDB|MON|SEC)$%'",
    )
}

#[test]
fn rows_go_once_every_reader_has_them_and_uninstall_leaves_nothing() {
    let db = database("UTF8", 3, TABLES);
    let before = objects(&db);
    let check = || rowcast(["check", &db.url()]).run().succeeded().stdout();
    assert!(check().contains("main.b has no primary key") && objects(&db) == before);

    let mut narrow = Tail::start(db.url(), &["--tables", "A", "--exclude-columns", "a.secret"]);
    db.run("INSERT INTO b VALUES (1)");
    assert_eq!(journal_rows(&db), "0");
    let wide = Tail::start(db.url(), &[]);
    db.run("INSERT INTO a VALUES (1, 42); INSERT INTO b VALUES (2)");
    assert_eq!(change_lines(&narrow.catch_up()), [r#"insert a null {"id":1}"#]);
    assert!(journal_rows(&db) == "2" && check().contains("holds 2 journal rows"));
    assert_eq!(change_lines(&wide.catch_up()).len(), 2);
    assert_eq!(journal_rows(&db), "0");

    narrow.flags = vec!["--exclude-columns", "a.secret"];
    assert_eq!(snapshots(&narrow.catch_up()), ["b: it was outside the filter until now"]);

    // A connection keeps the triggers that it has fired, and with them the journal.
    let mut application = db.session();
    application.run("INSERT INTO b VALUES (3)");
    let uninstall = || rowcast(["uninstall", &db.url()]).run();
    uninstall().failed_with("in use", "reconnected");
    application.run("INSERT INTO b VALUES (4)");
    assert_eq!(journal_rows(&db), "0");
    wide.try_catch_up().failed_with("uninstalled", "--snapshot");
    drop(application);
    uninstall().succeeded();
    assert_eq!(objects(&db), before);
}

#[test]
fn a_reader_with_no_state_holds_a_lease() {
    let db = database("UTF8", 3, TABLES);
    let before = objects(&db);
    let mut running = rowcast(["tail", &db.url()]).capturing();
    db.run("INSERT INTO b VALUES (1)");
    running.wait_for_op(1, "insert", "b");

    // As if it had slept through its lease.
    let expire = || {
        let sql = "BEGIN; SELECT GEN_ID(ROWCAST$UNTIL, -1000) FROM RDB$DATABASE; INSERT INTO b VALUES (2);
                   UPDATE ROWCAST$READERS SET EXPIRES = 0; COMMIT";
        crate::support::wait::wait_until("the lease is changed", || db.session().try_rows(sql).is_ok());
    };
    expire();
    running.wait_for_op(1, "snapshot_end", "b");
    let output = running.stop().succeeded();
    assert_eq!(rows_of(&output, "insert", "b"), json!([{"id": 1}]));
    assert_eq!(rows_of(&output, "read", "b"), json!([{"id": 1}, {"id": 2}]));
    assert_eq!(objects(&db), before, "{}", output.stderr);
}

#[test]
fn capture_goes_on_after_the_server_is_killed() {
    let db = FirebirdDatabase::dedicated(&[]);
    db.run(TABLES);
    let tail = Tail::new(db.url(), &[]);
    let mut running = tail.command().capturing();
    db.run("INSERT INTO b VALUES (1)");
    db.server.crash();
    db.server.start_again();
    db.run("INSERT INTO b VALUES (2)");
    running.wait_for_op(2, "insert", "b");
    assert_eq!(rows_of(&running.stop().succeeded(), "insert", "b"), json!([{"id": 1}, {"id": 2}]));
}

#[test]
fn supplemental_logging_decides_the_old_values() {
    scenarios::supplemental_logging_decides_the_old_values(&SiteDb::new(Engine::Firebird));
}
