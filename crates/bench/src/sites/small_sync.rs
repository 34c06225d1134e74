//! Whether a sync's cost follows its changes, and not the size of the tables and archives.

use std::sync::Arc;

use rowcast_testkit::Server;

use super::site::{Rowcast, Site};
use crate::streams::{Plan, Report, median};

const SMALL_ROWS: u64 = 5_000;
const CHANGES: u64 = 10;
const SYNCS_IN_A_RUN: u8 = 5;

pub fn run(plan: &Plan, server: &Arc<Server>, report: &mut Report) {
    let rowcast = Rowcast(plan.rowcast);
    let small = (SMALL_ROWS / plan.scale_down).max(CHANGES);
    let pairs = [small, 100 * small].map(|rows| (rows, loaded_pair(&rowcast, server, rows)));
    let turn = |_| pairs.each_ref().map(|(rows, pair)| milliseconds(&rowcast, pair, *rows));
    let turns: Vec<_> = (0..plan.runs * SYNCS_IN_A_RUN).map(turn).collect();
    pairs.iter().for_each(|(rows, [central, branch])| central.assert_same(branch, *rows));

    let [few, many] = [0, 1].map(|size| median(&turns.iter().map(|turn| turn[size]).collect::<Vec<_>>()));
    report.add(
        format!("a sync of {CHANGES} changes, with {small} rows in each table and archive"),
        format!("{few:.0} ms"),
        "",
    );
    report.add(
        "the same, with 100 times as many",
        format!("{many:.0} ms, {:.2} times as long", many / few),
        "2 times or less",
    );
}

fn loaded_pair(rowcast: &Rowcast, server: &Arc<Server>, rows: u64) -> [Site; 2] {
    let pair = [Site::postgres(server), Site::sqlite()];
    let [central, branch] = &pair;
    rowcast.make_tree(central, [branch]);
    central.insert(1..=rows);
    rowcast.sync(central, branch);
    for site in &pair {
        rowcast.run(&["journal", "cleanup", &site.url()]);
        assert_eq!(site.count("REPL$CHANGELOG_OLD"), rows, "the archive is not complete");
        site.settle();
    }
    pair
}

/// Half of the changes are made at each end, spread over the table.
fn milliseconds(rowcast: &Rowcast, [central, branch]: &[Site; 2], rows: u64) -> f64 {
    for (site, first) in [(central, 1), (branch, 2)] {
        let ids: Vec<_> =
            (first..=CHANGES).step_by(2).map(|part| (part * rows / CHANGES).to_string()).collect();
        site.run(&format!("UPDATE wide SET n = n + 1 WHERE id IN ({})", ids.join(",")));
    }
    let (cost, sent) = rowcast.sync(central, branch);
    assert_eq!(sent, CHANGES);
    cost.wall_seconds * 1000.0
}
