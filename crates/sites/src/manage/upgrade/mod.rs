//! Scripts that change the schema of a whole tree. They travel with the plan, so each site runs them in
//! order, before the rows that need them.

mod census;
mod pending;
mod replan;
mod script;
mod wording;

use std::ops::Range;

use rowcast_capture::Finding;
use rowcast_model::{Error, Result};

use self::census::Census;
pub(super) use self::pending::rename_records;
use self::pending::{keep_pending, warn_of_pending};
use self::replan::{Declared, UNCHANGED, plan_after};
pub use self::script::Script;
use super::fit::{describe, is_readable};
use super::prepare;
use crate::absorb::absorb;
use crate::engine::{Database, Operation, Purpose, RelayedChange};
use crate::site::{Site, change, note_text, parse_note};
use crate::{Journal, Key, Plan, Table, Value};

/// The `TABLENAME` of an upgrade's journal row.
pub(crate) const UPGRADE_TABLE: &str = "REPL$UPGRADE";
const NOTE: &str = "upgrades";

pub(crate) fn load_scripts(db: &mut dyn Database) -> Result<Vec<Script>> {
    db.notes(NOTE)?.first().map_or(Ok(Vec::new()), |(name, note)| parse_note(name, note))
}

/// Runs the script at central. The other sites run it when they next sync with their parents.
pub fn upgrade(db: &mut dyn Database, script: &Script) -> Result<Vec<Finding>> {
    let mut findings = change(db, Purpose::Manage, |db, site| {
        site.require_central("start an upgrade")?;
        let mut scripts = load_scripts(db)?;
        if let Some(place) = scripts.iter().position(|known| known == script) {
            let warning =
                Finding::warning(format!("{} has been run already, as upgrade {}", script.name, place + 1));
            return Ok(vec![warning.with_fix("to run it once more, give the file another name")]);
        }
        if let Some(number) = script.replaces {
            let count = scripts.len();
            let replaced = number.checked_sub(1).and_then(|place| scripts.get_mut(place));
            *replaced.ok_or_else(|| {
                Error::usage(format!("there is no upgrade {number}: the last is {count}"))
                    .with_fix("give the number from the failed sync")
            })? = script.clone();
            db.set_note(NOTE, Some(&note_text(&scripts)?))?;
            site.publish(db, (*site.plan).clone());
            return Ok(vec![Finding::ok(format!(
                "upgrade {number} has a new text, for the sites that have yet to run it"
            ))]);
        }
        scripts.push(script.clone());
        let (plan, mut findings) =
            run_at_central(db, site, script, scripts.len()).map_err(|error| owning_up(db, error))?;
        site.publish(db, plan);
        // The script may have inserted rows, which a site that joins later must get.
        site.identity.unseeded.extend(site.plan.tables.iter().map(|table| table.id));
        db.cover(&site.plan, site.id())?;
        // After all DDL, which may commit.
        db.set_note(NOTE, Some(&note_text(&scripts)?))?;
        findings.extend(site.journal_upgrades(db, scripts.len() - 1..scripts.len(), &scripts)?);
        Ok(findings)
    })?;
    findings.extend(prepare(db)?);
    Ok(findings)
}

/// Corrects the advice of an error, where a part of the script could not be undone.
fn owning_up(db: &dyn Database, error: Error) -> Error {
    let kept = db.kept_statements();
    let truth = format!(
        "as DDL commits, the first {kept} of its statements have stayed, and the next attempt skips them"
    );
    match &error.fix {
        _ if kept == 0 => error,
        Some(fix) if fix.contains(UNCHANGED) => Error { fix: Some(fix.replace(UNCHANGED, &truth)), ..error },
        Some(fix) => Error { fix: Some(format!("{fix}; {truth}")), ..error },
        None => error.with_fix(truth),
    }
}

