//! Keeps the journals and the triggers as the plan calls for.

use std::collections::HashSet;
use std::sync::Arc;

use rowcast_sites::{Plan, SiteId};

use super::catalog::Catalog;
use super::mapping::Mapping;
use super::objects::{self, TRIGGER_PREFIX};
use super::triggers::{Generator, Trigger, is_table_trigger};
use super::{archive, refuse, surrogate};
use crate::coverage::try_triggers;
use crate::database::Database;
use crate::failure::{Failure, Outcome, message_of};
use crate::objects::drop_trigger;
use crate::schema::{StoredTrigger, has_words, stored_triggers};
use crate::writing::with_triggers;

const SUSPECTS: &str = "REPL$SUSPECT";

/// A table whose triggers are not as they should be.
struct Renewal {
    name: String,
    mapping: Arc<Mapping>,
    triggers: Vec<Trigger>,
    may_have_missed: bool,
}

pub struct Survey {
    renewals: Vec<Renewal>,
    journal_triggers: Vec<Trigger>,
    stale_triggers: Vec<String>,
    /// How many `KEY` columns the journals and the suspects need.
    key_width: usize,
    has_every_table: bool,
}

impl Survey {
    pub fn take(database: &Database, catalog: &mut Catalog, plan: &Plan, site: SiteId) -> Outcome<Self> {
        let stored = stored_triggers(database)?;
        let stored_sql: HashSet<&str> = stored.iter().map(|trigger| trigger.sql.as_str()).collect();
        let is_stored = |trigger: &Trigger| stored_sql.contains(trigger.sql.as_str());
        let (tables, mut renewals, mut kept) = (catalog.tables(database)?, Vec::new(), HashSet::new());
        // What a missing table means is for the caller to say.
        for table in plan.tables.iter().filter(|table| tables.get(table.name()).is_some()) {
            let journal = plan.journals.iter().find(|journal| journal.name == table.journal);
            let journal = journal.ok_or_else(|| Failure::damaged("a table has no journal"))?;
            let mapping = catalog.mapping(database, &keys_alone(table))?;
            let triggers = Generator { table, mapping: &mapping, journal, site }.triggers();
            let on_table =
                Vec::from_iter(stored.iter().filter(|on| on.table.eq_ignore_ascii_case(table.name())));
            let is_missing = |trigger: &Trigger| !on_table.iter().any(|on| on.name == trigger.name);
            let may_have_missed = triggers.iter().any(is_missing) || can_be_skipped(&on_table);
            let lacks_index = mapping.local.has_surrogate
                && !objects::exists(database, &surrogate::index_name(mapping.local.name()))?;
            if may_have_missed || lacks_index || !triggers.iter().all(is_stored) {
                renewals.push(Renewal { name: table.name().into(), mapping, triggers, may_have_missed });
            } else {
                kept.extend(triggers.into_iter().map(|trigger| trigger.name));
            }
        }
        let mut journal_triggers = Vec::from_iter(plan.journals.iter().flat_map(archive::triggers));
        journal_triggers.retain(|trigger| !is_stored(trigger));
        let is_stale = |name: &&String| {
            (is_table_trigger(name) && !kept.contains(*name))
                || journal_triggers.iter().any(|new| new.name == **name)
        };
        let stale_triggers = stored.iter().map(|trigger| &trigger.name).filter(is_stale).cloned().collect();

        let key_width = plan.tables.iter().map(|table| table.shape.key.len()).max().unwrap_or(1);
        let mut has_every_table = objects::key_width(database, SUSPECTS)? >= key_width;
        for journal in &plan.journals {
            has_every_table &= objects::key_width(database, &journal.changes_table)? >= key_width;
            for name in journal.tables() {
                has_every_table &= objects::exists(database, &name)?;
            }
        }
        Ok(Self { renewals, journal_triggers, stale_triggers, key_width, has_every_table })
    }

    pub fn is_complete(&self) -> bool {
        self.has_every_table
            && self.renewals.is_empty()
            && self.journal_triggers.is_empty()
            && self.stale_triggers.is_empty()
    }

    /// Returns the tables whose changes may have gone unjournalled.
    pub fn mend(self, database: &Database, plan: &Plan, site: SiteId) -> Outcome<Vec<String>> {
        for name in &self.stale_triggers {
            drop_trigger(database, name)?;
        }
        objects::install(database)?;
        objects::widen(database, SUSPECTS, self.key_width)?;
        objects::forget_suspects(database)?;
        let mut missed = Vec::new();
        for journal in &plan.journals {
            if !objects::exists(database, &journal.changes_table)? {
                database.run(r#"DELETE FROM main."REPL$CUT" WHERE JOURNAL = ?1"#, [&journal.name])?;
                let writers = plan
                    .tables
                    .iter()
                    .filter(|table| table.journal == journal.name && !table.has_own_triggers);
                missed.extend(writers.map(|table| table.name().to_owned()));
            }
            objects::install_journal(database, journal, site)?;
            objects::widen(database, &journal.changes_table, self.key_width)?;
        }
        for trigger in &self.journal_triggers {
            database.execute_batch(&trigger.sql)?;
        }
        for renewal in self.renewals {
            renewal.create(database, site)?;
            if renewal.may_have_missed && !missed.contains(&renewal.name) {
                missed.push(renewal.name);
            }
        }
        Ok(missed)
    }
}

impl Renewal {
    fn create(&self, database: &Database, site: SiteId) -> Outcome<()> {
        let table = &self.mapping.definition;
        if self.mapping.local.has_surrogate {
            surrogate::create_index(database, &table.name)?;
            surrogate::fill_stored_rows(database, table, site)?;
        }
        let sql = Vec::from_iter(self.triggers.iter().map(|trigger| trigger.sql.clone()));
        match with_triggers(database, true, || try_triggers(database, table, &sql))? {
            Some(error) => refuse(
                format!(
                    "Rowcast's triggers would break writes to the table {:?}: {}",
                    self.name,
                    message_of(&error)
                ),
                "leave the table out, or write its triggers yourself and use --own-triggers",
            ),
            None => Ok(()),
        }
    }
}

/// Triggers need only the key, so a table whose other columns were changed by hand stays covered.
fn keys_alone(table: &rowcast_sites::Table) -> rowcast_sites::Table {
    let mut narrow = table.clone();
    narrow.shape.columns =
        table.shape.key.iter().filter_map(|&key| table.shape.columns.get(key)).cloned().collect();
    narrow.shape.key = (0..narrow.shape.columns.len()).collect();
    narrow
}

/// SQLite fires the newest trigger first, and one that fires after the change can keep ours from firing.
fn can_be_skipped(on_table: &[&StoredTrigger]) -> bool {
    let mut newer = on_table.iter().skip_while(|trigger| !trigger.name.starts_with(TRIGGER_PREFIX));
    newer.any(|trigger| trigger.can_skip_others() && has_words(&trigger.sql, &["after"]))
}
