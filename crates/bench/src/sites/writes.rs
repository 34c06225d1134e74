//! What the triggers cost the application.

use std::sync::Arc;
use std::time::Instant;

use rowcast_testkit::Server;

use super::bucardo::Bucardo;
use super::site::{Rowcast, Site};
use crate::streams::{Plan, Report, median};

const ONE_ROW: &str = "INSERT INTO wide VALUES (nextval('ids'), 7, 19.90, now(), repeat('x', 40));";
/// Many short turns, so that the machine's changes of pace fall on all three alike.
const TURNS_IN_A_RUN: u8 = 3;

#[derive(Clone, Copy)]
enum Load {
    SingleRows { synchronous_commit: &'static str },
    Bulk,
}

const LOADS: [(&str, Load, u64); 3] = [
    ("single rows", Load::SingleRows { synchronous_commit: "on" }, 2_000),
    ("single rows, no synchronous commit", Load::SingleRows { synchronous_commit: "off" }, 5_000),
    ("bulk", Load::Bulk, 50_000),
];

pub fn beside_bucardo(plan: &Plan, server: &Arc<Server>, bucardo: &Bucardo, report: &mut Report) {
    let [bare, ours, our_peer, theirs, their_peer] = [(); 5].map(|()| Site::postgres(server));
    Rowcast(plan.rowcast).make_tree(&ours, [&our_peer]);
    bucardo.add_pair(theirs.database(), their_peer.database());
    let sites = [&bare, &ours, &theirs];
    sites.iter().for_each(|site| site.run("CREATE SEQUENCE ids"));

    let mut written = 0;
    for (name, load, rows) in LOADS {
        let rows = rows.div_ceil(plan.scale_down);
        bare.settle();
        let turn = |_| sites.map(|site| rate(site, load, rows));
        let turns: Vec<_> = (0..plan.runs * TURNS_IN_A_RUN).map(turn).collect();
        written += rows * turns.len() as u64;
        let middle = |figure: fn(&[f64; 3]) -> f64| median(&turns.iter().map(figure).collect::<Vec<_>>());
        let result = format!(
            "{:.0} rows/s; Rowcast leaves {:.2}, Bucardo {:.2}",
            middle(|[bare, ..]| *bare),
            middle(|[bare, ours, _]| ours / bare),
            middle(|[bare, _, theirs]| theirs / bare)
        );
        report.add(format!("writes with no triggers, {name}"), result, "");
        let ratio = middle(|[_, ours, theirs]| ours / theirs);
        report.add(
            "the rate with Rowcast's triggers over that with Bucardo's",
            format!("{ratio:.2}"),
            "0.9 or more",
        );
    }
    let recorded =
        [bare.count("wide"), ours.count("REPL$CHANGELOG"), theirs.count("bucardo.delta_public_wide")];
    assert_eq!(recorded, [written; 3], "not every write was recorded");
}

/// Rows a second.
fn rate(site: &Site, load: Load, rows: u64) -> f64 {
    let database = site.database();
    let Load::SingleRows { synchronous_commit } = load else {
        let (mut session, start) = (database.session(), Instant::now());
        let insert = format!(
            "INSERT INTO wide SELECT nextval('ids'), 7, 19.90, now(), repeat('x', 40) FROM generate_series(1, {rows})"
        );
        session.batch_execute(&insert).unwrap();
        return rows as f64 / start.elapsed().as_secs_f64();
    };
    let mut pgbench = database.client_program("pgbench");
    pgbench.args(["-n", "-M", "prepared", "-t", &rows.to_string(), "-f"]);
    pgbench.arg(database.server.write_file("one_row.sql", ONE_ROW));
    let output =
        pgbench.env("PGOPTIONS", format!("-c synchronous_commit={synchronous_commit}")).output().unwrap();
    assert!(output.status.success(), "pgbench failed:\n{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8_lossy(&output.stdout);
    let rate = text.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
    rate.expect("pgbench reports its rate")
}
