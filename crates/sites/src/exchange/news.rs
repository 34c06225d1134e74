//! Cheap looks at whether a sync would have anything to do.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use rowcast_model::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::Journals;
use crate::absorb::absorb;
use crate::edge::Edge;
use crate::engine::{Database, Purpose, VersionFilter};
use crate::held::Held;
use crate::site::{Membership, Site, change, look};
use crate::{Cut, SiteId};

/// A look at more versions than this gives up.
const MOST_VERSIONS: u64 = 20_000;

/// How far a site has got. A child that has synced has all that was due to it up to there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standpoint {
    pub cut: Cut,
    pub plan_token: u64,
}

/// One edge, as one of its ends sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outlook {
    /// There are changes that the neighbour has not acknowledged,
    pub has_pending: bool,
    /// or that are in no package yet.
    pub has_unsent: bool,
    pub unanswered_packages: usize,
    /// Changes whenever the neighbour should be told something other than rows.
    pub terms: u64,
    pub has_children: bool,
    pub has_left: bool,
    /// This end's id, and its tree.
    pub own: (SiteId, u64),
}

/// `None` is the parent.
pub fn outlook(db: &mut dyn Database, neighbour: Option<SiteId>, journals: &Journals) -> Result<Outlook> {
    look(db, |db, site| site.outlook(db, neighbour.or(site.identity.parent).unwrap_or(site.id()), journals))
}

impl Site {
    pub(super) fn outlook(
        &self,
        db: &mut dyn Database,
        peer: SiteId,
        journals: &Journals,
    ) -> Result<Outlook> {
        let (unknown, cut) = (Edge::default(), Some(&self.identity.cut));
        let edge = self.edges.get(&peer).unwrap_or(&unknown);
        let sent = edge.outstanding.last().map_or(&edge.acknowledged_cuts, |(_, cuts)| cuts);
        let (mut has_pending, mut has_unsent) = (false, false);
        for journal in journals.of(&self.plan)? {
            let has_untaken = db.count_untaken(journal)? > 0;
            has_pending |= has_untaken || edge.acknowledged_cuts.get(&journal.name) != cut;
            has_unsent |= has_untaken || sent.get(&journal.name) != cut;
        }
        let mut terms = DefaultHasher::new();
        (self.plan.token, edge.plan_token, edge.generation.token, self.identity.sites_version)
            .hash(&mut terms);
        (self.identity.membership as u8).hash(&mut terms);
        Ok(Outlook {
            has_pending,
            has_unsent,
            unanswered_packages: edge.outstanding.len(),
            terms: terms.finish(),
            has_left: self.identity.membership == Membership::Left,
            own: (self.id(), self.identity.tree),
            has_children: self.edges.values().any(|edge| !edge.is_to_parent),
        })
    }

    /// Tells each version after a cut to `visit`, once for each neighbour that it is due at. An error of the
    /// kind `Limit` says that there were too many.
    fn scan_due(
        &self,
        db: &mut dyn Database,
        after: impl Fn(&Edge, &str) -> Cut,
        visit: &mut dyn FnMut(SiteId, Cut),
    ) -> Result<()> {
        let mut seen = 0;
        for journal in &self.plan.journals {
            let edges = self.edges.iter().map(|(&peer, edge)| (peer, edge, after(edge, &journal.name)));
            let edges: Vec<_> = edges.filter(|(.., after)| *after < self.identity.cut).collect();
            let tables: BTreeMap<_, _> =
                self.plan.tables_of(journal).map(|table| (table.id, table)).collect();
            let Some(after) = edges.iter().map(|(.., after)| *after).min().filter(|_| !tables.is_empty())
            else {
                continue;
            };
            let except_source = if let [(only, ..)] = edges[..] { Some(only) } else { None };
            let filter =
                VersionFilter { tables: &Vec::from_iter(tables.keys().copied()), after, except_source };
            db.scan_versions(&filter, &mut |table, _, stored| {
                seen += 1;
                if seen > MOST_VERSIONS {
                    return Err(Error::new(ErrorKind::Limit, "too many rows are pending to count them"));
                }
                let held = Held::parse(&stored)?;
                for &(peer, edge, after) in &edges {
                    let is_carried = tables.get(&table).is_some_and(|table| edge.carries(table));
                    if is_carried
                        && held.cut > after
                        && held.source != Some(peer)
                        && edge.is_due(&held, after)
                    {
                        visit(peer, held.cut);
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    pub(crate) fn count_untaken(&self, db: &mut dyn Database) -> Result<u64> {
        self.plan.journals.iter().map(|journal| db.count_untaken(journal)).sum()
    }
}

/// Says whether the scan was whole.
fn unless_too_many(scanned: Result<()>) -> Result<bool> {
    match scanned {
        Err(error) if error.kind == ErrorKind::Limit => Ok(false),
        scanned => scanned.map(|()| true),
    }
}

/// What each neighbour has yet to acknowledge; or at least that much, in a large backlog.
pub(crate) fn count_due(db: &mut dyn Database) -> Result<BTreeMap<SiteId, u64>> {
    let mut counts = BTreeMap::new();
    unless_too_many(look(db, |db, site| {
        let untaken = site.count_untaken(db)?;
        counts = site.edges.keys().map(|&peer| (peer, untaken)).collect();
        site.scan_due(db, Edge::acknowledged_cut, &mut |peer, _| *counts.entry(peer).or_default() += 1)
    }))?;
    Ok(counts)
}

/// Follows a parent, to tell which of its children have something waiting.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct News {
    now: Standpoint,
    /// Nothing is known of the cuts up to here.
    since: Cut,
    last_due: BTreeMap<SiteId, Cut>,
}

impl News {
    /// Looks again. With no news so far, it starts from now.
    pub fn after(before: Option<&Self>, db: &mut dyn Database) -> Result<Self> {
        let standpoint = |site: &Site| Standpoint { cut: site.identity.cut, plan_token: site.plan.token };
        let (mut now, untaken) = look(db, |db, site| Ok((standpoint(&site), site.count_untaken(db)?)))?;
        if untaken > 0 {
            now = change(db, Purpose::Send, |db, site| absorb(db, site).map(|()| standpoint(site)))?;
        }
        let afresh = Self { now, since: now.cut, last_due: BTreeMap::new() };
        let Some(before) = before.filter(|before| before.now.cut <= now.cut) else { return Ok(afresh) };
        let mut news = Self { now, ..before.clone() };
        let mut note = |child, cut: Cut| {
            let last = news.last_due.entry(child).or_default();
            *last = cut.max(*last);
        };
        let is_whole = before.now.cut == now.cut
            || unless_too_many(look(db, |db, site| site.scan_due(db, |_, _| before.now.cut, &mut note)))?;
        Ok(if is_whole { news } else { afresh })
    }

    pub fn is_for(&self, child: SiteId, has: Standpoint) -> bool {
        let last_due = self.last_due.get(&child).map_or(self.since, |due| self.since.max(*due));
        has.plan_token != self.now.plan_token || has.cut < last_due
    }
}

/// Those children are connected, though they have had nothing to sync.
pub fn note_contact(db: &mut dyn Database, children: &[SiteId]) -> Result<()> {
    change(db, Purpose::Manage, |db, site| {
        let edges = site.edges.iter_mut().filter(|(child, _)| children.contains(child));
        edges.for_each(|(_, edge)| edge.contact_micros = Some(db.now().0));
        Ok(())
    })
}
