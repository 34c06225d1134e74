//! Oversized, slow, malformed and too many requests.

use std::time::Duration;

use super::harness::{Shop, sqlstate};
use super::raw::{Raw, message, startup};
use crate::support::server::ADMIN_PASSWORD;
use crate::support::wait::wait_until;

const ENDLESS: &str = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

#[test]
fn an_oversized_message_is_refused_on_its_header_alone() {
    let shop = Shop::start();
    let mut raw = Raw::connect(&shop);
    raw.send(&10_001u32.to_be_bytes());
    assert_eq!(raw.answers(), "08P01 closed");

    let mut raw = Raw::connect(&shop);
    raw.send(&[&startup(0)[..], b"p", &10_001u32.to_be_bytes()].concat());
    assert_eq!(raw.answers(), "R 54000 closed");

    let mut raw = Raw::logged_in(&shop);
    raw.send(&[&b"Q"[..], &(1u32 << 30).to_be_bytes()].concat());
    assert_eq!(raw.answers(), "54000 closed");

    let mut admin = shop.admin();
    let padded = |bytes: usize| format!("SELECT 1{}", " ".repeat(bytes - 8));
    assert_eq!(admin.run(&padded(1 << 20)), ["1"]);
    admin.refuses(&padded((1 << 20) + 1), "54000", "1 MB");
}

#[test]
fn a_slow_client_is_cut_off_and_an_idle_one_is_not() {
    let shop = Shop::with(&["shop"], "[listen]\nrequest_timeout = \"3s\"");
    let mut idle = shop.admin();
    let mut silent = Raw::connect(&shop);
    let mut unanswering = Raw::connect(&shop);
    unanswering.send(&startup(0));
    let mut dripping = Raw::logged_in(&shop);
    let mut tap = Raw(dripping.0.try_clone().unwrap());
    // Each byte comes in time; the whole does not.
    let drip = std::thread::spawn(move || {
        for byte in message(b'Q', b"SELECT 12345678\0") {
            tap.send(&[byte]);
            std::thread::sleep(Duration::from_millis(300));
        }
    });
    assert_eq!(dripping.answers(), "08P01 closed");
    assert_eq!(silent.answers(), "08P01 closed");
    assert_eq!(unanswering.answers(), "R 08P01 closed");
    drip.join().unwrap();
    assert_eq!(idle.run("SELECT 1"), ["1"]);
}

#[test]
fn connections_are_limited_and_one_that_takes_no_rows_loses_its_place() {
    let shop = Shop::with(&["shop"], "[listen]\nmax_connections = 3\nrequest_timeout = \"3s\"");
    let mut others = [shop.admin(), shop.admin()];
    let mut deaf = Raw::logged_in(&shop);
    assert_eq!(sqlstate(shop.log_in("admin", ADMIN_PASSWORD, "shop")), "53300");

    deaf.send(&message(
        b'Q',
        format!("{ENDLESS} SELECT '{}' FROM n LIMIT 4000\0", "x".repeat(10_000)).as_bytes(),
    ));
    wait_until("there is room again", || shop.log_in("admin", ADMIN_PASSWORD, "shop").is_ok());
    others.iter_mut().for_each(|session| assert_eq!(session.run("SELECT 1"), ["1"]));
}

#[test]
fn prepared_statements_and_portals_are_limited() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    let mut held: Vec<_> = (0..1000).map(|_| admin.client.prepare("COMMIT").unwrap()).collect();
    assert_eq!(sqlstate(admin.client.prepare("COMMIT")), "54000");
    held.pop();
    let statement = admin.client.prepare("SELECT 1").unwrap();

    let mut transaction = admin.client.transaction().unwrap();
    let portals: Vec<_> = (0..16).map(|_| transaction.bind(&statement, &[]).unwrap()).collect();
    assert_eq!(sqlstate(transaction.bind(&statement, &[])), "54000");
    drop((transaction, portals));

    admin.run("DEALLOCATE ALL");
    assert_eq!(sqlstate(admin.client.execute(&held[0], &[])), "26000");
    let large = format!("COMMIT{}", " ".repeat(1_000_000));
    held.extend((0..4).map(|_| admin.client.prepare(&large).unwrap()));
    assert_eq!(sqlstate(admin.client.prepare(&large)), "54000");
}

