//! Compares two databases by value, and makes the second match the first.
//!
//! Each is read in one snapshot. Hashes of ranges of keys come first, and only the ranges that differ are
//! read again, row by row.

pub(crate) mod matching;
mod pairs;
mod ranges;
mod reach;
mod repair;
mod standing;

use rowcast_capture::Finding;
use rowcast_model::Result;
use serde::Serialize;

use self::matching::Mismatch;
use self::pairs::Pair;
use self::standing::Standing;
use crate::engine::{Database, Purpose};
use crate::site::transact;
use crate::spool::{BLOCK_ROWS, Spool};
use crate::{Row, TableShape, canonical, is_same_value, row_as_json};

/// For each table.
const MOST_EXAMPLES: usize = 100;
const MOST_KEY_CHARS: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    /// `None`: the replicated tables of two sites of one tree, and otherwise every table of either database.
    pub tables: Option<Vec<String>>,
    pub repair: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct VerifyReport {
    pub tables: Vec<TableComparison>,
    pub findings: Vec<Finding>,
}

impl VerifyReport {
    /// After the repair, if there was one.
    pub fn is_equal(&self) -> bool {
        self.tables.iter().all(|table| table.problem.is_none() && table.differing == table.repaired)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct TableComparison {
    pub table: String,
    /// A row that both have counts once.
    pub rows_compared: u64,
    pub differing: u64,
    pub repaired: u64,
    /// Why no row was compared: a table or a column is missing.
    pub problem: Option<String>,
    pub examples: Vec<Difference>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// A JSON object of the key's columns, or of all of them in a table with no key. A long one is cut short.
    pub key: String,
    pub kind: DifferenceKind,
    pub columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DifferenceKind {
    OnlyInA,
    OnlyInB,
    Differs,
}

/// A and B, in that order, as is everything here that comes in twos.
type Both<'a, 'db> = [&'a mut (dyn Database + 'db); 2];

pub fn verify(a: &mut dyn Database, b: &mut dyn Database, options: &VerifyOptions) -> Result<VerifyReport> {
    let (mut report, pairs) = in_both(a, b, Purpose::Look, |dbs| {
        let standing = Standing::load(dbs)?;
        let (mut report, mut pairs) = (VerifyReport::default(), Vec::new());
        for (table, pair) in pairs::choose(dbs, &standing, options.tables.as_deref())? {
            report.tables.push(match &pair {
                Ok(pair) => compare(dbs, &standing, pair, &mut |_| Ok(()))?,
                Err(problem) => {
                    TableComparison { table, problem: Some(problem.clone()), ..Default::default() }
                }
            });
            pairs.extend(pair);
        }
        report.findings = standing.unsettled(dbs, &pairs)?;
        Ok((report, pairs))
    })?;
    if options.repair {
        repair::repair(a, b, pairs, &mut report)?;
    }
    if report.tables.is_empty() {
        report.findings.push(
            Finding::warning("there is no table to compare")
                .with_fix("check the URLs, or name tables with --tables"),
        );
    }
    Ok(report)
}

/// A is only read, in a snapshot that is taken once B has its locks.
fn in_both<T>(
    a: &mut dyn Database,
    b: &mut dyn Database,
    purpose: Purpose<'_>,
    mut work: impl FnMut(&mut Both<'_, '_>) -> Result<T>,
) -> Result<T> {
    transact(b, purpose, |b| {
        let outcome = a.begin(Purpose::Look).and_then(|()| work(&mut [&mut *a, b]));
        a.roll_back();
        outcome
    })
}

/// `visit` gets each row that both should hold and that differs.
fn compare(
    dbs: &mut Both<'_, '_>,
    standing: &Standing,
    pair: &Pair,
    visit: &mut dyn FnMut(reach::Judged) -> Result<()>,
) -> Result<TableComparison> {
    let (rows_in_a, suspects) = ranges::rows_of_differing_ranges(dbs, pair)?;
    let mut mismatches = Spool::new();
    matching::find_mismatches(suspects, &mut |mismatch| mismatches.push(&((), mismatch)))?;

    let mut comparison =
        TableComparison { table: pair.name().into(), rows_compared: rows_in_a, ..Default::default() };
    mismatches.for_each_group(BLOCK_ROWS, |(), mismatches: Vec<Mismatch>| {
        for judged in reach::judge(dbs, standing, pair, mismatches)? {
            let Mismatch { rows, times } = &judged.mismatch;
            if !judged.is_for_both {
                comparison.rows_compared -= if rows[0].is_some() { *times } else { 0 };
                continue;
            }
            comparison.rows_compared += if rows[0].is_none() { *times } else { 0 };
            comparison.differing += times;
            if comparison.examples.len() < MOST_EXAMPLES {
                comparison.examples.extend(difference(pair.shape(), rows));
            }
            visit(judged)?;
        }
        Ok(())
    })?;
    // Shorter first, so that numbers are in order.
    comparison.examples.sort_by(|a, b| (a.key.len(), &a.key).cmp(&(b.key.len(), &b.key)));
    Ok(comparison)
}

fn difference(shape: &TableShape, rows: &[Option<Row>; 2]) -> Option<Difference> {
    let (row, kind, columns) = match rows {
        [Some(a), Some(b)] => {
            let columns = shape.columns.iter().zip(a.iter().zip(b));
            let differing = columns.filter(|(column, (a, b))| !is_same_value(a, b, column.kind));
            (a, DifferenceKind::Differs, differing.map(|(column, _)| column.name.clone()).collect())
        }
        [Some(a), None] => (a, DifferenceKind::OnlyInA, Vec::new()),
        [None, b] => (b.as_ref()?, DifferenceKind::OnlyInB, Vec::new()),
    };
    Some(Difference { key: name_of_row(shape, row), kind, columns })
}

fn name_of_row(shape: &TableShape, row: &Row) -> String {
    let named = shape.columns.iter().zip(row).enumerate();
    let (columns, values): (Vec<_>, Vec<_>) = named
        .filter(|(place, _)| shape.key.is_empty() || shape.key.contains(place))
        .map(|(_, (column, value))| (column.clone(), canonical(value, column.kind).into_owned()))
        .unzip();
    let mut name = row_as_json(&TableShape { columns, ..shape.clone() }, &values);
    if let Some((end, _)) = name.char_indices().nth(MOST_KEY_CHARS) {
        name.replace_range(end.., "...");
    }
    name
}
