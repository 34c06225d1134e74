//! A site's standing, at a cost that does not grow with its backlog.

use rowcast_model::Result;

use crate::engine::Database;
use crate::exchange::count_due;
use crate::record::{OPEN, PARKED};
use crate::site::look;
use crate::{EdgeStatus, Membership, SiteId, SiteReport, reports};

#[derive(Clone, Debug)]
pub struct Survey {
    pub id: SiteId,
    /// The same at all sites of a tree.
    pub tree: u64,
    pub depth: usize,
    pub state: Membership,
    pub tables: usize,
    pub schema_version: u64,
    pub parked: u64,
    pub open_conflicts: u64,
    /// In a large backlog, `pending` is too low.
    pub upward: Option<EdgeStatus>,
    pub below: Vec<SiteReport>,
}

pub fn survey(db: &mut dyn Database) -> Result<Survey> {
    let pending = count_due(db)?;
    look(db, |db, site| {
        let upward =
            site.edges.iter().find(|(_, edge)| edge.is_to_parent).map(|(&parent, edge)| EdgeStatus {
                site: parent,
                is_parent: true,
                pending: pending.get(&parent).copied().unwrap_or(0),
                last_contact_micros: edge.contact_micros,
            });
        Ok(Survey {
            id: site.id(),
            tree: site.identity.tree,
            depth: site.identity.depth,
            state: site.identity.membership,
            tables: site.plan.tables.len(),
            schema_version: site.plan.upgrades,
            parked: db.count_conflicts(PARKED)?,
            open_conflicts: db.count_conflicts(OPEN)?,
            upward,
            below: reports::below(db, &site, &pending)?,
        })
    })
}
