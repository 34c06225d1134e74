//! `site init`, `site join` and `site leave`.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use rowcast_capture::{Finding, StopFlag};
use rowcast_link::Link;
use rowcast_model::{Error, Result};
use rowcast_sites::engine::Database;
use rowcast_sites::{Journals, Membership, Sealed, SiteId, SyncReport, Token};
use serde_json::json;

use super::location::{self, Connection};
use super::output::{count, report, tell, with_progress};
use super::upstream::{Upstream, again_if_lost};
use super::{packages, sync};
use crate::cli::{LinkFlags, SiteArguments};
use crate::console::printable;
use crate::sources::Location;

pub fn init(arguments: &SiteArguments, id: SiteId) -> Result<()> {
    let location = Location::typed(&arguments.url)?;
    let mut site = location.connect(&StopFlag::default())?;
    rowcast_sites::init(&mut *site, id)?;
    let mut text = printable(&format!("{} is site {id}, the central site", site.location()));
    if rowcast_sites::status(&mut *site)?.tables == 0 {
        text += &printable(&format!("; next: rowcast site add-tables {} --all", location.shell_word()));
    }
    report(arguments.json, &json!({ "id": id }), &text)
}

/// What a new site is loaded from.
enum Origin {
    Database(Connection, Option<String>, SiteId),
    Server(Arc<Link>, Token),
    File(Sealed<File>, Token),
}

impl Origin {
    fn open(parent: &Upstream, id: Option<SiteId>, flags: &LinkFlags) -> Result<Self> {
        let token = || match flags.token.parse()? {
            Some(token) if id.is_none_or(|id| id == token.edge.child) => Ok(token),
            Some(token) => Err(Error::usage(format!("the token is for site {}", token.edge.child))
                .with_fix("leave --id out")),
            None => Err(Error::usage("a join over HTTPS or from a file needs --token")
                .with_fix("give what `rowcast site token PARENT --id N` prints")),
        };
        Ok(match parent {
            Upstream::Server(server) => Self::Server(server.link.clone(), token()?),
            Upstream::Database(Location::Sqlite(path))
                if File::open(path).map_or(id.is_none(), rowcast_sites::is_package) =>
            {
                Self::File(packages::open(path, flags.settings().max_package_size)?, token()?)
            }
            Upstream::Database(location) => {
                let id = id.ok_or_else(|| Error::usage("the new site has no id").with_fix("add --id N"))?;
                Self::Database(location.connect(&StopFlag::default())?, location.lasting_url(), id)
            }
        })
    }

    fn load(self, site: &mut dyn Database) -> Result<SyncReport> {
        match self {
            Self::Database(mut parent, hint, id) => rowcast_sites::join(site, id, &mut *parent, hint),
            Self::Server(link, token) => again_if_lost(|| {
                link.with_remote(&token, &StopFlag::default(), |remote| {
                    rowcast_sites::join_remote(site, remote, link.url().into())
                })
            }),
            Self::File(package, token) => rowcast_sites::join_from_file(site, package, &token),
        }
    }
}

pub fn join(
    arguments: &SiteArguments,
    id: Option<SiteId>,
    parent_url: &str,
    flags: &LinkFlags,
) -> Result<()> {
    let (location, parent) = (Location::typed(&arguments.url)?, sync::upstream(parent_url, flags)?);
    let origin = Origin::open(&parent, id, flags)?;
    let is_new_file = matches!(&location, Location::Sqlite(path) if path.symlink_metadata().is_err());
    let mut site = location.connect_or_create(&StopFlag::default())?;
    let joined = with_progress(&format!("loading {}", site.location()), || origin.load(&mut *site));
    let joined = match (joined, &location) {
        (Err(error), Location::Sqlite(path)) if is_new_file => {
            remove_unless_begun(site, path);
            return Err(error);
        }
        (joined, _) => joined?,
    };
    tell(&joined.findings);
    let text =
        format!("{} is site {}, below site {}", printable(&site.location()), joined.child, joined.parent);
    report(arguments.json, &joined, &format!("{text}\n{}", sync::describe(&joined)))?;
    // What other sites have parked at the parent is no failure of this join.
    let own = SyncReport { parked_at_parent: joined.parked_from_child, ..joined };
    sync::require_none_parked(&own, (&mut *site, &location), &parent)
}

/// A join that the parent has accepted can resume, so its file stays.
fn remove_unless_begun(mut site: Connection, path: &Path) {
    if rowcast_sites::is_site(&mut *site) != Ok(false) {
        return;
    }
    drop(site);
    for file in rowcast_sqlite::files_of(path) {
        // The error of the join is the one to report.
        let _ = std::fs::remove_file(file);
    }
}

pub fn leave(arguments: &SiteArguments, parent_url: Option<&str>, flags: &LinkFlags) -> Result<()> {
    let location = Location::typed(&arguments.url)?;
    let named_parent = parent_url.map(|url| sync::upstream(url, flags)).transpose()?;
    let mut site = location.connect(&StopFlag::default())?;
    let mut status = rowcast_sites::status(&mut *site)?;
    if status.state != Membership::Left {
        rowcast_sites::leave(&mut *site)?;
        let parent = named_parent.map_or_else(|| remembered_parent(status.parent_hint.as_deref(), flags), Ok);
        match parent.and_then(|parent| last_sync(&mut site, &parent)) {
            Ok(synced) => tell(&synced.findings),
            Err(error) => {
                let step =
                    format!("site {} is marked as leaving, but its last sync is still to do", status.id);
                let rest = format!("run: rowcast site leave {} --parent URL", location.shell_word());
                let fix = error.fix.as_ref().map_or(rest.clone(), |fix| format!("{fix}; then {rest}"));
                let error = error.during(step).with_fix(fix);
                if parent_url.is_some() {
                    return Err(error);
                }
                tell([&Finding::from(error)]);
            }
        }
        status = rowcast_sites::status(&mut *site)?;
    }
    let text = match (status.state == Membership::Left, status.id) {
        (true, id) => format!(
            "site {id} has left, and keeps its rows; to drop its REPL$ tables: rowcast uninstall {}",
            printable(&location.shell_word())
        ),
        (false, id) => format!(
            "site {id} leaves at its next sync with its parent, and has {} to send",
            count(status.pending, "change")
        ),
    };
    report(arguments.json, &status, &text)
}

fn remembered_parent(hint: Option<&str>, flags: &LinkFlags) -> Result<Upstream> {
    let unknown =
        || Error::failed("it does not know where its parent is").with_fix("carry one more package up to it");
    sync::upstream(hint.ok_or_else(unknown)?, flags)
}

fn last_sync(site: &mut Connection, location: &Upstream) -> Result<SyncReport> {
    let mut synced = with_progress("the last sync", || location.sync_once(&mut **site, &Journals::All))?;
    if synced.parked_from_child > 0 {
        let (changes, child, parent) =
            (count(synced.parked_from_child, "change"), synced.child, synced.parent);
        synced.findings.push(
        Finding::warning(format!("site {parent} has parked {changes} of site {child}, which the tree lacks until that is resolved"))
            .with_fix(format!("see why with `rowcast conflicts list {} --status parked`", location.shell_word())),
    );
    }
    Ok(synced)
}

pub fn retire(arguments: &SiteArguments, child: SiteId) -> Result<()> {
    let mut site = location::open(&arguments.url)?;
    rowcast_sites::retire(&mut *site, child)?;
    let text = format!("site {child} is retired, and no longer holds up cleanup");
    report(arguments.json, &json!({ "retired": child }), &text)
}
