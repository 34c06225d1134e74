//! Rows are read by the definition that their table had at the time, on a server that logs no column names.

use std::sync::atomic::{AtomicBool, Ordering};

use rowcast_testkit::MysqlDatabase;
use serde_json::json;

use super::harness::{Consumer, snapshotted, source_rows};
use crate::support::events::{changes, on_table, pluck, text, with_op};
use crate::support::replay::Replay;

#[test]
fn rows_from_before_an_alter_have_the_columns_of_their_time() {
    let db = MysqlDatabase::shared();
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int unsigned, b varchar(9) CHARACTER SET cp1251, e enum('x','y'))");
    let output = Consumer::start(&db).follow_without_snapshot(
        r#"INSERT INTO t VALUES (1, 4000000000, 'да', 'y');
           ALTER TABLE t CHANGE a b bigint, CHANGE b a varchar(20) CHARACTER SET cp1251 FIRST, MODIFY e enum('y','new','x');
           INSERT INTO t VALUES ('нет', 2, -5, 'new');
           SET sql_mode = 'ANSI_QUOTES';
           /* why */ alter table "t" /*!50100 add "odd ""`, name" date after id, */ /*!999999 drop a, */ drop column b;
           INSERT INTO t VALUES (NULL, 3, '2020-01-02', 'x');
           RENAME TABLE t TO "Другая"; TRUNCATE "Другая"; INSERT INTO "Другая" (id) VALUES (4)"#,
    );
    let expected = json!([
        { "id": 1, "a": 4000000000_u32, "b": "да", "e": "y" },
        { "a": "нет", "id": 2, "b": -5, "e": "new" },
        { "a": null, "id": 3, "odd \"`, name": "2020-01-02", "e": "x" },
        null,
        { "a": null, "id": 4, "odd \"`, name": null, "e": null },
    ]);
    assert_eq!(pluck(&changes(&output.events), "after"), expected);
    let order = output
        .events
        .iter()
        .map(|event| text(event, "op"))
        .filter(|op| ["insert", "ddl", "truncate"].contains(op));
    assert_eq!(
        Vec::from_iter(order),
        ["insert", "ddl", "insert", "ddl", "insert", "ddl", "truncate", "insert"]
    );
    assert_eq!(
        pluck(&with_op(&output.events, "ddl"), "command"),
        json!(["ALTER TABLE", "ALTER TABLE", "RENAME TABLE"])
    );
}

#[test]
fn tables_that_are_made_in_any_way_are_captured_from_their_first_row() {
    let db = MysqlDatabase::create(&MysqlDatabase::shared().server, "CHARACTER SET latin1");
    let mut consumer = Consumer::start(&db);
    consumer.follow_without_snapshot(
        "CREATE TABLE a (id serial, s varchar(9) NOT NULL DEFAULT 'x' COMMENT 'a, (b', n int AS (length(s)) VIRTUAL,
             m int GENERATED ALWAYS AS (length(s) + 1) STORED, hidden int DEFAULT -1 INVISIBLE, KEY (s(3) DESC),
             at timestamp(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE now(3), CONSTRAINT pk PRIMARY KEY USING BTREE (ID),
             CHECK (m > 0)) COMMENT = 'charset' PARTITION BY HASH (id) PARTITIONS 2;
         INSERT INTO a (s) VALUES ('é');
         ALTER DATABASE CHARACTER SET koi8r;
         CREATE TABLE b (s char(2) KEY); INSERT INTO b VALUES ('я'); CREATE TABLE IF NOT EXISTS b (other int);
         CREATE TABLE c LIKE a; INSERT INTO c (s) VALUES ('ü'); UPDATE c SET s = 'öö';
         CREATE TABLE d SELECT s, 1.5 AS n FROM b;
         CREATE VIEW v AS SELECT 1; RENAME TABLE v TO w; CREATE INDEX i ON d (n); OPTIMIZE TABLE d;
         CREATE TEMPORARY TABLE b (x int); ALTER TABLE b ADD y int; INSERT INTO b VALUES (1, 2); DROP TABLE b;
         INSERT INTO b VALUES ('ю');
         RENAME TABLE b TO x, d TO b, x TO d; INSERT INTO b VALUES ('б', 2); INSERT INTO d VALUES ('д');
         DROP TABLE IF EXISTS c, nothing; CREATE TABLE c (n int); INSERT INTO c VALUES (1);
         ALTER TABLE c ADD (s text, t blob), DEFAULT CHARSET utf8mb4, RENAME TO e; INSERT INTO e VALUES (2, '🙂', 'b');
         SET NAMES latin1; CREATE TABLE f (`é` enum('ß') CHARACTER SET utf8mb4); INSERT INTO f VALUES (1)",
    );
    consumer.follow_without_snapshot(if db.server.is_mariadb() {
        "CREATE TABLE g (a int, b int DEFAULT `a`); INSERT INTO g (a) VALUES (1);
         CREATE SEQUENCE s; CREATE OR REPLACE TABLE e (id int DEFAULT NEXT VALUE FOR s, long_key text UNIQUE);
         SET STATEMENT lock_wait_timeout = 5 FOR ALTER TABLE e NOWAIT ADD IF NOT EXISTS id int, ADD n int, DROP IF EXISTS z;
         INSERT INTO e (long_key) VALUES ('a'), ('b'); DELETE FROM e WHERE long_key = 'a'"
    } else {
        "SET sql_generate_invisible_primary_key = ON; CREATE TABLE g (n int, INDEX ((n + 1))); INSERT INTO g VALUES (1);
         ALTER TABLE g ADD m int; UPDATE g SET m = 2"
    });
}

