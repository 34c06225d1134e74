//! Rowcast alone, on each workload and on ten times as much.

use std::path::Path;

use rowcast_testkit::{Database, Server};

use crate::apply::{self, contents};
use crate::capture::snapshot;
use crate::capture::tool::{Bench, Tool};
use crate::measure::Cost;
use crate::streams::{Plan, Report, private_database};
use crate::workload::Workload;
use crate::{mysql, sites};

pub fn run(plan: &Plan, workloads: &[Workload]) -> Report {
    let mut report = Report::default();
    let mut compare = |what: String, small: Cost, large: Cost| {
        let result =
            format!("{small} / {large}, {:.1} times as long", large.wall_seconds / small.wall_seconds);
        report.add(format!("{what}: once / ten times"), result, "11 times, in the same memory");
    };
    for (small, large) in workloads.iter().filter_map(|&small| Some((small, small.ten_times()?))) {
        for ((what, once), (_, ten_times)) in costs(plan, small).into_iter().zip(costs(plan, large)) {
            compare(format!("{small} {what}"), once, ten_times);
        }
    }
    compare("S1".into(), sites::backlog_alone(plan, 1), sites::backlog_alone(plan, 10));
    compare("W3".into(), mysql::alone(plan, 1), mysql::alone(plan, 10));
    report
}

fn costs(plan: &Plan, workload: Workload) -> Vec<(&'static str, Cost)> {
    eprintln!("{workload}: writing");
    let (source, directory) = (private_database(), tempfile::tempdir().expect("a temporary directory"));
    let scratch = directory.path();
    let bench = Bench { database: &source, scratch, rowcast: plan.rowcast, debezium: None, tail_args: &[] };
    workload.create_tables(&source, plan.scale_down);
    bench.prepare(&[Tool::Rowcast], plan.runs);
    let is_applied = !matches!(workload, Workload::W4 | Workload::TenW4);
    let destinations = if is_applied { destinations(plan, workload, &source, scratch) } else { Vec::new() };
    let expected = workload.write(&source, plan.scale_down);
    let has_snapshot = matches!(workload, Workload::W2 | Workload::TenW2);
    if has_snapshot {
        source.run("VACUUM (FREEZE, ANALYZE)");
    }
    let rows = if is_applied { contents(&source) } else { Vec::new() };
    eprintln!("{workload}: measuring");
    source.run("CHECKPOINT");

    let median = |cost: &dyn Fn(u8) -> Cost| Cost::median(&Vec::from_iter((0..plan.runs).map(cost)));
    let mut costs = vec![("to JSON lines", median(&|run| bench.drain(Tool::Rowcast, run, "", &expected)))];
    if is_applied {
        let apply = |run| {
            let to = &destinations[usize::from(run)];
            apply::checked(to, &rows, || apply::pipe(plan.rowcast, &source, to, &scratch.join(&to.name), &[]))
        };
        costs.push(("applied", median(&apply)));
    }
    if has_snapshot {
        costs.push((
            "as a snapshot",
            median(&|_| snapshot::take(plan.rowcast, &source, expected.count.changes)),
        ));
    }
    costs
}

/// One for each run, with the source's tables and a pipe that has started.
fn destinations(plan: &Plan, workload: Workload, source: &Database, scratch: &Path) -> Vec<Database> {
    let server = Server::start(&apply::SETTINGS);
    let destination = |_| {
        let to = Database::create(&server, "");
        workload.create_tables(&to, plan.scale_down);
        apply::pipe(plan.rowcast, source, &to, &scratch.join(&to.name), &[]);
        to
    };
    (0..plan.runs).map(destination).collect()
}
