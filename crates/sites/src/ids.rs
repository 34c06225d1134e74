use std::fmt;
use std::str::FromStr;

use rowcast_model::Error;
use serde::{Deserialize, Serialize};

/// From 1 to `SiteId::MAX`, and unique in a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SiteId(pub u32);

impl SiteId {
    /// Fits an `INTEGER` column on every engine.
    pub const MAX: u32 = i32::MAX as u32;
    /// The address of a row whose `TOGRPID` is not NULL, and yet can name no site.
    pub const NOWHERE: Self = Self(0);
}

impl fmt::Display for SiteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for SiteId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.trim().parse().ok().filter(|id| (1..=Self::MAX).contains(id)).map(Self).ok_or_else(|| {
            Error::usage(format!("{text:?} is not a site id"))
                .with_fix(format!("give a whole number from 1 to {}", Self::MAX))
        })
    }
}

/// Numbers one site's rounds of work. Journal IDs are not in commit order; cuts are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cut(pub u64);

/// A replicated table's number, the same at every site. It is random, so that a restored central reuses none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableId(pub u32);
