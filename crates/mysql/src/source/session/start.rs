//! Sets the start point, or finds the resume point on whichever server answers now.

use rowcast_capture::{Capture, Finding};
use rowcast_model::{Error, ErrorKind, Result, reasons};
use rowcast_net::HostList;

use super::MysqlSession;
use super::feed::{Feed, Start};
use crate::config::Config;
use crate::source::binlog::Place;
use crate::source::decode::{Anchor, Decoder, Resume};
use crate::source::replicas::Replicas;
use crate::source::schema::{Entry, History};
use crate::source::scope::Scope;
use crate::source::server::{Server, holdings};
use crate::source::{ENGINE, check};

const SCOPE_NOTE: &str = "mysql/scope";

pub fn connect(all_hosts: &Config, capture: &mut Capture) -> Result<MysqlSession> {
    capture.claim_for(ENGINE)?;
    let stored = Resume::load(capture)?;
    let former = stored.as_ref().and_then(|resume| resume.former_server.clone());
    let config = &all_hosts.primary(former.as_deref(), &capture.stop)?;
    let mut server = Server::connect(config, &capture.stop)?;
    let scope = server.scope(&capture.settings.filter);
    if let Some(problem) = check::settings(&mut server, &scope)?.into_iter().next() {
        return Err(problem);
    }
    let mut history = History::load(capture)?;
    let mut resume = match stored {
        Some(resume) => resume,
        None => begin(&mut server, &scope, &mut history)?,
    };
    let last_server = resume.anchor.as_ref().map(|anchor| anchor.server.clone());
    let anchor_at = find_resume_point(&mut server, &mut resume).map_err(|error| {
        match all_hosts.has_several_hosts() && former.as_ref() == Some(&server.identity) {
            // Its successor may be down for only a moment.
            true if error.kind == ErrorKind::Gap => former_primary(config),
            _ => error,
        }
    })?;
    if follow_filter(&mut server, &scope, &mut history, capture)? {
        // Their rows may be captured now, so their commits will call for snapshots.
        resume.prepared.retain(|_, start| start.is_some());
    }
    for entry in history.all().filter(|entry| !entry.is_lost) {
        let findings = check::require(check::of_table(&server, &scope, &entry.name, &entry.definition))?;
        findings.into_iter().for_each(|warning| capture.warn_once(warning));
    }
    let start = match resume.anchor.as_ref().zip(resume.first_needed()) {
        Some((anchor, first)) => Start::At(&anchor.stem, first),
        None => Start::After(&resume.gtids),
    };
    let feed = Feed::open(config, &server, start, &capture.stop)?;
    if let Some(left) = last_server.filter(|last| *last != server.identity) {
        let message = format!("another server is at {}; capture goes on there, by GTIDs", config.address());
        capture.observer.notice(&Finding::warning(message));
        resume.former_server = Some(left);
    }
    if config.waits_for_replicas {
        let others = all_hosts.each_host_but(config);
        server.replicas = Replicas::connect(&others, resume.former_server.clone(), capture)?;
    }
    let lookout = all_hosts.look_out(&server.identity, resume.former_server.as_deref(), &capture.stop)?;
    let mut decoder = Decoder::new(server, scope, history, resume, anchor_at);
    decoder.store(capture)?;
    capture
        .snapshot_all_once(decoder.history.all().filter(|entry| entry.is_captured()).map(Entry::job_name))?;
    MysqlSession::new(config, feed, decoder, lookout, capture)
}

fn former_primary(config: &Config) -> Error {
    let cause = format!("{} is a former primary, which lacks transactions that were read", config.address());
    Error::new(ErrorKind::Unreachable, cause)
        .with_fix("start the server that took over; if that is gone for good, name this one alone")
}

/// Describes every table with no lock. The DDL that runs meanwhile is found in the binlog afterwards.
fn begin(server: &mut Server, scope: &Scope, history: &mut History) -> Result<Resume> {
    let described_from = server.end()?;
    for (database, charset) in server.databases(scope)? {
        history.set_charset(&database, Some(charset));
    }
    let mut tables = Vec::new();
    for name in server.tables(scope)?.into_iter().filter(|name| scope.covers(name)) {
        let described = server.describe(&name, None).map_err(|error| server.explain(&name, error))?;
        tables.extend(described.map(|(definition, _)| (name, definition)));
    }
    history.insert_all(tables);
    // Those that this lacks are between the two places.
    let gtids = server.gtids()?;
    let status = server.status()?;
    let anchor = Anchor::new(&server.identity, &status.stem, status.end);
    Ok(Resume::new(anchor, described_from, gtids, server.has_gtids()))
}

/// Drops the anchor if only the GTIDs can tell where to go on, and then returns the binlog's end.
fn find_resume_point(server: &mut Server, resume: &mut Resume) -> Result<Option<Place>> {
    let (end, oldest) = (server.end()?, server.oldest_file()?);
    let obstacle = match resume.anchor.as_ref().zip(resume.first_needed()) {
        None => "capture has moved to another server",
        Some((anchor, _)) if anchor.server != server.identity => "another server answers now",
        Some((anchor, _)) if anchor.place > end => {
            return Err(Error::gap(format!(
                "the binlog was read up to {}, and now ends at {end}: it was reset, or another database is at this address",
                anchor.place
            )));
        }
        Some((_, first)) if first.file >= oldest => return Ok(None),
        Some(_) => "the server has purged binlog files that capture had yet to finish",
    };
    if !resume.has_gtids || !server.has_gtids() || resume.gtids.is_empty() {
        return Err(Error::gap(format!("{obstacle}, and there are no GTIDs to find the place by")));
    }
    if !holdings(&mut server.sql)?.include(&resume.gtids) {
        return Err(Error::gap(format!(
            "{obstacle}, and it lacks some of the transactions that were read, {}",
            resume.gtids
        )));
    }
    resume.anchor = None;
    // Their rows cannot be read again, so their commits will call for snapshots.
    resume.prepared.retain(|_, start| start.is_none());
    resume.described_from = None;
    Ok(Some(end))
}

/// Says whether the filter has changed.
fn follow_filter(
    server: &mut Server,
    scope: &Scope,
    history: &mut History,
    capture: &mut Capture,
) -> Result<bool> {
    let tables = server.tables(scope)?;
    Finding::unmatched(&scope.filter, tables.iter())
        .into_iter()
        .for_each(|warning| capture.warn_once(warning));
    let old = capture.load::<Scope>(SCOPE_NOTE)?;
    if old.as_ref() == Some(scope) {
        return Ok(false);
    }
    if let Some(old) = old {
        for name in
            Vec::from_iter(history.all().map(|entry| entry.name.clone()).filter(|name| !scope.covers(name)))
        {
            history.remove(&name);
        }
        history.forget_charsets(|database| !scope.touches(database));
        for name in tables.iter().filter(|name| scope.covers(name) && !old.covers(name)) {
            history.lose(name, reasons::WRITTEN_UNCOVERED);
        }
    }
    capture.store(SCOPE_NOTE, scope).map(|()| true)
}
