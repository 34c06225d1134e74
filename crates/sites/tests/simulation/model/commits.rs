//! What must hold after each of Rowcast's commits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowcast_sites::engine::Conflict;
use rowcast_sites::{Keep, SiteId};

use super::{Activity, Write, loser_of, row_of};
use crate::engine::Store;
use crate::tables::{Kind, Mark, Record, RowId, is_orphan, owner_of, rows_of};
use crate::world::{World, trace};

impl World {
    pub fn judge_commit(&mut self, site: SiteId, before: &Store) {
        let after = self.sites[&site].store.clone();
        self.note_activity(site, before);
        if after.records != before.records {
            let rows: BTreeSet<_> = before.records.keys().chain(after.records.keys()).copied().collect();
            for row in rows {
                let (old, new) = (before.records.get(&row).copied(), after.records.get(&row).copied());
                if old != new {
                    trace!(self, "    {site} applies {row:?}: {old:?} -> {new:?}");
                    self.judge_change(site, row, old, new);
                }
            }
            self.judge_atomicity(site);
        }
        if !Arc::ptr_eq(&before.conflicts, &after.conflicts) {
            for conflict in after.conflicts.values().filter(|new| before.conflicts.get(&new.id) != Some(new))
            {
                self.judge_conflict(site, conflict, before);
            }
            let dropped = before.conflicts.values().filter(|old| after.conflicts.get(&old.id) != Some(old));
            dropped.filter_map(loser_of).for_each(|mark| self.judge_loss(site, mark));
        }
        self.judge_journal(site, before);
    }

    fn note_activity(&mut self, site: SiteId, before: &Store) {
        let (from, tick) = match self.model.activity {
            Activity::Other => return,
            Activity::Sync(a, b) => (if site == a { b } else { a }, self.tick),
            Activity::Import { from, exported } => (from, exported),
            Activity::Resolve { row, loser, held_at_first, keep } => {
                let held = before.records.get(&row).map(|record| record.mark);
                self.model.resolved.insert(row);
                if let (Keep::Loser, Some(held)) = (keep, held) {
                    self.model.writes[held].may_vanish = true;
                }
                // The decision may have read the row before a racing write, or after it.
                let chosen = if matches!(keep, Keep::Loser) { [loser; 2] } else { [held_at_first, held] };
                for choice in BTreeSet::from(chosen) {
                    match choice {
                        Some(mark) => self.model.writes[mark].is_chosen = true,
                        None => drop(self.add_write(site, row, None)),
                    }
                }
                return;
            }
        };
        let heard = self.model.heard.entry((from, site)).or_default();
        *heard = tick.max(*heard);
    }

    /// A write that the site knows to have been made after seeing this one.
    fn known_successor(&self, site: SiteId, mark: Mark) -> Option<Mark> {
        let write = &self.model.writes[mark];
        let seen = self.sites[&site]
            .seen
            .get(&write.row)
            .filter(|_| !write.is_chosen && !self.is_contested(write.row))?;
        // Nothing recorded the order of writes that no trigger saw, so a backup from between them is a rival.
        let follows = |later: &Write| {
            later.saw.contains(&mark)
                && !(later.is_unjournalled && self.model.restored.contains(&later.author))
        };
        seen.iter().copied().find(|&later| follows(&self.model.writes[later]))
    }

    fn judge_change(&mut self, site: SiteId, row: RowId, old: Option<Record>, new: Option<Record>) {
        if let Some(new) = new {
            let write = &self.model.writes[new.mark];
            assert!(
                write.row == row && write.record == Some(new),
                "exact values: nobody wrote {row:?} {new:?}"
            );
            if let Some(later) = self.known_successor(site, new.mark) {
                panic!(
                    "causality: {site} took #{} for {row:?}, though #{later} was made after seeing it",
                    new.mark
                );
            }
            let (is_below, is_above) =
                (self.is_within(write.author, site), self.is_within(site, write.author));
            let is_allowed =
                write.is_chosen || (row.0 != Kind::Up || is_below) && (row.0 != Kind::Down || is_above);
            assert!(is_allowed, "direction: #{} of {row:?} reached {site}", new.mark);
            self.see(site, new.mark);
        } else if row.0 == Kind::Routed {
            self.forget_if_routed(site, row);
        } else {
            let mut deletes = self.writes_of(row).filter(|(_, write)| write.record.is_none());
            let has_cause = deletes.any(|(mark, _)| self.known_successor(site, mark).is_none());
            assert!(has_cause, "causality: {site} deleted {row:?}, though every delete of it was overtaken");
        }
        if let Some(old) = old {
            self.judge_loss(site, old.mark);
        }
    }

