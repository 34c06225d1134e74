//! The native format: one JSON object a line.

use std::io::Write;

use rowcast_model::{Change, Ddl, Event, PerTable, Position, Result, Unit, UnitKind, UnixMicros};

use crate::table::TableEncoder;
use crate::{Message, json};

/// What it writes for an event does not depend on earlier ones, so several can share a stream's work.
#[derive(Default)]
pub struct NativeEncoder {
    tables: PerTable<TableEncoder>,
    scratch: Vec<u8>,
}

impl NativeEncoder {
    /// Appends the event's line, if it has one, after its table's `schema` line if that is asked for.
    pub fn encode(&mut self, event: &Event<'_>, with_schema: bool, out: &mut Vec<u8>) {
        let position = event.position;
        let Some(table) = event.change.table() else { return encode_without_table(event, out) };
        let table = self.tables.get(table, |_| TableEncoder::new(table.clone()));
        if with_schema {
            // A reader that resumes after the `schema` line must still get the event that it precedes.
            let precedes_line = !matches!(event.change, Change::Describe { .. });
            let index = position.index.saturating_sub(precedes_line.into());
            open(out, "schema", Position { index, ..position });
            table.write_shape(out);
            close(out);
        }
        let (op, before, after) = match &event.change {
            Change::Insert { after, .. } => ("insert", None, Some(after)),
            Change::Read { row, .. } => ("read", None, Some(row)),
            Change::Update { before, after, .. } => ("update", before.as_ref(), Some(after)),
            Change::Delete { before, .. } => ("delete", Some(before), None),
            Change::Truncate { .. } => ("truncate", None, None),
            Change::SnapshotBegin { .. } => ("snapshot_begin", None, None),
            Change::SnapshotEnd { .. } => ("snapshot_end", None, None),
            Change::Describe { .. } | Change::Begin | Change::Commit | Change::Ddl(_) => return,
        };
        open(out, op, position);
        if before.or(after).is_some() {
            table.write_change(out, before, after);
        } else {
            table.write_name(out);
        }
        if let Change::SnapshotBegin { reason, .. } = event.change {
            write_field(out, "reason", Some(reason));
        }
        close(out);
    }

    /// The event under its row's key, and then a tombstone for a key that is gone.
    pub(crate) fn messages(
        &mut self,
        event: &Event<'_>,
        send: &mut dyn FnMut(Message<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(table) = event.change.table() else { return Ok(()) };
        let (row, former) = match &event.change {
            Change::Describe { .. } => return Ok(()),
            Change::Insert { after: row, .. } | Change::Read { row, .. } => (Some(row), None),
            Change::Update { before, after, .. } => (Some(after), before.as_ref()),
            Change::Delete { before, .. } => (Some(before), Some(before)),
            _ => (None, None),
        };
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        self.encode(event, false, &mut text);
        let value = 0..text.len() - 1;
        let table = self.tables.get(table, |_| TableEncoder::new(table.clone()));
        let [key, former] = [row, former].map(|row| {
            let start = text.len();
            table.write_key(&mut text, row?).map(|()| start..text.len())
        });
        let (key, former) = (key.map(|range| &text[range]), former.map(|range| &text[range]));
        send(Message { key, value: Some(&text[value]), part: 0 })?;
        if former.is_some() && (former != key || matches!(event.change, Change::Delete { .. })) {
            send(Message { key: former, value: None, part: 1 })?;
        }
        self.scratch = text;
        Ok(())
    }
}

fn encode_without_table(event: &Event<'_>, out: &mut Vec<u8>) {
    match &event.change {
        Change::Ddl(ddl) => {
            open(out, "ddl", event.position);
            write_ddl(out, ddl);
        }
        _ if event.unit.kind == UnitKind::Interlude => return,
        Change::Begin => {
            open(out, "begin", event.position);
            write_transaction(out, &event.unit);
        }
        _ => open(out, "commit", event.position),
    }
    close(out);
}

/// A position to acknowledge while there is nothing else to send.
pub fn write_heartbeat(out: &mut Vec<u8>, position: Position, time: UnixMicros) {
    open(out, "heartbeat", position);
    write_time(out, time);
    close(out);
}

/// The last line of a response. All up to `position` has been sent.
pub fn write_end(out: &mut Vec<u8>, position: Position, reason: &str, message: &str, fix: Option<&str>) {
    open(out, "end", position);
    write_field(out, "reason", Some(reason));
    write_field(out, "message", Some(message));
    write_field(out, "fix", fix);
    close(out);
}

#[inline]
fn open(out: &mut Vec<u8>, op: &str, position: Position) {
    out.extend_from_slice(b"{\"op\":\"");
    out.extend_from_slice(op.as_bytes());
    out.extend_from_slice(b"\",\"position\":\"");
    out.extend_from_slice(&position.text());
    out.extend_from_slice(b"\",\"scn\":");
    json::number(out, position.unit.scn.0);
}

fn close(out: &mut Vec<u8>) {
    out.extend_from_slice(b"}\n");
}

fn write_field(out: &mut Vec<u8>, name: &str, text: Option<&str>) {
    out.push(b',');
    json::string(out, name.as_bytes());
    out.push(b':');
    json::string_or_null(out, text);
}

fn write_transaction(out: &mut Vec<u8>, unit: &Unit) {
    write_field(out, "xid", Some(itoa::Buffer::new().format(unit.xid)).filter(|_| unit.xid != 0));
    write_time(out, unit.time);
}

fn write_time(out: &mut Vec<u8>, time: UnixMicros) {
    let time = jiff::Timestamp::from_microsecond(time.0).unwrap_or_default();
    // Writing to a vector cannot fail.
    let _ = write!(out, ",\"time\":\"{time:.6}\"");
}

fn write_ddl(out: &mut Vec<u8>, ddl: &Ddl) {
    write_field(out, "schema", ddl.schema.as_deref());
    write_field(out, "table", ddl.table.as_deref());
    write_field(out, "command", Some(&ddl.command));
    write_field(out, "sql", ddl.sql.as_deref());
    if ddl.search_path.is_some() {
        write_field(out, "search_path", ddl.search_path.as_deref());
    }
}
