//! Rowcast alone, on each workload and on ten times as much.

use std::path::Path;

use clap::ValueEnum;
use rowcast_testkit::{Database, Server};

use crate::apply::{self, contents};
use crate::capture::snapshot;
use crate::capture::tool::{Bench, Tool};
use crate::measure::Cost;
use crate::streams::{Plan, Report, private_database};
use crate::workload::Workload;
use crate::{mysql, sites};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Measure {
    W1,
    W2,
    W3,
    W4,
    S1,
}

pub fn run(plan: &Plan, measures: &[Measure]) -> Report {
    let mut report = Report::default();
    for measure in measures {
        let [once, ten_times] = match measure {
            Measure::W1 => [Workload::W1, Workload::TenW1].map(|workload| costs(plan, workload)),
            Measure::W2 => [Workload::W2, Workload::TenW2].map(|workload| costs(plan, workload)),
            Measure::W4 => [Workload::W4, Workload::TenW4].map(|workload| costs(plan, workload)),
            Measure::W3 => [1, 10].map(|times| vec![("to JSON lines", mysql::alone(plan, times))]),
            Measure::S1 => [1, 10].map(|times| vec![("synced", sites::backlog_alone(plan, times))]),
        };
        for ((what, small), (_, large)) in once.into_iter().zip(ten_times) {
            let result =
                format!("{small} / {large}, {:.1} times as long", large.wall_seconds / small.wall_seconds);
            report.add(
                format!("{measure:?} {what}: once / ten times"),
                result,
                "11 times, in the same memory",
            );
        }
    }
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