/// Only central can refuse a script, as no other site has run it yet.
fn run_at_central(
    db: &mut dyn Database,
    site: &mut Site,
    script: &Script,
    number: usize,
) -> Result<(Plan, Vec<Finding>)> {
    let (old, wording) = (site.plan.clone(), script.wording(db.engine()));
    let declared = Declared::by(script, &old)?;
    let is_rekeyed = |table: &Table| declared.rekeyed.contains(&table.id);
    let (readable, mut findings) = make_way(db, site, std::slice::from_ref(script), is_rekeyed)?;
    let watched: Vec<Table> =
        readable.into_iter().filter(|table| !is_rekeyed(table) && wording.may_change(table)).collect();
    let (census, names) = (Census::take(db, &watched)?, db.table_names()?);
    script.run(db, site, number)?;
    let (plan, warnings) = plan_after(db, &old, &declared, &names)?;
    findings.extend(warnings);
    findings.extend(census.judge(db, &plan.tables, &wording)?);
    rename_records(db, &old, &plan)?;
    Ok((plan, findings))
}

/// Runs those that lead to `plan`, and returns their places. If there are any, it leaves the tables with no
/// triggers.
pub(super) fn run_missing_scripts(
    db: &mut dyn Database,
    site: &mut Site,
    plan: &Plan,
    scripts: &[Script],
) -> Result<(Range<usize>, Vec<Finding>)> {
    // A new site makes its tables as they are now.
    let done = if site.plan.version == 0 { scripts.len() } else { site.plan.upgrades as usize };
    if done > scripts.len() {
        return Err(Error::failed(format!(
            "site {} has run {done} upgrades, and central only {}, so central must have been restored",
            site.id(),
            scripts.len()
        ))
        .with_fix("run the missing upgrades at central again, in order"));
    }
    if !scripts.is_empty() {
        db.set_note(NOTE, Some(&note_text(&scripts)?))?;
    }
    let mut findings = Vec::new();
    if done < scripts.len() {
        (_, findings) = make_way(db, site, &scripts[done..], |table| plan.table(table.id).is_none())?;
        scripts
            .iter()
            .enumerate()
            .skip(done)
            .try_for_each(|(place, script)| script.run(db, site, place + 1))
            .map_err(|error| owning_up(db, error))?;
    }
    Ok((done..scripts.len(), findings))
}

/// Drops the triggers, and deals with what is pending. Returns the tables that can be read as planned.
fn make_way(
    db: &mut dyn Database,
    site: &mut Site,
    scripts: &[Script],
    loses_versions: impl Fn(&Table) -> bool,
) -> Result<(Vec<Table>, Vec<Finding>)> {
    let plan = site.plan.clone();
    // In this order: with the triggers go the writers, so the journal is then complete.
    db.cover(&plan.without_tables(), site.id())?;
    absorb(db, site)?;
    // The script's DDL may commit those versions, and their cut must then count as used.
    site.save(db)?;
    let mut findings = Vec::new();
    if let Some(script) = scripts.iter().find(|script| script.wording(db.engine()).writes_rows()) {
        findings.extend(warn_of_pending(db, site, &script.name)?);
    }
    let mut readable = Vec::new();
    for (table, found) in describe(db, &plan.tables)? {
        if is_readable(table, found.as_ref()) {
            readable.push(table.clone());
        }
    }
    for table in readable.iter().filter(|table| loses_versions(table)) {
        findings.extend(keep_pending(db, site, table)?);
    }
    Ok((readable, findings))
}

impl Site {
    pub(super) fn journal_upgrades(
        &mut self,
        db: &mut dyn Database,
        places: Range<usize>,
        scripts: &[Script],
    ) -> Result<Vec<Finding>> {
        let (plan, from) = (self.plan.clone(), self.identity.parent.unwrap_or(self.id()));
        let mut findings = Vec::new();
        for (place, script) in scripts.iter().enumerate().filter(|(place, _)| places.contains(place)) {
            let key = Key::of([&Value::Integer(place as i64 + 1)]);
            let change = RelayedChange {
                key: &key,
                operation: Operation::Insert,
                modified: db.now(),
                author: self.identity.central,
                from,
                address: None,
            };
            plan.journal(Journal::UPGRADES)
                .map_or(Ok(()), |journal| db.append_changes(journal, None, self.use_cut(), &[change]))?;
            findings.push(Finding::ok(format!(
                "site {} has run upgrade {} ({})",
                self.id(),
                place + 1,
                script.name
            )));
        }
        Ok(findings)
    }
}
