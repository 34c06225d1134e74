mod logins;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rowcast_testkit::NatsServer;
use serde_json::{Value, json};

use super::messages::{PipedShop, ids, json};
use crate::support::ports::Port;
use crate::support::process::rowcast;
use crate::support::wait::wait_until;

const PREFIX: &[&str] = &["prefix=shop"];

struct Stored {
    subject: String,
    id: String,
    event: Value,
}

fn api(server: &NatsServer, verb: &str, body: Value) -> Value {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    json(&server.client().request(&format!("$JS.API.STREAM.{verb}"), &body))
}

fn make_stream(server: &NatsServer, verb: &str, mut config: Value) {
    (config["name"], config["subjects"]) = (json!("shop"), json!(["shop.>"]));
    let answer = api(server, &format!("{verb}.shop"), config);
    assert!(answer["error"].is_null(), "{answer}");
}

fn count(server: &NatsServer, stream: &str) -> u64 {
    api(server, &format!("INFO.{stream}"), Value::Null)["state"]["last_seq"].as_u64().unwrap_or(0)
}

/// All that Rowcast has put in the stream.
fn read(server: &NatsServer, stream: &str) -> Vec<Stored> {
    let mut client = server.client();
    let get = |sequence| {
        let request = json!({ "seq": sequence }).to_string();
        let message =
            &json(&client.request(&format!("$JS.API.STREAM.MSG.GET.{stream}"), &request))["message"];
        let subject = message["subject"].as_str().expect("the message is there").to_owned();
        let text =
            |field: &str| String::from_utf8(BASE64_STANDARD.decode(message[field].as_str()?).unwrap()).ok();
        let id = text("hdrs")?.lines().find_map(|line| line.strip_prefix("Nats-Msg-Id: "))?.to_owned();
        Some(Stored { subject, id, event: json(&text("data")?) })
    };
    (1..=count(server, stream)).filter_map(get).collect()
}

fn events(server: &NatsServer) -> Vec<Value> {
    read(server, "shop").into_iter().map(|stored| stored.event).collect()
}

