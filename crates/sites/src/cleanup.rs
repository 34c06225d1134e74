//! Moves handled journal rows to the archives, in short transactions.

use rowcast_model::{Error, Result, UnixMicros};
use serde::Serialize;

use crate::absorb::absorb;
use crate::engine::{Database, JournalRow, Purpose, VersionFilter};
use crate::held::Held;
use crate::manage::UPGRADE_TABLE;
use crate::site::{Site, change, look, transact};
use crate::spool::{BLOCK_ROWS, Spool};
use crate::{Cut, Journal, Key, SiteId, held};

#[derive(Default)]
pub struct CleanupOptions<'a> {
    /// A separate database for the archives.
    pub archive: Option<&'a mut dyn Database>,
    pub purge_before: Option<UnixMicros>,
    /// A site that is later restored to before such a delete brings its row back.
    pub purge_tombstones_before: Option<UnixMicros>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CleanupReport {
    pub archived: u64,
    /// Journal rows that a destination has yet to acknowledge.
    pub kept: u64,
    /// To the separate database.
    pub moved: u64,
    pub purged: u64,
    pub purged_tombstones: u64,
}

pub fn clean_up(db: &mut dyn Database, mut options: CleanupOptions<'_>) -> Result<CleanupReport> {
    if let Some(archive) = options.archive.as_deref_mut()
        && crate::is_site(archive)?
    {
        return Err(Error::usage(format!("the archive {} is a site", archive.location()))
            .with_fix("give the archives a database of their own"));
    }
    let (id, plan) =
        change(db, Purpose::Send, |db, site| absorb(db, site).map(|()| (site.id(), site.plan.clone())))?;
    let mut report = CleanupReport::default();
    for journal in &plan.journals {
        archive_handled(db, journal, &mut report)?;
        if let Some(archive) = options.archive.as_deref_mut() {
            report.moved += move_archive(db, archive, id, journal)?;
        }
        if let Some(before) = options.purge_before {
            report.purged += match options.archive.as_deref_mut() {
                Some(archive) => purge(archive, journal, Some(id), before)?,
                None => purge(db, journal, None, before)?,
            };
        }
    }
    if let Some(before) = options.purge_tombstones_before {
        report.purged_tombstones = purge_tombstones(db, before)?;
    }
    Ok(report)
}

fn is_handled(site: &Site, journal: &Journal, change: &JournalRow, cut: Cut) -> bool {
    let table = site.plan.table_of_change(&change.table_name);
    site.edges.iter().all(|(peer, edge)| {
        let is_carried = table
            .map_or(change.table_name == UPGRADE_TABLE && !edge.is_to_parent, |table| edge.carries(table));
        let is_meant = is_carried && change.from != *peer && edge.leads_to(change.address);
        !is_meant || cut <= edge.settled_cut(&journal.name)
    })
}

fn archive_handled(db: &mut dyn Database, journal: &Journal, report: &mut CleanupReport) -> Result<()> {
    let mut after_id = i64::MIN;
    loop {
        let (seen, archived, last_id) = change(db, Purpose::Manage, |db, site| {
            let changes = db.taken_changes(journal, after_id, BLOCK_ROWS)?;
            let handled = changes.iter().filter(|(change, cut)| is_handled(site, journal, change, *cut));
            let ids: Vec<_> = handled.map(|(change, _)| change.id).collect();
            if !ids.is_empty() {
                db.delete_changes(journal, &ids)?;
            }
            Ok((changes.len(), ids.len(), changes.last().map(|(change, _)| change.id)))
        })?;
        report.archived += archived as u64;
        report.kept += (seen - archived) as u64;
        match last_id {
            Some(id) if seen == BLOCK_ROWS => after_id = id,
            _ => return Ok(()),
        }
    }
}

/// Rows are committed in the separate database before they go here, so a crash repeats and never loses.
fn move_archive(
    db: &mut dyn Database,
    archive: &mut dyn Database,
    site: SiteId,
    journal: &Journal,
) -> Result<u64> {
    let mut moved = 0;
    loop {
        let rows = transact(db, Purpose::Look, |db| db.read_archive(journal, BLOCK_ROWS))?;
        // With no rows too, so that its tables exist.
        transact(archive, Purpose::Manage, |archive| archive.store_archive(journal, site, &rows))?;
        if rows.changes.is_empty() && rows.ledger.is_empty() {
            return Ok(moved);
        }
        transact(db, Purpose::Manage, |db| db.delete_from_archive(journal, &rows))?;
        moved += rows.changes.len() as u64;
    }
}

fn purge(db: &mut dyn Database, journal: &Journal, site: Option<SiteId>, before: UnixMicros) -> Result<u64> {
    let mut purged = 0;
    loop {
        match transact(db, Purpose::Manage, |db| db.purge_archive(journal, site, before, BLOCK_ROWS))? {
            0 => return Ok(purged),
            more => purged += more,
        }
    }
}

fn purge_tombstones(db: &mut dyn Database, before: UnixMicros) -> Result<u64> {
    let is_old = |held: &Held| held.version.is_deleted && held.version.modified_micros < before.0;
    let old = look(db, |db, site| {
        let (tables, mut old): (Vec<_>, _) =
            (site.plan.tables.iter().map(|table| table.id).collect(), Spool::new());
        let filter = VersionFilter { tables: &tables, after: Cut::default(), except_source: None };
        db.scan_versions(&filter, &mut |table, key, stored| {
            if is_old(&Held::parse(&stored)?) { old.push(&(table, key)) } else { Ok(()) }
        })?;
        Ok(old)
    })?;
    let mut purged = 0;
    old.for_each_group(BLOCK_ROWS, |id, keys: Vec<Key>| {
        purged += change(db, Purpose::Manage, |db, site| {
            let Some(table) = site.plan.table(id) else { return Ok(0) };
            let is_everywhere = |held: &Held| {
                let mut edges = site
                    .edges
                    .iter()
                    .filter(|(peer, edge)| edge.carries(table) && held.source != Some(**peer));
                edges.all(|(_, edge)| held.cut <= edge.acknowledged_cut(&table.journal))
            };
            let versions = held::load(db, id, &keys.iter().collect::<Vec<_>>())?;
            let done = keys
                .iter()
                .zip(versions)
                .filter(|(_, held)| held.as_ref().is_some_and(|held| is_old(held) && is_everywhere(held)));
            let done: Vec<_> = done.map(|(key, _)| key).collect();
            db.delete_versions(id, &done).map(|()| done.len() as u64)
        })?;
        Ok(())
    })?;
    Ok(purged)
}
