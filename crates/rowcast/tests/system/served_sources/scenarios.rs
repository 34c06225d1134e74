//! What must hold for every engine.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use super::reader::{Reader, SOURCE, current_scn, serve, wait_for_source};
use crate::support::events::{changes, on_table, pluck, text, with_op};
use crate::support::spelling::counting;
use crate::support::tree::SiteDb;
use crate::support::wait::wait_until;

const SMALL_PIECES: &str = "snapshot_rows = 40";

on_each_engine!(
    current_scn_parts_earlier_commits_from_later_ones,
    snapshots_reach_only_the_streams_that_asked,
    a_snapshot_resumes_after_a_kill,
    ddl_in_the_middle_of_a_snapshot_leaves_every_stream_whole,
    a_snapshot_of_a_table_just_made_reaches_a_stream_just_made,
    a_transaction_past_the_size_threshold_is_spilled,
);

pub trait Engine: Sync {
    fn schema(&self) -> &str;
    fn url(&self) -> String;
    /// A connection that runs SQL.
    fn connect(&self) -> Box<dyn FnMut(&str) + '_>;
    fn rows(&self, table: &str) -> Vec<Value>;
    /// Has updates and deletes of a table with no key captured.
    fn cover_keyless(&self, _table: &str) {}

    fn run(&self, sql: &str) {
        self.connect()(sql);
    }

    fn fill(&self, table: &str, rows: u32) {
        self.run(&format!("INSERT INTO {table} {} SELECT i, 0 FROM s ORDER BY i", counting("i", rows)));
    }

    #[track_caller]
    fn assert_copied(&self, reader: &Reader, tables: &[&str]) {
        tables.iter().for_each(|table| reader.replay.assert_table(self.schema(), table, &self.rows(table)));
    }
}

impl Engine for SiteDb {
    fn schema(&self) -> &str {
        self.schema()
    }

    fn url(&self) -> String {
        self.url()
    }

    fn connect(&self) -> Box<dyn FnMut(&str) + '_> {
        let mut session = self.session();
        Box::new(move |sql| session.run(sql))
    }

    fn rows(&self, table: &str) -> Vec<Value> {
        self.numbers_as_json(table, &["id", "n", "added"])
    }

    fn cover_keyless(&self, table: &str) {
        self.log_whole_rows(table);
    }
}

fn make_tables(engine: &impl Engine, rows: u32) {
    engine
        .run("CREATE TABLE keyed (id int NOT NULL PRIMARY KEY, n int); CREATE TABLE keyless (id int, n int)");
    engine.cover_keyless("keyless");
    ["keyed", "keyless"].iter().for_each(|table| engine.fill(table, rows));
}

/// Runs `work` while an application changes both tables.
fn while_writing(engine: &impl Engine, rows: u32, work: impl FnOnce()) {
    struct Ending<'a>(&'a AtomicBool);
    impl Drop for Ending<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (mut run, mut rng) = (engine.connect(), fastrand::Rng::with_seed(3));
            for fresh in (rows + 1..).take_while(|_| !is_over.load(SeqCst)) {
                let (table, id) = (["keyed", "keyless"][rng.usize(..2)], rng.u32(1..=rows));
                run(&match rng.u8(..4) {
                    0 => format!("INSERT INTO {table} VALUES ({fresh}, 0)"),
                    1 => format!("DELETE FROM {table} WHERE id = {id}"),
                    2 => format!("UPDATE {table} SET id = -{fresh} WHERE id = {id}"),
                    _ => format!("UPDATE {table} SET n = n + 1 WHERE id = {id}"),
                });
                std::thread::sleep(Duration::from_millis(3));
            }
        });
        let _ending = Ending(&is_over);
        work();
    });
}

pub fn snapshotted(events: &[Value]) -> Vec<&str> {
    let mut tables = Vec::from_iter(with_op(events, "snapshot_begin").into_iter().map(|e| text(e, "table")));
    tables.sort_unstable();
    tables
}

fn current_scn_parts_earlier_commits_from_later_ones(engine: &impl Engine) {
    current_scn_parts_commits(engine, "");
}

