//! Chinook comes out value for value, loaded while `tail` runs and again by snapshot.

use std::path::PathBuf;

use super::harness::{App, Consumer, snapshotted};
use crate::support::events::with_op;
use crate::support::replay::Replay;

const CHINOOK_ROWS: usize = 15_607;

#[test]
#[ignore = "needs ROWCAST_SAMPLES"]
fn the_chinook_sample_comes_out_whole() {
    let samples = PathBuf::from(std::env::var_os("ROWCAST_SAMPLES").expect("ROWCAST_SAMPLES is set"));
    let script = std::fs::read_to_string(samples.join("chinook/sqlite.sql")).unwrap();
    let (schema, rows) = script.split_at(script.find("INSERT INTO").unwrap());

    // With its tables covered first, every row is a change.
    let app = App::new(schema);
    let mut consumer = Consumer::started(&app);
    let mut running = consumer.tail().capturing();
    app.run_in_shell(rows);
    running.wait_for_events("every row", CHINOOK_ROWS, |event| event["op"] == "insert");
    let live = running.stop().succeeded();
    assert!(snapshotted(&live).is_empty());
    consumer.replay.feed(&live);
    consumer.follow();

    let snapshot = app.snapshot();
    assert_eq!(with_op(&snapshot.events, "read").len(), CHINOOK_ROWS);
    app.assert_rebuilt_by(Replay::strict().feed(&snapshot));

    // Run whole, the script makes its tables under the capture.
    let app = App::new("");
    let mut consumer = Consumer::started(&app);
    let running = consumer.tail().capturing();
    app.run_in_shell(&script);
    consumer.replay.feed(&running.stop().succeeded());
    consumer.catch_up();
}
