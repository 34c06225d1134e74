use serde_json::json;

use super::harness::{Shop, inserted_ids, position_of};
use super::wire::{admin, post};

const ACK: &str = "/v1/streams/s/ack";

#[test]
fn a_read_begins_after_the_acknowledged_position_which_never_moves_back() {
    let shop = Shop::open();
    shop.insert(1..=4);
    let events = shop.read_all("s");
    let as_curl_sends = admin() + "Content-Type: application/x-www-form-urlencoded\r\n";
    for (id, held) in [(2, 2), (1, 2), (3, 3), (3, 3)] {
        let answer =
            post(&shop, ACK, &as_curl_sends, &json!({ "position": position_of(&events, id) }).to_string());
        assert_eq!(answer.json(), json!({ "position": position_of(&events, held) }));
        assert_eq!(inserted_ids(&shop.read_all("s")), Vec::from_iter(held + 1..=4));
    }
}

#[test]
fn a_durable_acknowledgement_survives_a_kill_that_follows_at_once() {
    let shop = Shop::open();
    shop.sql(
        "CALL DBMS_YSTREAM_ADM.STOP('s'); CALL DBMS_YSTREAM_ADM.SET_PARAMETER('s', 'CHECKPOINT_INTERVAL', '3600');
         CALL DBMS_YSTREAM_ADM.START('s')",
    );
    shop.insert(1..=3);
    shop.client().acknowledge_durably("s", position_of(&shop.read_all("s"), 2)).unwrap();
    shop.kill();
    shop.restart();
    assert_eq!(inserted_ids(&shop.read_all("s")), [3]);
}

#[test]
fn a_bad_acknowledgement_is_refused_and_moves_nothing() {
    let shop = Shop::open();
    shop.insert(1..=1);
    let position = position_of(&shop.read_all("s"), 1).to_owned();
    let (log, rest) = position.split_at(8);
    let other_log = format!("{:08x}{rest}", !u32::from_str_radix(log, 16).unwrap());
    for (body, status, words) in [
        (String::new(), 400, "not a JSON object"),
        (format!("position={position}"), 400, r#"{"position": "..."}"#),
        (json!({}).to_string(), 400, "position"),
        (json!({ "position": 7 }).to_string(), 400, "string"),
        (json!({ "position": "7" }).to_string(), 400, "not a position"),
        (json!({ "position": position, "durabel": true }).to_string(), 400, "durable"),
        (json!({ "position": format!("{log}-7fffffffffffffff-00000000-0000000000") }).to_string(), 400, ""),
        (json!({ "position": other_log }).to_string(), 410, "log"),
    ] {
        post(&shop, ACK, &admin(), &body).assert_refused(status, words);
    }
    let body = json!({ "position": position }).to_string();
    post(&shop, "/v1/streams/nope/ack", &admin(), &body).assert_refused(404, "nope");
    post(&shop, &format!("{ACK}?durable=true"), &admin(), &body).assert_refused(400, "durable");
    assert_eq!(inserted_ids(&shop.read_all("s")), [1]);
}
