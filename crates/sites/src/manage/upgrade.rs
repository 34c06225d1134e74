//! Scripts that change the schema of a whole tree. They travel with the plan, so each site runs them in
//! order, before the rows that need them.

use std::collections::BTreeMap;
use std::ops::Range;

use rowcast_capture::Finding;
use rowcast_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::fit::describe;
use super::prepare;
use super::tables::new_table_id;
use crate::absorb::absorb;
use crate::engine::{Database, Operation, Purpose, RelayedChange};
use crate::site::{Site, change, note_text, parse_note};
use crate::{Journal, Key, Plan, Table, TableShape, Value};

/// The `TABLENAME` of an upgrade's journal row.
pub(crate) const UPGRADE_TABLE: &str = "REPL$UPGRADE";
const NOTE: &str = "upgrades";
const MAX_SCRIPT_BYTES: usize = 1 << 20;
const ENGINES: [&str; 2] = ["postgresql", "sqlite"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    pub name: String,
    /// For every engine. It runs before the engine's own text.
    pub common: Option<String>,
    pub by_engine: BTreeMap<String, String>,
    /// The number of an earlier upgrade whose text this mends, for the sites that have yet to run it.
    pub replaces: Option<usize>,
}

impl Script {
    /// A line `-- rowcast:engine NAME` starts that engine's own text. `-- rowcast:replaces N` sets `replaces`.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        if text.len() > MAX_SCRIPT_BYTES || text.contains('\0') {
            return Err(Error::usage(format!("{name} is not a script of at most 1 MB"))
                .with_fix("save it as UTF-8, and leave bulk data to replication"));
        }
        let (mut script, mut engine) = (Self { name: name.into(), ..Self::default() }, None);
        for (index, line) in text.trim_start_matches('\u{feff}').split_inclusive('\n').enumerate() {
            let comment = line.trim().strip_prefix("--").unwrap_or_default().trim().to_ascii_lowercase();
            let Some(directive) = comment.strip_prefix("rowcast:") else {
                match engine {
                    Some(engine) => script.by_engine.entry(String::from(engine)).or_default().push_str(line),
                    None => script.common.get_or_insert_default().push_str(line),
                }
                continue;
            };
            let wrong = || {
                Error::usage(format!("line {} of {name} is not understood", index + 1))
                    .with_fix("write `-- rowcast:engine postgresql`, `-- rowcast:engine sqlite` or `-- rowcast:replaces N`")
            };
            match directive.split_whitespace().collect::<Vec<_>>()[..] {
                ["engine", named] => {
                    let named = if named == "postgres" { "postgresql" } else { named };
                    let known =
                        *engine.insert(ENGINES.into_iter().find(|known| *known == named).ok_or_else(wrong)?);
                    script.by_engine.entry(known.into()).or_default();
                }
                ["replaces", number] => script.replaces = Some(number.parse().map_err(|_| wrong())?),
                _ => return Err(wrong()),
            }
        }
        let has_statement = |text: &String| {
            text.lines().any(|line| !line.trim().is_empty() && !line.trim().starts_with("--"))
        };
        script.common = script.common.filter(has_statement);
        if script.common.is_none() && script.by_engine.is_empty() {
            return Err(Error::usage(format!("{name} holds no statement"))
                .with_fix("give the file with the SQL to run"));
        }
        Ok(script)
    }

    fn run(&self, db: &mut dyn Database, site: &Site, number: usize) -> Result<()> {
        let (own, engine) = (self.by_engine.get(db.engine()), db.engine());
        let outcome = match (&self.common, own) {
            (None, None) => Err(Error::failed(format!("it has no text for {engine}"))),
            (common, own) => common
                .iter()
                .chain(own)
                .filter(|text| !text.trim().is_empty())
                .try_for_each(|text| db.run_script(text)),
        };
        let fix = if site.is_central() {
            "mend the script; nothing has been changed".into()
        } else {
            format!(
                "nothing has been changed there: mend that database and sync again; or, at central, upgrade with a mended script \
                 that has the line `-- rowcast:replaces {number}`"
            )
        };
        outcome.map_err(|error| {
            error
                .during(format_args!("upgrade {number} ({}) failed at site {}", self.name, site.id()))
                .with_fix(fix)
        })
    }
}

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
        let numbers = run_missing_scripts(db, site, &scripts)?;
        let (plan, mut findings) = plan_after_upgrade(db, site)?;
        site.publish(db, plan);
        // The script may have inserted rows, which a site that joins later must get.
        site.identity.unseeded.extend(site.plan.tables.iter().map(|table| table.id));
        db.cover(&site.plan, site.id())?;
        findings.extend(site.journal_upgrades(db, numbers, &scripts)?);
        Ok(findings)
    })?;
    findings.extend(prepare(db)?);
    Ok(findings)
}

