//! librdkafka's mock cluster, or the broker that `ROWCAST_TEST_KAFKA` names.

use std::process::Command;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Headers, Message};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

pub use rdkafka::types::{RDKafkaApiKey as KafkaRequest, RDKafkaRespErr as KafkaFault};

const PATIENCE: Duration = Duration::from_secs(90);
const QUIET: Duration = Duration::from_secs(2);

pub struct KafkaCluster {
    /// For making faults. `None` with a real broker.
    pub mock: Option<MockCluster<'static, DefaultProducerContext>>,
    pub brokers: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KafkaRecord {
    pub partition: usize,
    /// Like `name=value,name=value`.
    pub headers: String,
    pub key: Option<String>,
    pub value: Option<String>,
}

impl KafkaCluster {
    /// The mock has three brokers.
    pub fn any() -> Self {
        std::env::var("ROWCAST_TEST_KAFKA")
            .map_or_else(|_| Self::mock(3), |brokers| Self { mock: None, brokers })
    }

    /// It makes topics of four partitions, and keeps 5 MB of each.
    pub fn mock(brokers: i32) -> Self {
        let mock = MockCluster::new(brokers).unwrap();
        Self { brokers: mock.bootstrap_servers(), mock: Some(mock) }
    }

    pub fn url(&self) -> String {
        format!("kafka://{}", self.brokers)
    }

    /// Makes a mock broker answer nothing until [`Self::revive`]. The mock's own `broker_down` binds the port anew,
    /// and aborts the process if a child that another test is starting still holds the old socket.
    pub fn freeze(&self, broker: i32) {
        self.mock.as_ref().unwrap().broker_round_trip_time(broker, Duration::from_secs(1000)).unwrap();
    }

    pub fn revive(&self, broker: i32) {
        self.mock.as_ref().unwrap().broker_round_trip_time(broker, Duration::ZERO).unwrap();
    }

    /// All of a topic, in order within each partition.
    pub fn read(&self, topic: &str) -> Vec<KafkaRecord> {
        // Debian's kcat is too old for some brokers.
        let mut records = if self.mock.is_some() { self.read_with_kcat(topic) } else { self.consume(topic) };
        records.sort_by_key(|record| record.partition);
        records
    }

    fn read_with_kcat(&self, topic: &str) -> Vec<KafkaRecord> {
        let mut kcat = Command::new("timeout");
        kcat.args(["90", "kcat", "-C", "-e", "-q", "-Z", "-b", &self.brokers, "-t", topic]);
        kcat.args(["-X", "fetch.wait.max.ms=10", "-f", "%p\t%h\t%k\t%s\n"]);
        let output = kcat.output().unwrap();
        assert!(output.status.success(), "kcat failed: {}", String::from_utf8_lossy(&output.stderr));
        let record = |line: &str| {
            let fields: Vec<_> = line.split('\t').collect();
            let [key, value] = [fields[2], fields[3]].map(|text| (text != "NULL").then(|| text.to_owned()));
            KafkaRecord { partition: fields[0].parse().unwrap(), headers: fields[1].into(), key, value }
        };
        String::from_utf8(output.stdout).unwrap().lines().map(record).collect()
    }

    fn consume(&self, topic: &str) -> Vec<KafkaRecord> {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", &self.brokers)
            .set("group.id", topic)
            .set("enable.auto.commit", "false");
        let consumer: BaseConsumer = config.create().unwrap();
        let (mut partitions, mut count) = (TopicPartitionList::new(), 0);
        for partition in consumer.fetch_metadata(Some(topic), PATIENCE).unwrap().topics()[0].partitions() {
            partitions.add_partition_offset(topic, partition.id(), Offset::Offset(0)).unwrap();
            count += consumer.fetch_watermarks(topic, partition.id(), PATIENCE).unwrap().1 as usize;
        }
        consumer.assign(&partitions).unwrap();
        let text = |bytes: Option<&[u8]>| bytes.map(|bytes| String::from_utf8(bytes.to_vec()).unwrap());
        let (mut records, began) = (Vec::new(), Instant::now());
        let mut heard = began;
        // Tansu puts a partition's end just past the first record of its last batch.
        while records.len() < count || heard.elapsed() < QUIET {
            assert!(began.elapsed() < PATIENCE, "only {} of {count} records came", records.len());
            let Some(Ok(message)) = consumer.poll(Duration::from_millis(100)) else { continue };
            heard = Instant::now();
            let headers = message.headers().into_iter().flat_map(|headers| headers.iter());
            let headers = headers.map(|header| format!("{}={}", header.key, text(header.value).unwrap()));
            records.push(KafkaRecord {
                partition: message.partition() as usize,
                headers: headers.collect::<Vec<_>>().join(","),
                key: text(message.key()),
                value: text(message.payload()),
            });
        }
        records
    }
}
