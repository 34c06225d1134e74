//! A topic for each table, through librdkafka.

mod failures;
mod naming;
mod partitioner;
mod producer;
mod properties;
mod publisher;
mod topics;

use std::time::Duration;

use rdkafka::ClientConfig;
use rowcast_model::{Error, Result};
use rowcast_sinks::{Context, Destination, Options, Sink};

use self::publisher::Publisher;
use crate::outbox::BrokerSink;
use crate::settings::{self, Address};

#[derive(Clone)]
pub struct Kafka {
    name: String,
    config: ClientConfig,
    prefix: Option<String>,
    /// Of the topics that are made. `None` leaves it to the broker.
    partitions: Option<u32>,
    replicas: Option<u32>,
    timeout: Duration,
}

impl Kafka {
    /// `rest` follows `://`.
    pub fn new(rest: &str, options: &Options) -> Result<Self> {
        let brokers = Address::list(rest, 9092).as_deref().map(Address::join).ok_or_else(|| {
            Error::usage("the URL of Kafka is not valid").with_fix(
                "write it like kafka://host:9092,host:9092; a login goes in the options sasl.username and \
                 sasl.password, and topics are named with prefix or rename",
            )
        })?;
        let partitions = settings::number(options, "partitions", 1..=100_000)?;
        let replicas = settings::number(options, "replicas", 1..=100)?;
        let mut config = properties::config(&brokers, options)?;
        if partitions.or(replicas).is_some() {
            // The broker would use its own numbers.
            config.set("allow.auto.create.topics", "false");
        }
        Ok(Self {
            name: format!("kafka://{brokers}"),
            config,
            prefix: options.value("prefix", naming::checked)?,
            partitions,
            replicas,
            timeout: settings::timeout(options)?,
        })
    }
}

impl Destination for Kafka {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn connect(&self, context: &Context) -> Result<Box<dyn Sink>> {
        Ok(Box::new(BrokerSink::new(Publisher::connect(self, context)?, context)))
    }
}
