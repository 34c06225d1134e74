//! Which sites a row reaches: addresses, evictions and direction.

use super::harness::{
    ALL_ITEMS, ITEMS, Mix, Tree, assert_equal, clean_up, conflict_lines, create_trigger, tick,
};
use crate::support::tree::SiteDb;

const PARCELS: &str = "CREATE TABLE parcels (id int PRIMARY KEY, shop int, note text);";
const IDS: &str = "SELECT id FROM parcels ORDER BY id";

on_each_mix!(
    a_row_goes_to_its_address_and_is_evicted_when_that_changes,
    a_branch_that_readdresses_a_row_loses_it_and_central_keeps_it,
    own_triggers_address_rows_and_a_late_join_obeys_them,
    a_table_travels_only_in_its_direction,
);

/// Each site holds what it should, as `verify` sees it too, neighbours or not.
#[track_caller]
fn assert_settled(tree: &Tree) {
    let Tree { hq, hub, east, west } = tree;
    for (a, b) in [(hq, hub), (east, hub), (hq, west), (east, hq), (east, west)] {
        assert_eq!(assert_equal(a, b)["findings"], serde_json::json!([]));
    }
    assert!(tree.sites().iter().all(|site| conflict_lines(site).is_empty()));
}

fn a_row_goes_to_its_address_and_is_evicted_when_that_changes(mix: Mix) {
    let tree = mix.tree_below(mix.central(PARCELS, &[&["parcels", "--route-by", "shop"]]));
    tree.hq.run("INSERT INTO parcels (id, shop) VALUES (1, 11), (2, 12), (3, NULL), (4, 2), (5, 13)");
    tree.sync();
    assert_eq!(tree.each(IDS), ["1 2 3 4 5", "1 2 3 4", "1 3", "2 3"]);
    assert_eq!(
        tree.hub.lines("SELECT REPLID, TOGRPID FROM REPL$CHANGELOG ORDER BY 1"),
        ["1|11", "2|12", "3|NULL", "4|2"]
    );
    assert_settled(&tree);

    tree.hq.run("UPDATE parcels SET shop = 12 WHERE id IN (1, 3); UPDATE parcels SET shop = 1 WHERE id = 2");
    tree.sync();
    assert_eq!(tree.each(IDS), ["1 2 3 4 5", "1 3 4", "", "1 3"]);
    assert_settled(&tree);

    // An eviction leaves nothing that would keep the row from coming back.
    tree.hq.run("UPDATE parcels SET shop = NULL WHERE id = 2; DELETE FROM parcels WHERE id = 1");
    let late = SiteDb::new(mix.upper);
    let said = late.join(13, &tree.hub).stderr;
    assert!(said.contains("routed to site 13 from above site 2 are not here yet"), "{said}");
    assert!(!late.lines(IDS).contains(&"5".into()));
    tree.sync();
    late.sync(&tree.hub);
    assert_eq!(tree.each(IDS), ["2 3 4 5", "2 3 4 5", "2", "2 3"]);
    assert_eq!(late.lines(IDS), ["2", "5"]);
}

fn a_branch_that_readdresses_a_row_loses_it_and_central_keeps_it(mix: Mix) {
    let tree = mix.tree_below(mix.central(PARCELS, &[&["parcels", "--route-by", "shop"]]));
    tree.east.run("INSERT INTO parcels (id, shop) VALUES (1, 11), (2, 11)");
    tree.sync();
    assert_eq!(tree.each(IDS), ["1 2", "1 2", "1 2", ""]);
    tree.east.run("UPDATE parcels SET shop = 12, note = 'moved' WHERE id = 1");
    tree.sync();
    assert_eq!(
        tree.each("SELECT id, note FROM parcels ORDER BY id"),
        ["1|moved 2|NULL", "1|moved 2|NULL", "2|NULL", "1|moved"]
    );
    assert_settled(&tree);
}

fn own_triggers_address_rows_and_a_late_join_obeys_them(mix: Mix) {
    let hq = mix.central(PARCELS, &[&["parcels", "--own-triggers"]]);
    for (event, row) in [("INSERT", "NEW"), ("UPDATE", "NEW"), ("DELETE", "OLD")] {
        let statement = format!(
            "INSERT INTO REPL$CHANGELOG (TABLENAME, REPLID, OP, TOGRPID) VALUES ('PARCELS', {row}.id, '{}', {row}.shop)",
            &event[..1]
        );
        create_trigger(&hq, &format!("journal_{event}"), event, "parcels", &statement);
    }
    hq.run("INSERT INTO parcels (id, shop) VALUES (1, 11), (2, 11), (3, NULL); UPDATE parcels SET shop = 12 WHERE id = 2");
    assert_eq!(
        hq.lines("SELECT count(*), min(OWNGRPID), max(FROMGRPID), max(REPLGRPID) FROM REPL$CHANGELOG"),
        ["4|1|1|0"]
    );
    clean_up(&hq, &[]);

    let tree = mix.tree_below(hq);
    assert_eq!(tree.each(IDS), ["1 2 3", "1 2 3", "1 3", "2 3"]);
    tree.hq.run("UPDATE parcels SET shop = 12 WHERE id = 1; DELETE FROM parcels WHERE id = 2");
    tree.sync();
    assert_eq!(tree.each(IDS), ["1 3", "1 3", "3", "1 3"]);
    assert_settled(&tree);
}

fn a_table_travels_only_in_its_direction(mix: Mix) {
    let tree = mix.tree_below(mix.central(
        &format!("{ITEMS} {PARCELS}"),
        &[&["items", "--direction", "down"], &["parcels", "--direction", "up"]],
    ));
    for (id, site) in [1, 2, 11, 12].into_iter().zip(tree.sites()) {
        site.run(&format!("INSERT INTO items VALUES ({id}, 'x'); INSERT INTO parcels (id) VALUES ({id})"));
    }
    tree.sync();
    assert_eq!(tree.each("SELECT id FROM items ORDER BY id"), ["1", "1 2", "1 2 11", "1 2 12"]);
    assert_eq!(tree.each(IDS), ["1 2 11 12", "2 11 12", "11", "12"]);
    assert_settled(&tree);

    // A branch's later edit of what comes down does not keep central's out.
    tree.hq.run("UPDATE items SET name = 'central'");
    tick();
    tree.east.run("UPDATE items SET name = 'branch' WHERE id = 1");
    tree.sync();
    assert!(tree.each(ALL_ITEMS).iter().all(|items| items.starts_with("1|central")));
    for site in tree.sites() {
        clean_up(site, &[]);
    }
    tree.assert_everywhere("SELECT count(*) FROM REPL$CHANGELOG", "0");
}
