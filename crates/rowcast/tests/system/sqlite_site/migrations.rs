use super::harness::{Pair, schema, shell};
use crate::support::process::Output;
use crate::support::tree::SiteDb;

const ITEMS: &str = "CREATE TABLE items(id INTEGER PRIMARY KEY, name TEXT, code TEXT); INSERT INTO items VALUES (1, 'tea', 't')";

fn warnings_of_sync(pair: &Pair) -> String {
    pair.central.sync(&pair.branch)["findings"].to_string()
}

fn upgrade(site: &SiteDb, sql: &str) -> Output {
    let script = site.path().with_file_name("upgrade.sql");
    std::fs::write(&script, sql).unwrap();
    site.command(&["site", "upgrade"], &[]).args([script]).run()
}

#[test]
fn columns_can_be_dropped_and_added_under_the_triggers() {
    let pair = Pair::new(&format!("{ITEMS}; CREATE UNIQUE INDEX codes ON items(code)"));
    for site in [&pair.central, &pair.branch] {
        shell(
            site,
            "DROP INDEX codes; ALTER TABLE items DROP COLUMN code; ALTER TABLE items ADD COLUMN price; VACUUM",
        );
    }
    shell(&pair.branch, "INSERT INTO items VALUES (2, 'jam', 3); UPDATE items SET name = upper(name)");
    let warnings = warnings_of_sync(&pair);
    assert!(warnings.contains("by hand") && !warnings.contains("lost its triggers"), "{warnings}");
    assert_eq!(pair.central.lines("SELECT * FROM items"), ["1|TEA|NULL", "2|JAM|3"]);
}

#[test]
fn a_rebuilt_table_gets_its_triggers_back_with_a_warning() {
    let pair = Pair::new(ITEMS);
    pair.branch.run(
        "CREATE TABLE fresh(id INTEGER PRIMARY KEY, name TEXT, code TEXT); INSERT INTO fresh SELECT * FROM items;
         DROP TABLE items; ALTER TABLE fresh RENAME TO items; INSERT INTO items(id) VALUES (2)",
    );
    assert!(warnings_of_sync(&pair).contains("rowcast verify"));
    pair.branch.run("DELETE FROM items WHERE id = 1");
    assert_eq!(warnings_of_sync(&pair), "[]");
    assert_eq!(pair.central.lines("SELECT id FROM items"), ["2"]);
}

#[test]
fn a_new_unique_index_is_guarded_and_a_trigger_that_could_skip_ours_is_put_behind_them() {
    let pair = Pair::new(ITEMS);
    pair.branch.run("CREATE UNIQUE INDEX codes ON items(code)");
    assert!(warnings_of_sync(&pair).contains("rowcast verify"));
    pair.branch.run("CREATE TRIGGER quit AFTER INSERT ON items BEGIN SELECT RAISE(IGNORE); END");
    assert!(warnings_of_sync(&pair).contains("rowcast verify"));

    pair.branch.run("REPLACE INTO items VALUES (2, 'green tea', 't')");
    assert_eq!(warnings_of_sync(&pair), "[]");
    assert_eq!(pair.central.lines("SELECT id FROM items"), ["2"]);
}

#[test]
fn an_upgrade_rebuilds_a_parent_without_cascading_and_cannot_commit_early() {
    let pair = Pair::new(&format!(
        "{ITEMS}; CREATE TABLE lines(id INTEGER PRIMARY KEY, item REFERENCES items ON DELETE CASCADE); INSERT INTO lines VALUES (1, 1)"
    ));
    upgrade(&pair.central, "DELETE FROM lines; COMMIT; SELECT nonsense").failed_with("transaction", "");
    upgrade(
        &pair.central,
        "CREATE TABLE fresh(id INTEGER PRIMARY KEY, name TEXT NOT NULL); INSERT INTO fresh SELECT id, name FROM items;
         DROP TABLE items; ALTER TABLE fresh RENAME TO items;",
    )
    .succeeded();
    pair.sync(&["items", "lines"]);
    assert_eq!(pair.branch.lines("SELECT * FROM items, lines"), ["1|tea|1|1"]);
    assert_eq!(pair.branch.number("SELECT count(*) FROM REPL$CHANGELOG WHERE OWNGRPID = 2"), 0);
}

#[test]
fn uninstall_leaves_the_schema_as_it_was_and_the_file_sound() {
    for counter in ["", "AUTOINCREMENT"] {
        let site = SiteDb::sqlite();
        site.run(&format!(
            "CREATE TABLE t(id INTEGER PRIMARY KEY {counter}, u UNIQUE); CREATE TABLE log(line TEXT, CHECK (line <> ''));
             CREATE TABLE plain(a , b ); INSERT INTO log VALUES ('a'); INSERT INTO t(u) VALUES (1)"
        ));
        let (before, mut application) = (schema(&site), site.session());
        site.init(1);
        site.add_tables(&["t", "--journal", "slow", "--journal-tables", "T_LOG,T_SENT"]);
        site.add_tables(&["--all", "--surrogate"]);
        application.run("INSERT INTO t(u) VALUES (2)");

        site.command(&["uninstall"], &[]).run().succeeded();
        assert_eq!(schema(&site), before);
        application.run("INSERT INTO log(line) VALUES ('b'); CREATE TABLE later(id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO later DEFAULT VALUES");
        assert_eq!(site.lines("PRAGMA integrity_check"), ["ok"]);
    }
}
