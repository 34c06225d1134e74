//! Keeps a site's tables and triggers in step with the plan.

use std::sync::Arc;

use rowcast_capture::Finding;
use rowcast_model::{Error, Result};

use crate::absorb::seed;
use crate::engine::{Database, Purpose};
use crate::site::{Membership, Site, change, look};
use crate::{ColumnShape, Plan, Policy, Table, TableShape};

impl Site {
    /// What should have triggers.
    pub(crate) fn covered_plan(&self) -> Arc<Plan> {
        match self.identity.membership {
            Membership::Joining | Membership::Active => self.plan.clone(),
            Membership::Leaving | Membership::Left => Arc::new(self.plan.without_tables()),
        }
    }
}

pub(super) fn describe<'a>(
    db: &mut dyn Database,
    tables: &'a [Table],
) -> Result<Vec<(&'a Table, Option<TableShape>)>> {
    let names: Vec<_> = tables.iter().map(Table::name).collect();
    Ok(tables.iter().zip(if names.is_empty() { Vec::new() } else { db.describe(&names)? }).collect())
}

fn key_names(shape: &TableShape) -> Vec<String> {
    let mut names: Vec<_> = shape
        .key
        .iter()
        .filter_map(|&place| shape.columns.get(place))
        .map(|column| column.name.to_lowercase())
        .collect();
    names.sort_unstable();
    names
}

fn difference(table: &Table, found: Option<&TableShape>, is_central: bool) -> Option<String> {
    let Some(found) = found else { return Some("is missing".into()) };
    let lacking = |of: &TableShape, other: &TableShape| {
        of.columns
            .iter()
            .find(|column| other.column(&column.name).is_none())
            .map(|column| column.name.clone())
    };
    if key_names(found) != key_names(&table.shape) {
        return Some(format!(
            "has the key ({}), and the tree has ({})",
            key_names(found).join(", "),
            key_names(&table.shape).join(", ")
        ));
    }
    if let Some(column) = table.route_by.as_ref().filter(|column| found.column(column).is_none()) {
        return Some(format!("lacks the column {column:?}, which it is routed by"));
    }
    if let Some(column) = table.counters.iter().find(|column| found.column(column).is_none()) {
        return Some(format!("lacks the column {column:?}, which is a counter"));
    }
    // Central's columns are the tree's.
    let missing = lacking(&table.shape, found).map(|column| format!("lacks the column {column:?}"));
    let extra = || {
        lacking(found, &table.shape).map(|column| format!("has a column {column:?} that central's lacked when it last heard (if central has it now, sync with the parent first)"))
    };
    missing.or_else(extra).filter(|_| !is_central)
}

/// Whether it has the plan's key, and at least the plan's columns.
pub(super) fn is_readable(table: &Table, found: Option<&TableShape>) -> bool {
    found.is_some_and(|found| {
        key_names(found) == key_names(&table.shape)
            && table.shape.columns.iter().all(|column| found.column(&column.name).is_some())
    })
}

/// What keeps the site from syncing.
pub(crate) fn misfits(db: &mut dyn Database, site: &Site) -> Result<Vec<Error>> {
    Ok(misfits_among(site, &describe(db, &site.plan.tables)?))
}

fn misfits_among(site: &Site, tables: &[(&Table, Option<TableShape>)]) -> Vec<Error> {
    let error = |(table, found): &(&Table, Option<TableShape>)| {
        let difference = difference(table, found.as_ref(), site.is_central())?;
        Some(
            Error::failed(format!("the table {:?} at site {} {difference}", table.name(), site.id()))
                .with_fix("make it as it is at the other sites; nothing is lost meanwhile. `rowcast site upgrade` changes the schema of a whole tree"),
        )
    };
    tables.iter().filter_map(error).collect()
}

pub(super) fn require_fit(misfits: Vec<Error>) -> Result<()> {
    let more = misfits.len().saturating_sub(1);
    match misfits.into_iter().next() {
        Some(first) if more > 0 => {
            Err(Error { cause: format!("{}; `rowcast check` lists {more} more", first.cause), ..first })
        }
        first => first.map_or(Ok(()), Err),
    }
}

