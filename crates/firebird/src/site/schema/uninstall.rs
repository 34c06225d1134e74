//! Takes a site's objects out of the database, in one commit.

use rowcast_model::{Result, quote_identifier};
use rowcast_sites::engine::Database;
use rowcast_sites::{Journal, Plan};

use super::cover::TABLE_TRIGGER_PREFIX;
use super::objects::{BOOKS, REFUSAL};
use super::surrogate;
use crate::site::FirebirdSite;
use crate::wire::{Options, code};

const GENERATORS: &str =
    "SELECT RDB$GENERATOR_NAME FROM RDB$GENERATORS WHERE RDB$GENERATOR_NAME STARTING WITH 'REPL$'";
const EXCEPTIONS: &str = "SELECT 1 FROM RDB$EXCEPTIONS WHERE RDB$EXCEPTION_NAME = ?";
const DEPENDENTS: &str = "SELECT DISTINCT RDB$DEPENDENT_NAME FROM RDB$DEPENDENCIES \
    WHERE RDB$DEPENDED_ON_NAME = ? AND RDB$DEPENDENT_NAME NOT STARTING WITH 'REPL$'";

impl FirebirdSite {
    pub(super) fn remove_everything(&mut self, plan: &Plan) -> Result<Vec<String>> {
        // The lock's table is dropped too, which this transaction can do and one beside it cannot.
        self.abandon_work();
        let (triggers, present) = (self.own_triggers()?, self.all_tables()?);
        let (mut statements, mut removed) = (Vec::new(), Vec::new());
        for (name, stored) in &triggers {
            statements.push(format!("DROP TRIGGER {name}"));
            let table = quote_identifier(&stored.table);
            if name.starts_with(TABLE_TRIGGER_PREFIX) {
                removed.push(format!("the trigger {name} on {}", stored.table));
            } else if name.starts_with(surrogate::TRIGGER_PREFIX) {
                removed.push(format!("the columns REPLID and REPLGRPID of {}", stored.table));
                let index = format!("DROP INDEX {}", surrogate::index_name(&stored.table));
                statements.extend([index, format!("ALTER TABLE {table} DROP REPLID, DROP REPLGRPID")]);
            }
        }
        statements.sort_by_key(|sql| !sql.starts_with("DROP TRIGGER"));
        let journals = plan.journals.iter().flat_map(Journal::tables);
        // A journal may have been made for a plan that never committed.
        let strays = triggers.iter().filter(|(name, _)| name.starts_with("REPL$A_"));
        let strays = strays.flat_map(|(_, stored)| [stored.table.clone(), format!("{}_OLD", stored.table)]);
        let tables =
            std::collections::BTreeSet::from_iter(journals.chain(strays).chain(BOOKS.map(String::from)));
        for table in tables.iter().filter(|table| present.contains(table)) {
            if let Some(user) = self.connection.value(DEPENDENTS, &[table.as_str().into()])?.text() {
                return Err(rowcast_model::Error::failed(format!(
                    "{user} uses {table}, so Firebird cannot drop that"
                ))
                .with_fix(format!(
                    "drop {user} first, or take {table} out of it; nothing has been removed"
                )));
            }
            statements.push(format!("DROP TABLE {}", quote_identifier(table)));
            removed.push(format!("the table {table}"));
        }
        statements.extend(
            self.connection
                .rows(GENERATORS, &[])?
                .iter()
                .flatten()
                .map(|name| format!("DROP SEQUENCE {name}")),
        );
        if !self.connection.value(EXCEPTIONS, &[REFUSAL.into()])?.is_null() {
            statements.push(format!("DROP EXCEPTION {REFUSAL}"));
        }
        self.connection.forget_statements();
        let dropped = self.connection.patiently(|connection| {
            statements.iter().try_for_each(|sql| connection.run(sql)).and_then(|()| connection.commit())
        });
        dropped.map_err(|error| match error.is(&[code::OBJECT_IN_USE, code::LOCK_TIMEOUT]) {
            true => rowcast_model::Error::failed(format!("{} is in use: {}", self.location(), error.reason()))
                .with_fix("disconnect the application and other Rowcast processes for a moment; nothing has been removed"),
            false => error.into(),
        })?;
        self.connection.begin(Options::READ_COMMITTED)?;
        Ok(removed)
    }
}
