//! DDL that is done and undone while Rowcast is not looking, so that the catalog ends as it began.

use rowcast_testkit::Database;
use serde_json::json;

use super::harness::Consumer;
use crate::support::events::{on_table, pluck};
use crate::support::replay::Replay;

const PARTITIONED: &str = "
    CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);";
const ADD_HIGH: &str = "CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);";

/// Runs each of `steps` in a transaction of its own, between two runs of Rowcast.
#[track_caller]
fn assert_followed(db: &Database, setup: &str, steps: &[&str]) {
    db.run(setup);
    let mut consumer = Consumer::start_with(db, Replay::lenient(), &["--tables", "t"]);
    steps.iter().for_each(|step| db.run(step));
    consumer.catch_up();
    consumer.assert_has(&["t"]);
}

fn both_roles() -> [Database; 2] {
    [Database::shared(), Database::shared().with_owner_role()]
}

#[test]
fn rows_loaded_while_a_table_was_unlogged_arrive() {
    let load = ["ALTER TABLE t SET UNLOGGED", "INSERT INTO t VALUES (1)", "ALTER TABLE t SET LOGGED"];
    assert_followed(&Database::shared(), "CREATE TABLE t (id int)", &load);
    let all = format!("CREATE TABLE t (id int PRIMARY KEY); {}; INSERT INTO t VALUES (2)", load.join(";"));
    assert_followed(&Database::shared(), "", &[&all]);
}

#[test]
fn a_partition_edited_while_detached_arrives() {
    for db in both_roles() {
        let attach = "ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (0) TO (10)";
        let steps = [
            "INSERT INTO t VALUES (1)",
            "ALTER TABLE t DETACH PARTITION low",
            "UPDATE low SET v = 'x'",
            attach,
        ];
        assert_followed(&db, PARTITIONED, &steps);
    }
}

#[test]
fn rows_of_a_partition_that_came_and_went_do_not_stay() {
    for end in ["DROP TABLE high", "TRUNCATE high"] {
        for db in both_roles() {
            assert_followed(&db, PARTITIONED, &[ADD_HIGH, "INSERT INTO t VALUES (1), (11)", end]);
        }
    }
}

#[test]
fn rows_written_under_a_name_outside_the_filter_arrive() {
    for db in both_roles() {
        let steps =
            ["ALTER TABLE t RENAME TO work", "INSERT INTO work VALUES (1)", "ALTER TABLE work RENAME TO t"];
        assert_followed(&db, "CREATE TABLE t (id int PRIMARY KEY)", &steps);
    }
}

#[test]
fn a_label_that_is_added_and_renamed_ends_under_its_last_name() {
    let steps = [
        "ALTER TYPE e ADD VALUE 'x'",
        "INSERT INTO t VALUES (1, 'x')",
        "ALTER TYPE e RENAME VALUE 'x' TO 'y'",
    ];
    assert_followed(
        &Database::shared(),
        "CREATE TYPE e AS ENUM ('a'); CREATE TABLE t (id int PRIMARY KEY, v e)",
        &steps,
    );
}

#[test]
fn a_partition_that_lost_its_full_identity_gives_no_false_nulls() {
    let db = Database::shared().with_owner_role();
    db.run(&format!("{PARTITIONED} ALTER TABLE low REPLICA IDENTITY FULL;"));
    let mut consumer = Consumer::start(&db);
    db.run("INSERT INTO t VALUES (1, 'x'); ALTER TABLE low REPLICA IDENTITY DEFAULT; DELETE FROM t");
    let output = consumer.catch_up();
    assert_eq!(pluck(&on_table(&output.events, "delete", "t"), "before"), json!([{"id": 1}]));
}
