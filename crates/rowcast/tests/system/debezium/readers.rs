//! Resuming and acknowledging, with a change that is two lines.

use rowcast_client::{Client, ReadOptions};
use serde_json::{Value, json};

use super::{outline, read, serve};
use crate::sqlite_source::harness::App;
use crate::support::server::{ADMIN_PASSWORD, Served};

fn with_a_change_of_key() -> (App, Served) {
    let app = App::new("CREATE TABLE t (id INTEGER PRIMARY KEY)");
    let served = serve(app.path.to_str().unwrap());
    app.run("BEGIN; INSERT INTO t VALUES (1); UPDATE t SET id = 2; DELETE FROM t; COMMIT");
    (app, served)
}

fn ops(lines: &[Value]) -> String {
    lines
        .iter()
        .map(|line| line["op"].as_str().unwrap())
        .filter(|op| *op != "heartbeat")
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn no_line_is_skipped_wherever_a_reader_resumes() {
    let (_app, served) = with_a_change_of_key();
    let lines = read(&served, "debezium");
    let positions: Vec<_> = lines.iter().map(|line| line["source"]["position"].as_str().unwrap()).collect();
    assert!(positions.is_sorted_by(|one, next| one < next), "{positions:?}");
    let after = |line: usize| {
        ops(&Vec::from_iter(
            served.open("s", &format!("until=caught-up&format=debezium&after={}", positions[line])),
        ))
    };
    assert_eq!([0, 1, 2, 3].map(after), ["d c d end", "d c d end", "d end", "end"]);

    let client = Client::new(&served.http_url(), "admin", ADMIN_PASSWORD).unwrap();
    let options = ReadOptions::new().format("debezium-schema").until_caught_up(true).after(positions[1]);
    let events = client.read("s", options).unwrap().map(Result::unwrap).filter(|event| event.op().len() == 1);
    let heads: Vec<_> = events.map(|event| json!([event.op(), event.position()])).collect();
    assert_eq!(heads, [json!(["c", positions[2]]), json!(["d", positions[3]])]);

    served.ack("s", positions[1]);
    assert_eq!(ops(&read(&served, "debezium")), "d c d");
}

#[test]
fn stream_read_prints_only_envelopes_and_acknowledges_them() {
    let (_app, served) = with_a_change_of_key();
    let print = || {
        served.command(["stream", "read", "s", "--until-caught-up", "--format", "debezium"]).run().succeeded()
    };
    let (one, two) = (json!({ "id": 1 }), json!({ "id": 2 }));
    assert_eq!(
        outline(&print().events),
        json!([["c", null, one], ["d", one, null], ["c", null, two], ["d", two, null]])
    );
    assert_eq!(print().lines, [""; 0]);
}
