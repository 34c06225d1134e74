//! The token of each edge, and what it allows. Both ends keep it in a note under the child's id.

use std::ops::RangeInclusive;

use rowcast_model::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::engine::{Database, Purpose};
use crate::site::{Identity, Site, change, look, note_text, parse_note, transact};
use crate::{EdgeName, SiteId, Token};

const PREFIX: &str = "token/";
/// Long enough for a branch that is reached by file.
const TRUST_AFTER_RESTORE_MICROS: i64 = 30 * 86_400 * 1_000_000;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub token: Token,
    /// `None` for the key of a site that joined by its parent's database URL. That one only signs files.
    pub rights: Option<Rights>,
    pub has_left: bool,
    pub trusted_until_micros: i64,
}

/// The ids that a child may have at and below it, and so write as and be sent the rows of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rights(Vec<RangeInclusive<SiteId>>);

impl Rights {
    fn overlap(&self, other: &Self) -> bool {
        self.0
            .iter()
            .any(|own| other.0.iter().any(|its| own.start() <= its.end() && its.start() <= own.end()))
    }

    pub fn covers(&self, site: SiteId) -> bool {
        self.0.iter().any(|range| range.contains(&site))
    }
}

fn note_of(child: SiteId) -> String {
    format!("{PREFIX}{child}/")
}

impl Grant {
    fn of(token: Token) -> Self {
        Self { token, rights: None, has_left: false, trusted_until_micros: 0 }
    }

    pub fn load(db: &mut dyn Database, child: SiteId) -> Result<Option<Self>> {
        db.notes(&note_of(child))?.first().map(|(name, note)| Self::parse(name, note)).transpose()
    }

    fn parse(name: &str, note: &str) -> Result<Self> {
        // The parser's own message may quote the secret.
        parse_note(name, note).map_err(|error| Error {
            cause: format!("the row {name:?} of REPL$STATE cannot be read"),
            ..error
        })
    }

    /// The one that a child has, or else a new one that is not stored yet.
    fn for_child(db: &mut dyn Database, site: &Site, child: SiteId) -> Result<Self> {
        let edge = EdgeName { tree: site.identity.tree, parent: site.id(), child };
        let live = Self::load(db, child)?.filter(|grant| !grant.has_left);
        live.map_or_else(|| Token::new(edge).map(Self::of), Ok)
    }

    fn store(&self, db: &mut dyn Database) -> Result<()> {
        db.set_note(&note_of(self.token.edge.child), Some(&note_text(self)?))
    }

    pub fn amend(db: &mut dyn Database, child: SiteId, amend: impl FnOnce(&mut Self)) -> Result<()> {
        let Some(mut grant) = Self::load(db, child)? else { return Ok(()) };
        amend(&mut grant);
        grant.store(db)
    }
}

/// Gives the child's token, which is made if it has none. With no `below`, its rights stay as they are.
pub fn issue_token(
    db: &mut dyn Database,
    child: SiteId,
    below: Option<&[RangeInclusive<SiteId>]>,
) -> Result<Token> {
    change(db, Purpose::Manage, |db, site| {
        let is_child = site.edges.get(&child).is_some_and(|edge| !edge.is_to_parent);
        let others = site.sites_apart_from(is_child.then_some(child));
        let mut grant = Grant::for_child(db, site, child)?;
        let present = || site.edges.get(&child).into_iter().flat_map(|edge| &edge.sites).map(|&id| id..=id);
        let rights = match (below, grant.rights) {
            (Some(below), _) => Rights(below.iter().cloned().chain([child..=child]).collect()),
            (None, Some(rights)) => rights,
            (None, None) => Rights(present().filter(|_| is_child).chain([child..=child]).collect()),
        };
        if let Some(other) = others.iter().find(|other| rights.covers(**other)) {
            let cause = format!(
                "the tree has a site {other} already, which is not at or below a child {child} of site {}",
                site.id()
            );
            return Err(Error::new(ErrorKind::Exists, cause)
                .with_fix("choose other ids; a site's token is made at its own parent"));
        }
        for (name, note) in db.notes(PREFIX)? {
            let other = Grant::parse(&name, &note)?;
            let id = other.token.edge.child;
            if id != child && !other.has_left && other.rights.is_some_and(|theirs| theirs.overlap(&rights)) {
                return Err(Error::new(
                    ErrorKind::Exists,
                    format!("the token of site {id} allows one of these ids already"),
                )
                .with_fix("choose other ids, or give that token another --below"));
            }
        }
        grant.rights = Some(rights);
        grant.store(db).map(|()| grant.token)
    })
}

