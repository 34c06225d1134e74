//! Keeps the keys that sites generate apart.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::SiteId;

const BILLION: i64 = 1_000_000_000;
/// A range with fewer numbers than this earns a warning.
const ROOMY: i64 = 1_000_000;

/// A site's right to a range of generated keys. It is the same on every engine.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct KeyClaim {
    pub site: SiteId,
    pub is_central: bool,
}

impl KeyClaim {
    /// For a key whose highest value is `max`. Central's numbers are below all the others'.
    fn range(self, max: i64) -> Option<RangeInclusive<i64>> {
        let (id, is_wide) = (i64::from(self.site.0), max > i32::MAX.into());
        let (first, count) = match id {
            _ if self.is_central => {
                return Some(i64::MIN..=max.min(if is_wide { 1000 * BILLION } else { BILLION }));
            }
            _ if is_wide => (1000 * BILLION + id * 4 * BILLION, 4 * BILLION),
            ..100 => (BILLION + id * 10_000_000, 10_000_000),
            _ => (2 * BILLION + (id - 100) * 100_000, 100_000),
        };
        (first + count <= max).then_some(first + 1..=first + count)
    }

    /// The numbers that this site generates for a column. Only a key has a range of its own.
    pub fn own_range(claim: Option<KeyClaim>, is_key: bool, max: i64) -> RangeInclusive<i64> {
        let central = KeyClaim { site: SiteId::NOWHERE, is_central: true };
        let range = claim.and_then(|claim| claim.range(max)).or(central.range(max));
        range.filter(|_| is_key).unwrap_or(i64::MIN..=max)
    }

    /// What is wrong with a key whose generator is at `position`, to follow the key's name.
    pub fn problem(self, max: i64, position: i64) -> Option<String> {
        let (site, end) = (self.site, *Self::own_range(Some(self), true, max).end());
        let any_branch = Self { site: if self.is_central { SiteId(1) } else { site }, is_central: false };
        Some(match any_branch.range(max) {
            None => "is too narrow for a range at each site, so two sites may make the same key".into(),
            Some(_) if position > end => {
                format!("has passed {end}, where this site's range ends, so two sites may make the same key")
            }
            Some(range) if range.end() - range.start() < ROOMY => {
                format!("has room for only {} new rows at site {site}", range.end() - range.start() + 1)
            }
            Some(_) => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_ranges_overlap() {
        for max in [i32::MAX.into(), i64::MAX] {
            let branches =
                (1..2000).chain([SiteId::MAX]).map(|id| KeyClaim { site: SiteId(id), is_central: false });
            let claims = [KeyClaim { site: SiteId(7), is_central: true }].into_iter().chain(branches);
            let ranges: Vec<_> = claims.filter_map(|claim| claim.range(max)).collect();
            assert_eq!(ranges.len(), if max == i64::MAX { 2001 } else { 1574 });
            assert!(ranges.windows(2).all(|pair| pair[0].end() < pair[1].start() && *pair[1].end() <= max));
        }
    }
}
