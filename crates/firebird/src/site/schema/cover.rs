//! Keeps Rowcast's triggers as the plan wants them.

use std::collections::BTreeMap;

use rowcast_model::{Error, Result, quote_identifier};
use rowcast_sites::engine::Books;
use rowcast_sites::{Plan, SiteId, Table};

use super::objects::{Names, journal_triggers};
use super::{surrogate, table_trigger};
use crate::names::derived;
use crate::site::FirebirdSite;
use crate::site::mapping::column_of;
use crate::tokens::unquoted;

pub const TABLE_TRIGGER_PREFIX: &str = "REPL$T_";
/// Starts the name of a note that commits with a table's new trigger, and goes once the caller has recorded that the
/// table had none.
pub const FRESH_NOTE: &str = "firebird/fresh/";
pub const EVERY_CHANGE: &str = "AFTER INSERT OR UPDATE OR DELETE";

pub struct Definition {
    pub name: String,
    pub table: String,
    pub events: &'static str,
    /// From the word `AS` on.
    pub body: String,
    /// The trigger's own rights, so that the application needs none.
    pub grants: Vec<String>,
}

pub struct StoredTrigger {
    pub table: String,
    pub is_active: bool,
    pub body: String,
}

impl Definition {
    pub fn new(prefix: &str, table: &str, events: &'static str, body: String, grants: Vec<String>) -> Self {
        Self { name: derived(prefix, table), table: table.into(), events, body, grants }
    }

    /// At position 0, so that it comes before the application's triggers, which may change the row again.
    pub fn statements(&self) -> Vec<String> {
        let Self { name, table, events, body, grants } = self;
        let create = format!(
            "CREATE OR ALTER TRIGGER {name} FOR {} ACTIVE {events} POSITION 0\n{body}",
            quote_identifier(table)
        );
        [create]
            .into_iter()
            .chain(grants.iter().map(|grant| format!("GRANT {grant} TO TRIGGER {name}")))
            .collect()
    }

    fn is(&self, stored: Option<&StoredTrigger>) -> bool {
        stored.is_some_and(|stored| stored.is_active && unquoted(stored.body.trim()) == unquoted(&self.body))
    }
}

impl FirebirdSite {
    pub(in crate::site) fn own_triggers(&mut self) -> Result<BTreeMap<String, StoredTrigger>> {
        let sql = "SELECT RDB$TRIGGER_NAME, RDB$RELATION_NAME, RDB$TRIGGER_INACTIVE, RDB$TRIGGER_SOURCE \
            FROM RDB$TRIGGERS WHERE RDB$TRIGGER_NAME STARTING WITH 'REPL$'";
        let rows = self.connection.rows(sql, &[])?.into_iter().map(|row| {
            let is_active = row[2].integer().unwrap_or(0) == 0;
            (
                row[0].to_string(),
                StoredTrigger { table: row[1].to_string(), is_active, body: row[3].to_string() },
            )
        });
        Ok(rows.collect())
    }

    /// One whose making was cut short does not count as active.
    fn working_triggers(&mut self) -> Result<BTreeMap<String, StoredTrigger>> {
        let mut triggers = self.own_triggers()?;
        let made_now = self.transaction.work.as_ref().map(|work| work.fresh.clone()).unwrap_or_default();
        for (note, _) in self.notes(FRESH_NOTE)? {
            let name = &note[FRESH_NOTE.len()..];
            if let Some(trigger) =
                triggers.get_mut(name).filter(|_| made_now.iter().all(|(own, _)| own != name))
            {
                trigger.is_active = false;
            }
        }
        Ok(triggers)
    }

