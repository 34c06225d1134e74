//! A snapshot of W2's table as JSON lines, beside `COPY TO STDOUT`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use rowcast_testkit::Database;

use crate::count;
use crate::measure::{Cost, measure};
use crate::streams::{Plan, Report, private_database};
use crate::workload::Workload;

pub fn run(plan: &Plan) -> Report {
    let (database, scratch) = (private_database(), tempfile::tempdir().expect("a temporary directory"));
    Workload::W2.create_tables(&database, plan.scale_down);
    let rows = Workload::W2.write(&database, plan.scale_down).count.changes;
    // Else the first tool would set the hint bits for the other.
    database.run("VACUUM (FREEZE, ANALYZE)");
    database.run("CHECKPOINT");
    let mut copy = database.client_program("psql");
    copy.args(["-X", "-c", "COPY wide TO STDOUT"]);

    let (mut ours, mut theirs, output) = (Vec::new(), Vec::new(), scratch.path().join("output"));
    for _ in 0..plan.runs {
        ours.push(take(plan.rowcast, &database, rows));
        theirs.push(measure(&copy, File::create(&output).unwrap(), scratch.path()));
        let lines = BufReader::new(File::open(&output).unwrap()).split(b'\n').count();
        assert_eq!(lines as u64, rows, "the output of COPY is not complete");
        fs::remove_file(&output).unwrap();
    }
    let (ours, theirs, mut report) = (Cost::median(&ours), Cost::median(&theirs), Report::default());
    let result = format!("{ours} / {theirs}, {:.2} times as long", ours.wall_seconds / theirs.wall_seconds);
    report.add("snapshot of W2: Rowcast / COPY TO STDOUT", result, "1.50 times");
    report
}

/// By a new reader, so that making its slot is in the time.
pub fn take(rowcast: &Path, database: &Database, rows: u64) -> Cost {
    let scratch = tempfile::tempdir().expect("a temporary directory");
    let (mut command, output) = (Command::new(rowcast), scratch.path().join("output"));
    command.args(["tail", &database.url(), "--snapshot", "--until-caught-up", "--state"]);
    let cost =
        measure(command.arg(scratch.path().join("state")), File::create(&output).unwrap(), scratch.path());
    assert_eq!(count::json_lines(&output, &["read"], "").changes, rows, "the snapshot is not complete");
    cost
}
