//! What a connected reader gets, and how its response ends.

use std::io::Write;

use serde_json::Value;

use super::harness::{Shop, inserted_ids, next_with_op};
use super::wire::{Wire, admin, get, head};
use crate::support::events::text;

fn parsed(lines: &[u8]) -> Vec<Value> {
    lines.split_inclusive(|&byte| byte == b'\n').map(|line| serde_json::from_slice(line).unwrap()).collect()
}

#[test]
fn a_second_reader_is_refused_until_the_first_hangs_up() {
    let shop = Shop::open();
    let (first, answer) = Wire::reading(&shop, "s", "");
    assert_eq!(answer.header("content-type"), Some("application/x-ndjson"));
    let second = get(&shop, "/v1/streams/s/events", &admin());
    assert_eq!(second.assert_refused(409, "RUNNING").header("retry-after"), Some("1"));
    assert_eq!(shop.report("s", "STATUS"), "RUNNING");
    drop(first);
    shop.wait_for_state("s", "STARTED");
    shop.insert(1..=1);
    assert_eq!(inserted_ids(&shop.read_all("s")), [1]);
}

#[test]
fn an_idle_reader_outlives_every_timeout_and_gets_heartbeats_to_acknowledge() {
    let shop = Shop::with_settings("reader_timeout = \"1s\"\n[listen]\nrequest_timeout = \"1s\"");
    let mut events = shop.open("s", "");
    shop.insert(1..=1);
    let commit = next_with_op(&mut events, "commit");
    next_with_op(&mut events, "heartbeat");
    let heartbeat = next_with_op(&mut events, "heartbeat");
    assert!(text(&heartbeat, "position") >= text(&commit, "position"));
    shop.ack("s", &heartbeat["position"]);
    shop.insert(2..=2);
    assert_eq!(next_with_op(&mut events, "insert")["after"]["id"], 2);
    drop(events);
    shop.wait_for_state("s", "STARTED");
    assert_eq!(inserted_ids(&shop.read_all("s")), [2]);
}

#[test]
fn the_last_line_says_why_the_response_ended() {
    let shop = Shop::open();
    shop.add_sales_stream();
    let reason = |events: &mut dyn Iterator<Item = Value>| events.last().unwrap()["reason"].take();

    let mut events = shop.open_as("sales", "pw", "own", "").unwrap();
    shop.sql("REVOKE YSTREAM_CAPTURE FROM sales");
    assert_eq!(reason(&mut events), "revoked");
    assert_eq!(shop.open_as("sales", "pw", "own", "").err().unwrap().status, 403);

    let mut events = shop.open_as("sales", "pw", "s", "").unwrap();
    shop.sql("DROP USER sales");
    assert_eq!(reason(&mut events), "revoked");
    assert_eq!(shop.open_as("sales", "pw", "s", "").err().unwrap().status, 401);

    let mut events = shop.open("s", "");
    shop.sql("CALL DBMS_YSTREAM_ADM.STOP('s'); CALL DBMS_YSTREAM_ADM.START('s')");
    assert_eq!(reason(&mut events), "stopped");

    let mut events = shop.open("s", "");
    assert!(shop.terminate().success());
    assert_eq!(reason(&mut events), "shutdown");
}

#[test]
fn a_compressed_response_is_decodable_up_to_each_commit_and_ends_whole() {
    for encoding in ["gzip", "zstd"] {
        let shop = Shop::open();
        let (mut wire, answer) = Wire::reading(&shop, "s", &format!("Accept-Encoding: br, {encoding}\r\n"));
        assert_eq!(answer.header("content-encoding"), Some(encoding));
        let mut gzip = flate2::write::GzDecoder::new(Vec::new());
        let mut zstd = zstd::stream::write::Decoder::new(Vec::new()).unwrap();
        let (mut sent, mut plain) = (Vec::new(), Vec::new());
        for (ids, commits) in [(1..=1, 1), (2..=5000, 2)] {
            shop.insert(ids);
            while String::from_utf8_lossy(&plain).matches(r#""op":"commit""#).count() < commits {
                let chunk = wire.chunk();
                let decoder: &mut dyn Write = if encoding == "gzip" { &mut gzip } else { &mut zstd };
                decoder.write_all(&chunk).and_then(|()| decoder.flush()).unwrap();
                plain = [&gzip.get_ref()[..], zstd.get_ref()].concat();
                sent.extend(chunk);
            }
        }
        assert_eq!(inserted_ids(&parsed(&plain)), Vec::from_iter(1..=5000));
        assert!(sent.len() * 4 < plain.len(), "{encoding}: {} of {}", sent.len(), plain.len());

        shop.sql("CALL DBMS_YSTREAM_ADM.STOP('s')");
        sent.extend(std::iter::repeat_with(|| wire.chunk()).take_while(|chunk| !chunk.is_empty()).flatten());
        let whole = match encoding {
            "gzip" => std::io::read_to_string(flate2::read::GzDecoder::new(&sent[..])).unwrap().into_bytes(),
            _ => zstd::decode_all(&sent[..]).unwrap(),
        };
        assert_eq!(parsed(&whole).pop().unwrap()["reason"], "stopped");
    }
}

#[test]
fn a_large_row_arrives_whole_and_the_connection_serves_the_next_request() {
    let shop = Shop::open();
    shop.insert_wide(1..=1, 5_000_000);
    let note: String = shop.database.query_row("SELECT note FROM t", [], |row| row.get(0)).unwrap();
    let mut wire = Wire::sending(&shop, "");
    for _ in 0..2 {
        wire.send(&head("GET", "/v1/streams/s/events?until=caught-up&format=native", &admin()));
        assert_eq!(wire.answer().status, 200);
        let chunks: Vec<_> =
            std::iter::repeat_with(|| wire.chunk()).take_while(|chunk| !chunk.is_empty()).collect();
        assert!(next_with_op(&mut parsed(&chunks.concat()).into_iter(), "insert")["after"]["note"] == note);
    }
}
