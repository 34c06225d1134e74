//! The client crate against the real server.

use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use rowcast_client::{Client, ErrorKind, ReadOptions, Reader};
use rowcast_testkit::Proxy;
use serde_json::{Value, json};

use super::harness::{Shop, inserted_ids, position_of};
use crate::support::server::ADMIN_PASSWORD;

fn ids_until_commit(reader: &mut Reader) -> Vec<i64> {
    let events = reader.map(|event| event.unwrap().parse::<Value>().unwrap());
    inserted_ids(&events.take_while(|event| event["op"] != "commit").collect::<Vec<_>>())
}

#[test]
fn it_rides_out_restarts_and_ends_when_the_stream_is_stopped() {
    for compressed in [false, true] {
        let shop = Shop::open();
        let mut reader = shop.client().read("s", ReadOptions::new().compressed(compressed)).unwrap();
        shop.insert_wide(1..=3000, 4000);
        assert!(reader.any(|event| event.unwrap().parse::<Value>().unwrap()["after"]["id"] == 10));
        shop.kill();
        std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(ids_until_commit(&mut reader), Vec::from_iter(11..=3000)));
            shop.restart();
        });
        shop.restart();
        shop.insert(3001..=3001);
        assert_eq!(ids_until_commit(&mut reader), [3001]);
        shop.sql("CALL DBMS_YSTREAM_ADM.STOP('s')");
        assert_eq!(reader.last().unwrap().unwrap_err().kind(), ErrorKind::Stopped);
    }
}

#[test]
fn it_leaves_a_silent_connection_and_waits_until_the_server_has_too() {
    let shop = Shop::open();
    let network = Proxy::to(shop.http_port());
    let client =
        Client::new(&format!("http://127.0.0.1:{}", network.port()), "admin", ADMIN_PASSWORD).unwrap();
    let (tell, causes) = mpsc::channel();
    let reader = client.with_silence_timeout(Duration::from_secs(1)).read("s", ReadOptions::new()).unwrap();
    let mut reader = reader.on_retry(move |cause| tell.send(cause.kind()).unwrap());
    shop.insert(1..=1);
    assert_eq!(ids_until_commit(&mut reader), [1]);
    network.stall();
    shop.insert(2..=2);
    let reading = std::thread::spawn(move || ids_until_commit(&mut reader));
    assert!(causes.iter().any(|cause| cause == ErrorKind::InUse));
    network.cut();
    assert_eq!(reading.join().unwrap(), [2]);
}

#[test]
fn each_refusal_has_its_kind() {
    let (shop, other) = (Shop::open(), Shop::open());
    shop.add_sales_stream();
    shop.sql("CREATE USER guest IDENTIFIED BY 'pw'; CALL DBMS_YSTREAM_ADM.CREATE('new')");
    let user = |name, password| Client::new(&shop.http_url(), name, password).unwrap();
    let refusal = |client: Client, stream| client.read(stream, ReadOptions::new()).unwrap_err().kind();
    assert_eq!(refusal(user("sales", "wrong"), "own"), ErrorKind::Login);
    assert_eq!(refusal(user("guest", "pw"), "own"), ErrorKind::Denied);
    assert_eq!(refusal(shop.client(), "no/such stream"), ErrorKind::NotFound);
    assert_eq!(refusal(shop.client(), "new"), ErrorKind::Stopped);
    other.insert(1..=1);
    let foreign = ReadOptions::new().after(position_of(&other.read_all("s"), 1));
    assert_eq!(shop.client().read("s", foreign).unwrap_err().kind(), ErrorKind::Gap);

    let reader = user("sales", "pw").read("own", ReadOptions::new()).unwrap();
    assert_eq!(refusal(user("sales", "pw"), "own"), ErrorKind::InUse);
    shop.sql("REVOKE YSTREAM_CAPTURE FROM sales");
    assert_eq!(reader.last().unwrap().unwrap_err().kind(), ErrorKind::Denied);
    shop.kill();
    assert_eq!(refusal(shop.client(), "s"), ErrorKind::Unreachable);
}

#[test]
fn sql_gives_the_results_before_an_error() {
    let shop = Shop::open();
    let outcome = shop.client().sql(Some("shop"), "SELECT $1 AS a", &[json!("it's")]).unwrap();
    assert_eq!((&outcome.results[0].rows, outcome.error), (&vec![vec![json!("it's")]], None));
    let outcome = shop.client().sql(None, "SELECT 1; CALL DBMS_YSTREAM_ADM.START('nope')", &[]).unwrap();
    assert_eq!((outcome.results.len(), &*outcome.error.unwrap().sqlstate), (1, "42704"));
    assert_eq!(shop.client().sql(Some("nope"), "SELECT 1", &[]).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_proxy_in_the_environment_is_not_used_for_this_host() {
    let (shop, proxy) = (Shop::open(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", proxy.local_addr().unwrap());
    shop.command(["sql", "SELECT 1"]).env("HTTP_PROXY", &url).env("ALL_PROXY", &url).run().succeeded();
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err());
}
