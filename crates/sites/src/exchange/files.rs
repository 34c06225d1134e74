//! An edge by file. Each package carries the acknowledgement of the last that came the other way.

use std::io::{Read, Seek, Write};

use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Result};
use serde::Serialize;

use super::header::has_left;
use super::import::import_into;
use super::trust::Trust;
use super::{Imported, Journals, export};
use crate::engine::{Database, Purpose};
use crate::grant::Grant;
use crate::package::{Manifest, TableRows};
use crate::record::PARKED;
use crate::seal::{Label, Sealed, seal};
use crate::site::{Site, change, look, not_neighbours, transact};
use crate::{Package, SiteId, Token, own_token, parked, reports};

/// What a package says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub tree: String,
    pub from: SiteId,
    pub to: SiteId,
    pub number: u64,
    /// The last of the receiver's packages that the sender had applied.
    pub acknowledges: u64,
    pub made_micros: i64,
    pub rows: u64,
    pub tables: Vec<TableRows>,
    /// A new site can be made from it.
    pub is_first_load: bool,
}

impl Summary {
    fn of(manifest: &Manifest) -> Self {
        let header = &manifest.header;
        Self {
            tree: format!("{:016x}", header.tree),
            from: header.from,
            to: header.to,
            number: header.latest().number,
            acknowledges: header.applied.number,
            made_micros: manifest.made_micros,
            rows: manifest.rows(),
            tables: manifest.tables.values().cloned().collect(),
            is_first_load: manifest.introduction.is_some(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Delivery {
    pub from: SiteId,
    pub to: SiteId,
    /// If not, it was old or repeated, or its rows have to come again.
    pub is_applied: bool,
    /// Once it is applied, the sender is out of the tree.
    pub is_senders_last: bool,
    #[serde(flatten)]
    pub imported: Imported,
    pub parked_here: u64,
}

/// The grant of the edge to `peer`, and whether this site is its parent.
fn grant_for(db: &mut dyn Database, site: &Site, peer: SiteId) -> Result<(Option<Grant>, bool)> {
    let is_parent = site.identity.parent != Some(peer);
    let grant = Grant::load(db, if is_parent { peer } else { site.id() })?;
    match grant {
        _ if peer == site.id() => Err(not_neighbours(peer, peer)),
        Some(grant) if grant.has_left => Err(has_left(peer)),
        grant => Ok((grant, is_parent)),
    }
}

fn no_token(site: SiteId, peer: SiteId) -> Error {
    Error::new(ErrorKind::Denied, format!("site {site} has no token for an edge to site {peer}")).with_fix(
        "check the id; a token that is missing or revoked is made at the parent, with `rowcast site token URL --id CHILD`",
    )
}

/// A child that has a token and has yet to join gets its first load.
pub fn export_file(
    db: &mut dyn Database,
    to: SiteId,
    journals: &Journals,
    out: impl Write + Seek,
) -> Result<Summary> {
    let (from, token) = change(db, Purpose::Manage, |db, site| {
        let (grant, is_parent) = grant_for(db, site, to)?;
        let token = grant.ok_or_else(|| no_token(site.id(), to))?.token;
        if is_parent && !site.sites_apart_from(None).contains(&to) {
            site.await_child(to);
        }
        Ok((site.id(), token))
    })?;
    let mut package = export(db, to, journals)?;
    if package.manifest.header.is_from_child {
        package.manifest.reports = reports::for_parent(db)?;
    }
    seal(out, (&token, from), &(), Some(&package)).map(|()| Summary::of(&package.manifest))
}

pub(crate) fn open_file(file: &mut Sealed<impl Read + Seek>, token: &Token, site: SiteId) -> Result<Package> {
    file.open::<()>(token, site)?.1.ok_or_else(no_rows)
}

fn no_rows() -> Error {
    Error::failed("this is a message of a sync, and no package").with_fix("use `rowcast package export`")
}

/// A token that is `given` is for a package from the parent, and is kept if it fits.
pub fn import_file(
    db: &mut dyn Database,
    mut file: Sealed<impl Read + Seek>,
    given: Option<&Token>,
) -> Result<Delivery> {
    let Label { from, to, .. } = file.label;
    let (grant, is_parent) = look(db, |db, site| {
        file.require_for(site.identity.tree, site.id())?;
        let is_from_parent = site.identity.parent == Some(from);
        given.filter(|_| is_from_parent).map_or(Ok(()), |given| site.identity.require_own(given))?;
        grant_for(db, &site, from)
    })?;
    let given = given.filter(|_| !is_parent);
    let token = given.or(grant.as_ref().map(|grant| &grant.token)).ok_or_else(|| no_token(to, from))?;
    let package = open_file(&mut file, token, to)?;
    if given.is_some() {
        own_token(db, given)?;
    }
    let trust =
        grant.as_ref().filter(|_| is_parent).map_or(Trust::Full, |grant| Trust::of(grant, db.now().0));
    deliver(db, &package, &trust)
}

pub(crate) fn deliver(db: &mut dyn Database, package: &Package, trust: &Trust) -> Result<Delivery> {
    let (Manifest { header, reports, .. }, mut imported) = (&package.manifest, Imported::default());
    let is_applied = import_into(db, package, trust, false, &mut imported)?;
    if is_applied {
        imported.count(&parked::retry(db)?);
    } else if imported.calls_for_reply {
        let message = format!(
            "sites {} and {} have different lists of tables, so the package's rows wait",
            header.from, header.to
        );
        imported
            .findings
            .push(Finding::warning(message).with_fix("carry a package down to the child, and then one up"));
    }
    if is_applied && header.is_from_child && !header.is_leaving {
        let mut reports = reports.clone();
        if let Some(own) = reports.first_mut().filter(|_| package.manifest.has_every_journal) {
            own.pending_up = 0;
        }
        reports::store(db, header.from, &reports)?;
    }
    let parked_here = transact(db, Purpose::Look, |db| db.count_conflicts(PARKED))?;
    Ok(Delivery {
        from: header.from,
        to: header.to,
        is_applied,
        is_senders_last: header.is_leaving && package.manifest.has_every_journal,
        imported,
        parked_here,
    })
}

/// It takes no token, so it does not prove who made the package.
pub fn inspect(file: &mut Sealed<impl Read + Seek>) -> Result<Summary> {
    file.peek()?.as_ref().map(Summary::of).ok_or_else(no_rows)
}
