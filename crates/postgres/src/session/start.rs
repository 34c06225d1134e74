//! Connects: sets up the database on the first run, and on later ones proves that nothing is missing.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rowcast_capture::{Capture, Finding};
use rowcast_model::{Error, ErrorKind, Filter, NameCase, Naming, Result, Scn};
use rowcast_net::HostList;

use super::PostgresSession;
use super::feed::Feed;
use super::observation::Observation;
use super::snapshot::Snapshotter;
use super::tables::{Tables, job_name};
use super::watch::Watch;
use crate::PostgresSource;
use crate::catalog::describe_all;
use crate::config::Config;
use crate::identity::Identities;
use crate::install::{self, CleanUp, Origin, Publications};
use crate::server::{Server, first_problem, unlogged_warnings};
use crate::standbys;
use crate::wire::Connection;

/// How long the first run waits for locks on the tables that it must publish.
const PUBLISH_PATIENCE: Duration = Duration::from_secs(5);

pub fn connect(source: &PostgresSource, capture: &mut Capture) -> Result<PostgresSession> {
    let PostgresSource { config: all_hosts, clock, last_sender } = source;
    capture.claim_for("PostgreSQL")?;
    let config = &all_hosts.primary(&capture.stop)?;
    let slot = install::slot_name(capture.writer.log().id());
    let mut clean_up = None;
    let mut sql = Connection::open(config, &capture.stop)?;
    let server = Server::read(&mut sql)?;
    let head = capture.writer.head().scn;
    let is_first_run = head == Scn(0);
    first_problem(server.settings()).map_err(|error| match server.is_standby && !is_first_run {
        // In a failover, an address may lead to the standby before it is promoted.
        true => Error { kind: ErrorKind::Unreachable, ..error },
        false => error,
    })?;
    let mut replication = server.open_replication(config, &capture.stop)?;
    let naming = Naming { default_schema: sql.default_schema.clone(), case: NameCase::FoldsToLower };
    let filter = capture.settings.filter.resolve(&naming.default_schema, naming.case);

    let mut known = capture.load::<Origin>(Origin::NOTE)?;
    let last_timeline = known.as_ref().map(|origin| origin.timeline);
    if let Some(origin) = &mut known {
        origin
            .verify(&mut replication, &server, capture.relied_on()?, all_hosts.has_several_hosts())
            .or_else(|error| if is_first_run { Ok(()) } else { Err(error) })?;
    }
    let can_fail_over = capture.settings.is_durable && server.has_failover_slots();
    if is_first_run {
        if can_fail_over {
            // Making the slot would wait for the standby too.
            standbys::require_awaited(&mut sql)?;
        }
        // Until the slot exists, another reader that leaves would take the publications for unused.
        install::lock(&mut sql, &capture.stop)?;
        clean_up = (!capture.settings.is_durable)
            .then(|| CleanUp { config: all_hosts.clone(), own_slot: slot.clone() });
    }
    let origin = match known {
        Some(origin) if !is_first_run || slot_exists(&mut sql, &origin.slot)? => origin,
        _ => set_up(&mut sql, &mut replication, &filter, slot, capture)?,
    };
    let is_promoted = !is_first_run && last_timeline != Some(origin.timeline);
    if is_promoted && !slot_exists(&mut sql, &origin.slot)? {
        return Err(slot_left_behind(config, &server, &origin.slot));
    }
    let released = install::open_slot(&mut replication, &origin.slot, can_fail_over, capture)?;
    if is_first_run {
        install::unlock(&mut sql)?;
    }
    require_publications(&mut sql, &origin.publications)?;
    capture.store(Origin::NOTE, &origin)?;
    capture.writer.advance(released);
    if is_promoted {
        let (address, timeline) = (config.address(), origin.timeline);
        capture.warn_once(Finding::warning(format!(
            "the server at {address} has been promoted, to timeline {timeline}; capture goes on there"
        )));
    }

    let tables = Tables::load(capture, &mut sql, filter, origin.publications.clone())?;
    capture.snapshot_all_once(tables.known.keys().copied().map(job_name))?;
    for warning in unlogged_warnings(&mut sql, &tables.filter)? {
        capture.warn_once(warning);
    }
    // The stream confirms its start at once, so that must be durable.
    capture.writer.sync()?;
    // After a silent break, the server may not have noticed that our last connection is dead.
    sql.execute(&format!(
        "SELECT pg_terminate_backend(active_pid, 1000) FROM pg_replication_slots WHERE slot_name = '{}' AND active AND (active_pid = {} OR {})",
        origin.slot,
        last_sender.load(Ordering::SeqCst),
        capture.displaces_others
    ))?;
    if can_fail_over {
        install::enable_failover(&mut replication, &origin.slot)?;
        standbys::require_awaited(&mut sql)?;
    }
    clock.follow(config);
    let lookout = all_hosts.look_out(config, origin.timeline, &capture.stop)?;
    let feed = Feed::start(config, replication, origin, capture.writer.head().scn, released)?;
    last_sender.store(feed.stream.server_pid(), Ordering::SeqCst);
    Ok(PostgresSession {
        watch: Watch::new(&mut sql, server.has_synchronous_standbys && !is_first_run)?,
        feed,
        snapshotter: Snapshotter::new(config, capture),
        identities: Identities::new(),
        clock: clock.clone(),
        lookout,
        naming,
        _clean_up: clean_up,
        sql,
        tables,
        goal: None,
        synced_at: Instant::now(),
        spilled_at: Instant::now(),
    })
}

