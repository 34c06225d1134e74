//! Holds the rows of a child to what its token allows.

use std::collections::HashSet;

use rowcast_model::{Error, ErrorKind, Result};

use super::Arrival;
use super::item::Item;
use super::judge::{Meeting, Verdict};
use crate::grant::Rights;
use crate::package::Content;
use crate::{Cut, Direction, Table};

/// No Rowcast makes a package that fails this, so it is refused whole.
pub(super) fn require_well_formed(table: &Table, arrivals: &[Arrival]) -> Result<()> {
    let mut keys = HashSet::new();
    let is_well_formed = |Arrival { entry, .. }: &Arrival| {
        keys.insert(entry.key.clone())
            && match &entry.content {
                Content::Row(row) => {
                    row.len() == table.shape.columns.len()
                        && table.shape.key_of(row) == entry.key
                        && !entry.version.is_deleted
                }
                Content::Deleted => {
                    entry.version.is_deleted
                        && entry.key.values().is_ok_and(|key| key.len() == table.shape.key.len())
                }
                Content::Evicted => false,
            }
    };
    if arrivals.iter().all(is_well_formed) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Denied, format!("the package has a malformed row of {:?}", table.name()))
        .with_fix("find out who made it, and revoke its token if that was no Rowcast"))
}

/// A child may always give back what it was given, as it does after its own restore. That changes no row.
pub(super) fn restrain(rights: &Rights, table: &Table, item: &mut Item<'_>, cut: Cut) {
    let version = &item.entry().version;
    let may_write = table.direction != Direction::Down;
    let is_its_own = rights.covers(version.stamp.site) && rights.covers(version.mark.writer.site);
    let is_known = item.local.as_ref().is_some_and(|local| local.version.has_seen(version.mark));
    let is_allowed = match &item.merged {
        Some(merged) => (is_its_own || is_known) && merged.authors.iter().all(|site| rights.covers(*site)),
        None if item.verdict.takes_incoming => is_its_own || (is_known && item.is_restamped()),
        None => is_its_own || is_known,
    };
    if may_write && is_allowed {
        item.is_same |= !is_its_own && item.merged.is_none() && item.verdict.takes_incoming;
        return;
    }
    let is_idle = item.merged.is_none() && item.is_same;
    item.is_refused = !(is_idle || (is_known && !may_write));
    // Our row goes back down as the later one, so that the two agree again.
    let held = item.local.clone().filter(|local| item.is_refused && may_write && !local.is_evicted).map(
        |mut held| {
            if version.stamp >= held.version.stamp {
                held.version.lift_above(version);
            }
            held.version.learn_from(version);
            (held.cut, held.source) = (cut, None);
            held
        },
    );
    item.verdict = Verdict { takes_incoming: false, meeting: Meeting::Succession, held };
    item.merged = None;
}
