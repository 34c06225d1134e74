use serde_json::{Value, json};

use super::{Shop, assert_has, rows};
use crate::support::events::{text, with_op};
use crate::support::server::ADMIN_PASSWORD;
use crate::support::wait::wait_until;

fn with_unique_position(events: impl IntoIterator<Item = Value>) -> Vec<Value> {
    events.into_iter().filter(|event| !matches!(text(event, "op"), "schema" | "heartbeat" | "end")).collect()
}

#[test]
fn the_lines_are_the_same_at_any_parallelism() {
    let shop = Shop::new("");
    shop.call("CREATE('s')");
    shop.call("ADD_TABLES('s', 'a,\"Odd, name\"', NULL)");
    let mut rng = fastrand::Rng::with_seed(3);
    for round in 0..24 {
        let table = ["a", "b", "Odd, name"][rng.usize(..3)];
        let (count, bytes) = [(1, 10), (4000, 10), (3, 400_000), (300, 900)][round % 4];
        shop.insert(table, round as u64 * 10_000..round as u64 * 10_000 + count, bytes);
        if round == 12 {
            shop.app.run("ALTER TABLE a RENAME COLUMN body TO text");
            shop.call("SNAPSHOT('s')");
        }
    }
    let read_with = |parallelism| {
        shop.call(&format!("SET_PARAMETER('s', 'PARALLELISM', '{parallelism}')"));
        shop.call("START('s')");
        let mut events = shop.served.open("s", "until=caught-up");
        let lines =
            std::iter::from_fn(|| events.next_line()).filter(|line| !line.starts_with("{\"op\":\"heartbeat"));
        let lines: Vec<String> = lines.collect();
        shop.call("STOP('s')");
        lines
    };
    let alone = read_with(1);
    assert!(alone.len() > 10_000 && alone.iter().any(|line| line.contains("snapshot_end")));
    for parallelism in [2, 5, 128] {
        assert!(read_with(parallelism) == alone, "at {parallelism}");
    }
}

#[test]
fn a_read_after_any_line_gives_exactly_what_follows_it() {
    let shop = Shop::new("");
    shop.call("CREATE('s')");
    shop.call("ADD_TABLES('s', 'a,\"Odd, name\"', NULL)");
    shop.call("START('s')");
    for (id, tables) in [(1, ["b", "a", "b"]), (3, ["a", "Odd, name", "a"]), (6, ["b", "b", "b"])] {
        shop.app.run("BEGIN");
        (id..).zip(tables).for_each(|(id, table)| shop.insert_without_waiting(table, id..id + 1, 1));
        shop.app.run("COMMIT");
        shop.scn("CURRENT_SCN");
    }
    shop.call("SNAPSHOT('s')");
    let all = shop.served.read_all("s");
    assert_eq!(rows(&all, "insert"), ["a:2", "a:3", "Odd, name:4", "a:5"]);
    assert!(all.is_sorted_by_key(|event| text(event, "position").to_owned()));
    for (index, line) in all.iter().enumerate() {
        let rest = shop.served.open("s", &format!("until=caught-up&after={}", text(line, "position")));
        assert_eq!(
            with_unique_position(rest),
            with_unique_position(all[index + 1..].to_vec()),
            "after {line}"
        );
    }
}

#[test]
fn a_stream_starts_at_any_scn_that_the_log_reaches() {
    let shop = Shop::new("");
    let oldest = shop.scn("CURRENT_SCN");
    assert_eq!(shop.scn("OLDEST_SCN"), oldest);
    shop.insert("a", 1..2, 1);
    let middle = shop.scn("CURRENT_SCN");
    shop.insert("a", 2..3, 1);
    let now = shop.scn("CURRENT_SCN");
    for (stream, scn, expected) in
        [("oldest", oldest, &["a:1", "a:2"][..]), ("middle", middle, &["a:2"]), ("now", now, &[])]
    {
        shop.call(&format!("CREATE('{stream}', NULL, {scn})"));
        shop.call(&format!("START('{stream}')"));
        assert_eq!(rows(&shop.served.read_all(stream), "insert"), expected);
        assert_eq!(shop.view(stream, "START_SCN"), scn);
    }
    let range = format!("{oldest} to {now}");
    assert_has(&shop.call_error(&format!("CREATE('late', NULL, {})", now + 1)), &["in the future", &range]);
    assert_has(
        &shop.call_error(&format!("CREATE('early', NULL, {})", oldest as i64 - 1)),
        &["older", &range],
    );

    // The reader of a stream that was made anew must not silently miss what lies between.
    let early = shop.served.read_all("oldest")[0]["position"].clone();
    let query = format!("after={}", early.as_str().unwrap());
    let refusal = shop.served.open_as("admin", ADMIN_PASSWORD, "now", &query).err().unwrap();
    assert_eq!(refusal.status, 410, "{refusal:?}");
}

