//! Adds a site below a parent: by the parent's database, by a token, or from a file.

use std::io::{Read, Seek};

use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Result};

use super::membership::{START_OVER, already_a_site, first_plan, install};
use crate::edge::Edge;
use crate::engine::{Database, Purpose};
use crate::exchange::{Call, Direct, Introduction, Line, Trust, deliver, open_file, sync_by, unanswered};
use crate::grant::share_key;
use crate::site::{Membership, Site, look, transact};
use crate::{Journals, Remote, Sealed, SiteId, SyncReport, Table, Token, own_token};

/// Also syncs the two. Run again, it goes on where it stopped.
pub fn join(
    db: &mut dyn Database,
    id: SiteId,
    parent: &mut dyn Database,
    parent_hint: Option<String>,
) -> Result<SyncReport> {
    let report = join_by(&mut Direct { parent, child: id }, db, id, parent_hint, None)?;
    share_key(parent, db, id).map(|()| report)
}

pub fn join_remote(
    db: &mut dyn Database,
    remote: &mut Remote<'_>,
    parent_hint: String,
) -> Result<SyncReport> {
    let token = remote.token;
    join_by(remote, db, token.edge.child, Some(parent_hint), Some(token))
}

/// From the package that the parent has exported for it.
pub fn join_from_file(
    db: &mut dyn Database,
    mut file: Sealed<impl Read + Seek>,
    token: &Token,
) -> Result<SyncReport> {
    let id = token.edge.child;
    let package = open_file(&mut file, token, id)?;
    let above = package.manifest.introduction.as_ref().ok_or_else(|| {
        Error::new(ErrorKind::WrongState, format!("the package is no first load, as site {id} has joined already"))
            .with_fix(format!("use `rowcast package import`; or, if that database is gone for good, run `rowcast site leave PARENT --id {id}` and make a new token"))
    })?;
    enrol(db, id, above, None, Some(token))?;
    let mut delivery = deliver(db, &package, &Trust::Full)?;
    let findings = [std::mem::take(&mut delivery.imported.findings), routing_warning(db, above)?].concat();
    let (down, parked_at_child) = (delivery.imported, delivery.parked_here);
    Ok(SyncReport { down, parked_at_child, findings, ..SyncReport::new(above.id, id) })
}

fn join_by(
    line: &mut dyn Line,
    db: &mut dyn Database,
    id: SiteId,
    parent_hint: Option<String>,
    token: Option<&Token>,
) -> Result<SyncReport> {
    let above = line.call(Call::Introduce, None)?.0.introduction.ok_or_else(unanswered)?;
    enrol(db, id, &above, parent_hint, token)?;
    let identity = look(db, |_, site| Ok(site.identity))?;
    let mut report = sync_by(line, above.id, db, &identity, &Journals::All)?;
    report.findings.extend(routing_warning(db, &above)?);
    Ok(report)
}

fn enrol(
    db: &mut dyn Database,
    id: SiteId,
    above: &Introduction,
    parent_hint: Option<String>,
    token: Option<&Token>,
) -> Result<()> {
    if !above.is_active {
        return Err(Error::new(
            ErrorKind::WrongState,
            format!("site {} is still joining, or is leaving, so it can have no child", above.id),
        )
        .with_fix("finish its own `rowcast site join` first, or choose another parent"));
    }
    transact(db, Purpose::Manage, |db| {
        match Site::load_if_any(db)? {
        Some(site) => require_resumable(db, &site, id, above),
        None if above.taken_ids.contains(&id) => Err(Error::new(ErrorKind::Exists, format!("the tree has a site {id} already"))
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
    token.map_or(Ok(()), |token| own_token(db, Some(token)).map(drop))
}

fn require_resumable(db: &dyn Database, site: &Site, id: SiteId, above: &Introduction) -> Result<()> {
    if site.identity.tree != above.tree {
        let cause = format!("{} is site {} of another tree", db.location(), site.id());
        return Err(Error::new(ErrorKind::Exists, cause).with_fix(START_OVER));
    }
    if (site.id(), site.identity.parent) == (id, Some(above.id)) {
        return Ok(());
    }
    if site.sites_apart_from(site.identity.parent).contains(&above.id) {
        let cause =
            format!("site {} is at or below site {}, so joining it would make a cycle", above.id, site.id());
        return Err(
            Error::failed(cause).with_fix("sites form a tree: join a database that is not a site yet")
        );
    }
    Err(already_a_site(db, site))
}

fn routing_warning(db: &mut dyn Database, above: &Introduction) -> Result<Vec<Finding>> {
    look(db, |_, site| {
        let is_due = above.id != above.central && site.plan.tables.iter().any(Table::is_routed);
        let message = format!(
            "rows that are routed to site {} from above site {} are not here yet",
            site.id(),
            above.id
        );
        let warning =
            Finding::warning(message).with_fix("sync each edge on the way up to central, and then back down");
        Ok(Vec::from_iter(is_due.then_some(warning)))
    })
}