fn slot_exists(sql: &mut Connection, slot: &str) -> Result<bool> {
    Ok(sql.one(&format!(
        "SELECT to_json(EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = '{slot}'))"
    ))?)
}

fn slot_left_behind(config: &Config, server: &Server, slot: &str) -> Error {
    let why = match server.has_failover_slots() {
        true => "it had no lasting copy as a standby (`rowcast check` with all hosts says what that takes)",
        false => "standbys keep a copy only from PostgreSQL 17",
    };
    Error::gap(format!(
        "the server at {} has been promoted and lacks the replication slot {slot}, so changes are missing: {why}",
        config.address()
    ))
}

pub fn require_publications(sql: &mut Connection, publications: &Publications) -> Result<()> {
    match publications.missing(sql)?.first() {
        Some(name) => {
            Err(Error::gap(format!("the publication {name} has been dropped, so changes are missing")))
        }
        None => Ok(()),
    }
}

/// All that must exist before the slot: decoding fails for ever at a change older than its publication.
fn set_up(
    sql: &mut Connection,
    replication: &mut Connection,
    filter: &Filter,
    slot: String,
    capture: &mut Capture,
) -> Result<Origin> {
    let mut server = Server::read(sql)?;
    first_problem([server.free_slot()])?;
    let tables = describe_all(sql)?;
    install::try_manage(sql, &mut server)?;
    first_problem(server.publishing(sql, &tables, filter)?)?;
    if capture.settings.snapshot {
        let wanted: Vec<_> = tables.iter().filter(|table| filter.passes(&table.name)).collect();
        server
            .unreadable(sql, &wanted)?
            .into_iter()
            .next()
            .map_or(Ok(()), |finding| Err(Error::from(finding)))?;
    }
    let publications = install::create_publications(sql, &server)?;

    let started = Instant::now();
    let observation = loop {
        let observation = Observation::read(sql)?;
        if started.elapsed() > PUBLISH_PATIENCE * (1 + observation.tables.len() as u32 / 100) {
            return Err(Error::new(
                ErrorKind::Busy,
                "a table cannot be published while DDL or a vacuum has it locked",
            ));
        }
        if !install::update_membership(sql, &publications, &observation.tables, filter)? {
            break observation;
        }
    };
    Tables::store_first(capture, observation, filter)?;
    let origin = Origin::identify(replication, &server, slot, publications)?;
    capture.store(Origin::NOTE, &origin)?;
    capture.writer.sync()?;
    Ok(origin)
}
