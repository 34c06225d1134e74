//! Schemas that change: by a script that travels down the tree, and by hand.

use super::harness::{ALL_ITEMS, ITEMS, Mix, assert_equal, drop_triggers, joined};
use crate::support::process::Output;
use crate::support::tree::{Engine, SiteDb};

const ADD_PRICE: &str = "ALTER TABLE items ADD price int DEFAULT 5 NOT NULL;";
const PRICED: &str = "SELECT id, name, price FROM items ORDER BY id";

on_each_mix!(
    a_branch_that_is_behind_upgrades_first_and_loses_no_change,
    a_failed_upgrade_stops_the_site_until_it_is_mended,
    a_mended_script_replaces_one_that_a_site_cannot_run,
    a_column_added_by_hand_stops_the_sync_until_both_have_it,
    triggers_that_were_dropped_are_renewed,
    a_row_that_a_script_makes_at_one_site_alone_reaches_the_others,
    a_column_added_by_hand_at_central_draws_a_warning,
);

pub fn upgrade(site: &SiteDb, name: &str, script: &str) -> Output {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(name), script).unwrap();
    site.command(&["site", "upgrade"], &[name]).in_directory(directory.path()).run()
}

fn a_branch_that_is_behind_upgrades_first_and_loses_no_change(mix: Mix) {
    let tree = mix.tree(&format!("{ITEMS} INSERT INTO items VALUES (1, 'old')"));
    tree.east.run("INSERT INTO items VALUES (2, 'east')");
    upgrade(&tree.hub, "1.sql", ADD_PRICE).failed_with("not central", "central site");
    upgrade(&tree.hq, "1.sql", ADD_PRICE).succeeded();
    let second = "UPDATE items SET price = price + 1 WHERE id = 1; CREATE TABLE local (engine varchar(9));
        -- rowcast:engine firebird\nINSERT INTO local VALUES ('Firebird');
        -- rowcast:engine postgresql\nINSERT INTO local VALUES ('Postgres');
        -- rowcast:engine mysql\nINSERT INTO local VALUES ('Mysql');
        -- rowcast:engine sqlite\nINSERT INTO local VALUES ('Sqlite');";
    upgrade(&tree.hq, "2.sql", second).succeeded();
    assert!(upgrade(&tree.hq, "2.sql", second).succeeded().stderr.contains("already"));
    tree.hq.run("INSERT INTO items VALUES (3, 'hq', 9)");
    tree.sync();

    tree.assert_everywhere(PRICED, "1|old|6 2|east|5 3|hq|9");
    tree.assert_everywhere("SELECT REPLID FROM REPL$CHANGELOG ORDER BY 1", "2 3");
    tree.assert_everywhere("SELECT count(*), max(OWNGRPID) FROM REPL$UPGCHANGELOG", "2|1");
    assert_eq!(tree.each("SELECT * FROM local"), tree.sites().map(|site| format!("{:?}", site.engine())));

    tree.west.run("UPDATE items SET price = 7 WHERE id = 2");
    tree.sync();
    let late = joined(mix.upper, 13, &tree.hub);
    assert_eq!(late.lines(PRICED), ["1|old|6", "2|east|7", "3|hq|9"]);
    assert_eq!(late.status()["schema_version"], 2);
}

fn keeps_ddl(site: &SiteDb) -> bool {
    site.engine() == Engine::Mysql
}

/// The shop has a table that the script wants to make.
fn stuck_pair(mix: Mix) -> (SiteDb, SiteDb) {
    let (hq, shop) = mix.pair(ITEMS);
    shop.run("CREATE TABLE extra (id int); INSERT INTO items VALUES (1, 'before')");
    upgrade(&hq, "bad.sql", &format!("{ADD_PRICE} DROP TABLE nowhere;")).failed_with(
        if hq.engine() == Engine::Firebird { "NOWHERE" } else { "nowhere" },
        if keeps_ddl(&hq) { "have stayed" } else { "nothing has been changed" },
    );
    upgrade(&hq, "1.sql", &format!("{ADD_PRICE} CREATE TABLE extra (id int);")).succeeded();
    shop.syncing(&hq).run().failed_with("upgrade 1 (1.sql) failed at site 2", "rowcast:replaces 1");
    assert_eq!(shop.try_run(PRICED).is_ok(), keeps_ddl(&shop), "whether a part of the script has stayed");
    shop.run("INSERT INTO items (id, name) VALUES (2, 'meanwhile')");
    (hq, shop)
}

