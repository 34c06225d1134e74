//! Two sites change one row: the policies, and keys that collide.

use serde_json::json;

use super::harness::{
    ALL_ITEMS, ITEMS, Mix, NONE, Tree, assert_equal, conflict_lines, generated_key, resolving, tick,
};

on_each_mix!(
    the_latest_wins_and_the_loser_is_kept_whole,
    the_site_nearer_the_root_wins_unless_the_other_had_seen_it,
    a_manual_conflict_converges_and_stays_open_until_it_is_resolved,
    two_inserts_under_one_generated_key_are_parked_until_someone_decides,
);

fn tree_with(mix: Mix, policy: &str) -> Tree {
    let sql = format!("{ITEMS} INSERT INTO items VALUES (1, 'old'), (2, 'old'), (3, 'old')");
    mix.tree_below(mix.central(&sql, &[&["items", "--conflict", policy]]))
}

fn the_latest_wins_and_the_loser_is_kept_whole(mix: Mix) {
    let tree = tree_with(mix, "latest");
    tree.west.run("UPDATE items SET name = 'west' WHERE id < 3; DELETE FROM items WHERE id = 3; INSERT INTO items VALUES (4, 'west')");
    tick();
    tree.east.run("UPDATE items SET name = 'east'; DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (4, 'east')");
    tree.sync();

    tree.assert_everywhere(ALL_ITEMS, "1|east 3|east 4|east");
    let kept = tree.hub.conflicts();
    let losers: Vec<_> = kept.iter().map(|conflict| &conflict["loser_row"]).collect();
    let west = |id| json!({ "id": id, "name": "west" });
    assert_eq!(losers, [&west(1), &west(2), &json!(null), &west(4)]);
    let sides = "SELECT DISTINCT KIND, WINNER_SITE, LOSER_SITE, STATUS FROM REPL$CONFLICT";
    assert_eq!(tree.hub.lines(sides), ["conflict|11|12|settled"]);
    assert_eq!(conflict_lines(&tree.hq), NONE);
}

fn the_site_nearer_the_root_wins_unless_the_other_had_seen_it(mix: Mix) {
    let tree = tree_with(mix, "central");
    tree.hq.run("UPDATE items SET name = 'hq' WHERE id = 1");
    tick();
    tree.hub.run("UPDATE items SET name = 'hub' WHERE id <= 2");
    tick();
    tree.east.run("UPDATE items SET name = 'east'");
    tree.sync();
    tree.assert_everywhere(ALL_ITEMS, "1|hq 2|hub 3|east");

    let before = tree.sites().map(conflict_lines);
    tree.west.run("UPDATE items SET name = 'west'");
    tree.sync();
    tree.assert_everywhere(ALL_ITEMS, "1|west 2|west 3|west");
    assert_eq!(tree.sites().map(conflict_lines), before);
}

fn a_manual_conflict_converges_and_stays_open_until_it_is_resolved(mix: Mix) {
    let tree = tree_with(mix, "manual");
    tree.east.run("UPDATE items SET name = 'east' WHERE id <= 2");
    tick();
    tree.west.run("UPDATE items SET name = 'west' WHERE id <= 2");
    tree.sync();
    tree.assert_everywhere(ALL_ITEMS, "1|west 2|west 3|old");
    assert_eq!(conflict_lines(&tree.hub), ["items 1 conflict open", "items 2 conflict open"]);

    let open = tree.hub.conflicts();
    resolving(&tree.hub, &open[0], "loser").run().succeeded();
    resolving(&tree.hub, &open[1], "winner").run().succeeded();
    tree.sync();
    tree.assert_everywhere(ALL_ITEMS, "1|east 2|west 3|old");
    assert!(tree.sites().iter().all(|site| site.status()["open_conflicts"] == 0));
}

fn two_inserts_under_one_generated_key_are_parked_until_someone_decides(mix: Mix) {
    let (hq, shop) = mix.pair(&format!(
        "CREATE TABLE items (id {}, name text); CREATE TABLE tags (name text PRIMARY KEY, item int REFERENCES items (id))",
        generated_key(mix.upper)
    ));
    hq.run("INSERT INTO items VALUES (7, 'tea')");
    shop.run("INSERT INTO items VALUES (7, 'soap'), (8, 'salt'); INSERT INTO tags VALUES ('clean', 7)");
    shop.sync_with_parked(&hq);
    assert_eq!(
        (hq.lines(ALL_ITEMS), shop.lines(ALL_ITEMS)),
        (vec!["7|tea".into(), "8|salt".into()], vec!["7|soap".into(), "8|salt".into()])
    );
    // The tag is the soap's, and must not be hung on the tea.
    assert_eq!(conflict_lines(&hq), ["items 7 key_collision parked", "tags clean constraint parked"]);

    resolving(&hq, &hq.conflicts()[0], "loser").run().succeeded();
    shop.sync(&hq);
    assert_eq!(hq.lines("SELECT i.name, t.name FROM items i JOIN tags t ON t.item = i.id"), ["soap|clean"]);
    assert!(hq.conflicts().iter().any(|conflict| conflict["loser_row"]["name"] == "tea"));
    assert_equal(&hq, &shop);

    // Neither database gives out a key that has arrived.
    for site in [&hq, &shop] {
        site.run(&"INSERT INTO items (name) VALUES ('new');".repeat(10));
        shop.sync(&hq);
    }
    assert_eq!(hq.number("SELECT count(*) FROM items"), 22);
}