#[test]
fn each_table_has_a_subject_and_each_message_its_position() {
    let (shop, server) = (PipedShop::open(), NatsServer::start(""));
    shop.db.run(r#"CREATE TABLE "a.b >" (id int PRIMARY KEY)"#);
    let (name, url) = (&shop.db.name, server.url());
    let rename = ["--rename", &format!("{name}.public.notes=memos.v1")];
    shop.catch_up(&url, &[], &rename).succeeded();
    shop.db.run(
        r#"INSERT INTO items VALUES (1); UPDATE items SET id = 2; DELETE FROM items; TRUNCATE items;
           INSERT INTO notes VALUES (3); INSERT INTO "a.b >" VALUES (4)"#,
    );
    shop.catch_up(&url, &[], &rename).succeeded();
    let stored = read(&server, name);
    let brief = |stored: &Stored| format!("{} {}", stored.subject.replace(name, "db"), stored.event["op"]);
    assert_eq!(
        stored.iter().map(brief).collect::<Vec<_>>(),
        [
            r#"db.public.items "insert""#,
            r#"db.public.items "update""#,
            r#"db.public.items "delete""#,
            r#"db.public.items "truncate""#,
            r#"memos.v1 "insert""#,
            r#"db.public.a%2Eb%20%3E "insert""#,
        ]
    );
    assert!(stored.iter().all(|stored| stored.event["position"] == stored.id));
}

#[test]
fn the_messages_of_one_event_have_ids_of_their_own() {
    let (shop, server) = (PipedShop::open(), NatsServer::start(""));
    shop.catch_up(&server.url(), PREFIX, &[]).succeeded();
    shop.db.run("INSERT INTO items VALUES (1); UPDATE items SET id = 2");
    shop.catch_up(&server.url(), PREFIX, &["--format", "debezium"]).succeeded();
    let stored = read(&server, "shop");
    assert_eq!(stored.iter().map(|stored| &stored.event["op"]).collect::<Vec<_>>(), ["c", "d", "c"]);
    assert_eq!(stored[2].id, format!("{}.2", stored[1].id));
}

#[test]
fn nothing_is_stored_after_a_message_that_did_not_fit() {
    let (shop, server) = (PipedShop::open(), NatsServer::start(""));
    make_stream(&server, "CREATE", json!({ "max_bytes": 20_000, "discard": "new" }));
    shop.catch_up(&server.url(), PREFIX, &[]).succeeded();
    // The small ones after it would fit.
    shop.db
        .run("INSERT INTO items SELECT i, 0, repeat('x', (i = 5)::int * 19000) FROM generate_series(1, 9) i");
    let mut pipe = shop.pipe(&server.url(), PREFIX).args(["--until-caught-up"]).start();
    pipe.wait_for_stderr("maximum bytes exceeded");
    assert_eq!(ids(&events(&server)), [1, 2, 3, 4]);
    make_stream(&server, "UPDATE", json!({ "max_bytes": 200_000, "discard": "new" }));
    pipe.finish().succeeded();
    assert_eq!(ids(&events(&server)), Vec::from_iter(1..=9));
}

#[test]
fn a_message_that_is_too_large_stops_the_sink_or_is_parked() {
    // An account's limit is not in the server's greeting. In capitals, the word leaves the kit to add its store.
    let account = "accounts { A { JetStream: enabled, users: [{ user: u, password: p }], limits { max_payload: 8000 } } }
                   no_auth_user: u";
    let (shop, server) = (PipedShop::open(), NatsServer::start(account));
    make_stream(&server, "CREATE", json!({ "max_msg_size": 4000 }));
    shop.catch_up(&server.url(), PREFIX, &[]).succeeded();
    shop.db.run(
        "INSERT INTO notes VALUES (1, ''), (2, repeat('x', 9000)), (3, ''), (4, repeat('x', 5000)), (5, '')",
    );
    shop.catch_up(&server.url(), PREFIX, &[]).failed_with("max_payload is 8000", "park");
    assert_eq!(ids(&events(&server)), [1]);

    let mut pipe = shop.pipe(&server.url(), PREFIX).args(["--on-error", "park"]).start();
    pipe.wait_for("the rest", |_| count(&server, "shop") == 3);
    // Now only the server knows the limit.
    make_stream(&server, "UPDATE", json!({ "max_msg_size": 1000 }));
    shop.db.run("INSERT INTO notes VALUES (6, ''), (7, repeat('x', 2000)), (8, '')");
    pipe.wait_for("the rest", |_| count(&server, "shop") == 5);
    pipe.stop();
    shop.catch_up_parking(&server.url(), PREFIX);
    assert_eq!((ids(&events(&server)), shop.parked()), (vec![1, 3, 5, 6, 8], vec![2, 4, 7]));
}

#[test]
fn another_publisher_in_the_stream_does_no_harm() {
    let (shop, server, is_over) = (PipedShop::open(), NatsServer::start(""), AtomicBool::new(false));
    shop.catch_up(&server.url(), PREFIX, &[]).succeeded();
    shop.db.run("INSERT INTO notes SELECT generate_series(1, 2000)");
    let mut other = server.client();
    let output = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::SeqCst) {
                other.request("shop.other", "");
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        let run = scope.spawn(|| shop.catch_up(&server.url(), PREFIX, &[])).join();
        is_over.store(true, Ordering::SeqCst);
        run.unwrap()
    });
    output.succeeded();
    assert_eq!(ids(&events(&server)), Vec::from_iter(1..=2000));
}

