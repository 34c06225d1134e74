//! What each route answers, and to whom.

use serde_json::json;

use super::harness::{Shop, position_of};
use super::wire::{Wire, admin, get, head, login, post};
use crate::support::server::{ADMIN_PASSWORD, Served};

const JSON: &str = "Content-Type: application/json\r\n";

#[test]
fn every_documented_route_exists_and_asks_for_a_login_as_documented() {
    let shop = Shop::open();
    let document = get(&shop, "/v1/openapi.json", "").json();
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/v1/streams/{name}/events"));
    for (path, operations) in paths {
        let path = path.replace("{name}", "s");
        for (method, operation) in operations.as_object().unwrap() {
            let answer = Wire::sending(&shop, &head(&method.to_uppercase(), &path, "")).answer();
            let is_open = operation["security"] == json!([]);
            // That route takes its password in a body.
            let refusal = if path == "/v1/login" { 415 } else { 401 };
            assert_eq!(answer.status, if is_open { 200 } else { refusal }, "{method} {path}");
            let wrong = Wire::sending(&shop, &head("DELETE", &path, &admin())).answer();
            assert!(
                wrong.assert_refused(405, "DELETE").header("allow").unwrap().contains(&method.to_uppercase())
            );
        }
    }
    get(&shop, "/v1/streams", "").assert_refused(404, "/v1/openapi.json");
}

#[test]
fn a_stream_is_read_only_with_the_right_to() {
    let shop = Shop::open();
    shop.add_sales_stream();
    shop.sql("CREATE USER guest IDENTIFIED BY 'pä:ss'");
    let malformed =
        ["", "Authorization: Basic !\r\n", "Authorization: Basic YQ==\r\n", "Authorization: x\r\n"];
    for headers in
        malformed.map(String::from).into_iter().chain([login("sales", "no"), login("nobody", "pw")])
    {
        let answer = get(&shop, "/v1/streams/own/events", &headers);
        assert!(
            answer.assert_refused(401, "password").header("www-authenticate").unwrap().starts_with("Basic ")
        );
    }
    let guest = login("guest", "pä:ss");
    shop.insert(1..=1);
    let body = json!({ "position": position_of(&shop.read_all("s"), 1) }).to_string();
    get(&shop, "/v1/streams/own/events", &guest).assert_refused(403, "own");
    post(&shop, "/v1/streams/own/ack", &guest, &body).assert_refused(403, "own");
    assert_eq!(get(&shop, "/v1/streams/own/events", &login("sales", "pw")).status, 200);
    assert_eq!(get(&shop, "/v1/streams/s/events", &guest).status, 200);
}

