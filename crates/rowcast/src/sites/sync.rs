//! `rowcast sync`.

use std::path::Path;
use std::time::Duration;

use rowcast_capture::{Finding, StopFlag};
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_sites::engine::Database;
use rowcast_sites::{Imported, Journals, SiteId, SyncReport};

use super::connections::Connections;
use super::output::{count, report, tell, with_progress};
use super::upstream::{Follower, Upstream, is_server_url};
use crate::cli::{LinkFlags, SyncArguments};
use crate::sources::Location;
use crate::{console, signals};

const WATCH_EVERY: Duration = Duration::from_secs(1);
/// A look costs a server nothing, so it can be so frequent that a change leaves within a second.
pub const LOOK_EVERY: Duration = Duration::from_millis(200);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

pub fn upstream(url: &str, flags: &LinkFlags) -> Result<Upstream> {
    let token = if is_server_url(url) { flags.token.parse()? } else { None };
    Upstream::new(url, Path::new(""), token, flags.settings())
}

/// A server may be named first.
fn ends(arguments: &SyncArguments) -> Result<(Location, Upstream)> {
    let SyncArguments { a, b, link, .. } = arguments;
    let (site, other) = if is_server_url(a) { (b, a) } else { (a, b) };
    Ok((Location::typed(site)?, upstream(other, link)?))
}

pub fn once(arguments: &SyncArguments) -> Result<()> {
    let (a, b) = ends(arguments)?;
    let mut site_a = a.connect(&StopFlag::default())?;
    let synced = with_progress("syncing", || b.sync_once(&mut *site_a, &journals(&arguments.journal)))?;
    tell(&synced.findings);
    report(arguments.json, &synced, &describe(&synced))?;
    require_none_parked(&synced, (&mut *site_a, &a), &b)
}

/// Ends on a signal, or on an error that comes before the first sync and is no outage.
pub fn watch(arguments: &SyncArguments) -> Result<()> {
    let (a, b) = ends(arguments)?;
    let every =
        arguments.every.unwrap_or(if matches!(b, Upstream::Server(_)) { LOOK_EVERY } else { WATCH_EVERY });
    let stop = signals::install()?;
    let (connections, mut follower) =
        (Connections::new(stop.clone()), Follower::new(b, journals(&arguments.journal), true));
    let (mut last, mut failure, mut failures): (Option<SyncReport>, Option<Error>, u32) = (None, None, 0);
    while !stop.is_raised() {
        let mut sync = || follower.take_turn(&a, &connections);
        match if last.is_none() { with_progress("syncing", sync) } else { sync() } {
            Ok(None) => {}
            Ok(Some(synced)) => {
                if failure.take().is_some() || last.is_none() {
                    let (child, parent) = (synced.child, synced.parent);
                    console::say("", &format!("watching site {child} and its parent, site {parent}"), None);
                }
                tell(&news(last.as_ref(), &synced));
                if has_moved(&synced) {
                    report(arguments.json, &synced, &describe(&synced))?;
                }
                (last, failures) = (Some(synced), 0);
            }
            Err(_) if stop.is_raised() => break,
            Err(error) if last.is_none() && !is_outage(&error) => return Err(error),
            Err(error) => {
                if failure.as_ref() != Some(&error) {
                    tell([&error.clone().during("the sync failed, and will be tried again").into()]);
                }
                (failure, failures) = (Some(error), failures.saturating_add(1));
            }
        }
        stop.sleep(if failures == 0 { every } else { retry_pause(failures) });
    }
    Ok(())
}

pub fn journals(names: &[String]) -> Journals {
    match names {
        [] => Journals::All,
        names => Journals::Only(names.iter().map(|name| name.trim().to_ascii_uppercase()).collect()),
    }
}

fn is_outage(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Busy)
}

/// Doubles with each failure in a row. Jitter keeps the children of one parent from returning all at once.
pub fn retry_pause(failures: u32) -> Duration {
    let longest =
        FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST_RETRY);
    longest.mul_f64(0.5 + fastrand::f64() / 2.0)
}

pub fn has_moved(synced: &SyncReport) -> bool {
    [&synced.down, &synced.up].iter().any(|way| way.received + way.applied > 0)
}

/// What a sync has to tell that the one before did not.
pub fn news(before: Option<&SyncReport>, now: &SyncReport) -> Vec<Finding> {
    let is_new = |finding: &&Finding| before.is_none_or(|before| !before.findings.contains(finding));
    let mut news: Vec<_> = now.findings.iter().filter(is_new).cloned().collect();
    let parked_before = before.map(parked).unwrap_or_default();
    match parked(now) {
        places if places == parked_before => {}
        places if places.is_empty() => news.push(Finding::ok("nothing is parked any more")),
        places => news.push(
            Finding::warning(describe_parked(&places))
                .with_fix("see why with: rowcast conflicts list URL --status parked"),
        ),
    }
    news
}

pub fn describe(synced: &SyncReport) -> String {
    let SyncReport { parent, child, down, up, .. } = synced;
    format!("{}; {}", describe_way(*parent, *child, down), describe_way(*child, *parent, up))
}

pub fn describe_way(from: SiteId, to: SiteId, imported: &Imported) -> String {
    let mut text = format!("site {from} to site {to}: {}", count(imported.received, "row"));
    if imported.applied != imported.received {
        text += &format!(", {} applied", imported.applied);
    }
    if imported.conflicts > 0 {
        text += &format!(", {}", count(imported.conflicts, "conflict"));
    }
    if imported.parked > 0 {
        text += &format!(", {} parked", imported.parked);
    }
    text
}

/// Each site that has parked changes, and how many.
fn parked(synced: &SyncReport) -> Vec<(SiteId, u64)> {
    let both = [(synced.parent, synced.parked_at_parent), (synced.child, synced.parked_at_child)];
    both.into_iter().filter(|&(_, changes)| changes > 0).collect()
}

fn describe_parked(places: &[(SiteId, u64)]) -> String {
    let place =
        |&(site, changes): &(SiteId, u64)| format!("{} parked at site {site}", count(changes, "change"));
    places.iter().map(place).collect::<Vec<_>>().join(", and ")
}

pub fn require_none_parked(
    synced: &SyncReport,
    (one_site, one): (&mut dyn Database, &Location),
    other: &Upstream,
) -> Result<()> {
    let places = parked(synced);
    if places.is_empty() {
        return Ok(());
    }
    let id_of_one = rowcast_sites::status(one_site)?.id;
    let command = |&(site, _): &(SiteId, u64)| {
        let location = if site == id_of_one { one.shell_word() } else { other.shell_word() };
        format!("`rowcast conflicts list {location} --status parked`")
    };
    let commands = places.iter().map(command).collect::<Vec<_>>().join(" and ");
    Err(Error::failed(format!("all is synced but for {}", describe_parked(&places))).with_fix(format!(
        "see why with {commands}; then remove the cause and sync again, or use `rowcast conflicts resolve`"
    )))
}
