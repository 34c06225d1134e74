//! Brings the journals and triggers into line with the plan.

use rowcast_model::{Result, quote_identifier};
use rowcast_sites::{Journal, Plan, SiteId, Table};
use serde::Deserialize;

use super::table_trigger::{table_function, table_function_name};
use super::wanted::{Function, ROW_TRIGGER, journal_function};
use crate::site::PostgresSite;
use crate::site::relation::hidden_rows;
use crate::wire::literal;

/// One of Rowcast's functions, as the catalog has it.
#[derive(Deserialize)]
pub struct Present {
    name: String,
    header: String,
    triggers: Vec<PresentTrigger>,
}

#[derive(Deserialize)]
struct PresentTrigger {
    name: String,
    table: String,
    /// As `pg_trigger.tgenabled`.
    firing: char,
    /// A partition's copy of its parent's.
    is_clone: bool,
    on_insert: bool,
}

impl Present {
    fn all_fire(&self) -> bool {
        self.triggers.iter().all(|trigger| matches!(trigger.firing, 'O' | 'A'))
    }

    fn is_as(&self, wanted: &Function) -> bool {
        let mut present: Vec<_> = (self.triggers.iter().filter(|trigger| !trigger.is_clone))
            .map(|trigger| (trigger.name.as_str(), unquoted(&trigger.table), trigger.firing))
            .collect();
        let mut expected: Vec<_> = (wanted.triggers.iter())
            .map(|trigger| {
                (trigger.name, unquoted(&trigger.table), if trigger.fires_always { 'A' } else { 'O' })
            })
            .collect();
        present.sort();
        expected.sort();
        self.header == wanted.header() && self.all_fire() && present == expected
    }

    /// Whether every insert, update and delete of the table has been reaching the journal.
    fn was_working_on(&self, table: &str) -> bool {
        let on_table = || self.triggers.iter().filter(|trigger| trigger.table == table);
        self.all_fire()
            && on_table().any(|trigger| trigger.on_insert)
            && on_table().any(|trigger| trigger.name == ROW_TRIGGER)
    }
}

/// We quote every name, and the server only those that need it.
fn unquoted(name: &str) -> String {
    name.replace('"', "")
}

fn is_open(plan: &Plan, journal: &Journal) -> bool {
    plan.tables.iter().any(|table| table.has_own_triggers && table.journal == journal.name)
}

