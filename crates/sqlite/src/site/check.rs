//! What the owner of a site should know about its tables.

use rowcast_capture::Finding;
use rowcast_sites::{SiteId, Table};

use super::catalog::{LocalTable, Tables};
use super::references::parent_of;
use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::{StoredTrigger, has_words, stored_triggers};
use crate::writing::mirror::{self, Role, role_of};

/// A site's advised keys start at its id times this.
const ADVISED_RANGE: u64 = 1_000_000_000;

pub fn findings(database: &Database, local: &Tables, tables: &[&Table]) -> Outcome<Vec<Finding>> {
    let mut findings = Vec::new();
    if !database.is_wal()? {
        findings.push(
            Finding::warning(
                "the file is not in WAL mode, so the application's reads and writes wait for a whole sync",
            )
            .with_fix("PRAGMA journal_mode = WAL;"),
        );
    }
    findings.push(Finding::ok(
        "the application needs a busy timeout (PRAGMA busy_timeout) to wait while a sync writes; \
         writes by sqlite3_blob_write, or by a connection with triggers turned off, are not replicated",
    ));
    let (triggers, virtual_tables) = (stored_triggers(database)?, mirror::virtual_tables(database)?);
    for table in tables {
        let Some(own) = local.get(table.name()) else { continue };
        for trigger in triggers.iter().filter(|trigger| trigger.table.eq_ignore_ascii_case(own.name())) {
            findings.extend(about_trigger(own, trigger, role_of(trigger, &virtual_tables)));
        }
        if table.has_own_triggers && own.definition.uniques.len() > 1 {
            findings.push(
                Finding::warning(format!(
                    "a row of {:?} that REPLACE deletes fires none of your triggers",
                    own.name()
                ))
                .with_fix("have the application set PRAGMA recursive_triggers = ON, or not use REPLACE"),
            );
        }
        findings.extend(own.foreign_keys.iter().filter(|key| parent_of(local, key).is_none()).map(|key| {
            let (table, parent) = (own.name(), &key.parent);
            Finding::warning(format!(
                "a foreign key of {table:?} is not checked, as this site has no matching table {parent:?}"
            ))
            .with_fix("replicate that table too, or make it here")
        }));
    }
    findings.extend(
        local
            .unusable()
            .filter(|(name, _)| !virtual_tables.iter().any(|v| v.eq_ignore_ascii_case(name)))
            .map(|(name, why)| {
                Finding::warning(format!("the table {name:?} cannot be replicated, because {why}"))
            }),
    );
    Ok(findings)
}

fn about_trigger(table: &LocalTable, trigger: &StoredTrigger, role: Role) -> Option<Finding> {
    let (name, on) = (&trigger.name, table.name());
    let fires_on_any_update =
        has_words(&trigger.sql, &["update", "on"]) && !has_words(&trigger.sql, &["replid"]);
    match role {
        Role::Mixed => Some(
            Finding::warning(format!(
                "the trigger {name:?} writes to a virtual table and to an ordinary one, so it does not fire for rows \
                 that a sync applies to {on:?}, and the virtual table misses them"
            ))
            .with_fix("split it in two; a trigger that writes to virtual tables alone does fire"),
        ),
        Role::Application | Role::Index if table.has_surrogate && fires_on_any_update => Some(
            Finding::warning(format!("the trigger {name:?} also fires when a new row of {on:?} is given its surrogate key"))
                .with_fix("add WHEN old.REPLID IS NOT NULL to it"),
        ),
        _ => None,
    }
}

/// SQLite's next rowid follows the largest in the table, whichever site gave that out.
pub fn key_ranges(local: &Tables, tables: &[&Table], site: SiteId) -> Vec<Finding> {
    let generates = |table: &&&Table| {
        table.shape.has_generated_key
            && table.direction != rowcast_sites::Direction::Down
            && local.get(table.name()).is_some_and(|own| own.has_rowid_key)
    };
    let warning = |table: &&Table| {
        Finding::warning(format!(
            "SQLite cannot give a site its own range of generated keys, so rows that two sites insert into {:?} \
             may get the same key, and are then parked as a key collision",
            table.name()
        ))
        .with_fix(format!(
            "insert at one site only, or have the application choose the keys: random ones, or at this site from {}",
            u64::from(site.0) * ADVISED_RANGE
        ))
    };
    tables.iter().filter(generates).map(warning).collect()
}
