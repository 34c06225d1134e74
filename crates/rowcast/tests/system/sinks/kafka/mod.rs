//! These run on any broker. Those in `faults` need the mock cluster.

mod faults;
mod gate;

use std::collections::HashMap;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use rowcast_testkit::{KafkaCluster, KafkaFault, KafkaRecord, KafkaRequest};
use serde_json::Value;

use super::messages::{PipedShop, ids, json};
use crate::support::process::Output;

const PARTITIONS: usize = 4;

struct Rig {
    shop: PipedShop,
    cluster: KafkaCluster,
    prefix: String,
    options: Vec<String>,
}

impl Rig {
    fn on(cluster: KafkaCluster) -> Self {
        let prefix = format!("test{}", fastrand::u64(..));
        let mut options = vec![format!("prefix={prefix}")];
        options.extend(cluster.mock.is_none().then(|| format!("partitions={PARTITIONS}")));
        Self { shop: PipedShop::open(), cluster, prefix, options }
    }

    /// With its starting point set.
    fn started(cluster: KafkaCluster) -> Self {
        let rig = Self::on(cluster);
        rig.catch_up(&[], &[]).succeeded();
        rig
    }

    fn options<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        self.options.iter().map(String::as_str).chain(more.iter().copied()).collect()
    }

    #[track_caller]
    fn catch_up(&self, options: &[&str], arguments: &[&str]) -> Output {
        self.shop.catch_up(&self.cluster.url(), &self.options(options), arguments)
    }

    fn records(&self, table: &str) -> Vec<KafkaRecord> {
        self.cluster.read(&format!("{}.public.{table}", self.prefix))
    }

    fn events(&self, table: &str) -> Vec<Value> {
        self.records(table).iter().filter_map(|record| record.value.as_deref().map(json)).collect()
    }
}

fn op(record: &KafkaRecord) -> String {
    record.value.as_deref().map_or("tombstone".into(), |value| json(value)["op"].as_str().unwrap().into())
}

