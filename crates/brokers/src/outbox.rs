//! What the sinks for Kafka and NATS share: events become messages, which go out together.

use std::ops::Range;
use std::sync::Arc;

use rowcast_format::Encoder;
use rowcast_model::{Change, Error, Event, PerTable, Position, Result, Table};
use rowcast_sinks::{Context, Refusal, Refusals, Sink, Stored};

use crate::kept::KeptEvents;

const FULL_BYTES: usize = 4 << 20;
const FULL_LETTERS: usize = 20_000;

pub trait Broker {
    fn wants_tombstones(&self) -> bool;

    /// Makes ready the table's topic or subject, and gives it a number.
    fn route(&mut self, table: &Table) -> Result<usize>;

    /// An error is the reason why the message can never be sent.
    fn check_size(&self, letter: &Letter) -> Result<()>;

    /// Returns once every letter is stored, or its event is parked.
    fn publish(&mut self, outbox: &Outbox) -> Result<()>;

    fn idle(&mut self) -> Result<()>;
}

/// One message.
#[cfg_attr(not(feature = "kafka"), allow(dead_code))]
pub struct Letter {
    /// The same for all letters of one event.
    pub event: usize,
    pub position: Position,
    pub part: u8,
    pub route: usize,
    /// Whether it concerns every row of its table.
    pub is_news: bool,
    pub key: Option<Range<usize>>,
    pub value: Option<Range<usize>>,
}

pub struct Outbox {
    pub letters: Vec<Letter>,
    text: Vec<u8>,
    events: KeptEvents,
    refusals: Arc<Refusals>,
}

impl Outbox {
    /// A letter's key or value.
    pub fn text(&self, span: &Option<Range<usize>>) -> Option<&[u8]> {
        span.clone().map(|span| &self.text[span])
    }

    /// After `Ok`, the rest of the event's letters are to be left out.
    pub fn refuse(&self, letter: &Letter, reason: Error) -> Result<()> {
        self.refusals.refuse(vec![Refusal::new(&self.events.get(letter.event), reason)])
    }
}

pub struct BrokerSink<B> {
    broker: B,
    encoder: Encoder,
    routes: PerTable<Option<usize>>,
    outbox: Outbox,
}

impl<B: Broker> BrokerSink<B> {
    pub fn new(broker: B, context: &Context) -> Self {
        let (events, refusals) = (KeptEvents::default(), context.refusals.clone());
        Self {
            broker,
            encoder: Encoder::new(context.format, &context.origin),
            routes: PerTable::default(),
            outbox: Outbox { letters: Vec::new(), text: Vec::new(), events, refusals },
        }
    }

    fn publish(&mut self) -> Result<()> {
        if !self.outbox.letters.is_empty() {
            self.broker.publish(&self.outbox)?;
        }
        self.outbox.letters.clear();
        self.outbox.events.clear();
        crate::empty(&mut self.outbox.text);
        Ok(())
    }
}

impl<B: Broker> Sink for BrokerSink<B> {
    fn stored(&self) -> Stored {
        Stored::Never
    }

    fn accept(&mut self, event: &Event<'_>) -> Result<()> {
        let Some(table) = event.change.table() else { return Ok(()) };
        let Self { broker, encoder, routes, outbox } = self;
        let is_news = matches!(
            event.change,
            Change::Truncate { .. } | Change::SnapshotBegin { .. } | Change::SnapshotEnd { .. }
        );
        let (first, known_route) = (outbox.letters.len(), routes.get(table, |_| None));
        encoder.messages(event, &mut |message| {
            if message.value.is_none() && !(broker.wants_tombstones() && message.key.is_some()) {
                return Ok(());
            }
            let route = match *known_route {
                Some(route) => route,
                None => *known_route.insert(broker.route(table)?),
            };
            let [key, value] =
                [message.key, message.value].map(|text| Some(crate::append(&mut outbox.text, text?)));
            let (position, event, part) = (event.position, outbox.events.count(), message.part);
            outbox.letters.push(Letter { event, position, part, route, is_news, key, value });
            Ok(())
        })?;
        if let Err(reason) = outbox.letters[first..].iter().try_for_each(|letter| broker.check_size(letter)) {
            outbox.letters.truncate(first);
            self.publish()?;
            return self.outbox.refusals.refuse(vec![Refusal::new(event, reason)]);
        }
        if outbox.letters.len() > first {
            outbox.events.push(event);
        }
        Ok(())
    }

    fn keeps_units_whole(&self) -> bool {
        false
    }

    fn is_full(&self) -> bool {
        let outbox = &self.outbox;
        outbox.letters.len() >= FULL_LETTERS || outbox.text.len().max(outbox.events.bytes()) >= FULL_BYTES
    }

    fn flush(&mut self, _through: Position) -> Result<()> {
        self.publish()
    }

    fn idle(&mut self) -> Result<()> {
        self.broker.idle()
    }
}