    fn judge_loss(&self, site: SiteId, mark: Mark) {
        let write = &self.model.writes[mark];
        let is_held = || self.members().iter().any(|&other| self.held(other, write.row) == write.record);
        assert!(
            write.may_vanish || is_held() || self.surviving_marks().contains(&mark),
            "no silent loss: {site} dropped the last copy of #{mark} of {:?}",
            write.row
        );
    }

    fn judge_atomicity(&self, site: SiteId) {
        let records = &self.sites[&site].store.records;
        let mut totals = BTreeMap::<_, i64>::new();
        for (id, record) in rows_of(records, Kind::Account) {
            *totals.entry(owner_of(id)).or_default() += record.extra.unwrap();
        }
        // A restored site's transfers conflict with those that it has forgotten, and some rows lose.
        for (owner, total) in totals.into_iter().filter(|(owner, _)| !self.model.restored.contains(owner)) {
            assert!(total == 0, "atomicity: the accounts of {owner} add up to {total} at {site}");
        }
        for (id, child) in rows_of(records, Kind::Child) {
            assert!(!is_orphan(records, child), "atomicity: child {id} has no parent at {site}");
        }
    }

    fn judge_conflict(&mut self, site: SiteId, conflict: &Conflict, before: &Store) {
        let Conflict { id, kind, status, winner_site, loser_site, reason, .. } = conflict;
        let (row, loser) = (row_of(conflict), loser_of(conflict));
        trace!(
            self,
            "    {site} keeps {kind} {id} of {row:?}, {status}: {loser:?} of {loser_site} lost to {winner_site}. {reason}"
        );
        let is_new = !before.conflicts.contains_key(id);
        let counted_as = match kind.as_str() {
            "conflict" => "conflicts",
            "key_collision" => "changes parked for a key collision",
            _ => "changes parked for a constraint",
        };
        self.totals.add(counted_as, is_new.into());
        assert!(
            loser.is_none_or(|mark| self.model.writes[mark].row == row),
            "exact values: a loser of another row"
        );
        assert!(
            status != "parked" || row.0.can_be_parked(),
            "parking: {site} parked {row:?}, which has no constraint"
        );
        if !is_new
            || kind != "conflict"
            || !self.model.restored.is_empty()
            || self.model.resolved.contains(&row)
        {
            return;
        }
        let losers = || {
            self.writes_of(row)
                .filter(|(_, write)| write.author == *loser_site && write.record.map(|r| r.mark) == loser)
        };
        let held = [before.records.get(&row).copied(), self.held(site, row)];
        let may_have_won =
            |record: Option<Record>| record.is_none() || held.contains(&record) || row.0 == Kind::Routed;
        let mut winners = self
            .writes_of(row)
            .filter(|(_, write)| write.author == *winner_site && may_have_won(write.record));
        let is_real = winners.any(|(won, winner)| {
            losers()
                .any(|(lost, loser)| won != lost && !winner.saw.contains(&lost) && !loser.saw.contains(&won))
        });
        assert!(
            is_real,
            "false conflict: {site} recorded {loser:?} of {row:?} against a change that was not concurrent"
        );
    }

    fn judge_journal(&self, site: SiteId, before: &Store) {
        for (name, journal) in &self.sites[&site].store.journals {
            let Some(old) = before.journals.get(name).filter(|old| !Arc::ptr_eq(old, journal)) else {
                continue;
            };
            for (_, entry) in journal.entries.iter().filter(|(id, _)| !old.entries.contains_key(id)) {
                // An evicted row comes back when the site that it is for joins below.
                let is_eviction = entry.row.0 == Kind::Routed && self.writes_of(entry.row).count() > 1;
                let may_return = is_eviction
                    || self.is_contested(entry.row)
                    || !self.model.restored.is_empty()
                    || self.model.resolved.contains(&entry.row);
                assert!(entry.author != site || may_return, "no echo: {site} got back its own {entry:?}");
            }
            for &(id, destination) in journal.ledger.keys().filter(|key| !old.ledger.contains_key(key)) {
                let heard = self.model.heard.get(&(site, destination));
                assert!(
                    heard.is_some_and(|&heard| journal.entries[&id].tick <= heard),
                    "ledger: {site} settled {:?} before {destination} had committed it",
                    journal.entries[&id]
                );
            }
        }
    }
}
