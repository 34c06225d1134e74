//! Debezium's envelope, as Kafka Connect's JSON converter writes it. `docs/debezium.md` is the reference.

mod decimal;
mod extensions;
mod field;
mod mysql;
mod schema;
mod source;
mod table;
mod time;
mod value;

use std::ops::Range;

use rowcast_model::{Change, Event, PerTable, Result, Row, Value, reasons};

use self::table::{Envelope, TableEncoder};
use crate::{Message, Origin};

pub struct DebeziumEncoder {
    origin: Origin,
    has_schema: bool,
    tables: PerTable<TableEncoder>,
    scratch: Vec<u8>,
}

impl DebeziumEncoder {
    pub fn new(origin: &Origin, has_schema: bool) -> Self {
        Self { origin: origin.clone(), has_schema, tables: PerTable::default(), scratch: Vec::new() }
    }

    pub fn lines(&mut self, event: &Event<'_>, out: &mut Vec<u8>) {
        let Some(table) = event.change.table() else { return };
        let table =
            self.tables.get(table, |_| TableEncoder::new(table.clone(), &self.origin, self.has_schema));
        for envelope in envelopes(event, table).into_iter().flatten() {
            table.write_envelope(out, event, envelope);
            out.push(b'\n');
        }
    }

    pub fn messages(
        &mut self,
        event: &Event<'_>,
        send: &mut dyn FnMut(Message<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(table) = event.change.table() else { return Ok(()) };
        let table =
            self.tables.get(table, |_| TableEncoder::new(table.clone(), &self.origin, self.has_schema));
        let (text, mut part) = (&mut self.scratch, 0);
        for envelope in envelopes(event, table).into_iter().flatten() {
            text.clear();
            table.write_envelope(text, event, envelope);
            let length = text.len();
            let key: Option<Range<usize>> = envelope
                .after
                .or(envelope.before)
                .and_then(|row| table.write_key(text, row))
                .map(|()| length..text.len());
            let key = key.map(|range| &text[range]);
            send(Message { key, value: Some(&text[..length]), part })?;
            part += 1;
            if envelope.op == b'd' {
                send(Message { key, value: None, part })?;
                part += 1;
            }
        }
        Ok(())
    }
}

#[inline]
fn envelopes<'a>(event: &'a Event<'a>, table: &TableEncoder) -> [Option<Envelope<'a>>; 2] {
    let envelope = |op, before, after| Envelope { op, before, after, is_first_half: false };
    let only = match &event.change {
        Change::Insert { after, .. } => envelope(b'c', None, Some(after)),
        Change::Read { row, .. } => envelope(b'r', None, Some(row)),
        Change::Delete { before, .. } => envelope(b'd', Some(before), None),
        Change::Update { before: Some(before), after, .. } if table.changes_key(before, after) => {
            let delete = Envelope { is_first_half: true, ..envelope(b'd', Some(before), None) };
            return [Some(delete), Some(envelope(b'c', None, Some(after)))];
        }
        Change::Update { before, after, .. } => envelope(b'u', before.as_ref().filter(is_whole), Some(after)),
        Change::Truncate { .. } => envelope(b't', None, None),
        // Rows may have gone with no delete, and nothing else in this format can say so.
        Change::SnapshotBegin { reason, .. } if reasons::missed_changes(reason) => envelope(b't', None, None),
        _ => return [None, None],
    };
    [Some(only), None]
}

fn is_whole(row: &&Row<'_>) -> bool {
    Row::clone(row).all(|value| value != Value::Absent)
}
