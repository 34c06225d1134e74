//! Requests that are too large, too slow or too many.

use super::harness::Shop;
use super::wire::{Wire, admin, get, head, post};
use crate::support::server::Served;
use crate::support::wait::wait_until;

const ACK: &str = "/v1/streams/s/ack";

#[test]
fn oversized_and_malformed_requests_are_refused() {
    let shop = Shop::open();
    let padding = |bytes| format!("X-Padding: {}\r\n", "x".repeat(bytes));
    assert_eq!(get(&shop, "/healthz", &padding(16_000)).status, 200);
    assert_eq!(get(&shop, "/healthz", &padding(16_400)).status, 431);
    assert_eq!(Wire::sending(&shop, "\0\0\0\x08 not HTTP\r\n\r\n").answer().status, 400);

    let json = admin() + "Content-Type: application/json\r\n";
    let padded = |bytes: usize| format!("{}{}", " ".repeat(bytes - 18), r#"{"sql":"SELECT 1"}"#);
    assert_eq!(post(&shop, "/v1/sql", &json, &padded(2 << 20)).status, 200);
    post(&shop, "/v1/sql", &json, &padded((2 << 20) + 1)).assert_refused(413, "2048 KB");
    let announced = head("POST", ACK, &(admin() + "Content-Length: 99999999999\r\n"));
    Wire::sending(&shop, &announced).answer().assert_refused(413, "4 KB");
    let chunked =
        head("POST", ACK, &(admin() + "Transfer-Encoding: chunked\r\n")) + &"1\r\n \r\n".repeat(4097);
    Wire::sending(&shop, &chunked).answer().assert_refused(413, "4 KB");
}

#[test]
fn silent_slow_and_idle_connections_are_closed() {
    let shop = Shop::with_settings("[listen]\nrequest_timeout = \"1s\"");
    let silent = Wire::sending(&shop, "");
    let slow_head = Wire::sending(&shop, "GET /healthz HTTP/1.1\r\nHo");
    let mut slow_body =
        Wire::sending(&shop, &(head("POST", ACK, &(admin() + "Content-Length: 9\r\n")) + "{"));
    let mut idle = Wire::sending(&shop, &head("GET", "/healthz", ""));
    assert_eq!(idle.answer().status, 200);
    slow_body.answer().assert_refused(408, "request_timeout");
    for wire in [silent, slow_head, slow_body, idle] {
        wire.assert_closes();
    }
}

#[test]
fn connections_beyond_the_limit_are_told_so() {
    let shop = Shop::open();
    shop.edit_config(|config| {
        config.replace("[listen]", "[listen]\nmax_connections = 3\nrequest_timeout = \"90s\"")
    });
    shop.restart();
    let served_connection = |served: &Served| {
        let mut wire = Wire::sending(served, &head("GET", "/", ""));
        assert_eq!(wire.answer().status, 200);
        wire
    };
    let mut held: Vec<_> = (0..3).map(|_| served_connection(&shop)).collect();
    let mut excess = Wire::sending(&shop, &head("GET", "/", ""));
    assert_eq!(excess.answer().assert_refused(503, "max_connections").header("retry-after"), Some("1"));
    excess.assert_closes();
    held.pop();
    wait_until("a connection is free", || get(&shop, "/", "").status == 200);
}

#[test]
fn a_port_that_is_in_use_is_named() {
    for (setting, port_of) in [("sql", Served::sql_port as fn(&Served) -> u16), ("http", Served::http_port)] {
        let shop = Shop::open();
        shop.kill();
        let address = format!("127.0.0.1:{}", port_of(&shop));
        let _taken = std::net::TcpListener::bind(&address).unwrap();
        shop.command(["serve"]).run().failed_with(&address, &format!("`{setting}` under [listen]"));
    }
}