#[test]
fn rows_go_by_key_and_news_goes_to_every_partition() {
    let rig = Rig::on(KafkaCluster::any());
    rig.shop.db.run("INSERT INTO items SELECT generate_series(1, 40)");
    rig.catch_up(&[], &["--snapshot"]).succeeded();
    rig.shop.db.run(
        "UPDATE items SET n = 1; DELETE FROM items WHERE id = 1; UPDATE items SET id = 41 WHERE id = 2;
         TRUNCATE items; INSERT INTO items VALUES (1); INSERT INTO notes SELECT generate_series(1, 50)",
    );
    rig.catch_up(&["compression.type=lz4", "queue.buffering.max.messages=7"], &["--snapshot"]).succeeded();

    let records = rig.records("items");
    assert!(records.is_sorted_by(|a, b| (a.partition, &a.headers) < (b.partition, &b.headers)));
    let story = |id: u8| {
        let key = Some(format!(r#"{{"id":{id}}}"#));
        let home = records.iter().find(|record| record.key == key).unwrap().partition;
        let own = records
            .iter()
            .filter(|record| record.key == key || record.key.is_none() && record.partition == home);
        own.map(op).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(story(1), "snapshot_begin read snapshot_end update delete tombstone truncate insert");
    assert_eq!(story(2), "snapshot_begin read snapshot_end update tombstone truncate");
    assert_eq!(story(41), "snapshot_begin snapshot_end update truncate");
    assert!((3..=40).all(|id| story(id) == "snapshot_begin read snapshot_end update truncate"));
    assert_eq!(records.iter().filter(|record| op(record) == "truncate").count(), PARTITIONS);
    for record in records.iter().filter(|record| record.value.is_some()) {
        let position = &json(record.value.as_ref().unwrap())["position"];
        assert_eq!(record.headers, format!("rowcast.position={},rowcast.part=0", position.as_str().unwrap()));
    }
    assert_eq!(ids(&rig.events("notes")), Vec::from_iter(1..=50));
    assert_partitioned_as_by_librdkafka(&records);
}

/// Its `murmur2` is another implementation of the Java client's partitioner.
fn assert_partitioned_as_by_librdkafka(records: &[KafkaRecord]) {
    let homes = |records: &[KafkaRecord]| -> HashMap<_, _> {
        records.iter().filter_map(|record| Some((record.key.clone()?, record.partition))).collect()
    };
    let (mock, mut keys) = (KafkaCluster::mock(1), tempfile::NamedTempFile::new().unwrap());
    homes(records).keys().for_each(|key| writeln!(keys, "{key}|x").unwrap());
    let mut kcat = Command::new("kcat");
    kcat.args(["-P", "-b", &mock.brokers, "-t", "keys", "-K", "|", "-X", "partitioner=murmur2", "-l"]);
    assert!(kcat.arg(keys.path()).status().unwrap().success());
    assert_eq!(homes(records), homes(&mock.read("keys")));
}

#[test]
fn in_debeziums_format_a_new_key_is_a_delete_a_tombstone_and_a_create() {
    let rig = Rig::started(KafkaCluster::any());
    rig.shop.db.run("INSERT INTO items VALUES (1); UPDATE items SET id = 2");
    rig.catch_up(&[], &["--format", "debezium"]).succeeded();
    let mut records = rig.records("items");
    records.sort_by(|a, b| a.headers.cmp(&b.headers));
    let brief = |record: &KafkaRecord| {
        format!(
            "{} {} {}",
            op(record),
            record.key.as_ref().unwrap(),
            record.headers.rsplit('=').next().unwrap()
        )
    };
    assert_eq!(
        records.iter().map(brief).collect::<Vec<_>>(),
        [r#"c {"id":1} 0"#, r#"d {"id":1} 0"#, r#"tombstone {"id":1} 1"#, r#"c {"id":2} 2"#]
    );
}

#[test]
fn soft_deletes_leave_no_tombstone_and_topics_can_be_renamed_but_not_shared() {
    let rig = Rig::started(KafkaCluster::any());
    rig.shop.db.run(
        r#"CREATE TABLE "a b" (id int); CREATE TABLE "a$b" (id int); INSERT INTO items VALUES (1); DELETE FROM items;
           INSERT INTO "a b" VALUES (1); INSERT INTO "a$b" VALUES (2)"#,
    );
    rig.catch_up(&[], &["--deletes", "soft"]).failed_with("would share the topic", "rename");
    let rename = format!(r#"{0}.public."a$b"={0}.public.other"#, rig.prefix);
    rig.catch_up(&[], &["--deletes", "soft", "--rename", &rename]).succeeded();
    let mut records = rig.records("items");
    records.sort_by(|a, b| a.headers.cmp(&b.headers));
    records.dedup();
    assert_eq!(records.iter().map(op).collect::<Vec<_>>(), ["insert", "delete"]);
    assert!(ids(&rig.events("a_b")).iter().all(|id| *id == 1));
    assert_eq!(ids(&rig.events("other")), [2]);
}

#[test]
fn a_message_that_is_too_large_stops_the_sink_or_is_parked() {
    let rig = Rig::started(KafkaCluster::any());
    rig.shop.db.run("INSERT INTO notes VALUES (1, ''), (2, repeat('x', 1000000)), (3, '')");
    rig.catch_up(&[], &[]).failed_with("message.max.bytes is 1000000", "park");
    assert_eq!(ids(&rig.events("notes")), [1]);
    rig.shop.catch_up_parking(&rig.cluster.url(), &rig.options(&[]));
    let mut delivered = ids(&rig.events("notes"));
    delivered.dedup();
    assert_eq!((delivered, rig.shop.parked()), (vec![1, 3], vec![2]));
}

/// A real broker is not the test's to kill.
#[test]
fn kills_of_either_side_lose_and_reorder_nothing() {
    let rig = Rig::on(KafkaCluster::any());
    rig.shop.run_under_fire(&rig.cluster.url(), &rig.options(&[]), |rng| {
        let (Some(mock), broker) = (&rig.cluster.mock, rng.i32(1..=3)) else { return };
        // This fault closes the connection.
        mock.request_errors(KafkaRequest::Produce, &[KafkaFault::RD_KAFKA_RESP_ERR__TRANSPORT]);
        rig.cluster.freeze(broker);
        std::thread::sleep(Duration::from_millis(rng.u64(..200)));
        let topic = format!("{}.public.items", rig.prefix);
        mock.partition_leader(&topic, rng.i32(0..PARTITIONS as i32), Some(broker % 3 + 1)).unwrap();
        rig.cluster.revive(broker);
    });
    rig.shop.assert_every_count_in_order(&rig.events("items"));
}
