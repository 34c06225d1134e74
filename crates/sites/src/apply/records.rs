//! What a block leaves in `REPL$CONFLICT`.

use rowcast_model::Result;

use super::item::Item;
use super::judge::Meeting;
use super::{Attempt, Origin};
use crate::package::{Content, Entry};
use crate::record::{Kind, Loser};
use crate::version::Version;
use crate::{SiteId, Table};

impl Attempt<'_> {
    pub(super) fn record_local_loser(
        &mut self,
        table: &Table,
        item: &Item<'_>,
        content: Content,
    ) -> Result<()> {
        let unknown = || Version::seed(self.site.writer(), false, None);
        let version = item.local.as_ref().map_or_else(unknown, |local| local.version.clone());
        let entry = Entry { key: item.entry().key.clone(), version, content };
        self.record_conflict(
            table,
            Loser { lost_columns: item.lost_columns(false), ..Loser::new(table, entry, None) },
            item.author(),
        )
    }

    fn record_conflict(&mut self, table: &Table, loser: Loser, winner: SiteId) -> Result<()> {
        self.applied.conflicts += 1;
        let what = match &loser.lost_columns[..] {
            [] => "the row".into(),
            columns => Vec::from_iter(columns.iter().map(|column| format!("{column:?}"))).join(", "),
        };
        let reason = format!(
            "site {} and site {winner} changed {what}, each unaware of the other",
            loser.entry.version.stamp.site
        );
        self.records.push(&((), loser.into_record(self.db, table, Kind::Conflict, winner, reason)?))
    }

    /// Keeps the changes that lost or are parked, and lets go of those that are parked no more.
    pub(super) fn record_arrivals(
        &mut self,
        origin: Origin,
        table: &Table,
        items: &[Item<'_>],
    ) -> Result<()> {
        for item in items {
            let loser = || Loser::new(table, item.entry().clone(), origin.source);
            if item.is_refused {
                self.applied.refused += 1;
                let sender = origin.source.unwrap_or(SiteId::NOWHERE);
                let reason =
                    format!("the token of site {sender} does not let it write this table, or as this author");
                self.records.push(&(
                    (),
                    loser().into_record(self.db, table, Kind::Refused, self.site.id(), reason)?,
                ))?;
                continue;
            }
            if let Some((kind, reason)) = &item.parked {
                self.frame.parks(reason)?;
                self.applied.parked += 1;
                if item.arrival.parked_id.is_none() {
                    let winner = item.local.as_ref().map_or(self.site.id(), |_| item.winner());
                    self.records
                        .push(&((), loser().into_record(self.db, table, *kind, winner, reason.clone())?))?;
                }
                continue;
            }
            item.arrival.parked_id.map_or(Ok(()), |id| self.unparked.push(&((), id)))?;
            // A restored site's lost write may seem to have been seen by one that it made before it knew.
            let is_in_doubt = item.arrival.parked_id.is_some()
                && item.entry().version.stamp.site == self.site.id()
                && !item.is_restamped();
            let has_lost = (item.verdict.meeting == Meeting::Conflict || is_in_doubt)
                && !item.verdict.takes_incoming
                && !item.is_same;
            if item.merged.as_ref().map_or(has_lost, |merged| !merged.lost[1].is_empty()) {
                self.record_conflict(
                    table,
                    Loser { lost_columns: item.lost_columns(true), ..loser() },
                    item.winner(),
                )?;
            }
        }
        Ok(())
    }
}