#[test]
fn a_read_that_cannot_begin_says_why() {
    let (shop, other) = (Shop::open(), Shop::open());
    let events = |query: &str| get(&shop, &format!("/v1/streams/s/events?{query}"), &admin());
    events("aftr=1").assert_refused(400, r#"did you mean "after""#);
    events("x").assert_refused(400, "after, until, format");
    events("after=").assert_refused(400, "not a position");
    events("until=never").assert_refused(400, "until=caught-up");
    events("format=avro").assert_refused(400, "debezium-schema");
    events("format=native&format=native").assert_refused(400, "twice");
    get(&shop, "/v1/streams/nope/events", &admin()).assert_refused(404, "nope");
    get(&shop, "/v1/streams/%ff/events", &admin()).assert_refused(400, "UTF-8");

    other.insert(1..=1);
    events(&format!("after={}", position_of(&other.read_all("s"), 1))).assert_refused(410, "log");
    shop.insert(1..=1);
    let log = position_of(&shop.read_all("s"), 1)[..8].to_owned();
    events(&format!("after={log}-7fffffffffffffff-00000000-0000000000")).assert_refused(400, "");

    shop.sql("CALL DBMS_YSTREAM_ADM.STOP('s'); CALL DBMS_YSTREAM_ADM.CREATE('new')");
    assert_eq!(events("").assert_refused(409, "STOPPED").header("retry-after"), None);
    get(&shop, "/v1/streams/new/events", &admin()).assert_refused(409, "CREATED");
}

#[test]
fn sql_takes_parameters_and_answers_with_the_status_of_its_error() {
    let shop = Shop::open();
    let sql = |body: &str| post(&shop, "/v1/sql", &(admin() + JSON), body);
    let answer =
        sql(r#"{"sql": "SELECT STATUS FROM V$YSTREAM_SERVER WHERE SERVER_NAME = $1", "parameters": ["s"]}"#);
    assert_eq!((answer.status, &answer.json()["results"][0]["rows"]), (200, &json!([["STARTED"]])));
    sql(r#"{"sql": "CALL DBMS_YSTREAM_ADM.DROP('s')"}"#).assert_refused(409, "STARTED");
    sql(r#"{"sql": "CALL DBMS_YSTREAM_ADM.DROP('t')"}"#).assert_refused(404, "t");
    sql(r#"{"sql": "SELEKT"}"#).assert_refused(400, "");
    sql(r#"{"sql": "SELECT 1", "source": "shoop"}"#).assert_refused(404, "shop");
    sql(r#"{"query": "SELECT 1"}"#).assert_refused(400, "query");
    let bare = sql(r#""CREATE USER u IDENTIFIED BY 'hunter2'""#);
    assert!(!bare.assert_refused(400, "not a JSON object").body.contains("hunter2"));
    post(&shop, "/v1/sql", &admin(), r#"{"sql": "SELECT 1"}"#).assert_refused(415, "application/json");
}

#[test]
fn a_page_of_another_site_cannot_use_a_remembered_password() {
    let shop = Shop::open();
    shop.insert(1..=1);
    let body = json!({ "position": position_of(&shop.read_all("s"), 1) }).to_string();
    let before = shop.report("s", "APPLIED_POSITION");
    for foreign in ["Origin: https://other.test\r\n", "Origin: null\r\n", "Sec-Fetch-Site: same-site\r\n"] {
        let headers = admin() + JSON + foreign;
        post(&shop, "/v1/streams/s/ack", &headers, &body).assert_refused(403, "another site");
        post(&shop, "/v1/sql", &headers, r#"{"sql": "SELECT 1"}"#).assert_refused(403, "another site");
        get(&shop, "/v1/streams/s/events", &headers).assert_refused(403, "another site");
    }
    assert_eq!(shop.report("s", "APPLIED_POSITION"), before);
    assert_eq!(
        post(&shop, "/v1/streams/s/ack", &(admin() + "Origin: http://rowcast.test\r\n"), &body).status,
        200
    );
}

#[test]
fn metrics_count_what_was_sent() {
    let shop = Shop::open();
    shop.insert(1..=3);
    shop.read_all("s");
    let metrics = get(&shop, "/metrics", "").body;
    for line in [
        "# TYPE rowcast_stream_sent_transactions_total counter",
        r#"rowcast_stream_sent_transactions_total{source="shop",stream="s"} 1"#,
        r#"rowcast_stream_state{source="shop",stream="s",state="STARTED"} 1"#,
        r#"rowcast_source_state{source="shop",state="CAPTURING"} 1"#,
        r#"rowcast_source_state{source="shop",state="FAILED"} 0"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "no {line} in\n{metrics}");
    }
}

#[test]
fn the_open_routes_tell_of_a_broken_source_without_its_address() {
    let directory = tempfile::tempdir().unwrap();
    let url = format!("postgres://u:hunter2@/hidden?host={}", directory.path().display());
    let served = Served::with_sources(&[("gone", url)]);
    let (health, metrics) = (get(&served, "/healthz", ""), get(&served, "/metrics", ""));
    assert_eq!((health.status, &health.json()["status"]), (200, &json!("degraded")));
    assert!(metrics.body.contains(r#"rowcast_source_state{source="gone",state="CAPTURING"} 0"#));
    for secret in ["hunter2", "hidden", ADMIN_PASSWORD] {
        assert!(!health.body.contains(secret) && !metrics.body.contains(secret), "{secret}");
    }
}
