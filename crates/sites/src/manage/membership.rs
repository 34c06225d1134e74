//! How a database becomes a site, and stops being one.

use rowcast_model::{Error, ErrorKind, Result};

use crate::engine::{Database, Purpose};
use crate::grant::Grant;
use crate::site::{Membership, Site, change, transact};
use crate::{Journal, Plan, SiteId, reports};

pub(super) const START_OVER: &str = "to start over, run `rowcast uninstall` on it first";

pub(super) fn first_plan() -> Plan {
    Plan { journals: vec![Journal::named(Journal::MAIN)], ..Plan::default() }
}

pub(super) fn already_a_site(db: &dyn Database, site: &Site) -> Error {
    let place =
        site.identity.parent.map_or("the central site".into(), |parent| format!("a child of site {parent}"));
    Error::new(ErrorKind::Exists, format!("{} is site {} already, and {place}", db.location(), site.id()))
        .with_fix(format!("a site has one id and one parent; {START_OVER}"))
}

pub(super) fn install(db: &mut dyn Database, site: &mut Site) -> Result<()> {
    db.install()?;
    db.cover(&site.plan, site.id())?;
    site.save(db)
}

/// Makes the database the central site of a new tree.
pub fn init(db: &mut dyn Database, id: SiteId) -> Result<()> {
    transact(db, Purpose::Manage, |db| match Site::load_if_any(db)? {
        Some(site) if site.id() == id && site.is_central() => Ok(()),
        Some(site) => Err(already_a_site(db, &site)),
        None => {
            let tree = db.random();
            let mut site = Site::new(db, id, tree, Plan::default());
            site.publish(db, first_plan());
            install(db, &mut site)
        }
    })
}

/// Stops journalling. The next sync with the parent sends what is pending, and retires the site there.
pub fn leave(db: &mut dyn Database) -> Result<()> {
    change(db, Purpose::Manage, |db, site| {
        if let Some((child, _)) = site.edges.iter().find(|(_, edge)| !edge.is_to_parent) {
            return Err(Error::new(
                ErrorKind::WrongState,
                format!("site {} cannot leave while site {child} is its child", site.id()),
            )
            .with_fix("have its children leave first, or retire one that is gone with --id"));
        }
        if site.is_central() {
            return Err(Error::new(ErrorKind::WrongState, "the central site has no tree to leave")
                .with_fix("run `rowcast uninstall` on it"));
        }
        if site.identity.membership != Membership::Left {
            site.identity.membership = Membership::Leaving;
        }
        db.cover(&site.covered_plan(), site.id()).map(drop)
    })
}

/// Gives up a child that is gone for good, with all below it and whatever they had not sent.
pub fn retire(db: &mut dyn Database, child: SiteId) -> Result<()> {
    change(db, Purpose::Manage, |db, site| {
        if site.edges.get(&child).is_none_or(|edge| edge.is_to_parent) {
            return Err(Error::new(ErrorKind::NotFound, format!("site {} has no child {child}", site.id()))
                .with_fix("run it on that site's own parent; `rowcast site status` lists the children"));
        }
        site.retire(db, child)
    })
}

impl Site {
    pub(crate) fn retire(&mut self, db: &mut dyn Database, child: SiteId) -> Result<()> {
        self.identity.retired.extend(self.edges.remove(&child).map(|edge| edge.instance));
        self.identity.sites_version += 1;
        reports::forget(db, child)?;
        Grant::amend(db, child, |grant| grant.has_left = true)
    }
}

/// Says what it removed: nothing, from a database that is not a site.
pub fn uninstall(db: &mut dyn Database) -> Result<Vec<String>> {
    if transact(db, Purpose::Look, |db| db.notes(""))?.is_empty() {
        return Ok(Vec::new());
    }
    transact(db, Purpose::Manage, |db| {
        let plan = Site::load_if_any(db)?.map(|site| site.plan).unwrap_or_default();
        db.uninstall(&plan)
    })
}
