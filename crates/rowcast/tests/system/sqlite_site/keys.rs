use super::harness::{Pair, exact_rows, journal, shell};

const ODD_VALUES: &str = "(7), ('7'), ('007'), (''), (0.1 + 0.2), (0.3), (9e999), (x''), (x'37'), ('X''37'''), ('NULL'), \
    ('a' || char(0) || 'b'), ('a' || char(0) || 'c'), (char(0) || '7'), (CAST(x'ff' AS TEXT)), ('a,\"b\\'), (-9223372036854775808)";

#[test]
fn a_key_of_any_type_comes_back_exactly() {
    let pair = Pair::new(
        "CREATE TABLE single(k PRIMARY KEY, v); CREATE TABLE double(a, b, v, PRIMARY KEY (b, a)) WITHOUT ROWID;
         CREATE TABLE typed(t TEXT, r REAL, n NUMERIC, v, PRIMARY KEY (t, r, n))",
    );
    let tables = ["single", "double", "typed"];
    shell(
        &pair.branch,
        &format!(
            "INSERT INTO single(k) VALUES {ODD_VALUES}; INSERT INTO double(a, b) SELECT x.k, y.k FROM single x, single y;
             INSERT OR IGNORE INTO typed SELECT k, k, k, k FROM single"
        ),
    );
    pair.sync(&tables);
    assert_eq!(exact_rows(&pair.central, "double").len(), 17 * 17);

    pair.central.run("UPDATE single SET v = k; UPDATE double SET v = a; UPDATE typed SET v = 1; UPDATE single SET k = 7.0 WHERE k = 7");
    pair.sync(&tables);
    pair.branch.run("DELETE FROM single; DELETE FROM double; DELETE FROM typed");
    pair.sync(&tables);
    assert_eq!(pair.central.conflicts().len(), 0);
}

#[test]
fn a_key_of_several_columns_is_a_json_array_at_both_sites() {
    let pair = Pair::new("CREATE TABLE t(a INTEGER, b TEXT, PRIMARY KEY (a, b))");
    shell(&pair.branch, "INSERT INTO t VALUES (1, 'x,\"y\\' || char(10))");
    pair.sync(&["t"]);
    assert_eq!(journal(&pair.branch), [r#"I|[1,"x,\"y\\\n"]"#]);
    assert_eq!(journal(&pair.central), journal(&pair.branch));
}

#[test]
fn a_key_that_changes_only_its_case_is_a_new_key() {
    let pair = Pair::new(
        "CREATE TABLE t(k TEXT COLLATE NOCASE PRIMARY KEY, v); INSERT INTO t VALUES ('a', 1), ('b', 1)",
    );
    pair.branch.run("UPDATE t SET k = 'A' WHERE k = 'a'; REPLACE INTO t VALUES ('B', 2)");
    assert_eq!(journal(&pair.branch), ["D|a", "I|A", "D|b", "I|B"]);
    pair.sync(&["t"]);
}

#[test]
fn one_row_with_a_null_key_travels_and_two_stop_the_sync_until_they_have_keys() {
    let pair = Pair::new("CREATE TABLE t(k TEXT PRIMARY KEY, v)");
    pair.branch.run("INSERT INTO t VALUES (NULL, 1)");
    pair.sync(&["t"]);
    pair.branch.run("INSERT INTO t VALUES (NULL, 2)");
    pair.central.syncing(&pair.branch).run().failed_with("share one key", "key of its own");
    pair.branch.run("UPDATE t SET k = 'two' WHERE v = 2");
    pair.sync(&["t"]);
    assert_eq!(pair.central.lines("SELECT * FROM t ORDER BY v"), ["NULL|1", "two|2"]);
}

#[test]
fn rows_with_no_key_get_surrogates_that_outlast_vacuum_and_copying() {
    let schema = "CREATE TABLE log(line TEXT, tag UNIQUE); INSERT INTO log(line) VALUES ('a'), ('a'), ('b')";
    let pair = Pair::with(schema, &["log", "--surrogate"]);
    shell(&pair.branch, "PRAGMA recursive_triggers = ON; INSERT INTO log(line) VALUES ('c')");
    assert_eq!(pair.branch.lines("SELECT OP, REPLGRPID FROM REPL$CHANGELOG WHERE OWNGRPID = 2"), ["I|2"]);
    shell(
        &pair.central,
        "DELETE FROM log WHERE rowid = 1; VACUUM; INSERT INTO log SELECT * FROM log; INSERT INTO log(line, tag) VALUES ('d', 1)",
    );
    pair.sync(&["log"]);
    pair.branch
        .run("REPLACE INTO log(line, tag) VALUES ('e', 1); UPDATE log SET REPLID = NULL WHERE line = 'c'");
    pair.sync(&["log"]);
    assert_eq!(pair.central.lines("SELECT line FROM log ORDER BY 1").concat(), "aabbce");
    assert_eq!(pair.central.number("SELECT count(DISTINCT REPLID || '/' || REPLGRPID) FROM log"), 6);
}

#[test]
fn rowids_that_two_sites_give_out_are_warned_of_and_parked() {
    let pair = Pair::new("CREATE TABLE first(id TEXT PRIMARY KEY)");
    pair.central.run("CREATE TABLE t(id INTEGER PRIMARY KEY, v)");
    assert!(pair.central.add_tables(&["t"]).stderr.contains("cannot give a site its own range"));
    pair.sync(&["t"]);
    pair.central.run("INSERT INTO t(v) VALUES ('central')");
    pair.branch.run("INSERT INTO t(v) VALUES ('branch')");
    pair.central.sync_with_parked(&pair.branch);
    assert_eq!(pair.branch.lines("SELECT v FROM t"), ["branch"]);
}
