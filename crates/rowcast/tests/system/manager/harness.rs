//! A browser that is logged in, a served pair of sites, and calls of the API.

use std::path::Path;

use rowcast_testkit::Browser;
use serde_json::{Value, json};

use super::openapi;
use crate::http_port::wire::{self, Answer, admin};
use crate::sites::harness::Mix;
use crate::support::server::{ADMIN_PASSWORD, Served};
use crate::support::tree::{Engine, SiteDb};
use crate::support::wait::wait_until;

pub const JSON: &str = "Content-Type: application/json\r\n";
pub const ON_SQLITE: Mix = Mix { upper: Engine::Sqlite, lower: Engine::Sqlite };
pub const POSTGRES_ABOVE_SQLITE: Mix = Mix { upper: Engine::Postgres, lower: Engine::Sqlite };

const AXE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../manager/node_modules/axe-core/axe.min.js");
const FIND_VIOLATIONS: &str = "axe.run({ resultTypes: ['violations'], preload: false }).then(({ violations }) =>
    violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`)))";
const BROKEN_WORDS: &str = "[...document.querySelectorAll('.badge')]
    .filter((it) => !it.textContent.includes(' ') && it.offsetHeight > 30).map((it) => it.textContent)";
const WIDE: u32 = 1280;
const NARROW: u32 = 375;

/// At the page whose address has `place` after `#/`.
pub fn browse(served: &Served, place: &str) -> Browser {
    let browser = Browser::start();
    browser.open(&format!("{}/#/{place}", served.http_url()));
    log_in(&browser, "admin", ADMIN_PASSWORD);
    browser.page().shows("Log out");
    browser
}

pub fn log_in(browser: &Browser, user: &str, password: &str) {
    browser.page().fill("User", user).fill("Password", password).activate("Log in");
}

/// Checks the page as it is now with axe, and that it fits the window: light and wide, and dark and narrow.
#[track_caller]
pub fn inspect(browser: &Browser, name: &str) {
    if browser.run("typeof axe") == "undefined" {
        browser.run(&std::fs::read_to_string(AXE).expect("axe is installed; run scripts/test"));
    }
    // A button is faint while it is busy, and a toast covers what is below it.
    browser.wait_until("!document.querySelector('[aria-busy]')");
    browser.run("document.getElementById('toasts').replaceChildren()");
    photograph(browser, name);
    for (width, scheme) in [(NARROW, "dark"), (WIDE, "light")] {
        browser.emulate(width, scheme);
        browser.wait_for_paint();
        assert_eq!(browser.run(FIND_VIOLATIONS), json!([]), "{name}, {scheme}");
        assert_eq!(browser.run(BROKEN_WORDS), json!([]), "{name} at {width}");
        assert_eq!(
            browser.run("document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{name} fits {width}"
        );
    }
}

/// For a person to look at, if they have asked for it.
pub fn photograph(browser: &Browser, name: &str) {
    let Some(directory) = std::env::var_os("ROWCAST_SCREENSHOTS") else { return };
    for (width, scheme) in [(NARROW, "dark"), (NARROW, "light"), (WIDE, "dark"), (WIDE, "light")] {
        browser.emulate(width, scheme);
        browser.wait_for_paint();
        browser.save_screenshot(&Path::new(&directory).join(format!("{name}-{scheme}-{width}.png")));
    }
}

/// They sync only when they are told to. `more` goes on from the section of `hq`.
pub fn serve_pair(hq: &SiteDb, store: &SiteDb, more: &str) -> Served {
    let (hq, store) = (json!(hq.url()), json!(store.url()));
    let served = Served::with_config(format!(
        "[sites.store]\nurl = {store}\nparent = {hq}\nsync_every = 'never'\n[sites.hq]\nurl = {hq}\n{more}"
    ));
    wait_until_ready(&served);
    served
}

pub fn wait_until_ready(served: &Served) {
    wait_until("the server is ready", || wire::get(served, "/readyz", "").status == 200);
}

/// As admin. The answer must be as the OpenAPI document says.
#[track_caller]
pub fn get(served: &Served, target: &str) -> Value {
    documented("get", target, &wire::get(served, target, &admin()))
}

#[track_caller]
pub fn post(served: &Served, target: &str, body: Value) -> Value {
    documented("post", target, &try_post(served, target, body))
}

pub fn try_post(served: &Served, target: &str, body: Value) -> Answer {
    wire::post(served, target, &(admin() + JSON), &body.to_string())
}

#[track_caller]
fn documented(method: &str, target: &str, answer: &Answer) -> Value {
    assert_eq!(answer.status, 200, "{target}: {}", answer.body);
    openapi::assert_described(method, target, &answer.json());
    answer.json()
}

/// Waits for its end, and gives its result.
#[track_caller]
pub fn run_job(served: &Served, site: &str, action: &str, body: Value) -> Value {
    post(served, &format!("/v1/sites/{site}/{action}"), body);
    let newest = || get(served, &format!("/v1/jobs?site={site}"))["jobs"][0].take();
    wait_until("the job has ended", || !newest()["ended"].is_null());
    assert_eq!(newest()["error"], Value::Null);
    newest()["result"].take()
}

/// That field of each item.
pub fn each(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
