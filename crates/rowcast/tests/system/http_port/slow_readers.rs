//! Readers that take their events slowly, or not at all.

use std::io::Read;
use std::time::Duration;

use super::harness::{Shop, inserted_ids, position_of, start_stream};
use super::wire::Wire;
use crate::support::wait::wait_until;

const ROW_BYTES: i64 = 10_000;

/// With far more waiting than the sockets hold.
fn shop_with_backlog() -> Shop {
    let shop = Shop::with_settings("reader_timeout = \"2s\"");
    shop.insert_wide(1..=1200, ROW_BYTES);
    shop
}

#[test]
fn a_reader_that_takes_nothing_is_disconnected() {
    let shop = shop_with_backlog();
    let (stalled, _) = Wire::reading(&shop, "s", "");
    wait_until("the connection is reset", || stalled.is_reset());
    shop.wait_for_state("s", "STARTED");
    wait_until("the log says so", || shop.log_text().contains("reader_timeout"));
    assert_eq!(inserted_ids(&shop.read_all("s")), Vec::from_iter(1..=1200));
}

#[test]
fn a_stalled_reader_does_not_hold_up_stop_and_is_disconnected_after_it() {
    let shop = shop_with_backlog();
    let (mut stalled, _) = Wire::reading(&shop, "s", "");
    while stalled.chunk().len() < ROW_BYTES as usize {}
    shop.sql("CALL DBMS_YSTREAM_ADM.STOP('s'); CALL DBMS_YSTREAM_ADM.START('s')");
    let mut next = shop.open("s", "");
    assert!(next.any(|event| event["op"] == "commit"));
    // What was on its way may have fitted in the sockets, and then the connection is merely idle.
    wait_until("only this request and the new reader are connected", || {
        super::wire::get(&shop, "/metrics", "").body.contains("rowcast_http_connections 2\n")
    });
    stalled.assert_closes();
    assert_eq!(shop.report("s", "STATUS"), "RUNNING", "the old connection's end must not free the stream");
}

#[test]
fn a_stalled_reader_does_not_hold_up_a_shutdown() {
    let shop = Shop::with_settings("reader_timeout = \"1h\"");
    shop.insert_wide(1..=1200, ROW_BYTES);
    let (mut stalled, _) = Wire::reading(&shop, "s", "");
    while stalled.chunk().len() < ROW_BYTES as usize {}
    assert!(shop.terminate().success());
}

#[test]
fn a_slow_reader_stays_while_it_takes_bytes_or_its_acknowledgements_move() {
    let shop = shop_with_backlog();
    let events = shop.read_all("s");
    let (mut slow, _) = Wire::reading(&shop, "s", "");
    let pause = || std::thread::sleep(Duration::from_millis(100));
    for _ in 0..35 {
        slow.0.read_exact(&mut [0; 50_000]).unwrap();
        pause();
    }
    for id in 1..=35 {
        shop.ack("s", position_of(&events, id));
        pause();
    }
    assert!(!slow.is_reset());
    wait_until("repeating one acknowledgement counts as a stall", || {
        shop.ack("s", position_of(&events, 35));
        slow.is_reset()
    });
}

#[test]
fn a_reader_that_stalls_for_good_holds_up_no_other_and_no_memory() {
    let shop = Shop::with_settings("reader_timeout = \"1h\"\nstream_pool_size = \"8M\"");
    start_stream(&shop, "lively", "");
    let (stalled, _) = Wire::reading(&shop, "s", "");
    let mut lively = shop.open("lively", "");
    let mut pass = |batches: std::ops::Range<i64>| {
        for ids in batches.map(|batch| batch * 200 + 1..=batch * 200 + 200) {
            shop.insert_wide(ids.clone(), ROW_BYTES);
            let events: Vec<_> = lively.by_ref().take_while(|event| event["op"] != "commit").collect();
            assert_eq!(inserted_ids(&events), Vec::from_iter(ids));
        }
        shop.peak_memory_bytes()
    };
    let (after_20_megabytes, after_140) = (pass(0..10), pass(10..70));
    assert!(after_140 < after_20_megabytes + (30 << 20), "from {after_20_megabytes} to {after_140} bytes");
    assert!(!stalled.is_reset());
    assert_eq!(shop.report("s", "STATUS"), "RUNNING");
}
