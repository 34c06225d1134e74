//! What each site says of itself on the way up, so that central knows of all.

use std::collections::BTreeMap;

use rowcast_model::Result;
use serde::{Deserialize, Serialize};

use crate::SiteId;
use crate::engine::{Database, Purpose};
use crate::exchange::count_due;
use crate::record::{OPEN, PARKED, RESOLVED, SETTLED};
use crate::site::{Site, look, note_text, parse_note, transact};

const PREFIX: &str = "reports/";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteReport {
    pub id: SiteId,
    pub parent: SiteId,
    /// With its parent, to the minute.
    pub last_contact_micros: Option<i64>,
    /// The sum of the two ways.
    pub pending: u64,
    /// What it had yet to send when it last spoke.
    pub pending_up: u64,
    pub parked: u64,
    pub conflicts: u64,
    pub open_conflicts: u64,
    pub schema_version: u64,
}

impl SiteReport {
    fn blank(id: SiteId, parent: SiteId) -> Self {
        let (last_contact_micros, pending, pending_up, parked, conflicts, open_conflicts, schema_version) =
            Default::default();
        Self {
            id,
            parent,
            last_contact_micros,
            pending,
            pending_up,
            parked,
            conflicts,
            open_conflicts,
            schema_version,
        }
    }
}

fn note_of(child: SiteId) -> String {
    format!("{PREFIX}{child}/")
}

/// A child's own report, and those of all sites below it.
pub(crate) fn for_parent(db: &mut dyn Database) -> Result<Vec<SiteReport>> {
    let pending = count_due(db)?;
    look(db, |db, site| {
        let Some(parent) = site.identity.parent else { return Ok(Vec::new()) };
        let (open_conflicts, pending_up) =
            (db.count_conflicts(OPEN)?, pending.get(&parent).copied().unwrap_or(0));
        let own = SiteReport {
            pending_up,
            parked: db.count_conflicts(PARKED)?,
            conflicts: open_conflicts + db.count_conflicts(SETTLED)? + db.count_conflicts(RESOLVED)?,
            open_conflicts,
            schema_version: site.plan.upgrades,
            ..SiteReport::blank(site.id(), parent)
        };
        Ok([vec![own], below(db, &site, &pending)?].concat())
    })
}

/// In the order of their ids. Of its children, this site knows some things better than they do.
pub(crate) fn below(
    db: &mut dyn Database,
    site: &Site,
    pending: &BTreeMap<SiteId, u64>,
) -> Result<Vec<SiteReport>> {
    let children = || site.edges.iter().filter(|(_, edge)| !edge.is_to_parent);
    let notes: BTreeMap<_, _> =
        children().next().map_or(Ok(Vec::new()), |_| db.notes(PREFIX))?.into_iter().collect();
    let mut all = BTreeMap::new();
    for (&child, edge) in children() {
        let name = note_of(child);
        let told: Vec<SiteReport> =
            notes.get(&name).map_or(Ok(Vec::new()), |note| parse_note(&name, note))?;
        all.extend(told.into_iter().filter(|told| edge.sites.contains(&told.id)).map(|told| (told.id, told)));
        let report = all.entry(child).or_insert_with(|| SiteReport::blank(child, site.id()));
        (report.parent, report.last_contact_micros) = (site.id(), edge.contact_micros);
        report.pending = report.pending_up.saturating_add(pending.get(&child).copied().unwrap_or(0));
    }
    Ok(all.into_values().collect())
}

/// Writes only if they are news.
pub(crate) fn store(db: &mut dyn Database, child: SiteId, reports: &[SiteReport]) -> Result<()> {
    let (name, note) = (note_of(child), note_text(&reports)?);
    if transact(db, Purpose::Look, |db| db.notes(&name))?.first().is_some_and(|(_, stored)| *stored == note) {
        return Ok(());
    }
    transact(db, Purpose::Manage, |db| db.set_note(&name, Some(&note)))
}

pub(crate) fn forget(db: &mut dyn Database, child: SiteId) -> Result<()> {
    db.set_note(&note_of(child), None)
}
