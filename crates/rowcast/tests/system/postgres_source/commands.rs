//! `check`, `uninstall`, and what `tail` leaves behind.

use rowcast_testkit::Database;
use serde_json::Value;

use super::harness::{Consumer, run_superuser_script, tail, wait_for_idle_slots};
use crate::support::events::{text, with_op};
use crate::support::process::rowcast;
use crate::support::replay::Replay;
use crate::support::wait::wait_until;

const ITEMS: &str = "CREATE TABLE items (id serial PRIMARY KEY, note text)";
const ADD_ONE: &str = "INSERT INTO items DEFAULT VALUES";

/// Everything in the database of a kind that Rowcast could make.
fn objects(db: &Database) -> Vec<String> {
    db.column(
        "SELECT 'schema ' || nspname FROM pg_namespace WHERE nspname !~ '^pg_'
         UNION ALL SELECT 'relation ' || relname FROM pg_class WHERE oid >= 16384
         UNION ALL SELECT 'function ' || proname FROM pg_proc WHERE oid >= 16384
         UNION ALL SELECT 'trigger ' || tgname FROM pg_trigger
         UNION ALL SELECT 'event trigger ' || evtname FROM pg_event_trigger
         UNION ALL SELECT 'publication ' || pubname FROM pg_publication
         UNION ALL SELECT 'slot ' || slot_name FROM pg_replication_slots WHERE database = current_database()
         ORDER BY 1",
    )
}

fn check(db: &Database) -> (i32, Value) {
    let output = rowcast(["check", &db.url(), "--json"]).run();
    (output.code, serde_json::from_str(&output.stdout()).expect("check prints JSON"))
}

fn findings<'a>(report: &'a Value, level: &str) -> Vec<&'a Value> {
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["level"] == level).collect()
}

#[test]
fn check_passes_a_ready_database_and_changes_nothing() {
    let db = Database::shared();
    db.run(ITEMS);
    let before = objects(&db);
    let (code, report) = check(&db);
    assert_eq!((code, &report["ready"]), (0, &Value::Bool(true)));
    assert_eq!(findings(&report, "problem").len(), 0, "{report}");
    assert!(rowcast(["check", &db.url()]).run().succeeded().stdout().contains("wal_level"));
    assert_eq!(objects(&db), before);
}

#[test]
fn check_warns_of_a_table_that_gives_only_inserts() {
    let db = Database::shared();
    db.run("CREATE TABLE bare (n int)");
    let (code, report) = check(&db);
    assert_eq!(code, 0);
    let warning =
        findings(&report, "warning").into_iter().find(|warning| text(warning, "message").contains("bare"));
    assert!(text(warning.expect("a warning"), "fix").contains("REPLICA IDENTITY FULL"), "{report}");
}

#[test]
fn check_fails_a_role_without_replication() {
    let mut db = Database::shared();
    db.role = db.create_role("plain", "");
    let (code, report) = check(&db);
    assert_eq!((code, &report["ready"]), (1, &Value::Bool(false)));
    assert!(findings(&report, "problem").iter().any(|problem| text(problem, "fix").contains("REPLICATION")));
}

#[test]
fn check_warns_an_owner_until_the_script_has_run() {
    let db = Database::shared().with_owner_role();
    db.run(ITEMS);
    let (code, before) = check(&db);
    assert_eq!(code, 0);
    run_superuser_script(&db);
    run_superuser_script(&db);
    let (_, after) = check(&db);
    assert!(findings(&after, "warning").len() < findings(&before, "warning").len(), "{before}\n{after}");
}

#[test]
fn uninstall_removes_all_that_was_put_in() {
    for db in [Database::shared(), Database::shared().with_owner_role()] {
        db.run(ITEMS);
        let before = objects(&db);
        let (first, _second) = (Consumer::start(&db), Consumer::start(&db));
        assert_eq!(db.slots().iter().filter(|slot| slot.starts_with("rowcast_")).count(), 2);
        wait_for_idle_slots(&db);

        for _ in 0..2 {
            rowcast(["uninstall", &db.url()]).run().succeeded();
            assert_eq!(objects(&db), before);
        }
        first.try_to_catch_up().failed_with("", "--snapshot");
        assert_eq!(objects(&db), before);
    }
}

#[test]
fn uninstall_leaves_what_belongs_to_others() {
    let (db, neighbour) = (Database::shared(), Database::shared());
    neighbour.run(ITEMS);
    let mut consumer = Consumer::start(&neighbour);
    db.run(&format!("{ITEMS}; CREATE PUBLICATION theirs FOR TABLE items"));
    db.run("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')");
    let before = objects(&db);
    Consumer::start(&db);
    wait_for_idle_slots(&db);

    rowcast(["uninstall", &db.url()]).run().succeeded();
    assert_eq!(objects(&db), before);
    neighbour.run(ADD_ONE);
    consumer.catch_up();
    consumer.assert_has(&["items"]);
}

#[test]
fn uninstall_refuses_while_a_reader_runs() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut running = tail(&db).capturing();
    rowcast(["uninstall", &db.url()]).run().failed_with("", "");
    db.run(ADD_ONE);
    running.wait_for_op(1, "insert", "items");
}

#[test]
fn the_last_reader_without_a_state_takes_everything_with_it() {
    for db in [Database::shared(), Database::shared().with_owner_role()] {
        db.run(ITEMS);
        let before = objects(&db);
        let (mut first, mut second) = (tail(&db).capturing(), tail(&db).capturing());
        db.run(ADD_ONE);
        first.wait_for_op(1, "insert", "items");
        first.stop().succeeded();
        db.run("UPDATE items SET note = 'a'");
        second.wait_for_op(1, "update", "items");
        second.stop().succeeded();
        wait_until("the slots are gone", || db.slots().is_empty());
        assert_eq!(objects(&db), before);
    }
}

#[test]
fn a_reader_without_a_state_leaves_what_a_state_needs() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::start(&db);
    tail(&db).args(["--until-caught-up"]).run().succeeded();
    db.run(&format!("{ADD_ONE}; UPDATE items SET note = 'a'"));
    consumer.catch_up();
    consumer.assert_has(&["items"]);
}

#[test]
fn a_killed_reader_without_a_state_leaves_no_slot_and_the_next_starts_from_now() {
    let db = Database::shared();
    db.run(ITEMS);
    let running = tail(&db).capturing();
    assert_eq!(db.slots().len(), 1);
    running.kill();
    wait_until("the slot is gone", || db.slots().is_empty());

    db.run(ADD_ONE);
    assert_eq!(with_op(&tail(&db).args(["--until-caught-up"]).run().succeeded().events, "insert").len(), 0);
}

#[test]
fn a_closed_pipe_ends_the_run_quietly_and_skips_nothing() {
    let db = Database::shared();
    db.run(ITEMS);
    let mut consumer = Consumer::new(&db, Replay::strict(), &[]);
    let mut running = consumer.tail().start_unread();
    running.wait_for_stderr("rowcast: capturing");
    running.close_stdout();
    db.run(ADD_ONE);
    assert!(!running.finish().succeeded().stderr.contains("error"));

    consumer.catch_up();
    consumer.assert_has(&["items"]);
}
