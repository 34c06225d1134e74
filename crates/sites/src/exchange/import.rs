//! Takes in a package: its header, then its plan, then its rows. Each step can be repeated.

use rowcast_capture::Finding;
use rowcast_model::Result;
use serde::Serialize;

use super::header::has_left;
use crate::apply::{Applied, Frame, Offenders, apply};
use crate::engine::{Database, Purpose};
use crate::manage::{adopt, prepare};
use crate::package::{Header, Package};
use crate::parked;
use crate::site::{Membership, Site, change, look};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Imported {
    /// Rows in packages that were new.
    pub received: u64,
    /// Rows that were inserted, updated or deleted.
    pub applied: u64,
    pub conflicts: u64,
    /// Of those received, how many were parked.
    pub parked: u64,
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub(super) calls_for_reply: bool,
}

impl Imported {
    pub(super) fn count(&mut self, applied: &Applied) {
        self.applied += applied.applied;
        self.conflicts += applied.conflicts;
        self.calls_for_reply |= applied.calls_for_reply;
    }
}

/// A package that is old or repeated does nothing, and is no error.
pub fn import(db: &mut dyn Database, package: &Package) -> Result<Imported> {
    let mut imported = Imported::default();
    if import_into(db, package, false, &mut imported)? {
        imported.count(&parked::retry(db)?);
    }
    Ok(imported)
}

/// Returns whether the package's rows were applied.
pub(super) fn import_into(
    db: &mut dyn Database,
    package: &Package,
    is_prepared: bool,
    imported: &mut Imported,
) -> Result<bool> {
    let header = &package.header;
    let is_awaited = change(db, Purpose::Manage, |db, site| {
        if site.identity.membership == Membership::Left {
            return Err(has_left(site.id()));
        }
        let findings = site.hear(db, header)?;
        Ok((site.awaits(header), findings))
    })
    .map(|(is_awaited, findings)| {
        imported.findings.extend(findings);
        is_awaited
    })?;
    if !is_awaited {
        return Ok(false);
    }
    if let Some((plan, scripts)) = package.plan.as_ref().filter(|_| !header.is_from_child) {
        imported.findings.extend(adopt(db, plan, scripts)?);
    }
    if !is_prepared || package.plan.is_some() {
        imported.findings.extend(prepare(db)?);
    }
    let plan = look(db, |_, site| Ok(site.plan))?;
    if plan.token != header.plan_token {
        // Packages are cumulative, so these rows come again once both ends have one plan.
        imported.calls_for_reply = true;
        return Ok(false);
    }
    let Some(applied) = apply(db, &plan, &package.tables, &package.rows, &mut Receiving(package))? else {
        return Ok(false);
    };
    imported.received += package.rows();
    imported.parked += applied.parked;
    imported.count(&applied);
    Ok(true)
}

struct Receiving<'a>(&'a Package);

impl Frame for Receiving<'_> {
    fn open(&mut self, db: &mut dyn Database, site: &mut Site, offenders: &mut Offenders) -> Result<bool> {
        // Again under the lock, as another sync may have brought a later one.
        let is_awaited = site.awaits(&self.0.header);
        if is_awaited && !self.0.rows.is_empty() {
            parked::add_collisions(db, &site.plan, offenders)?;
        }
        Ok(is_awaited)
    }

    fn close(&mut self, _: &mut dyn Database, site: &mut Site, _: &Applied) -> Result<()> {
        let header: &Header = &self.0.header;
        site.edge(header.from)?.applied = header.latest();
        if !header.is_from_child && site.identity.membership == Membership::Joining {
            site.identity.membership = Membership::Active;
        }
        if header.is_from_child && header.is_leaving && self.0.has_every_journal {
            site.retire(header.from);
        }
        Ok(())
    }
}
