//! The tree on the page, and the work on a site.

use serde_json::json;

use super::harness::{
    ON_SQLITE, POSTGRES_ABOVE_SQLITE, browse, get, inspect, photograph, post, run_job, serve_pair, try_post,
    wait_until_ready,
};
use crate::sites::harness::{ALL_ITEMS, ITEMS, drop_triggers, joined};
use crate::support::server::Served;
use crate::support::tree::{Engine, SiteDb};

const SHOP: &str =
    "CREATE TABLE photos (id int PRIMARY KEY); CREATE TABLE visits (id int PRIMARY KEY, store int);
    INSERT INTO visits VALUES (1, 2), (2, 3);";

#[test]
fn tables_and_journals_are_added_and_reach_the_branch() {
    let (hq, store) = POSTGRES_ABOVE_SQLITE.pair_with(&format!("{ITEMS} {SHOP}"), &[&["items"]]);
    let served = serve_pair(&hq, &store, "");
    let browser = browse(&served, "sites/hq");
    let (page, tables, journals) = (browser.page(), browser.region("Tables"), browser.region("Journals"));

    page.activate("New journal").dialog("New journal").fill("Name", "media");
    page.fill("Its table", "MEDIA_LOG").fill("Its ledger", "MEDIA_SENT").submit("Create");
    journals.shows("MEDIA MEDIA_LOG MEDIA_SENT 0");
    page.activate("Add tables")
        .dialog("Add tables")
        .tick("photos")
        .choose("Journal", "MEDIA")
        .choose("Direction", "Up");
    inspect(&browser, "add-tables");
    page.submit("Add");
    tables.shows("photos Up only Every site Latest wins MEDIA");
    page.lacks("Running");
    page.activate("Add tables").dialog("Add tables").tick("visits").fill("Route by column", "store");
    page.choose("In a conflict", "Central").submit("Add");
    tables.shows("visits Both ways By store Central wins Main");
    page.lacks("Running");
    page.activate("Policy of items").dialog("Policy of items").choose("In a conflict", "A person");
    page.fill("Counters", "left from merging").submit("Save");
    tables.shows("items Both ways Every site A person decides");
    inspect(&browser, "site");

    run_job(&served, "store", "sync", json!({}));
    assert_eq!(store.lines("SELECT * FROM visits"), ["1|2"]);
    store.run("INSERT INTO photos VALUES (1)");
    assert_eq!(store.number("SELECT count(*) FROM MEDIA_LOG"), 1);
    assert_eq!(get(&served, "/v1/sites/store/tables")["tables"][0]["policy"], "manual");
}

#[test]
fn sync_cleanup_verify_upgrade_and_tokens_run_from_the_page() {
    let (hq, store) = POSTGRES_ABOVE_SQLITE.pair(ITEMS);
    store.run("INSERT INTO items VALUES (1, 'tea'), (2, 'salt')");
    let served = serve_pair(&hq, &store, "");
    let browser = browse(&served, "sites");
    let (page, jobs) = (browser.page(), browser.region("Jobs"));
    let tree = browser.region("Tree").shows("2 pending · just now");
    inspect(&browser, "sites");
    tree.activate("store, id 2 · branch, pending, 2 changes pending, last contact just now");

    let mut lock = hq.session();
    lock.run("BEGIN; LOCK TABLE items");
    page.activate("Sync now");
    jobs.shows("Sync Running");
    browser.wait_until("probe.region('Progress of sync') !== undefined");
    try_post(&served, "/v1/sites/store/cleanup", json!({})).assert_refused(409, "busy");
    lock.run("COMMIT");
    jobs.shows("Received 0 rows and sent 2.");
    assert_eq!(hq.lines(ALL_ITEMS), ["1|tea", "2|salt"]);
    page.activate("Clean up").dialog("Clean up store").submit("Clean up");
    jobs.shows("Archived 2 changes");

    hq.run(
        "SET session_replication_role = replica; ALTER TABLE items DISABLE TRIGGER ALL;
        UPDATE items SET name = 'unseen' WHERE id = 2; ALTER TABLE items ENABLE TRIGGER ALL",
    );
    page.activate("Verify").dialog("Verify store").submit("Verify");
    jobs.shows("items: 1 row different").shows("differs in name");
    inspect(&browser, "site-jobs");
    page.activate("Verify").dialog("Verify store").tick("Repair").submit("Verify");
    jobs.shows("they are equal now");
    assert_eq!(store.lines(ALL_ITEMS), ["1|tea", "2|unseen"]);

    page.activate("Sites").activate("hq").activate("Upgrade").dialog("Upgrade every site");
    page.fill("Name", "price").fill("Script", "ALTER TABL items").submit("Run the script");
    page.shows("Upgrade Failed").activate("Upgrade").dialog("Upgrade every site");
    assert_eq!(browser.run("document.querySelector('textarea').value"), "ALTER TABL items");
    page.fill("Script", "ALTER TABLE items ADD price int").submit("Run the script");
    page.shows("1 of 2 sites have schema version 1");
    run_job(&served, "store", "sync", json!({}));
    page.shows("2 of 2 sites have schema version 1");
    assert_eq!(store.number("SELECT count(*) FROM items WHERE price IS NULL"), 2);

    page.activate("Tokens")
        .dialog("Tokens")
        .fill("The child's id", "7")
        .activate("Continue")
        .shows("the token of site 7");
    let token = browser.run("document.querySelector('dialog code').textContent");
    let token = token.as_str().unwrap();
    assert_eq!(hq.command(&["site", "token"], &["--id", "7"]).run().succeeded().stdout(), token);
    assert!(!get(&served, "/v1/audit").to_string().contains(token) && !served.log_text().contains(token));
}

