mod malformed;
mod power;
mod recovery;
mod transactions;

use std::sync::Arc;

use rowcast_model::{Change, Column, Kind, Position, Result, Scn, Table, TableName, UnixMicros, Value};

use crate::{Log, Options, Shape, Storage, Transaction, Writer};

const SMALL: Options = Options {
    segment_bytes: 4 << 10,
    segment_age: std::time::Duration::MAX,
    pool_bytes: 1 << 20,
    spill_bytes: 600 << 10,
    spill_age: std::time::Duration::MAX,
};

fn open(storage: &Arc<impl Storage + 'static>, options: Options) -> Result<Writer> {
    Writer::open(storage.clone(), options)
}

fn shape(writer: &mut Writer, name: &str) -> Shape {
    let column = Column {
        id: None,
        name: "v".into(),
        type_name: "text".into(),
        kind: Kind::Text,
        is_array: false,
        details: Default::default(),
    };
    let name = TableName::new("main", name);
    writer
        .shape(Table { id: None, name, columns: vec![column], key: Vec::new(), inserts_only: None })
        .unwrap()
}

/// Adds a row that `rows` reads back as `table:label`.
fn insert(transaction: &mut Transaction, shape: &Shape, label: &str, padding: usize) -> Result<String> {
    let text = format!("{label}{}", " ".repeat(padding));
    transaction.insert(shape, |row| {
        row.push(Value::Text(text.as_bytes()));
        Ok(())
    })?;
    Ok(format!("{}:{label}", shape.table().name.table))
}

fn commit(writer: &mut Writer, transaction: Transaction) -> Result<()> {
    writer.commit(transaction, Scn(writer.head().scn.0 + 10), 1, UnixMicros(0))
}

fn rows_after(log: &Log, after: Option<Position>) -> Result<Vec<(Position, String)>> {
    let (mut reader, mut rows) = (log.read(after)?, Vec::new());
    while let Some(batch) = reader.next_batch()? {
        batch.for_each(|event| {
            if let Change::Insert { table, after } = &event.change {
                let Some(Value::Text(text)) = after.clone().next() else { panic!("not text") };
                let label = String::from_utf8_lossy(text.trim_ascii_end());
                rows.push((event.position, format!("{}:{label}", table.name.table)));
            }
            Ok(())
        })?;
    }
    Ok(rows)
}

fn rows(log: &Log) -> Result<Vec<String>> {
    Ok(rows_after(log, None)?.into_iter().map(|(_, row)| row).collect())
}
