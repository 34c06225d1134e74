//! Makes B match A, in one transaction that fires no trigger and changes no version.

use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Result};

use super::pairs::Pair;
use super::standing::Standing;
use super::{Both, TableComparison, VerifyReport, compare, in_both, name_of_row};
use crate::engine::{Conflict, Database, Purpose, Refusal, Write};
use crate::package::{Content, Entry};
use crate::record::{Kind, Loser, REPAIRS_NOTE};
use crate::site::{Site, transact};
use crate::spool::{BLOCK_ROWS, Spool};
use crate::version::{Version, Writer};
use crate::{Key, Row, SiteId, Table, held};

/// By the table's place among those that are repaired.
struct Changes {
    removed: Spool<(usize, (Row, Option<Version>))>,
    added: Spool<(usize, Row)>,
}

pub(super) fn repair(
    a: &mut dyn Database,
    b: &mut dyn Database,
    mut pairs: Vec<Pair>,
    report: &mut VerifyReport,
) -> Result<()> {
    require_settled(&report.findings)?;
    pairs.retain(|pair| report.tables.iter().any(|table| table.table == pair.name() && table.differing > 0));
    for pair in pairs.extract_if(.., |pair| !pair.has_key_in_b) {
        report.findings.push(
            Finding::warning(format!(
                "the table {:?} has no primary key in B, so it is not repaired",
                pair.name()
            ))
            .with_fix("give it one, or change its rows yourself"),
        );
    }
    if pairs.is_empty() {
        return Ok(());
    }
    // Only the tables that differ are locked, and so they are compared again.
    let exclusive: Vec<&Table> = pairs.iter().map(|pair| &pair.tables[1]).collect();
    prepare_records(b)?;
    let (repaired, findings) = in_both(a, b, Purpose::Apply { exclusive: &exclusive }, |dbs| {
        let standing = Standing::load(dbs)?;
        require_settled(&standing.unsettled(dbs, &pairs)?)?;
        Ok((make_equal(dbs, &standing, &pairs)?, other_sites_warning(&standing)))
    })?;
    for repaired in repaired {
        report
            .tables
            .iter_mut()
            .filter(|table| table.table == repaired.table)
            .for_each(|table| *table = repaired.clone());
    }
    report.findings.extend(findings);
    Ok(())
}

fn require_settled(unsettled: &[Finding]) -> Result<()> {
    let Some(Finding { message, fix, .. }) = unsettled.first() else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::WrongState, format!("nothing was repaired, as {message}"))
        .with_fix(fix.clone().unwrap_or_default()))
}

/// A database that is no site gets `REPL$CONFLICT` too.
fn prepare_records(db: &mut dyn Database) -> Result<()> {
    transact(db, Purpose::Manage, |db| {
        if db.notes("")?.is_empty() {
            db.install()?;
            db.set_note(REPAIRS_NOTE, Some("1"))?;
        }
        Ok(())
    })
}

fn other_sites_warning(standing: &Standing) -> Option<Finding> {
    let site = standing.sites[1].as_ref()?;
    (site.edges.len() > usize::from(standing.are_neighbours())).then(|| {
        Finding::warning(format!(
            "a repair is not journalled, so it does not travel from site {} to its neighbours",
            site.id()
        ))
        .with_fix("verify them too")
    })
}

