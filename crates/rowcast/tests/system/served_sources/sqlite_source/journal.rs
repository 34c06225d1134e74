//! How long the journal is kept, and what becomes of the source if it is lost.

use super::SharedApp;
use crate::served_sources::reader::{Reader, SOURCE, serve, source_state, wait_for_source};
use crate::served_sources::scenarios::{Engine, snapshotted};
use crate::support::wait::wait_until;

const TABLES: &str = "CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (id int PRIMARY KEY, n int)";

#[test]
fn by_default_the_journal_waits_for_no_stream() {
    let db = SharedApp::new(TABLES);
    let served = serve(&db.url(), "");
    let mut reader = Reader::start(&served, "s");
    db.fill("a", 100);
    wait_until("the journal is purged", || db.app().journal_rows() == 1);
    reader.catch_up();
    db.assert_copied(&reader, &["a"]);
}

#[test]
fn released_when_applied_the_journal_keeps_what_any_stream_has_not_acknowledged() {
    let db = SharedApp::new(TABLES);
    let served = serve(&db.url(), "release_source = \"applied\"");
    let [mut quick, mut slow] = ["quick", "slow"].map(|name| Reader::start(&served, name));
    [&quick, &slow].iter().for_each(|reader| reader.set("CHECKPOINT_INTERVAL", "1"));
    db.fill("a", 100);
    slow.catch_up();
    db.fill("b", 50);
    quick.catch_up();
    // The row at the reader's position always stays.
    wait_until("the first transaction is purged", || db.app().journal_rows() <= 51);
    // A server that stops releases all that it may.
    served.restart();
    wait_for_source(&served, SOURCE);
    served.restart();
    wait_for_source(&served, SOURCE);
    assert_eq!(db.app().journal_rows(), 51);

    slow.catch_up();
    db.assert_copied(&slow, &["a", "b"]);
    wait_until("the journal is purged", || db.app().journal_rows() == 1);
}

#[test]
fn an_emptied_journal_stops_the_source_until_it_is_reset() {
    let db = SharedApp::new(TABLES);
    let served = serve(&db.url(), "");
    let mut reader = Reader::start(&served, "s");
    db.run("BEGIN; INSERT INTO a VALUES (1, 1); DELETE FROM rowcast_journal; COMMIT");
    wait_until("the source has failed", || source_state(&served, SOURCE) == "FAILED");
    assert!(reader.shown("V$YSTREAM_SERVER", "ERROR").to_string().contains("RESET_SOURCE"));

    served.sql("EXEC DBMS_YSTREAM_ADM.RESET_SOURCE()");
    wait_for_source(&served, SOURCE);
    db.fill("b", 3);
    reader.start_afresh();
    assert_eq!(snapshotted(&reader.catch_up()), ["a", "b"]);
    db.assert_copied(&reader, &["a", "b"]);
    assert_eq!(db.app().number("SELECT count(*) FROM rowcast_readers"), 1);
}
