//! Many branches, each of which gets the changes of all the others.

use std::sync::Arc;

use rowcast_testkit::Server;

use super::site::{Rowcast, Site};
use crate::streams::{Plan, Report};

const CHANGES_AT_EACH: u64 = 1_000;

pub fn run(plan: &Plan, server: &Arc<Server>, report: &mut Report) {
    let changes = CHANGES_AT_EACH.div_ceil(plan.scale_down);
    let [few, many] = [5, 50].map(|branches| {
        let (seconds, sent) = converge(&Rowcast(plan.rowcast), server, branches, changes);
        let micros = seconds * 1e6 / sent as f64;
        let result = format!("{seconds:.1} s for {sent} rows sent, {micros:.0} µs each");
        report.add(format!("{branches} SQLite branches with {changes} changes each converge"), result, "");
        micros
    });
    report.add(
        "the time for a row sent, 50 branches over 5",
        format!("{:.2}", many / few),
        "about 1, or less",
    );
}

/// The seconds that two rounds of syncs take, and the rows that they send.
fn converge(rowcast: &Rowcast, server: &Arc<Server>, count: u64, changes: u64) -> (f64, u64) {
    let central = Site::postgres(server);
    let branches: Vec<_> = (0..count).map(|_| Site::sqlite()).collect();
    rowcast.make_tree(&central, &branches);
    for (index, branch) in (0..).zip(&branches) {
        branch.insert(index * changes + 1..=(index + 1) * changes);
    }
    let (mut seconds, mut sent) = (0.0, 0);
    for branch in branches.iter().chain(&branches) {
        let (cost, rows) = rowcast.sync(&central, branch);
        (seconds, sent) = (seconds + cost.wall_seconds, sent + rows);
    }
    branches.iter().for_each(|branch| central.assert_same(branch, count * changes));
    assert_eq!(sent, count * count * changes, "each row is sent once over each edge");
    (seconds, sent)
}
