//! Keeps the journals and the triggers as the plan wants them.

use std::collections::{BTreeSet, HashSet};

use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sites::engine::Books;
use rowcast_sites::{Journal, Plan, SiteId};

use super::cascades::{Graph, has_effect};
use super::triggers::{self, Journalled, MISSED, ROW_EVENTS, Wanted, missed_entry, name_start};
use crate::site::MysqlSite;
use crate::site::books::{LEDGER_DEFINITION, Names, change_definition};
use crate::store::catalog::{Trigger, is_own_name};
use crate::wire::{literal, quote_name};

fn is_among(wanted: &Wanted, present: &[Trigger]) -> bool {
    present
        .iter()
        .any(|trigger| trigger.name == wanted.name && trigger.table.eq_ignore_ascii_case(&wanted.table))
}

fn unwanted(wanted: &[Wanted], present: &[Trigger]) -> Vec<String> {
    let own = present.iter().filter(|trigger| is_own_name(&trigger.name));
    let is_wanted =
        |trigger: &Trigger| wanted.iter().any(|wanted| is_among(wanted, std::slice::from_ref(trigger)));
    own.filter(|trigger| !is_wanted(trigger)).map(|trigger| trigger.name.clone()).collect()
}

impl MysqlSite {
    fn wanted_triggers(&mut self, plan: &Plan) -> Result<Vec<Wanted>> {
        let mut journalled = Vec::new();
        for table in plan.tables.iter().filter(|table| !table.has_own_triggers) {
            let found = self.find(table.name())?.zip(plan.journal(&table.journal));
            journalled
                .extend(found.and_then(|(relation, journal)| Journalled::new(table, relation, journal)));
        }
        let of_journals = plan.journals.iter().flat_map(triggers::of_journal);
        let wanted = of_journals.chain(journalled.iter().flat_map(Journalled::triggers));
        Ok(wanted.chain(self.cascade_triggers(&journalled)?.0).collect())
    }

    /// Also names the tables from which more paths lead than a trigger follows.
    pub(super) fn cascade_triggers(
        &mut self,
        journalled: &[Journalled],
    ) -> Result<(Vec<Wanted>, Vec<String>)> {
        let (references, mut wanted, mut tangled) = (self.foreign_keys()?, Vec::new(), Vec::new());
        let roots = BTreeSet::from_iter(
            references
                .iter()
                .filter(|reference| has_effect(reference))
                .map(|reference| &reference.key.parent),
        );
        for name in roots {
            let Some(root) = self.find(name)? else { continue };
            let (triggers, is_complete) = Graph { references: &references, journalled }.triggers(&root);
            tangled.extend((!is_complete && !triggers.is_empty()).then(|| name.clone()));
            wanted.extend(triggers);
        }
        Ok((wanted, tangled))
    }

    fn has_journal(&mut self, journal: &Journal) -> Result<bool> {
        journal.tables().iter().try_fold(true, |has_all, name| Ok(has_all && self.has_own(name)?))
    }

    /// Whether there are writes that the triggers could not journal.
    fn has_missed(&mut self, journal: &Journal) -> Result<bool> {
        let query = format!("SELECT 1 FROM {} WHERE CUT = {MISSED} LIMIT 1", Names::of(journal).changes);
        Ok(!self.link.sql.texts(query)?.is_empty())
    }

    pub(super) fn has_cover(&mut self, plan: &Plan) -> Result<bool> {
        for journal in &plan.journals {
            if !self.has_journal(journal)? || (!plan.tables.is_empty() && self.has_missed(journal)?) {
                return Ok(false);
            }
        }
        let (wanted, present) = (self.wanted_triggers(plan)?, self.triggers()?);
        Ok(wanted.iter().all(|wanted| is_among(wanted, &present)) && unwanted(&wanted, &present).is_empty())
    }