#[test]
fn the_size_of_a_query_its_values_and_its_result_is_limited() {
    let shop = Shop::start();
    let mut admin = shop.admin();
    admin.refuses(&format!("SELECT 1 IN ({}1)", "1,".repeat(33_000)), "54000", "64 KB");
    admin.refuses(&format!("SELECT {}1{}", "abs(".repeat(3000), ")".repeat(3000)), "54000", "too complex");
    admin.refuses(
        "WITH RECURSIVE d (s) AS (SELECT 'x' UNION ALL SELECT s || s FROM d) SELECT count(*) FROM d",
        "54000",
        "32 KB",
    );
    let wide = format!("{ENDLESS} SELECT '{}' FROM n", "x".repeat(30_000));
    admin.refuses(&wide, "54000", "256 MB");
    assert!(shop.sql_error(&wide).contains("16 MB"));
    assert_eq!(admin.run("SELECT 1"), ["1"]);
}

#[test]
fn an_endless_query_ends_and_holds_up_no_one() {
    let shop = Shop::start();
    let endless = format!("{ENDLESS} SELECT count(*) FROM n");
    let (mut cancelled, mut left_alone) = (shop.admin(), shop.admin());
    let token = cancelled.client.cancel_token();
    std::thread::scope(|scope| {
        scope.spawn(|| left_alone.refuses(&endless, "57014", "longer than 30 s"));
        let running = scope.spawn(|| cancelled.refuses(&endless, "57014", "cancelled"));
        assert_eq!(
            shop.admin().run("EXEC DBMS_YSTREAM_ADM.CREATE('s'); SELECT STATUS FROM V$YSTREAM_SERVER"),
            ["CREATED"]
        );
        wait_until("the query is cancelled", || {
            token.cancel_query(postgres::NoTls).is_ok() && running.is_finished()
        });
    });
    assert_eq!(cancelled.run("SELECT 1"), ["1"]);
}

#[test]
fn text_that_is_not_utf8_is_refused_and_not_altered() {
    let shop = Shop::start();
    let mut raw = Raw::logged_in(&shop);
    raw.send(&message(b'Q', b"EXEC DBMS_YSTREAM_ADM.CREATE('caf\xe9')\0"));
    assert_eq!(raw.answers(), "22021 Z");
    assert_eq!(raw.exchange(&[(b'P', b"\0SELECT '\xe9'\0\0\0")]), "22021 Z");
    let bind = b"\0\0\0\0\0\x01\0\0\0\x01\xe9\0\0";
    assert_eq!(raw.exchange(&[(b'P', b"\0SELECT $1\0\0\0"), (b'B', bind)]), "1 22021 Z");
}

#[test]
fn mangled_messages_harm_no_more_than_their_connection() {
    let shop = Shop::start();
    let seed = std::env::var("ROWCAST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("seed {seed}");
    let mut rng = fastrand::Rng::with_seed(seed);
    let sound: [(u8, &[u8]); 5] = [
        (b'P', b"s\0SELECT $1\0\0\x01\0\0\x06\xa4"),
        (b'B', b"p\0s\0\0\x01\0\x01\0\x01\0\0\0\x0a\0\x01\0\0\0\0\0\0\0\x07\0\x01\0\x01"),
        (b'D', b"Pp\0"),
        (b'E', b"p\0\0\0\0\x01"),
        (b'C', b"Ss\0"),
    ];
    assert_eq!(Raw::logged_in(&shop).exchange(&sound), "1 2 T D C 3 Z");
    for _ in 0..200 {
        let mut messages = sound.map(|(tag, body)| (tag, body.to_vec()));
        let body = &mut messages[rng.usize(..5)].1;
        let place = rng.usize(..body.len());
        if rng.bool() {
            body.truncate(place)
        } else {
            body[place] = rng.u8(..)
        }
        Raw::logged_in(&shop).exchange(&messages.each_ref().map(|(tag, body)| (*tag, &body[..])));
    }
    assert_eq!(shop.admin().run("SELECT 1"), ["1"]);
    assert!(!shop.log_text().contains("panicked"));
}
