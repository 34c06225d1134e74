//! Debezium's embedded engine, which needs no Kafka, under a small program that prints its records.

use std::fs;
use std::path::Path;
use std::process::Command;

use rowcast_testkit::{Database, MYSQL_ADMIN, MysqlDatabase, PASSWORD};

/// Only what a connector needs, as each jar adds to its start-up.
const JARS: [&str; 15] = [
    "debezium-api",
    "debezium-config",
    "debezium-connect-plugins",
    "debezium-connector-common",
    "debezium-embedded",
    "debezium-openlineage-api",
    "debezium-storage-file",
    "debezium-util",
    "connect-",
    "kafka-clients",
    "jackson-",
    "jakarta.ws.rs-api",
    "maven-artifact",
    "sketches-java",
    "slf4j-api",
];
const POSTGRES_JARS: [&str; 2] = ["debezium-connector-postgres", "postgresql-"];
const MYSQL_JARS: [&str; 7] = [
    "debezium-connector-binlog",
    "debezium-connector-mysql",
    "debezium-ddl-parser",
    "debezium-storage-kafka",
    "antlr4-runtime",
    "zstd-jni",
    "mysql-",
];
const SETTINGS: [&str; 9] = [
    "name=bench",
    "topic.prefix=bench",
    "database.hostname=127.0.0.1",
    "snapshot.mode=no_data",
    "converter.schemas.enable=false",
    "max.batch.size=8192",
    "max.queue.size=32768",
    "poll.interval.ms=10",
    "offset.storage=org.apache.kafka.connect.storage.FileOffsetBackingStore",
];

/// Prints `records` records from the slot.
pub fn on_postgres(jars: &Path, scratch: &Path, database: &Database, slot: &str, records: u64) -> Command {
    let mut command = engine(jars, &POSTGRES_JARS, scratch, slot, records);
    command.args([
        "connector.class=io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name=pgoutput",
        "publication.name=peers",
        "publication.autocreate.mode=disabled",
        "schema.include.list=public",
        &format!("database.port={}", database.server.port()),
        &format!("database.dbname={}", database.name),
        &format!("database.user={}", database.role),
        &format!("slot.name={slot}"),
    ]);
    command
}

/// Prints `records` records from where the reader `name` is. With none, it notes the binlog's end as that place.
pub fn on_mysql(jars: &Path, scratch: &Path, database: &MysqlDatabase, name: &str, records: u64) -> Command {
    let mut command = engine(jars, &MYSQL_JARS, scratch, name, records);
    command.args([
        "connector.class=io.debezium.connector.mysql.MySqlConnector",
        "database.server.id=4242",
        "database.allowPublicKeyRetrieval=true",
        "database.ssl.mode=disabled",
        "include.schema.changes=false",
        "tombstones.on.delete=false",
        "schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory",
        &format!("schema.history.internal.file.filename={}.history", scratch.join(name).display()),
        &format!("database.port={}", database.server.port()),
        &format!("database.include.list={}", database.name),
        &format!("database.user={MYSQL_ADMIN}"),
    ]);
    if records == 0 {
        // A place is saved only with a record.
        command.args(["heartbeat.interval.ms=100", "offset.flush.interval.ms=0"]);
    }
    command
}

fn engine(jars: &Path, connector_jars: &[&str], scratch: &Path, name: &str, records: u64) -> Command {
    let found = fs::read_dir(jars).expect("--debezium names a directory").map(|entry| entry.unwrap());
    let needed = found.filter(|jar| {
        JARS.iter().chain(connector_jars).any(|start| jar.file_name().to_string_lossy().starts_with(start))
    });
    let class_path = std::env::join_paths(needed.map(|jar| jar.path()).chain([scratch.into()])).unwrap();
    if !scratch.join("Drain.class").exists() {
        let source = scratch.join("Drain.java");
        fs::write(&source, include_str!("Drain.java")).unwrap();
        let compiled =
            Command::new("javac").args(["-proc:none", "-cp"]).arg(&class_path).arg(source).status();
        assert!(compiled.expect("javac runs").success(), "Drain.java does not compile against {jars:?}");
    }
    let mut command = Command::new("java");
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.args(["-Xmx2g", "-XX:+UseParallelGC", "-cp"]).arg(class_path);
    command.args(["Drain", &records.to_string()]).args(SETTINGS).args([
        format!("database.password={PASSWORD}"),
        format!("offset.storage.file.filename={}", scratch.join(name).display()),
    ]);
    command
}
