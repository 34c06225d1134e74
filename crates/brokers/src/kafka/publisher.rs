//! Sends each message to its partition, and goes on in order after a broker has refused some.

use std::time::{Duration, Instant};

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::types::RDKafkaErrorCode as Code;
use rowcast_model::{Error, Result, Table};
use rowcast_sinks::{Context, Deletes};

use super::naming::Naming;
use super::producer::{Fate, Producer, Record};
use super::{Kafka, failures, partitioner, properties, topics};
use crate::outbox::{Broker, Letter, Outbox};

/// How long it takes to notice new partitions, as in Kafka's own clients.
const REFRESH_EVERY: Duration = Duration::from_secs(300);
/// More than a message's headers and framing.
const OVERHEAD_BYTES: usize = 200;
/// Bounds memory where much news meets many partitions.
const MOST_PARCELS: usize = 50_000;

struct Topic {
    name: String,
    /// For each partition, the round in which this producer first wrote to it.
    first_rounds: Vec<Option<u64>>,
    refreshed: Instant,
    /// A compacted topic does.
    demands_keys: bool,
}

/// A letter on its way to one partition.
#[derive(Clone, Copy)]
struct Parcel<'a> {
    letter: &'a Letter,
    partition: usize,
}

pub struct Publisher {
    kafka: Kafka,
    context: Context,
    producer: Producer,
    naming: Naming,
    topics: Vec<Topic>,
    largest_message: usize,
    /// Counts the times that all that was sent was known to be stored.
    round: u64,
}

fn size(letter: &Letter) -> usize {
    [&letter.key, &letter.value].into_iter().flatten().map(|span| span.len()).sum::<usize>() + OVERHEAD_BYTES
}

impl Publisher {
    pub fn connect(kafka: &Kafka, context: &Context) -> Result<Self> {
        let prefix = kafka.prefix.clone().unwrap_or_else(|| context.origin.name.clone());
        Ok(Self {
            kafka: kafka.clone(),
            context: context.clone(),
            producer: Producer::connect(kafka, context)?,
            naming: Naming::open(prefix, context.renames.clone(), context.directory.as_deref())?,
            topics: Vec::new(),
            largest_message: properties::size(&kafka.config, "message.max.bytes")?,
            round: 0,
        })
    }

    fn look_up(&self, name: String, demands_keys: bool) -> Result<Topic> {
        let count = topics::partition_count(&self.kafka, &self.producer, &name, &self.context.stop)?;
        Ok(Topic { name, first_rounds: vec![None; count], refreshed: Instant::now(), demands_keys })
    }

