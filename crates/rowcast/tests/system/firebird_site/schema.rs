//! Tables are made, upgraded and given back as they were.

use super::{central, firebird};
use crate::sites::harness::{assert_equal, joined};
use crate::support::process::Output;
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

const OBJECTS: &str = "SELECT RDB$RELATION_NAME || RDB$FIELD_NAME FROM RDB$RELATION_FIELDS WHERE RDB$SYSTEM_FLAG = 0
    UNION ALL SELECT RDB$TRIGGER_NAME FROM RDB$TRIGGERS UNION ALL SELECT RDB$INDEX_NAME FROM RDB$INDICES
    UNION ALL SELECT RDB$GENERATOR_NAME FROM RDB$GENERATORS UNION ALL SELECT RDB$EXCEPTION_NAME FROM RDB$EXCEPTIONS";

fn upgrade(site: &SiteDb, script: &str) -> Output {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("1.sql"), script).unwrap();
    site.command(&["site", "upgrade"], &["1.sql"]).in_directory(directory.path()).run()
}

#[test]
fn odd_names_travel_and_uninstall_restores_the_schema() {
    let (hq, long) = (firebird("UTF8", 3), "A_NAME_THAT_TAKES_ALL_31_BYTES");
    hq.firebird().run(&format!(
        r#"CREATE TABLE {long}1 (id INTEGER PRIMARY KEY); CREATE TABLE {long}2 (id INTEGER PRIMARY KEY);
           CREATE TABLE "Товары 'я'" ("a""b" INTEGER PRIMARY KEY, "SELECT" VARCHAR(5) DEFAULT 'it''s' CHECK ("SELECT" <> ''), twice COMPUTED BY ("a""b" * 2));
           CREATE TABLE notes (body VARCHAR(9)); INSERT INTO notes VALUES ('a')"#
    ));
    let before = hq.firebird().column(OBJECTS);
    hq.init(1);
    hq.add_tables(&["--all", "--surrogate"]);
    let (same, other) = (joined(Engine::Firebird, 2, &hq), SiteDb::postgres());
    let warnings = other.join(3, &hq).stderr;
    assert!(
        warnings.contains("the computed column \"twice\"") && warnings.contains("the check"),
        "{warnings}"
    );
    other.run(&format!(r#"INSERT INTO {long}1 VALUES (1); INSERT INTO "Товары 'я'" VALUES (4)"#));
    hq.run(&format!("INSERT INTO {long}2 VALUES (2)"));
    for site in [&other, &same] {
        site.sync(&hq);
        assert_equal(&hq, site);
    }
    assert_eq!(same.firebird().value(r#"SELECT "SELECT" || twice FROM "Товары 'я'""#), "it's8");
    assert!(same.firebird().session().try_rows(r#"INSERT INTO "Товары 'я'" VALUES (5, '')"#).is_err());

    hq.command(&["verify"], &[&same.url(), "--tables", "main.notes"]).run().succeeded();

    hq.command(&["uninstall"], &[]).run().succeeded();
    assert_eq!((hq.firebird().column(OBJECTS), hq.lines("SELECT * FROM notes")), (before, vec!["a".into()]));
}

#[test]
fn a_name_that_is_too_long_is_refused_and_nothing_is_made() {
    let hq = central(
        SiteDb::sqlite(),
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (a_name_that_takes_32_bytes_in_all int PRIMARY KEY)",
    );
    let shop = firebird("UTF8", 3);
    shop.joining(2, &hq).run().failed_with("a_name_that_takes_32_bytes_in_all", "rename");
    assert!(shop.try_run("SELECT * FROM a").is_err());
}

#[test]
fn a_script_goes_on_after_the_statements_that_had_to_commit() {
    let hq = central(
        firebird("UTF8", 3),
        "CREATE TABLE items (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO items VALUES (1, 0)",
    );
    let shop = joined(Engine::Firebird, 2, &hq);
    shop.run("CREATE TABLE extra (id int); INSERT INTO items VALUES (2, 0)");
    let script = "UPDATE items SET n = n + 1 WHERE id = 1; ALTER TABLE items ADD price INTEGER; UPDATE items SET price = 5;
        CREATE TABLE extra (id INTEGER);
        CREATE PROCEDURE clear AS DECLARE n INTEGER; BEGIN DELETE FROM extra; END;";
    upgrade(&hq, script).succeeded();
    shop.syncing(&hq).run().failed_with("statement 4", "the first 2 of its statements have stayed");
    shop.run("DROP TABLE extra; INSERT INTO items (id, n) VALUES (3, 0)");
    shop.sync(&hq);
    assert_eq!(hq.lines("SELECT * FROM items ORDER BY 1"), ["1|1|5", "2|0|5", "3|0|5"]);
    assert_equal(&hq, &shop);
}

#[test]
fn a_statement_that_would_pass_a_new_trigger_by_is_waited_for() {
    let hq = firebird("UTF8", 3);
    hq.run("CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE gate (id int PRIMARY KEY)");
    hq.init(1);
    let mut holder = hq.firebird().session();
    holder.run("BEGIN; INSERT INTO gate VALUES (1)");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            hq.firebird()
                .run("EXECUTE BLOCK AS BEGIN INSERT INTO gate VALUES (1); INSERT INTO items VALUES (1); END")
        });
        let prepared = "SELECT count(*) FROM MON$STATEMENTS WHERE MON$SQL_TEXT STARTING WITH 'EXECUTE BLOCK'";
        wait_until("the statement waits at the gate", || hq.number(prepared) == 1);
        let refused = hq.command(&["site", "add-tables"], &["items"]).run();
        holder.run("ROLLBACK");
        refused.failed_with("keeps a statement on ITEMS prepared", "disconnect");
    });
    hq.add_tables(&["--all"]);
    assert_eq!(joined(Engine::Sqlite, 2, &hq).lines("SELECT * FROM items"), ["1"]);
}

#[test]
fn a_trigger_that_was_missing_is_not_forgotten_if_its_renewal_is_cut_short() {
    let hq = central(firebird("UTF8", 3), "CREATE TABLE items (id INTEGER PRIMARY KEY)");
    let shop = joined(Engine::Sqlite, 2, &hq);
    crate::sites::harness::drop_triggers(&hq, "items");
    // As a crash would, this lets the trigger commit and not the record of it.
    hq.firebird().run(
        "INSERT INTO items VALUES (1); CREATE EXCEPTION crash 'crash'; CREATE TABLE fuse (id INTEGER); INSERT INTO fuse VALUES (1);
         CREATE TRIGGER crash FOR REPL$STATE BEFORE DELETE AS BEGIN IF (EXISTS (SELECT 1 FROM fuse)) THEN EXCEPTION crash; END",
    );
    assert!(shop.syncing(&hq).run().stderr.contains("crash"));
    hq.run("DELETE FROM fuse");
    assert!(shop.sync(&hq)["findings"].to_string().contains("had lost its triggers"));
    assert_eq!(shop.lines("SELECT * FROM items"), ["1"]);
}
