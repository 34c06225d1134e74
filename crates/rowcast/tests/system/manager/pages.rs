//! What holds for every page: the keyboard, empty states, and text that looks like markup.

use rowcast_testkit::{Browser, Key};
use serde_json::json;

use super::harness::{POSTGRES_ABOVE_SQLITE, browse, inspect, serve_pair};
use crate::http_port::harness::Shop;
use crate::support::server::{ADMIN_PASSWORD, Served};

const FOCUSED: &str = "probe.name(document.activeElement)";

#[track_caller]
fn tab_to(browser: &Browser, name: &str) {
    let is_reached = (0..30).any(|_| {
        browser.press(Key::Tab);
        browser.run(FOCUSED) == name
    });
    assert!(is_reached, "Tab never reaches {name}");
    assert_eq!(browser.run("getComputedStyle(document.activeElement).outlineStyle"), "solid", "{name}");
}

#[test]
fn tab_enter_and_escape_are_enough_and_a_poll_keeps_the_focus() {
    let (shop, browser) = (Shop::open(), Browser::start());
    browser.open(&shop.http_url());
    browser.wait_until(&format!("{FOCUSED} === 'User'"));
    browser.type_text("admin");
    tab_to(&browser, "Password");
    browser.type_text("wrong");
    browser.press(Key::Enter);
    let page = browser.page();
    browser.wait_until("document.querySelector('[role=alert]').innerText.includes('password')");
    inspect(&browser, "login");
    page.fill("Password", ADMIN_PASSWORD);
    browser.press(Key::Enter);
    page.shows("Everything is flowing");

    tab_to(&browser, "Streams");
    browser.press(Key::Enter);
    page.shows("New stream");
    tab_to(&browser, "New stream");
    browser.press(Key::Enter);
    browser.wait_until(&format!("{FOCUSED} === 'Name'"));
    browser.press(Key::Escape);
    browser.wait_until(&format!("{FOCUSED} === 'New stream'"));
    tab_to(&browser, "Stop s");
    shop.sql("CALL DBMS_YSTREAM_ADM.CREATE('another')");
    page.shows("another");
    browser.press(Key::Enter);
    shop.wait_for_state("s", "STOPPED");
}

#[test]
fn with_nothing_set_up_each_page_says_what_to_do() {
    let served = Served::with_config("");
    let browser = browse(&served, "");
    for (link, advice) in [
        ("Overview", "Add a source or a site to the config"),
        ("Streams", "[sources.NAME]"),
        ("Sites", "[sites.NAME]"),
        ("Conflicts", "Conflicts No sites"),
        ("Row history", "Row history No sites"),
    ] {
        browser.page().activate(link).shows(advice);
        inspect(&browser, &format!("bare-{}", link.to_lowercase().replace(' ', "-")));
    }
    for (place, answer) in
        [("streams/%ff%", "no such stream"), ("sites/x", "no such site"), ("x", "No such page")]
    {
        browser.open(&format!("{}/#/{place}", served.http_url()));
        browser.page().shows(answer);
    }
}

#[test]
fn markup_in_a_name_a_value_or_an_error_is_shown_as_text() {
    let [table, column, value, rule] =
        ["table", "column", "value", "rule"].map(|it| format!("<img src=x id={it}>&lt;"));
    let (hq, store) =
        POSTGRES_ABOVE_SQLITE.pair(&format!(r#"CREATE TABLE "{table}" ("{column}" text PRIMARY KEY)"#));
    hq.run(&format!(r#"ALTER TABLE "{table}" ADD CONSTRAINT "{rule}" CHECK (length("{column}") < 30)"#));
    store.run(&format!(r#"INSERT INTO "{table}" VALUES ('{value}{value}')"#));
    store.sync_with_parked(&hq);
    let missing = "[sites.lost]\nurl = '<img src=x id=path>.db'";
    let served = serve_pair(&hq, &store, &format!("[sources.shop]\nurl = {}", json!(hq.url())));
    served.sql("CALL DBMS_YSTREAM_ADM.CREATE('s')");
    served.edit_config(|config| format!("{config}\n{missing}"));
    served.restart();
    let browser = browse(&served, "");
    let page = browser.page();
    let shows_as_text = |texts: &[&str]| {
        texts.iter().fold(page, |page, text| page.shows(text));
        assert_eq!(browser.run("document.querySelectorAll('img[src=x]').length"), 0);
    };
    shows_as_text(&["<img src=x id=path>.db", "shop Capturing"]);
    page.activate("Conflicts");
    shows_as_text(&[&table, &column, &value, &rule]);

    hq.run(&format!(r#"INSERT INTO "{table}" VALUES ('{value}')"#));
    page.activate("Row history").activate(&format!("{table} {value}"));
    shows_as_text(&[&format!("Value {column} {value}")]);
    page.activate("Sites").activate("hq");
    shows_as_text(&[&format!("{table} Both ways")]);
    page.activate("Streams").activate("s");
    shows_as_text(&[&format!("public.{table}"), &format!("{column} – {value}")]);
    page.activate("Pick tables").dialog("Pick tables").tick(&format!("public.{table}"));
    shows_as_text(&[&table]);
    page.submit("Add").activate("Audit");
    shows_as_text(&["Add tables", &table]);
}