#[test]
fn ddl_that_changes_rows_is_followed_by_a_snapshot() {
    let db = MysqlDatabase::shared();
    let alterations = [
        "ADD d int DEFAULT 5",
        "ADD d int NOT NULL",
        "MODIFY n decimal(5,2)",
        "MODIFY s char(1)",
        "CONVERT TO CHARACTER SET ascii",
        "DROP PRIMARY KEY, ADD PRIMARY KEY (id, n)",
        "DROP PARTITION low",
        "TRUNCATE PARTITION low",
        "EXCHANGE PARTITION low WITH TABLE spare",
    ];
    let mut consumer = Consumer::start_with(&db, Replay::awaiting_snapshots(), &[]);
    let mut sql =
        "SET sql_mode = ''; CREATE TABLE spare (id int PRIMARY KEY, n int, s varchar(5));".to_owned();
    for (number, alteration) in alterations.iter().enumerate() {
        sql += &format!(
            "CREATE TABLE t{number} (id int PRIMARY KEY, n int, s varchar(5)) PARTITION BY RANGE (id)
                 (PARTITION low VALUES LESS THAN (2), PARTITION high VALUES LESS THAN MAXVALUE);
             INSERT INTO t{number} VALUES (1, 1, 'éa'), (2, 2, 'éb'); ALTER TABLE t{number} {alteration};
             UPDATE t{number} SET n = 7 WHERE id = 2;"
        );
    }
    assert_eq!(snapshotted(&consumer.follow(&sql)).len(), alterations.len() + 1);

    // The row that fits no new list is dropped.
    consumer.follow(
        "CREATE TABLE listed (id int) PARTITION BY LIST (id) (PARTITION p VALUES IN (1, 2)); INSERT INTO listed VALUES (1), (2);
         ALTER TABLE listed REORGANIZE PARTITION p INTO (PARTITION q VALUES IN (1))",
    );
}

#[test]
fn a_definition_that_the_binlog_contradicts_is_asked_for_again() {
    let db = MysqlDatabase::shared();
    db.run(
        "CREATE TABLE wider (id int PRIMARY KEY); CREATE TABLE relabelled (id int PRIMARY KEY, e enum('a'))",
    );
    let mut consumer = Consumer::start_with(&db, Replay::awaiting_snapshots(), &[]);
    let output = consumer.follow(
        "INSERT INTO wider VALUES (1); SET sql_log_bin = 0;
         ALTER TABLE wider ADD n int FIRST; ALTER TABLE relabelled MODIFY e enum('a', 'b'); CREATE TABLE unseen (n int);
         SET sql_log_bin = 1; INSERT INTO wider VALUES (7, 2); INSERT INTO relabelled VALUES (1, 'b'); INSERT INTO unseen VALUES (1);
         RENAME TABLE wider TO widest",
    );
    assert_eq!(snapshotted(&output), ["relabelled", "unseen", "widest"]);
    assert_eq!(changes(&output.events).len(), 1);
    consumer.follow_without_snapshot("INSERT INTO widest VALUES (8, 3); UPDATE relabelled SET e = 'a'");
}

