use rowcast_capture::Finding;
use rowcast_model::Result;
use serde::Serialize;

use crate::engine::{Database, Purpose};
use crate::exchange::count_pending;
use crate::manage::misfits;
use crate::record::{OPEN, PARKED, RESOLVED, SETTLED};
use crate::site::{Membership, Site, look, transact};
use crate::{SiteId, SiteReport, reports};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Status {
    pub id: SiteId,
    pub parent: Option<SiteId>,
    pub parent_hint: Option<String>,
    pub state: Membership,
    /// The most that any one edge has.
    pub pending: u64,
    pub parked: u64,
    /// All that are kept and not parked.
    pub conflicts: u64,
    pub open_conflicts: u64,
    pub tables: u64,
    /// How many upgrades it has run.
    pub schema_version: u64,
    pub edges: Vec<EdgeStatus>,
    /// Every site below it, however deep, as last heard of.
    pub sites: Vec<SiteReport>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct EdgeStatus {
    pub site: SiteId,
    pub is_parent: bool,
    /// Rows that it has yet to acknowledge, and journal rows that no sync has looked at yet.
    pub pending: u64,
    /// To the minute.
    pub last_contact_micros: Option<i64>,
}

pub fn is_site(db: &mut dyn Database) -> Result<bool> {
    transact(db, Purpose::Look, |db| Ok(Site::load_if_any(db)?.is_some()))
}

pub fn status(db: &mut dyn Database) -> Result<Status> {
    look(db, |db, site| {
        let untaken = site.count_untaken(db)?;
        let mut edges = Vec::new();
        for (&peer, edge) in &site.edges {
            let pending = untaken + count_pending(db, &site.plan, (peer, edge), |_| true)?;
            edges.push(EdgeStatus {
                site: peer,
                is_parent: edge.is_to_parent,
                pending,
                last_contact_micros: edge.contact_micros,
            });
        }
        let open_conflicts = db.count_conflicts(OPEN)?;
        Ok(Status {
            id: site.id(),
            parent: site.identity.parent,
            parent_hint: site.identity.parent_hint.clone(),
            state: site.identity.membership,
            pending: edges.iter().map(|edge| edge.pending).max().unwrap_or(0),
            parked: db.count_conflicts(PARKED)?,
            conflicts: open_conflicts + db.count_conflicts(SETTLED)? + db.count_conflicts(RESOLVED)?,
            open_conflicts,
            tables: site.plan.tables.len() as u64,
            schema_version: site.plan.upgrades,
            sites: reports::below(db, &site, &edges.iter().map(|edge| (edge.site, edge.pending)).collect())?,
            edges,
        })
    })
}

/// Changes nothing. There are no findings for a database that is not a site.
pub fn check(db: &mut dyn Database) -> Result<Vec<Finding>> {
    transact(db, Purpose::Look, |db| {
        let Some(site) = Site::load_if_any(db)? else { return Ok(Vec::new()) };
        let mut findings = vec![Finding::ok(format!(
            "it is site {}, and replicated tables: {}",
            site.id(),
            site.plan.tables.len()
        ))];
        let problems = misfits(db, &site)?;
        if !problems.is_empty() {
            findings.extend(problems.into_iter().map(Finding::from));
            return Ok(findings);
        }
        if !db.is_covered(&site.covered_plan(), site.id())? {
            findings.push(
                Finding::warning("some of Rowcast's triggers are missing or out of date")
                    .with_fix("run `rowcast sync`, which renews them"),
            );
        }
        findings.extend(db.check(&site.plan.tables.iter().collect::<Vec<_>>())?);
        Ok(findings)
    })
}
