//! Conflicts and parked changes on the page.

use super::harness::{POSTGRES_ABOVE_SQLITE, browse, inspect, serve_pair};
use crate::sites::harness::{ALL_ITEMS, tick};

#[test]
fn either_version_is_kept_and_a_parked_change_is_retried_or_discarded() {
    let items = "CREATE TABLE items (id int PRIMARY KEY, name text UNIQUE); INSERT INTO items VALUES (1, 'a'), (2, 'b')";
    let (hq, store) = POSTGRES_ABOVE_SQLITE.pair_with(items, &[&["--all", "--conflict", "manual"]]);
    hq.run("ALTER TABLE items ADD CONSTRAINT no_rum CHECK (name <> 'rum'), ADD CHECK (name <> 'gin')");
    store.sync(&hq);
    hq.run("UPDATE items SET name = name || ' of hq'");
    tick();
    store.run("UPDATE items SET name = name || ' of store'; INSERT INTO items VALUES (3, 'rum'), (4, 'gin')");
    store.sync_with_parked(&hq);
    let served = serve_pair(&hq, &store, "");
    let browser = browse(&served, "");
    let page = browser.page().shows("hq: it has 2 parked changes").shows("hq: it has 2 open conflicts");

    page.activate("Review");
    browser
        .region("items 3")
        .shows("no_rum")
        .shows("Now at hq: no such row Parked, from store")
        .shows("name – rum");
    inspect(&browser, "parked");
    hq.run("ALTER TABLE items DROP CONSTRAINT no_rum");
    page.activate("Retry all").shows("1 change still parked").lacks("no_rum");
    browser.region("items 4").activate("Discard it").dialog("items 4").submit("Discard it");
    page.shows("Nothing is parked at hq");
    inspect(&browser, "conflicts-empty");

    page.activate("Open").shows("name (differs) a of store a of hq");
    inspect(&browser, "conflicts");
    hq.run("UPDATE items SET name = 'not shown yet' WHERE id = 1");
    let loser = "Keep the other version";
    browser.region("items 1").activate(loser).dialog("items 1").activate(loser);
    page.shows("has changed since it was shown")
        .submit("Cancel")
        .shows("name (differs) not shown yet a of hq");
    for (row, decision) in [("items 1", "Keep the other version"), ("items 2", "Keep the present row")] {
        browser.region(row).activate(decision).dialog(row).submit(decision);
    }
    page.shows("Nothing is open at hq");
    store.sync(&hq);
    for site in [&hq, &store] {
        assert_eq!(site.lines(ALL_ITEMS), ["1|a of hq", "2|b of store", "3|rum"]);
    }
    page.activate("Overview").shows("Everything is flowing");
}
