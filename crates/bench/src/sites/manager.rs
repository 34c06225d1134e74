//! The manager on a large site. A figure counts only once the answer or the page has what it should.

use std::sync::Arc;
use std::time::Instant;

use rowcast_testkit::{Browser, Database, Server};
use serde_json::json;

use super::site::{Rowcast, Site};
use crate::streams::served::{PASSWORD, Served, retry};
use crate::streams::{Plan, Report, median};

const TABLES: u64 = 10_000;
const JOURNAL_ROWS: u64 = 1_000_000;
const TABLES_IN_A_TRANSACTION: usize = 500;

pub fn run(plan: &Plan) -> Report {
    let (tables, rows) = (TABLES / plan.scale_down, JOURNAL_ROWS / plan.scale_down);
    // `add-tables` locks them all in one transaction.
    let first = Database::dedicated(&["autovacuum = off", "max_locks_per_transaction = 1024"]);
    let central = large_site(&Rowcast(plan.rowcast), &first.server, tables, rows);
    let url = json!(central.url());
    let served = Served::with_config(
        plan.rowcast,
        &format!("[sources.bench]\nurl = {url}\n[sites.hq]\nurl = {url}\n"),
    );
    retry("the server is ready", || served.get("/readyz").contains("true").then_some(()));
    eprintln!(
        "manager: PostgreSQL {}, {tables} tables, {rows} journal rows",
        first.value("SHOW server_version")
    );

    let mut report = Report::default();
    let mut measure = |name: &str, prepare: &dyn Fn(), work: &dyn Fn()| {
        let millis = |_| {
            prepare();
            let start = Instant::now();
            work();
            start.elapsed().as_secs_f64() * 1e3
        };
        report.add(
            name,
            format!("{:.0} ms", median(&Vec::from_iter((0..plan.runs).map(millis)))),
            "under 1 s",
        );
    };
    let (last_table, middle_row) = (format!("t{}", tables - 1), rows / 2);
    for (route, expected) in [
        ("/v1/overview", format!("\"tables\":{tables}")),
        ("/metrics", "rowcast_tree_pending_changes{".into()),
        ("/v1/sources/bench/tables", last_table.clone()),
        ("/v1/sites/hq/tables", last_table.clone()),
        ("/v1/sites/hq/changes", format!("\"replid\":\"{rows}\"")),
        (
            &format!("/v1/sites/hq/history?table=wide&key={middle_row}"),
            format!("\"replid\":\"{middle_row}\""),
        ),
    ] {
        measure(&format!("`GET {route}`"), &|| (), &|| {
            assert!(served.get(route).contains(&expected), "{route}")
        });
    }

    let browser = Browser::start();
    let page = browser.page();
    let open = |place: &str, text: &str| {
        browser.open(&format!("{}/#/{place}", served.url));
        page.shows(text);
        browser.wait_for_paint();
    };
    open("", "Log in");
    page.fill("User", "admin").fill("Password", PASSWORD).activate("Log in").shows("Log out");
    let leave = || browser.open("about:blank");
    measure("loading the overview", &leave, &|| open("", "Pending between sites"));
    measure("loading the site's page", &leave, &|| open("sites/hq", "Both ways"));
    let history = format!("history?site=hq&table=wide&key={middle_row}");
    measure("loading a row's history", &leave, &|| open(&history, "Insert"));
    let new_stream = || {
        leave();
        open("streams", "New stream");
        page.activate("New stream").dialog("New stream");
    };
    let pick = || {
        page.choose("Capture", "Only those").shows("picked.");
        browser.wait_for_paint();
    };
    measure("opening the table picker", &new_stream, &pick);
    let clear = || {
        page.fill("Search tables", "none such").shows("None matches");
    };
    measure("searching the table picker", &clear, &|| {
        page.fill("Search tables", &last_table).shows(&format!("public.{last_table}"));
        browser.wait_for_paint();
    });
    report.add("the server's peak memory", format!("{:.0} MB", served.peak_megabytes()), "");
    report
}

/// Every table is replicated, and every journal row is pending for a branch.
fn large_site(rowcast: &Rowcast, server: &Arc<Server>, tables: u64, rows: u64) -> Site {
    let (central, branch) = (Site::postgres(server), Site::sqlite());
    rowcast.make_tree(&central, [&branch]);
    let statements =
        Vec::from_iter((1..tables).map(|n| format!("CREATE TABLE t{n} (id int PRIMARY KEY, n int);")));
    statements.chunks(TABLES_IN_A_TRANSACTION).for_each(|part| central.run(&part.concat()));
    rowcast.run(&["site", "add-tables", &central.url(), "--all"]);
    central.insert(1..=rows);
    central.settle();
    assert_eq!(central.count("REPL$CHANGELOG"), rows);
    central
}
