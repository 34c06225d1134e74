//! Metrics and the example's alert rules, as promtool judges them; and readiness.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::harness::{self, POSTGRES_ABOVE_SQLITE, run_job, serve_pair, wait_until_ready};
use crate::http_port::wire::get;
use crate::sites::harness::ITEMS;
use crate::support::wait::wait_until;

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/alerts.yml");

#[track_caller]
fn promtool(arguments: &[&str], input: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let output = Command::new("promtool").args(arguments).stdin(file.reopen().unwrap()).output();
    let output = output.expect("promtool is installed; run scripts/test");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
fn promtool_passes_the_metrics_and_the_rules_and_each_rule_has_its_metric() {
    let (hq, store) = POSTGRES_ABOVE_SQLITE.pair(ITEMS);
    let more = format!(
        "[sources.shop]\nurl = '{}'\n[sinks.copy]\nsource = 'shop'\nurl = 'file:out.jsonl'",
        hq.url()
    );
    let served = serve_pair(&hq, &store, &more);
    store.run("INSERT INTO items VALUES (1, 'tea'), (2, 'salt')");
    run_job(&served, "store", "sync", json!({}));
    store.run("INSERT INTO items VALUES (3, 'rice')");
    let tree = harness::get(&served, "/v1/overview")["tree"][0]["tree"].take();
    let expected = [
        format!(r#"rowcast_tree_pending_changes{{tree={tree},site_id="2"}} 1"#),
        r#"rowcast_site_synced_rows_total{site="store"} 2"#.into(),
        r#"rowcast_site_up{site="hq"} 1"#.into(),
        r#"rowcast_source_held_bytes{source="shop"} "#.into(),
        "rowcast_stream_failed{".into(),
    ];
    let scrape = || get(&served, "/metrics", "").body;
    wait_until("the metrics have it all", || expected.iter().all(|line| scrape().contains(line)));
    let metrics = scrape();
    promtool(&["check", "metrics"], &metrics);
    promtool(&["check", "rules", RULES], "");

    let rules = fs::read_to_string(RULES).unwrap();
    let words = rules.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let names = Vec::from_iter(words.filter(|word| word.starts_with("rowcast_")));
    assert!(names.len() > 8);
    for name in names {
        assert!(metrics.contains(&format!("\n{name}{{")), "no {name} in\n{metrics}");
    }
}

#[test]
fn the_server_is_ready_once_every_source_and_site_answers() {
    let (hq, store) = harness::ON_SQLITE.pair(ITEMS);
    let served = serve_pair(&hq, &store, &format!("[sources.shop]\nurl = '{}'", store.url()));
    assert!(served.terminate().success());
    let away = store.path().with_extension("away");
    fs::rename(store.path(), &away).unwrap();
    served.restart();
    let readiness = || get(&served, "/readyz", "");
    wait_until("hq has answered", || {
        readiness().json()["waiting_for"] == json!(["source shop", "site store"])
    });
    assert_eq!((readiness().status, get(&served, "/healthz", "").status), (503, 200));
    assert!(get(&served, "/metrics", "").body.contains(r#"rowcast_site_up{site="store"} 0"#));

    fs::rename(&away, store.path()).unwrap();
    wait_until("the site is back", || !readiness().body.contains("site store"));
    // Sooner than the source's next try.
    served.restart();
    wait_until_ready(&served);
    assert_eq!(harness::get(&served, "/readyz"), json!({ "ready": true, "waiting_for": [] }));
}
