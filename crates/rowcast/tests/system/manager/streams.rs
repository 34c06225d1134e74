//! A stream's life on the page, and its live view.

use rowcast_testkit::Browser;
use serde_json::{Value, json};

use super::harness::{browse, each, get, inspect, log_in, wait_until_ready};
use crate::http_port::harness::{Shop, inserted_ids, start_stream};
use crate::http_port::wire::{self, login};
use crate::support::server::Served;
use crate::support::tree::SiteDb;
use crate::support::wait::wait_until;

#[track_caller]
fn assert_offers(browser: &Browser, expected: &str) {
    let buttons =
        "[...document.querySelectorAll('main button')].map(probe.name).filter((it) => it !== 'Pause')";
    browser.wait_until(&format!("{buttons}.join(', ') === {}", json!(expected)));
}

#[test]
fn a_stream_is_created_filtered_set_started_tested_watched_stopped_and_dropped() {
    let shop = SiteDb::postgres();
    shop.run(
        r#"CREATE TABLE orders (id bigint PRIMARY KEY, status text);
        CREATE TABLE "Order, ""Lines""" (id int PRIMARY KEY);
        CREATE TABLE visits (id int PRIMARY KEY)"#,
    );
    shop.log_whole_rows("orders");
    let served = Served::with_sources(&[("shop", shop.url())]);
    wait_until_ready(&served);
    assert_eq!(get(&served, "/v1/sources/shop/tables")["tables"].as_array().unwrap().len(), 3);
    let browser = browse(&served, "streams");
    let page = browser.page().shows("No streams yet");
    inspect(&browser, "streams-empty");

    page.activate("New stream").dialog("New stream").fill("Name", "billing").choose("Capture", "Only those");
    page.activate("Pick all").shows("3 of 4 picked").activate("Pick none");
    page.fill("Search tables", "order")
        .lacks("visits")
        .activate("Pick all")
        .shows("2 of 4 picked")
        .tick("Start it now");
    inspect(&browser, "new-stream");
    page.submit("Create").shows("billing Created");
    let tables = browser.region("Tables").shows(r#"public.Order, "Lines" public.orders"#);
    assert_offers(&browser, "Start, Snapshot, Drop, Pick tables, Remove tables, Every table, Set parameters");
    page.activate("Remove tables").dialog("Remove tables").tick("public.Order,").submit("Remove");
    tables.lacks("Lines");
    assert_eq!(
        get(&served, "/v1/streams/billing/filter")["tables"],
        json!([{ "schema": "public", "table": "orders" }])
    );

    page.activate("Set parameters").dialog("Parameters").fill("Encoding threads", "0").activate("Save");
    page.shows("is not in the range of PARALLELISM").fill("Encoding threads", "3").submit("Save");
    browser.region("Parameters").shows("Encoding threads 3");

    page.activate("Start").shows("billing Started");
    assert_offers(&browser, "Test, Snapshot, Stop, Pick tables, Every table");
    shop.run("INSERT INTO orders VALUES (9007199254740993, 'new'); INSERT INTO visits VALUES (1)");
    shop.run("UPDATE orders SET status = 'paid'");
    let live = browser
        .region("Live changes")
        .shows("id 9007199254740993 9007199254740993 status (differs) new paid");
    live.shows("status – new").lacks("visits");
    page.activate("Test").shows("The test passed");
    inspect(&browser, "stream");
    assert_eq!(inserted_ids(&served.read_all("billing")), [9_007_199_254_740_993]);

    page.activate("Streams").shows("billing Started shop 1 table");
    inspect(&browser, "streams");
    page.activate("Stop billing").shows("billing Stopped").activate("billing");
    page.activate("Drop").dialog("Drop billing").submit("Drop").shows("No streams yet");
    assert_eq!(served.sql("SELECT * FROM V$YSTREAM_SERVER"), [Value::Null; 0]);

    page.activate("Audit").shows("admin Drop billing OK").shows("admin Set parameter billing Failed");
    inspect(&browser, "audit");
    page.fill("Search the trail", "parallelism").lacks("Drop").shows("value = 3");
}

#[test]
fn a_user_without_the_privilege_is_offered_nothing() {
    let shop = Shop::open();
    shop.sql("CREATE USER guest IDENTIFIED BY 'pw'");
    let browser = Browser::start();
    browser.open(&format!("{}/#/streams/s", shop.http_url()));
    log_in(&browser, "guest", "pw");
    let page = browser.page().shows("s Started");
    assert_offers(&browser, "");
    assert_eq!(browser.run("probe.controls('Pages').map(probe.name)"), json!(["Overview", "Streams"]));
    browser.open(&format!("{}/#/audit", shop.http_url()));
    page.shows("your user lacks the privilege");
    shop.sql("DROP USER guest");
    page.shows("Password");
}

#[test]
fn a_peek_is_bounded_goes_on_from_its_position_and_leaves_the_reader_alone() {
    let shop = Shop::open();
    let mut reader = shop.open("s", "");
    shop.insert(1..=150);
    shop.insert_wide(151..=151, 100_000);
    reader.find(|event| event["after"]["id"] == 151).unwrap();
    let before = shop.report("s", "APPLIED_POSITION");
    let peek = get(&shop, "/v1/streams/s/peek");
    let changes = peek["changes"].as_array().unwrap();
    assert!(changes.len() <= 100 && peek["has_skipped"] == true, "{peek}");

    shop.insert_wide(152..=152, 100_000);
    shop.insert(153..=153);
    let next = || get(&shop, &format!("/v1/streams/s/peek?after={}", peek["position"].as_str().unwrap()));
    wait_until("both are seen", || each(&next()["changes"], "op") == json!(["too_large", "insert"]));
    assert_eq!(
        (shop.report("s", "APPLIED_POSITION"), shop.report("s", "STATUS")),
        (before, json!("RUNNING"))
    );
}

#[test]
fn a_peek_gives_no_rows_to_a_user_who_could_not_read_them() {
    let shop = Shop::open();
    shop.sql("CREATE USER guest IDENTIFIED BY 'pw'; CALL DBMS_YSTREAM_ADM.CREATE('unstarted')");
    start_stream(&shop, "adopted", "");
    let sink = "[sinks.copy]\nsource = 'shop'\nstream = 'adopted'\nurl = 'file:copy.jsonl'";
    shop.edit_config(|config| format!("{config}\n{sink}"));
    shop.restart();
    wait_until_ready(&shop);
    let peek = |stream| wire::get(&shop, &format!("/v1/streams/{stream}/peek"), &login("guest", "pw"));
    assert_eq!(peek("s").status, 200);
    shop.sql("CALL DBMS_YSTREAM_ADM.STOP('s')");
    for stream in ["s", "unstarted", "adopted"] {
        peek(stream).assert_refused(403, "YSTREAM_CAPTURE");
        assert!(get(&shop, &format!("/v1/streams/{stream}/peek"))["changes"].is_array());
    }
}
