use super::*;
use crate::support::process::rowcast;

#[test]
fn a_dba_can_archive_only_what_has_been_read() {
    let (central, branch) = pair(ITEMS);
    central.run("INSERT INTO items VALUES (1, 'a'); UPDATE items SET name = 'b'");
    for statement in ["DELETE FROM REPL$CHANGELOG", "TRUNCATE REPL$CHANGELOG"] {
        let refusal = central.try_run(statement).unwrap_err();
        assert!(refusal.contains("has not read yet") && refusal.contains("rowcast sync"), "{refusal}");
    }
    central.sync(&branch);
    central.run("DELETE FROM REPL$CHANGELOG WHERE id = 1; TRUNCATE REPL$CHANGELOG RESTART IDENTITY");
    let archived = "SELECT id, tablename, replid, c.replgrpid, op, owngrpid, fromgrpid, togrpid, d.replgrpid, dtype, receipid
                    FROM REPL$CHANGELOG_OLD c JOIN REPL$CHANGELOGDET_OLD d USING (id) ORDER BY id";
    assert_eq!(
        central.lines(archived),
        ["1|items|1|0|I|1|1|NULL|2|1|NULL", "2|items|1|0|U|1|1|NULL|2|0|NULL"]
    );
    assert_eq!(central.number("SELECT count(*) FROM REPL$CUT"), 0);
    central.run("DELETE FROM items");
    assert_eq!(central.lines("SELECT id FROM REPL$CHANGELOG"), ["3"]);
}

#[test]
fn archives_move_to_another_database_and_are_purged_there() {
    let ((central, branch), archive) = (pair(ITEMS), empty());
    central.run("INSERT INTO items VALUES (1, 'a'), (2, 'b')");
    central.sync(&branch);
    let changes = central.lines("SELECT *, 1 FROM REPL$CHANGELOG ORDER BY id");
    let cleanup = || central.command(&["journal", "cleanup"], &["--archive", &archive.url()]);
    cleanup().run().succeeded();
    assert_eq!(archive.lines("SELECT * FROM REPL$CHANGELOG_OLD ORDER BY id"), changes);
    let count =
        "SELECT (SELECT count(*) FROM REPL$CHANGELOG_OLD) + (SELECT count(*) FROM REPL$CHANGELOGDET_OLD)";
    assert_eq!((central.number(count), archive.number(count)), (0, 4));
    cleanup().args(["--purge-before", "2999-01-01"]).run().succeeded();
    assert_eq!(archive.number(count), 0);
}

#[test]
fn a_journal_sequence_that_was_set_back_is_noticed() {
    let (central, branch) = pair(ITEMS);
    central.run("INSERT INTO items VALUES (1, 'a'), (2, 'b')");
    central.sync(&branch);
    central.run("DELETE FROM REPL$CHANGELOG; ALTER SEQUENCE REPL$CHANGELOG$ID RESTART; INSERT INTO items VALUES (3, 'c')");
    central.sync(&branch);
    central.run("INSERT INTO items VALUES (4, 'd')");
    central.sync(&branch);
    assert_same(&central, &branch, "items", 4);
}

#[test]
fn a_stream_of_a_site_has_applied_rows_and_nothing_of_the_journal() {
    let (central, branch) = (central(ITEMS), SiteDb::postgres());
    central.run("CREATE TABLE notes (id int PRIMARY KEY, body text)");
    central.add_tables(&["notes", "--journal", "slow", "--journal-tables", "FREE_LOG,FREE_SENT"]);
    let tail = || rowcast(["tail", &branch.url(), "--until-caught-up", "--state"]);
    let state = tempfile::tempdir().unwrap();
    tail().args([state.path()]).run().succeeded();
    branch.join(2, &central);
    central.run("INSERT INTO items VALUES (1, 'tea'); INSERT INTO notes VALUES (1, 'jam')");
    branch.run("INSERT INTO notes VALUES (2, 'own')");
    central.sync(&branch);
    let events = tail().args([state.path()]).run().succeeded().stdout();
    let fresh =
        rowcast(["tail", &branch.url(), "--until-caught-up", "--snapshot"]).run().succeeded().stdout();
    for events in [events.to_lowercase(), fresh.to_lowercase()] {
        assert!(events.contains("tea") && events.contains("jam"), "{events}");
        assert!(!events.contains("repl$") && !events.contains("free_"), "{events}");
    }
}

#[test]
fn the_ledger_is_the_same_for_few_changes_and_for_many() {
    for rows in [30, 1500] {
        let central = empty();
        central.run(&format!("{ITEMS}; CREATE TABLE orders (id int PRIMARY KEY, shop int)"));
        central.init(1);
        central.add_tables(&["items"]);
        central.add_tables(&["orders", "--route-by", "shop"]);
        let branch = empty();
        branch.join(2, &central);
        central.run(&format!(
            "INSERT INTO items SELECT generate_series(1, {rows}); INSERT INTO orders VALUES (1, 2), (2, 9), (3, 2);
             UPDATE items SET name = 'x' WHERE id % 10 = 0; DELETE FROM items WHERE id = 10;
             UPDATE orders SET shop = 9 WHERE id = 3"
        ));
        branch.run("INSERT INTO items VALUES (-1, 'own')");
        central.sync(&branch);
        assert_same(&central, &branch, "items", rows);
        let ledger = "SELECT tablename, dtype, count(*) FROM REPL$CHANGELOG JOIN REPL$CHANGELOGDET USING (id)
                      GROUP BY 1, 2 ORDER BY 1, 2";
        let items = [format!("items|0|{rows}"), format!("items|1|{}", rows / 10 + 1)];
        assert_eq!(central.lines(ledger), [&items[0], &items[1], "orders|0|1", "orders|1|1"]);
    }
}
