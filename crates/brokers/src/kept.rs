//! Copies of the events that are not delivered yet, as any of them may have to be sent alone, or parked.

use std::ops::Range;
use std::sync::Arc;

use rowcast_model::{Change, Event, Position, Row, Table, Unit};

type Span = Range<usize>;

enum KeptChange {
    /// One that borrows nothing.
    Whole(Change<'static>),
    Insert(Arc<Table>, Span),
    Update(Arc<Table>, Option<Span>, Span),
    Delete(Arc<Table>, Span),
    Read(Arc<Table>, Span),
    Truncate(Arc<Table>),
    Describe(Arc<Table>),
    SnapshotBegin(Arc<Table>, String),
    SnapshotEnd(Arc<Table>),
}

#[derive(Default)]
pub struct KeptEvents {
    events: Vec<(Position, Unit, KeptChange)>,
    rows: Vec<u8>,
    statement_bytes: usize,
}

impl KeptEvents {
    pub fn push(&mut self, event: &Event<'_>) {
        let mut keep = |row: &Row<'_>| crate::append(&mut self.rows, row.encoded());
        let change = match &event.change {
            Change::Begin => KeptChange::Whole(Change::Begin),
            Change::Commit => KeptChange::Whole(Change::Commit),
            Change::Ddl(ddl) => {
                self.statement_bytes += ddl.sql.as_ref().map_or(0, String::len);
                KeptChange::Whole(Change::Ddl(ddl.clone()))
            }
            Change::Insert { table, after } => KeptChange::Insert(Arc::clone(table), keep(after)),
            Change::Update { table, before, after } => {
                KeptChange::Update(Arc::clone(table), before.as_ref().map(&mut keep), keep(after))
            }
            Change::Delete { table, before } => KeptChange::Delete(Arc::clone(table), keep(before)),
            Change::Read { table, row } => KeptChange::Read(Arc::clone(table), keep(row)),
            Change::Truncate { table } => KeptChange::Truncate(Arc::clone(table)),
            Change::Describe { table } => KeptChange::Describe(Arc::clone(table)),
            Change::SnapshotBegin { table, reason } => {
                KeptChange::SnapshotBegin(Arc::clone(table), (*reason).to_owned())
            }
            Change::SnapshotEnd { table } => KeptChange::SnapshotEnd(Arc::clone(table)),
        };
        self.events.push((event.position, event.unit, change));
    }

    pub fn get(&self, index: usize) -> Event<'_> {
        let (position, unit, change) = &self.events[index];
        let row = |span: &Span| Row::new(&self.rows[span.clone()]);
        let change = match change {
            KeptChange::Whole(change) => change.clone(),
            KeptChange::Insert(table, after) => Change::Insert { table, after: row(after) },
            KeptChange::Update(table, before, after) => {
                Change::Update { table, before: before.as_ref().map(row), after: row(after) }
            }
            KeptChange::Delete(table, before) => Change::Delete { table, before: row(before) },
            KeptChange::Read(table, span) => Change::Read { table, row: row(span) },
            KeptChange::Truncate(table) => Change::Truncate { table },
            KeptChange::Describe(table) => Change::Describe { table },
            KeptChange::SnapshotBegin(table, reason) => Change::SnapshotBegin { table, reason },
            KeptChange::SnapshotEnd(table) => Change::SnapshotEnd { table },
        };
        Event { position: *position, unit: *unit, change }
    }

    pub fn count(&self) -> usize {
        self.events.len()
    }

    pub fn bytes(&self) -> usize {
        self.rows.len() + self.statement_bytes
    }

    pub fn clear(&mut self) {
        self.events.clear();
        self.statement_bytes = 0;
        crate::empty(&mut self.rows);
    }
}
