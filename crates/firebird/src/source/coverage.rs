//! Which tables have a trigger that fits them. All readers share this, and any of them renews it.

use std::collections::BTreeMap;

use rowcast_model::{Error, ErrorKind, Result, TableName};
use serde::{Deserialize, Serialize};

use super::definition::{Definition, table_names};
use super::doubts::Doubts;
use super::journal::count;
use super::monitor::Monitor;
use super::objects::{locked, reading, run_ddl};
use super::readers::{Wants, from_json, to_json};
use super::triggers::{self, PREFIX, Trigger};
use crate::wire::{Connection, Datum};

/// More than can connect between our look at the connections and the commit of a trigger.
const CONNECTIONS_MEANWHILE: i64 = 1000;

/// By stored name.
pub type Coverage = BTreeMap<String, Cover>;

/// A row of `ROWCAST$TABLES`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Cover {
    /// Names an unbroken run of journal rows of one shape. After any break the table gets another.
    pub layout: i64,
    /// The table's first layout. Another table under the same name has another.
    pub first_layout: i64,
    pub definition: Definition,
    pub doubts: Doubts,
    logs_old_rows: bool,
    /// The transaction that last wrote the trigger, so that even one turned off and on again is noticed.
    trigger_version: i64,
    /// Unlike the table's number, it is never given again.
    security_class: String,
}

impl Cover {
    fn save(&self, connection: &mut Connection) -> Result<()> {
        let sql = "UPDATE OR INSERT INTO ROWCAST$TABLES (NAME, STATE) VALUES (?, ?)";
        Ok(connection
            .execute(sql, &[self.definition.stored_name.as_str().into(), to_json(self)?])
            .map(drop)?)
    }
}

pub fn load(connection: &mut Connection) -> Result<Coverage> {
    let rows = connection.rows("SELECT STATE FROM ROWCAST$TABLES", &[])?;
    let named = |cover: Cover| (cover.definition.stored_name.clone(), cover);
    rows.iter().flatten().map(|state| from_json(state).map(named)).collect()
}

/// Gives each wanted table a trigger that fits, and takes it from the others. Returns whether it changed any.
pub fn renew(connection: &mut Connection) -> Result<bool> {
    let outdated = reading(connection, |connection| {
        let (wants, mut coverage) = (Wants::of_all(connection)?, load(connection)?);
        let mut outdated = Vec::new();
        for (stored, name) in table_names(connection)? {
            let cover = coverage.remove(&stored);
            if !Table::read(connection, &stored, &name, &wants, cover)?.is_as_wanted() {
                outdated.push((stored, name));
            }
        }
        outdated.extend(coverage.into_iter().map(|(stored, cover)| (stored, cover.definition.name)));
        Ok(outdated)
    })?;
    for (stored, name) in &outdated {
        let renew = |connection: &mut Connection| {
            let wants = Wants::of_all(connection)?;
            let state = connection
                .value("SELECT STATE FROM ROWCAST$TABLES WHERE NAME = ?", &[stored.as_str().into()])?;
            let cover = (!state.is_null()).then(|| from_json(&state)).transpose()?;
            Table::read(connection, stored, name, &wants, cover)?.renew(connection, stored)
        };
        locked(connection, renew).map_err(|error| explain(error, name))?;
    }
    Ok(!outdated.is_empty())
}

fn explain(error: Error, table: &TableName) -> Error {
    let fix = format!("leave it out with --exclude-tables '{table}' (in a server's config, exclude_tables)");
    let error =
        if error.kind == ErrorKind::Failed && error.fix.is_none() { error.with_fix(fix) } else { error };
    error.during(format_args!("cannot make the trigger on {table}"))
}

/// What a table has, and what it should have.
struct Table {
    /// `None` if it is gone, or no reader wants it.
    wanted: Option<Definition>,
    wants_old_rows: bool,
    cover: Option<Cover>,
    /// Ours, each with its version.
    triggers: Vec<(String, i64)>,
}

impl Table {
    fn read(
        connection: &mut Connection,
        stored: &str,
        name: &TableName,
        wants: &[Wants],
        cover: Option<Cover>,
    ) -> Result<Self> {
        let is_wanted = wants.iter().any(|wants| wants.filter.passes(name));
        let wanted = if is_wanted { Definition::read(connection, stored, name)? } else { None };
        let wants_old_rows = wanted.iter().any(|table| wants.iter().any(|wants| wants.old_rows_of(table)));
        let sql = format!(
            "SELECT RDB$TRIGGER_NAME, RDB$RECORD_VERSION FROM RDB$TRIGGERS
             WHERE RDB$RELATION_NAME = ? AND RDB$TRIGGER_NAME || '' STARTING WITH '{PREFIX}'"
        );
        let trigger = |row: &Vec<Datum>| Some((row.first()?.to_string(), count(row.last()?)));
        let triggers = connection.rows(&sql, &[stored.into()])?.iter().filter_map(trigger).collect();
        Ok(Self { wanted, wants_old_rows, cover, triggers })
    }

