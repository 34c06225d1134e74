//! One sync of many pending changes.

use std::sync::Arc;

use rowcast_testkit::Server;

use super::bucardo::Bucardo;
use super::site::{Rowcast, Site};
use crate::measure::Cost;
use crate::streams::{Plan, Report, median};

pub const CHANGES: u64 = 100_000;
const CHANGES_FOR_MEMORY: u64 = 5_000_000;

pub fn beside_bucardo(plan: &Plan, server: &Arc<Server>, bucardo: &Bucardo, report: &mut Report) {
    let (rowcast, changes) = (Rowcast(plan.rowcast), CHANGES / plan.scale_down);
    let new_pair = || [Site::postgres(server), Site::postgres(server)];
    let their_pairs: Vec<_> = (0..plan.runs).map(|_| new_pair()).collect();
    let syncs: Vec<_> =
        their_pairs.iter().map(|[a, b]| bucardo.add_pair(a.database(), b.database())).collect();
    let daemon = bucardo.start(&syncs);

    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for ([a, b], sync) in their_pairs.iter().zip(&syncs) {
        let [central, branch] = new_pair();
        rowcast.make_tree(&central, [&branch]);
        let rows = write(&central, 0, changes);
        ours.push(rowcast.sync(&central, &branch).0);
        central.assert_same(&branch, rows);

        write(a, 0, changes);
        theirs.push(daemon.kick(sync));
        a.assert_same(b, rows);
    }
    let (Cost { wall_seconds, cpu_seconds, peak_megabytes }, theirs) = (Cost::median(&ours), median(&theirs));
    let result = format!("{wall_seconds:.2} s ({cpu_seconds:.2} s of CPU, {peak_megabytes:.0} MB)");
    report.add(format!("{changes} pending changes, PostgreSQL to PostgreSQL: Rowcast"), result, "");
    report.add("the same: Bucardo", format!("{theirs:.2} s"), "");
    report.add("Rowcast's rate over Bucardo's", format!("{:.2}", theirs / wall_seconds), "2 or more");
}

/// Each engine sends once and receives once.
pub fn memory(plan: &Plan, server: &Arc<Server>, report: &mut Report) {
    let (rowcast, changes) = (Rowcast(plan.rowcast), CHANGES_FOR_MEMORY / plan.scale_down);
    let (central, branch) = (Site::postgres(server), Site::sqlite());
    rowcast.make_tree(&central, [&branch]);
    let mut rows = 0;
    for (author, way) in [(&central, "PostgreSQL to SQLite"), (&branch, "SQLite to PostgreSQL")] {
        rows += write(author, rows, changes);
        let (cost, _) = rowcast.sync(&central, &branch);
        central.assert_same(&branch, rows);
        let result = format!("{:.0} MB, in {:.0} s", cost.peak_megabytes, cost.wall_seconds);
        report.add(format!("peak memory with {changes} changes pending, {way}"), result, "under 128 MB");
    }
}

/// Inserts rows with ids above `after`, updates a tenth of them, and says how many rows that made.
pub fn write(site: &Site, after: u64, changes: u64) -> u64 {
    let updates = changes / 11;
    let rows = changes - updates;
    site.insert(after + 1..=after + rows);
    site.run(&format!(
        "UPDATE wide SET n = n + 1 WHERE id > {after} AND id <= {} AND id % 10 = 0",
        after + 10 * updates
    ));
    site.settle();
    rows
}
