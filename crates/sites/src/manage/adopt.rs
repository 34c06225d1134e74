//! A child takes a new plan from its parent.

use std::sync::Arc;

use rowcast_capture::Finding;
use rowcast_model::{Error, Result};

use super::fit::{describe, misfits, require_fit};
use super::upgrade::{Script, rename_records, run_missing_scripts};
use crate::engine::{Database, Purpose};
use crate::site::{Site, change, look};
use crate::{Plan, Table};

/// Takes the parent's plan: runs its upgrades, makes missing tables and renews the triggers, all or nothing.
pub(crate) fn adopt(db: &mut dyn Database, plan: &Plan, scripts: &[Script]) -> Result<Vec<Finding>> {
    let is_news = |site: &Site| plan.token != site.plan.token && plan.version >= site.plan.version;
    if !look(db, |_, site| Ok(is_news(&site)))? {
        return Ok(Vec::new());
    }
    change(db, Purpose::Manage, |db, site| {
        if !is_news(site) {
            return Ok(Vec::new());
        }
        let old = site.plan.clone();
        let (upgrades, mut findings) = run_missing_scripts(db, site, plan, scripts)?;
        rename_records(db, &old, plan)?;
        site.plan = Arc::new(plan.clone());
        site.note_merged(&old);
        let new: Vec<Table> =
            plan.tables.iter().filter(|table| old.table(table.id).is_none()).cloned().collect();
        findings.extend(take_on(db, site, &new)?);
        require_fit(misfits(db, site)?)?;
        let mut uncovered = db.cover(&site.covered_plan(), site.id())?;
        uncovered.retain(|name| {
            upgrades.is_empty() && plan.table_named(name).is_some_and(|table| old.table(table.id).is_some())
        });
        findings.extend(site.note_uncovered(uncovered));
        if !upgrades.is_empty() {
            // A script may have made rows here that it did not make at central.
            site.identity.unseeded.extend(plan.tables.iter().map(|table| table.id));
        }
        findings.extend(site.journal_upgrades(db, upgrades, scripts)?);
        Ok(findings)
    })
}

fn rows_would_double(table: &Table, site: &Site) -> Error {
    Error::failed(format!(
        "the table {:?} at site {} has rows and no key, so they cannot be matched with the tree's and would be doubled",
        table.name(),
        site.id()
    ))
    .with_fix("empty it and run this again; afterwards, insert any rows that only this site had")
}

fn take_on(db: &mut dyn Database, site: &mut Site, tables: &[Table]) -> Result<Vec<Finding>> {
    let mut missing = Vec::new();
    for (table, found) in describe(db, tables)? {
        match found {
            None => missing.push(table),
            Some(found) if table.has_surrogate && found.key.is_empty() => {
                db.add_surrogate(table.name(), site.id())?;
                db.scan_rows(table, &mut |_| Err(rows_would_double(table, site)))?;
            }
            Some(_) => {}
        }
        site.identity.unseeded.insert(table.id);
    }
    let mut findings = if missing.is_empty() { Vec::new() } else { db.create_tables(&missing)? };
    findings.extend(missing.iter().filter(|table| table.has_own_triggers).map(|table| {
        Finding::warning(format!(
            "the table {:?} is journalled by your own triggers, and site {} has none yet",
            table.name(),
            site.id()
        ))
        .with_fix("create them there before the application writes to it")
    }));
    if !tables.is_empty() && misfits(db, site)?.is_empty() {
        findings.extend(db.assign_key_ranges(&tables.iter().collect::<Vec<_>>(), site.id(), false)?);
    }
    Ok(findings)
}
