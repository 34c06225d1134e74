use std::fs;

use super::{Shop, assert_has, rows};
use crate::support::events::text;

/// Three sealed segments with a row each, and a stream that has read none.
fn shop_with_backlog() -> Shop {
    let shop = Shop::new("max_log_size = \"2M\"");
    shop.started("s");
    (1..4).for_each(|id| shop.insert("a", id..id + 1, 300_000));
    shop
}

fn flip_a_byte(path: &std::path::Path) {
    let mut bytes = fs::read(path).unwrap();
    bytes[200_000] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_damaged_segment_ends_a_read_and_a_test_until_it_is_restored() {
    let shop = shop_with_backlog();
    let damaged = shop.segments().remove(1);
    flip_a_byte(&damaged);
    let told = ["damaged", damaged.file_name().unwrap().to_str().unwrap(), "SNAPSHOT('s')"];
    assert_has(&shop.call_error(&format!("TEST('s', {})", shop.scn("CURRENT_SCN"))), &told);
    let events: Vec<_> = shop.served.open("s", "").collect();
    assert_eq!(rows(&events, "insert"), ["a:1"]);
    let end = events.last().unwrap();
    assert_eq!(end["reason"], "error");
    assert_has(&format!("{} {}", text(end, "message"), text(end, "fix")), &told);
    assert_has(shop.view("s", "ERROR").as_str().unwrap(), &told);

    flip_a_byte(&damaged);
    assert_eq!(rows(&shop.served.read_all("s"), "insert"), ["a:1", "a:2", "a:3"]);
    assert!(shop.view("s", "ERROR").is_null());
}

#[test]
fn a_snapshot_gets_a_stream_past_a_damaged_segment() {
    let shop = shop_with_backlog();
    flip_a_byte(&shop.segments()[1]);
    assert_eq!(shop.served.open("s", "").last().unwrap()["reason"], "error");
    shop.call("SNAPSHOT('s')");
    let events = shop.served.read_all("s");
    assert_eq!(rows(&events, "read"), ["a:1", "a:2", "a:3"]);
    assert!(rows(&events, "insert").is_empty());
}

#[test]
fn a_missing_log_is_never_taken_for_a_first_start() {
    let shop = shop_with_backlog();
    assert_has(&shop.call_error("RESET_SOURCE()"), &["55000", "no gap"]);
    let (log, elsewhere) =
        (shop.served.data_dir().join("sources"), shop.served.directory().join("elsewhere"));
    let restart_with = |change: &dyn Fn()| {
        shop.served.terminate();
        change();
        shop.served.restart();
    };
    restart_with(&|| fs::rename(&log, &elsewhere).unwrap());
    assert_has(shop.view("s", "ERROR").as_str().unwrap(), &["change log is missing", "RESET_SOURCE"]);
    restart_with(&|| {
        fs::remove_dir_all(&log).unwrap();
        fs::rename(&elsewhere, &log).unwrap();
    });
    assert_eq!(rows(&shop.served.read_all("s"), "insert").len(), 3);

    shop.call("ADD_TABLES('s', 'b', NULL)");
    restart_with(&|| fs::remove_dir_all(&log).unwrap());
    shop.insert_without_waiting("b", 1..2, 1);
    shop.call("RESET_SOURCE()");
    assert_eq!(rows(&shop.consume("s"), "read"), ["b:1"]);
    shop.insert("b", 2..3, 1);
    assert_eq!(rows(&shop.served.read_all("s"), "insert"), ["b:2"]);
    assert_eq!(shop.app.number("SELECT count(*) FROM rowcast_readers"), 1);
}

#[test]
fn a_stream_whose_source_left_the_config_says_so_and_can_be_dropped() {
    let shop = Shop::new("");
    shop.started("s");
    shop.served.edit_config(|config| config.replace("[sources.shop]", "[sources.renamed]"));
    shop.served.restart();
    assert_has(shop.view("s", "ERROR").as_str().unwrap(), &["no source \"shop\""]);
    assert_has(&shop.served.log_text(), &["a source is gone from the config"]);
    shop.call("STOP('s')");
    shop.call("DROP('s')");
    assert!(shop.served.sql("SELECT * FROM V$YSTREAM_SERVER").is_empty());
}

#[test]
fn with_no_pool_a_stream_cannot_be_created() {
    let shop = Shop::new("");
    shop.served.edit_config(|config| format!("stream_pool_size = \"0\"\n{config}"));
    shop.served.restart();
    assert_has(&shop.call_error("CREATE('s')"), &["stream_pool_size is 0", "stream_pool_size = \"256M\""]);
}

#[test]
fn a_snapshot_gets_a_stream_past_damage_in_the_open_segment() {
    let shop = Shop::new("");
    shop.started("s");
    shop.insert("a", 1..2, 300_000);
    flip_a_byte(&shop.segments()[0]);
    assert_eq!(shop.served.open("s", "").last().unwrap()["reason"], "error");
    shop.call("SNAPSHOT('s')");
    assert_eq!(rows(&shop.served.read_all("s"), "read"), ["a:1"]);
}

#[test]
fn tests_that_fail_and_views_do_not_wait_for_each_other() {
    let shop = shop_with_backlog();
    flip_a_byte(&shop.segments()[0]);
    let (test, served) =
        (format!("EXEC DBMS_YSTREAM_ADM.TEST('s', {})", shop.scn("CURRENT_SCN")), &shop.served);
    std::thread::scope(|scope| {
        let tests = scope.spawn(|| (0..500).for_each(|_| assert_has(&served.sql_error(&test), &["damaged"])));
        while !tests.is_finished() {
            assert_eq!(served.sql("SELECT ERROR FROM V$YSTREAM_SERVER").len(), 1);
        }
    });
}