#[test]
fn a_stream_that_would_not_keep_the_messages_is_an_error() {
    let (shop, mut server) = (PipedShop::open(), NatsServer::start("jetstream: disabled"));
    shop.db.run("INSERT INTO items VALUES (1)");
    let url = server.url();
    let run = |options| {
        rowcast(["pipe", &shop.db.url(), &url, "--snapshot", "--until-caught-up"]).args(options).run()
    };
    run(vec![]).failed_with("JetStream does not answer", "-js");
    server.restart("");
    make_stream(&server, "CREATE", json!({}));
    run(vec!["--option", "stream=shop"]).failed_with("lacks the subject", "prefix");
    run(vec!["--option", "prefix=shop.x"]).failed_with("overlap", "option stream");

    // A second sink of one source has the same positions.
    shop.catch_up(&url, PREFIX, &[]).succeeded();
    shop.db.run("INSERT INTO notes VALUES (1, ''), (2, repeat('x', 2000000))");
    shop.catch_up(&url, PREFIX, &[]).failed_with("too large", "");
    shop.catch_up(&url, &["prefix=shop.x", "stream=shop"], &[]).failed_with("as a duplicate", "of its own");
}

#[test]
fn a_stream_whose_server_has_left_the_cluster_is_waited_for() {
    let routes = [(); 3].map(|()| Port::claim());
    let config = |at: usize| {
        let all = routes.each_ref().map(|port| format!("'nats://127.0.0.1:{}'", port.number)).join(",");
        let own = routes[at].number;
        format!(
            "server_name: n{at}\nserver_tags: [n{at}]\ncluster {{ name: c, listen: '127.0.0.1:{own}', routes: [{all}] }}"
        )
    };
    let (shop, [entry, other, mut holder]) =
        (PipedShop::open(), [0, 1, 2].map(|at| NatsServer::start(&config(at))));
    // A cluster with no leader leaves a request unanswered.
    let has_leader =
        || [&entry, &other, &holder].iter().any(|server| server.log().contains("metadata leader"));
    wait_until("the cluster has a leader", has_leader);
    let stream = json!({ "name": "shop", "subjects": ["shop.>"], "placement": { "tags": ["n2"] } });
    wait_until("the stream is made", || api(&entry, "CREATE.shop", stream.clone())["error"].is_null());
    let mut pipe = shop.pipe(&entry.url(), &["prefix=shop", "timeout=2s"]).capturing();

    holder.shut_down();
    shop.db.run("INSERT INTO items VALUES (1)");
    pipe.wait_for_stderr("stream is offline");
    holder.restart(&config(2));
    pipe.wait_for_stderr("delivering to");
    pipe.stop().succeeded();
    shop.catch_up(&entry.url(), PREFIX, &[]).succeeded();
    assert_eq!(ids(&events(&holder)), [1]);
}

#[test]
fn a_server_that_is_down_is_waited_for_and_its_pings_are_answered() {
    let (shop, mut server) = (PipedShop::open(), NatsServer::start(""));
    let mut spare = NatsServer::start("");
    spare.kill();
    let mut pipe = shop.pipe(&format!("{},127.0.0.1:{}", spare.url(), server.port()), PREFIX).capturing();
    shop.db.run("INSERT INTO notes VALUES (1)");
    wait_until("the first is stored", || count(&server, "shop") == 1);
    server.kill();
    shop.db.run("INSERT INTO notes VALUES (2)");
    pipe.wait_for_stderr("cannot reach nats://");
    server.restart("ping_interval: 1\nping_max: 2");
    wait_until("the second is stored", || count(&server, "shop") == 2);
    let said = pipe.stderr();
    std::thread::sleep(Duration::from_secs(4));
    shop.db.run("INSERT INTO notes VALUES (3)");
    wait_until("the third is stored", || count(&server, "shop") == 3);
    assert_eq!(pipe.stderr().matches("nats-server").count(), said.matches("nats-server").count());
    assert!(!pipe.stderr().contains("Stale"), "{}", pipe.stderr());
}

#[test]
fn kills_of_either_side_lose_reorder_and_repeat_nothing() {
    let (shop, mut server) = (PipedShop::open(), NatsServer::start(""));
    shop.run_under_fire(&server.url(), PREFIX, |_| server.restart(""));
    let stored = read(&server, "shop");
    assert!(stored.is_sorted_by(|a, b| a.id < b.id));
    shop.assert_every_count_in_order(&stored.into_iter().map(|stored| stored.event).collect::<Vec<_>>());
}
