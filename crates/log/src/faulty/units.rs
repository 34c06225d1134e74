//! The log's side of a workload: numbered units of two rows each.

use rowcast_model::{
    Change, Column, Kind, Position, Result, Scn, Table, TableName, UnitId, UnixMicros, Value,
};

use crate::{Log, Writer};

pub fn end_of(log: &Log, number: u64) -> Position {
    Position::end_of(log.id(), UnitId { scn: Scn(number), step: 0 })
}

/// Commits the next, and notes its number, as a source notes its resume point.
pub fn append(writer: &mut Writer, row_bytes: usize) -> Result<()> {
    let (name, type_name, details) = ("v".into(), "text".into(), Default::default());
    let columns = vec![Column { id: None, name, type_name, kind: Kind::Text, is_array: false, details }];
    let name = TableName::new("main", "t");
    let shape = writer.shape(Table { id: None, name, columns, key: Vec::new(), inserts_only: None })?;
    let (mut transaction, number) = (writer.begin(), writer.head().scn.0 + 1);
    for _ in 0..2 {
        transaction.insert(&shape, |row| {
            row.push(Value::Text(&vec![number as u8; row_bytes]));
            Ok(())
        })?;
    }
    writer.commit(transaction, Scn(number), 1, UnixMicros(0))?;
    writer.set_note("last", Some(number.to_string()));
    Ok(())
}

/// The log has every unit after `released`, as far as `durable` at least, and its note is that of the last.
#[track_caller]
pub fn assert_kept(writer: &Writer, released: u64, durable: u64) {
    let (log, mut found) = (writer.log(), Vec::new());
    let (oldest, head) = (log.oldest().scn.0, log.head().scn.0);
    assert!(oldest <= released && head >= durable, "it has {oldest} to {head}, not {released} to {durable}");
    assert_eq!(writer.note("last").unwrap_or("0"), head.to_string());
    let mut reader = log.read(None).unwrap();
    while let Some(batch) = reader.next_batch().unwrap() {
        let read = batch.for_each(|event| {
            if let Change::Insert { after, .. } = &event.change
                && let Some(Value::Text(text)) = after.clone().next()
            {
                found.push((event.position.unit.scn.0, text[0], text[text.len() - 1]));
            }
            Ok(())
        });
        read.unwrap();
    }
    assert_eq!(found, Vec::from_iter((oldest + 1..=head).flat_map(|it| [(it, it as u8, it as u8); 2])));
}
