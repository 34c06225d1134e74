use super::harness::{Pair, journal, shell};
use crate::support::tree::SiteDb;

const USERS: &str = "CREATE TABLE users(id INTEGER PRIMARY KEY, email TEXT UNIQUE, nick TEXT, seat INT);
    CREATE UNIQUE INDEX nicks ON users(lower(nick)); CREATE UNIQUE INDEX seats ON users(seat) WHERE seat > 0;
    INSERT INTO users VALUES (1, 'a', 'Al', 1), (2, 'b', 'Bo', 2), (3, 'c', 'Cy', 3), (4, 'd', 'Di', 4)";

fn own_changes(site: &SiteDb) -> Vec<String> {
    site.lines("SELECT OP, REPLID FROM REPL$CHANGELOG WHERE OWNGRPID = 2 ORDER BY ID")
}

#[test]
fn each_row_that_replace_deletes_is_journalled_once() {
    for recursion in ["OFF", "ON"] {
        let pair = Pair::new(USERS);
        shell(
            &pair.branch,
            &format!(
                "PRAGMA recursive_triggers = {recursion}; REPLACE INTO users VALUES (5, 'a', 'AL', 2);
                 UPDATE OR REPLACE users SET nick = 'cy' WHERE id = 4"
            ),
        );
        let mut changes = own_changes(&pair.branch);
        changes.sort();
        assert_eq!(changes, ["D|1", "D|2", "D|3", "I|5", "U|4"]);
        pair.sync(&["users"]);
    }
}

#[test]
fn a_write_that_is_ignored_journals_nothing_then_or_later() {
    let pair = Pair::new(USERS);
    shell(&pair.branch, &"INSERT OR IGNORE INTO users VALUES (9, 'a', 'Bo', 0);".repeat(50));
    assert_eq!(own_changes(&pair.branch), [""; 0]);
    assert!(pair.branch.number("SELECT count(*) FROM REPL$SUSPECT") < 20);

    // One suspect is deleted here, and the other by a sync.
    pair.branch.run("DELETE FROM users WHERE id = 1; INSERT OR IGNORE INTO users(id) VALUES (10)");
    pair.central.run("DELETE FROM users WHERE id = 2");
    pair.sync(&["users"]);
    pair.branch.run("INSERT OR FAIL INTO users(id) VALUES (11)");
    assert_eq!(own_changes(&pair.branch), ["D|1", "I|10", "I|11"]);
}

#[test]
fn replace_is_seen_through_a_rowid_and_around_the_applications_own_writes() {
    let pair = Pair::new(
        "CREATE TABLE t(k TEXT PRIMARY KEY, u UNIQUE, is_latest);
         CREATE TRIGGER latest BEFORE INSERT ON t BEGIN UPDATE t SET is_latest = 0 WHERE is_latest; END;
         INSERT INTO t VALUES ('a', 1, 0), ('b', 2, 1)",
    );
    pair.central.run("REPLACE INTO t VALUES ('c', 2, 1); REPLACE INTO t(rowid, k) VALUES (1, 'd')");
    assert_eq!(journal(&pair.central), ["U|b", "D|b", "I|c", "U|c", "D|a", "I|d"]);
    pair.sync(&["t"]);
}

#[test]
fn a_tables_own_conflict_clause_drops_no_applied_row() {
    for clause in ["REPLACE", "IGNORE", "ROLLBACK"] {
        let pair = Pair::new(&format!("CREATE TABLE t(id TEXT PRIMARY KEY, u UNIQUE ON CONFLICT {clause})"));
        pair.central.run("INSERT INTO t VALUES ('central', 1)");
        pair.branch.run("INSERT INTO t VALUES ('branch', 1), ('other', 2)");
        pair.central.sync_with_parked(&pair.branch);
        assert_eq!(pair.central.lines("SELECT id FROM t ORDER BY id"), ["central", "other"]);
        assert_eq!(pair.central.status()["parked"], 1);
    }
}
