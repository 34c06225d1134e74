//! What capture needs of the standbys, to go on at one that is promoted.

use rowcast_capture::{Finding, StopFlag};
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_net::{HostList, ask_each};
use serde::Deserialize;

use crate::config::Config;
use crate::install::OUR_SLOTS;
use crate::server::Server;
use crate::wire::error::REVIVE_THE_STANDBY;
use crate::wire::{Connection, TIMELINE_SQL};

const RELOAD: &str = "SELECT pg_reload_conf();";
/// The physical slots whose standbys must have a change before Rowcast gets it. Empty before version 17.
const AWAITED_SLOTS: &str =
    r#"regexp_split_to_table(lower(current_setting('synchronized_standby_slots', true)), '[\s,"]+') name"#;

/// Another host of the URL.
#[derive(Deserialize)]
struct Peer {
    /// `None` for a standby.
    timeline: Option<u32>,
    system: String,
    wal_level: String,
    syncs_slots: bool,
    gives_feedback: bool,
    physical_slot: String,
    /// `None` if the role may not see `primary_conninfo`.
    names_database: Option<bool>,
    /// Each of our slots there: whether it is a copy of the primary's, and one that would outlast a promotion.
    slots: Vec<(String, bool, bool)>,
}

impl Peer {
    fn read(sql: &mut Connection) -> Result<Self> {
        Ok(sql.one(&format!(
            r"SELECT json_build_object(
                 'timeline', {TIMELINE_SQL},
                 'system', (SELECT system_identifier::text FROM pg_control_system()),
                 'wal_level', current_setting('wal_level'),
                 'syncs_slots', coalesce(current_setting('sync_replication_slots', true)::bool, false),
                 'gives_feedback', current_setting('hot_standby_feedback')::bool,
                 'physical_slot', current_setting('primary_slot_name'),
                 'names_database', (SELECT setting ~ 'dbname\s*=|^postgres(ql)?://[^/]*/[^?]'
                                    FROM pg_settings WHERE name = 'primary_conninfo'),
                 'slots', ARRAY(SELECT json_build_array(slot_name, to_jsonb(pg_replication_slots) @> jsonb_build_object('synced', true),
                                                        NOT temporary AND wal_status IS DISTINCT FROM 'lost')
                                FROM {OUR_SLOTS}))"
        ))?)
    }
}

/// The server would send nothing, and say so only in its own log.
pub fn require_awaited(sql: &mut Connection) -> Result<()> {
    let absent: Vec<String> = sql.all(&format!(
        "SELECT to_json(name) FROM {AWAITED_SLOTS} WHERE name <> ''
         AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = name AND active)"
    ))?;
    let Some(slot) = absent.first() else { return Ok(()) };
    let cause = format!(
        "PostgreSQL holds changes back for the slot {slot} of synchronized_standby_slots, and no standby reads that"
    );
    Err(Error::new(ErrorKind::Busy, cause).with_fix(REVIVE_THE_STANDBY))
}

/// `sql` is connected to `primary`, one of the hosts of `config`.
pub fn check(
    config: &Config,
    primary: &Config,
    server: &Server,
    sql: &mut Connection,
) -> Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(require_awaited(sql).err().map(Finding::from));
    if !config.has_several_hosts() {
        return Ok(findings);
    }
    findings.push(Finding::ok(format!("{} is the primary", primary.address())));
    if !server.has_failover_slots() {
        let message = "before version 17 a standby has no copy of the slot, so a failover stops capture";
        findings.push(Finding::warning(message).with_fix("upgrade; or start afresh after each failover"));
        return Ok(findings);
    }
    let awaited: Vec<String> =
        sql.all(&format!("SELECT to_json(name) FROM {AWAITED_SLOTS} WHERE name <> ''"))?;
    let own = Peer::read(sql)?;
    let others = config.each_host_but(primary);
    let peers = ask_each(&others, |host| Peer::read(&mut Connection::open(host, &StopFlag::default())?));
    for (host, peer) in others.iter().map(Config::address).zip(peers) {
        let lacks = match peer {
            Ok(peer) => shortcomings(&host, &peer, &own, &awaited),
            Err(error) => vec![Finding {
                fix: error.fix,
                ..Finding::warning(format!("{host} cannot be checked: {}", error.cause))
            }],
        };
        if lacks.is_empty() {
            findings.push(Finding::ok(format!("capture can go on at the standby {host}")));
        }
        findings.extend(lacks);
    }
    Ok(findings)
}

fn shortcomings(host: &str, peer: &Peer, primary: &Peer, awaited: &[String]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut warn = |message: &str, fix: &str| {
        findings.push(Finding::warning(format!("{host} {message}")).with_fix(fix));
    };
    if peer.timeline.is_some() || peer.system != primary.system {
        warn("is not a standby of the primary", "make it one, or take it out of the URL");
        return findings;
    }
    if peer.wal_level != "logical" {
        warn(
            "has a wal_level that is not \"logical\"",
            "there: ALTER SYSTEM SET wal_level = logical; then restart it",
        );
    }
    for (name, is_on) in
        [("sync_replication_slots", peer.syncs_slots), ("hot_standby_feedback", peer.gives_feedback)]
    {
        if !is_on {
            warn(
                &format!("keeps no copy of the slot, as {name} is off"),
                &format!("there: ALTER SYSTEM SET {name} = on; {RELOAD}"),
            );
        }
    }
    if peer.names_database == Some(false) {
        warn(
            "keeps no copy of the slot, as its primary_conninfo names no database",
            &format!("there: add dbname=postgres to it; {RELOAD}"),
        );
    }
    if peer.physical_slot.is_empty() {
        warn(
            "keeps no copy of the slot, as primary_slot_name is not set",
            &format!(
                "on the primary: SELECT pg_create_physical_replication_slot('NAME'); \
                 there: ALTER SYSTEM SET primary_slot_name = 'NAME'; {RELOAD}"
            ),
        );
    } else if !awaited.contains(&peer.physical_slot) {
        let all = [awaited, std::slice::from_ref(&peer.physical_slot)].concat().join(", ");
        warn(
            "may lack changes that were captured, as synchronized_standby_slots does not name its slot",
            &format!("on the primary: ALTER SYSTEM SET synchronized_standby_slots = {all}; {RELOAD}"),
        );
    }
    for (slot, ..) in peer.slots.iter().filter(|(_, is_copy, _)| !is_copy) {
        warn(
            &format!("has a slot {slot} of its own, which holds WAL and keeps a copy out"),
            &format!("there: SELECT pg_drop_replication_slot('{slot}');"),
        );
    }
    for (slot, ..) in primary.slots.iter().filter(|(.., lasts)| *lasts) {
        if !peer.slots.contains(&(slot.clone(), true, true)) {
            warn(
                &format!("has no copy of the slot {slot} yet that would outlast its promotion"),
                "let the slot's reader run while the primary is written to, and check again; the standby's log says what it waits for",
            );
        }
    }
    findings
}
