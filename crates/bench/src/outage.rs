//! What it costs that a sink's destination is down while the source goes on.

use std::time::{Duration, Instant};

use rowcast_testkit::Database;
use serde_json::json;

use crate::apply::contents;
use crate::streams::served::{Served, retry};
use crate::streams::{Plan, Report};

const ROWS_A_SECOND: u32 = 1000;

pub fn run(plan: &Plan, seconds: u32) -> Report {
    let (source, destination) = (Database::dedicated(&["fsync = on"]), Database::dedicated(&["fsync = on"]));
    source.run("CREATE TABLE events (id bigserial PRIMARY KEY, note text)");
    let (from, to) = (json!(source.url()), json!(destination.url()));
    let served = Served::with_config(
        plan.rowcast,
        &format!("[sources.a]\nurl = {from}\n[sinks.b]\nurl = {to}\nsnapshot = true\n"),
    );
    let mut session = source.session();
    let mut write = || {
        let rows = format!("SELECT md5(i::text) FROM generate_series(1, {ROWS_A_SECOND}) i");
        session.batch_execute(&format!("INSERT INTO events (note) {rows}")).unwrap();
    };
    write();
    retry("the first rows are there", || (contents(&destination) == contents(&source)).then_some(()));

    destination.server.shut_down();
    let (start, before) = (Instant::now(), served.resident_megabytes());
    let (mut most_memory, mut most_wal) = (before, 0.0_f64);
    for second in 1..=seconds {
        write();
        std::thread::sleep(Duration::from_secs(second.into()).saturating_sub(start.elapsed()));
        if second % 10 == 0 {
            let held =
                source.value("SELECT (pg_current_wal_lsn() - restart_lsn)::text FROM pg_replication_slots");
            most_wal = most_wal.max(held.parse::<f64>().unwrap() / 1e6);
            most_memory = most_memory.max(served.resident_megabytes());
        }
    }
    assert_eq!(served.sql("SELECT STATUS FROM V$SINK"), "RETRYING");
    let logged = served.sql("SELECT RETAINED_BYTES FROM V$YSTREAM_SERVER").as_f64().unwrap() / 1e6;

    destination.server.start_again();
    let (start, last) = (Instant::now(), "SELECT max(id)::text FROM events");
    while destination.value(last) != source.value(last) {
        assert_ne!(served.sql("SELECT STATUS FROM V$SINK"), "FAILED");
        std::thread::sleep(Duration::from_millis(200));
    }
    let caught_up = start.elapsed().as_secs_f64();
    assert_eq!(contents(&destination), contents(&source));

    let mut report = Report::default();
    let outage = format!("down for {seconds} s at {ROWS_A_SECOND} rows a second");
    report.add(
        format!("{outage}: memory before, and at most"),
        format!("{before:.1} and {most_memory:.1} MB"),
        "level",
    );
    report.add("WAL that the source keeps for Rowcast, at most", format!("{most_wal:.0} MB"), "level");
    report.add("change log at the end", format!("{logged:.0} MB"), "");
    report.add("from the destination's return until it has all", format!("{caught_up:.1} s"), "");
    report
}