/// `prelude` goes before each write.
pub fn current_scn_parts_commits(engine: &impl Engine, prelude: &str) {
    engine.run("CREATE TABLE t (id int PRIMARY KEY)");
    let served = serve(&engine.url(), "");
    let (mut reader, mut run) = (Reader::start(&served, "s"), engine.connect());
    let mut marks = vec![current_scn(&served)];
    for id in 0..20 {
        run(&format!("{prelude} INSERT INTO t VALUES ({id})"));
        marks.push(current_scn(&served));
    }
    let events = reader.catch_up();
    let commits = with_op(&events, "commit");
    assert_eq!(commits.len(), 20);
    for (commit, around) in commits.iter().zip(marks.windows(2)) {
        assert!(
            (around[0] + 1..=around[1]).contains(&commit["scn"].as_u64().unwrap()),
            "{commit} {around:?}"
        );
    }
    // The database is idle, and yet the log gets that far.
    let now = current_scn(&served);
    served.sql(&format!("EXEC DBMS_YSTREAM_ADM.CREATE('idle', NULL, {now})"));
    reader.call("TEST", &now.to_string());
}

pub fn snapshots_reach_only_the_streams_that_asked(engine: &impl Engine) {
    make_tables(engine, 1200);
    let served = serve(&engine.url(), SMALL_PIECES);
    let [mut first, mut second, bystander, mut narrow] =
        ["first", "second", "bystander", "narrow"].map(|name| Reader::start(&served, name));
    narrow.call("ADD_TABLES", "'keyed', NULL");
    while_writing(engine, 1200, || {
        [&first, &second, &narrow].iter().for_each(|reader| reader.call("SNAPSHOT", ""));
        assert_eq!(snapshotted(&first.catch_up()), ["keyed", "keyless"]);
        assert_eq!(snapshotted(&second.catch_up()), ["keyed", "keyless"]);
        assert_eq!(snapshotted(&narrow.catch_up()), ["keyed"]);

        narrow.call("ADD_TABLES", "'keyless', NULL");
        narrow.call("SNAPSHOT", "'keyless'");
        assert_eq!(snapshotted(&narrow.catch_up()), ["keyless"]);
    });
    for reader in [&mut first, &mut second, &mut narrow] {
        assert!(snapshotted(&reader.catch_up()).is_empty());
        engine.assert_copied(reader, &["keyed", "keyless"]);
    }
    let events = bystander.peek();
    assert!(!changes(&events).is_empty());
    assert!(["snapshot_begin", "read", "snapshot_end"].iter().all(|op| with_op(&events, op).is_empty()));
}

pub fn a_snapshot_resumes_after_a_kill(engine: &impl Engine) {
    make_tables(engine, 2000);
    let served = serve(&engine.url(), "snapshot_rows = 10");
    let mut reader = Reader::start(&served, "s");
    while_writing(engine, 2000, || {
        reader.call("SNAPSHOT", "");
        served.open("s", "").filter(|event| event["op"] == "read").nth(30).unwrap();
        served.kill();
        served.restart();
        wait_for_source(&served, SOURCE);
        let events = reader.catch_up();
        assert_eq!(snapshotted(&events), ["keyed", "keyless"]);
    });
    reader.catch_up();
    engine.assert_copied(&reader, &["keyed", "keyless"]);
}

/// The snapshot that DDL calls for is for all streams, and must not be mixed with one stream's own.
pub fn ddl_in_the_middle_of_a_snapshot_leaves_every_stream_whole(engine: &impl Engine) {
    make_tables(engine, 2000);
    let served = serve(&engine.url(), "snapshot_rows = 10");
    let [mut asking, mut other, leaving] =
        ["asking", "other", "leaving"].map(|name| Reader::start(&served, name));
    [&asking, &leaving].iter().for_each(|reader| reader.call("SNAPSHOT", ""));
    served.open("asking", "").filter(|event| event["op"] == "read").nth(30).unwrap();
    engine.run("ALTER TABLE keyed ADD COLUMN added int DEFAULT 7; DROP TABLE keyless");
    leaving.call("STOP", "");
    leaving.call("DROP", "");
    asking.wait_until_free();
    for reader in [&mut asking, &mut other] {
        let events = reader.catch_up();
        // Whatever was begun before, each snapshot that ends has had every row once.
        let of_keyed = events.iter().filter(|event| event["table"] == "keyed");
        let mut rows = 0;
        for event in of_keyed {
            match text(event, "op") {
                "snapshot_begin" => rows = 0,
                "read" => rows += 1,
                "snapshot_end" => assert_eq!(rows, 2000),
                _ => {}
            }
        }
        engine.assert_copied(reader, &["keyed"]);
    }
}

