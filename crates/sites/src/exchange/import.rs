//! Takes in a package: its header, then its plan, then its rows. Each step can be repeated.

use rowcast_capture::Finding;
use rowcast_model::Result;
use serde::{Deserialize, Serialize};

use super::header::has_left;
use super::trust::Trust;
use crate::apply::{Applied, Frame, Offenders, apply};
use crate::engine::{Database, Purpose};
use crate::grant::{Grant, Rights};
use crate::manage::{adopt, prepare};
use crate::package::{Header, Package};
use crate::parked;
use crate::site::{Membership, Site, change, look};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    pub(super) fn add(&mut self, more: Self) {
        self.received += more.received;
        self.applied += more.applied;
        self.conflicts += more.conflicts;
        self.parked += more.parked;
        self.findings.extend(more.findings);
    }

    pub(super) fn count(&mut self, applied: &Applied) {
        self.applied += applied.applied;
        self.conflicts += applied.conflicts;
        self.calls_for_reply |= applied.calls_for_reply;
    }
}

/// A package that is old or repeated does nothing, and is no error.
pub fn import(db: &mut dyn Database, package: &Package) -> Result<Imported> {
    super::deliver(db, package, &Trust::Full).map(|delivery| delivery.imported)
}

/// Returns whether the package's rows were applied.
pub(super) fn import_into(
    db: &mut dyn Database,
    package: &Package,
    trust: &Trust,
    is_prepared: bool,
    imported: &mut Imported,
) -> Result<bool> {
    let (manifest, header) = (&package.manifest, &package.manifest.header);
    trust.check_package(manifest)?;
    let is_awaited = change(db, Purpose::Manage, |db, site| {
        if site.identity.membership == Membership::Left {
            return Err(has_left(site.id()));
        }
        let findings = site.hear(db, header, trust)?;
        Ok((site.awaits(header), findings))
    })
    .map(|(is_awaited, findings)| {
        imported.findings.extend(findings);
        is_awaited
    })?;
    if !is_awaited {
        return Ok(false);
    }
    if let Some((plan, scripts)) = manifest.plan.as_ref().filter(|_| !header.is_from_child) {
        imported.findings.extend(adopt(db, plan, scripts)?);
    }
    if !is_prepared || manifest.plan.is_some() {
        imported.findings.extend(prepare(db)?);
    }
    let plan = look(db, |_, site| Ok(site.plan))?;
    if plan.token != header.plan_token {
        // Packages are cumulative, so these rows come again once both ends have one plan.
        imported.calls_for_reply = true;
        return Ok(false);
    }
    let tables = manifest.tables.keys().copied().collect();
    let Some(applied) = apply(db, &plan, &tables, &package.rows, &mut Receiving(package, trust))? else {
        return Ok(false);
    };
    imported.received += package.rows();
    imported.parked += applied.parked;
    imported.count(&applied);
    if applied.refused > 0 {
        let Header { from, to, .. } = header;
        let message = format!(
            "site {to} has refused changes of site {from} that its token does not allow ({})",
            applied.refused
        );
        imported.findings.push(
            Finding::warning(message).with_fix(format!("they are kept at site {to}, as open conflicts")),
        );
    }
    Ok(true)
}

struct Receiving<'a>(&'a Package, &'a Trust);

impl Frame for Receiving<'_> {
    fn open(&mut self, db: &mut dyn Database, site: &mut Site, offenders: &mut Offenders) -> Result<bool> {
        // Again under the lock, as another sync may have brought a later one.
        let is_awaited = site.awaits(&self.0.manifest.header);
        if is_awaited && !self.0.rows.is_empty() {
            parked::add_collisions(db, &site.plan, offenders)?;
        }
        Ok(is_awaited)
    }

    fn rights(&self) -> Option<Rights> {
        self.1.rights().cloned()
    }

    fn close(&mut self, db: &mut dyn Database, site: &mut Site, _: &Applied) -> Result<()> {
        let header: &Header = &self.0.manifest.header;
        site.edge(header.from)?.applied = header.latest();
        if !header.is_from_child && site.identity.membership == Membership::Joining {
            site.identity.membership = Membership::Active;
        }
        if !header.is_from_child || !self.0.manifest.has_every_journal {
            return Ok(());
        }
        if header.generation.number > 0 && matches!(self.1, Trust::Token { may_give_back: true, .. }) {
            Grant::amend(db, header.from, |grant| grant.trusted_until_micros = 0)?;
        }
        if header.is_leaving { site.retire(db, header.from) } else { Ok(()) }
    }
}
