//! Sets the start point, or finds the resume point on whichever server answers now.

use rowcast_capture::{Capture, Finding};
use rowcast_model::{Error, Result, reasons};

use super::MysqlSession;
use super::feed::{Feed, Start};
use crate::config::Config;
use crate::source::binlog::Place;
use crate::source::decode::{Anchor, Decoder, Resume};
use crate::source::schema::{Entry, History};
use crate::source::scope::Scope;
use crate::source::server::Server;
use crate::source::{ENGINE, check};

const SCOPE_NOTE: &str = "mysql/scope";

pub fn connect(config: &Config, capture: &mut Capture) -> Result<MysqlSession> {
    capture.claim_for(ENGINE)?;
    let mut server = Server::connect(config, &capture.stop)?;
    let scope = server.scope(&capture.settings.filter);
    if let Some(problem) = check::settings(&mut server, &scope)?.into_iter().next() {
        return Err(problem);
    }
    let mut history = History::load(capture)?;
    let mut resume = match Resume::load(capture)? {
        Some(resume) => resume,
        None => begin(&mut server, &scope, &mut history)?,
    };
    let anchor_at = find_resume_point(&mut server, &mut resume, capture)?;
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
    let mut decoder = Decoder::new(server, scope, history, resume, anchor_at);
    decoder.store(capture)?;
    capture
        .snapshot_all_once(decoder.history.all().filter(|entry| entry.is_captured()).map(Entry::job_name))?;
    MysqlSession::new(config, feed, decoder, capture)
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
fn find_resume_point(
    server: &mut Server,
    resume: &mut Resume,
    capture: &mut Capture,
) -> Result<Option<Place>> {
    let (end, oldest) = (server.end()?, server.oldest_file()?);
    let obstacle = match resume.anchor.as_ref().zip(resume.first_needed()) {
        None => "capture has moved to another server",
        Some((anchor, _)) if anchor.server != server.identity => "another server is at this address",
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
    if !server.gtids()?.includes(&resume.gtids) {
        return Err(Error::gap(format!(
            "{obstacle}, and it lacks some of the transactions that were read, {}",
            resume.gtids
        )));
    }
    if resume.anchor.take().is_some_and(|anchor| anchor.server != server.identity) {
        capture.observer.notice(&Finding::warning(format!("{obstacle}; capture goes on there, by GTIDs")));
    }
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
