//! What sites do about trouble that has yet to come.

use crate::support::tree::SiteDb;

#[test]
fn add_tables_warns_of_a_parent_row_that_may_come_later_or_not_at_all() {
    for (parent, warning) in [
        (None, Some("is not replicated")),
        (Some(&["--journal", "SLOW"][..]), Some("may arrive later")),
        (Some(&["--direction", "up"]), Some("goes only one way")),
        (Some(&["--route-by", "shop"]), Some("is routed")),
        (Some(&[]), None),
    ] {
        let hq = SiteDb::sqlite();
        hq.run(
            "CREATE TABLE orders (id int PRIMARY KEY, shop int);
             CREATE TABLE lines (id int PRIMARY KEY, order_id int REFERENCES orders (id))",
        );
        hq.init(1);
        parent.iter().for_each(|options| drop(hq.add_tables(&[&["orders"], *options].concat())));
        let said = hq.add_tables(&["lines"]).stderr;
        assert_eq!(said.contains("has a foreign key"), warning.is_some(), "{said}");
        assert!(said.contains(warning.unwrap_or_default()), "{said}");
    }
}

fn a_move_of_archives_that_is_cut_short_loses_and_doubles_no_row(archive: &SiteDb) {
    let (hq, shop) = (SiteDb::sqlite(), SiteDb::sqlite());
    hq.run("CREATE TABLE items (id int PRIMARY KEY)");
    hq.init(1);
    hq.add_tables(&["--all"]);
    shop.join(2, &hq);
    hq.run("INSERT INTO items VALUES (1), (2)");
    shop.sync(&hq);
    let clean_up = || hq.command(&["journal", "cleanup"], &["--archive", &archive.url()]).run();
    let sizes = |db: &SiteDb| {
        ["REPL$CHANGELOG_OLD", "REPL$CHANGELOGDET_OLD"]
            .map(|table| db.number(&format!("SELECT count(*) FROM {table}")))
    };

    // It ends where a crash would do most harm: between the two databases' commits.
    hq.run(
        "CREATE TRIGGER crash BEFORE DELETE ON REPL$CHANGELOG_OLD BEGIN SELECT RAISE(ABORT, 'crash'); END",
    );
    assert_eq!((clean_up().code, sizes(&hq), sizes(archive)), (1, [2, 2], [2, 2]));
    hq.run("DROP TRIGGER crash");
    assert_eq!((clean_up().code, sizes(&hq), sizes(archive)), (0, [0, 0], [2, 2]));
}

on_each_engine!(a_move_of_archives_that_is_cut_short_loses_and_doubles_no_row);