pub fn revoke_token(db: &mut dyn Database, child: SiteId) -> Result<()> {
    change(db, Purpose::Manage, |db, site| match Grant::load(db, child)? {
        Some(_) if child != site.id() => db.set_note(&note_of(child), None),
        _ => Err(Error::new(
            ErrorKind::NotFound,
            format!("site {} has no token for a child {child}", site.id()),
        )
        .with_fix("run it on that site's own parent")),
    })
}

/// The token with which that child may call, if this database is its parent.
pub fn issued_token(db: &mut dyn Database, edge: EdgeName) -> Result<Option<Token>> {
    let grant = transact(db, Purpose::Look, |db| Grant::load(db, edge.child))?;
    Ok(grant.filter(|grant| grant.rights.is_some() && grant.token.edge == edge).map(|grant| grant.token))
}

/// The token with which this site calls its parent. One that is `given` takes the place of the stored one.
pub fn own_token(db: &mut dyn Database, given: Option<&Token>) -> Result<Token> {
    let (stored, identity) = look(db, |db, site| Ok((Grant::load(db, site.id())?, site.identity)))?;
    let id = identity.id;
    match (given, stored.map(|grant| grant.token)) {
        (None, Some(stored)) => Ok(stored),
        (None, None) => Err(Error::new(ErrorKind::Denied, format!("site {id} has no token")).with_fix(
            format!("run `rowcast site token PARENT --id {id}`, and give what it prints as --token"),
        )),
        (Some(given), stored) if Some(given) == stored.as_ref() => Ok(given.clone()),
        (Some(given), _) => {
            identity.require_own(given)?;
            transact(db, Purpose::Manage, |db| Grant::of(given.clone()).store(db)).map(|()| given.clone())
        }
    }
}

impl Identity {
    pub fn require_own(&self, token: &Token) -> Result<()> {
        let EdgeName { tree, parent, child } = token.edge;
        if (tree, Some(parent), child) == (self.tree, self.parent, self.id) {
            return Ok(());
        }
        let other = if tree == self.tree { "" } else { " of another tree" };
        let cause =
            format!("the token is for site {child} below site {parent}{other}, and this is site {}", self.id);
        Err(Error::new(ErrorKind::Denied, cause).with_fix("give this site's own token"))
    }
}

/// Lets two sites that have met directly go on by file.
pub(crate) fn share_key(parent: &mut dyn Database, child: &mut dyn Database, id: SiteId) -> Result<()> {
    let token = change(parent, Purpose::Manage, |db, site| {
        let grant = Grant::for_child(db, site, id)?;
        grant.store(db).map(|()| grant.token)
    })?;
    own_token(child, Some(&token)).map(drop)
}

/// Says that this site was restored, so each child with a token may once give back any row. Names those.
pub fn confirm_restore(db: &mut dyn Database) -> Result<Vec<SiteId>> {
    change(db, Purpose::Manage, |db, _| {
        let (until, mut children) = (db.now().0.saturating_add(TRUST_AFTER_RESTORE_MICROS), Vec::new());
        for (name, note) in db.notes(PREFIX)? {
            let grant = Grant { trusted_until_micros: until, ..Grant::parse(&name, &note)? };
            if grant.rights.is_some() && !grant.has_left {
                grant.store(db)?;
                children.push(grant.token.edge.child);
            }
        }
        children.sort_unstable();
        Ok(children)
    })
}
