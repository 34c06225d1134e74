//! Several readers share one journal, and one without state holds only a lease.

use super::harness::{App, Consumer, outline, snapshotted};
use crate::support::events::with_op;
use crate::support::replay::Replay;
use crate::support::wait::wait_until;

const TABLES: &str = "CREATE TABLE a(id INTEGER PRIMARY KEY); CREATE TABLE B(id INTEGER PRIMARY KEY)";
const END_LEASES: &str =
    "UPDATE rowcast_readers SET expires = julianday('now', '-1 second') WHERE expires NOTNULL";

fn triggers_on(app: &App, table: &str) -> i64 {
    app.number(&format!("SELECT count(*) FROM sqlite_master WHERE type = 'trigger' AND tbl_name = '{table}'"))
}

#[test]
fn the_journal_is_kept_for_the_slowest_reader() {
    let app = App::new(TABLES);
    let (mut fast, mut slow) = (Consumer::started(&app), Consumer::started(&app));
    app.run("INSERT INTO a VALUES (1), (2), (3)");
    assert_eq!(fast.follow().len(), 3);
    assert!(app.journal_rows() > 3);
    assert_eq!(slow.follow().len(), 3);
    assert_eq!(app.journal_rows(), 1);
}

#[test]
fn a_running_reader_purges_what_it_has_logged_and_renews_its_lease() {
    let app = App::new(TABLES);
    let mut running = app.tail().capturing();
    let expires = || app.number("SELECT CAST(expires * 86400000 AS INT) FROM rowcast_readers");
    app.run("INSERT INTO a VALUES (1), (2), (3)");
    running.wait_for_op(3, "insert", "a");
    wait_until("the journal is purged", || app.journal_rows() == 1);
    let before = expires();
    wait_until("the idle lease is renewed", || expires() > before);
    running.stop().succeeded();
}

#[test]
fn each_reader_gets_its_own_tables_and_the_last_one_tidies_up() {
    let app = App::new(TABLES);
    let schema = app.schema();
    let mut only_a = app.tail().args(["--tables", "A,typo"]).capturing();
    assert_eq!(triggers_on(&app, "B"), 0);
    let mut only_b = app.tail().args(["--exclude-tables", "main.a"]).capturing();
    app.run("INSERT INTO b VALUES (2); INSERT INTO a VALUES (1)");
    only_a.wait_for_op(1, "insert", "a");
    let output = only_a.stop().succeeded();
    assert_eq!(outline(&output), ["insert 1"]);
    assert!(output.stderr.contains("there is no table main.typo"), "{}", output.stderr);
    assert_eq!(triggers_on(&app, "a"), 0);

    app.run("INSERT INTO b VALUES (3)");
    only_b.wait_for_op(2, "insert", "B");
    assert_eq!(outline(&only_b.stop().succeeded()), ["insert 2", "insert 3"]);
    assert_eq!(app.schema(), schema);
}

#[test]
fn a_reader_that_was_away_learns_of_a_migration_that_another_handled() {
    let app = App::new(TABLES);
    let (mut present, mut away) = (Consumer::started(&app), Consumer::started(&app));
    for migration in ["INSERT INTO a VALUES (1); ALTER TABLE a ADD x", "DROP TABLE b; CREATE TABLE c(v)"] {
        app.run(migration);
        present.catch_up();
    }
    app.run("INSERT INTO a VALUES (2, 'x'); INSERT INTO c VALUES (1)");
    present.follow();
    assert_eq!(with_op(&away.catch_up().events, "ddl").len(), 2);
    assert_eq!(app.number("SELECT count(*) FROM rowcast_layouts"), 2);
}

#[test]
fn a_table_that_comes_into_the_filter_is_snapshotted() {
    let app = App::new(TABLES);
    let mut consumer = Consumer::new(&app, Replay::strict());
    consumer.catch_up_with(&["--tables", "a"]);
    app.run("INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)");
    let output = consumer.catch_up();
    assert_eq!(snapshotted(&output), ["B"]);
    assert!(with_op(&output.events, "ddl").is_empty());
}

#[test]
fn the_journal_stops_growing_once_a_killed_readers_lease_ends() {
    let app = App::new(TABLES);
    let schema = app.schema();
    app.tail().capturing().kill();
    assert!(app.number("SELECT (expires - julianday('now')) * 86400 <= 30.1 FROM rowcast_readers") == 1);
    app.run(END_LEASES);
    let rows = app.journal_rows();
    app.run("INSERT INTO a VALUES (1); REPLACE INTO a VALUES (1); DELETE FROM a");
    assert_eq!(app.journal_rows(), rows);

    app.tail().args(["--until-caught-up"]).run().succeeded();
    assert_eq!(app.schema(), schema);
}

#[test]
fn a_reader_whose_lease_ended_drops_the_half_transaction_and_snapshots() {
    let app = App::new(TABLES);
    let mut running = app.tail().capturing();
    app.run(&format!(
        "BEGIN IMMEDIATE; INSERT INTO a VALUES (1); {END_LEASES}; INSERT INTO a VALUES (2); DROP TABLE b; COMMIT"
    ));
    running.wait_for_op(1, "snapshot_end", "a");
    app.run("INSERT INTO a VALUES (3)");
    running.wait_for_op(1, "insert", "a");
    let output = running.stop().succeeded();
    assert_eq!(outline(&output), ["insert 3"]);
    assert!(output.stderr.contains("could not renew its lease"), "{}", output.stderr);
    app.assert_rebuilt_by(Replay::strict().feed(&output));
}