/// Returns the places of those that it ran. If there are any, it leaves the tables with no triggers.
pub(super) fn run_missing_scripts(
    db: &mut dyn Database,
    site: &mut Site,
    scripts: &[Script],
) -> Result<Range<usize>> {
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
    if done < scripts.len() {
        // In this order: with the triggers go the writers, so the journal is then complete.
        db.cover(&site.plan.without_tables(), site.id())?;
        absorb(db, site)?;
        scripts
            .iter()
            .enumerate()
            .skip(done)
            .try_for_each(|(place, script)| script.run(db, site, place + 1))?;
    }
    Ok(done..scripts.len())
}

fn plan_after_upgrade(db: &mut dyn Database, site: &Site) -> Result<(Plan, Vec<Finding>)> {
    let (mut plan, mut findings) =
        (Plan { upgrades: site.plan.upgrades + 1, ..site.plan.without_tables() }, Vec::new());
    if plan.journal(Journal::UPGRADES).is_none() {
        plan.journals.push(Journal::named(Journal::UPGRADES));
    }
    for (table, found) in describe(db, &site.plan.tables)? {
        let name = table.name();
        let Some(found) = found else {
            let warning =
                Finding::warning(format!("the table {name:?} is gone, and so is no longer replicated"));
            findings.push(
                warning
                    .with_fix("if it was renamed, add it under its new name with `rowcast site add-tables`"),
            );
            continue;
        };
        if found.key.is_empty()
            || table.route_by.as_ref().is_some_and(|column| found.column(column).is_none())
        {
            return Err(Error::usage(format!("the script leaves the table {name:?} with no primary key, or without the column that it is routed by"))
                .with_fix("mend the script; nothing has been changed"));
        }
        // A key column that is only renamed keeps its place, and its rows their versions.
        let has_same_key = found.key == table.shape.key || key_order(&found) == key_order(&table.shape);
        if !has_same_key {
            findings.push(
                Finding::warning(format!("the table {name:?} has a new key, so each site's rows are compared with central's, which win"))
                    .with_fix("look in REPL$CONFLICT for changes that were still pending"),
            );
        }
        let id = if has_same_key { table.id } else { new_table_id(db) };
        plan.tables.push(Table { id, shape: TableShape { name: name.into(), ..found }, ..table.clone() });
    }
    Ok((plan, findings))
}

fn key_order(shape: &TableShape) -> Vec<Option<&str>> {
    shape.key.iter().map(|&place| shape.columns.get(place).map(|column| column.name.as_str())).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_splits_by_engine_however_it_was_saved() {
        let text = "\u{feff}-- note\r\nA;\r\n--ROWCAST:engine  Postgres \r\nB;\r\n-- rowcast:engine sqlite\r\n-- rowcast:replaces 2";
        let script = Script::parse("s.sql", text).unwrap();
        assert_eq!((script.common.as_deref(), script.replaces), (Some("-- note\r\nA;\r\n"), Some(2)));
        assert_eq!((&*script.by_engine["postgresql"], &*script.by_engine["sqlite"]), ("B;\r\n", ""));
        for (text, cause) in [("A;\n-- rowcast:engine oracle", "line 2"), ("-- nothing\n", "no statement")] {
            assert!(Script::parse("s.sql", text).unwrap_err().cause.contains(cause));
        }
    }
}