    fn table_trigger(&mut self, plan: &Plan, table: &Table) -> Result<Definition> {
        let (relation, keys) = (self.existing_relation(table.name())?, self.key_columns(table)?);
        let journal = plan
            .journal(&table.journal)
            .ok_or_else(|| Error::failed("a table's journal is not in the plan"))?;
        let journal = Names::of(journal).changes;
        let route = table.route_by.as_ref().and_then(|name| column_of(&relation, name));
        let key = Vec::from_iter(keys.codecs.iter().map(|codec| &codec.column));
        let body = table_trigger::body(table, &key, route, &journal);
        Ok(Definition::new(
            TABLE_TRIGGER_PREFIX,
            &relation.name,
            EVERY_CHANGE,
            body,
            vec![format!("INSERT ON {journal}")],
        ))
    }

    /// Each with the table whose changes it journals, if it is one of those.
    fn wanted<'a>(&mut self, plan: &'a Plan, site: SiteId) -> Result<Vec<(Definition, Option<&'a Table>)>> {
        let of_journals =
            plan.journals.iter().flat_map(|journal| journal_triggers(journal, site, &self.connection));
        let mut wanted = Vec::from_iter(of_journals.map(|definition| (definition, None)));
        for table in &plan.tables {
            // A table that cannot be read is refused before it gets a trigger.
            let name = self.mapped(table)?.name.clone();
            wanted.extend(table.has_surrogate.then(|| (surrogate::trigger(&name, site), None)));
            if !table.has_own_triggers {
                wanted.push((self.table_trigger(plan, table)?, Some(table)));
            }
        }
        Ok(wanted)
    }

    fn lacks_tables(&mut self, journal: &rowcast_sites::Journal) -> Result<bool> {
        let present = self.all_tables()?;
        Ok(!journal.tables().iter().all(|name| present.contains(name)))
    }

    pub(super) fn has_cover(&mut self, plan: &Plan, site: SiteId) -> Result<bool> {
        for journal in &plan.journals {
            if self.lacks_tables(journal)? {
                return Ok(false);
            }
        }
        let (wanted, mut stored) = (self.wanted(plan, site)?, self.working_triggers()?);
        let are_as_wanted = wanted.iter().all(|(wanted, _)| wanted.is(stored.remove(&wanted.name).as_ref()));
        Ok(are_as_wanted && !stored.keys().any(|name| name.starts_with(TABLE_TRIGGER_PREFIX)))
    }

    pub(super) fn renew_cover(&mut self, plan: &Plan, site: SiteId) -> Result<Vec<String>> {
        let mut stored = self.working_triggers()?;
        for journal in &plan.journals {
            // Rows are added to a new journal before the work commits, so its triggers cannot wait for that.
            let triggers = journal_triggers(journal, site, &self.connection);
            if self.lacks_tables(journal)?
                || !triggers.iter().all(|trigger| trigger.is(stored.get(&trigger.name)))
            {
                self.make_journal(journal, &triggers)?;
                stored = self.working_triggers()?;
            }
        }
        let mut due = self.wanted(plan, site)?;
        let is_unwanted = |name: &&String| {
            name.starts_with(TABLE_TRIGGER_PREFIX) && due.iter().all(|(own, _)| own.name != **name)
        };
        let doomed = Vec::from_iter(stored.keys().filter(is_unwanted).cloned());
        due.retain(|(wanted, _)| !wanted.is(stored.get(&wanted.name)));
        let tables =
            due.iter().map(|(wanted, _)| &wanted.table).chain(doomed.iter().map(|name| &stored[name].table));
        self.reserve(&Vec::from_iter(tables.map(String::as_str)))?;
        self.work()?.doomed = doomed.into_iter().collect();

        let mut uncovered = Vec::new();
        for (wanted, table) in due {
            wanted.statements().iter().try_for_each(|sql| self.run_ddl(sql)).map_err(|error| {
                error.during(format_args!("cannot make the trigger {} on {}", wanted.name, wanted.table))
            })?;
            if let Some(table) =
                table.filter(|_| stored.get(&wanted.name).is_none_or(|stored| !stored.is_active))
            {
                self.set_note(&format!("{FRESH_NOTE}{}", wanted.name), Some("1"))?;
                uncovered.push(table.name().to_owned());
                self.work()?.fresh.push((wanted.name, wanted.table));
            }
        }
        Ok(uncovered)
    }
}
