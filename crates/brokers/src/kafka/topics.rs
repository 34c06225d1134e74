//! Finds how many partitions a topic has, and makes a topic that is missing.

use std::pin::pin;
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaErrorCode as Code;
use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};

use super::producer::Producer;
use super::{Kafka, failures};
use crate::waiting::TICK;

pub fn partition_count(kafka: &Kafka, producer: &Producer, topic: &str, stop: &StopFlag) -> Result<usize> {
    let (began, mut is_made) = (Instant::now(), false);
    loop {
        let metadata = producer.metadata(Some(topic))?;
        let found = metadata.topics().iter().find(|found| found.name() == topic);
        let code = match found.map(|found| (found.error().map(Code::from), found.partitions().len())) {
            Some((None, count @ 1..)) => return Ok(count),
            Some((Some(code), _)) => code,
            _ => Code::UnknownTopicOrPartition,
        };
        if matches!(code, Code::UnknownTopicOrPartition | Code::UnknownTopic) && !is_made {
            create(kafka, topic, stop)?;
            is_made = true;
            continue;
        }
        // It takes a moment for every broker to hear of a new topic.
        let error = failures::of_request(&kafka.name, &format!("find the topic {topic}"), code);
        if error.kind != ErrorKind::Unreachable || began.elapsed() > kafka.timeout {
            return Err(error);
        }
        stop.sleep(TICK);
    }
}

fn create(kafka: &Kafka, topic: &str, stop: &StopFlag) -> Result<()> {
    let admin: AdminClient<DefaultClientContext> = (kafka.config.create())
        .map_err(|_| Error::failed(format!("cannot set up a client to make the topic {topic}")))?;
    let [partitions, replicas] =
        [kafka.partitions, kafka.replicas].map(|count| count.map_or(-1, |count| count as i32));
    let wanted = [NewTopic::new(topic, partitions, TopicReplication::Fixed(replicas))];
    let options = AdminOptions::new().request_timeout(Some(kafka.timeout));
    // The client's own thread does the work, and ends it at the timeout.
    let mut request = pin!(admin.create_topics(&wanted, &options));
    let outcome = loop {
        if let Poll::Ready(outcome) = request.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
            break outcome;
        }
        stop.check()?;
        stop.sleep(Duration::from_millis(5));
    };
    let code = match outcome {
        Ok(results) => results.into_iter().find_map(Result::err).map(|(_, code)| code),
        Err(rdkafka::error::KafkaError::AdminOp(code)) => Some(code),
        Err(_) => Some(Code::Unknown),
    };
    match code {
        None | Some(Code::TopicAlreadyExists) => Ok(()),
        Some(code) => {
            let error = failures::of_request(&kafka.name, &format!("make the topic {topic}"), code);
            let is_unsupported = matches!(code, Code::UnsupportedFeature | Code::UnsupportedVersion);
            Err(if is_unsupported { error.with_fix("make the topic yourself") } else { error })
        }
    }
}
