//! Debezium's format for MySQL. Each difference that the docs list is made here, and no other.

use rowcast_format::Format;
use rowcast_testkit::MysqlDatabase;
use serde_json::{Value, json};

use super::recording::{assert_same_but_for, payload, sample};
use super::{assert_conforms, read, records_of, schema_of, serve};

fn with_true_values(mut record: Value, is_mariadb: bool) -> Value {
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
    for image in ["before", "after"] {
        let Some(row) = payload(&mut record["value"])[image].as_object_mut() else { continue };
        match (topic.as_str().unwrap(), id) {
            ("shop.shop.orders", Some(2 | 20)) => row["note"] = Value::Null,
            ("shop.shop.orders", Some(3)) if op == "u" && image == "after" => row["note"] = Value::Null,
            ("shop.shop.all_types", Some(1 | 11)) if is_mariadb => {
                row["c_json"] = r#"{"b": 1,  "a": [true, null]}"#.into()
            }
            ("shop.shop.all_types", Some(11)) => row["c_json"] = r#"{"a": [true, null], "b": 1}"#.into(),
            ("shop.shop.all_types", Some(2 | 12)) => {
                row["c_timestamp"] = "1970-01-01T00:00:01.000000Z".into();
                row["c_ubigint"] = u64::MAX.to_string().into();
                for schema in 0..2 {
                    if let Some(kind) =
                        record.pointer_mut(&format!("/value/schema/fields/{schema}/fields/7/type"))
                    {
                        *kind = "string".into();
                    }
                }
            }
            _ => {}
        }
    }
    record
}

#[test]
#[ignore = "needs ROWCAST_SAMPLES"]
fn the_debezium_sample_of_mysql_is_matched_field_for_field() {
    let db = MysqlDatabase { name: "shop".into(), ..MysqlDatabase::shared() };
    db.server.root_session().run("CREATE DATABASE shop");
    db.run(&sample("mysql.setup.sql"));
    let served = serve(&db.url());
    served.sql("EXEC DBMS_YSTREAM_ADM.SNAPSHOT('s', NULL)");
    served.read_all("s");
    db.run(&sample("mysql.changes.sql"));

    for (format, file) in [
        (Format::Debezium, "mysql.with-truncate.jsonl"),
        (Format::Debezium, "mysql.jsonl"),
        (Format::DebeziumSchema, "mysql.schemas.jsonl"),
    ] {
        let mut ours = records_of("mysql", &served, format);
        ours.retain_mut(|record| {
            file.contains("truncate") || payload(&mut record["value"]).get("op") != Some(&json!("t"))
        });
        let theirs = sample(file);
        let theirs = theirs.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let theirs = theirs.filter(|record| record["topic"] != "shop");
        let theirs = theirs.map(|record| with_true_values(record, db.server.is_mariadb())).collect();
        assert_same_but_for(&["server_id", "file", "pos", "row", "thread"], ours, theirs, file);
    }
}

#[test]
fn mysql_values_that_the_recording_lacks_fit_their_schemas() {
    let db = MysqlDatabase::shared();
    db.run(
        "CREATE TABLE t (id bigint unsigned AUTO_INCREMENT PRIMARY KEY, zero date, odd date, span time(1), flag bit DEFAULT 1,
                         spot point, line geometry)",
    );
    let served = serve(&db.url());
    let file = db.value("SHOW BINARY LOGS");
    db.run(
        "SET sql_mode = 'ALLOW_INVALID_DATES';
         INSERT INTO t VALUES (1, 0, '2021-02-31', '-00:00:00.5', 0, point(1, -2.5), ST_GeomFromText('POINT(0 0)', 3857))",
    );
    let messages = read(&served, "debezium-schema");
    let [message] = &messages[..] else { panic!("{messages:?}") };
    assert_conforms(message);
    let expected = json!({
        "id": 1, "zero": "0000-00-00", "odd": "2021-02-31", "span": -500_000, "flag": false,
        "spot": { "x": 1.0, "y": -2.5, "wkb": "AQEAAAAAAAAAAADwPwAAAAAAAATA", "srid": null },
        "line": { "wkb": "AQEAAAAAAAAAAAAAAAAAAAAAAAAA", "srid": 3857 },
    });
    assert_eq!(message["payload"]["after"], expected);
    assert_eq!(schema_of(message, "id"), json!({ "type": "int64", "optional": false }));
    assert_eq!(schema_of(message, "flag")["default"], true);

    let source = &message["payload"]["source"];
    assert_eq!(source["file"], file);
    let event = db.rows(&format!("SHOW BINLOG EVENTS IN '{file}' FROM {} LIMIT 1", source["pos"]));
    assert_eq!(event[0][2].as_deref(), Some("Gtid"));
}
