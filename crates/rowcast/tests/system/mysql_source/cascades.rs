//! The binlog lacks what a foreign key does to child rows.

use rowcast_testkit::MysqlDatabase;

use super::harness::{Consumer, snapshotted};
use crate::support::events::changes;
use crate::support::process::rowcast;

#[test]
fn a_table_that_a_change_may_have_cascaded_to_gets_a_snapshot() {
    let db = MysqlDatabase::shared();
    db.run(
        "CREATE TABLE a (id int PRIMARY KEY, note int);
         CREATE TABLE b (id int PRIMARY KEY, a int, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE CASCADE)",
    );
    let mut consumer = Consumer::start(&db);
    consumer.follow_without_snapshot(
        "CREATE TABLE c (id int PRIMARY KEY, b int); ALTER TABLE c ADD FOREIGN KEY (b) REFERENCES b (id) ON DELETE SET NULL;
         INSERT INTO a VALUES (1, 0), (2, 0), (3, 0), (4, 0); INSERT INTO b SELECT id, id FROM a; INSERT INTO c SELECT id, id FROM b;
         UPDATE a SET note = 1; RENAME TABLE a TO parent; ALTER TABLE parent RENAME COLUMN id TO number;
         SET foreign_key_checks = 0; DELETE FROM parent WHERE number = 4",
    );
    assert_eq!(snapshotted(&consumer.follow("UPDATE parent SET number = 10 WHERE number = 1")), ["b"]);

    let mut ignoring = Consumer::start(&db);
    ignoring.url += "?cascades=ignore";
    let mut running = consumer.tail().capturing();
    db.run("DELETE FROM parent WHERE number = 2");
    running.wait_for_events("two snapshots", 2, |event| event["op"] == "snapshot_end");
    let output = running.stop().succeeded();
    assert!(output.stderr.contains("parent may have cascaded to it"), "{}", output.stderr);
    consumer.replay.feed(&output);
    let output = ignoring.try_to_catch_up().succeeded();
    assert!(snapshotted(&output).is_empty() && changes(&output.events).len() == 1);
    consumer.follow_without_snapshot("ALTER TABLE b DROP FOREIGN KEY b_ibfk_1; DELETE FROM parent");

    let check = rowcast(["check", &db.url(), "--tables", "c"]).run().succeeded().stdout();
    assert!(check.contains("b not captured, those changes are missed"), "{check}");
}

#[test]
fn foreign_keys_with_no_name_are_numbered_as_the_server_does() {
    let db = MysqlDatabase::shared();
    let mut consumer = Consumer::start(&db);
    consumer.follow_without_snapshot(
        "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE q LIKE p; INSERT INTO p VALUES (1); INSERT INTO q VALUES (1);
         CREATE TABLE c (p int, q int, FOREIGN KEY (p) REFERENCES p (id));
         ALTER TABLE c DROP FOREIGN KEY c_ibfk_1, ADD FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE;
         ALTER TABLE c ADD FOREIGN KEY (q) REFERENCES q (id) ON DELETE CASCADE; ALTER TABLE c DROP FOREIGN KEY c_ibfk_2;
         CREATE TABLE d (p int REFERENCES p (id), other int, q int, FOREIGN KEY (other) REFERENCES p (id),
             FOREIGN KEY (q) REFERENCES q (id) ON DELETE CASCADE);
         ALTER TABLE d DROP FOREIGN KEY d_ibfk_2;
         INSERT INTO c VALUES (1, 1); INSERT INTO d VALUES (NULL, NULL, 1); DELETE FROM p",
    );
    // On MySQL 8 the first key of `d` is none, so the one that was dropped is its last.
    let expected = db.column(
        "SELECT table_name FROM information_schema.referential_constraints
         WHERE constraint_schema = database() AND delete_rule = 'CASCADE' ORDER BY 1",
    );
    assert_eq!(snapshotted(&consumer.follow("DELETE FROM q")), expected);
}
