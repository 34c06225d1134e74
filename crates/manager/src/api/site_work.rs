//! The site commands: tokens, sync, cleanup, verify and upgrades.

use std::collections::HashSet;

use rowcast_model::{Error, ErrorKind, Result, UnixMicros};
use rowcast_sites::engine::Database;
use rowcast_sites::{Script, SiteId, VerifyOptions, VerifyReport, inspect, issue_token, revoke_token};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Request;
use crate::jobs::Progress;
use crate::{Link, Manager};

/// Each part reads the list of tables again, so more would be slow where there are thousands.
const VERIFY_PARTS: usize = 10;
/// Jobs are kept in memory.
const MAX_REPORTED_TABLES: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TokenRequest {
    id: u64,
    /// Each as its first and its last id.
    below: Option<Vec<(u64, u64)>>,
    #[serde(default)]
    revoke: bool,
}

pub fn token(manager: &Manager, request: &Request) -> Result<Value> {
    let TokenRequest { id, below, revoke } = request.body()?;
    let checked = |id: u64| id.to_string().parse::<SiteId>();
    let range = |(first, last): (u64, u64)| match first <= last {
        true => Ok(checked(first)?..=checked(last)?),
        false => {
            Err(Error::usage(format!("the range {first}-{last} is empty")).with_fix("put the lower id first"))
        }
    };
    let below = below.map(|below| below.into_iter().map(range).collect::<Result<Vec<_>>>()).transpose()?;
    let id = checked(id)?;
    manager.site(&request.name)?.with(Link::Own, |db| match revoke {
        true => revoke_token(db, id).map(|()| json!({ "id": id, "token": null })),
        false => Ok(json!({ "id": id, "token": issue_token(db, id, below.as_deref())?.reveal() })),
    })
}

pub fn sync(manager: &Manager, request: &Request) -> Result<Value> {
    let (Nothing {}, site) = (request.body()?, manager.site(&request.name)?.clone());
    if !site.can_sync() {
        return Err(lacking(request, "parent").with_fix("sync its children, each with its parent"));
    }
    manager.jobs.start(request.deed(), move |_| Ok(json!(site.sync()?)))
}

fn lacking(request: &Request, what: &str) -> Error {
    Error::new(ErrorKind::WrongState, format!("[sites.{}] names no {what}", request.name))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cleanup {
    purge_before: Option<String>,
}

pub fn clean_up(manager: &Manager, request: &Request) -> Result<Value> {
    let (Cleanup { purge_before }, site) = (request.body()?, manager.site(&request.name)?.clone());
    let purge_before =
        purge_before.map(|text| text.parse::<jiff::Timestamp>()).transpose().map_err(|_| {
            Error::usage("purge_before is not a time").with_fix("write it like 2026-03-01T00:00:00Z")
        })?;
    let purge_before = purge_before.map(|time| UnixMicros(time.as_microsecond()));
    manager.jobs.start(request.deed(), move |_| Ok(json!(site.clean_up(purge_before)?)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Upgrade {
    name: String,
    sql: String,
}

pub fn upgrade(manager: &Manager, request: &Request) -> Result<Value> {
    let (Upgrade { name, sql }, site) = (request.body()?, manager.site(&request.name)?.clone());
    let script = Script::parse(&name, &sql)?;
    manager.jobs.start(request.deed(), move |_| {
        site.with(Link::Own, |db| {
            let findings = rowcast_sites::upgrade(db, &script)?;
            Ok(json!({ "schema_version": inspect::survey(db)?.schema_version, "findings": findings }))
        })
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Verification {
    /// `None`: the parent's database.
    against: Option<String>,
    tables: Option<Vec<String>>,
    #[serde(default)]
    repair: bool,
}

/// The site is B, and so the one that is repaired.
pub fn verify(manager: &Manager, request: &Request) -> Result<Value> {
    let (Verification { against, tables, repair }, site) =
        (request.body()?, manager.site(&request.name)?.clone());
    let (other, link) = match against {
        Some(name) if name == request.name => {
            return Err(
                Error::usage("a site cannot be compared with itself").with_fix("name another as against")
            );
        }
        Some(name) => (manager.site(&name)?.clone(), Link::Own),
        None if site.has(Link::Parent) => (site.clone(), Link::Parent),
        None => return Err(lacking(request, "parent's database").with_fix("name another site as against")),
    };
    let options = VerifyOptions { tables, repair };
    manager.jobs.start(request.deed(), move |progress| {
        let mut report = other.with(link, |a| site.with(Link::Own, |b| compare(a, b, &options, progress)))?;
        let (is_equal, compared) = (report.is_equal(), report.tables.len());
        let rows: u64 = report.tables.iter().map(|table| table.rows_compared).sum();
        report.tables.retain(|table| table.differing > 0 || table.problem.is_some());
        let differing = report.tables.len();
        report.tables.truncate(MAX_REPORTED_TABLES);
        Ok(json!({
            "equal": is_equal, "tables_compared": compared, "rows_compared": rows, "tables_differing": differing,
            "tables": report.tables, "findings": report.findings,
        }))
    })
}

/// A repair is one transaction. A comparison goes in parts, to show how far it is.
fn compare(
    a: &mut dyn Database,
    b: &mut dyn Database,
    options: &VerifyOptions,
    progress: Progress<'_>,
) -> Result<VerifyReport> {
    if options.repair {
        return rowcast_sites::verify(a, b, options);
    }
    let names = match &options.tables {
        Some(names) => names.clone(),
        None => {
            // A site that is behind lacks the newest tables in its plan too.
            let (a, b) = (inspect::tables(a)?.0, inspect::tables(b)?.0);
            let later = if a.version > b.version { a } else { b };
            later.tables.iter().map(|table| table.name().into()).collect()
        }
    };
    if names.is_empty() {
        return rowcast_sites::verify(a, b, options);
    }
    let mut whole = VerifyReport::default();
    for part in names.chunks(names.len().div_ceil(VERIFY_PARTS)) {
        progress(whole.tables.len(), names.len());
        let report =
            rowcast_sites::verify(a, b, &VerifyOptions { tables: Some(part.to_vec()), repair: false })?;
        whole.tables.extend(report.tables);
        whole.findings.extend(report.findings);
    }
    let mut seen = HashSet::new();
    whole.findings.retain(|finding| seen.insert(finding.clone()));
    progress(names.len(), names.len());
    Ok(whole)
}
