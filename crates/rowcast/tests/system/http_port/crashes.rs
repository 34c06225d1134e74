//! Readers and the server are killed at random while the source is written to. What each reader has
//! acknowledged, joined, must equal one uninterrupted read, and that must rebuild the table.
//!
//! The seed fixes the statements and the faults, but not how they interleave; `ROWCAST_SEED` sets it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{scope, sleep};
use std::time::Duration;

use fastrand::Rng;
use rowcast_testkit::Database;
use serde_json::{Value, json};

use super::consumer::{Consumer, is_unique};
use super::harness::{open_sqlite, start_stream};
use crate::support::events::brief;
use crate::support::process::Output;
use crate::support::replay::Replay;
use crate::support::server::Served;

const SCHEMA: &str =
    "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT); CREATE TABLE unread (id BIGINT PRIMARY KEY)";
const SERVER_KILLS: usize = 8;
const WRITERS: i64 = 2;

type Session = Box<dyn FnMut(&str)>;

#[test]
fn on_postgresql_acknowledged_events_equal_one_uninterrupted_read() {
    let db = Database::shared();
    let connect = || -> Session {
        let mut session = db.session();
        Box::new(move |sql| session.batch_execute(sql).unwrap())
    };
    let rows = || db.column("SELECT row_to_json(t)::text FROM t");
    assert_nothing_is_lost_or_doubled(&db.url(), &connect).assert_table("public", "t", &parsed(&rows()));
}

#[test]
fn on_sqlite_acknowledged_events_equal_one_uninterrupted_read() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("shop.db");
    let connect = || -> Session {
        let session = open_sqlite(&path);
        Box::new(move |sql| session.execute_batch(&sql.replace("BEGIN", "BEGIN IMMEDIATE")).unwrap())
    };
    let replay = assert_nothing_is_lost_or_doubled(path.to_str().unwrap(), &connect);
    let query = "SELECT json_group_array(json_object('id', id, 'n', n)) FROM t";
    let rows: String = open_sqlite(&path).query_row(query, [], |row| row.get(0)).unwrap();
    replay.assert_table("main", "t", &serde_json::from_str::<Vec<Value>>(&rows).unwrap());
}

fn parsed(lines: &[String]) -> Vec<Value> {
    lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn assert_nothing_is_lost_or_doubled(url: &str, connect: &(dyn Fn() -> Session + Sync)) -> Replay {
    let seed = std::env::var("ROWCAST_SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("ROWCAST_SEED={seed}");
    let mut rng = Rng::with_seed(seed);
    connect()(SCHEMA);
    // So small that the large transactions spill.
    let served =
        Served::with_config(format!("stream_pool_size = \"1M\"\n[sources.shop]\nurl = {}", json!(url)));
    let consumers = [(true, true), (true, false), (false, true), (false, false)]
        .map(|(uses_curl, keeps_position)| Consumer { served: &served, uses_curl, keeps_position });
    for stream in consumers.iter().map(Consumer::stream).chain(["whole".into()]) {
        start_stream(&served, &stream, "t");
    }

    let (is_writing, is_running) = (&AtomicBool::new(true), &AtomicBool::new(true));
    let acknowledged = scope(|scope| {
        let (stop_writers, stop_readers) = (ClearOnDrop(is_writing), ClearOnDrop(is_running));
        let readers = consumers.map(|consumer| {
            let rng = rng.fork();
            scope.spawn(move || (consumer.stream(), consumer.run(rng, is_running)))
        });
        let writers = Vec::from_iter((1..=WRITERS).map(|writer| {
            let rng = rng.fork();
            scope.spawn(move || write(connect(), writer << 32, rng, is_writing))
        }));
        for _ in 0..SERVER_KILLS {
            sleep(Duration::from_millis(rng.u64(20..1200)));
            served.kill();
            served.restart();
        }
        drop(stop_writers);
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        drop(stop_readers);
        // Wakes the readers that wait for a change.
        connect()("INSERT INTO t VALUES (0, 0)");
        readers.map(|reader| reader.join().unwrap())
    });

    let mut uninterrupted = served.open("whole", "until=caught-up");
    let mut lines = Vec::from_iter(std::iter::from_fn(|| uninterrupted.next_line()));
    assert!(lines.pop().unwrap().contains("caught-up"));
    let mut whole = Output::default();
    (whole.events, whole.lines) = (parsed(&lines), lines);
    let changes = whole.events.iter().zip(&whole.lines).filter(|(event, _)| is_unique(event));
    let expected: Vec<_> = changes.map(|(_, line)| line).collect();
    println!("{} events", expected.len());
    for (stream, found) in &acknowledged {
        let same = found.iter().zip(&expected).take_while(|(found, expected)| found == *expected).count();
        let (got, due) = (found.get(same).map(brief), expected.get(same).map(brief));
        assert!(got.is_none() && due.is_none(), "{stream}, event {same}: got {got:?}, not {due:?}");
    }
    let mut replay = Replay::strict();
    replay.feed(&whole).assert_complete();
    replay
}

/// Ends the other threads also when this one fails.
struct ClearOnDrop<'a>(&'a AtomicBool);

impl Drop for ClearOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
    }
}

/// Each writer has ids of its own, so that writers never deadlock.
fn write(mut run: Session, first_id: i64, mut rng: Rng, is_writing: &AtomicBool) {
    let mut next_id = first_id;
    while is_writing.load(SeqCst) {
        let count =
            if next_id == first_id || rng.u8(..80) == 0 { rng.i64(2000..12_000) } else { rng.i64(1..5) };
        let old = rng.i64(first_id..=next_id);
        let insert = format!(
            "WITH RECURSIVE ids(id) AS (
                 SELECT CAST({next_id} AS BIGINT) UNION ALL SELECT id + 1 FROM ids WHERE id + 1 < {next_id} + {count}
             ) INSERT INTO t SELECT id, 0 FROM ids"
        );
        let unread = format!("INSERT INTO unread VALUES ({next_id})");
        let statements = match rng.u8(..6) {
            0 => unread,
            1 => format!("{unread}; {insert}"),
            2 => format!("{insert}; DELETE FROM t WHERE id BETWEEN {old} AND {old} + 3"),
            _ => format!("{insert}; UPDATE t SET n = n + 1 WHERE id BETWEEN {old} AND {old} + 5"),
        };
        run(&format!("BEGIN; {statements}; {}", if rng.u8(..10) == 0 { "ROLLBACK" } else { "COMMIT" }));
        next_id += count;
        sleep(Duration::from_millis(rng.u64(..40)));
    }
}