    /// The cover, if its trigger is untouched and has seen whole rows all along.
    fn unbroken(&self) -> Option<&Cover> {
        self.cover.as_ref().filter(|cover| {
            self.triggers == [(triggers::name(cover.layout), cover.trigger_version)]
                && self.wanted.as_ref().is_some_and(|wanted| wanted.has_rows_of(&cover.definition))
        })
    }

    fn is_as_wanted(&self) -> bool {
        match &self.wanted {
            None => self.cover.is_none() && self.triggers.is_empty(),
            Some(wanted) => self.unbroken().is_some_and(|cover| {
                cover.definition == *wanted && cover.logs_old_rows == self.wants_old_rows
            }),
        }
    }

    fn renew(self, connection: &mut Connection, stored: &str) -> Result<()> {
        let unbroken = self.unbroken().cloned();
        for (name, _) in self.triggers.iter().filter(|_| unbroken.is_none()) {
            run_ddl(connection, &format!("DROP TRIGGER {name}"))?;
        }
        let Some(definition) = self.wanted.clone() else {
            return Ok(connection
                .execute("DELETE FROM ROWCAST$TABLES WHERE NAME = ?", &[stored.into()])
                .map(drop)?);
        };
        let needs_trigger = unbroken.as_ref().is_none_or(|cover| cover.logs_old_rows != self.wants_old_rows);
        let mut cover = match unbroken {
            Some(cover) => Cover { definition, ..cover },
            None => self.new_cover(connection, definition)?,
        };
        cover.logs_old_rows = self.wants_old_rows;
        if needs_trigger {
            cover.trigger_version = write_trigger(connection, &cover)?;
        }
        cover.save(connection)
    }

    fn new_cover(&self, connection: &mut Connection, definition: Definition) -> Result<Cover> {
        let layout = count(&connection.value("SELECT GEN_ID(ROWCAST$ID, 1) FROM RDB$DATABASE", &[])?);
        let newest = count(&connection.value("SELECT MAX(MON$ATTACHMENT_ID) FROM MON$ATTACHMENTS", &[])?);
        let sql = "SELECT RDB$SECURITY_CLASS FROM RDB$RELATIONS WHERE RDB$RELATION_NAME = ?";
        let security_class = connection.value(sql, &[definition.stored_name.as_str().into()])?.to_string();
        let is_same_table = |old: &&Cover| !self.triggers.is_empty() || old.security_class == security_class;
        Ok(Cover {
            layout,
            first_layout: self.cover.as_ref().filter(is_same_table).map_or(layout, |old| old.first_layout),
            definition,
            doubts: Doubts::new(newest.saturating_add(CONNECTIONS_MEANWHILE)),
            logs_old_rows: false,
            trigger_version: 0,
            security_class,
        })
    }
}

/// Gives its version.
fn write_trigger(connection: &mut Connection, cover: &Cover) -> Result<i64> {
    let Cover { layout, ref definition, logs_old_rows, .. } = *cover;
    let trigger =
        Trigger { facts: connection.facts, layout, definition, logs_old_rows, horizon: cover.doubts.horizon };
    run_ddl(connection, &trigger.sql())?;
    // The trigger's own rights, so that any user may write to the table and none to the journal.
    for right in
        ["INSERT ON ROWCAST$JOURNAL", "USAGE ON SEQUENCE ROWCAST$ID", "USAGE ON SEQUENCE ROWCAST$UNTIL"]
    {
        run_ddl(connection, &format!("GRANT {right} TO TRIGGER {}", triggers::name(layout)))?;
    }
    Ok(count(&connection.value("SELECT CURRENT_TRANSACTION FROM RDB$DATABASE", &[])?))
}

/// Brings every table's doubts up to date.
pub fn look(connection: &mut Connection) -> Result<Coverage> {
    locked(connection, |connection| {
        let mut coverage = load(connection)?;
        let monitor = Monitor::read(connection, coverage.values().any(|cover| !cover.doubts.has_looked))?;
        for (table, cover) in coverage.iter_mut().filter(|(_, cover)| cover.doubts.needs_watching()) {
            let before = cover.doubts.clone();
            cover.doubts.look(&monitor, table, cover.layout);
            if cover.doubts != before {
                cover.save(connection)?;
            }
        }
        Ok(coverage)
    })
}

/// For triggers that were idle until now: open transactions may have written unseen. Call it locked.
pub fn unsettle(connection: &mut Connection) -> Result<()> {
    load(connection)?.into_values().try_for_each(|mut cover| {
        cover.doubts.has_looked = false;
        cover.save(connection)
    })
}
