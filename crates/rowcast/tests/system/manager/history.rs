//! A row's history, and the other lookups in a site's own tables.

use serde_json::{Value, json};

use super::harness::{POSTGRES_ABOVE_SQLITE, browse, each, get, inspect, post, run_job, serve_pair};
use crate::http_port::wire::{self, admin};
use crate::sites::harness::{ITEMS, clean_up, joined, tick};
use crate::support::tree::{Engine, SiteDb};

on_each_engine!(history_and_conflicts_are_found_in_the_journal_and_both_archives);

#[test]
fn the_page_says_who_changed_a_row_where_and_which_sites_have_it() {
    let tree = POSTGRES_ABOVE_SQLITE.tree(ITEMS);
    tree.east.run("INSERT INTO items VALUES (1, 'tea'), (2, 'salt')");
    tree.sync();
    clean_up(&tree.hub, &[]);
    tree.hq.run("UPDATE items SET name = 'green tea' WHERE id = 1");
    tree.hub.sync(&tree.hq);
    tree.hub.sync(&tree.east);
    let served = serve_pair(&tree.hq, &tree.hub, "");
    let browser = browse(&served, "history");
    let (page, changes) = (browser.page(), browser.region("Changes"));
    browser.region("Recent changes at hq").shows("items 2");
    inspect(&browser, "history-recent");

    page.fill("Table", "items").fill("id", "1").activate("Look up");
    changes.shows("Update hq store Journal").shows("Insert site 11 via store");
    page.choose("Site", "store");
    browser.region("Now at store").shows("name green tea");
    changes.shows("Update hq site 11 Journal").shows("Insert site 11 hq, site 12 Archive");
    let holders = "hq Has the same row site 11 Has the last change site 12 Yet to get the last change";
    browser.region("Other sites").shows(holders);
    inspect(&browser, "history");
    page.fill("Table", "itens").activate("Look up").shows(r#"did you mean "items"?"#);
}

fn history_and_conflicts_are_found_in_the_journal_and_both_archives(hq: &SiteDb) {
    hq.run("CREATE TABLE stock (shop int, item varchar(20), amount int, PRIMARY KEY (shop, item))");
    hq.init(1);
    hq.add_tables(&["--all", "--conflict", "manual"]);
    let (store, archive) = (joined(Engine::Sqlite, 2, hq), SiteDb::new(hq.engine()));
    let served = serve_pair(hq, &store, &format!("archive = {}", json!(archive.url())));
    let table = get(&served, "/v1/sites/hq/tables")["tables"][0]["name"].take();
    let row = format!("/v1/sites/hq/history?table={}&key=", table.as_str().unwrap());
    let history = || get(&served, &format!("{row}%5B%227%22,%22t%C3%A9'a%22%5D"));
    assert_eq!((&history()["row"], &history()["changes"]), (&Value::Null, &json!([])));

    hq.run("INSERT INTO stock VALUES (7, 'té''a', 1); INSERT INTO stock VALUES (7, 'salt', 1)");
    store.sync(hq);
    assert_eq!(run_job(&served, "hq", "cleanup", json!({}))["moved"], 2);
    store.run("UPDATE stock SET amount = 2");
    store.sync(hq);
    clean_up(hq, &[]);
    tick();
    hq.run("UPDATE stock SET amount = 3 WHERE item <> 'salt'");
    let found = history();
    let changes = &found["changes"];
    assert_eq!(each(changes, "kept_in"), json!(["journal", "archive", "archive_database"]));
    assert_eq!((each(changes, "op"), each(changes, "author")), (json!(["U", "U", "I"]), json!([1, 2, 1])));
    assert_eq!(each(changes, "sent_to"), json!([[], [], [2]]));
    assert_eq!(found["row"][2]["value"], "3");
    assert_eq!(found["neighbours"], json!([{ "id": 2, "state": "pending" }]));
    assert_eq!(found["copies"], json!([{ "id": 2, "state": "differs" }]));
    assert_eq!(get(&served, "/v1/sites/hq/changes")["changes"][0]["key"], json!(["7", "té'a"]));
    wire::get(&served, &format!("{row}7"), &admin()).assert_refused(400, "one value for each");
    let mistyped = wire::get(&served, &format!("{row}%5B%22x%22,%22a%22%5D"), &admin());
    assert!(mistyped.status == 400 || mistyped.json()["changes"] == json!([]), "{mistyped:?}");

    tick();
    store.run("UPDATE stock SET amount = 4 WHERE item <> 'salt'");
    store.sync(hq);
    assert_eq!(history()["copies"], json!([{ "id": 2, "state": "same" }]));
    let open =
        |more: &str| get(&served, &format!("/v1/sites/hq/conflicts?status=open{more}"))["conflicts"].take();
    let conflict = &open("")[0];
    assert_eq!(
        (&conflict["columns"][2]["left"], &conflict["columns"][2]["right"]),
        (&json!("4"), &json!("3"))
    );
    assert_eq!(open(&format!("&before={}", conflict["id"])), json!([]));
    post(&served, "/v1/sites/hq/resolve", json!({ "id": conflict["id"], "keep": "loser" }));
    assert_eq!((open(""), &history()["row"][2]["value"]), (json!([]), &json!("3")));
    assert_eq!(post(&served, "/v1/sites/hq/retry", json!({})), json!({ "parked": 0 }));
}
