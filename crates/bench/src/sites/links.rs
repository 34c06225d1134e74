//! Sites over HTTPS: many branches, what crosses the link, and a link that keeps breaking.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_testkit::{Proxy, Server};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::backlog::{CHANGES, write};
use super::site::{Rowcast, Site};
use crate::streams::served::{Served, retry};
use crate::streams::{Plan, Report, median};

const BRANCHES: u64 = 200;
const ROWS_OF_A_BRANCH: u64 = 10;
const FIRST_LOAD_ROWS: u64 = 1_000_000;
const CUT_EVERY: Duration = Duration::from_secs(5);
/// Three whole waits for news.
const IDLE_TIME: Duration = Duration::from_secs(305);
/// A packet and its acknowledgement, each with the headers of IPv4 and TCP.
const HEADER_BYTES_OF_A_WRITE: u64 = 2 * 52;

/// A PostgreSQL central, served with a self-signed certificate.
struct Central<'a> {
    rowcast: Rowcast<'a>,
    site: Site,
    served: Served,
    _certificate: TempDir,
}

impl<'a> Central<'a> {
    fn start(plan: &Plan<'a>, server: &Arc<Server>) -> Self {
        let (rowcast, site, files) =
            (Rowcast(plan.rowcast), Site::postgres(server), tempfile::tempdir().unwrap());
        rowcast.make_tree(&site, []);
        let made = rcgen::generate_simple_self_signed(["hq.test".to_owned()]).unwrap();
        let [certificate, key] = ["cert.pem", "key.pem"].map(|name| files.path().join(name));
        fs::write(&certificate, made.cert.pem())
            .and_then(|()| fs::write(&key, made.signing_key.serialize_pem()))
            .unwrap();
        let listen = format!(
            "max_connections = {}\ntls_cert = {}\ntls_key = {}\n",
            2 * BRANCHES,
            json!(certificate),
            json!(key)
        );
        let served =
            Served::with_config(plan.rowcast, &format!("{listen}[sites.hq]\nurl = {}\n", json!(site.url())));
        Self { rowcast, site, served, _certificate: files }
    }

    fn enrol(&self, id: u64, port: u16, more: &[&str]) -> Site {
        let (_, issued) = self.rowcast.run(&["site", "token", &self.site.url(), "--id", &id.to_string()]);
        let (branch, token) = (Site::sqlite(), issued["token"].as_str().unwrap());
        self.rowcast.run(
            &[&["site", "join", &branch.url(), "--parent", &url(port), "--token", token], more].concat(),
        );
        branch
    }
}

fn url(port: u16) -> String {
    format!("https://127.0.0.1:{port}")
}

fn serve_branches(rowcast: &Path, branches: &[Site], port: u16) -> Served {
    let section = |(place, site): (usize, &Site)| {
        format!("[sites.b{place}]\nurl = {}\nparent = '{}'\n", json!(site.url()), url(port))
    };
    Served::with_config(rowcast, &branches.iter().enumerate().map(section).collect::<String>())
}

