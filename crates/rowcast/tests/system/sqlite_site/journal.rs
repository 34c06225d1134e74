use super::harness::{Pair, journal, shell};
use crate::support::tree::SiteDb;

const ITEMS: &str = "CREATE TABLE items(id INTEGER PRIMARY KEY, name TEXT, site)";

#[test]
fn the_journal_and_the_ledger_read_as_plain_tables() {
    let pair = Pair::new(ITEMS);
    shell(
        &pair.branch,
        "INSERT INTO items(id) VALUES (1); UPDATE items SET name = 'tea'; UPDATE items SET id = 2",
    );
    pair.sync(&["items"]);

    let columns = "TABLENAME, REPLID, REPLGRPID, OP, OWNGRPID, FROMGRPID, TOGRPID";
    assert_eq!(
        pair.branch.lines(&format!("SELECT {columns} FROM REPL$CHANGELOG ORDER BY ID")),
        ["items|1|0|I|2|2|NULL", "items|1|0|U|2|2|NULL", "items|1|0|D|2|2|NULL", "items|2|0|I|2|2|NULL"]
    );
    let ledger = pair.branch.lines("SELECT REPLGRPID, DTYPE, RECEIPID FROM REPL$CHANGELOGDET ORDER BY ID");
    assert_eq!(ledger, ["1|1|NULL", "1|1|NULL", "1|0|NULL", "1|0|NULL"]);
    let is_recent = "SELECT min(MODIFYDATE GLOB '????-??-?? ??:??:??.???*' AND abs(unixepoch(MODIFYDATE) - unixepoch()) < 600)
                     FROM REPL$CHANGELOG";
    assert_eq!([pair.central.number(is_recent), pair.branch.number(is_recent)], [1, 1]);
    let keyless = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'REPL$*'
                   AND NOT EXISTS (SELECT 1 FROM pragma_table_info(sqlite_master.name) WHERE pk)";
    assert_eq!(pair.branch.lines(keyless), [""; 0]);
}

#[test]
fn a_delete_archives_rows_that_were_read_and_is_refused_for_the_others() {
    let pair = Pair::new(ITEMS);
    pair.branch.run("INSERT INTO items(id) VALUES (1), (2)");
    let refusal = pair.branch.try_run("DELETE FROM REPL$CHANGELOG").unwrap_err();
    assert!(refusal.contains("rowcast sync"), "{refusal}");

    pair.sync(&["items"]);
    shell(&pair.branch, "DELETE FROM REPL$CHANGELOG");
    let counts =
        "SELECT (SELECT count(*) FROM REPL$CHANGELOG_OLD), (SELECT count(*) FROM REPL$CHANGELOGDET_OLD)";
    assert_eq!(pair.branch.lines(counts), ["2|2"]);
    let archived = pair.branch.number("SELECT max(ID) FROM REPL$CHANGELOG_OLD");
    pair.branch.run("INSERT INTO items(id) VALUES (3)");
    assert!(pair.branch.number("SELECT ID FROM REPL$CHANGELOG") > archived);
}

#[test]
fn nothing_is_skipped_after_the_application_resets_every_sequence() {
    let pair = Pair::new(ITEMS);
    pair.central.run("INSERT INTO items(id) VALUES (1), (2), (3)");
    pair.sync(&["items"]);
    pair.central.command(&["journal", "cleanup"], &[]).run().succeeded();
    assert_eq!(journal(&pair.central), [""; 0]);

    pair.central.run("DELETE FROM sqlite_sequence; DELETE FROM items; INSERT INTO items(id) VALUES (9)");
    pair.sync(&["items"]);
    assert_eq!(pair.branch.lines("SELECT id FROM items"), ["9"]);
}

#[test]
fn archives_move_to_another_file_and_are_purged_there() {
    let (pair, archive) = (Pair::new(ITEMS), SiteDb::sqlite());
    pair.branch.run("INSERT INTO items(id) VALUES (1), (2)");
    pair.sync(&["items"]);
    let clean_up = |more: &[&str]| {
        pair.branch
            .command(&["journal", "cleanup"], &["--archive", &archive.url()])
            .args(more)
            .run()
            .succeeded();
        archive.lines("SELECT SITEID, REPLID FROM REPL$CHANGELOG_OLD UNION ALL SELECT SITEID, DTYPE FROM REPL$CHANGELOGDET_OLD")
    };
    assert_eq!(clean_up(&["--purge-before", "2001-01-01"]), ["2|1", "2|2", "2|0", "2|0"]);
    assert_eq!(pair.branch.number("SELECT count(*) FROM REPL$CHANGELOG_OLD"), 0);
    assert_eq!(clean_up(&["--purge-before", "2999-01-01"]), [""; 0]);
}

#[test]
fn the_address_is_the_stored_one_and_what_is_no_site_goes_nowhere() {
    let pair = Pair::with(ITEMS, &["items", "--route-by", "site"]);
    // It is newer than Rowcast's, so it fires first.
    pair.central.run(
        "CREATE TRIGGER assign AFTER INSERT ON items WHEN new.site = 9 BEGIN UPDATE items SET site = 2 WHERE id = new.id; END;
         INSERT INTO items(id, site) VALUES (1, 2), (2, '2'), (3, NULL), (4, 9), (5, 'north'), (6, 2.5), (7, x'32'), (8, 4294967298)",
    );
    pair.sync(&[]);
    assert_eq!(pair.branch.lines("SELECT id FROM items"), ["1", "2", "3", "4"]);
}

#[test]
fn own_triggers_give_four_columns_and_defaults_fill_the_rest() {
    let schema = "CREATE TABLE lines(a INTEGER, b TEXT, PRIMARY KEY (a, b)); CREATE TABLE codes(code TEXT PRIMARY KEY)";
    let pair = Pair::with(schema, &["--all", "--own-triggers"]);
    pair.central.run(
        "CREATE TRIGGER lines_i AFTER INSERT ON lines BEGIN
             INSERT INTO REPL$CHANGELOG(TABLENAME, REPLID, OP, TOGRPID) VALUES ('LINES', json_array(new.a, new.b), 'I', new.a);
         END;
         CREATE TRIGGER codes_i AFTER INSERT ON codes BEGIN
             INSERT INTO REPL$CHANGELOG(TABLENAME, REPLID, OP, TOGRPID) VALUES ('codes', new.code, 'I', NULL);
         END;
         INSERT INTO lines VALUES (2, 'a,\"b'), (3, 'c'); INSERT INTO codes VALUES ('007')",
    );
    pair.sync(&["codes"]);
    assert_eq!(pair.branch.lines("SELECT * FROM lines"), ["2|a,\"b"]);
    assert_eq!(
        pair.central.lines("SELECT DISTINCT REPLGRPID, OWNGRPID, FROMGRPID FROM REPL$CHANGELOG"),
        ["0|1|1"]
    );

    pair.central.command(&["uninstall"], &[]).run().succeeded();
    pair.central.run("INSERT INTO codes VALUES ('written with no journal')");
}