    /// A new trigger is made before the old one goes. A write may then be journalled twice, but not never.
    pub(super) fn renew_cover(&mut self, plan: &Plan, site: SiteId) -> Result<Vec<String>> {
        plan.tables.iter().try_for_each(|table| self.relation(table.name())?.require_transactions())?;
        let mut names = HashSet::new();
        if let Some(name) =
            plan.journals.iter().flat_map(Journal::tables).find(|name| !names.insert(name.clone()))
        {
            return Err(taken(&name));
        }
        plan.journals.iter().try_for_each(|journal| self.make_journal(journal, site))?;
        let (wanted, present) = (self.wanted_triggers(plan)?, self.triggers()?);
        self.note_uncovered(plan, &wanted, &present)?;
        for trigger in wanted.iter().filter(|wanted| !is_among(wanted, &present)) {
            // It has gone with its table to another name.
            if present.iter().any(|old| old.name == trigger.name) {
                self.define(&format!("DROP TRIGGER {}", trigger.name))?;
            }
            let failed =
                |error: Error| error.during(format_args!("cannot make a trigger on {:?}", trigger.table));
            self.define(&trigger.statement).map_err(|failure| failed(failure.error))?;
        }
        self.transaction.unwanted_triggers = unwanted(&wanted, &self.triggers()?);
        let mut uncovered = Vec::new();
        for journal in plan.journals.iter().filter(|_| !plan.tables.is_empty()) {
            let query =
                format!("SELECT ID, TABLENAME FROM {} WHERE CUT = {MISSED}", Names::of(journal).changes);
            loop {
                let rows = self
                    .link
                    .sql
                    .all(format!("{query} LIMIT 5000"), |row| Ok((row.number::<i64>()?, row.text())))?;
                let (ids, names): (Vec<_>, BTreeSet<_>) = rows.into_iter().unzip();
                if ids.is_empty() {
                    break;
                }
                self.delete_changes(journal, &ids)?;
                uncovered.extend(names.into_iter().filter(|name| plan.table_named(name).is_some()));
            }
        }
        uncovered.sort();
        uncovered.dedup();
        Ok(uncovered)
    }

    /// In the journal, as each new trigger commits, and the next attempt would find nothing amiss.
    fn note_uncovered(&mut self, plan: &Plan, wanted: &[Wanted], present: &[Trigger]) -> Result<()> {
        let mut unfollowed = HashSet::new();
        for trigger in wanted.iter().filter(|wanted| !is_among(wanted, present)) {
            let start = trigger.name.trim_end_matches(|c: char| c.is_ascii_hexdigit());
            let former = Vec::from_iter(
                present.iter().filter(|old| old.table == trigger.table && old.name.starts_with(start)),
            );
            let is_new = |(_, mark): &&(String, String)| !former.iter().any(|old| old.body.contains(mark));
            unfollowed.extend(trigger.paths.iter().filter(is_new).map(|(table, _)| table));
        }
        for table in plan.tables.iter().filter(|table| !table.has_own_triggers) {
            let name = self.relation(table.name())?.name.clone();
            let has = |event: &&str| {
                present.iter().any(|old| old.table == name && old.name.starts_with(&name_start(event)))
            };
            let is_uncovered = !ROW_EVENTS.iter().all(has) || unfollowed.contains(&name);
            if let Some(journal) = plan.journal(&table.journal).filter(|_| is_uncovered) {
                self.link.run(&missed_entry(&Names::of(journal).changes, &literal(table.name())))?;
            }
        }
        Ok(())
    }

    pub(in crate::site) fn drop_unwanted_triggers(&mut self) -> Result<()> {
        for name in std::mem::take(&mut self.transaction.unwanted_triggers) {
            self.define(&format!("DROP TRIGGER IF EXISTS {}", quote_name(&name)))?;
        }
        Ok(())
    }

    fn make_journal(&mut self, journal: &Journal, site: SiteId) -> Result<()> {
        if self.has_journal(journal)? {
            return Ok(());
        }
        for name in journal.tables() {
            self.find(&name)?.map_or(Ok(()), |_| Err(taken(&name)))?;
        }
        let (Names { changes, ledger, old_changes, old_ledger }, columns) =
            (Names::of(journal), change_definition(site));
        let ledger_row = format!("{LEDGER_DEFINITION}, PRIMARY KEY (ID, REPLGRPID)");
        self.transaction.catalog = Default::default();
        self.link.create_own(
            &changes,
            &format!("ID bigint AUTO_INCREMENT PRIMARY KEY, {columns}, CUT bigint, KEY CUT (CUT, ID)"),
        )?;
        // The foreign key also keeps `TRUNCATE` from the journal.
        self.link.create_own(
            &ledger,
            &format!("{ledger_row}, FOREIGN KEY (ID) REFERENCES {changes} (ID) ON DELETE CASCADE"),
        )?;
        self.link.create_own(&old_changes, &format!("ID bigint PRIMARY KEY, {columns}"))?;
        self.link.create_own(&old_ledger, &ledger_row)
    }
}

fn taken(name: &str) -> Error {
    Error::new(ErrorKind::Exists, format!("there is a table {name:?} already"))
        .with_fix("give the journal's tables other names")
}
