//! Debezium's embedded engine, which needs no Kafka, under a small program that prints its records.

use std::fs;
use std::path::Path;
use std::process::Command;

use rowcast_testkit::{Database, PASSWORD};

/// Only what the PostgreSQL connector needs, as each jar adds to its start-up.
const JARS: [&str; 17] = [
    "debezium-api",
    "debezium-config",
    "debezium-connect-plugins",
    "debezium-connector-common",
    "debezium-connector-postgres",
    "debezium-embedded",
    "debezium-openlineage-api",
    "debezium-storage-file",
    "debezium-util",
    "connect-",
    "kafka-clients",
    "jackson-",
    "jakarta.ws.rs-api",
    "maven-artifact",
    "postgresql-",
    "sketches-java",
    "slf4j-api",
];
const SETTINGS: [&str; 14] = [
    "name=bench",
    "topic.prefix=bench",
    "connector.class=io.debezium.connector.postgresql.PostgresConnector",
    "database.hostname=127.0.0.1",
    "plugin.name=pgoutput",
    "publication.name=peers",
    "publication.autocreate.mode=disabled",
    "schema.include.list=public",
    "snapshot.mode=no_data",
    "converter.schemas.enable=false",
    "max.batch.size=8192",
    "max.queue.size=32768",
    "poll.interval.ms=10",
    "offset.storage=org.apache.kafka.connect.storage.FileOffsetBackingStore",
];

/// Prints `records` records from the slot.
pub fn command(jars: &Path, scratch: &Path, database: &Database, slot: &str, records: u64) -> Command {
    let found = fs::read_dir(jars).expect("--debezium names a directory").map(|entry| entry.unwrap());
    let needed =
        found.filter(|jar| JARS.iter().any(|name| jar.file_name().to_string_lossy().starts_with(name)));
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
        format!("database.port={}", database.server.port()),
        format!("database.dbname={}", database.name),
        format!("database.user={}", database.role),
        format!("database.password={PASSWORD}"),
        format!("slot.name={slot}"),
        format!("offset.storage.file.filename={}", scratch.join(slot).display()),
    ]);
    command
}
