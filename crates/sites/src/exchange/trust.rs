//! How far a neighbour's word counts.

use rowcast_model::{Error, ErrorKind, Result};

use crate::SiteId;
use crate::grant::{Grant, Rights};
use crate::package::{Header, Manifest};

/// No count of packages, plans or restores gets this far, and none that is below it can overflow.
const LARGEST_NUMBER: u64 = 1 << 48;
const LARGEST_EPOCH: u64 = 1 << 20;

pub(crate) enum Trust {
    /// A parent, or a child that has its parent's database URL.
    Full,
    Token {
        child: SiteId,
        rights: Rights,
        /// An operator has said that this site was restored, so the child may give back what it has lost.
        may_give_back: bool,
    },
}

impl Trust {
    pub fn of(grant: &Grant, now_micros: i64) -> Self {
        let (child, may_give_back) = (grant.token.edge.child, now_micros < grant.trusted_until_micros);
        grant.rights.clone().map_or(Self::Full, |rights| Self::Token { child, rights, may_give_back })
    }

    /// What its rows are held to.
    pub fn rights(&self) -> Option<&Rights> {
        match self {
            Self::Token { rights, may_give_back: false, .. } => Some(rights),
            _ => None,
        }
    }

    pub fn check_header(&self, header: &Header) -> Result<()> {
        let Self::Token { child, rights, .. } = self else { return Ok(()) };
        let numbers =
            [header.generation.number, header.plan_version, header.sites_version, header.latest().number];
        let is_sane = numbers.iter().all(|number| *number < LARGEST_NUMBER)
            && header.id_epoch.max(header.receivers_id_epoch) < LARGEST_EPOCH;
        if header.from != *child || !header.is_from_child || !is_sane {
            return Err(forged(*child, "speaks as another site, or as its parent's parent"));
        }
        let Some(stranger) = header.sites.iter().find(|site| !rights.covers(**site)) else { return Ok(()) };
        let cause = format!("site {child} has a site {stranger} below it, which its token does not allow");
        Err(Error::new(ErrorKind::Denied, cause).with_fix(format!(
            "at its parent, run `rowcast site token URL --id {child} --below IDS`, with all ids that it may have below it"
        )))
    }

    pub fn check_package(&self, manifest: &Manifest) -> Result<()> {
        self.check_header(&manifest.header)?;
        match self {
            Self::Token { child, .. } if manifest.plan.is_some() => {
                Err(forged(*child, "sends tables or scripts upward"))
            }
            _ => Ok(()),
        }
    }

    /// A restore lets a child write any row, so its word alone is not enough.
    pub fn believe_restore_of(&self, site: SiteId) -> Result<()> {
        let Self::Token { child, may_give_back: false, .. } = self else { return Ok(()) };
        Err(Error::new(
            ErrorKind::Denied,
            format!("site {child} says that site {site} has been restored from a backup"),
        )
        .with_fix(format!(
            "if it has, run `rowcast site restored URL` on site {site}; nothing is lost meanwhile"
        )))
    }
}

fn forged(child: SiteId, deed: &str) -> Error {
    Error::new(ErrorKind::Denied, format!("the holder of the token of site {child} {deed}")).with_fix(
        format!("no Rowcast does that; revoke it with `rowcast site token URL --id {child} --revoke`"),
    )
}
