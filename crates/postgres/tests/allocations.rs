//! Counts allocations on the way from the server's socket to JSON lines. None may be made for each row.
//!
//! A binary of its own, as the counter replaces the allocator.

use std::sync::Arc;

use rowcast_capture::{Capture, Finding, Notices, Observer, Settings, StopFlag};
use rowcast_format::{Encoder, Format, Origin};
use rowcast_log::{Log, Options, Scratch, Writer};
use rowcast_model::{Change, FilterLists, TableName};
use rowcast_postgres::PostgresSource;
use rowcast_testkit::Database;

const ROWS: u64 = 100_000;
/// What connecting, blocks of the log and looks at the catalog take is spread over the rows.
const MOST_FOR_A_ROW: f64 = 0.2;
const MOST_FOR_A_TRANSACTION: f64 = 2.0;

const TABLE: &str =
    "CREATE TABLE items (id bigint PRIMARY KEY, price numeric(12,2), ratio float8, at timestamptz,
    day date, is_new boolean, note text, raw bytea, document jsonb, tags int[], code uuid)";
const VALUES: &str =
    r#"i, i / 100.0, i / 7.0, now(), now(), true, 'a "note"', '\xff', '{"a": 1}', '{1,2}', md5('')::uuid"#;

struct Unwatched;

impl Notices for Unwatched {
    fn notice(&self, _: &Finding) {}
}

impl Observer for Unwatched {
    fn capturing(&self, _: &str) {}
    fn snapshot_progress(&self, _: &TableName, _: u64, _: Option<u64>) {}
    fn snapshot_finished(&self, _: &TableName, _: u64) {}
}

/// Those of this thread, which is the one that handles rows.
#[track_caller]
fn assert_few(what: &str, transactions: u64, work: impl FnOnce()) {
    let count = allocation_counter::measure(work).count_total;
    let most = ROWS as f64 * MOST_FOR_A_ROW + transactions as f64 * MOST_FOR_A_TRANSACTION;
    assert!((1..most as u64).contains(&count), "{what}: {count} allocations for {ROWS} rows");
}

fn encode(log: &Log, format: Format) {
    let origin = Origin { name: "shop".into(), engine: "postgresql", database: "shop".into() };
    let (mut encoder, mut reader) = (Encoder::new(format, &origin), log.read(None).unwrap());
    let (mut lines, mut rows) = (Vec::new(), 0);
    while let Some(batch) = reader.next_batch().unwrap() {
        let encoded = batch.for_each(|event| {
            lines.clear();
            encoder.lines(event, false, &mut lines);
            let is_row = matches!(
                event.change,
                Change::Insert { .. } | Change::Update { .. } | Change::Delete { .. } | Change::Read { .. }
            );
            rows += u64::from(is_row && !lines.is_empty());
            Ok(())
        });
        encoded.unwrap();
    }
    assert_eq!(rows, ROWS);
}

/// Captures what `write` does, or with `snapshot` what it leaves, and encodes that in each format.
fn assert_path(url_options: &str, snapshot: bool, transactions: u64, write: &str) {
    let db = Database::dedicated(&[]);
    db.run(TABLE);
    let settings = Settings {
        filter: FilterLists::default(),
        is_durable: true,
        snapshot,
        snapshot_piece_rows: ROWS,
        until_caught_up: true,
        max_log_bytes: u64::MAX,
    };
    let source = PostgresSource::new(&(db.url() + url_options)).unwrap();
    let writer = Writer::open(Arc::new(Scratch::default()), Options::default()).unwrap();
    let mut capture = Capture::new(writer, settings, StopFlag::default(), Arc::new(Unwatched));
    if !snapshot {
        rowcast_capture::run(&source, &mut capture).unwrap();
    }
    db.run(write);

    assert_few("capture", transactions, || rowcast_capture::run(&source, &mut capture).unwrap());
    for format in Format::ALL {
        assert_few(format.name(), 0, || encode(&capture.writer.log(), format));
    }
}

fn insert_all() -> String {
    format!("INSERT INTO items SELECT {VALUES} FROM generate_series(1, {ROWS}) i")
}

#[test]
fn a_backlog_that_is_read_in_a_call() {
    assert_path("", false, 1, &insert_all());
}

#[test]
fn small_transactions_that_are_streamed() {
    let transactions = ROWS / 4;
    let write = format!(
        "DO $$ BEGIN FOR i IN 1 .. {transactions} LOOP
             INSERT INTO items SELECT {VALUES};
             UPDATE items SET note = 'once' WHERE id = i;
             UPDATE items SET note = 'twice' WHERE id = i;
             DELETE FROM items WHERE id = i;
             COMMIT;
         END LOOP; END $$"
    );
    assert_path("?options=-c%20temp_file_limit%3D0", false, transactions, &write);
}

#[test]
fn a_snapshot() {
    assert_path("", true, 0, &insert_all());
}
