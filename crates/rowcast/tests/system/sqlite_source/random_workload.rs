//! Replaying the events of a random concurrent workload rebuilds each table exactly.
//!
//! Each test prints its seed; `ROWCAST_SEED` sets it.

use std::collections::HashSet;

use fastrand::Rng;
use rusqlite::{Connection, ErrorCode};

use super::harness::{App, Consumer, JOURNAL_MODES};
use super::writers::Writers;
use crate::support::events::{changes, on_table, text};
use crate::support::process::Output;
use crate::support::replay::Replay;

/// Each table has the columns `k`, `u` and `v`. Only `shifting` is ever migrated.
const SCHEMA: &str = "
    CREATE TABLE by_rowid(k INTEGER PRIMARY KEY, u UNIQUE, v);
    CREATE TABLE by_text(v, u, k TEXT COLLATE NOCASE NOT NULL PRIMARY KEY);
    CREATE UNIQUE INDEX odd_halves ON by_text(u / 2) WHERE u % 3 > 0;
    CREATE TABLE by_pair(k INT, part DEFAULT 'p', u UNIQUE, v, PRIMARY KEY (part, k DESC)) WITHOUT ROWID;
    CREATE TABLE keyless(k, u, v);
    CREATE TABLE keyless_unique(k, u UNIQUE, v);
    CREATE TABLE shifting(k INTEGER PRIMARY KEY, u UNIQUE, v)";
const TABLES: [&str; 6] = ["by_rowid", "by_text", "by_pair", "keyless", "keyless_unique", "shifting"];
/// A snapshot would hide a missed change, so these must never need a second one.
const STEADY_TABLES: [&str; 4] = ["by_rowid", "by_text", "by_pair", "keyless"];
const KEYS: u32 = 150;

fn seed() -> u64 {
    let seed = std::env::var("ROWCAST_SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("ROWCAST_SEED={seed}");
    seed
}

fn value(rng: &mut Rng) -> String {
    match rng.u8(..20) {
        0 => format!("CAST(printf('%.*c', {}, 'x') AS BLOB)", rng.u32(..20_000)),
        1..4 => "NULL".into(),
        4..8 => format!("x'{:08x}'", rng.u32(..)),
        8..12 => format!("{} / 7.0", rng.i32(..)),
        12..16 => format!("'é{}'", rng.u8(..3)),
        _ => rng.i64(..).to_string(),
    }
}

fn statement(rng: &mut Rng) -> String {
    let table = TABLES[rng.usize(..TABLES.len())];
    let mut key = || match table {
        "by_text" => format!("'{}{}'", if rng.bool() { 'k' } else { 'K' }, rng.u32(..KEYS)),
        _ => rng.u32(..KEYS).to_string(),
    };
    let (k, other) = (key(), key());
    let (u, v) = (rng.u32(..2 * KEYS), value(rng));
    let or = ["OR REPLACE", "OR REPLACE", "OR IGNORE", "OR FAIL", ""][rng.usize(..5)];
    match rng.u16(..1000) {
        0 => format!("DELETE FROM {table}"),
        1..350 => format!("INSERT {or} INTO {table}(k, u, v) VALUES ({k}, {u}, {v}), ({other}, NULL, 0)"),
        350..450 => {
            format!("INSERT INTO {table}(k, u, v) VALUES ({k}, {u}, 1) ON CONFLICT DO UPDATE SET v = {v}")
        }
        450..600 => format!("UPDATE {table} SET v = {v} WHERE k = {k}"),
        600..720 => format!("UPDATE {or} {table} SET k = {other} WHERE k = {k}"),
        720..800 => format!("UPDATE {or} {table} SET u = {u} WHERE k = {k}"),
        800..850 => format!("UPDATE {or} {table} SET u = u + 1 WHERE u BETWEEN {u} AND {u} + 9"),
        _ => format!("DELETE FROM {table} WHERE k = {k}"),
    }
}

fn migration(connection: &Connection, rng: &mut Rng) -> String {
    let extra = "SELECT min(name) FROM pragma_table_info('shifting') WHERE name GLOB 'x*'";
    let extra: Option<String> = connection.query_row(extra, [], |row| row.get(0)).unwrap();
    let fresh = format!("x{}", rng.u64(..));
    match (rng.u8(..6), extra) {
        (0, _) => "CREATE TABLE rebuilt(k INTEGER PRIMARY KEY, u UNIQUE, v); INSERT INTO rebuilt SELECT k, u, k FROM shifting;
                   DROP TABLE shifting; ALTER TABLE rebuilt RENAME TO shifting"
            .into(),
        (1, _) => format!("ALTER TABLE shifting ADD {fresh} DEFAULT 5"),
        (2, Some(extra)) => format!("ALTER TABLE shifting DROP {extra}"),
        (3, Some(extra)) => format!("ALTER TABLE shifting RENAME {extra} TO {fresh}"),
        (4, Some(extra)) => format!("UPDATE shifting SET {extra} = k"),
        _ => format!("ALTER TABLE shifting ADD {fresh}"),
    }
}

fn transaction(connection: &Connection, rng: &mut Rng) {
    let run = |sql: &str| match connection.execute_batch(sql) {
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::ConstraintViolation) => {
            panic!("{sql}: {error}")
        }
        _ => {}
    };
    if rng.u16(..500) == 0 {
        return run("VACUUM");
    }
    run(&format!("PRAGMA recursive_triggers = {}; BEGIN IMMEDIATE; SAVEPOINT s", rng.u8(..4) == 0));
    for _ in 0..rng.usize(1..8) {
        match rng.u16(..400) {
            0 => run(&migration(connection, rng)),
            1..20 => run("SAVEPOINT s"),
            20..40 => run("ROLLBACK TO s"),
            _ => run(&statement(rng)),
        }
    }
    run(if rng.u8(..10) == 0 { "ROLLBACK" } else { "COMMIT" });
}

