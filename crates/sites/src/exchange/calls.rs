//! What a child asks of its parent, and how the parent answers. Any call may be repeated.

use std::collections::BTreeSet;

use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::export::{Journals, export_prepared};
use super::import::{Imported, import_into};
use super::news::Standpoint;
use super::trust::Trust;
use crate::engine::{ConflictFilter, Database, Purpose};
use crate::manage::prepare;
use crate::package::{Header, Package};
use crate::record::{Loser, PARKED};
use crate::reports::{self, SiteReport};
use crate::site::{Membership, Site, change, look};
use crate::{SiteId, parked};

#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    Introduce,
    Greet {
        header: Header,
        is_to_prepare: bool,
    },
    /// Applies the package that comes with it, if any, and tries again what is parked.
    Take,
    Give {
        journals: Journals,
        is_forced: bool,
    },
    Close {
        header: Header,
        journals: Journals,
        reports: Vec<SiteReport>,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub introduction: Option<Introduction>,
    /// `None` to a child that has left.
    pub header: Option<Header>,
    pub findings: Vec<Finding>,
    pub imported: Imported,
    pub parked: u64,
    pub parked_from_child: u64,
    pub standpoint: Standpoint,
}

/// What a database must know of a site to become its child.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Introduction {
    pub tree: u64,
    pub id: SiteId,
    pub instance: u64,
    pub central: SiteId,
    pub depth: usize,
    pub is_active: bool,
    pub taken_ids: BTreeSet<SiteId>,
}

/// A child's way to its parent.
pub(crate) trait Line {
    fn call(&mut self, call: Call, package: Option<&Package>) -> Result<(Answer, Option<Package>)>;
}

/// The parent's own database.
pub(crate) struct Direct<'a> {
    pub parent: &'a mut dyn Database,
    pub child: SiteId,
}

impl Line for Direct<'_> {
    fn call(&mut self, call: Call, package: Option<&Package>) -> Result<(Answer, Option<Package>)> {
        answer(self.parent, self.child, &Trust::Full, call, package)
    }
}

impl Site {
    pub(super) fn introduction(&self, to: SiteId) -> Introduction {
        let is_awaited = self.edges.get(&to).is_some_and(|edge| edge.is_unclaimed());
        Introduction {
            tree: self.identity.tree,
            id: self.id(),
            instance: self.identity.instance,
            central: self.identity.central,
            depth: self.identity.depth,
            is_active: self.identity.membership == Membership::Active,
            taken_ids: self.sites_apart_from(is_awaited.then_some(to)),
        }
    }
}

pub(super) fn answer(
    db: &mut dyn Database,
    child: SiteId,
    trust: &Trust,
    call: Call,
    package: Option<&Package>,
) -> Result<(Answer, Option<Package>)> {
    let (mut answer, mut given) = (Answer::default(), None);
    let mut closed = None;
    match call {
        Call::Introduce => {
            answer.introduction = Some(look(db, |_, site| Ok(site.introduction(child)))?);
            return Ok((answer, None));
        }
        Call::Greet { header, is_to_prepare } => {
            answer.findings = hear(db, &header, trust)?;
            if is_to_prepare {
                answer.findings.extend(prepare(db)?);
            }
        }
        Call::Take => {
            if let Some(package) = package {
                let is_prepared = !package.manifest.header.is_leaving;
                import_into(db, package, trust, is_prepared, &mut answer.imported)?;
            }
            answer.imported.count(&parked::retry(db)?);
        }
        Call::Give { journals, is_forced } => {
            if is_forced || look(db, |db, site| site.outlook(db, child, &journals))?.has_pending {
                given = Some(export_prepared(db, child, &journals)?);
            }
        }
        Call::Close { header, journals, reports } => {
            answer.findings = hear(db, &header, trust)?;
            closed = Some((journals, reports));
        }
    }
    look(db, |db, site| {
        answer.header = site.edges.contains_key(&child).then(|| site.header_for(child)).transpose()?;
        let Some((journals, _)) = &closed else { return Ok(()) };
        let edge = site.edges.get(&child);
        let cuts = journals
            .of(&site.plan)?
            .into_iter()
            .filter_map(|journal| Some(edge?.acknowledged_cut(&journal.name)));
        let plan_token = edge.map_or(0, |edge| edge.plan_token);
        answer.standpoint = Standpoint { cut: cuts.min().unwrap_or_default(), plan_token };
        (answer.parked, answer.parked_from_child) = count_parked(db, child)?;
        Ok(())
    })?;
    if let Some((_, reports)) = closed.filter(|_| answer.header.is_some()) {
        reports::store(db, child, &reports)?;
    }
    Ok((answer, given))
}

/// A child that is leaving, and has been retired, is let be: the answer tells it so.
pub(super) fn hear(db: &mut dyn Database, header: &Header, trust: &Trust) -> Result<Vec<Finding>> {
    trust.check_header(header)?;
    let has_left = |site: &Site| header.is_leaving && site.identity.retired.contains(&header.instance);
    if look(db, |db, site| Ok(has_left(&site) || site.knows(header, db.now().0)))? {
        return Ok(Vec::new());
    }
    change(db, Purpose::Manage, |db, site| site.hear(db, header, trust))
}

pub(super) fn count_parked(db: &mut dyn Database, child: SiteId) -> Result<(u64, u64)> {
    let (mut all, mut from_child) = (0, 0);
    db.scan_conflicts(ConflictFilter::Status(PARKED), &mut |record| {
        all += 1;
        from_child += u64::from(Loser::of(&record)?.source == Some(child));
        Ok(())
    })?;
    Ok((all, from_child))
}

pub(crate) fn unanswered() -> Error {
    Error::new(ErrorKind::Failed, "the parent's answer lacks what was asked for")
        .with_fix("run one version of Rowcast at both ends")
}
