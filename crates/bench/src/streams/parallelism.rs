//! Replay with `PARALLELISM` 1 and 2, of rows that take long to encode.

use std::io::BufRead;
use std::time::Instant;

use super::served::Served;
use super::{Plan, Report, median, private_database};
use crate::workload::Workload;

pub fn run(plan: &Plan, report: &mut Report) {
    let database = private_database();
    Workload::W4.create_tables(&database, plan.scale_down);
    let served = Served::start(plan.rowcast, &database.url());
    for (stream, parallelism) in [("one", 1), ("two", 2)] {
        served.call(&format!("CREATE('{stream}')"));
        served.call(&format!("SET_PARAMETER('{stream}', 'PARALLELISM', '{parallelism}')"));
        served.call(&format!("START('{stream}')"));
    }
    let rows = Workload::W4.write(&database, plan.scale_down).count.changes;
    eprintln!("parallelism: measuring");
    database.run("CHECKPOINT");

    for (format, start) in [("native", r#"{"op":"insert""#), ("debezium", r#"{"before":null"#)] {
        // Its wall time, and the cores that the server kept busy.
        let replay = |stream| {
            let (started, cpu_before) = (Instant::now(), served.cpu_seconds());
            let events = served.open(stream, &format!("?until=caught-up&format={format}"), "identity");
            assert_eq!(count_lines(events, start), rows, "{stream} in {format} is not complete");
            let seconds = started.elapsed().as_secs_f64();
            [seconds, (served.cpu_seconds() - cpu_before) / seconds]
        };
        replay("one");
        let rounds = Vec::from_iter((0..plan.runs).map(|_| ["one", "two"].map(replay).concat()));
        let [one, one_cores, two, two_cores] =
            [0, 1, 2, 3].map(|part| median(&Vec::from_iter(rounds.iter().map(|round| round[part]))));
        let result = format!(
            "{one:.2} s on {one_cores:.1} cores / {two:.2} s on {two_cores:.1}, {:.2} times as fast",
            one / two
        );
        report.add(format!("replay of W4 in the {format} format: PARALLELISM 1 / 2"), result, "1.50 times");
    }
}

/// Does not parse, so that the server is what is measured.
pub fn count_lines(mut events: impl BufRead, start: &str) -> u64 {
    let (mut line, mut rows) = (Vec::new(), 0);
    while events.read_until(b'\n', &mut line).unwrap() > 0 {
        rows += u64::from(line.starts_with(start.as_bytes()));
        line.clear();
    }
    rows
}
