//! Syncs an edge, from the child's end. The two databases are never in a transaction at the same time, so
//! neither waits for the other, and any number of syncs may run at once.

use rowcast_capture::Finding;
use rowcast_model::{Error, Result};
use serde::Serialize;

use super::calls::{Answer, Call, Direct, Line, hear};
use super::export::{Journals, export_prepared};
use super::header::{has_left, require_same_tree};
use super::import::{Imported, import_into};
use super::news::Standpoint;
use super::trust::Trust;
use crate::engine::{Database, Purpose};
use crate::manage::prepare;
use crate::package::Header;
use crate::record::PARKED;
use crate::site::{Identity, Membership, change, look, not_neighbours, transact};
use crate::{SiteId, parked, reports};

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
    #[serde(skip)]
    pub standpoint: Standpoint,
}

impl SyncReport {
    pub(crate) fn new(parent: SiteId, child: SiteId) -> Self {
        let (down, up, parked_at_parent, parked_at_child, parked_from_child, findings, standpoint) =
            Default::default();
        Self {
            parent,
            child,
            down,
            up,
            parked_at_parent,
            parked_at_child,
            parked_from_child,
            findings,
            standpoint,
        }
    }
}

/// Carries all that was committed at either end when it began.
pub fn sync(a: &mut dyn Database, b: &mut dyn Database, journals: &Journals) -> Result<SyncReport> {
    let (first, second) = (look(a, |_, site| Ok(site.identity))?, look(b, |_, site| Ok(site.identity))?);
    require_same_tree(first.tree == second.tree, first.id, second.id)?;
    if first.parent == Some(second.id) {
        sync_by(&mut Direct { parent: b, child: first.id }, second.id, a, &first, journals)
    } else if second.parent == Some(first.id) {
        sync_by(&mut Direct { parent: a, child: second.id }, first.id, b, &second, journals)
    } else if first.id == second.id {
        Err(Error::failed(format!("both databases are site {}", first.id))
            .with_fix("give a site and its parent"))
    } else {
        Err(not_neighbours(first.id, second.id))
    }
}

pub(crate) fn sync_by(
    line: &mut dyn Line,
    parent: SiteId,
    child: &mut dyn Database,
    identity: &Identity,
    journals: &Journals,
) -> Result<SyncReport> {
    if identity.membership == Membership::Left {
        return Err(has_left(identity.id));
    }
    let is_leaving = identity.membership == Membership::Leaving;
    let mut ends = Ends { line, child, journals, is_leaving, report: SyncReport::new(parent, identity.id) };
    for _ in 0..MOST_ROUNDS {
        ends.report.down.calls_for_reply = false;
        ends.round()?;
        let has_left = ends.close()?;
        if has_left || !(is_leaving || ends.report.down.calls_for_reply) {
            break;
        }
    }
    let Ends { mut report, child, .. } = ends;
    report.parked_at_child = transact(child, Purpose::Look, |db| db.count_conflicts(PARKED))?;
    let mut findings = [&mut report.findings, &mut report.up.findings, &mut report.down.findings]
        .map(std::mem::take)
        .concat();
    let mut seen = std::collections::HashSet::new();
    findings.retain(|finding| seen.insert(finding.clone()));
    Ok(SyncReport { findings, ..report })
}

struct Ends<'a> {
    line: &'a mut dyn Line,
    child: &'a mut dyn Database,
    journals: &'a Journals,
    is_leaving: bool,
    report: SyncReport,
}

impl Ends<'_> {
    fn round(&mut self) -> Result<()> {
        // Before either journal is read, so that a restored site knows it before it makes new versions.
        // The second is for a restore that the child is first to notice.
        let Some(header) = self.greet(false)? else { return Ok(()) };
        self.hear(&header)?;
        let Some(header) = self.greet(true)? else { return Ok(()) };
        let plan_of = |db: &mut dyn Database| look(db, |_, site| Ok((site.plan.version, site.plan.token)));
        if (header.plan_version, header.plan_token) != plan_of(self.child)? {
            let header = self.fetch(true)?.unwrap_or(header);
            if header.plan_version < plan_of(self.child)?.0 {
                let SyncReport { parent: above, child: below, .. } = self.report;
                return Err(Error::failed(format!("site {below} has a later list of tables than its parent, site {above}, which must have been restored"))
                    .with_fix(format!("sync site {above} with its own parent first")));
            }
            self.greet(false)?;
        }
        self.report.findings.extend(prepare(self.child)?);
        // Up first, so that a conflict is met and kept nearer to central.
        self.send()?;
        if self.is_leaving {
            return Ok(());
        }
        let header = self.fetch(false)?;
        self.report.down.count(&parked::retry(self.child)?);
        header.map_or(Ok(()), |header| self.hear(&header))
    }

    /// Acknowledges, and returns whether the child has now left the tree.
    fn close(&mut self) -> Result<bool> {
        let (reports, journals) = (reports::for_parent(self.child)?, self.journals.clone());
        let call = Call::Close { header: self.header()?, journals, reports };
        let answer = self.ask(call)?;
        self.report.standpoint = answer.standpoint;
        (self.report.parked_at_parent, self.report.parked_from_child) =
            (answer.parked, answer.parked_from_child);
        let has_left = self.is_leaving && answer.header.is_none();
        if has_left {
            change(self.child, Purpose::Manage, |_, site| {
                site.identity.membership = Membership::Left;
                site.edges.clear();
                Ok(())
            })?;
        }
        Ok(has_left)
    }

    fn header(&mut self) -> Result<Header> {
        look(self.child, |_, site| site.header_for(self.report.parent))
    }

    fn ask(&mut self, call: Call) -> Result<Answer> {
        let (mut answer, _) = self.line.call(call, None)?;
        self.report.findings.append(&mut answer.findings);
        Ok(answer)
    }

    fn greet(&mut self, is_to_prepare: bool) -> Result<Option<Header>> {
        let header = self.header()?;
        Ok(self.ask(Call::Greet { header, is_to_prepare })?.header)
    }

    fn hear(&mut self, header: &Header) -> Result<()> {
        hear(self.child, header, &Trust::Full).map(|findings| self.report.findings.extend(findings))
    }

    fn send(&mut self) -> Result<()> {
        let (parent, journals) =
            (self.report.parent, if self.is_leaving { &Journals::All } else { self.journals });
        let is_due =
            self.is_leaving || look(self.child, |db, site| site.outlook(db, parent, journals))?.has_pending;
        let package = is_due.then(|| export_prepared(self.child, parent, journals)).transpose()?;
        self.report.up.add(self.line.call(Call::Take, package.as_ref())?.0.imported);
        Ok(())
    }

    /// Gives the parent's header.
    fn fetch(&mut self, is_for_plan: bool) -> Result<Option<Header>> {
        let (answer, package) =
            self.line.call(Call::Give { journals: self.journals.clone(), is_forced: is_for_plan }, None)?;
        if let Some(package) = package {
            // A round prepares both ends, except that a new plan comes before the child is.
            import_into(self.child, &package, &Trust::Full, !is_for_plan, &mut self.report.down)?;
        }
        Ok(answer.header)
    }
}