fn make_equal(dbs: &mut Both<'_, '_>, standing: &Standing, pairs: &[Pair]) -> Result<Vec<TableComparison>> {
    let (mut changes, mut comparisons) = (Changes { removed: Spool::new(), added: Spool::new() }, Vec::new());
    for (place, pair) in pairs.iter().enumerate() {
        let comparison = compare(dbs, standing, pair, &mut |judged| {
            if judged.is_on_its_way && !standing.are_neighbours() {
                let cause = format!(
                    "nothing was repaired, as a change of {:?} is pending at a site between the two",
                    pair.name()
                );
                return Err(Error::new(ErrorKind::WrongState, cause)
                    .with_fix("run `rowcast sync` on each edge between them first"));
            }
            let [in_a, in_b] = judged.mismatch.rows;
            in_b.map_or(Ok(()), |row| changes.removed.push(&(place, (row, judged.version_in_b))))?;
            in_a.map_or(Ok(()), |row| changes.added.push(&(place, row)))
        })?;
        comparisons.push(TableComparison { repaired: comparison.differing, ..comparison });
    }
    let reason = format!("`verify --repair` made the row as it is in {}", dbs[0].location());
    write(dbs[1], standing, pairs, &changes, &reason)?;
    check_constraints(dbs[1], pairs, &changes)?;
    for pair in pairs {
        if let Some(left) = compare(dbs, standing, pair, &mut |_| Ok(()))?.examples.first() {
            return Err(cannot_repair(
                pair.name(),
                &left.key,
                "it would still differ, as its key does not single it out",
            ));
        }
    }
    Ok(comparisons)
}

/// All rows go before any comes back, as they may swap unique values.
fn write(
    db: &mut dyn Database,
    standing: &Standing,
    pairs: &[Pair],
    changes: &Changes,
    reason: &str,
) -> Result<()> {
    let [winner, loser] =
        standing.sites.each_ref().map(|site| site.as_ref().map_or(SiteId::NOWHERE, Site::id));
    changes.removed.for_each_group(BLOCK_ROWS, |place, rows| {
        let table = &pairs[place].tables[1];
        let keys: Vec<Key> = rows.iter().map(|(row, _)| table.shape.key_of(row)).collect();
        db.delete_rows(table, &keys.iter().collect::<Vec<_>>())?;
        if pairs[place].is_replicated {
            held::forget_values(db, table.id, &keys.iter().collect::<Vec<_>>())?;
        }
        let record = |(key, (row, version)): (Key, (Row, Option<Version>))| {
            let version =
                version.unwrap_or_else(|| Version::seed(Writer { site: loser, epoch: 0 }, false, None));
            let overwritten = Loser::new(table, Entry { key, version, content: Content::Row(row) }, None);
            Ok(Conflict {
                loser_site: loser,
                ..overwritten.into_record(db, table, Kind::Repair, winner, reason.into())?
            })
        };
        let records = keys.into_iter().zip(rows).map(record).collect::<Result<Vec<_>>>()?;
        db.add_conflicts(&records)
    })?;
    changes.added.for_each_group(BLOCK_ROWS, |place, rows| {
        let (table, rows) = (&pairs[place].tables[1], rows.iter().collect::<Vec<_>>());
        require_none(table, &rows, db.write_rows(table, Write::Insert, &rows)?)
    })
}

fn check_constraints(db: &mut dyn Database, pairs: &[Pair], changes: &Changes) -> Result<()> {
    changes.removed.for_each_group(BLOCK_ROWS, |place, rows| {
        let (table, rows) = (&pairs[place].tables[1], rows.iter().map(|(row, _)| row).collect::<Vec<_>>());
        require_none(table, &rows, db.find_orphaning(table, &rows)?)
    })?;
    changes.added.for_each_group(BLOCK_ROWS, |place, rows| {
        let (table, rows) = (&pairs[place].tables[1], rows.iter().collect::<Vec<_>>());
        let keys: Vec<Key> = rows.iter().map(|row| table.shape.key_of(row)).collect();
        require_none(table, &rows, db.find_violations(table, &keys.iter().collect::<Vec<_>>())?)
    })
}

fn require_none(table: &Table, rows: &[&Row], refusals: Vec<Refusal>) -> Result<()> {
    let Some(Refusal { index, reason, .. }) = refusals.first() else { return Ok(()) };
    let row = rows.get(*index).map(|row| name_of_row(&table.shape, row)).unwrap_or_default();
    Err(cannot_repair(table.name(), &row, reason))
}

fn cannot_repair(table: &str, row: &str, reason: &str) -> Error {
    Error::new(
        ErrorKind::WrongState,
        format!(
            "nothing was repaired, as the row {row} of {table:?} cannot be made in B as it is in A: {reason}"
        ),
    )
    .with_fix(
        "repair related tables together, change what is in the way, or leave this table out with --tables",
    )
}
