//! Pairs off the rows of two tables, however many: they are split by key until each part fits in memory.

use std::collections::BTreeMap;

use rowcast_model::Result;
use serde::{Deserialize, Serialize};

use crate::spool::Spool;
use crate::{Row, Value};

const MOST_BYTES: usize = 8 << 20;
const PART_BITS: u32 = 4;

#[derive(Serialize, Deserialize)]
pub(crate) struct Suspect {
    pub is_in_b: bool,
    pub key_hash: u128,
    pub row_hash: u128,
    pub row: Row,
}

pub(crate) struct Suspects {
    rows: Spool<Suspect>,
    bytes: usize,
}

impl Suspects {
    pub fn new() -> Self {
        Self { rows: Spool::new(), bytes: 0 }
    }

    pub fn push(&mut self, suspect: &Suspect) -> Result<()> {
        self.bytes += 2 * size_of::<Suspect>() + suspect.row.iter().map(Value::bytes).sum::<usize>();
        self.rows.push(suspect)
    }
}

/// What A and B have under one key.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mismatch {
    pub rows: [Option<Row>; 2],
    /// More than 1 where one side has several more copies of a row than the other.
    pub times: u64,
}

pub(crate) fn find_mismatches(
    suspects: Suspects,
    visit: &mut dyn FnMut(Mismatch) -> Result<()>,
) -> Result<()> {
    split(suspects, 0, visit)
}

fn split(suspects: Suspects, used_bits: u32, visit: &mut dyn FnMut(Mismatch) -> Result<()>) -> Result<()> {
    if suspects.bytes <= MOST_BYTES || used_bits >= u64::BITS {
        return pair_off(&suspects, visit);
    }
    let mut parts: Vec<_> = (0..1 << PART_BITS).map(|_| Suspects::new()).collect();
    suspects.rows.for_each(|suspect, _| {
        parts[(suspect.key_hash >> used_bits) as usize % (1 << PART_BITS)].push(&suspect)
    })?;
    let count = suspects.rows.len();
    drop(suspects);
    // What does not split is copies of one row, which take the memory of one.
    let finish = |part: Suspects| match part.rows.len() == count {
        true => pair_off(&part, visit),
        false => split(part, used_bits + PART_BITS, visit),
    };
    parts.into_iter().try_for_each(finish)
}

fn pair_off(suspects: &Suspects, visit: &mut dyn FnMut(Mismatch) -> Result<()>) -> Result<()> {
    // How many more copies A has than B, and one as the side that has more spells it.
    let mut surplus = BTreeMap::<(u128, u128), (i64, Row)>::new();
    suspects.rows.for_each(|Suspect { is_in_b, key_hash, row_hash, row }, _| {
        let (count, _) = surplus.entry((key_hash, row_hash)).or_insert((0, row));
        *count += if is_in_b { -1 } else { 1 };
        if *count == 0 {
            surplus.remove(&(key_hash, row_hash));
        }
        Ok(())
    })?;
    let mut surplus = surplus.into_iter().peekable();
    while let Some(((key_hash, _), (count, row))) = surplus.next() {
        let is_counterpart =
            |((key, _), (other, _)): &((u128, u128), (i64, Row))| *key == key_hash && *other == -count;
        let counterpart = surplus.next_if(is_counterpart).map(|(_, (_, row))| row);
        let rows = if count > 0 { [Some(row), counterpart] } else { [counterpart, Some(row)] };
        visit(Mismatch { rows, times: count.unsigned_abs() })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_rows_than_fit_in_memory_pair_off_with_their_copies_counted() {
        let row = |number: u64| vec![Value::Text(format!("{number:1000}"))];
        let mut suspects = Suspects::new();
        let mut add = |is_in_b, key: u64, number: u64| {
            let key_hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15).into();
            suspects.push(&Suspect { is_in_b, key_hash, row_hash: number.into(), row: row(number) }).unwrap();
        };
        (1..10_000).for_each(|key| add(false, key, key));
        (2..=10_000).for_each(|key| add(true, key, if key == 500 { 77 } else { key }));
        (0..10_003).for_each(|copy| add(copy < 5003, 0, 0));
        assert!(suspects.bytes > 3 * MOST_BYTES);

        let mut found = Vec::new();
        find_mismatches(suspects, &mut |mismatch| {
            found.push(mismatch);
            Ok(())
        })
        .unwrap();
        let expected =
            [(Some(1), None, 1), (None, Some(10_000), 1), (Some(500), Some(77), 1), (None, Some(0), 3)];
        assert_eq!(found.len(), expected.len());
        for (a, b, times) in expected {
            assert!(found.contains(&Mismatch { rows: [a.map(row), b.map(row)], times }), "{a:?} {b:?}");
        }
    }
}
