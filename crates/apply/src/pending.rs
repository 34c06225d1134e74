//! One table's changes that are not written yet.

use std::sync::Arc;

use rowcast_model::{Change, Error, Event, Position, Row, Table, Unit, UnixMicros};
use rowcast_sinks::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Insert,
    Read,
    Update,
    Delete,
}

#[derive(Clone, Copy)]
pub struct RowChange<'a> {
    pub op: Op,
    /// Encoded rows. One that the change lacks is empty.
    pub before: &'a [u8],
    pub after: &'a [u8],
    pub time: UnixMicros,
}

struct Entry {
    op: Op,
    /// Of `units`.
    unit: u32,
    index: u64,
    /// Each row starts where the last one ends.
    before_end: usize,
    after_end: usize,
}

#[derive(Default)]
pub struct Pending {
    rows: Vec<u8>,
    entries: Vec<Entry>,
    units: Vec<(Position, Unit)>,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.rows.len() + size_of_val(&self.entries[..]) + size_of_val(&self.units[..])
    }

    #[inline]
    pub fn push(&mut self, event: &Event<'_>, op: Op, before: &[u8], after: &[u8]) {
        if self.units.last().is_none_or(|(last, _)| last.unit != event.position.unit) {
            self.units.push((event.position, event.unit));
        }
        self.rows.extend_from_slice(before);
        let before_end = self.rows.len();
        self.rows.extend_from_slice(after);
        let (unit, index) = (self.units.len() as u32 - 1, event.position.index);
        self.entries.push(Entry { op, unit, index, before_end, after_end: self.rows.len() });
    }

    pub fn changes(&self) -> Vec<RowChange<'_>> {
        (0..self.entries.len()).map(|place| self.change(place)).collect()
    }

    fn change(&self, place: usize) -> RowChange<'_> {
        let start = place.checked_sub(1).map_or(0, |last| self.entries[last].after_end);
        let entry = &self.entries[place];
        RowChange {
            op: entry.op,
            before: &self.rows[start..entry.before_end],
            after: &self.rows[entry.before_end..entry.after_end],
            time: self.units[entry.unit as usize].1.time,
        }
    }

    pub fn refusal(&self, place: usize, table: &Arc<Table>, reason: Error) -> Refusal {
        let (entry, rows) = (&self.entries[place], self.change(place));
        let (before, after) = (Row::new(rows.before), Row::new(rows.after));
        let change = match entry.op {
            Op::Insert => Change::Insert { table, after },
            Op::Read => Change::Read { table, row: after },
            Op::Update => {
                Change::Update { table, before: (!rows.before.is_empty()).then_some(before), after }
            }
            Op::Delete => Change::Delete { table, before },
        };
        let (position, unit) = self.units[entry.unit as usize];
        Refusal::new(&Event { position: Position { index: entry.index, ..position }, unit, change }, reason)
    }
}
