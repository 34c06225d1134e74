//! How a database becomes a site, and stops being one.

use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Result};

use crate::edge::Edge;
use crate::engine::{Database, Purpose};
use crate::site::{Membership, Site, change, look, transact};
use crate::{Journal, Journals, Plan, SiteId, SyncReport, Table, sync};

const START_OVER: &str = "to start over, run `rowcast uninstall` on it first";

fn first_plan() -> Plan {
    Plan { journals: vec![Journal::named(Journal::MAIN)], ..Plan::default() }
}

fn already_a_site(db: &dyn Database, site: &Site) -> Error {
    let place =
        site.identity.parent.map_or("the central site".into(), |parent| format!("a child of site {parent}"));
    Error::new(ErrorKind::Exists, format!("{} is site {} already, and {place}", db.location(), site.id()))
        .with_fix(format!("a site has one id and one parent; {START_OVER}"))
}

fn install(db: &mut dyn Database, site: &mut Site) -> Result<()> {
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

/// Adds a site below `parent`, and syncs the two. Run again, it goes on where it stopped.
pub fn join(
    db: &mut dyn Database,
    id: SiteId,
    parent: &mut dyn Database,
    parent_hint: Option<String>,
) -> Result<SyncReport> {
    let (above, known) = look(parent, |_, site| Ok((site.identity.clone(), site.sites_apart_from(None))))?;
    if above.membership != Membership::Active {
        return Err(Error::new(
            ErrorKind::WrongState,
            format!("site {} is still joining, or is leaving, so it can have no child", above.id),
        )
        .with_fix("finish its own `rowcast site join` first, or choose another parent"));
    }
    transact(db, Purpose::Manage, |db| {
        match Site::load_if_any(db)? {
        Some(site) if (site.identity.tree, site.id(), site.identity.parent) == (above.tree, id, Some(above.id)) => Ok(()),
        Some(site) if site.identity.tree != above.tree => {
            Err(Error::new(ErrorKind::Exists, format!("{} is site {} of another tree", db.location(), site.id())).with_fix(START_OVER))
        }
        Some(site) if site.sites_apart_from(site.identity.parent).contains(&above.id) => {
            Err(Error::failed(format!("site {} is at or below site {}, so joining it would make a cycle", above.id, site.id()))
                .with_fix("sites form a tree: join a database that is not a site yet"))
        }
        Some(site) => Err(already_a_site(db, &site)),
        None if known.contains(&id) => Err(Error::new(ErrorKind::Exists, format!("the tree has a site {id} already"))
            .with_fix(format!("choose another id; or, if that site is gone for good, run `rowcast site leave ITS_PARENT --id {id}` first"))),
        None => {
            let mut site = Site::new(db, id, above.tree, first_plan());
            let identity = &mut site.identity;
            (identity.parent, identity.depth, identity.membership) = (Some(above.id), above.depth + 1, Membership::Joining);
            identity.central = above.central;
            identity.parent_hint.clone_from(&parent_hint);
            site.edges.insert(above.id, Edge { is_to_parent: true, instance: above.instance, ..Edge::default() });
            install(db, &mut site)
        }
    }
    })?;
    let mut report = sync(parent, db, &Journals::All)?;
    if above.parent.is_some() && look(db, |_, site| Ok(site.plan.tables.iter().any(Table::is_routed)))? {
        report.findings.push(
            Finding::warning(format!(
                "rows that are routed to site {id} from above site {} are not here yet",
                above.id
            ))
            .with_fix("sync each edge on the way up to central, and then back down"),
        );
    }
    Ok(report)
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
    change(db, Purpose::Manage, |_, site| {
        if site.edges.get(&child).is_none_or(|edge| edge.is_to_parent) {
            return Err(Error::new(ErrorKind::NotFound, format!("site {} has no child {child}", site.id()))
                .with_fix("run it on that site's own parent; `rowcast site status` lists the children"));
        }
        site.retire(child);
        Ok(())
    })
}

impl Site {
    pub(crate) fn retire(&mut self, child: SiteId) {
        self.identity.retired.extend(self.edges.remove(&child).map(|edge| edge.instance));
        self.identity.sites_version += 1;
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