impl PostgresSite {
    pub(super) fn present_functions(&mut self) -> Result<Vec<Present>> {
        Ok(self.link.all_by_key(&format!(
            r#"SELECT json_build_object('name', proname, 'header', split_part(prosrc, E'\n', 1), 'triggers', ARRAY(
                   SELECT json_build_object('name', tgname, 'table', tgrelid::regclass::text, 'firing', tgenabled,
                                            'is_clone', tgparentid <> 0, 'on_insert', tgtype & 4 <> 0)
                   FROM (SELECT * FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = p.oid OFFSET 0) d,
                   LATERAL (SELECT * FROM pg_trigger WHERE oid = d.objid OFFSET 0) t WHERE d.classid = 'pg_trigger'::regclass))
               FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
               WHERE proname >= 'repl$' AND proname < 'repl%' AND nspname = {} AND starts_with(prosrc, '-- Made by Rowcast')"#,
            literal(&self.link.facts.schema)
        ))?)
    }

    fn table_functions<'a>(&mut self, plan: &'a Plan) -> Result<Vec<(&'a Table, Result<Function>)>> {
        let tables: Vec<&Table> = plan.tables.iter().filter(|table| !table.has_own_triggers).collect();
        self.relations(&tables.iter().map(|table| table.name()).collect::<Vec<_>>())?;
        let function = |table: &'a Table| {
            let journal = plan.journals.iter().find(|journal| journal.name == table.journal).cloned();
            let journal = self.link.journal(&journal.unwrap_or_else(|| Journal::named(&table.journal)));
            (
                table,
                self.relation(table.name()).and_then(|relation| table_function(table, &relation, &journal)),
            )
        };
        Ok(tables.into_iter().map(function).collect())
    }

    pub(super) fn is_as_planned(&mut self, plan: &Plan, site: SiteId) -> Result<bool> {
        let present = self.present_functions()?;
        let journals = plan
            .journals
            .iter()
            .map(|journal| journal_function(&self.link, journal, site, is_open(plan, journal)));
        let mut wanted: Vec<Function> = journals.collect();
        for (_, function) in self.table_functions(plan)? {
            let Ok(function) = function else { return Ok(false) };
            wanted.push(function);
        }
        let is_there =
            |wanted: &Function| present.iter().any(|found| found.name == wanted.name && found.is_as(wanted));
        if present.len() != wanted.len() || !wanted.iter().all(is_there) {
            return Ok(false);
        }
        plan.journals.iter().try_fold(true, |so_far, journal| Ok(so_far && self.is_sound(journal)?))
    }

    pub(super) fn make_as_planned(&mut self, plan: &Plan, site: SiteId) -> Result<Vec<String>> {
        self.forget_catalog();
        let mut present = self.present_functions()?;
        let mut take = |name: &str| {
            present.iter().position(|found| found.name == name).map(|index| present.remove(index))
        };
        let (mut renewals, mut unsound) = (Vec::new(), Vec::new());
        for journal in &plan.journals {
            let function = journal_function(&self.link, journal, site, is_open(plan, journal));
            let (found, is_sound) = (take(&function.name), self.is_sound(journal)?);
            if !is_sound || !found.as_ref().is_some_and(|found| found.is_as(&function)) {
                self.make_journal(journal, site, is_open(plan, journal))?;
                unsound.extend((!is_sound).then_some(&journal.name));
                renewals.push((found, function));
            }
        }
        let mut uncovered = Vec::new();
        for (table, function) in self.table_functions(plan)? {
            let (function, relation) = (function?, self.relation(table.name())?);
            if relation.hides_rows {
                return Err(hidden_rows(table.name(), &self.link.facts.role));
            }
            let found = take(&table_function_name(table));
            if unsound.contains(&&table.journal)
                || !found.as_ref().is_some_and(|found| found.was_working_on(&relation.name))
            {
                uncovered.push(table.name().to_owned());
            }
            if !found.as_ref().is_some_and(|found| found.is_as(&function)) {
                renewals.push((found, function));
            }
        }
        self.drop_functions(&present)?;
        self.drop_triggers(renewals.iter().filter_map(|(found, _)| found.as_ref()))?;
        renewals.iter().try_for_each(|(_, function)| self.make_function(function))?;
        Ok(uncovered)
    }

    fn drop_triggers<'a>(&mut self, functions: impl Iterator<Item = &'a Present>) -> Result<()> {
        for trigger in functions.flat_map(|function| &function.triggers).filter(|trigger| !trigger.is_clone) {
            self.link.define(&format!(
                "DROP TRIGGER {} ON {}",
                quote_identifier(&trigger.name),
                trigger.table
            ))?;
        }
        Ok(())
    }

    /// Returns the number of triggers that went with them.
    pub(super) fn drop_functions(&mut self, functions: &[Present]) -> Result<usize> {
        for function in functions {
            self.link.define(&format!("DROP FUNCTION {}() CASCADE", self.link.own(&function.name)))?;
        }
        Ok(functions.iter().map(|function| function.triggers.len()).sum())
    }

    fn make_function(&mut self, function: &Function) -> Result<()> {
        let name = self.link.own(&function.name);
        let grant =
            function.grantee.iter().map(|role| format!("GRANT EXECUTE ON FUNCTION {name}() TO {role};"));
        let triggers = function.triggers.iter().map(|trigger| trigger.definition(&name));
        let made = self.link.define(&format!(
            "CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
             SECURITY DEFINER SET search_path = pg_catalog, pg_temp {} AS {};
             REVOKE ALL ON FUNCTION {name}() FROM PUBLIC; {}",
            function.settings,
            literal(&function.body),
            grant.chain(triggers).collect::<String>()
        ));
        made.map_err(super::needs_ownership)
    }
}