pub fn a_snapshot_of_a_table_just_made_reaches_a_stream_just_made(engine: &impl Engine) {
    let served = serve(&engine.url(), "");
    for round in 0..5 {
        let table = format!("t{round}");
        engine.run(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, n int); INSERT INTO {table} VALUES (1, 2)"
        ));
        let mut reader = Reader::start(&served, &table);
        reader.call("SNAPSHOT", &format!("'{table}'"));
        assert!(!on_table(&reader.catch_up(), "read", &table).is_empty());
        engine.assert_copied(&reader, &[&table]);
    }
}

/// The old values that an update and a delete of a row of `table` carry.
pub fn old_values(engine: &impl Engine, reader: &mut Reader, table: &str) -> Value {
    reader.catch_up();
    engine.run(&format!("INSERT INTO {table} VALUES (1, 10)"));
    engine.run(&format!("UPDATE {table} SET n = 11 WHERE id = 1"));
    engine.run(&format!("DELETE FROM {table} WHERE id = 1"));
    let events = reader.catch_up();
    pluck(&[on_table(&events, "update", table), on_table(&events, "delete", table)].concat(), "before")
}

pub fn key_only() -> Value {
    json!([null, {"id": 1}])
}

pub fn whole_rows() -> Value {
    json!([{"id": 1, "n": 10}, {"id": 1, "n": 11}])
}

pub fn supplemental_logging_decides_the_old_values(engine: &impl Engine) {
    let create = |table| engine.run(&format!("CREATE TABLE {table} (id int PRIMARY KEY, n int)"));
    ["a", "b"].into_iter().for_each(create);
    let served = serve(&engine.url(), "");
    let mut reader = Reader::start(&served, "s");
    let mut old = |table| old_values(engine, &mut reader, table);
    served.sql("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA");
    served.sql("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (PRIMARY KEY) COLUMNS");
    assert_eq!(old("a"), key_only());

    served.sql("ALTER TABLE A ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS");
    assert_eq!([old("a"), old("b")], [whole_rows(), key_only()]);

    served.sql("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS");
    assert_eq!(old("b"), whole_rows());
    served.kill();
    served.restart();
    wait_for_source(&served, SOURCE);
    create("later");
    wait_until("the new table logs all columns", || old("later") == whole_rows());

    served.sql("ALTER DATABASE DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS");
    assert_eq!([old("a"), old("b"), old("later")], [whole_rows(), key_only(), key_only()]);
    served.sql("ALTER TABLE a DROP SUPPLEMENTAL LOG DATA (ALL) COLUMNS");
    assert_eq!(old("a"), key_only());

    let error = served.sql_error("ALTER TABLE missing ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS");
    assert!(error.starts_with("42704") && error.contains("missing"), "{error}");
}

pub fn a_transaction_past_the_size_threshold_is_spilled(engine: &impl Engine) {
    engine.run("CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (id int PRIMARY KEY, n int)");
    let served = serve(&engine.url(), "");
    let mut reader = Reader::start(&served, "s");
    engine.fill("a", 5000);
    reader.catch_up();
    assert_eq!(reader.shown("V$YSTREAM_STAT", "SPILLED_TXNS"), 0);

    reader.set("TXN_LCR_SPILL_THRESHOLD", "32K");
    engine.fill("b", 5000);
    reader.catch_up();
    assert_eq!(reader.shown("V$YSTREAM_STAT", "SPILLED_TXNS"), 1);
    assert!(reader.shown("V$YSTREAM_STAT", "SPILLED_BYTES").as_u64() >= Some(32 << 10));
    engine.assert_copied(&reader, &["a", "b"]);
}
