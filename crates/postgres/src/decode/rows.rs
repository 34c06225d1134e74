//! Writes row changes into a transaction.

use rowcast_log::Transaction;
use rowcast_model::{Result, RowWriter, Value};

use super::message::{Cell, OldTuple, RowChange, Tuple};
use super::{KeyText, TableShape, push_value};
use crate::wire::unexpected;

/// Returns the new key of a row that changed its key and left a large value out. A reader that has
/// not yet had the row from a snapshot cannot carry that value over.
#[inline]
pub fn write(
    transaction: &mut Transaction,
    table: &TableShape,
    change: RowChange<'_>,
) -> Result<Option<KeyText>> {
    let shape = &table.shape;
    match change {
        RowChange::Insert(new) => transaction.insert(shape, |row| push_cells(row, table, new.width, new))?,
        RowChange::Delete(old) => transaction
            .delete(shape, |row| push_cells(row, table, old.tuple.width, old_cells(table, &old)))?,
        RowChange::Update(None, new) => {
            transaction.update(shape, |_| Ok(()), |row| push_cells(row, table, new.width, new))?
        }
        RowChange::Update(Some(old), new) => {
            transaction.update(
                shape,
                |row| push_cells(row, table, old.tuple.width, old_cells(table, &old)),
                |row| push_cells(row, table, new.width, completed(table, &old, &new)),
            )?;
            if completed(table, &old, &new).any(|cell| cell == Cell::Unchanged) {
                let text = |&index: &usize| match completed(table, &old, &new).nth(index)? {
                    Cell::Text(text) => Some(text.to_vec()),
                    _ => None,
                };
                return Ok(shape.table().key.iter().map(text).collect());
            }
        }
    }
    Ok(None)
}

/// In an old row sent by key, the other columns are unknown, not NULL.
fn old_cells<'a>(table: &'a TableShape, old: &OldTuple<'a>) -> impl Iterator<Item = Cell<'a>> {
    let key = &table.shape.table().key;
    // A partition may have lost its full identity since we looked, so the row itself must show it.
    let has_more_than_key =
        || old.tuple.clone().enumerate().any(|(index, cell)| cell != Cell::Null && !key.contains(&index));
    let is_full = table
        .partitions_are_full
        .map_or(old.is_full, |are_full| are_full && (key.is_empty() || has_more_than_key()));
    old.tuple.clone().enumerate().map(move |(index, cell)| match cell {
        _ if is_full || key.contains(&index) => cell,
        // With no key to go by, a value that is there must be part of the identity.
        Cell::Text(_) if key.is_empty() => cell,
        _ => Cell::Unchanged,
    })
}

/// The new row, with what the server left out taken from the old one where that has it.
fn completed<'a>(
    table: &'a TableShape,
    old: &OldTuple<'a>,
    new: &Tuple<'a>,
) -> impl Iterator<Item = Cell<'a>> {
    new.clone().zip(old_cells(table, old)).map(|cells| match cells {
        (Cell::Unchanged, old @ Cell::Text(_)) => old,
        (new, _) => new,
    })
}

#[inline]
fn push_cells<'a>(
    row: &mut RowWriter<'_>,
    table: &TableShape,
    width: usize,
    cells: impl Iterator<Item = Cell<'a>>,
) -> Result<()> {
    if width != table.types.len() {
        return Err(unexpected(&format!("a row of {} with {width} columns", table.shape.table().name)));
    }
    for (cell, column) in cells.zip(&table.types) {
        match cell {
            Cell::Null => row.push(Value::Null),
            Cell::Unchanged => row.push(Value::Absent),
            Cell::Text(text) => push_value(row, *column, text),
        }
    }
    Ok(())
}