    /// News goes to every partition, so that it has its place among each key's messages.
    fn address<'a>(&mut self, outbox: &Outbox, letters: &mut &'a [Letter]) -> Result<Vec<Parcel<'a>>> {
        let (mut parcels, now) = (Vec::with_capacity(letters.len()), Instant::now());
        while let Some((letter, rest)) = letters.split_first()
            && (parcels.len() < MOST_PARCELS || letter.part > 0)
        {
            *letters = rest;
            let topic = &self.topics[letter.route];
            if now > topic.refreshed + REFRESH_EVERY {
                self.topics[letter.route] = self.look_up(topic.name.clone(), topic.demands_keys)?;
            }
            let count = self.topics[letter.route].first_rounds.len();
            let only = outbox.text(&letter.key).map_or(0, |key| partitioner::partition(key, count));
            let partitions = if letter.is_news { 0..count } else { only..only + 1 };
            parcels.extend(partitions.map(|partition| Parcel { letter, partition }));
        }
        Ok(parcels)
    }

    fn deliver(&mut self, outbox: &Outbox, mut parcels: Vec<Parcel<'_>>) -> Result<()> {
        loop {
            let fates = self.send(outbox, &parcels)?;
            if fates.iter().all(|fate| *fate == Fate::Stored) {
                return Ok(());
            }
            let parked = self.mend(outbox, &parcels, &fates)?;
            let mut fates = fates.into_iter();
            parcels
                .retain(|parcel| fates.next() != Some(Fate::Stored) && Some(parcel.letter.event) != parked);
            self.producer = Producer::connect(&self.kafka, &self.context)?;
            self.topics.iter_mut().for_each(|topic| topic.first_rounds.fill(None));
        }
    }

    fn send(&mut self, outbox: &Outbox, parcels: &[Parcel<'_>]) -> Result<Vec<Fate>> {
        self.producer.expect(parcels.len());
        for (slot, &Parcel { letter, partition }) in parcels.iter().enumerate() {
            let topic = &mut self.topics[letter.route];
            // A broker sees a gap only in the messages of a producer that it knows, so the first goes alone.
            if topic.first_rounds[partition] == Some(self.round) {
                if !self.producer.settle()? {
                    break;
                }
                self.round += 1;
            }
            topic.first_rounds[partition].get_or_insert(self.round);

            let (position, mut part) = (letter.position.text(), itoa::Buffer::new());
            let headers = OwnedHeaders::new_with_capacity(2)
                .insert(Header { key: "rowcast.position", value: Some(&position[..]) })
                .insert(Header { key: "rowcast.part", value: Some(part.format(letter.part)) });
            let stand_in =
                (topic.demands_keys && letter.key.is_none()).then(|| format!("\"{}\"", letter.position));
            let mut record =
                Record::with_opaque_to(&topic.name, slot).partition(partition as i32).headers(headers);
            record.key = outbox.text(&letter.key).or(stand_in.as_deref().map(str::as_bytes));
            record.payload = outbox.text(&letter.value);
            if !self.producer.send(record)? {
                break;
            }
        }
        self.producer.settle()?;
        self.round += 1;
        Ok(self.producer.take_fates())
    }

    /// Changes something, so that the next producer gets further. Returns an event that it has parked.
    fn mend(&mut self, outbox: &Outbox, parcels: &[Parcel<'_>], fates: &[Fate]) -> Result<Option<usize>> {
        let failed = parcels.iter().zip(fates).filter_map(|(parcel, fate)| match fate {
            Fate::Failed(code) => Some((parcel, *code)),
            _ => None,
        });
        let Some((first, code)) = failed.clone().next() else {
            return Err(failures::of_request(&self.kafka.name, "write", self.producer.fatal_error()));
        };
        let place = |parcel: &Parcel<'_>| (parcel.letter.route, parcel.partition);
        let batch = failed.filter(|(parcel, other)| place(parcel) == place(first) && *other == code);
        let batch: Vec<_> = batch.map(|(parcel, _)| parcel.letter).collect();
        let topic = &mut self.topics[first.letter.route];
        match code {
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge if batch.len() == 1 => {
                let cause =
                    format!("a message of {} bytes is too large for {}", size(first.letter), topic.name);
                let fix =
                    "raise the topic's max.message.bytes, or leave the large column out with exclude_columns";
                outbox.refuse(first.letter, Error::failed(cause).with_fix(fix))?;
                return Ok(Some(first.letter.event));
            }
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                let refused: usize = batch.into_iter().map(size).sum();
                let smaller = refused.min(properties::size(&self.kafka.config, "batch.size")?).div_ceil(2);
                self.kafka.config.set("batch.size", smaller.to_string());
            }
            Code::InvalidRecord | Code::InvalidMessage
                if !topic.demands_keys && batch.iter().any(|letter| letter.key.is_none()) =>
            {
                topic.demands_keys = true;
            }
            _ => {
                let step = format!("write to the topic {}", topic.name);
                return Err(failures::of_request(&self.kafka.name, &step, code));
            }
        }
        Ok(None)
    }
}

impl Broker for Publisher {
    fn wants_tombstones(&self) -> bool {
        self.context.deletes != Deletes::Soft
    }

    fn route(&mut self, table: &Table) -> Result<usize> {
        let name = self.naming.topic(&table.name, table.id)?;
        if let Some(known) = self.topics.iter().position(|topic| topic.name == name) {
            return Ok(known);
        }
        self.topics.push(self.look_up(name, false)?);
        Ok(self.topics.len() - 1)
    }

    fn check_size(&self, letter: &Letter) -> Result<()> {
        let (size, most) = (size(letter), self.largest_message);
        if size <= most {
            return Ok(());
        }
        Err(Error::failed(format!("a message of {size} bytes is too large, as message.max.bytes is {most}"))
            .with_fix("raise that option and the topic's max.message.bytes, or use exclude_columns"))
    }

    fn publish(&mut self, outbox: &Outbox) -> Result<()> {
        let mut letters = &outbox.letters[..];
        while !letters.is_empty() {
            let parcels = self.address(outbox, &mut letters)?;
            self.deliver(outbox, parcels)?;
        }
        Ok(())
    }

    fn idle(&mut self) -> Result<()> {
        self.producer.idle()
    }
}
