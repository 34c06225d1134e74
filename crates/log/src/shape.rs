use std::sync::Arc;

use rowcast_model::{Error, Result, Row, RowWriter, Table, TableName};

use crate::frame::to_json;

/// A table's shape under the number by which records refer to it. From `Writer::shape`.
#[derive(Clone, Debug)]
pub struct Shape {
    pub(crate) id: u32,
    table: Arc<Table>,
    narrowed: Option<Arc<Narrowed>>,
}

/// What is logged of a table with excluded columns.
#[derive(Debug)]
struct Narrowed {
    table: Table,
    is_kept: Vec<bool>,
}

impl Shape {
    pub(crate) fn new(id: u32, table: Table, is_kept: Vec<bool>) -> Result<Self> {
        if let Some(&index) = table.key.iter().find(|&&index| is_kept.get(index) == Some(&false)) {
            return Err(key_is_excluded(&table.name, &table.columns[index].name));
        }
        let narrowed = is_kept.contains(&false).then(|| {
            let columns = table.columns.iter().zip(&is_kept).filter(|(_, is_kept)| **is_kept);
            let place = |&index: &usize| is_kept.iter().take(index).filter(|is_kept| **is_kept).count();
            let table = Table {
                columns: columns.map(|(column, _)| column.clone()).collect(),
                key: table.key.iter().map(place).collect(),
                ..table.clone()
            };
            Arc::new(Narrowed { table, is_kept })
        });
        Ok(Self { id, table: Arc::new(table), narrowed })
    }

    /// With every column, excluded or not. Rows are written to match it.
    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn has_excluded_columns(&self) -> bool {
        self.narrowed.is_some()
    }

    pub(crate) fn payload(&self) -> Result<Vec<u8>> {
        to_json(&(self.id, self.narrowed.as_ref().map_or(&*self.table, |narrowed| &narrowed.table)))
    }

    #[inline]
    pub(crate) fn write_row(
        &self,
        body: &mut Vec<u8>,
        fill: impl FnOnce(&mut RowWriter) -> Result<()>,
    ) -> Result<()> {
        let start = body.len();
        fill(&mut RowWriter::new(body))?;
        if let Some(narrowed) = &self.narrowed {
            let whole = body.split_off(start);
            let mut row = RowWriter::new(body);
            let kept = Row::new(&whole).zip(&narrowed.is_kept).filter(|(_, is_kept)| **is_kept);
            kept.for_each(|(value, _)| row.push(value));
        }
        Ok(())
    }
}

fn key_is_excluded(table: &TableName, column: &str) -> Error {
    Error::failed(format!("the column {column:?} is excluded, but is part of the key of {table}"))
        .with_fix("take it off exclude_columns, or exclude the whole table; nothing is lost meanwhile")
}
