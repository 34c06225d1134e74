//! Decides which events a stream gets. It sees every event in order, which leaves encoding free to
//! happen in any order.

use std::ops::ControlFlow;

use rowcast_format::{Announcements, Encoder};
use rowcast_log::Batch;
use rowcast_model::{Audience, Change, Event, Position, Result, UnitId, UnitKind};

use crate::filter::StreamFilter;
use crate::stream::Sent;

/// Rough sizes in a line: of what every event has, and of a column's name.
const LINE_BYTES: usize = 150;
const COLUMN_BYTES: usize = 20;

#[derive(Clone, Copy, Default)]
struct Choice {
    is_sent: bool,
    /// `begin` is held back until the transaction has something for the stream.
    follows_begin: bool,
    follows_schema: bool,
}

/// A run of events, and what to do with each.
pub(super) struct Slice {
    events: Batch,
    choices: Vec<Choice>,
    pub estimated_bytes: usize,
    pub progress: Progress,
}

#[derive(Clone, Copy)]
pub(super) struct Progress {
    /// Where to resume once the slice is sent.
    pub position: Position,
    pub sent: Sent,
}

impl Slice {
    pub fn encode(mut self, encoder: &mut Encoder, out: &mut Vec<u8>) -> Result<()> {
        if self.estimated_bytes == 0 {
            return Ok(());
        }
        out.reserve(self.estimated_bytes);
        let mut choices = self.choices.iter();
        self.events.visit(|event| {
            let choice = choices.next().copied().unwrap_or_default();
            if choice.follows_begin {
                encoder.lines(&event.begin(), false, out);
            }
            if choice.is_sent {
                encoder.lines(event, choice.follows_schema, out);
            }
            Ok(if choices.len() == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })
    }
}

pub(super) struct Selector {
    filter: StreamFilter,
    audience: Audience,
    start: UnitId,
    announcements: Announcements,
    /// Whether the reader has had the open transaction's `begin`. One that resumes inside it has.
    has_begun: bool,
    /// The last event that was looked at.
    visited: Position,
    /// The last event that was chosen, or the end of a later unit. Never inside a transaction whose
    /// `begin` is still held back.
    pub resumable: Position,
    /// Nothing after this is chosen.
    pub last: Option<Position>,
}

impl Selector {
    pub fn new(filter: StreamFilter, audience: Audience, start: UnitId, after: Position) -> Self {
        let announcements = Announcements::default();
        Self {
            filter,
            audience,
            start,
            announcements,
            has_begun: true,
            visited: after,
            resumable: after,
            last: None,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.last.is_some_and(|last| self.visited >= last)
    }

    /// Takes events off the batch until their lines come to about `most_bytes`.
    pub fn slice(&mut self, batch: &mut Batch, most_bytes: usize) -> Result<Slice> {
        self.filter.refresh();
        let (events, mut choices, mut estimated_bytes, mut sent) =
            (batch.clone(), Vec::new(), 0, Sent::default());
        batch.visit(|event| {
            let choice = if event.position > self.visited { self.choose(event)? } else { Choice::default() };
            choices.push(choice);
            if choice.is_sent {
                estimated_bytes += estimate(&event.change);
                count(event, &mut sent);
            }
            let is_full = estimated_bytes >= most_bytes || self.is_finished();
            Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(Slice { events, choices, estimated_bytes, progress: Progress { position: self.resumable, sent } })
    }

    /// Visits those events of the batch that the stream gets.
    pub fn visit(
        &mut self,
        batch: &mut Batch,
        sent: &mut Sent,
        visit: &mut dyn FnMut(&Event<'_>) -> Result<()>,
    ) -> Result<()> {
        self.filter.refresh();
        batch.for_each(|event| {
            let choice = if event.position > self.visited { self.choose(event)? } else { Choice::default() };
            if choice.follows_begin {
                visit(&event.begin())?;
            }
            if choice.is_sent {
                visit(event)?;
                count(event, sent);
            }
            Ok(())
        })
    }

    #[inline]
    fn choose(&mut self, event: &Event<'_>) -> Result<Choice> {
        self.visited = event.position;
        let is_transaction = event.unit.kind == UnitKind::Transaction;
        // A snapshot is judged by its first piece, so that a stream gets all of it or none.
        let unit = if is_transaction { event.position.unit } else { event.unit.began };
        let is_for_us = unit > self.start && [Audience::ALL, self.audience].contains(&event.unit.audience);
        let (passes, table) = match &event.change {
            Change::Begin => {
                self.has_begun = false;
                return Ok(Choice::default());
            }
            Change::Commit => {
                self.resumable = event.position;
                return Ok(Choice { is_sent: self.has_begun, ..Choice::default() });
            }
            Change::Ddl(ddl) => (is_for_us && self.filter.passes_ddl(ddl, unit)?, None),
            change => match change.table() {
                Some(table) if is_for_us => (self.filter.passes(table, unit)?, Some(table)),
                _ => (false, None),
            },
        };
        if !passes {
            return Ok(Choice::default());
        }
        self.resumable = event.position;
        Ok(Choice {
            is_sent: true,
            follows_begin: !std::mem::replace(&mut self.has_begun, true),
            follows_schema: table.is_some_and(|table| self.announcements.is_news(table)),
        })
    }
}

#[inline]
fn count(event: &Event<'_>, sent: &mut Sent) {
    match event.change {
        Change::Commit => sent.transactions += u64::from(event.unit.kind == UnitKind::Transaction),
        Change::Describe { .. } | Change::SnapshotBegin { .. } | Change::SnapshotEnd { .. } => {}
        _ => sent.events += 1,
    }
}

#[inline]
pub(super) fn estimate(change: &Change<'_>) -> usize {
    let rows = match change {
        Change::Insert { after: row, .. } | Change::Delete { before: row, .. } | Change::Read { row, .. } => {
            [Some(row), None]
        }
        Change::Update { before, after, .. } => [before.as_ref(), Some(after)],
        Change::Ddl(ddl) => return LINE_BYTES + ddl.sql.as_ref().map_or(0, String::len),
        _ => [None, None],
    };
    let names = change.table().map_or(0, |table| table.columns.len() * COLUMN_BYTES);
    LINE_BYTES + rows.into_iter().flatten().map(|row| names + row.encoded_bytes()).sum::<usize>()
}
