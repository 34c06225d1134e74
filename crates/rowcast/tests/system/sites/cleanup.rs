//! Cleanup, the archives and purging.

use super::harness::{ALL_ITEMS, ITEMS, Mix, NONE, clean_up, conflict_lines, joined, tick};
use crate::support::tree::SiteDb;

/// The journal, the ledger, and their archives.
const SIZES: &str = "SELECT (SELECT count(*) FROM REPL$CHANGELOG), (SELECT count(*) FROM REPL$CHANGELOGDET),
    (SELECT count(*) FROM REPL$CHANGELOG_OLD), (SELECT count(*) FROM REPL$CHANGELOGDET_OLD)";

on_each_mix!(
    only_what_every_destination_has_is_archived,
    conflicts_are_decided_and_deletes_hold_after_a_cleanup,
    a_delete_by_the_dba_archives_and_loses_no_change,
    archives_move_to_a_separate_database_and_are_purged_on_request,
);

fn only_what_every_destination_has_is_archived(mix: Mix) {
    let (hq, shop) = mix.pair(ITEMS);
    let slow = joined(mix.upper, 3, &hq);
    hq.run("INSERT INTO items VALUES (1, 'a'); UPDATE items SET name = 'b'");
    let changes =
        hq.lines("SELECT ID, TABLENAME, REPLID, OP, MODIFYDATE, OWNGRPID FROM REPL$CHANGELOG ORDER BY ID");
    shop.sync(&hq);
    assert_eq!(clean_up(&hq, &[])["kept"], 2);
    assert_eq!(hq.lines(SIZES), ["2|2|0|0"]);

    slow.sync(&hq);
    assert_eq!(clean_up(&hq, &[])["archived"], 2);
    assert_eq!(hq.lines(SIZES), ["0|0|2|4"]);
    assert_eq!(
        hq.lines(
            "SELECT ID, TABLENAME, REPLID, OP, MODIFYDATE, OWNGRPID FROM REPL$CHANGELOG_OLD ORDER BY ID"
        ),
        changes
    );
    hq.run("DELETE FROM items");
    assert!(hq.number("SELECT ID FROM REPL$CHANGELOG") > hq.number("SELECT max(ID) FROM REPL$CHANGELOG_OLD"));
}

fn conflicts_are_decided_and_deletes_hold_after_a_cleanup(mix: Mix) {
    let (hq, shop) = mix.pair(&format!("{ITEMS} INSERT INTO items VALUES (1, 'old'), (2, 'old')"));
    let slow = joined(mix.lower, 3, &hq);
    slow.run("UPDATE items SET name = 'early'");
    tick();
    shop.run("UPDATE items SET name = 'late'; DELETE FROM items WHERE id = 2");
    shop.sync(&hq);
    for site in [&hq, &shop] {
        clean_up(site, &["--purge-before", "2999-01-01"]);
    }
    assert_eq!(shop.lines(SIZES), ["0|0|0|0"]);
    slow.sync(&hq);
    shop.sync(&hq);
    for site in [&hq, &shop, &slow] {
        assert_eq!(site.lines(ALL_ITEMS), ["1|late"]);
    }
    assert_eq!(conflict_lines(&hq), ["items 1 conflict settled", "items 2 conflict settled"]);
    assert_eq!(clean_up(&hq, &["--purge-tombstones-before", "2999-01-01"])["purged_tombstones"], 1);
}

fn a_delete_by_the_dba_archives_and_loses_no_change(mix: Mix) {
    let (hq, shop) = mix.pair(ITEMS);
    let slow = joined(mix.lower, 3, &hq);
    hq.run("INSERT INTO items VALUES (1, 'a')");
    assert!(hq.try_run("DELETE FROM REPL$CHANGELOG").is_err(), "no sync has seen the change");
    shop.sync(&hq);
    hq.run("DELETE FROM REPL$CHANGELOGDET; DELETE FROM REPL$CHANGELOG");
    assert_eq!(hq.lines(SIZES), ["0|0|1|1"]);
    slow.sync(&hq);
    assert_eq!(slow.lines(ALL_ITEMS), ["1|a"]);
}

fn archives_move_to_a_separate_database_and_are_purged_on_request(mix: Mix) {
    let (hq, shop) = mix.pair(ITEMS);
    let archive = SiteDb::new(mix.lower);
    let archived = "SELECT SITEID, REPLID, OWNGRPID FROM REPL$CHANGELOG_OLD ORDER BY 1, 2";
    hq.run("INSERT INTO items VALUES (1, 'a')");
    shop.run("INSERT INTO items VALUES (2, 'b')");
    shop.sync(&hq);
    for site in [&hq, &shop, &hq] {
        clean_up(site, &["--archive", &archive.url(), "--purge-before", "2001-01-01"]);
        assert_eq!(site.lines(SIZES), ["0|0|0|0"]);
    }
    assert_eq!(archive.lines(archived), ["1|1|1", "1|2|2", "2|1|1", "2|2|2"]);
    assert_eq!(
        archive.lines("SELECT SITEID, REPLGRPID FROM REPL$CHANGELOGDET_OLD ORDER BY 1"),
        ["1|2", "2|1"]
    );

    assert_eq!(clean_up(&hq, &["--archive", &archive.url(), "--purge-before", "2999-01-01"])["purged"], 2);
    assert_eq!(archive.lines(archived), ["2|1|1", "2|2|2"]);
    assert_eq!(archive.lines("SELECT ID FROM REPL$CHANGELOGDET_OLD WHERE SITEID = 1"), NONE);
}