/// Central's plan with the tables as they are now, if one has been changed by hand.
fn reshaped(site: &Site, tables: Vec<(&Table, Option<TableShape>)>) -> Option<Plan> {
    let differs = |(table, found): &(&Table, Option<TableShape>)| {
        let known = &table.shape;
        found.as_ref().is_some_and(|found| {
            (&found.columns, &found.indexes, &found.foreign_keys, &found.native)
                != (&known.columns, &known.indexes, &known.foreign_keys, &known.native)
        })
    };
    (site.is_central() && tables.iter().any(differs)).then(|| {
        let tables = tables.into_iter().map(|(table, found)| match found {
            Some(found) => {
                Table { shape: TableShape { name: table.name().into(), ..found }, ..table.clone() }
            }
            None => table.clone(),
        });
        Plan { tables: tables.collect(), ..site.plan.without_tables() }
    })
}

/// Makes sure that the tables are as planned, have their triggers, and have a version for every row.
pub(crate) fn prepare(db: &mut dyn Database) -> Result<Vec<Finding>> {
    let (is_covered, mut is_seeded) = look(db, |db, site| {
        let tables = describe(db, &site.plan.tables)?;
        require_fit(misfits_among(&site, &tables))?;
        let is_covered =
            reshaped(&site, tables).is_none() && db.is_covered(&site.covered_plan(), site.id())?;
        Ok((is_covered, site.identity.unseeded.is_empty()))
    })?;
    let mut findings = Vec::new();
    if !is_covered {
        (findings, is_seeded) = (change(db, Purpose::Manage, renew)?, false);
    }
    // Apart from the triggers, whose locks would keep the application waiting for the whole scan.
    while !is_seeded {
        is_seeded = change(db, Purpose::Manage, |db, site| {
            let plan = site.plan.clone();
            // Each transaction reads the whole plan, so a large one takes several tables at a time.
            for _ in 0..plan.tables.len().div_ceil(100).max(1) {
                let next = site.identity.unseeded.pop_first();
                next.and_then(|id| plan.table(id)).map_or(Ok(()), |table| seed(db, site, table))?;
            }
            Ok(site.identity.unseeded.is_empty())
        })?;
    }
    Ok(findings)
}

fn renew(db: &mut dyn Database, site: &mut Site) -> Result<Vec<Finding>> {
    let plan = site.plan.clone();
    let tables = describe(db, &plan.tables)?;
    require_fit(misfits_among(site, &tables))?;
    let mut findings = Vec::new();
    if let Some(reshaped) = reshaped(site, tables) {
        findings.extend(
            plan.tables.iter().zip(&reshaped.tables).filter_map(|(old, new)| unjournalled_values(old, new)),
        );
        site.publish(db, reshaped);
        site.note_merged(&plan);
    }
    let uncovered = db.cover(&site.covered_plan(), site.id())?;
    findings.extend(site.note_uncovered(uncovered));
    Ok(findings)
}

/// DDL fills a new column, and converts a retyped one, with no trigger firing.
fn unjournalled_values(old: &Table, new: &Table) -> Option<Finding> {
    let is_known = |column: &ColumnShape| {
        old.shape
            .columns
            .iter()
            .any(|known| (&known.name, &known.native_type) == (&column.name, &column.native_type))
    };
    let column = &new.shape.columns.iter().find(|column| !is_known(column))?.name;
    let message = format!(
        "the column {column:?} of {:?} was added or retyped by hand at central, and the values that this gave its rows do not travel",
        new.name()
    );
    Some(
        Finding::warning(message)
            .with_fix("make the same change at every site, and then run `rowcast verify`"),
    )
}

impl Site {
    /// A table whose changes are merged needs the values of its rows noted, in each of its columns.
    pub(super) fn note_merged(&mut self, old: &Plan) {
        let was_so = |table: &Table| {
            old.table(table.id)
                .is_some_and(|old| old.policy == Policy::Merge && old.shape.columns == table.shape.columns)
        };
        let due = self.plan.tables.iter().filter(|table| table.policy == Policy::Merge && !was_so(table));
        self.identity.unseeded.extend(due.map(|table| table.id));
    }

    /// Rows that were inserted meanwhile can be found. Other changes can be found only by comparing.
    pub(super) fn note_uncovered(&mut self, tables: Vec<String>) -> Vec<Finding> {
        self.identity.unseeded.extend(tables.iter().filter_map(|name| Some(self.plan.table_named(name)?.id)));
        let warning = |name| {
            Finding::warning(format!("the table {name:?} at site {} had lost its triggers, so updates and deletes since then were not journalled", self.id()))
                .with_fix("they are renewed now; run `rowcast verify` to see whether any row differs")
        };
        tables.iter().map(warning).collect()
    }
}
