//! The policy `merge`: a change and the local row are joined by column, where they are one thing.

use std::collections::HashMap;

use rowcast_model::Result;

use super::item::{Item, Merged};
use super::judge::Meeting;
use super::{Attempt, Origin};
use crate::cells::{ColumnId, Joined, Known, Side, join};
use crate::spool::Spool;
use crate::{Cut, Key, Policy, Row, SiteId, Table};

/// Local rows that have lost a column, each with its item's place.
pub(super) type Outvoted = Spool<((), (usize, Row))>;

impl Attempt<'_> {
    pub(super) fn merge(
        &mut self,
        origin: Origin,
        table: &Table,
        items: &mut [Item<'_>],
    ) -> Result<Outvoted> {
        let (is_merged, mut outvoted) = (table.policy == Policy::Merge, Spool::new());
        let wanted =
            items.iter().enumerate().filter(|(_, item)| (is_merged || item.was_merged()) && item.can_merge());
        let (keys, places): (Vec<&Key>, HashMap<&Key, usize>) =
            wanted.map(|(place, item)| (&item.entry().key, (&item.entry().key, place))).unzip();
        if keys.is_empty() && !is_merged {
            return Ok(outvoted);
        }
        let (columns, cut) = (ColumnId::all_of(table), self.site.next_cut());
        if !keys.is_empty() {
            self.db.read_rows(table, &keys, &mut |row| {
                let Some(&place) = places.get(&table.shape.key_of(&row)) else { return Ok(()) };
                let item = &mut items[place];
                let Some((local, incoming)) = item.local.as_ref().zip(item.entry().content.row()) else {
                    return Ok(());
                };
                let own = Side { version: &local.version, row: &row };
                let joined =
                    join(table, &columns, [own, Side { version: &item.entry().version, row: incoming }]);
                let has_local_lost = !joined.lost[0].is_empty();
                item.take_joined(joined, origin.source, cut);
                if has_local_lost { outvoted.push(&((), (place, row))) } else { Ok(()) }
            })?;
        }
        for item in items.iter_mut().filter(|item| item.verdict.takes_incoming || item.merged.is_some()) {
            let known =
                item.row().filter(|_| is_merged).map(|row| Known::of(self.plan, table, &columns, row));
            if let Some(held) = &mut item.verdict.held {
                held.known = known;
            }
        }
        Ok(outvoted)
    }
}

impl Item<'_> {
    /// Under a former policy. Two such rows can differ though they have one stamp, so no stamp can decide.
    fn was_merged(&self) -> bool {
        let incoming = &self.entry().version;
        self.local.as_ref().is_some_and(|local| {
            (local.version.cells.is_some() || incoming.cells.is_some())
                && (local.version.is_same_write(incoming) || local.version.stamp == incoming.stamp)
        })
    }

    /// A row that was deleted, made anew or moved wins or loses whole.
    fn can_merge(&self) -> bool {
        let incoming = &self.entry().version;
        self.exists
            && self.entry().content.row().is_some()
            && self
                .local
                .as_ref()
                .is_some_and(|local| !local.is_evicted && local.version.is_mergeable_with(incoming))
    }

    /// Amends the verdict, which has gone by the stamps of the two rows.
    fn take_joined(&mut self, joined: Joined, sender: Option<SiteId>, cut: Cut) {
        let ([is_own, is_incoming], is_later) = (joined.equals, self.verdict.takes_incoming);
        if !(if is_later { is_incoming } else { is_own && is_incoming }) {
            self.verdict.held = self.verdict.held.take().or_else(|| self.local.clone()).map(|mut held| {
                held.version.cells = Some(Box::new(joined.cells));
                // What is new to both ends is due at every neighbour.
                held.source = held.source.filter(|source| is_own && !is_later && Some(*source) != sender);
                held.cut = cut;
                held
            });
        }
        self.verdict.takes_incoming = is_later || !is_own;
        self.verdict.meeting = Meeting::Succession;
        self.is_same = joined.has_values_of[0];
        // What no new write accounts for, as when an old value is back, is put down to the sender.
        let authors = if joined.authors.is_empty() { sender.into_iter().collect() } else { joined.authors };
        self.merged = Some(Merged { row: joined.row, authors, lost: joined.lost });
    }
}