#[test]
fn an_acknowledgement_is_durable_within_the_interval_and_at_a_stop() {
    let shop = Shop::new("");
    for (stream, seconds) in [("quick", 1), ("slow", 3600)] {
        shop.call(&format!("CREATE('{stream}')"));
        shop.call(&format!("SET_PARAMETER('{stream}', 'CHECKPOINT_INTERVAL', '{seconds}')"));
        shop.call(&format!("START('{stream}')"));
    }
    (1..4).for_each(|id| shop.insert("a", id..id + 1, 1));
    let events = shop.served.read_all("quick");
    let commits: Vec<_> =
        with_op(&events, "commit").iter().map(|commit| commit["position"].clone()).collect();
    let readers = ["slow", "quick"].map(|stream| {
        let reader = shop.served.open(stream, "");
        commits[..2].iter().for_each(|commit| shop.served.ack(stream, commit));
        reader
    });
    wait_until("the checkpoint is made", || shop.view("quick", "APPLIED_POSITION") == commits[1]);
    assert_eq!(shop.view("slow", "APPLIED_POSITION"), commits[0]);
    shop.call("STOP('slow')");
    shop.served.kill();
    drop(readers);

    shop.served.restart();
    assert_eq!(
        (shop.view("quick", "STATUS"), shop.view("slow", "STATUS")),
        (json!("STARTED"), json!("STOPPED"))
    );
    shop.call("START('slow')");
    for stream in ["quick", "slow"] {
        assert_eq!(rows(&shop.served.read_all(stream), "insert"), ["a:3"]);
    }
}

#[test]
fn the_statistics_count_what_is_sent_and_a_test_sends_nothing() {
    let shop = Shop::new("");
    shop.started("s");
    shop.insert("a", 1..4, 1);
    shop.insert("b", 1..3, 1);
    let statistics = || shop.served.sql("SELECT * FROM V$YSTREAM_STAT").remove(0);
    shop.call(&format!("TEST('s', {})", shop.scn("CURRENT_SCN")));
    assert_eq!(
        (statistics()["SENT_LCRS"].clone(), shop.view("s", "APPLIED_POSITION")),
        (json!(0), Value::Null)
    );
    assert!(statistics()["LAG_SECONDS"].as_f64().unwrap() > 0.0);
    assert!(shop.view("s", "RETAINED_BYTES").as_u64().unwrap() > 0);

    let events = shop.consume("s");
    let after = statistics();
    assert_eq!(
        (&after["SENT_LCRS"], &after["SENT_TXNS"], after["LAG_SECONDS"].as_f64()),
        (&json!(5), &json!(2), Some(0.0))
    );
    let sent = events.iter().filter(|event| !matches!(text(event, "op"), "heartbeat" | "end"));
    assert_eq!(after["SENT_BYTES"], sent.map(|event| event.to_string().len() + 1).sum::<usize>());
    assert_eq!(shop.view("s", "RETAINED_BYTES"), 0);
}

#[test]
fn a_stream_that_was_never_started_takes_no_acknowledgement() {
    let shop = Shop::new("");
    shop.call("CREATE('waiting')");
    shop.started("other");
    shop.insert("a", 1..2, 1);
    let position = shop.consume("other").pop().unwrap()["position"].clone();
    assert_eq!(shop.served.try_ack("waiting", position).unwrap_err().status, 409);
    shop.call("START('waiting')");
    assert_eq!(rows(&shop.served.read_all("waiting"), "insert"), ["a:1"]);
}
