//! What Rowcast puts in a database: two publications, a slot and, where it may, event triggers.
//!
//! Publishing the updates of a table with no replica identity makes the application's own updates
//! fail. So one publication has the inserts and truncates of all tables, and another has updates and
//! deletes, for tables with an identity only.
//!
//! With the superuser's script the database is *managed*: event triggers keep that list right inside
//! each DDL transaction. Without it, a role publishes the tables that it owns, and polls for changes.

mod membership;
mod origin;
mod slot;

use std::time::Duration;

use rowcast_capture::StopFlag;
use rowcast_model::{Error, Result, quote_identifier};
use serde::{Deserialize, Serialize};

pub use self::membership::{unowned_tables, update_membership};
pub use self::origin::Origin;
pub use self::slot::{drop_slot, enable_failover, open_slot, slot_name};
use crate::catalog::{Oid, describe_sql};
use crate::config::Config;
use crate::server::Server;
use crate::wire::error::INSUFFICIENT_PRIVILEGE;
use crate::wire::{Connection, literal};

pub const SCRIPT_FIX: &str = "have a superuser run once what `rowcast check URL --script` prints";
const BY_ADMINISTRATOR: &str = "Rowcast capture, version 1, kept until rowcast uninstall";
const BY_READER: &str = "Rowcast capture, version 1, kept while it has readers";
/// The advisory lock under which readers set up and clean up, one at a time.
const SETUP_LOCK: i64 = i64::from_be_bytes(*b"rowcast\0");
pub const OUR_SLOTS: &str =
    "pg_replication_slots WHERE starts_with(slot_name, 'rowcast_') AND database = current_database()";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Publications {
    pub inserts: String,
    pub updates: String,
}

impl Publications {
    pub fn for_server(server: &Server) -> Self {
        // Only a publication's owner can alter it, so each role needs its own.
        let suffix = if server.is_managed { String::new() } else { format!("_{}", server.role_oid) };
        Self { inserts: format!("rowcast_inserts{suffix}"), updates: format!("rowcast_updates{suffix}") }
    }

    pub fn both(&self) -> [&str; 2] {
        [&self.inserts, &self.updates]
    }

    /// Those that an upgrade to version 18 has left without generated columns. The application then cannot
    /// update a table that has one and a full identity.
    pub fn outdated(&self, sql: &mut Connection) -> Result<Vec<String>> {
        Ok(sql.all(&format!(
            "SELECT to_json(pubname) FROM pg_publication p
             WHERE pubname IN ('{}', '{}') AND to_jsonb(p) ->> 'pubgencols' = 'n'",
            self.inserts, self.updates
        ))?)
    }

    pub fn missing(&self, sql: &mut Connection) -> Result<Vec<&str>> {
        let existing: Vec<String> = sql.all("SELECT to_json(pubname) FROM pg_publication")?;
        Ok(self.both().into_iter().filter(|name| !existing.iter().any(|found| found == name)).collect())
    }
}

fn script_with(comment: &str) -> String {
    include_str!("script.sql")
        .replace("{comment}", comment)
        .replace("{describe}", &describe_sql("c.oid = target"))
}

pub fn script() -> String {
    script_with(BY_ADMINISTRATOR)
}

/// Held until `unlock`, or the end of the connection.
pub fn lock(sql: &mut Connection, stop: &StopFlag) -> Result<()> {
    while !sql.one::<bool>(&format!("SELECT to_json(pg_try_advisory_lock({SETUP_LOCK}))"))? {
        stop.sleep(Duration::from_millis(20));
    }
    Ok(())
}

pub fn unlock(sql: &mut Connection) -> Result<()> {
    Ok(sql.execute(&format!("SELECT pg_advisory_unlock({SETUP_LOCK})"))?)
}

/// Installs the script if the role may and nobody has. Updates `server.is_managed`.
pub fn try_manage(sql: &mut Connection, server: &mut Server) -> Result<()> {
    if !server.may_manage || (server.is_managed && Publications::for_server(server).missing(sql)?.is_empty())
    {
        return Ok(());
    }
    match sql.execute(&script_with(BY_READER)) {
        // Hosted servers differ in what their administrator role may do.
        Err(error) if error.is(&[INSUFFICIENT_PRIVILEGE]) => sql.execute("ROLLBACK")?,
        outcome => server.is_managed = outcome.map(|()| true)?,
    }
    Ok(())
}

pub fn create_publications(sql: &mut Connection, server: &Server) -> Result<Publications> {
    let publications = Publications::for_server(server);
    let generated = if server.version >= 180_000 { ", publish_generated_columns = stored" } else { "" };
    for name in publications.missing(sql)? {
        if server.is_managed {
            return Err(
                Error::failed(format!("the publication {name} has been dropped")).with_fix(SCRIPT_FIX)
            );
        }
        let actions = if name == publications.inserts { "insert, truncate" } else { "update, delete" };
        sql.execute(&format!(
            "CREATE PUBLICATION {name} WITH (publish = '{actions}', publish_via_partition_root = true{generated})"
        ))?;
    }
    for name in publications.outdated(sql)? {
        sql.execute(&publish_generated_columns(&name)).map_err(|failure| {
            match failure.is(&[INSUFFICIENT_PRIVILEGE]) {
                true => failure.error.with_fix(SCRIPT_FIX),
                false => failure.error,
            }
        })?;
    }
    Ok(publications)
}

