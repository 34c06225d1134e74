//! Syncs an edge directly. The two databases are never in a transaction at the same time, so neither
//! waits for the other, and any number of syncs may run at once.

use rowcast_capture::Finding;
use rowcast_model::{Error, Result};
use serde::Serialize;

use super::export::{Journals, export_prepared};
use super::header::{has_left, require_same_tree};
use super::import::{Imported, import_into};
use crate::engine::{ConflictFilter, Database, Purpose};
use crate::manage::prepare;
use crate::record::{Loser, PARKED};
use crate::site::{Identity, Membership, change, look, not_neighbours, transact};
use crate::{SiteId, parked};

/// A round is repeated only for what the sync itself gave rise to, such as an eviction.
const MOST_ROUNDS: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SyncReport {
    pub parent: SiteId,
    pub child: SiteId,
    pub down: Imported,
    pub up: Imported,
    pub parked_at_parent: u64,
    pub parked_at_child: u64,
    /// Of those at the parent, how many came from this child.
    pub parked_from_child: u64,
    pub findings: Vec<Finding>,
}

impl SyncReport {
    fn count_parked(&mut self, parent: &mut dyn Database, child: &mut dyn Database) -> Result<()> {
        (self.parked_at_parent, self.parked_from_child) = transact(parent, Purpose::Look, |db| {
            let (mut all, mut from_child) = (0, 0);
            db.scan_conflicts(ConflictFilter::Status(PARKED), &mut |record| {
                all += 1;
                from_child += u64::from(Loser::of(&record)?.source == Some(self.child));
                Ok(())
            })?;
            Ok((all, from_child))
        })?;
        self.parked_at_child = transact(child, Purpose::Look, |db| db.count_conflicts(PARKED))?;
        Ok(())
    }
}

/// Carries all that was committed at either end when it began.
pub fn sync(a: &mut dyn Database, b: &mut dyn Database, journals: &Journals) -> Result<SyncReport> {
    let (first, second) = (look(a, |_, site| Ok(site.identity))?, look(b, |_, site| Ok(site.identity))?);
    require_same_tree(first.tree == second.tree, first.id, second.id)?;
    if first.parent == Some(second.id) {
        sync_edge(b, &second, a, &first, journals)
    } else if second.parent == Some(first.id) {
        sync_edge(a, &first, b, &second, journals)
    } else if first.id == second.id {
        Err(Error::failed(format!("both databases are site {}", first.id))
            .with_fix("give a site and its parent"))
    } else {
        Err(not_neighbours(first.id, second.id))
    }
}

fn sync_edge(
    parent: &mut dyn Database,
    above: &Identity,
    child: &mut dyn Database,
    below: &Identity,
    journals: &Journals,
) -> Result<SyncReport> {
    let (down, up, parked_at_parent, parked_at_child, parked_from_child, findings) = Default::default();
    let mut report = SyncReport {
        parent: above.id,
        child: below.id,
        down,
        up,
        parked_at_parent,
        parked_at_child,
        parked_from_child,
        findings,
    };
    match below.membership {
        Membership::Left => return Err(has_left(below.id)),
        Membership::Leaving if above.retired.contains(&below.instance) => {
            report.count_parked(parent, child)?;
            return finish_leaving(child).map(|()| report);
        }
        _ => {}
    }
    let mut ends = Ends { parent, child, report: &mut report };
    for _ in 0..MOST_ROUNDS {
        if !ends.round(journals, below.membership == Membership::Leaving)? {
            break;
        }
    }
    report.count_parked(parent, child)?;
    let mut findings = [&mut report.findings, &mut report.up.findings, &mut report.down.findings]
        .map(std::mem::take)
        .concat();
    let mut seen = std::collections::HashSet::new();
    findings.retain(|finding| seen.insert(finding.clone()));
    Ok(SyncReport { findings, ..report })
}

fn finish_leaving(child: &mut dyn Database) -> Result<()> {
    change(child, Purpose::Manage, |_, site| {
        site.identity.membership = Membership::Left;
        site.edges.clear();
        Ok(())
    })
}

struct Ends<'a> {
    parent: &'a mut dyn Database,
    child: &'a mut dyn Database,
    report: &'a mut SyncReport,
}

impl Ends<'_> {
    /// Returns whether another is called for.
    fn round(&mut self, journals: &Journals, is_leaving: bool) -> Result<bool> {
        let Self { parent, child, report } = self;
        let SyncReport { parent: above, child: below, down, up, findings, .. } = &mut **report;
        (down.calls_for_reply, up.calls_for_reply) = (false, false);
        // Before either journal is read, so that a restored site knows it before it makes new versions.
        // The third is for a restore that the child is first to notice.
        findings.extend(greet(*child, *parent, *above)?);
        findings.extend(greet(*parent, *child, *below)?);
        findings.extend(greet(*child, *parent, *above)?);
        findings.extend(prepare(*parent)?);

        let plan_of = |db: &mut dyn Database| look(db, |_, site| Ok((site.plan.version, site.plan.token)));
        if plan_of(*parent)? != plan_of(*child)? {
            carry(*parent, *child, *below, journals, true, down)?;
            if plan_of(*parent)?.0 < plan_of(*child)?.0 {
                return Err(Error::failed(format!("site {below} has a later list of tables than its parent, site {above}, which must have been restored"))
                    .with_fix(format!("sync site {above} with its own parent first")));
            }
            findings.extend(greet(*child, *parent, *above)?);
        }
        findings.extend(prepare(*child)?);
        // Up first, so that a conflict is met and kept nearer to central.
        if is_leaving {
            let has_left = carry(*child, *parent, *above, &Journals::All, true, up)?;
            up.count(&parked::retry(*parent)?);
            return if has_left { finish_leaving(*child).map(|()| false) } else { Ok(true) };
        }
        carry(*child, *parent, *above, journals, false, up)?;
        up.count(&parked::retry(*parent)?);
        carry(*parent, *child, *below, journals, false, down)?;
        down.count(&parked::retry(*child)?);
        findings.extend(greet(*parent, *child, *below)?);
        findings.extend(greet(*child, *parent, *above)?);
        Ok(down.calls_for_reply)
    }
}

fn greet(from: &mut dyn Database, to: &mut dyn Database, receiver: SiteId) -> Result<Vec<Finding>> {
    let header = look(from, |_, site| site.header_for(receiver))?;
    if look(to, |db, site| Ok(site.knows(&header, db.now().0)))? {
        return Ok(Vec::new());
    }
    change(to, Purpose::Manage, |db, site| site.hear(db, &header))
}

/// Returns whether a package was applied.
fn carry(
    from: &mut dyn Database,
    to: &mut dyn Database,
    receiver: SiteId,
    journals: &Journals,
    is_forced: bool,
    imported: &mut Imported,
) -> Result<bool> {
    let has_news = |db: &mut dyn Database, mut site: crate::site::Site| {
        let (plan, cut) = (site.plan.clone(), site.identity.cut);
        let edge = site.edge(receiver)?;
        for journal in journals.of(&plan)? {
            if edge.acknowledged_cuts.get(&journal.name) != Some(&cut) || db.count_untaken(journal)? > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    };
    if !is_forced && !look(from, has_news)? {
        return Ok(false);
    }
    // A round prepares both ends, except that a new plan comes before the child is.
    import_into(to, &export_prepared(from, receiver, journals)?, !is_forced, imported)
}
