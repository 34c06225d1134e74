//! One sync of many pending changes.

use std::sync::Arc;

use rowcast_testkit::Server;

use super::bucardo::Bucardo;
use super::site::{Rowcast, Site};
use crate::measure::{Cost, Trial};
use crate::streams::{Plan, Report, median, private_database};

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
        let (cost, rows) = sync_new_pair(&rowcast, server, changes);
        ours.push(cost);
        write(a, 0, changes);
        theirs.push(daemon.kick(sync));
        a.assert_same(b, rows);
    }
    let (ours, theirs) = (Cost::median(&ours), median(&theirs));
    let result = format!("{ours} / {theirs:.2} s, {:.2} times as fast", theirs / ours.wall_seconds);
    report.add(format!("{changes} pending changes: Rowcast / Bucardo"), result, "3.00 times");
}

pub fn alone<'a>(plan: &Plan<'a>, times: u64) -> Trial<'a> {
    let (rowcast, database) = (Rowcast(plan.rowcast), private_database());
    let changes = times * CHANGES / plan.scale_down;
    Box::new(move |_| sync_new_pair(&rowcast, &database.server, changes).0)
}

/// Also says how many rows they end with.
fn sync_new_pair(rowcast: &Rowcast, server: &Arc<Server>, changes: u64) -> (Cost, u64) {
    let (central, branch) = (Site::postgres(server), Site::postgres(server));
    rowcast.make_tree(&central, [&branch]);
    let rows = write(&central, 0, changes);
    let (cost, _) = rowcast.sync(&central, &branch);
    central.assert_same(&branch, rows);
    (cost, rows)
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
