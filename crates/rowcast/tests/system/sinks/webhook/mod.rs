pub mod receiver;

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::hmac;

use self::receiver::{Answer, OK, Receiver, Request};
use super::messages::{Certificates, PipedShop, ids};
use super::shop::{Shop, sink_with_status};
use crate::support::events::{text, with_op};
use crate::support::tree::Engine;
use crate::support::wait::wait_until;

const SNAPSHOT: &[&str] = &["--snapshot", "--tables", "items"];

fn shop_with_items(count: u32) -> PipedShop {
    let shop = PipedShop::open();
    shop.db.run(&format!("INSERT INTO items SELECT i, 0, 'é' FROM generate_series(1, {count}) i"));
    shop
}

#[test]
fn batches_come_in_order_signed_and_within_their_limits() {
    let (shop, receiver, key) = (shop_with_items(100), Receiver::start(|_, _| OK), [9; 32]);
    let url = receiver.url().replace("://", "://me:pass%40word@") + "/hook?token=hidden";
    let secret = format!("secret=whsec_{}", BASE64_STANDARD.encode(key));
    let options = [&secret, "header.X-Team=sales", "batch_events=7"];
    let first = shop.catch_up(&url, &options, SNAPSHOT).succeeded();
    assert!(!first.stderr.contains("hidden") && !first.stderr.contains("word"), "{}", first.stderr);
    shop.db.run("INSERT INTO items SELECT i, 0, repeat('x', 200) FROM generate_series(101, 150) i");
    shop.catch_up(&url, &[&secret, "header.X-Team=sales", "batch_size=2K"], SNAPSHOT).succeeded();

    let (events, requests) = (receiver.events(), receiver.requests());
    assert_eq!(ids(&events), Vec::from_iter(1..=150));
    let counts = ["schema", "snapshot_end", "begin", "commit"].map(|op| with_op(&events, op).len());
    assert_eq!(counts, [2, 1, 1, 1]);
    for Request { target, headers, body, .. } in &requests {
        assert_eq!(target, "POST /hook?token=hidden HTTP/1.1");
        assert_eq!(headers["authorization"], format!("Basic {}", BASE64_STANDARD.encode("me:pass@word")));
        assert_eq!([&headers["x-team"], &headers["content-type"]], ["sales", "application/json"]);
        let signed = format!("{}.{}.{body}", headers["webhook-id"], headers["webhook-timestamp"]);
        let signature =
            BASE64_STANDARD.decode(headers["webhook-signature"].strip_prefix("v1,").unwrap()).unwrap();
        hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, &key), signed.as_bytes(), &signature).unwrap();
        assert!(body.len() <= 2048 && body.matches(r#""op":"read""#).count() <= 7, "{body}");
    }
    let distinct: HashSet<_> = requests.iter().map(|request| &request.headers["webhook-id"]).collect();
    assert_eq!(distinct.len(), requests.len());
}

#[test]
fn in_debeziums_format_a_batch_is_an_array_of_envelopes() {
    let (shop, receiver) = (shop_with_items(1), Receiver::start(|_, _| OK));
    let arguments = ["--snapshot", "--format", "debezium"];
    shop.catch_up(&receiver.url(), &["batch_events=1"], &arguments).succeeded();
    shop.db.run("UPDATE items SET id = 2");
    shop.catch_up(&receiver.url(), &["batch_events=1"], &arguments).succeeded();
    let ops = |request: &Request| request.events().iter().map(|event| text(event, "op")).collect::<String>();
    assert_eq!(receiver.requests().iter().map(ops).collect::<Vec<_>>(), ["r", "dc"]);
}

#[test]
fn a_batch_is_sent_again_under_its_id_and_no_sooner_than_asked() {
    let receiver = Receiver::start(|earlier, _| match earlier {
        0 => Answer::Head("429 Too Many Requests\r\nRetry-After: 1"),
        1 => Answer::Head("503 Service Unavailable"),
        2 => Answer::Silence,
        _ => OK,
    });
    let output = shop_with_items(3).catch_up(&receiver.url(), &["timeout=1s"], SNAPSHOT).succeeded();
    assert!(output.stderr.contains("answers 429, and asks for a pause of 1 s"), "{}", output.stderr);
    let requests = receiver.requests();
    assert!(requests[1].time - requests[0].time >= Duration::from_secs(1));
    for again in &requests[1..4] {
        assert_eq!(
            (&again.body, &again.headers["webhook-id"]),
            (&requests[0].body, &requests[0].headers["webhook-id"])
        );
    }
    assert_eq!(ids(&receiver.events()), [1, 2, 3]);
}

#[test]
fn a_long_outage_is_reported_and_outlasted_and_a_stop_ends_any_wait() {
    let mut receiver = Receiver::start(|earlier, _| match earlier {
        0 => Answer::Silence,
        1 => Answer::Head("503 Service Unavailable\r\nRetry-After: 3000"),
        _ => OK,
    });
    let (shop, url) = (shop_with_items(3), receiver.url());
    for count in [1, 2] {
        let pipe = shop.pipe(&url, &["timeout=1h"]).args(SNAPSHOT).start();
        wait_until("the request is there", || receiver.requests().len() == count);
        pipe.stop().succeeded();
    }
    let mut pipe = shop.pipe(&url, &[]).args(SNAPSHOT).start();
    pipe.wait_for("the snapshot", |_| !with_op(&receiver.events(), "snapshot_end").is_empty());
    receiver.go_down();
    shop.db.run("INSERT INTO items VALUES (4)");
    pipe.wait_for_stderr(&format!("cannot reach {url}"));
    receiver.come_up();
    pipe.wait_for("the insert", |_| ids(&receiver.events()) == [1, 2, 3, 4]);
}

