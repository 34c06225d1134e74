//! Rowcast alone, on each workload and on ten times as much.

use std::path::Path;
use std::rc::Rc;

use clap::ValueEnum;
use rowcast_testkit::{Database, Server};
use tempfile::TempDir;

use crate::apply::{self, contents};
use crate::capture::snapshot;
use crate::capture::tool::{Bench, Tool};
use crate::measure::{Cost, Trial};
use crate::streams::{Plan, Report, private_database};
use crate::workload::{Expected, Workload};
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
            Measure::W1 => [Workload::W1, Workload::TenW1].map(|workload| trials(plan, workload)),
            Measure::W2 => [Workload::W2, Workload::TenW2].map(|workload| trials(plan, workload)),
            Measure::W4 => [Workload::W4, Workload::TenW4].map(|workload| trials(plan, workload)),
            Measure::W3 => [1, 10].map(|times| vec![("to JSON lines", mysql::alone(plan, times))]),
            Measure::S1 => [1, 10].map(|times| vec![("synced", sites::backlog_alone(plan, times))]),
        };
        eprintln!("{measure:?}: measuring");
        for ((what, small), (_, large)) in once.iter().zip(&ten_times) {
            // In turn, as the machine's own speed drifts by more than the target allows.
            let (small, large): (Vec<_>, Vec<_>) = (0..plan.runs).map(|run| (small(run), large(run))).unzip();
            let (small, large) = (Cost::median(&small), Cost::median(&large));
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

struct Written {
    source: Database,
    scratch: TempDir,
    expected: Expected,
}

fn trials<'a>(plan: &Plan<'a>, workload: Workload) -> Vec<(&'static str, Trial<'a>)> {
    eprintln!("{workload}: writing");
    let (rowcast, source) = (plan.rowcast, private_database());
    let scratch = tempfile::tempdir().expect("a temporary directory");
    workload.create_tables(&source, plan.scale_down);
    bench(rowcast, &source, &scratch).prepare(&[Tool::Rowcast], plan.runs);
    let is_applied = !matches!(workload, Workload::W4 | Workload::TenW4);
    let destinations = is_applied.then(|| destinations(plan, workload, &source, scratch.path()));
    let expected = workload.write(&source, plan.scale_down);
    let has_snapshot = matches!(workload, Workload::W2 | Workload::TenW2);
    if has_snapshot {
        source.run("VACUUM (FREEZE, ANALYZE)");
    }
    let written = Rc::new(Written { source, scratch, expected });

    let mut trials = vec![(
        "to JSON lines",
        trial(&written, move |Written { source, scratch, expected }, run| {
            bench(rowcast, source, scratch).drain(Tool::Rowcast, run, "", expected)
        }),
    )];
    if let Some(destinations) = destinations {
        let rows = contents(&written.source);
        let applied = trial(&written, move |Written { source, scratch, .. }, run| {
            let to = &destinations[usize::from(run)];
            apply::checked(to, &rows, || {
                apply::pipe(rowcast, source, to, &scratch.path().join(&to.name), &[])
            })
        });
        trials.push(("applied", applied));
    }
    if has_snapshot {
        let copied = trial(&written, move |Written { source, expected, .. }, _| {
            snapshot::take(rowcast, source, expected.count.changes)
        });
        trials.push(("as a snapshot", copied));
    }
    written.source.run("CHECKPOINT");
    trials
}

fn trial<'a>(written: &Rc<Written>, work: impl Fn(&Written, u8) -> Cost + 'a) -> Trial<'a> {
    let written = written.clone();
    Box::new(move |run| work(&written, run))
}

fn bench<'a>(rowcast: &'a Path, database: &'a Database, scratch: &'a TempDir) -> Bench<'a> {
    Bench { database, scratch: scratch.path(), rowcast, debezium: None, tail_args: &[] }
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
