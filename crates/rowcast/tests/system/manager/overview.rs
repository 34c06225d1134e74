//! The first page: whether everything is flowing, and what to do if not.

use rowcast_testkit::Browser;
use serde_json::json;

use super::harness::{POSTGRES_ABOVE_SQLITE, browse, get, inspect, serve_pair};
use crate::server_commands::quickstart;
use crate::sites::harness::ITEMS;
use crate::support::tree::SiteDb;
use crate::support::wait::wait_until;

#[test]
fn the_link_that_quickstart_prints_logs_in_once() {
    let directory = tempfile::tempdir().unwrap();
    quickstart::prepare(directory.path(), "127.0.0.1:0", "127.0.0.1:0");
    let running = quickstart::start(directory.path());
    let guide = running.stderr();
    let link = guide.split_whitespace().find(|word| word.contains("#ticket=")).unwrap();
    let browser = Browser::start();
    browser.open(link);
    let page = browser.page().shows("Everything is flowing").shows("1 source · 2 streams · 4 sites");
    assert_eq!(browser.run("[location.hash, document.cookie]"), json!(["#/", ""]));

    browser.open("about:blank");
    browser.open(link.split('#').next().unwrap());
    page.shows("Everything is flowing").activate("Log out").shows("Password");
    browser.open(link);
    page.shows("This link has been used");
}

#[test]
fn it_shows_every_part_with_its_figures_and_mends_a_source_that_has_a_gap() {
    let ((hq, store), shop) = (POSTGRES_ABOVE_SQLITE.pair(ITEMS), SiteDb::postgres());
    shop.run(ITEMS);
    let sink = "[sinks.copy]\nsource = 'shop'\nstream = 'to_copy'\nurl = 'file:copy.jsonl'";
    let served = serve_pair(&hq, &store, &format!("[sources.shop]\nurl = '{}'\n{sink}", shop.url()));
    let browser = browse(&served, "");
    let page = browser.page().shows("Everything is flowing").shows("1 source · 1 stream · 1 sink · 2 sites");
    browser.region("Sources").shows("shop Capturing").lacks("–");
    browser.region("Sinks").shows("copy Delivering to_copy");

    store.run("INSERT INTO items VALUES (1, 'tea'), (2, 'salt')");
    let mut id = 0;
    wait_until("a rate is sampled", || {
        id += 1;
        shop.run(&format!("INSERT INTO items VALUES ({id}, 'tea')"));
        std::thread::sleep(std::time::Duration::from_millis(200));
        let charts = get(&served, "/v1/charts");
        let stream = charts["series"].as_array().unwrap().iter().find(|series| series["kind"] == "stream");
        stream.is_some_and(|it| {
            it["points"].as_array().unwrap().iter().any(|point| point[2].as_f64() > Some(0.0))
        })
    });
    browser.wait_until("document.querySelector('.chart .peak').textContent !== 'peak 0/s'");
    browser.region("Sites").shows("store Pending hq just now 2");
    inspect(&browser, "overview");

    assert!(served.terminate().success());
    page.shows("The server cannot be reached");
    let slots = "FROM pg_replication_slots WHERE database = current_database()";
    wait_until("the slot is free", || shop.number(&format!("SELECT count(*) {slots} AND active")) == 0);
    shop.run(&format!("SELECT pg_drop_replication_slot(slot_name) {slots}"));
    served.restart();
    super::harness::log_in(&browser, "admin", crate::support::server::ADMIN_PASSWORD);
    page.shows("attention");
    let problems = browser.region("Problems").shows("Source shop:").shows("Fix:");
    inspect(&browser, "overview-problem");
    problems.activate("Reset the source").dialog("Reset shop").submit("Reset");
    page.shows("Everything is flowing");
    let copy = served.directory().join("copy.jsonl");
    wait_until("the sink has a snapshot", || {
        std::fs::read_to_string(&copy).unwrap().contains("snapshot_end")
    });
}
