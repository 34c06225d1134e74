//! The embedded schema is the table's as of each change.

use rowcast_testkit::Database;
use serde_json::{Value, json};

use super::{assert_conforms, schema_of, snapshot};
use crate::postgres_source::harness::Consumer;
use crate::support::replay::Replay;

fn catch_up(consumer: &Consumer) -> Vec<Value> {
    let output = consumer.try_to_catch_up().succeeded();
    assert!(!output.stderr.contains("snapshot"), "{}", output.stderr);
    output.events.iter().for_each(assert_conforms);
    output.events
}

fn consumer(db: &Database) -> Consumer<'_> {
    let consumer = Consumer::new(db, Replay::strict(), &["--format", "debezium-schema"]);
    catch_up(&consumer);
    consumer
}

#[test]
fn nullability_defaults_and_labels_are_as_of_each_change_and_cost_no_snapshot() {
    let db = Database::shared();
    db.run(
        "CREATE TYPE mood AS ENUM ('sad', 'happy');
         CREATE TABLE t (id int PRIMARY KEY, day date NOT NULL DEFAULT '1970-01-02', m mood DEFAULT 'sad')",
    );
    let consumer = consumer(&db);
    for change in [
        "INSERT INTO t VALUES (1)",
        "SET DateStyle = German; ALTER TABLE t ALTER day DROP NOT NULL, ALTER day SET DEFAULT '1970-01-03'; INSERT INTO t VALUES (2)",
        "ALTER TYPE mood ADD VALUE 'ok' BEFORE 'happy'; INSERT INTO t VALUES (3)",
        "ALTER TABLE t ALTER m SET DEFAULT 'ok', ALTER day DROP DEFAULT; INSERT INTO t VALUES (4)",
        "DROP TABLE t; DROP TYPE mood; CREATE TYPE mood AS ENUM ('new');
         CREATE TABLE t (id int PRIMARY KEY, day date, m mood); INSERT INTO t VALUES (5)",
        "ALTER TYPE mood ADD VALUE 'later'",
    ] {
        if change.starts_with("DROP") {
            let summary = |message: &Value| {
                let (day, mood) = (schema_of(message, "day"), schema_of(message, "m"));
                json!([day["optional"], day["default"], mood["parameters"]["allowed"], mood["default"]])
            };
            let expected = json!([
                [false, 1, "sad,happy", "sad"],
                [true, 2, "sad,happy", "sad"],
                [true, 2, "sad,ok,happy", "sad"],
                [true, null, "sad,ok,happy", "ok"]
            ]);
            assert_eq!(Value::from_iter(catch_up(&consumer).iter().map(summary)), expected);
        }
        db.run(change);
    }
    assert_eq!(schema_of(&catch_up(&consumer)[0], "m")["parameters"]["allowed"], "new");
}

#[test]
fn with_no_event_trigger_a_null_is_never_under_a_required_schema() {
    let db = Database::shared().with_owner_role();
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL DEFAULT 7)");
    let consumer = consumer(&db);
    db.run("ALTER TABLE t ALTER n DROP NOT NULL; INSERT INTO t VALUES (1, NULL)");
    assert_eq!(catch_up(&consumer)[0]["payload"]["after"], json!({ "id": 1, "n": null }));
}

#[test]
fn a_default_is_given_in_its_columns_encoding() {
    let db = Database::shared();
    db.run(
        r"CREATE TABLE t (id serial PRIMARY KEY, a bigint DEFAULT -1, b numeric(5,2) DEFAULT 1, c varchar(9) DEFAULT 'it''s \',
              d bool DEFAULT true, e float8 DEFAULT 2, f timestamp DEFAULT '1970-01-01 00:00:01',
              g timestamptz NOT NULL DEFAULT now(), h timestamptz DEFAULT now(), i int DEFAULT 1 + 1, j varchar(9) DEFAULT NULL);
          INSERT INTO t DEFAULT VALUES",
    );
    let row = snapshot(&db.url(), "debezium-schema").remove(0);
    let defaults = ["id", "a", "b", "c", "d", "e", "f", "g", "h", "i", "j"]
        .map(|column| schema_of(&row, column)["default"].clone());
    let expected = json!([
        0,
        -1,
        "ZA==",
        "it's \\",
        true,
        2.0,
        1_000_000,
        "1970-01-01T00:00:00.000000Z",
        null,
        null,
        null
    ]);
    assert_eq!(json!(defaults), expected);
}