#[test]
fn the_api_runs_each_job_and_says_what_is_wrong_with_a_request() {
    let (hq, store) = ON_SQLITE.pair_with(&format!("{ITEMS} {SHOP}"), &[&["items"]]);
    let served = serve_pair(&hq, &store, "");
    for (route, body, status, words) in [
        ("stor/sync", json!({}), 404, r#"did you mean "store""#),
        ("hq/sync", json!({}), 409, "parent"),
        ("hq/verify", json!({}), 409, "against"),
        ("store/sync", json!({ "now": true }), 400, "now"),
        ("store/verify", json!({ "against": "store" }), 400, "itself"),
        ("hq/cleanup", json!({ "purge_before": "yesterday" }), 400, "2026-03-01T00:00:00Z"),
        ("hq/add-tables", json!({ "tables": ["photos"], "direction": "left" }), 400, "down"),
        ("hq/token", json!({ "id": 0 }), 400, "id"),
        ("hq/token", json!({ "id": 3, "below": [[9, 5]] }), 400, "lower id first"),
        ("hq/resolve", json!({ "id": 99, "keep": "winner" }), 404, "99"),
    ] {
        try_post(&served, &format!("/v1/sites/{route}"), body).assert_refused(status, words);
    }
    run_job(&served, "hq", "add-tables", json!({ "tables": ["photos", "visits"] }));
    assert_eq!(run_job(&served, "store", "verify", json!({}))["equal"], false);
    let of_none = run_job(&served, "store", "verify", json!({ "tables": [] }));
    assert_eq!(of_none["findings"][1]["message"], "there is no table to compare");
    let script = json!({ "name": "price", "sql": "ALTER TABLE items ADD price int" });
    assert_eq!(run_job(&served, "hq", "upgrade", script)["schema_version"], 1);
    assert_eq!(run_job(&served, "store", "sync", json!({}))["down"]["received"], 2);
    drop_triggers(&store, "visits");
    store.run("DELETE FROM visits WHERE id = 1");
    let compared = run_job(&served, "hq", "verify", json!({ "against": "store" }));
    assert_eq!((&compared["equal"], &compared["tables"][0]["table"]), (&json!(false), &json!("visits")));
    assert_eq!(get(&served, "/v1/jobs?site=hq")["jobs"][0]["progress"], json!([3, 3]));
    assert!(post(&served, "/v1/sites/hq/token", json!({ "id": 3 }))["token"].is_string());
    assert!(post(&served, "/v1/sites/hq/token", json!({ "id": 3, "revoke": true }))["token"].is_null());
}

/// The picture has 205 sites, each at full size and within the window, and no two overlap.
const IS_READABLE: &str = "((boxes) => boxes.length === 205 && boxes.every((a) => a.width >= 148 && a.right <= innerWidth
    && boxes.every((b) => a === b || a.right <= b.left || b.right <= a.left || a.bottom <= b.top || b.bottom <= a.top)))
    ([...document.querySelectorAll('.tree > g')].map((it) => it.getBoundingClientRect()))";

#[test]
fn a_large_tree_is_readable_whether_it_is_flat_or_has_distributors() {
    let served = Served::with_config("");
    let browser = browse(&served, "sites");
    browser.page().shows("No sites");
    for (width, parent) in [(1280, "1"), (1280, "id <= 5 ? 1 : 2 + id % 4"), (375, "id <= 5 ? id - 1 : 5")] {
        browser.emulate(width, "light");
        let drawn = format!(
            "import('./page/views/tree.js').then(({{ treePicture }}) => {{
                const node = (id) => ({{ id, parent: id > 1 ? {parent} : null, name: null, pending: 999_000 }});
                document.querySelector('.view').append(treePicture(Array.from({{ length: 205 }}, (_, n) => node(n + 1))));
                const isReadable = {IS_READABLE};
                document.querySelector('.canvas').remove();
                return isReadable;
            }})"
        );
        assert_eq!(browser.run(&drawn), true, "{parent} at {width}");
    }
}

#[test]
fn two_hundred_real_branches_are_all_drawn_and_can_be_searched() {
    let hq = ON_SQLITE.central(ITEMS, &[&["--all"]]);
    let hubs = [2, 3, 4, 5].map(|id| joined(Engine::Sqlite, id, &hq));
    for (first, hub) in (100..).step_by(100).zip(&hubs) {
        (first..first + 50).for_each(|id| drop(SiteDb::missing_sqlite().join(id, hub)));
        hub.run(&format!("INSERT INTO items VALUES ({first}, 'tea')"));
        hub.sync(&hq);
    }
    let served = Served::with_config(format!("[sites.hq]\nurl = '{}'", hq.url()));
    wait_until_ready(&served);
    let browser = browse(&served, "sites");
    let page = browser.page().shows("205 sites");
    for width in [375, 1280] {
        browser.emulate(width, "light");
        browser.wait_until(IS_READABLE);
    }
    photograph(&browser, "sites-200");
    page.fill("Find a site", "site 249");
    let names = "[...document.querySelectorAll('.tree .name')].map((it) => it.textContent).join()";
    browser.wait_until(&format!("{names} === 'hq,site 3,site 249'"));
}
