//! DDL commits, so a step that fails must be undone by hand, or gone on from.

use super::pair;
use crate::sites::harness::assert_equal;
use crate::sites::upgrades::upgrade;
use crate::support::tree::{Engine, SiteDb};

#[test]
fn a_script_goes_on_where_it_failed_and_the_application_is_journalled_meanwhile() {
    let (hq, shop) =
        pair("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)", Engine::Mysql);
    shop.run("CREATE TABLE extra (id int)");
    let script = "UPDATE t SET n = n + 10; ALTER TABLE \"t\" ADD note varchar(9) DEFAULT 'a;b'; CREATE TABLE extra (id int);
        DELIMITER //
        CREATE PROCEDURE bump() BEGIN UPDATE t SET n = n + 100 WHERE id = 1; END//
        CALL bump()//";
    upgrade(&hq, "1.sql", "COMMIT").failed_with("may not hold COMMIT", "nothing has been changed");
    upgrade(&hq, "1.sql", script).succeeded();
    for _ in 0..2 {
        shop.syncing(&hq).run().failed_with("already exists", "the first 2 of its statements have stayed");
    }
    shop.run("INSERT INTO t VALUES (2, 2, 'meanwhile'); DROP TABLE extra");
    shop.sync(&hq);
    assert_eq!(hq.lines("SELECT * FROM t ORDER BY id"), ["1|111|a;b", "2|2|meanwhile"]);
    assert_eq!(shop.lines("SELECT REPLID FROM REPL$CHANGELOG"), ["2"]);
    assert_equal(&hq, &shop);
}

#[test]
fn a_command_that_fails_takes_its_surrogate_keys_back() {
    let [hq, shop] = [(); 2].map(|()| SiteDb::new(Engine::Mysql));
    for site in [&hq, &shop] {
        site.run("CREATE TABLE notes (body text); INSERT INTO notes VALUES ('same')");
    }
    hq.init(1);
    hq.command(&["site", "add-tables"], &["notes", "--surrogate", "--route-by", "nothing"])
        .run()
        .failed_with("no column", "");
    assert_eq!(hq.lines("SELECT * FROM notes"), ["same"]);
    hq.add_tables(&["notes", "--surrogate"]);
    for _ in 0..2 {
        shop.joining(2, &hq).run().failed_with("would be doubled", "empty it");
    }
    shop.run("DELETE FROM notes");
    shop.join(2, &hq);
    assert_eq!(
        shop.lines("DO last_insert_id(7); INSERT INTO notes (body) VALUES ('new'); SELECT last_insert_id()"),
        ["7"]
    );
    shop.sync(&hq);
    assert_eq!(hq.lines("SELECT body, REPLGRPID FROM notes ORDER BY 2"), ["same|1", "new|2"]);
}

#[test]
fn a_new_cascade_is_warned_of_even_if_the_sync_that_met_it_failed() {
    let (hq, shop) = pair(
        "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY, p int)",
        Engine::Sqlite,
    );
    hq.run("ALTER TABLE c ADD FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE");
    // The new plan is saved after the triggers are made.
    hq.mysql().run("CREATE TRIGGER crash BEFORE INSERT ON REPL$STATE FOR EACH ROW SIGNAL SQLSTATE '45000'");
    assert_ne!(shop.syncing(&hq).run().code, 0);
    assert_eq!(hq.mysql().rows("SHOW TRIGGERS WHERE `Table` = 'p' AND Timing = 'BEFORE'").len(), 1);
    hq.mysql().run("DROP TRIGGER crash");
    let said = shop.syncing(&hq).run().succeeded().stderr;
    assert!(
        said.contains("\"c\" at site 1 had lost") && !said.contains("\"p\" at site 1 had lost"),
        "{said}"
    );
    assert!(!shop.syncing(&hq).run().succeeded().stderr.contains("had lost"));
}
