//! The native format: one JSON object a line.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use rowcast_model::{Change, Ddl, Event, Position, Table, TableName, Unit, UnitKind};

use crate::json;
use crate::table::TableEncoder;

/// Bounds memory where tables come and go. Past it, shapes are announced again.
const REMEMBERED_TABLES: usize = 100_000;

#[derive(PartialEq, Eq, Hash)]
enum TableIdentity {
    Id(u64),
    Name(TableName),
}

/// Encodes for one reader, and remembers which shapes that reader has been told.
#[derive(Default)]
pub struct NativeEncoder {
    tables: Vec<TableEncoder>,
    by_identity: HashMap<TableIdentity, usize>,
    /// By the address of the shape, which is quicker to find. `tables` keeps each address alive.
    by_address: HashMap<usize, usize>,
    last_used: usize,
}

impl NativeEncoder {
    /// Appends the event's lines: none, one, or a `schema` line and one.
    pub fn encode(&mut self, event: &Event<'_>, out: &mut Vec<u8>) {
        let position = event.position;
        match &event.change {
            Change::Begin | Change::Commit if event.unit.kind == UnitKind::Interlude => return,
            Change::Begin => {
                open(out, "begin", position);
                write_transaction(out, &event.unit);
            }
            Change::Commit => open(out, "commit", position),
            Change::Insert { table, after } => {
                self.open(out, "insert", position, table).write_change(out, None, Some(after))
            }
            Change::Read { table, row } => {
                self.open(out, "read", position, table).write_change(out, None, Some(row))
            }
            Change::Update { table, before, after } => {
                self.open(out, "update", position, table).write_change(out, before.as_ref(), Some(after));
            }
            Change::Delete { table, before } => {
                self.open(out, "delete", position, table).write_change(out, Some(before), None);
            }
            Change::Truncate { table } => self.open(out, "truncate", position, table).write_name(out),
            Change::SnapshotEnd { table } => self.open(out, "snapshot_end", position, table).write_name(out),
            Change::SnapshotBegin { table, reason } => {
                self.open(out, "snapshot_begin", position, table).write_name(out);
                write_field(out, "reason", Some(reason));
            }
            Change::Describe { table } => return self.announce(out, position, table),
            Change::Ddl(ddl) => {
                open(out, "ddl", position);
                write_ddl(out, ddl);
            }
        }
        close(out);
    }

    fn open(&mut self, out: &mut Vec<u8>, op: &str, position: Position, table: &Arc<Table>) -> &TableEncoder {
        // A reader that resumes after the `schema` line must still get the event that it precedes.
        self.announce(out, Position { index: position.index.saturating_sub(1), ..position }, table);
        open(out, op, position);
        &self.tables[self.last_used]
    }

    /// Makes `table` the last used, and writes its `schema` line if the reader needs one.
    fn announce(&mut self, out: &mut Vec<u8>, position: Position, table: &Arc<Table>) {
        if self.tables.get(self.last_used).is_some_and(|last| Arc::ptr_eq(&last.table, table)) {
            return;
        }
        if let Some(&known) = self.by_address.get(&Arc::as_ptr(table).addr()) {
            self.last_used = known;
            return;
        }
        if self.tables.len() >= REMEMBERED_TABLES {
            *self = Self::default();
        }
        let identity = table.id.map_or_else(|| TableIdentity::Name(table.name.clone()), TableIdentity::Id);
        self.last_used = *self.by_identity.entry(identity).or_insert(self.tables.len());
        let encoder = TableEncoder::new(table.clone());
        let announced = self.tables.get_mut(self.last_used);
        if announced.as_ref().is_none_or(|announced| announced.table != *table) {
            open(out, "schema", position);
            encoder.write_shape(out);
            close(out);
        }
        match announced {
            Some(announced) => {
                self.by_address.remove(&Arc::as_ptr(&announced.table).addr());
                *announced = encoder;
            }
            None => self.tables.push(encoder),
        }
        self.by_address.insert(Arc::as_ptr(table).addr(), self.last_used);
    }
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
    let time = jiff::Timestamp::from_microsecond(unit.time.0).unwrap_or_default();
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
