//! `rowcast stream read`.

use std::fs::{self, File};
use std::io::Write;

use serde_json::Value;

use super::harness::{Shop, ids};
use crate::support::events::{changes, text, with_op};
use crate::support::wait::wait_until;

const STATUS: &str = "SELECT STATUS FROM V$YSTREAM_SERVER";

#[test]
fn what_is_printed_is_acknowledged_for_good_unless_asked_otherwise() {
    let shop = Shop::with_stream();
    shop.add_orders(1, 3);
    let peeked = shop.run(&["stream", "read", "s", "--until-caught-up", "--no-ack"]).events;
    assert_eq!(peeked.last().unwrap()["op"], "commit");
    assert!(with_op(&peeked, "heartbeat").is_empty());
    assert_eq!(shop.read("s", &["--no-ack", "--after", text(changes(&peeked)[0], "position")]), [2, 3]);
    assert_eq!(shop.read("s", &[]), [1, 2, 3]);

    shop.served.kill();
    shop.served.restart();
    shop.add_orders(4, 4);
    assert_eq!(shop.read("s", &[]), [4]);
}

#[test]
fn it_follows_a_stream_across_a_crash_and_ends_on_a_signal() {
    let shop = Shop::with_stream();
    let mut running = shop.command(&["stream", "read", "s"]).start();
    shop.add_orders(1, 2);
    running.wait_for_op(2, "insert", "orders");
    shop.served.kill();
    shop.add_orders(3, 4);
    running.wait_for_stderr("reconnecting");
    shop.served.restart();
    running.wait_for_events("two commits", 2, |event| event["op"] == "commit");

    assert_eq!(ids(&running.stop().succeeded().events), [1, 2, 3, 4]);
    assert_eq!(shop.read("s", &[]), [0; 0]);
}

#[test]
fn a_reader_that_waits_has_acknowledged_what_it_printed() {
    let shop = Shop::with_stream();
    let mut running = shop.command(&["stream", "read", "s"]).start();
    shop.add_orders(1, 1);
    running.wait_for_events("the commit", 1, |event| event["op"] == "commit");
    let scn = shop.value("SELECT CURRENT_SCN FROM V$DATABASE");
    wait_until("it is acknowledged", || shop.value("SELECT APPLIED_SCN FROM V$YSTREAM_SERVER") == scn);

    shop.run(&["stream", "stop", "s"]);
    running.finish().failed_with("stopped", "");
}

#[test]
fn what_could_not_be_written_is_not_acknowledged() {
    let shop = Shop::with_stream();
    let read = || shop.command(&["stream", "read", "s"]);
    let all: Vec<u64> = (1..=20_000).collect();
    shop.add_orders(1, 20_000);

    read().stdout(File::create("/dev/full").unwrap()).run().failed_with("cannot write the output", "space");
    let mut closed = read().start_unread();
    closed.close_stdout();
    assert_eq!(closed.finish().succeeded().stderr, "");
    assert_eq!(shop.read("s", &["--no-ack"]), all);

    wait_until("the stream is free", || shop.value(STATUS) == "STARTED");
    let blocked = read().start_unread();
    wait_until("it is connected", || shop.value(STATUS) == "RUNNING");
    // Longer than it waits between acknowledgements.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let printed = ids(&blocked.kill().events);
    let rest = shop.read("s", &[]);
    assert!(
        rest[0] <= printed.len() as u64 + 1 && all.ends_with(&rest),
        "{} then {}",
        printed.len(),
        rest[0]
    );
}

#[test]
fn half_a_line_left_in_the_file_is_removed() {
    let shop = Shop::with_stream();
    let path = shop.served.directory().join("out.jsonl");
    let appended = || File::options().create(true).append(true).open(&path).unwrap();
    for id in [1, 2] {
        appended().write_all(b"{\"op\":\"insert\",\"posi").unwrap();
        shop.add_orders(id, id);
        shop.command(&["stream", "read", "s", "--until-caught-up"]).stdout(appended()).run().succeeded();
    }
    let events: Vec<Value> =
        fs::read_to_string(&path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(ids(&events), [1, 2]);
}

#[test]
fn another_user_reads_with_a_password_from_the_environment() {
    let shop = Shop::start();
    shop.served.sql("CREATE USER sales IDENTIFIED BY 'pw:1'; GRANT YSTREAM_CAPTURE TO sales");
    shop.run(&["stream", "create", "s", "sales"]);
    let read = || shop.command(&["stream", "read", "s", "--until-caught-up", "--user", "sales"]);
    read().env("ROWCAST_PASSWORD", "pw:1").run().failed_with("CREATED", "START");
    shop.run(&["stream", "start", "s"]);
    shop.add_orders(1, 1);

    let output = read().run();
    assert!(output.code == 2 && output.stderr.contains("ROWCAST_PASSWORD"), "{}", output.summary());
    read().env("ROWCAST_PASSWORD", "wrong").run().failed_with("password", "ROWCAST_PASSWORD");
    assert_eq!(ids(&read().env("ROWCAST_PASSWORD", "pw:1").run().succeeded().events), [1]);
    shop.command(&["stream", "read", "t"]).run().failed_with("\"t\"", "");
}