pub fn publish_generated_columns(publication: &str) -> String {
    format!("ALTER PUBLICATION {publication} SET (publish_generated_columns = stored);")
}

/// Has a managed database bring the publishing of `tables` up to date. Returns the prefix that marks
/// a logical message as its event trigger's, or `None` if the database is not managed.
pub fn refresh(sql: &mut Connection, tables: &[Oid]) -> Result<Option<String>> {
    if !sql.one::<bool>(&format!("SELECT to_json({})", Server::IS_MANAGED_SQL))? {
        return Ok(None);
    }
    let token: u64 = sql.one(&format!("SELECT to_json(rowcast_capture.refresh(ARRAY{tables:?}::oid[]))"))?;
    Ok(Some(format!("rowcast:{token}")))
}

/// However a reader without state ends, removes what it put there, unless someone still needs it. A
/// publication that nobody watches could come to make the application's updates fail.
pub struct CleanUp {
    pub config: Config,
    /// Temporary, and the server may take a moment to drop it.
    pub own_slot: String,
}

impl CleanUp {
    fn run(&self) -> Result<()> {
        let sql = &mut Connection::open(&self.config, &StopFlag::default())?;
        let is_needed: bool = sql.one(&format!(
            "SET lock_timeout = '1s';
             DO $$ BEGIN PERFORM pg_advisory_lock({SETUP_LOCK}); END $$;
             SELECT to_json(EXISTS (SELECT FROM {OUR_SLOTS} AND NOT starts_with(slot_name, '{}'))
                 OR EXISTS (SELECT FROM pg_namespace WHERE nspname = 'rowcast_capture'
                            AND (obj_description(oid, 'pg_namespace') <> {} OR NOT pg_has_role(nspowner, 'USAGE'))))",
            self.own_slot,
            literal(BY_READER)
        ))?;
        if is_needed { Ok(()) } else { remove_objects(sql).map(drop) }
    }
}

impl Drop for CleanUp {
    fn drop(&mut self) {
        // The server is gone or another reader is setting up; the next reader to leave does this.
        let _ = self.run();
    }
}

pub fn uninstall(sql: &mut Connection, stop: &StopFlag) -> Result<Vec<String>> {
    lock(sql, stop)?;
    let slots = idle_slots(sql, stop)?;
    let mut removed = Vec::new();
    for slot in slots {
        sql.execute(&format!("SELECT pg_drop_replication_slot({})", literal(&slot)))
            .map_err(|error| error.error.with_fix("connect as a superuser, or a role with REPLICATION"))?;
        removed.push(format!("replication slot {slot}"));
    }
    let (dropped, kept) = remove_objects(sql)?;
    if !kept.is_empty() {
        return Err(Error::failed(format!(
            "the slots are gone, but other roles own these: {}",
            kept.join(", ")
        ))
        .with_fix("run `rowcast uninstall` again as a superuser"));
    }
    removed.extend(dropped);
    Ok(removed)
}

fn idle_slots(sql: &mut Connection, stop: &StopFlag) -> Result<Vec<String>> {
    // The server takes a moment to notice that a reader has gone.
    let mut tries_left = 20;
    loop {
        let slots: Vec<(String, bool)> =
            sql.all(&format!("SELECT json_build_array(slot_name, active) FROM {OUR_SLOTS}"))?;
        match slots.iter().find(|(_, is_active)| *is_active) {
            None => return Ok(slots.into_iter().map(|(name, _)| name).collect()),
            Some((name, _)) if tries_left == 0 => {
                return Err(Error::failed(format!("a running Rowcast is reading through the slot {name}"))
                    .with_fix("stop it, then uninstall again"));
            }
            Some(_) => stop.sleep(Duration::from_millis(50)),
        }
        tries_left -= 1;
    }
}

/// Returns what was dropped, and what the role may not drop.
fn remove_objects(sql: &mut Connection) -> Result<(Vec<String>, Vec<String>)> {
    let objects: Vec<(String, String, bool)> = sql.all(
        "SELECT json_build_array('schema', nspname, pg_has_role(nspowner, 'USAGE')) FROM pg_namespace
         WHERE nspname = 'rowcast_capture'
         UNION ALL
         SELECT json_build_array('publication', pubname, pg_has_role(pubowner, 'USAGE')) FROM pg_publication
         WHERE pubname ~ '^rowcast_(inserts|updates)(_[0-9]+)?$'",
    )?;
    let (mut statements, mut dropped, mut kept) = (String::new(), Vec::new(), Vec::new());
    for (kind, name, is_ours) in objects {
        let with = if kind == "schema" { ", with its event triggers" } else { "" };
        if is_ours {
            statements += &format!("DROP {kind} {} CASCADE;", quote_identifier(&name));
        }
        if is_ours { &mut dropped } else { &mut kept }.push(format!("{kind} {name}{with}"));
    }
    // One transaction: the triggers must not go while a publication that they guard stays.
    sql.execute(&format!("SET LOCAL lock_timeout = '10s'; {statements} SELECT"))?;
    Ok((dropped, kept))
}
