//! What two databases are to each other, and whether changes are under way.

use rowcast_capture::Finding;
use rowcast_model::Result;

use super::Both;
use super::pairs::Pair;
use crate::engine::{ConflictFilter, Database};
use crate::exchange::count_pending;
use crate::record::PARKED;
use crate::site::{Membership, Site};
use crate::{Plan, SiteId, Table};

pub(super) struct Standing {
    pub sites: [Option<Site>; 2],
}

pub(super) fn is_at_or_below(id: SiteId, site: &Site) -> bool {
    let leads_there = |(child, edge): (&SiteId, &crate::edge::Edge)| {
        !edge.is_to_parent && (*child == id || edge.sites.contains(&id))
    };
    id == site.id() || site.edges.iter().any(leads_there)
}

impl Standing {
    pub fn load([a, b]: &mut Both<'_, '_>) -> Result<Self> {
        let sites = [Site::load_if_any(*a)?, Site::load_if_any(*b)?];
        Ok(Self { sites: sites.map(|site| site.filter(|site| site.identity.membership != Membership::Left)) })
    }

    /// Two different sites of one tree.
    pub fn relatives(&self) -> Option<[&Site; 2]> {
        let (a, b) = self.sites[0].as_ref().zip(self.sites[1].as_ref())?;
        (a.identity.tree == b.identity.tree && a.id() != b.id()).then_some([a, b])
    }

    pub fn are_neighbours(&self) -> bool {
        self.relatives().is_some_and(|[a, b]| a.edges.contains_key(&b.id()))
    }

    /// The later of the relatives' plans.
    pub fn plan(&self) -> Option<&Plan> {
        self.relatives()?.into_iter().map(|site| &*site.plan).max_by_key(|plan| plan.version)
    }

    /// A warning for each reason why rows may differ only for now. Of two databases that are not relatives
    /// only B is asked, as a repair would overwrite what it has yet to send.
    pub fn unsettled(&self, dbs: &mut Both<'_, '_>, pairs: &[Pair]) -> Result<Vec<Finding>> {
        let (relatives, mut findings) = (self.relatives(), Vec::new());
        for (side, db) in dbs.iter_mut().enumerate().filter(|(side, _)| relatives.is_some() || *side == 1) {
            let Some(site) = &self.sites[side] else { continue };
            let is_compared = |name: &str| pairs.iter().any(|pair| pair.name().eq_ignore_ascii_case(name));
            let toward = relatives.map(|sites| sites[1 - side].id());
            let pending = pending_toward(*db, site, toward, &is_compared)?;
            if pending > 0 {
                findings.push(
                    Finding::warning(format!("site {} has changes pending: {pending}", site.id()))
                        .with_fix("run `rowcast sync` first"),
                );
            }
            let mut parked = 0;
            db.scan_conflicts(ConflictFilter::Status(PARKED), &mut |record| {
                parked += u64::from(is_compared(&record.table_name));
                Ok(())
            })?;
            if parked > 0 {
                findings.push(
                    Finding::warning(format!("site {} has changes parked: {parked}", site.id()))
                        .with_fix("see `rowcast conflicts list`, and resolve them first"),
                );
            }
        }
        if relatives.is_some_and(|[a, b]| a.plan.token != b.plan.token) {
            findings.push(
                Finding::warning("a change of the replicated tables is pending between the two sites")
                    .with_fix("run `rowcast sync` first"),
            );
        }
        Ok(findings)
    }
}

/// On the edge that leads toward a site, or else on the one that has most.
fn pending_toward(
    db: &mut dyn Database,
    site: &Site,
    toward: Option<SiteId>,
    is_compared: &dyn Fn(&str) -> bool,
) -> Result<u64> {
    let plan = &*site.plan;
    let is_chosen = |table: &Table| is_compared(table.name());
    let journals = plan.journals.iter().filter(|journal| plan.tables_of(journal).any(is_chosen));
    let untaken = journals.map(|journal| db.count_untaken(journal)).sum::<Result<u64>>()?;
    let mut most = 0;
    for (&peer, edge) in &site.edges {
        let leads_there = |id| match edge.is_to_parent {
            true => !is_at_or_below(id, site),
            false => peer == id || edge.sites.contains(&id),
        };
        if toward.is_none_or(leads_there) {
            most = most.max(untaken + count_pending(db, plan, (peer, edge), is_chosen)?);
        }
    }
    Ok(most)
}