fn a_failed_upgrade_stops_the_site_until_it_is_mended(mix: Mix) {
    let (hq, shop) = stuck_pair(mix);
    shop.run("DROP TABLE extra");
    shop.sync(&hq);
    assert_eq!(hq.lines(PRICED), ["1|before|5", "2|meanwhile|5"]);
}

fn a_mended_script_replaces_one_that_a_site_cannot_run(mix: Mix) {
    let (hq, shop) = stuck_pair(mix);
    upgrade(&hq, "1b.sql", &format!("-- rowcast:replaces 1\n{ADD_PRICE}")).succeeded();
    shop.sync(&hq);
    assert_eq!(hq.lines(PRICED), ["1|before|5", "2|meanwhile|5"]);
    assert_eq!((&hq.status()["schema_version"], &shop.status()["schema_version"]), (&1.into(), &1.into()));
}

fn a_column_added_by_hand_stops_the_sync_until_both_have_it(mix: Mix) {
    let (hq, shop) = mix.pair(ITEMS);
    hq.run(&format!("{ADD_PRICE} INSERT INTO items VALUES (1, 'hq', 9)"));
    shop.run("INSERT INTO items VALUES (2, 'shop')");
    shop.syncing(&hq).run().failed_with("\"items\" at site 2 lacks the column \"price\"", "site upgrade");
    shop.run(ADD_PRICE);
    shop.sync(&hq);
    assert_eq!(shop.lines(PRICED), ["1|hq|9", "2|shop|5"]);

    shop.run("ALTER TABLE items ADD COLUMN own text; UPDATE items SET price = 1");
    shop.syncing(&hq).run().failed_with("has a column \"own\"", "site upgrade");
    shop.run("ALTER TABLE items DROP COLUMN own");
    shop.sync(&hq);
    assert_eq!(hq.lines(PRICED), ["1|hq|1", "2|shop|1"]);
}

fn triggers_that_were_dropped_are_renewed(mix: Mix) {
    let (hq, shop) = mix.pair(ITEMS);
    drop_triggers(&shop, "items");
    shop.run("INSERT INTO items VALUES (1, 'unseen')");
    assert!(shop.sync(&hq)["findings"].to_string().contains("had lost its triggers"));
    shop.run("INSERT INTO items VALUES (2, 'seen')");
    shop.sync(&hq);
    assert_eq!(hq.lines(ALL_ITEMS), ["1|unseen", "2|seen"]);
    assert_equal(&hq, &shop);
}

fn a_row_that_a_script_makes_at_one_site_alone_reaches_the_others(mix: Mix) {
    let (hq, shop) = mix.pair(ITEMS);
    shop.run("INSERT INTO items VALUES (1, 'pending')");
    upgrade(&hq, "1.sql", "INSERT INTO items SELECT id + 100, 'copy' FROM items;").succeeded();
    shop.sync(&hq);
    assert_eq!(hq.lines(ALL_ITEMS), ["1|pending", "101|copy"]);
}

fn a_column_added_by_hand_at_central_draws_a_warning(mix: Mix) {
    let (hq, shop) = mix.pair(&format!("{ITEMS} INSERT INTO items VALUES (1, 'old')"));
    hq.run(ADD_PRICE);
    shop.run("ALTER TABLE items ADD COLUMN price int");
    let said = shop.syncing(&hq).run().succeeded().stderr;
    assert!(said.contains("was added or retyped by hand") && said.contains("rowcast verify"), "{said}");
}