pub fn many_branches(plan: &Plan, server: &Arc<Server>, report: &mut Report) {
    let (central, count) = (Central::start(plan, server), BRANCHES.div_ceil(plan.scale_down));
    let port = central.served.http_port();
    let branches = Vec::from_iter((0..count).map(|place| central.enrol(place + 2, port, &[])));
    for (place, branch) in (0..).zip(&branches) {
        branch.insert(place * ROWS_OF_A_BRANCH + 1..=(place + 1) * ROWS_OF_A_BRANCH);
    }
    let (start, _branches, mut connections) =
        (Instant::now(), serve_branches(plan.rowcast, &branches, port), 0);
    for branch in &branches {
        while branch.count("wide") < count * ROWS_OF_A_BRANCH {
            assert!(start.elapsed().as_secs() < 900, "the branches do not converge");
            let others = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()";
            connections = connections.max(central.site.number(others));
            std::thread::sleep(Duration::from_millis(250));
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    branches.iter().for_each(|branch| central.site.assert_same(branch, count * ROWS_OF_A_BRANCH));
    let result = format!(
        "{:.0} MB, {connections} connections, converged in {seconds:.0} s",
        central.served.peak_megabytes()
    );
    report.add(format!("{count} branches on one server"), result, "under 300 MB");
}

pub fn transfers(plan: &Plan, server: &Arc<Server>, report: &mut Report) {
    let central = Central::start(plan, server);
    let proxy = Proxy::to(central.served.http_port());
    let (branch, state) = (central.enrol(2, proxy.port(), &[]), tempfile::tempdir().unwrap());
    let events = || {
        let mut tail = Command::new(plan.rowcast);
        let output = tail
            .args(["tail", &central.site.url(), "--until-caught-up", "--state"])
            .arg(state.path())
            .output()
            .unwrap();
        assert!(output.status.success());
        output.stdout.len() as f64
    };
    events();
    let (before, mut rows) = (proxy.bytes(), write(&central.site, 0, CHANGES / plan.scale_down));
    let as_events = events();
    central.rowcast.run(&["sync", &branch.url(), &url(proxy.port())]);
    central.site.assert_same(&branch, rows);
    let bytes = (proxy.bytes() - before) as f64;
    let as_rows = central.site.number("SELECT sum(length(row_to_json(wide)::text)) FROM wide") as f64;
    let result = format!(
        "{:.1} MB: {:.2} of their events, {:.2} of the bare rows",
        bytes / 1e6,
        bytes / as_events,
        bytes / as_rows
    );
    report.add("the backlog's changes on the wire, against JSON", result, "0.20");

    let branches = [branch];
    let served = serve_branches(plan.rowcast, &branches, proxy.port());
    for (way, from, to) in [("down", &central.site, &branches[0]), ("up", &branches[0], &central.site)] {
        let push = |turn: u64| {
            std::thread::sleep(Duration::from_millis(300 + turn * 37 % 200));
            rows += 1;
            from.insert(rows..=rows);
            let start = Instant::now();
            retry("the row is there", || {
                (to.number(&format!("SELECT count(*) FROM wide WHERE id = {rows}")) == 1).then_some(())
            });
            start.elapsed().as_secs_f64()
        };
        let times = Vec::from_iter((0..15).map(push));
        let result =
            format!("{:.2} s and {:.2} s", median(&times), times.iter().copied().fold(0.0, f64::max));
        report.add(format!("a commit pushed {way}: median and longest"), result, "under 1 s");
    }
    drop(served);

    let whole = FIRST_LOAD_ROWS / plan.scale_down;
    central.site.insert(rows + 1..=whole);
    let (start, mut cuts) = (Instant::now(), 0);
    let loaded = std::thread::scope(|scope| {
        let load = scope.spawn(|| central.enrol(3, proxy.port(), &["--max-rate", "1M"]));
        while !load.is_finished() {
            std::thread::sleep(Duration::from_millis(50));
            if start.elapsed() >= CUT_EVERY * (cuts + 1) {
                proxy.cut();
                cuts += 1;
            }
        }
        load.join().unwrap()
    });
    let result = format!("{:.0} s, through {cuts} cuts", start.elapsed().as_secs_f64());
    central.site.assert_same(&loaded, whole);
    report.add(format!("first load of {whole} rows at 1 MB a second, cut every 5 s"), result, "completes");
}

pub fn idling(plan: &Plan, server: &Arc<Server>, report: &mut Report) {
    let central = Central::start(plan, server);
    let proxy = Proxy::to(central.served.http_port());
    let traffic = || proxy.bytes() + proxy.writes() * HEADER_BYTES_OF_A_WRITE;
    let (branches, before) = ([central.enrol(2, proxy.port(), &[])], traffic());
    let (_, synced): (_, Value) = central.rowcast.run(&["sync", &branches[0].url(), &url(proxy.port())]);
    assert_eq!(synced["down"]["received"], 0);
    let (hourly_sync, _served) = (traffic() - before, serve_branches(plan.rowcast, &branches, proxy.port()));
    std::thread::sleep(Duration::from_secs(5));
    let before = traffic();
    std::thread::sleep(IDLE_TIME);
    let a_day = (traffic() - before) * 86_400 / IDLE_TIME.as_secs() + 24 * hourly_sync;
    central.site.insert(1..=1);
    retry("the branch is still listening", || (branches[0].count("wide") == 1).then_some(()));
    report.add("traffic of an idle branch, a day", format!("{:.2} MB", a_day as f64 / 1e6), "under 1 MB");
}
