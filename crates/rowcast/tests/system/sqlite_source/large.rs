//! Memory stays bounded, and a large value arrives whole.

use std::fs::File;
use std::io::{BufRead, BufReader};

use super::harness::{App, Consumer, numbers};
use crate::support::wait::wait_until;

#[test]
fn a_value_of_200_mb_arrives_whole() {
    const BYTES: usize = 200_000_000;
    let app = App::new("CREATE TABLE t(id INTEGER PRIMARY KEY, v TEXT)");
    let consumer = Consumer::started(&app);
    let value = "0123456789".repeat(BYTES / 10);
    app.connection.execute("INSERT INTO t VALUES (1, ?1)", [&value]).unwrap();
    let path = app.dir.path().join("events");
    for launch in [consumer.tail(), app.tail().args(["--snapshot"])] {
        launch.args(["--until-caught-up"]).stdout(File::create(&path).unwrap()).run().succeeded();
        let events = std::fs::read_to_string(&path).unwrap();
        let (_, found) = events.split_once("\"v\":\"").unwrap();
        assert!(found.strip_prefix(&value).is_some_and(|rest| rest.starts_with("\"}")));
    }
}

#[test]
fn a_large_transaction_full_of_replaced_rows_takes_little_memory() {
    const ROWS: usize = 200_000;
    let app = App::in_mode("delete", "CREATE TABLE t(id INTEGER PRIMARY KEY, u UNIQUE, v)");
    app.run(&format!("{} INSERT INTO t SELECT i, i, '' FROM n", numbers(ROWS)));
    let consumer = Consumer::new(&app, Default::default());
    let path = app.dir.path().join("events");
    let running =
        consumer.tail().args(["--pool-size", "1M"]).stdout(File::create(&path).unwrap()).capturing();
    app.run(&format!("{} REPLACE INTO t SELECT -i, i, printf('%.400c', 'x') FROM n", numbers(ROWS)));
    wait_until("the journal is purged", || app.number("SELECT max(id) - min(id) FROM rowcast_journal") == 0);
    let peak = running.peak_memory_bytes();
    running.stop().succeeded();
    let rest = File::options().append(true).open(&path).unwrap();
    consumer.tail().args(["--until-caught-up"]).stdout(rest).run().succeeded();

    let lines = || BufReader::new(File::open(&path).unwrap()).lines().map(Result::unwrap);
    let count = |op: &str| lines().filter(|line| line.contains(op)).count();
    assert_eq!((count("\"op\":\"delete\""), count("\"op\":\"insert\"")), (ROWS, ROWS));
    assert!(peak < 64 << 20, "{peak} bytes");
}
