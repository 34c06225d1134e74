//! Settings that clash, or that change between two runs.

use super::harness::Pair;
use crate::support::tree::Engine;

const TWO_TABLES: &str =
    "CREATE TABLE a (id int PRIMARY KEY, x int); CREATE TABLE b (id int PRIMARY KEY, y int, z int)";

/// With its start point set, and no snapshot.
fn started(from: Engine, sql: &str) -> Pair {
    let pair = Pair::new(from, Engine::Sqlite);
    pair.catch_up();
    pair.from.run(sql);
    pair
}

#[test]
fn two_tables_do_not_come_under_one_name_in_two_runs() {
    for engine in [Engine::Sqlite, Engine::Postgres] {
        let mut pair =
            started(engine, "CREATE TABLE a (id int PRIMARY KEY, x int); INSERT INTO a VALUES (1, 1)");
        pair.flags = vec!["--rename", "a=b"];
        pair.catch_up();
        pair.from.run("CREATE TABLE b (id int PRIMARY KEY, y int, z int); INSERT INTO b VALUES (1, 2, 3)");
        pair.try_catch_up().failed_with("would both be sent as", "apart");
        assert_eq!(pair.to.lines("SELECT * FROM b"), ["1|1"]);
    }
    let pair = started(Engine::Postgres, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    pair.catch_up();
    pair.from.run(r#"CREATE TABLE "T" (id int PRIMARY KEY); INSERT INTO "T" VALUES (2)"#);
    pair.try_catch_up().failed_with("two tables of the source", "rename one of them");
    assert_eq!(pair.to.lines("SELECT * FROM t"), ["1"]);
}

#[test]
fn a_name_is_free_once_its_table_is_dropped() {
    let mut pair = started(Engine::Postgres, "CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1)");
    pair.flags = vec!["--rename", "a=b", "--ops", "insert"];
    pair.catch_up();
    pair.from.run(
        "DROP TABLE a; CREATE TABLE b (id int PRIMARY KEY, y int, z int); INSERT INTO b VALUES (1, 2, 3)",
    );
    pair.catch_up();
    assert_eq!(pair.to.lines("SELECT * FROM b"), ["1|2|3"]);
}

#[test]
fn a_new_rule_for_a_table_that_was_sent_is_warned_of() {
    let mut pair = started(Engine::Sqlite, &format!("{TWO_TABLES}; INSERT INTO a VALUES (1, 1)"));
    pair.catch_up();
    pair.flags = vec!["--rename", "a=c"];
    pair.from.run("INSERT INTO a VALUES (2, 2)");
    assert!(pair.catch_up().stderr.contains("main.c gets only its later changes"));
}

#[test]
fn a_row_that_comes_back_loses_its_mark_though_deletes_are_left_out_by_then() {
    let mut pair =
        started(Engine::Postgres, &format!("{TWO_TABLES}; INSERT INTO a VALUES (1, 1); DELETE FROM a"));
    pair.flags = vec!["--deletes", "soft"];
    pair.catch_up();
    assert_eq!(pair.to.number("SELECT count(_deleted_at) FROM a"), 1);
    pair.flags.extend(["--ops", "insert,update"]);
    pair.from.run("INSERT INTO a VALUES (1, 2)");
    pair.catch_up();
    assert_eq!(pair.to.lines("SELECT * FROM a"), ["1|2|NULL"]);
}

#[test]
fn a_table_is_renamed_though_ddl_is_left_out() {
    let mut pair = started(Engine::Postgres, TWO_TABLES);
    pair.flags = vec!["--ops", "insert"];
    pair.to.run("CREATE TABLE a (id int PRIMARY KEY, x int); INSERT INTO a VALUES (1, 1)");
    pair.from.run("ALTER TABLE a RENAME TO c; INSERT INTO c VALUES (2, 2)");
    pair.catch_up();
    assert_eq!(pair.to.lines("SELECT * FROM c ORDER BY 1"), ["1|1", "2|2"]);
}

#[test]
fn a_snapshot_parks_what_an_index_of_the_destination_refuses() {
    let mut pair = Pair::new(Engine::Sqlite, Engine::Sqlite);
    pair.flags = vec!["--on-error", "park"];
    pair.from.run(&format!("{TWO_TABLES}; INSERT INTO a VALUES (1, 1), (2, 1), (3, 3)"));
    pair.to.run(&format!(
        "{TWO_TABLES}; CREATE UNIQUE INDEX one ON a (x) WHERE x > 0; INSERT INTO a VALUES (9, 9)"
    ));
    assert!(pair.try_catch_up().stderr.contains("1 change is parked"));
    assert_eq!(pair.to.lines("SELECT * FROM a ORDER BY 1"), ["1|1", "3|3"]);
}