#[test]
fn a_copy_that_an_online_schema_tool_swaps_in_stays_the_same_table() {
    let db = MysqlDatabase::shared();
    let mut consumer = Consumer::start_with(&db, Replay::awaiting_snapshots(), &["--tables", "Orders"]);
    db.run("CREATE TABLE Orders (id int PRIMARY KEY); INSERT INTO Orders VALUES (1)");
    let before = consumer.catch_up();
    db.run(
        "CREATE TABLE _new (id int PRIMARY KEY, n int DEFAULT 5); INSERT INTO _new (id) SELECT id FROM Orders;
         RENAME TABLE Orders TO _old, _new TO Orders; DROP TABLE _old; INSERT INTO Orders VALUES (2, 6)",
    );
    let after = consumer.catch_up();
    consumer.replay.assert_table(&db.name, "Orders", &source_rows(&db, "Orders"));
    let id = |events| on_table(events, "schema", "Orders")[0]["table_id"].clone();
    assert_eq!(id(&before.events), id(&after.events));
    assert!(!after.stdout().contains(r#""table":"_"#));
}

#[test]
fn passwords_and_excluded_columns_reach_no_event_and_no_file() {
    let db = MysqlDatabase::shared();
    db.run("CREATE TABLE staff (id int PRIMARY KEY, pay text, name text)");
    let schemas = format!("{},mysql", db.name);
    let consumer = Consumer::start_with(
        &db,
        Replay::strict(),
        &["--schemas", &schemas, "--exclude-columns", "staff.pay"],
    );
    let mut running = consumer.tail().capturing();
    let user = format!("{}_secret", db.name);
    db.run(&format!(
        "CREATE USER {user} IDENTIFIED BY 'secret1'; ALTER USER {user} IDENTIFIED BY 'secret2'; GRANT SELECT ON staff TO {user};
         RENAME USER {user} TO {user}2; DROP USER {user}2;
         CREATE PROCEDURE p() CREATE USER someone IDENTIFIED BY 'secret3';
         CREATE PROCEDURE q() {} = 'secret6';
         INSERT INTO staff VALUES (1, 'secret4', 'Ada');
         ALTER TABLE staff CHANGE pay salary varchar(20) DEFAULT 'secret5' AFTER name; INSERT INTO staff (id) VALUES (2)",
        if db.server.is_mariadb() { "CHANGE MASTER TO master_password" } else { "CHANGE REPLICATION SOURCE TO source_password" }
    ));
    running.wait_for_op(1, "snapshot_end", "staff");
    assert!(consumer.state_holds("Ada") && !consumer.state_holds("secret"));
    let output = running.stop().succeeded();
    assert!(!output.stdout().contains("secret") && !output.stderr.contains("secret"));
    assert_eq!(
        pluck(&with_op(&output.events, "ddl"), "command"),
        json!(["CREATE PROCEDURE", "CREATE PROCEDURE", "ALTER TABLE"])
    );
}

#[test]
fn capture_can_begin_while_tables_are_being_altered() {
    let db = MysqlDatabase::shared();
    db.run(&String::from_iter(
        (0..8).map(|number| format!("CREATE TABLE t{number} (id int PRIMARY KEY, a int, b int);")),
    ));
    let mut consumers = [(); 3].map(|()| Consumer::new(&db, Replay::awaiting_snapshots(), &["--snapshot"]));
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut session = db.session();
            for id in (0..2000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let table = format!("t{}", id % 8);
                session.run(&format!(
                    "ALTER TABLE {table} RENAME COLUMN a TO b, RENAME COLUMN b TO a;
                     INSERT INTO {table} (id, a, b) VALUES ({id}, 1, 2)"
                ));
            }
        });
        for consumer in &mut consumers {
            let output = consumer.tail().capturing().stop().succeeded();
            consumer.replay.feed(&output);
        }
        is_done.store(true, Ordering::Relaxed);
    });
    for consumer in &mut consumers {
        consumer.follow("DO 0");
        consumer.follow_without_snapshot(&String::from_iter(
            (0..8).map(|number| format!("UPDATE t{number} SET a = 3;")),
        ));
    }
}
