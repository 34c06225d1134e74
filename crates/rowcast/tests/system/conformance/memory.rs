//! Memory does not grow with a transaction.

use crate::support::events::{text, with_op};
use crate::support::spelling::counting;
use crate::support::tree::SiteDb;

const MEGABYTE: u64 = 1 << 20;
const ROWS: usize = 16_000;

fn a_transaction_of_128_megabytes_stays_out_of_memory(db: &SiteDb) {
    db.run("CREATE TABLE pages (id int PRIMARY KEY, body text /* large */)");
    let (state, body) = (tempfile::tempdir().unwrap(), "0123456789".repeat(800));
    let mut running =
        db.command(&["tail"], &["--pool-size", "4M", "--state"]).args([state.path()]).capturing();
    db.run(&format!("INSERT INTO pages {} SELECT n, '{body}' FROM s", counting("n", ROWS as u32)));
    running.wait_for_op(ROWS, "insert", "pages");

    let peak = running.peak_memory_bytes();
    assert!(peak < (64 + 4) * MEGABYTE, "{} MB", peak / MEGABYTE);
    let events = running.stop().succeeded().events;
    assert_eq!(
        with_op(&events, "insert").iter().filter(|row| text(&row["after"], "body") == body).count(),
        ROWS
    );
}

on_each_engine!(a_transaction_of_128_megabytes_stays_out_of_memory);
