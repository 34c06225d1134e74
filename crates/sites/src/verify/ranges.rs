//! Finds the ranges of keys in which two tables differ. Engines sort keys differently, so the ranges are
//! those of the key's hash, and a range's hash is a sum, which no order of rows changes.

use std::hash::{BuildHasher, RandomState};

use rowcast_model::{Error, Result};

use super::Both;
use super::matching::{Suspect, Suspects};
use super::pairs::Pair;
use crate::engine::Database;
use crate::{Table, TableShape, Value, canonical};

const RANGES: usize = 1 << 14;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Range {
    rows: u64,
    sum: u128,
}

/// Keyed anew for each comparison, so that no data can make two different rows look alike.
#[derive(Clone, Default)]
struct Hasher {
    halves: [RandomState; 2],
    bytes: Vec<u8>,
}

impl Hasher {
    fn hash(&mut self, shape: &TableShape, row: &[Value], places: impl Iterator<Item = usize>) -> u128 {
        self.bytes.clear();
        for (column, value) in places.filter_map(|place| shape.columns.get(place).zip(row.get(place))) {
            let mut put = |tag: u8, bytes: &[u8]| {
                self.bytes.push(tag);
                self.bytes.extend((bytes.len() as u32).to_le_bytes());
                self.bytes.extend(bytes);
            };
            match &*canonical(value, column.kind) {
                Value::Null => put(0, &[]),
                Value::Integer(number) => put(1, &number.to_le_bytes()),
                Value::Float(number) if number.is_nan() => put(2, &[]),
                // The sum makes one zero of the two.
                Value::Float(number) => put(2, &(number + 0.0).to_le_bytes()),
                Value::Text(text) => put(3, text.as_bytes()),
                Value::Binary(bytes) => put(4, bytes),
                Value::RawText(bytes) => put(5, bytes),
            }
        }
        self.halves.iter().fold(0, |hash, half| hash << 64 | u128::from(half.hash_one(&self.bytes)))
    }

    fn of_row(&mut self, shape: &TableShape, row: &[Value]) -> u128 {
        self.hash(shape, row, 0..row.len())
    }

    /// A row with no key, or with a NULL in it as SQLite allows, is known only by all its values.
    fn of_key(&mut self, shape: &TableShape, row: &[Value]) -> u128 {
        if shape.key.is_empty() || shape.key.iter().any(|&place| row.get(place) == Some(&Value::Null)) {
            return self.of_row(shape, row);
        }
        self.hash(shape, row, shape.key.iter().copied())
    }
}

fn range_of(key_hash: u128) -> usize {
    (key_hash >> 64) as usize % RANGES
}

fn sum_ranges(db: &mut dyn Database, table: &Table, mut hasher: Hasher) -> Result<Vec<Range>> {
    let mut ranges = vec![Range::default(); RANGES];
    db.scan_rows(table, &mut |row| {
        let range = &mut ranges[range_of(hasher.of_key(&table.shape, &row))];
        range.rows += 1;
        range.sum = range.sum.wrapping_add(hasher.of_row(&table.shape, &row));
        Ok(())
    })?;
    Ok(ranges)
}

/// Also counts the rows of A.
pub(super) fn rows_of_differing_ranges(dbs: &mut Both<'_, '_>, pair: &Pair) -> Result<(u64, Suspects)> {
    let (mut hasher, [a, b]) = (Hasher::default(), &mut *dbs);
    let (in_a, in_b) = std::thread::scope(|scope| {
        let in_b = scope.spawn(|| sum_ranges(*b, &pair.tables[1], hasher.clone()));
        (sum_ranges(*a, &pair.tables[0], hasher.clone()), in_b.join())
    });
    let ranges = [in_a?, in_b.map_err(|_| Error::failed("the reading of B ended unexpectedly"))??];

    let differs = |range: usize| ranges[0][range] != ranges[1][range];
    let mut suspects = Suspects::new();
    for (side, (db, table)) in dbs.iter_mut().zip(&pair.tables).enumerate() {
        if !(0..RANGES).any(|range| differs(range) && ranges[side][range].rows > 0) {
            continue;
        }
        db.scan_rows(table, &mut |row| {
            let key_hash = hasher.of_key(&table.shape, &row);
            if !differs(range_of(key_hash)) {
                return Ok(());
            }
            suspects.push(&Suspect {
                is_in_b: side == 1,
                key_hash,
                row_hash: hasher.of_row(&table.shape, &row),
                row,
            })
        })?;
    }
    Ok((ranges[0].iter().map(|range| range.rows).sum(), suspects))
}
