//! Applies one block of changes to one table: lock, look for local changes, judge, write.

use std::collections::{HashMap, HashSet};

use rowcast_model::{Result, UnixMicros};

use super::guard::{require_well_formed, restrain};
use super::item::Item;
use super::judge::{Circumstances, Meeting, judge};
use super::offenders::Case;
use super::{Arrival, Attempt, Origin, PutOff, table_in};
use crate::engine::{Operation, References, RelayedChange, Write};
use crate::held::{self, Held};
use crate::package::{Content, Entry};
use crate::record::Kind;
use crate::site::Membership;
use crate::spool::{BLOCK_ROWS, Spool};
use crate::version::{Mark, Writer};
use crate::{Key, Row, SiteId, Table, is_same_row};

impl Attempt<'_> {
    pub(super) fn apply_block(&mut self, origin: Origin, arrivals: &[Arrival]) -> Result<()> {
        let table = table_in(self.plan, origin.table)?;
        let rights = self.frame.rights();
        if rights.is_some() {
            require_well_formed(table, arrivals)?;
        }
        let references = match self.references.get(&table.id) {
            Some(known) => *known,
            None => *self.references.entry(table.id).or_insert(self.db.references(table)?),
        };
        let keys: Vec<&Key> = arrivals.iter().map(|arrival| &arrival.entry.key).collect();
        let existing = self.lock(table, &keys)?;
        let locals = held::load(self.db, table.id, &keys)?;
        let item = |(arrival, local)| self.judge_arrival(origin, table, arrival, local, &existing);
        let mut items: Vec<Item<'_>> = arrivals.iter().zip(locals).map(item).collect();

        let outvoted = self.merge(origin, table, &mut items)?;
        if let Some(rights) = &rights {
            items.iter_mut().for_each(|item| restrain(rights, table, item, self.site.next_cut()));
        }
        let displaced = self.compare(table, references, &mut items)?;
        for item in items.iter_mut().filter(|item| !item.is_same) {
            if item.verdict.meeting == Meeting::Collision {
                self.offenders.add_collision(self.plan, origin.source, table, &item.entry().key);
                item.parked = Some((
                    Kind::KeyCollision,
                    "this site has inserted another row under the same generated key".into(),
                ));
            } else if item.verdict.takes_incoming {
                let reason = self.offenders.reason(item.case, origin.source, table, item.entry());
                item.parked = reason.map(|reason| (Kind::Constraint, reason));
            }
        }
        self.write(table, references, &mut items)?;
        self.follow_up_displaced(table, references, &items, &displaced)?;
        outvoted.for_each(|((), (place, row)), _| match &items[place] {
            item if item.is_taken() => self.record_local_loser(table, item, Content::Row(row)),
            _ => Ok(()),
        })?;
        self.record_arrivals(origin, table, &items)?;
        self.store_versions(origin, table, &items)
    }

    /// Locks the rows, and then absorbs, so that no local change of them is left unseen. Returns those that
    /// exist. One that appears later is found as a duplicate, and judged again by the next attempt.
    fn lock(&mut self, table: &Table, keys: &[&Key]) -> Result<HashSet<Key>> {
        loop {
            let existing: HashSet<Key> = self.db.lock_rows(table, keys)?.into_iter().collect();
            let mut unlocked = None;
            let mut has_raced = false;
            self.absorb(&mut |id, key| {
                let absent =
                    || keys.iter().copied().filter(|key| !existing.contains(key)).collect::<HashSet<_>>();
                has_raced |= id == table.id && unlocked.get_or_insert_with(absent).contains(key);
            })?;
            if !has_raced {
                return Ok(existing);
            }
        }
    }

    fn judge_arrival<'a>(
        &self,
        origin: Origin,
        table: &Table,
        arrival: &'a Arrival,
        local: Option<Held>,
        existing: &HashSet<Key>,
    ) -> Item<'a> {
        let entry = &arrival.entry;
        let circumstances = Circumstances {
            sender: origin.source.and_then(|id| Some((id, self.site.edges.get(&id)?))),
            has_generated_key: table.shape.has_generated_key,
            is_routed: table.is_routed(),
            is_eviction: entry.content == Content::Evicted,
            cut: self.site.next_cut(),
        };
        let (mut verdict, exists) =
            (judge(local.as_ref(), &entry.version, circumstances), existing.contains(&entry.key));
        // Its sender may have been restored while it was parked, and the merge did not give it back.
        let has_merged = circumstances.sender.is_some_and(|(_, edge)| edge.generation.number > 0);
        if arrival.parked_id.is_some() && has_merged && verdict.takes_incoming {
            verdict.held.iter_mut().for_each(|held| held.source = None);
        }
        // A row that no trigger has told us of was seen by no one.
        let is_unknown =
            exists && local.as_ref().is_none_or(|local| local.is_evicted || local.version.is_deleted);
        // It has seen a write of ours that we never made: we were restored, and no neighbour could tell. What
        // we have written since may only seem to be among those that it has seen.
        let is_doubted = local.as_ref().is_some_and(|local| {
            let (own, writer) = (local.version.mark, self.site.writer());
            !local.is_evicted
                && own.writer == Writer { epoch: writer.epoch ^ local.salt, ..writer }
                && entry.version.has_seen(Mark { count: local.version.next_count_of(own.writer), ..own })
        });
        if (is_unknown || is_doubted) && verdict.takes_incoming && verdict.meeting == Meeting::Succession {
            verdict.meeting = Meeting::Conflict;
        }
        let is_same = !exists && entry.content.row().is_none();
        Item {
            arrival,
            case: Case::of(table.id, entry, local.as_ref()),
            local,
            exists,
            verdict,
            is_same,
            parked: None,
            merged: None,
            is_refused: false,
        }
    }

    /// Reads the local rows that matter, and returns those that the changes would replace.
    fn compare(
        &mut self,
        table: &Table,
        references: References,
        items: &mut [Item<'_>],
    ) -> Result<Spool<((), (usize, Row))>> {
        let matters = |item: &Item<'_>| {
            item.exists
                && (item.verdict.meeting != Meeting::Succession
                    || (item.verdict.takes_incoming && references.is_referred_to))
        };
        let wanted = items.iter().enumerate().filter(|(_, item)| matters(item));
        let (keys, places): (Vec<&Key>, HashMap<&Key, usize>) =
            wanted.map(|(place, item)| (&item.entry().key, (&item.entry().key, place))).unzip();
        let mut displaced = Spool::new();
        if keys.is_empty() {
            return Ok(displaced);
        }
        self.db.read_rows(table, &keys, &mut |row| {
            let Some(&place) = places.get(&table.shape.key_of(&row)) else { return Ok(()) };
            let item = &mut items[place];
            let is_contested = item.verdict.meeting != Meeting::Succession;
            item.is_same |= is_contested
                && item.entry().content.row().is_some_and(|new| is_same_row(&table.shape, new, &row));
            if item.is_written() { displaced.push(&((), (place, row))) } else { Ok(()) }
        })?;
        Ok(displaced)
    }

    fn write(&mut self, table: &Table, references: References, items: &mut [Item<'_>]) -> Result<()> {
        let deletes = items.iter().filter(|item| item.is_written() && item.entry().content.row().is_none());
        let deletes: Vec<&Key> = deletes.map(|item| &item.entry().key).collect();
        if !deletes.is_empty() {
            self.db.delete_rows(table, &deletes)?;
        }
        for (write, exists) in [(Write::Update, true), (Write::Insert, false)] {
            let due = items.iter().enumerate().filter(|(_, item)| item.is_written() && item.exists == exists);
            let (rows, due): (Vec<&Row>, Vec<usize>) =
                due.filter_map(|(place, item)| Some((item.row()?, place))).unzip();
            let refusals =
                if rows.is_empty() { Vec::new() } else { self.db.write_rows(table, write, &rows)? };
            for refusal in refusals {
                let Some(item) = due.get(refusal.index).map(|&place| &mut items[place]) else { continue };
                if let Some(row) = item.row().filter(|_| refusal.is_duplicate) {
                    let put_off =
                        PutOff { case: item.case, key: item.entry().key.clone(), row: row.clone(), exists };
                    self.put_off.push(&(table.id, put_off))?;
                } else {
                    item.parked = Some((Kind::Constraint, refusal.reason));
                }
            }
            for item in due
                .iter()
                .map(|&place| &items[place])
                .filter(|item| item.is_written() && references.has_deferred_checks)
            {
                self.written.push(&(table.id, (item.case, item.entry().key.clone())))?;
            }
        }
        self.applied.applied += items.iter().filter(|item| item.is_written()).count() as u64;
        Ok(())
    }

    /// Keeps the local side of each conflict that it has lost, and notes what rows may have referred to.
    fn follow_up_displaced(
        &mut self,
        table: &Table,
        references: References,
        items: &[Item<'_>],
        displaced: &Spool<((), (usize, Row))>,
    ) -> Result<()> {
        let has_lost = |item: &Item<'_>| item.is_written() && item.verdict.meeting == Meeting::Conflict;
        displaced.for_each_group(BLOCK_ROWS, |(), rows| {
            for (item, row) in rows
                .into_iter()
                .map(|(place, row)| (&items[place], row))
                .filter(|(item, _)| item.is_written())
            {
                if has_lost(item) {
                    self.record_local_loser(table, item, Content::Row(row.clone()))?;
                }
                if references.is_referred_to {
                    self.former.push(&(table.id, (item.case, row)))?;
                }
            }
            Ok(())
        })?;
        let was_deleted =
            |item: &&Item<'_>| !item.exists && item.local.as_ref().is_some_and(|local| !local.is_evicted);
        items
            .iter()
            .filter(|item| has_lost(item))
            .filter(was_deleted)
            .try_for_each(|item| self.record_local_loser(table, item, Content::Deleted))
    }

    fn store_versions(&mut self, origin: Origin, table: &Table, items: &[Item<'_>]) -> Result<()> {
        let stored = items
            .iter()
            .filter(|item| item.parked.is_none())
            .filter_map(|item| Some((item, item.verdict.held.as_ref()?)));
        let cut = self.site.next_cut();
        for (_, held) in stored.clone().filter(|(_, held)| held.cut == cut) {
            self.site.use_cut();
            self.applied.calls_for_reply |= held.source != origin.source;
        }
        held::store(
            self.db,
            table.id,
            stored.map(|(item, held)| (&item.entry().key, held, item.local.is_none())),
        )?;

        // A first load is no change, and neither is an eviction.
        let is_change = |item: &&Item<'_>| {
            item.is_taken()
                && !item.is_restamped()
                && !item.entry().version.is_seed()
                && item.entry().content != Content::Evicted
        };
        let from = origin.source.unwrap_or(self.site.id());
        let changes: Vec<_> = items.iter().filter(is_change).map(|item| relayed(item, from)).collect();
        match self.plan.journal(&table.journal) {
            Some(journal) if !changes.is_empty() && self.site.identity.membership != Membership::Joining => {
                self.db.append_changes(journal, Some(table), cut, &changes)
            }
            _ => Ok(()),
        }
    }
}

fn relayed<'a>(item: &Item<'a>, from: SiteId) -> RelayedChange<'a> {
    let Entry { key, version, content } = item.entry();
    let operation = match content {
        Content::Row(_) if item.exists => Operation::Update,
        Content::Row(_) => Operation::Insert,
        Content::Deleted | Content::Evicted => Operation::Delete,
    };
    let (modified, author, address) = (UnixMicros(version.modified_micros), item.author(), version.address);
    RelayedChange { key, operation, modified, author, from, address }
}
