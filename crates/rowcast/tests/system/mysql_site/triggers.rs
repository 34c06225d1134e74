//! What the triggers journal, and that they leave the application alone.

use super::pair;
use crate::sites::harness::{assert_equal, conflict_lines};
use crate::support::tree::Engine;

#[test]
fn every_row_that_a_cascade_reaches_is_journalled() {
    let (hq, shop) = pair(
        "CREATE TABLE a (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES a (id) ON DELETE CASCADE);
         CREATE TABLE p (code varchar(9) PRIMARY KEY);
         CREATE TABLE b (code varchar(9), n int, PRIMARY KEY (code, n),
             FOREIGN KEY (code) REFERENCES p (code) ON DELETE CASCADE ON UPDATE CASCADE);
         CREATE TABLE c (id int PRIMARY KEY, code varchar(9), n int,
             FOREIGN KEY (code, n) REFERENCES b (code, n) ON DELETE SET NULL ON UPDATE CASCADE);
         INSERT INTO a VALUES (1, NULL), (2, 1), (3, 2), (4, 3), (5, NULL);
         INSERT INTO p VALUES ('x'), ('y'), ('z'); INSERT INTO b VALUES ('x', 1), ('x', 2), ('y', 1), ('z', 1);
         INSERT INTO c VALUES (1, 'x', 2), (2, 'y', 1), (3, 'z', 1)",
        Engine::Sqlite,
    );
    // Its snapshot lacks a row that its cascade deletes.
    let mut application = hq.mysql().session();
    application.run("START TRANSACTION WITH CONSISTENT SNAPSHOT");
    hq.mysql().run("INSERT INTO a VALUES (6, 4)");
    shop.sync(&hq);
    application.run(
        "DELETE FROM a WHERE id = 1; UPDATE p SET code = 'X' WHERE code = 'x';
         DELETE FROM p WHERE code IN (SELECT code FROM b WHERE code = 'y'); COMMIT",
    );
    shop.sync(&hq);
    assert_eq!(shop.lines("SELECT id FROM a"), ["5"]);
    assert_eq!(shop.lines("SELECT * FROM c ORDER BY id"), ["1|X|2", "2|NULL|NULL", "3|z|1"]);
    assert_equal(&hq, &shop);

    hq.mysql().run("SET foreign_key_checks = 0; DROP TABLE c; SET foreign_key_checks = 1; DELETE FROM p");
}

#[test]
fn keys_are_exact_whatever_the_collation_and_the_session() {
    let (hq, shop) = pair(
        "CREATE TABLE names (name varchar(9) CHARACTER SET latin1 PRIMARY KEY, n int);
         CREATE TABLE odd (at timestamp(6) DEFAULT '2001-01-01', raw varbinary(9), f float, d decimal(5, 2), big bigint unsigned, y year,
             PRIMARY KEY (at, raw, f, d, big, y));
         INSERT INTO names VALUES ('a', 1), ('é', 2)",
        Engine::Sqlite,
    );
    hq.mysql().run(
        "SET time_zone = '+05:30', sql_mode = 'ANSI,TRADITIONAL', NAMES latin1; UPDATE names SET name = 'A ' WHERE n = 1;
         INSERT INTO odd VALUES ('2026-03-01 10:00:00.5', x'00ff27', 1.2345678, 1.5, 7, 2026)",
    );
    shop.sync(&hq);
    assert_eq!(shop.lines("SELECT * FROM names ORDER BY n"), ["A |1", "é|2"]);
    assert_eq!(
        shop.lines("SELECT * FROM odd"),
        [r"2026-03-01 04:30:00.5+00:00|\x00ff27|1.2345678|1.5|7|2026"]
    );

    shop.run("UPDATE names SET name = 'É' WHERE n = 2; DELETE FROM odd; INSERT INTO names VALUES ('a', 3), ('я', 4)");
    shop.sync_with_parked(&hq);
    assert_eq!(hq.lines("SELECT * FROM names ORDER BY n"), ["A |1", "É|2"]);
    assert_eq!(conflict_lines(&hq), ["names a constraint parked", "names я constraint parked"]);
    shop.run("DELETE FROM names WHERE n > 2");
    shop.sync(&hq);
    assert_equal(&hq, &shop);
}

#[test]
fn a_late_commit_is_sent_and_neither_side_waits_for_the_other() {
    let (hq, shop) = pair("CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, n int)", Engine::Sqlite);
    let mut slow = hq.mysql().session();
    slow.run("BEGIN; INSERT INTO t VALUES (41, 1); INSERT INTO t (n) VALUES (2)");
    assert_eq!(slow.rows("SELECT last_insert_id()"), [[Some("42".to_owned())]]);
    hq.mysql().run("INSERT INTO t VALUES (7, 3)");
    shop.run("INSERT INTO t VALUES (8, 4)");
    shop.sync(&hq);
    hq.command(&["journal", "cleanup"], &[]).run().succeeded();
    assert_eq!(shop.lines("SELECT id FROM t ORDER BY 1"), ["7", "8"]);
    slow.run("COMMIT");
    for statement in ["TRUNCATE REPL$CHANGELOG", "DELETE FROM REPL$CHANGELOG"] {
        assert!(hq.try_run(statement).is_err(), "{statement}");
    }
    shop.sync(&hq);
    assert_eq!(shop.lines("SELECT id FROM t ORDER BY 1"), ["7", "8", "41", "42"]);
}

#[test]
fn what_cannot_be_journalled_or_applied_is_reported() {
    let (hq, shop) = pair("CREATE TABLE t (id int PRIMARY KEY, n int)", Engine::Sqlite);
    hq.mysql().run("ALTER TABLE t RENAME COLUMN id TO other; INSERT INTO t VALUES (1, 1); ALTER TABLE t RENAME COLUMN other TO id");
    assert!(shop.sync(&hq)["findings"].to_string().contains("were not journalled"));
    assert_eq!(shop.lines("SELECT * FROM t"), ["1|1"]);

    hq.mysql().run("CREATE TRIGGER doubling BEFORE INSERT ON t FOR EACH ROW SET NEW.n = 2 * NEW.n");
    shop.run("INSERT INTO t VALUES (2, 2)");
    shop.syncing(&hq).run().failed_with("\"doubling\" would fire again", "@rowcast_applying");
    let checked = hq.command(&["check"], &[]).run();
    assert!(
        checked.code == 1 && ["doubling", "TRUNCATE"].iter().all(|word| checked.stdout().contains(word)),
        "{}",
        checked.summary()
    );

    hq.mysql().run("DROP TRIGGER doubling; CREATE TABLE old (id int PRIMARY KEY) ENGINE = MyISAM");
    hq.command(&["site", "add-tables"], &["old"]).run().failed_with("no transactions", "ENGINE = InnoDB");
    shop.sync(&hq);
    assert_eq!(hq.lines("SELECT * FROM t ORDER BY id"), ["1|1", "2|2"]);
}
