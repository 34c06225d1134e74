//! Cuts events into batches, and narrows a batch that is refused to the change that is at fault.

use std::sync::Arc;

use rowcast_format::{Announcements, Encoder};
use rowcast_model::{Error, Event, Position, Result};
use rowcast_sinks::{Context, Refusal, Refusals, Sink, Stored};

use super::Webhook;
use super::courier::{Courier, Verdict};
use crate::kept::KeptEvents;

pub struct WebhookSink {
    courier: Courier,
    refusals: Arc<Refusals>,
    encoder: Encoder,
    announcements: Announcements,
    events: KeptEvents,
    most_events: usize,
    most_bytes: usize,
    /// A JSON array.
    body: Vec<u8>,
    /// The lines of an event that did not fit the last batch. They are kept, as its shape counts as told.
    lines: Vec<u8>,
}

/// Of the events that were looked at for one body.
struct Batch {
    /// The first that has a line.
    first: usize,
    end: usize,
    /// How many have lines.
    count: usize,
}

impl WebhookSink {
    pub fn new(webhook: &Webhook, courier: Courier, context: &Context) -> Self {
        Self {
            courier,
            refusals: context.refusals.clone(),
            encoder: Encoder::new(context.format, &context.origin),
            announcements: Announcements::default(),
            events: KeptEvents::default(),
            most_events: webhook.batch_events,
            most_bytes: webhook.batch_bytes,
            body: Vec::new(),
            lines: Vec::new(),
        }
    }

    fn fill_body(&mut self, from: usize, most_events: usize) -> Batch {
        crate::empty(&mut self.body);
        let mut batch = Batch { first: from, end: from, count: 0 };
        while batch.end < self.events.count() && batch.count < most_events {
            if self.lines.is_empty() {
                let event = self.events.get(batch.end);
                let is_news = event.change.table().is_some_and(|table| self.announcements.is_news(table));
                self.encoder.lines(&event, is_news, &mut self.lines);
            }
            if batch.count > 0 && self.body.len() + self.lines.len() >= self.most_bytes {
                break;
            }
            if batch.count == 0 {
                batch.first = batch.end;
            }
            for line in self.lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
                self.body.push(if self.body.is_empty() { b'[' } else { b',' });
                self.body.extend_from_slice(line);
            }
            batch.count += usize::from(!self.lines.is_empty());
            batch.end += 1;
            crate::empty(&mut self.lines);
        }
        self.body.push(b']');
        batch
    }

    fn refuse(&self, event: usize, is_too_large: bool, reason: String) -> Result<()> {
        // Many receivers answer 400 to a wrong signature, which must not park every change.
        if !is_too_large && let Verdict::Refused { reason, .. } = self.courier.deliver(b"[]")? {
            return Err(Error::failed(format!("{reason}, even to an empty batch"))
                .with_fix("check the option secret, and that the receiver takes a JSON array"));
        }
        let fix = if is_too_large { "let the receiver take larger requests" } else { "mend the receiver" };
        self.refusals.refuse(vec![Refusal::new(&self.events.get(event), Error::failed(reason).with_fix(fix))])
    }
}

impl Sink for WebhookSink {
    fn stored(&self) -> Stored {
        Stored::Never
    }

    fn accept(&mut self, event: &Event<'_>) -> Result<()> {
        self.events.push(event);
        Ok(())
    }

    fn keeps_units_whole(&self) -> bool {
        false
    }

    fn is_full(&self) -> bool {
        self.events.count() >= self.most_events || self.events.bytes() >= self.most_bytes
    }

    fn flush(&mut self, _through: Position) -> Result<()> {
        let (mut next, mut most_events) = (0, self.most_events);
        while next < self.events.count() {
            let batch = self.fill_body(next, most_events);
            let verdict =
                if batch.count == 0 { Verdict::Accepted } else { self.courier.deliver(&self.body)? };
            let Verdict::Refused { is_too_large, reason } = verdict else {
                (next, most_events) =
                    (batch.end, self.most_events.min(most_events + most_events.div_ceil(2)));
                continue;
            };
            // The shapes in a refused batch have not been told.
            self.announcements = Announcements::default();
            self.lines.clear();
            if batch.count == 1 {
                self.refuse(batch.first, is_too_large, reason)?;
                next = batch.first + 1;
            } else if is_too_large {
                self.most_bytes = self.body.len() / 2;
            } else {
                most_events = batch.count / 2;
            }
        }
        self.events.clear();
        Ok(())
    }
}
