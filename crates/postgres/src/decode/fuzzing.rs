//! The body of this crate's target in `fuzz/`. `Decoder` asks a server about each table, so it is left out.

use std::sync::Arc;

use rowcast_log::{Options, Scratch, Writer};
use rowcast_model::{Column, FilterLists, Kind, NameCase, Row, RowWriter, Table};

use super::details::details;
use super::message::{self, Cell, Message, Relation, RelationColumn, RowChange};
use super::report::Report;
use super::{TableShape, push_value, rows, statements};
use crate::catalog::{ColumnFacts, ColumnType};

const KINDS: [Kind; 8] = [
    Kind::Text,
    Kind::Boolean,
    Kind::Integer,
    Kind::Float,
    Kind::Binary,
    Kind::Date,
    Kind::Timestamp,
    Kind::TimestampWithZone,
];

thread_local! {
    static WRITER: std::cell::RefCell<Writer> = Writer::open(Arc::new(Scratch::default()), Options::default())
        .expect("temporary files can be written")
        .into();
}

/// Each part is a message. Rows are written in the shape of the last relation.
pub fn pgoutput(parts: &[Vec<u8>]) {
    WRITER.with_borrow_mut(|writer| {
        let (mut transaction, mut table, mut in_stream) = (writer.begin(), None, false);
        for part in parts {
            match message::parse(part, in_stream).map(|(message, _)| message) {
                Some(Message::StreamStart(_)) => in_stream = true,
                Some(Message::StreamStop) => in_stream = false,
                Some(Message::Relation(relation)) => table = shape(&relation, writer),
                Some(Message::Row { change, .. }) => {
                    if let RowChange::Insert(new) = &change {
                        assert_eq!(new.clone().collect::<Vec<Cell<'_>>>().len(), new.width);
                    }
                    let _ = table.as_ref().map(|table| rows::write(&mut transaction, table, change));
                }
                Some(Message::Logical { content, .. }) => report(content),
                Some(_) => {}
                // A value with no length in front is easier to mutate.
                None => part.split_first().into_iter().for_each(|(oid, text)| value((*oid).into(), text)),
            }
        }
    });
}

fn column_type(oid: u32) -> ColumnType {
    let delimiter = [None, Some(b','), Some(b';'), None][oid as usize / KINDS.len() % 4];
    ColumnType { kind: KINDS[oid as usize % KINDS.len()], delimiter, base: oid, modifier: -1, is_enum: false }
}

fn value(oid: u32, text: &[u8]) {
    let mut row = Vec::new();
    push_value(&mut RowWriter::new(&mut row), column_type(oid), text);
    assert_eq!(Row::new(&row).count(), 1);
}

/// A column's name serves as its default too.
fn column(sent: &RelationColumn) -> Column {
    let (name, modifier, of) = (sent.name.clone(), sent.modifier, column_type(sent.type_oid));
    let default = Some(name.clone());
    let facts =
        ColumnFacts { id: 1, name, type_oid: of.base, modifier, version: 0, is_required: false, default };
    Column {
        id: None,
        details: details(of, "numeric", modifier, Some(&facts)),
        name: facts.name,
        type_name: String::new(),
        kind: of.kind,
        is_array: of.delimiter.is_some(),
    }
}

fn shape(relation: &Relation, writer: &mut Writer) -> Option<TableShape> {
    let sent = &relation.columns;
    let table = Table {
        id: None,
        name: relation.name.clone(),
        columns: sent.iter().map(column).collect(),
        key: (0..sent.len()).filter(|&place| sent[place].is_identity).collect(),
        inserts_only: None,
    };
    Some(TableShape {
        shape: writer.shape(table).ok()?,
        types: sent.iter().map(|column| column_type(column.type_oid)).collect(),
        partitions_are_full: (relation.oid % 2 == 1).then_some(relation.has_full_identity),
    })
}

fn report(content: &[u8]) {
    if let Ok(report) = Report::parse(content) {
        let filter = FilterLists::default().resolve("public", NameCase::FoldsToLower);
        report.events(&mut Vec::new(), &filter, false);
        return;
    }
    let query = String::from_utf8_lossy(content);
    let statements = statements::split(&query);
    for command in ["CREATE TABLE", "SELECT INTO"] {
        assert!(statements::pick(&statements, command, 1, Some("t")).is_none_or(|sql| query.contains(sql)));
    }
}
