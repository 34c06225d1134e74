use super::{Shop, assert_has, rows};
use crate::support::events::{text, with_op};
use crate::support::server::ADMIN_PASSWORD;
use crate::support::wait::wait_until;

fn log_bytes(shop: &Shop) -> u64 {
    shop.segments().iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum()
}

#[test]
fn the_slowest_stream_holds_the_log_in_every_state_until_it_is_dropped() {
    let shop = Shop::new("retain = \"1s\"");
    shop.started("first");
    shop.insert("a", 1..2, 1);
    let expired = shop.consume("first")[0]["position"].clone();
    let first_scn = shop.scn("CURRENT_SCN");
    wait_until("what is acknowledged expires", || shop.scn("OLDEST_SCN") == first_scn);
    let query = format!("after={}", expired.as_str().unwrap());
    assert_eq!(shop.served.open_as("admin", ADMIN_PASSWORD, "first", &query).err().unwrap().status, 410);
    assert!(shop.view("first", "ERROR").is_null());
    assert_has(
        &shop.call_error(&format!("CREATE('past', NULL, {})", first_scn - 1)),
        &["older than the change log"],
    );

    shop.call("CREATE('created')");
    shop.started("stopped");
    shop.call("STOP('stopped')");
    // Once three more segments are sealed, the first of them is well past `retain`.
    for id in 2..5 {
        let newest = shop.segments().pop();
        shop.insert("a", id..id + 1, 1);
        shop.consume("first");
        wait_until("the segment is sealed", || shop.segments().pop() > newest);
    }
    assert_eq!(shop.scn("OLDEST_SCN"), first_scn);
    shop.call("START('stopped')");
    assert_eq!(rows(&shop.consume("stopped"), "insert"), ["a:2", "a:3", "a:4"]);
    assert_eq!(shop.scn("OLDEST_SCN"), first_scn);
    shop.call("DROP('created')");
    wait_until("the log is released", || shop.scn("OLDEST_SCN") == shop.scn("CURRENT_SCN"));
}

#[test]
fn at_the_limit_retain_yields_first_and_then_capture_pauses() {
    let shop = Shop::new("max_log_size = \"1M\"");
    shop.started("s");
    for round in 0..10 {
        shop.insert("a", round * 100..round * 100 + 100, 3000);
        assert_eq!(with_op(&shop.consume("s"), "insert").len(), 100);
    }
    assert!(log_bytes(&shop) < 1500 << 10 && shop.scn("OLDEST_SCN") < shop.scn("CURRENT_SCN"));
    assert!(!shop.served.log_text().contains("paused"));

    shop.insert_without_waiting("b", 0..400, 3000);
    wait_until("capture pauses", || shop.view("s", "ERROR").to_string().contains("paused"));
    assert_has(shop.view("s", "ERROR").as_str().unwrap(), &["max_log_size of 1M", "\"s\" holds the most"]);
    let paused_at = log_bytes(&shop);
    shop.insert_without_waiting("b", 400..800, 3000);
    let mut inserts = 0;
    for event in shop.served.open("s", "") {
        inserts += usize::from(event["op"] == "insert");
        if event["op"] == "commit" {
            assert!(inserts > 400 || log_bytes(&shop) == paused_at);
            shop.served.ack("s", &event["position"]);
            if inserts == 800 {
                break;
            }
        }
    }
    assert_eq!(inserts, 800);
    wait_until("capture goes on", || shop.view("s", "ERROR").is_null());
}

#[test]
fn fail_stream_stops_the_stream_that_holds_the_most_and_a_snapshot_starts_it_afresh() {
    let shop = Shop::new("max_log_size = \"1M\"\non_full = \"fail-stream\"");
    shop.started("healthy");
    shop.started("forgotten");
    shop.insert("a", 0..1, 1);
    let old_position = shop.consume("forgotten").pop().unwrap()["position"].clone();
    for round in 1..7 {
        shop.insert("a", round * 100..round * 100 + 100, 3000);
        assert_eq!(with_op(&shop.consume("healthy"), "insert").len(), 100 + usize::from(round == 1));
    }
    shop.served.restart();
    assert_eq!(shop.view("forgotten", "STATUS"), "STOPPED");
    assert_eq!(shop.view("forgotten", "RETAINED_BYTES"), 0);
    let told = ["has lost changes", "max_log_size", "DBMS_YSTREAM_ADM.SNAPSHOT('forgotten')"];
    assert_has(shop.view("forgotten", "ERROR").as_str().unwrap(), &told);
    assert_has(&shop.call_error("START('forgotten')"), &told);
    assert_has(&shop.call_error("SNAPSHOT('forgotten', 'a')"), &["all of its tables"]);

    shop.app.run("DELETE FROM a WHERE id > 100");
    shop.served.edit_config(|config| config.replace("\"1M\"", "\"100M\""));
    shop.served.restart();
    shop.call("SNAPSHOT('forgotten')");
    shop.call("START('forgotten')");
    shop.insert("b", 1..2, 1);
    let events = shop.served.read_all("forgotten");
    assert_eq!(with_op(&events, "snapshot_begin").len(), 3);
    assert!(rows(&events, "read").iter().filter(|row| row.starts_with("a:")).eq(["a:0", "a:100"]));
    assert_eq!(rows(&events, "insert"), ["b:1"]);
    assert!(shop.view("forgotten", "ERROR").is_null());
    let query = format!("after={}", old_position.as_str().unwrap());
    assert_eq!(shop.served.open_as("admin", ADMIN_PASSWORD, "forgotten", &query).err().unwrap().status, 410);
    assert!(shop.served.read_all("healthy").iter().all(|event| !text(event, "op").starts_with("snapshot")));
}

#[test]
fn a_snapshot_larger_than_the_limit_waits_for_its_reader_and_does_not_fail_the_stream() {
    let shop = Shop::new("max_log_size = \"256K\"\non_full = \"fail-stream\"\nsnapshot_rows = 50");
    shop.started("s");
    shop.insert_without_waiting("a", 0..1500, 1000);
    wait_until("the stream fails", || shop.view("s", "STATUS") == "STOPPED");
    shop.call("SNAPSHOT('s')");
    wait_until("capture pauses", || shop.view("s", "ERROR").to_string().contains("paused"));
    shop.call("START('s')");
    let mut read = 0;
    for event in shop.served.open("s", "until=caught-up") {
        read += usize::from(event["op"] == "read");
        if event["op"] == "heartbeat" || read % 50 == 0 {
            shop.served.ack("s", &event["position"]);
        }
    }
    assert_eq!(read, 1500);
}

#[test]
fn a_read_that_is_meant_to_end_gives_up_on_a_source_that_stays_paused() {
    let shop = Shop::new("max_log_size = \"256K\"");
    shop.started("s");
    shop.insert_without_waiting("a", 0..400, 1000);
    wait_until("capture pauses", || shop.view("s", "ERROR").to_string().contains("paused"));
    let events: Vec<_> = shop.served.open("s", "until=caught-up").collect();
    assert_eq!(with_op(&events, "insert").len(), 400);
    assert_has(&events.last().unwrap().to_string(), &["\"reason\":\"error\"", "paused"]);
}
