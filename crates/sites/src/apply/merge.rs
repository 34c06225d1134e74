//! The policy `merge`: a change and the local row are joined by column, where they are one thing.

use std::collections::HashMap;

use rowcast_model::Result;

use super::item::{Item, Merged};
use super::judge::Meeting;
use super::{Attempt, Origin};
use crate::cells::{ColumnId, Joined, Known, Side, join};
use crate::spool::Spool;
use crate::{Cut, Key, Row, SiteId, Table};

/// Local rows that have lost a column, each with its item's place.
pub(super) type Outvoted = Spool<((), (usize, Row))>;

impl Attempt<'_> {
    pub(super) fn merge(
        &mut self,
        origin: Origin,
        table: &Table,
        items: &mut [Item<'_>],
    ) -> Result<Outvoted> {
        let (columns, cut, mut outvoted) = (ColumnId::all_of(table), self.site.next_cut(), Spool::new());
        let wanted = items.iter().enumerate().filter(|(_, item)| item.can_merge());
        let (keys, places): (Vec<&Key>, HashMap<&Key, usize>) =
            wanted.map(|(place, item)| (&item.entry().key, (&item.entry().key, place))).unzip();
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
                let has_local_lost = joined.has_lost[0];
                item.take_joined(joined, origin.source, cut);
                if has_local_lost { outvoted.push(&((), (place, row))) } else { Ok(()) }
            })?;
        }
        for item in items.iter_mut().filter(|item| item.verdict.takes_incoming || item.merged.is_some()) {
            let known = item.row().map(|row| Known::of(self.plan, table, &columns, row));
            if let Some(held) = &mut item.verdict.held {
                held.known = known;
            }
        }
        Ok(outvoted)
    }
}

impl Item<'_> {
    /// A row that was deleted, made anew or moved wins or loses whole.
    fn can_merge(&self) -> bool {
        let incoming = &self.entry().version;
        self.exists
            && self.entry().content.row().is_some()
            && self.local.as_ref().is_some_and(|local| {
                let own = &local.version;
                let is_one_thing = match (own.birth, incoming.birth) {
                    (Some(own), Some(its)) => own.is_same_write(its),
                    (own, its) => own == its,
                };
                !local.is_evicted && !own.is_deleted && is_one_thing && own.address == incoming.address
            })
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
        self.merged =
            Some(Merged { row: joined.row, authors: joined.authors, has_incoming_lost: joined.has_lost[1] });
    }
}
