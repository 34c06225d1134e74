//! `journal cleanup`.

use rowcast_capture::StopFlag;
use rowcast_model::Result;
use rowcast_sites::engine::Database;
use rowcast_sites::{CleanupOptions, CleanupReport};

use super::location::{self, Connection};
use super::output::{count, report, with_progress};
use crate::cli::CleanupArguments;
use crate::sources::Location;

pub fn run(arguments: &CleanupArguments) -> Result<()> {
    let &CleanupArguments { purge_before, purge_tombstones_before, .. } = arguments;
    let archive = arguments.archive.as_deref().map(Location::typed).transpose()?;
    let mut site = location::open(&arguments.site.url)?;
    let purges = CleanupOptions { archive: None, purge_before, purge_tombstones_before };
    let done =
        with_progress("cleaning up", || clean_up(&mut site, archive.as_ref(), purges, &StopFlag::default()))?;

    let mut text = format!(
        "archived {}; kept {} that a neighbour still needs",
        count(done.archived, "change"),
        done.kept
    );
    if archive.is_some() {
        text += &format!("; moved {} to the archive database", done.moved);
    }
    if purge_before.is_some() {
        text += &format!("; purged {}", count(done.purged, "archived change"));
    }
    if purge_tombstones_before.is_some() {
        text += &format!("; purged {}", count(done.purged_tombstones, "tombstone"));
    }
    report(arguments.site.json, &done, &text)
}

pub fn clean_up(
    site: &mut Connection,
    archive: Option<&Location>,
    CleanupOptions { purge_before, purge_tombstones_before, .. }: CleanupOptions,
    stop: &StopFlag,
) -> Result<CleanupReport> {
    // No file is made for a database that is about to be refused as no site.
    let mut archive = match archive {
        Some(archive) if rowcast_sites::is_site(&mut **site)? => Some(archive.connect_or_create(stop)?),
        _ => None,
    };
    let archive = archive.as_mut().map(|archive| &mut **archive as &mut dyn Database);
    rowcast_sites::clean_up(&mut **site, CleanupOptions { archive, purge_before, purge_tombstones_before })
}