#[track_caller]
fn assert_one_snapshot_each(outputs: &[Output]) {
    for table in STEADY_TABLES {
        let begins = outputs.iter().flat_map(|output| on_table(&output.events, "snapshot_begin", table));
        let positions: HashSet<_> = begins.map(|event| text(event, "position")).collect();
        assert_eq!(positions.len(), 1, "snapshots of {table}");
    }
    assert!(outputs.iter().map(|output| changes(&output.events).len()).sum::<usize>() > 500);
}

#[test]
fn a_snapshot_in_the_middle_of_the_workload_rebuilds_every_table() {
    for mode in JOURNAL_MODES {
        let app = App::in_mode(mode, SCHEMA);
        let writers = Writers::start(&app, 2, seed(), transaction);
        let mut early = Consumer::new(&app, Replay::awaiting_snapshots());
        let early_run = early.tail().args(["--snapshot"]).capturing();
        writers.wait_for_rounds(500);
        let mut late = Consumer::new(&app, Replay::awaiting_snapshots());
        let late_run = late.tail().args(["--snapshot", "--snapshot-rows", "7"]).capturing();
        writers.wait_for_rounds(1500);
        writers.stop();
        for (consumer, running) in [(&mut early, early_run), (&mut late, late_run)] {
            let output = running.stop().succeeded();
            consumer.replay.feed(&output);
            assert_one_snapshot_each(&[output, consumer.catch_up()]);
        }
    }
}

#[test]
fn killing_rowcast_at_random_loses_and_doubles_nothing() {
    for mode in JOURNAL_MODES {
        let (app, seed) = (App::in_mode(mode, SCHEMA), seed());
        let (writers, mut rng) = (Writers::start(&app, 2, seed, transaction), Rng::with_seed(seed));
        writers.wait_for_rounds(300);
        let mut consumer = Consumer::new(&app, Replay::awaiting_snapshots());
        let mut outputs = Vec::new();
        for _ in 0..15 {
            let launch = consumer.tail().args(["--snapshot", "--snapshot-rows", "7"]);
            let running = if rng.u8(..4) == 0 { launch.start() } else { launch.capturing() };
            writers.wait_for_rounds(rng.usize(..250));
            let output = running.kill();
            assert_eq!(output.code, -9, "{}", output.summary());
            consumer.replay.feed(&output);
            outputs.push(output);
        }
        writers.stop();
        outputs.push(consumer.catch_up());
        assert_one_snapshot_each(&outputs);
    }
}