#[test]
fn a_refused_batch_is_narrowed_to_its_change() {
    let receiver = Receiver::start(|_, request| match &request.body {
        body if body.len() > 5000 => Answer::Head("413 Content Too Large"),
        body if body.contains("poison") => Answer::Head("422 Unprocessable Content"),
        _ => OK,
    });
    let (shop, url) = (PipedShop::open(), receiver.url() + "/hidden");
    shop.catch_up(&url, &[], &[]).succeeded();
    shop.db.run(
        "INSERT INTO items SELECT i, 0, CASE WHEN i IN (1, 40, 41) THEN 'poison' WHEN i = 70 THEN repeat('x', 6000) END
         FROM generate_series(1, 100) i",
    );
    let output = shop.catch_up(&url, &[], &[]).failed_with("answers 422 (no to POST /*** HTTP/1.1)", "park");
    assert!(output.stderr.contains(r#""after":{"id":1,"#), "{}", output.stderr);
    assert!(ids(&receiver.events()).is_empty());

    shop.catch_up_parking(&url, &[]);
    let (events, refused) = (receiver.events(), [1, 40, 41, 70]);
    assert_eq!(shop.parked(), refused);
    assert_eq!(ids(&events), Vec::from_iter((1..=100).filter(|id| !refused.contains(id))));
    let first = |op| events.iter().position(|event| event["op"] == op).unwrap();
    assert!(first("schema") < first("insert"));
}

#[test]
fn a_receiver_that_refuses_everything_stops_the_sink_and_nothing_is_parked() {
    static CASE: AtomicUsize = AtomicUsize::new(0);
    const CASES: [(&str, &str, &str); 4] = [
        ("400 Bad Request", "even to an empty batch", "secret"),
        ("401 Unauthorized", "answers 401", "login"),
        ("404 Not Found", "answers 404", "URL"),
        ("307 Temporary Redirect\r\nLocation: /elsewhere", "answers 307", "redirects"),
    ];
    let receiver = Receiver::start(|_, _| Answer::Head(CASES[CASE.load(Ordering::SeqCst)].0));
    let shop = shop_with_items(3);
    for (case, (_, cause, fix)) in CASES.into_iter().enumerate() {
        CASE.store(case, Ordering::SeqCst);
        let output = shop.catch_up(&(receiver.url() + "/hidden"), &[], &["--snapshot", "--on-error", "park"]);
        assert!(!output.failed_with(cause, fix).stderr.contains("hidden"));
    }
    assert!(shop.parked().is_empty());
    assert!(receiver.requests().iter().all(|request| request.target.starts_with("POST /hidden")));
}

#[test]
fn tls_needs_the_right_authority_and_can_show_a_certificate() {
    let (shop, certificates) = (shop_with_items(3), Certificates::issue());
    let receiver = Receiver::with_tls(certificates.server_config(true));
    let ([ca, cert, key], url) = (certificates.options(), receiver.url());
    let stranger = Certificates::issue();
    shop.catch_up(&url, &[&stranger.options()[0]], SNAPSHOT).failed_with("is not trusted", "ca_file");
    shop.catch_up(&url, &[&ca], SNAPSHOT).failed_with("TLS with", "cert_file");
    shop.catch_up(&url, &[&ca, &cert, &key], SNAPSHOT).succeeded();
    assert_eq!(ids(&receiver.events()), [1, 2, 3]);
}

#[test]
fn a_server_finds_certificates_beside_its_config_and_shows_no_secret() {
    let (shop, certificates) = (Shop::new(Engine::Sqlite), Certificates::issue());
    let receiver = Receiver::with_tls(certificates.server_config(false));
    shop.order(1);
    let url = receiver.url();
    let served = shop.serve(&format!("url = '{url}/hidden'\nsnapshot = true\noptions.ca_file = 'ca.pem'"));
    assert!(sink_with_status(&served, "FAILED")["ERROR"].as_str().unwrap().contains("ca_file"));
    std::fs::copy(certificates.path("ca"), served.directory().join("ca.pem")).unwrap();
    served.kill();
    served.restart();
    wait_until("the row is there", || ids(&receiver.events()) == [1]);
    let shown = sink_with_status(&served, "DELIVERING").to_string() + &served.log_text();
    assert!(shown.contains(&url) && !shown.contains("hidden"), "{shown}");
}

#[test]
fn kills_of_either_side_lose_and_reorder_nothing() {
    let mut receiver = Receiver::start(|earlier, _| match earlier % 61 {
        20 => Answer::HangUp,
        50 => Answer::Head("500 Internal Server Error"),
        _ => OK,
    });
    let shop = PipedShop::open();
    shop.run_under_fire(&receiver.url(), &[], |rng| {
        receiver.go_down();
        std::thread::sleep(Duration::from_millis(rng.u64(..100)));
        receiver.come_up();
    });
    shop.assert_every_count_in_order(&receiver.events());
}
