//! One idempotent producer, which knows the fate of each message. After one fails it takes no more.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::metadata::Metadata;
use rdkafka::producer::{
    BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext, PurgeConfig,
};
use rdkafka::types::RDKafkaErrorCode as Code;
use rowcast_capture::{Finding, Notices, StopFlag};
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sinks::Context;

use super::{Kafka, failures, properties};
use crate::waiting::{TICK, unless_stopped};

const SHORTEST_POLL: Duration = Duration::from_millis(1);
const FIRST_METADATA_WAIT: Duration = Duration::from_millis(250);

/// It carries the number of its slot in the list of fates.
pub type Record<'a> = BaseRecord<'a, [u8], [u8], usize>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Not sent, or given up on because another failed.
    Open,
    Stored,
    Failed(Code),
}

#[derive(Default)]
struct News {
    fates: Vec<Fate>,
    awaited: usize,
    has_failed: bool,
    /// What last went wrong with a connection.
    trouble: Option<String>,
    lasting_trouble: Option<Error>,
    all_are_down: bool,
}

struct Listener {
    cluster: String,
    news: Mutex<News>,
    debug_log: Option<Arc<dyn Notices>>,
}

impl ClientContext for Listener {
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        if let Some(observer) = &self.debug_log {
            observer.notice(&Finding::warning(format!("librdkafka: {facility} {}", crate::shown(message))));
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let mut news = self.news.lock();
        match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
            Code::AllBrokersDown => news.all_are_down = true,
            code => {
                news.trouble = Some(crate::shown(reason));
                let lasting = failures::of_connection(&self.cluster, code, reason);
                news.lasting_trouble = news.lasting_trouble.take().or(lasting);
            }
        }
    }
}

impl ProducerContext for Listener {
    type DeliveryOpaque = usize;

    fn delivery(&self, outcome: &DeliveryResult<'_>, slot: usize) {
        let fate = match outcome.as_ref().map_err(|(error, _)| error.rdkafka_error_code()) {
            Ok(_) => Fate::Stored,
            Err(None | Some(Code::PurgeQueue | Code::PurgeInflight | Code::Fatal)) => Fate::Open,
            Err(Some(code)) => Fate::Failed(code),
        };
        let mut news = self.news.lock();
        news.awaited = news.awaited.saturating_sub(1);
        news.has_failed |= fate != Fate::Stored;
        if let Some(place) = news.fates.get_mut(slot) {
            *place = fate;
        }
    }
}

pub struct Producer {
    inner: Arc<BaseProducer<Listener>>,
    timeout: Duration,
    stop: StopFlag,
}

impl Producer {
    pub fn connect(kafka: &Kafka, context: &Context) -> Result<Self> {
        let debug_log = properties::is_debugging(&kafka.config).then(|| context.observer.clone());
        let listener = Listener { cluster: kafka.name.clone(), news: Mutex::default(), debug_log };
        let inner = kafka.config.create_with_context(listener).map_err(|error| {
            let why = if let KafkaError::ClientCreation(why) = error { why } else { "no reason".into() };
            Error::failed(format!("librdkafka refuses the options: {}", crate::shown(&why)))
                .with_fix("mend them; for SASL, set sasl.mechanism to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
        })?;
        let producer = Self { inner: Arc::new(inner), timeout: kafka.timeout, stop: context.stop.clone() };
        producer.metadata(None)?;
        Ok(producer)
    }

    /// Of one topic, which a broker may make on being asked for it, or of all.
    pub fn metadata(&self, topic: Option<&str>) -> Result<Metadata> {
        let (began, mut wait) = (Instant::now(), FIRST_METADATA_WAIT);
        self.idle()?;
        self.news().all_are_down = false;
        loop {
            let (inner, topic) = (self.inner.clone(), topic.map(str::to_owned));
            let fetch = move || inner.client().fetch_metadata(topic.as_deref(), wait);
            if let Ok(metadata) = unless_stopped(&self.stop, fetch)? {
                return Ok(metadata);
            }
            self.poll(TICK)?;
            let left = self.timeout.saturating_sub(began.elapsed());
            if left.is_zero() || self.news().all_are_down {
                return Err(self.unreachable());
            }
            wait = left.min(wait * 2);
        }
    }

    /// Begins a new list of fates.
    pub fn expect(&self, count: usize) {
        self.news().fates = vec![Fate::Open; count];
    }

    /// Returns false if it takes no more.
    pub fn send(&self, mut record: Record<'_>) -> Result<bool> {
        loop {
            let Err((error, unsent)) = self.inner.send(record) else {
                self.news().awaited += 1;
                return Ok(true);
            };
            let code = match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
                Code::QueueFull if self.news().awaited > 0 => {
                    if !self.settle()? {
                        return Ok(false);
                    }
                    record = unsent;
                    continue;
                }
                // It does not fit even an empty queue.
                Code::QueueFull => Code::MessageSizeTooLarge,
                code => code,
            };
            // Those before it go first.
            if self.settle()? && code != Code::Fatal {
                self.news().fates[unsent.delivery_opaque] = Fate::Failed(code);
            }
            self.news().has_failed = true;
            return Ok(false);
        }
    }

    /// Waits for the fate of all that was sent, and tells whether all is stored.
    pub fn settle(&self) -> Result<bool> {
        let (mut last_progress, mut last_awaited) = (Instant::now(), usize::MAX);
        loop {
            let (awaited, has_failed) = {
                let news = self.news();
                (news.awaited, news.has_failed)
            };
            if awaited == 0 {
                return Ok(!has_failed);
            }
            if has_failed {
                self.inner.purge(PurgeConfig::default().queue());
            }
            if awaited < last_awaited {
                (last_progress, last_awaited) = (Instant::now(), awaited);
            } else if last_progress.elapsed() > self.timeout {
                return Err(self.unreachable());
            }
            self.poll((last_progress.elapsed() / 8).clamp(SHORTEST_POLL, TICK))?;
        }
    }

    pub fn take_fates(&self) -> Vec<Fate> {
        std::mem::take(&mut self.news().fates)
    }

    /// Why the producer has ended, if no message says.
    pub fn fatal_error(&self) -> Code {
        self.inner.client().fatal_error().map_or(Code::Unknown, |(code, _)| code)
    }

    /// Takes librdkafka's reports, which would pile up.
    pub fn idle(&self) -> Result<()> {
        self.poll(SHORTEST_POLL)
    }

    fn poll(&self, time: Duration) -> Result<()> {
        self.inner.poll(time);
        self.stop.check()?;
        self.news().lasting_trouble.take().map_or(Ok(()), Err)
    }

    fn news(&self) -> parking_lot::MutexGuard<'_, News> {
        self.inner.context().news.lock()
    }

    fn unreachable(&self) -> Error {
        let why = self.news().trouble.take().unwrap_or_else(|| format!("no answer in {:?}", self.timeout));
        Error::new(ErrorKind::Unreachable, format!("cannot reach {}: {why}", self.inner.context().cluster))
            .with_fix(
                "check that the brokers run at the addresses that they advertise, and security.protocol",
            )
    }
}

impl Drop for Producer {
    /// A call for metadata may keep the client alive, and it must send nothing after its successor begins.
    fn drop(&mut self) {
        self.inner.purge(PurgeConfig::default().queue().inflight());
    }
}
