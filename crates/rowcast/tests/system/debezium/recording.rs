//! Against what Debezium itself gave for a script. Each difference that the docs list is made here, and no other.

use std::path::PathBuf;

use rowcast_format::Format;
use rowcast_testkit::Database;
use serde_json::{Value, json};

use super::{records, serve};

pub fn sample(name: &str) -> String {
    let directory = PathBuf::from(std::env::var_os("ROWCAST_SAMPLES").expect("ROWCAST_SAMPLES is set"));
    std::fs::read_to_string(directory.join("debezium").join(name)).unwrap()
}

pub fn payload(message: &mut Value) -> &mut Value {
    if message.get("payload").is_some() { &mut message["payload"] } else { message }
}

/// `fields` are those of `source` that name the run.
fn without_the_run(mut record: Value, fields: &[&str]) -> Value {
    record.as_object_mut().unwrap().retain(|name, _| ["topic", "key", "value"].contains(&name.as_str()));
    if let Some(Value::Array(fields)) = record.pointer_mut("/value/schema/fields/2/fields") {
        fields.retain(|field| field["field"] != "position");
    }
    let envelope = payload(&mut record["value"]);
    if !envelope.is_null() {
        envelope["source"].as_object_mut().unwrap().remove("position");
        let times = ["ts_ms", "ts_us", "ts_ns"];
        times.iter().for_each(|name| *envelope.get_mut(name).unwrap() = Value::Null);
        for name in times.iter().chain(&["version"]).chain(fields) {
            *envelope["source"].get_mut(name).unwrap() = Value::Null;
        }
    }
    record
}

fn with_true_values(mut record: Value) -> Value {
    let (topic, id) =
        (record["topic"].clone(), payload(&mut record["key"]).get("id").and_then(Value::as_i64));
    let envelope = payload(&mut record["value"]);
    if envelope.is_null() {
        return record;
    }
    let op = envelope["op"].clone();
    if op == "r" {
        envelope["source"]["snapshot"] = "true".into();
    }
    match (topic.as_str().unwrap(), op.as_str().unwrap(), id) {
        ("shop.public.orders", "d", _) => envelope["before"]["note"] = Value::Null,
        ("shop.public.orders", "u", Some(3)) | ("shop.public.orders", _, Some(2 | 20)) => {
            envelope["after"]["note"] = Value::Null
        }
        // 123.4500
        ("shop.public.all_types", "r" | "c", Some(1 | 11)) => {
            envelope["after"]["c_numeric"] = json!({ "scale": 4, "value": "EtZE" })
        }
        ("shop.public.all_types", _, Some(14)) => {
            for column in ["c_numeric_s", "c_numeric"] {
                payload(&mut record["value"])["after"][column] = "NaN".into();
                for image in 0..2 {
                    let fields = record.pointer_mut(&format!("/value/schema/fields/{image}/fields"));
                    let fields = fields.and_then(Value::as_array_mut).into_iter().flatten();
                    for field in fields.filter(|field| field["field"] == column) {
                        *field = json!({ "type": "string", "optional": true, "field": column });
                    }
                }
            }
        }
        _ => {}
    }
    record
}

#[track_caller]
fn assert_same(ours: Vec<Value>, file: &str) {
    let theirs =
        sample(file).lines().map(|line| with_true_values(serde_json::from_str(line).unwrap())).collect();
    assert_same_but_for(&["lsn", "txId", "sequence"], ours, theirs, file);
}

#[track_caller]
pub fn assert_same_but_for(fields: &[&str], ours: Vec<Value>, theirs: Vec<Value>, file: &str) {
    let [mut ours, mut theirs] = [ours, theirs]
        .map(|records| Vec::from_iter(records.into_iter().map(|record| without_the_run(record, fields))));
    // Tables have their snapshots in another order.
    for records in [&mut ours, &mut theirs] {
        let reads =
            records.iter().take_while(|record| payload(&mut record["value"].clone())["op"] == "r").count();
        records[..reads].sort_by_key(|record| record["topic"].to_string());
    }
    for (number, (ours, theirs)) in ours.iter().zip(&theirs).enumerate() {
        assert!(ours == theirs, "record {number} of {file}:\n{ours}\n{theirs}");
    }
    assert_eq!(ours.len(), theirs.len());
}

#[test]
#[ignore = "needs ROWCAST_SAMPLES"]
fn the_debezium_sample_is_matched_field_for_field() {
    let db = Database::shared();
    let run = |name: &str| {
        let file = db.server.write_file(name, &sample(name));
        db.run_program("psql", &["-X", "-q", "-v", "ON_ERROR_STOP=1", "-f", file.to_str().unwrap()]);
    };
    run("postgres.setup.sql");
    let served = serve(&db.url());
    served.sql("EXEC DBMS_YSTREAM_ADM.SNAPSHOT('s', NULL)");
    served.read_all("s");
    run("postgres.changes.sql");

    let without_truncates = |format| {
        let mut records = records(&served, format);
        records.retain_mut(|record| payload(&mut record["value"]).get("op") != Some(&json!("t")));
        records
    };
    assert_same(records(&served, Format::Debezium), "postgres.with-truncate.jsonl");
    assert_same(without_truncates(Format::Debezium), "postgres.jsonl");
    assert_same(without_truncates(Format::DebeziumSchema), "postgres.schemas.jsonl");
}
