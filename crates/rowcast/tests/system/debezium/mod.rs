//! Debezium's formats, from real databases to each kind of reader.

mod envelopes;
mod mysql;
mod readers;
mod recording;
mod schemas;
mod types;

use std::sync::Arc;

use rowcast_format::{Encoder, Format, Origin};
use rowcast_log::{Directory, Options, Writer};
use serde_json::{Value, json};

use crate::support::process::rowcast;
use crate::support::server::Served;

/// A server with the source `shop` and the started stream `s`.
fn serve(url: &str) -> Served {
    let served = Served::with_sources(&[("shop", url)]);
    served.sql("EXEC DBMS_YSTREAM_ADM.CREATE('s')");
    served.sql("EXEC DBMS_YSTREAM_ADM.START('s')");
    served
}

/// The stream's envelopes, with no heartbeat and no end.
fn read(served: &Served, format: &str) -> Vec<Value> {
    let lines = served.open("s", &format!("until=caught-up&format={format}"));
    lines.filter(|line| line["position"].is_null()).collect()
}

/// The lines of a snapshot by `tail`.
fn snapshot(url: &str, format: &str) -> Vec<Value> {
    rowcast(["tail", url, "--snapshot", "--until-caught-up", "--format", format]).run().succeeded().events
}

/// What a broker would be sent of all that the source has committed. It stops the server.
fn records(served: &Served, format: Format) -> Vec<Value> {
    records_of("postgresql", served, format)
}

fn records_of(engine: &'static str, served: &Served, format: Format) -> Vec<Value> {
    if served.is_running() {
        served.read_all("s");
        served.kill();
    }
    let directory = Directory::lock(&served.data_dir().join("sources/shop/log-1")).unwrap();
    let writer = Writer::open(Arc::new(directory), Options::default()).unwrap();
    let origin = Origin { name: "shop".into(), engine, database: "shop".into() };
    let (mut reader, mut encoder) = (writer.log().read(None).unwrap(), Encoder::new(format, &origin));
    let parse = |json: Option<&[u8]>| json.map(|json| serde_json::from_slice::<Value>(json).unwrap());
    let mut records = Vec::new();
    while let Some(batch) = reader.next_batch().unwrap() {
        let visited = batch.for_each(|event| {
            encoder.messages(event, &mut |message| {
                let name = &event.change.table().unwrap().name;
                records.push(json!({
                    "topic": format!("shop.{}.{}", name.schema, name.table),
                    "key": parse(message.key),
                    "value": parse(message.value),
                    "key_text": message.key.map(String::from_utf8_lossy),
                    "part": message.part,
                }));
                Ok(())
            })
        });
        visited.unwrap();
    }
    records
}

/// `[op, before, after]` of each.
fn outline(envelopes: &[Value]) -> Value {
    envelopes.iter().map(|envelope| json!([envelope["op"], envelope["before"], envelope["after"]])).collect()
}

/// The schema of a column in `after`, less its name.
#[track_caller]
fn schema_of(message: &Value, column: &str) -> Value {
    let fields = message["schema"]["fields"][1]["fields"].as_array().unwrap();
    let mut field = fields.iter().find(|field| field["field"] == column).unwrap().clone();
    field.as_object_mut().unwrap().remove("field");
    field
}

/// Asserts what a converter needs: that the payload is of the schema beside it.
#[track_caller]
fn assert_conforms(message: &Value) {
    fn conforms(schema: &Value, value: &Value) -> bool {
        use base64::Engine;
        let is_within =
            |bits: u32| value.as_i64().is_some_and(|number| matches!(number >> (bits - 1), 0 | -1));
        match schema["type"].as_str().unwrap() {
            _ if value.is_null() => schema["optional"] == true,
            "boolean" => value.is_boolean(),
            "int16" => is_within(16),
            "int32" => is_within(32),
            "int64" => is_within(64),
            "float" | "double" => {
                value.is_f64() || matches!(value.as_str(), Some("NaN" | "Infinity" | "-Infinity"))
            }
            "string" => value.is_string(),
            "bytes" => value
                .as_str()
                .is_some_and(|text| base64::engine::general_purpose::STANDARD.decode(text).is_ok()),
            "array" => value
                .as_array()
                .is_some_and(|items| items.iter().all(|item| conforms(&schema["items"], item))),
            "struct" => {
                let fields = schema["fields"].as_array().unwrap();
                let is_there = |field: &Value| {
                    value.get(field["field"].as_str().unwrap()).is_some_and(|part| conforms(field, part))
                };
                value.as_object().is_some_and(|parts| parts.len() == fields.len())
                    && fields.iter().all(is_there)
            }
            other => panic!("a schema of the type {other}"),
        }
    }
    assert!(conforms(&message["schema"], &message["payload"]), "{message}");
}
