//! `site init`, `site join` and `site leave`.

use std::path::Path;

use rowcast_capture::{Finding, StopFlag};
use rowcast_model::{Error, Result};
use rowcast_sites::{Journals, Membership, SiteId, SyncReport};
use serde_json::json;

use super::location::{self, Connection};
use super::output::{count, report, tell, with_progress};
use super::sync;
use crate::cli::SiteArguments;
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

pub fn join(arguments: &SiteArguments, id: SiteId, parent_url: &str) -> Result<()> {
    let (location, parent_location) = (Location::typed(&arguments.url)?, Location::typed(parent_url)?);
    let stop = StopFlag::default();
    let mut parent = parent_location.connect(&stop)?;
    let is_new_file = matches!(&location, Location::Sqlite(path) if path.symlink_metadata().is_err());
    let mut site = location.connect_or_create(&stop)?;
    let joined = with_progress(&format!("loading site {id} from {}", parent.location()), || {
        rowcast_sites::join(&mut *site, id, &mut *parent, parent_location.lasting_url())
    });
    let joined = match (joined, &location) {
        (Err(error), Location::Sqlite(path)) if is_new_file => {
            remove_unless_begun(site, path);
            return Err(error);
        }
        (joined, _) => joined?,
    };
    tell(&joined.findings);
    let text = format!("{} is site {id}, below site {}", printable(&site.location()), joined.parent);
    report(arguments.json, &joined, &format!("{text}\n{}", sync::describe(&joined)))?;
    // What other sites have parked at the parent is no failure of this join.
    let own = SyncReport { parked_at_parent: joined.parked_from_child, ..joined };
    sync::require_none_parked(&own, (&mut *site, &location), &parent_location)
}

/// A join that the parent has accepted can resume, so its file stays.
fn remove_unless_begun(mut site: Connection, path: &Path) {
    if rowcast_sites::is_site(&mut *site) != Ok(false) {
        return;
    }
    drop(site);
    for ending in ["", "-wal", "-shm", "-journal"] {
        let mut name = path.as_os_str().to_owned();
        name.push(ending);
        // The error of the join is the one to report.
        let _ = std::fs::remove_file(name);
    }
}

pub fn leave(arguments: &SiteArguments, parent_url: Option<&str>) -> Result<()> {
    let location = Location::typed(&arguments.url)?;
    let named_parent = parent_url.map(Location::typed).transpose()?;
    let mut site = location.connect(&StopFlag::default())?;
    let mut status = rowcast_sites::status(&mut *site)?;
    if status.state != Membership::Left {
        rowcast_sites::leave(&mut *site)?;
        let parent = named_parent.map_or_else(|| remembered_parent(status.parent_hint.as_deref()), Ok);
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

fn remembered_parent(hint: Option<&str>) -> Result<Location> {
    Location::typed(hint.ok_or_else(|| Error::failed("it does not know where its parent is"))?)
}

fn last_sync(site: &mut Connection, location: &Location) -> Result<SyncReport> {
    let mut parent = location.connect(&StopFlag::default())?;
    let mut synced = with_progress(&format!("the last sync with {}", parent.location()), || {
        rowcast_sites::sync(&mut **site, &mut *parent, &Journals::All)
    })?;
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
