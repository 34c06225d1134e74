//! Whether two sites should both hold a row, by its table's direction and its versions' addresses.

use rowcast_model::Result;

use super::Both;
use super::matching::Mismatch;
use super::pairs::Pair;
use super::standing::{Standing, is_at_or_below};
use crate::held::{self, Held};
use crate::site::Site;
use crate::version::Version;
use crate::{Direction, Key, Row, Table};

pub(super) struct Judged {
    pub mismatch: Mismatch,
    pub is_for_both: bool,
    /// One of the two has a change of the row that is due at the other.
    pub is_on_its_way: bool,
    pub version_in_b: Option<Version>,
}

pub(super) fn judge(
    dbs: &mut Both<'_, '_>,
    standing: &Standing,
    pair: &Pair,
    mismatches: Vec<Mismatch>,
) -> Result<Vec<Judged>> {
    let plain = |mismatch| Judged { mismatch, is_for_both: true, is_on_its_way: false, version_in_b: None };
    let Some(sites) = standing.relatives().filter(|_| pair.is_replicated) else {
        return Ok(mismatches.into_iter().map(plain).collect());
    };
    let table = &pair.tables[0];
    let mut load = |side: usize| {
        let key = |Mismatch { rows, .. }: &Mismatch| {
            table.shape.key_of(rows[side].as_ref().or(rows[1 - side].as_ref()).map_or(&[], |row| row))
        };
        let keys: Vec<Key> = mismatches.iter().map(key).collect();
        held::load(dbs[side], table.id, &keys.iter().collect::<Vec<_>>())
    };
    let helds = load(0)?.into_iter().zip(load(1)?);
    let judged = mismatches.into_iter().zip(helds).map(|(mismatch, helds)| {
        let helds: [Option<Held>; 2] = helds.into();
        let (is_for_both, is_on_its_way) = judge_row(sites, table, &mismatch.rows, &helds);
        let [_, in_b] = helds;
        Judged { mismatch, is_for_both, is_on_its_way, version_in_b: in_b.map(|held| held.version) }
    });
    Ok(judged.collect())
}

fn judge_row(
    sites: [&Site; 2],
    table: &Table,
    rows: &[Option<Row>; 2],
    helds: &[Option<Held>; 2],
) -> (bool, bool) {
    let version = |side: usize| helds[side].as_ref().map(|held| &held.version);
    let (mut is_for_both, mut is_on_its_way) = (false, false);
    for (side, other) in [(0, 1), (1, 0)] {
        if let Some(row) = &rows[side] {
            let address = table.route().address_of(row);
            // No trigger has told of it, or of its address, so it is judged as if its site had just written it.
            if version(side).is_none_or(|known| table.route_by.is_some() && known.address != address) {
                let unknown = Version::seed(sites[side].writer(), false, address);
                is_for_both |= reaches(sites[side], sites[other], table, &unknown);
            }
        }
        let Some(held) = &helds[side] else { continue };
        let (own, theirs) = (&held.version, version(other));
        // Against a table's direction, a later version replaces nothing at the other site.
        let is_replaced =
            table.direction == Direction::Both && theirs.is_some_and(|theirs| theirs.stamp > own.stamp);
        if held.is_evicted || is_replaced {
            continue;
        }
        let is_shared =
            helds[other].as_ref().is_some_and(|held| !held.is_evicted && held.version.stamp == own.stamp);
        if is_shared || reaches(sites[side], sites[other], table, own) {
            is_for_both = true;
            is_on_its_way |= !is_shared && !theirs.is_some_and(|theirs| theirs.has_seen(own.mark));
        }
    }
    (is_for_both, is_on_its_way)
}

/// Whether a version that `holder` has is due at `target`.
fn reaches(holder: &Site, target: &Site, table: &Table, version: &Version) -> bool {
    let author = version.stamp.site;
    let is_on_path = version.address.is_none_or(|address| is_at_or_below(address, target));
    let comes_from_below = target.is_central() || is_at_or_below(author, target);
    match table.direction {
        Direction::Both => is_on_path || target.is_central() || (comes_from_below && !version.has_moved),
        Direction::Up => comes_from_below,
        Direction::Down => {
            let is_above = author == target.identity.central || Some(author) == target.identity.parent;
            is_on_path && (is_above || is_at_or_below(target.id(), holder))
        }
    }
}
