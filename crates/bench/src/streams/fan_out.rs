//! What the source pays for 32 streams. Two servers, one with a single stream, read the same live W1.

use std::io::BufRead;

use rowcast_testkit::Database;

use super::served::{Served, cpu_seconds_of};
use super::{Plan, Report, median, private_database};
use crate::workload::Workload;

const STREAMS: [usize; 2] = [1, 32];

pub fn run(plan: &Plan, report: &mut Report) {
    let database = private_database();
    Workload::W1.create_tables(&database, plan.scale_down);
    database.run("CREATE TABLE finished (id serial PRIMARY KEY)");
    let servers = STREAMS.map(|streams| {
        Served::start(plan.rowcast, &format!("{}?application_name=streams{streams}", database.url()))
    });
    let mut readers = Vec::new();
    for (served, streams) in servers.iter().zip(STREAMS) {
        for stream in (0..streams).map(|number| format!("live{number}")) {
            served.call(&format!("CREATE('{stream}')"));
            served.call(&format!("START('{stream}')"));
            readers.push(served.open(&stream, "", "identity"));
        }
    }

    let mut rounds = Vec::new();
    for _ in 0..plan.runs {
        let before = STREAMS.map(|streams| source_cpu_seconds(&database, streams));
        std::thread::scope(|scope| {
            let reading =
                Vec::from_iter(readers.iter_mut().map(|events| scope.spawn(|| count_changes(events))));
            let expected = Workload::W1.write(&database, plan.scale_down).count.changes;
            database.run("INSERT INTO finished DEFAULT VALUES");
            for reader in reading {
                assert_eq!(reader.join().unwrap(), expected, "a stream is not complete");
            }
        });
        rounds.push([0, 1].map(|server| source_cpu_seconds(&database, STREAMS[server]) - before[server]));
    }
    let [one, many] = [0, 1].map(|server| median(&Vec::from_iter(rounds.iter().map(|round| round[server]))));
    let result = format!("{one:.2} / {many:.2} s, {:.2} times as much", many / one);
    report.add("the source's CPU for W1 live: 1 / 32 streams", result, "the same");
}

/// Of all the processes that serve that server, which it keeps for as long as it runs.
fn source_cpu_seconds(database: &Database, streams: usize) -> f64 {
    let pids = database
        .column(&format!("SELECT pid FROM pg_stat_activity WHERE application_name = 'streams{streams}'"));
    assert!(pids.len() >= 2, "the server has no connections to its source");
    pids.iter().map(|pid| cpu_seconds_of(pid.parse().unwrap())).sum()
}

/// Up to the next row of `finished`.
fn count_changes(events: &mut impl BufRead) -> u64 {
    let (mut line, mut changes) = (String::new(), 0);
    loop {
        line.clear();
        assert!(events.read_line(&mut line).unwrap() > 0, "the stream has ended");
        let is_insert = line.starts_with(r#"{"op":"insert""#);
        if is_insert && line.contains(r#""table":"finished""#) {
            return changes;
        }
        changes += u64::from(is_insert || line.starts_with(r#"{"op":"update""#));
    }
}
