//! Snapshots in pieces, under writes, and interrupted.

use std::path::Path;

use super::harness::{App, Consumer, JOURNAL_MODES, numbers, snapshotted};
use super::writers::Writers;
use crate::support::events::{text, with_op};
use crate::support::replay::Replay;
use crate::support::wait::wait_until;

#[test]
fn pieces_of_one_row_cover_any_key_once() {
    let values =
        "(VALUES (-1), (2), (2.5), (''), ('a'), ('B'), ('c '), (CAST(x'fe' AS TEXT)), (x''), (x'01'))";
    let app = App::new("");
    for (number, key) in ["a, b", "b DESC, a", "a COLLATE NOCASE, b COLLATE RTRIM DESC"].iter().enumerate() {
        for (table, suffix) in [(format!("r{number}"), ""), (format!("w{number}"), "WITHOUT ROWID")] {
            app.run(&format!(
                "CREATE TABLE {table}(a, b, PRIMARY KEY ({key})) {suffix};
                 INSERT INTO {table} SELECT * FROM {values}, {values}"
            ));
        }
    }
    app.run("CREATE TABLE ends(v); INSERT INTO ends(rowid, v) VALUES (-9223372036854775808, 1), (9223372036854775807, 2)");
    let output =
        app.tail().args(["--snapshot", "--until-caught-up", "--snapshot-rows", "1"]).run().succeeded();
    let row =
        |event: &serde_json::Value| ["table", "after", "value_types"].map(|field| event[field].to_string());
    let reads = with_op(&output.events, "read");
    let distinct: std::collections::HashSet<_> = reads.iter().copied().map(row).collect();
    assert_eq!((reads.len(), distinct.len()), (602, 602));
}

#[test]
fn a_snapshot_is_taken_once_for_a_state() {
    let app =
        App::new("CREATE TABLE t(id INTEGER PRIMARY KEY); CREATE TABLE empty(a); INSERT INTO t VALUES (1)");
    let mut consumer = Consumer::new(&app, Replay::strict());
    assert_eq!(snapshotted(&consumer.catch_up_with(&["--snapshot"])), ["empty", "t"]);
    assert!(snapshotted(&consumer.catch_up_with(&["--snapshot"])).is_empty());
    app.assert_rebuilt_by(&consumer.replay);
}

#[test]
fn a_killed_snapshot_resumes_where_it_was() {
    let app = App::new(&format!(
        "CREATE TABLE t(id INTEGER PRIMARY KEY, v); {} INSERT INTO t SELECT i, 0 FROM n",
        numbers(50_000)
    ));
    let mut consumer = Consumer::new(&app, Replay::strict());
    let mut running = consumer.tail().args(["--snapshot", "--snapshot-rows", "1"]).start();
    running.wait_for_op(20, "read", "t");
    let first = running.kill();
    assert!(with_op(&first.events, "snapshot_end").is_empty());
    consumer.replay.feed(&first);

    app.run("UPDATE t SET v = 1 WHERE id IN (1, 49999); UPDATE t SET id = 0 WHERE id = 50000; DELETE FROM t WHERE id = 2");
    let second = consumer.catch_up();
    let begins = [&first, &second].into_iter().flat_map(|output| with_op(&output.events, "snapshot_begin"));
    let positions: std::collections::HashSet<_> = begins.map(|event| text(event, "position")).collect();
    assert_eq!(positions.len(), 1);
}

#[test]
fn snapshots_finish_under_constant_writes_and_double_no_row() {
    for mode in JOURNAL_MODES {
        let app =
            App::in_mode(mode, "CREATE TABLE keyed(id INTEGER PRIMARY KEY, v); CREATE TABLE keyless(id, v)");
        for table in ["keyed", "keyless"] {
            app.run(&format!("{} INSERT INTO {table} SELECT i, 0 FROM n", numbers(20_000)));
        }
        let writers = Writers::start(&app, 1, 7, |connection, rng| {
            let (table, row) = (["keyed", "keyless"][rng.usize(..2)], rng.u32(..20_000));
            let write = match rng.u8(..4) {
                0 => format!("DELETE FROM {table} WHERE rowid = {row}"),
                1 => format!("REPLACE INTO {table}(rowid, v) VALUES ({row}, 0)"),
                2 => {
                    format!("UPDATE OR REPLACE {table} SET rowid = {} WHERE rowid = {row}", rng.u32(..20_000))
                }
                _ => format!("UPDATE {table} SET v = v + 1 WHERE rowid = {row}"),
            };
            connection.execute_batch(&write).unwrap();
        });
        let mut consumer = Consumer::new(&app, Replay::awaiting_snapshots());
        let output = consumer.catch_up_with(&["--snapshot", "--snapshot-rows", "500"]);
        writers.stop();
        assert_eq!(snapshotted(&output), ["keyed", "keyless"]);
        consumer.follow();
    }
}

#[test]
fn a_vacuum_in_the_middle_of_a_keyless_snapshot_loses_no_row() {
    let app = App::new(&format!("CREATE TABLE t(v); {} INSERT INTO t SELECT i FROM n", numbers(5000)));
    let writers = Writers::start(&app, 1, 8, |connection, _| {
        connection
            .execute_batch("DELETE FROM t WHERE rowid = (SELECT min(rowid) FROM t) AND v < 2000; VACUUM")
            .unwrap();
    });
    let mut consumer = Consumer::new(&app, Replay::awaiting_snapshots());
    consumer.catch_up_with(&["--snapshot", "--snapshot-rows", "10"]);
    writers.stop();
    consumer.follow();
}

fn holds_spill_file(directory: &Path) -> bool {
    let mut paths = std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.any(|path| path.extension().is_some_and(|suffix| suffix == "spill") || holds_spill_file(&path))
}

#[test]
fn a_stop_while_a_keyless_table_is_delivered_loses_no_change() {
    let app = App::new(&format!(
        "CREATE TABLE keyless(v); CREATE TABLE written(id INTEGER PRIMARY KEY);
         {} INSERT INTO keyless SELECT i FROM n",
        numbers(1_500_000)
    ));
    let writers = Writers::start(&app, 1, 9, |connection, _| {
        connection.execute_batch("INSERT INTO written DEFAULT VALUES").unwrap();
    });
    let mut consumer = Consumer::new(&app, Replay::awaiting_snapshots());
    let running = consumer.tail().args(["--snapshot", "--pool-size", "1M"]).start();
    // Only the piece with the whole table is large enough to spill.
    wait_until("the table is being delivered", || holds_spill_file(consumer.state.path()));
    consumer.replay.feed(&running.stop().succeeded());
    writers.stop();
    consumer.catch_up_with(&["--tables", "written"]);
    consumer.replay.assert_table("main", "written", &app.rows("written"));
}
