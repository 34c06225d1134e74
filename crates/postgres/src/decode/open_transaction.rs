//! A transaction that has begun in the stream and not yet ended.

use std::collections::VecDeque;

use rowcast_log::{Savepoint, Transaction};
use rowcast_model::{Result, Scn};

use super::TableReport;
use super::statements::Statement;
use crate::catalog::{Oid, TableFacts, Xid};

/// Bounds memory where a loop makes a subtransaction for each row.
const REMEMBERED_SUBTRANSACTIONS: usize = 200_000;
const REMEMBERED_MOVES: usize = 1000;

/// A key's values as the server writes them.
pub type KeyText = Vec<Vec<u8>>;

/// What a transaction means for the session, besides its events. A rollback to a savepoint may leave
/// more in all but `reports` than is true, which at worst costs a snapshot.
#[derive(Default)]
pub struct Effects {
    pub written: Vec<Oid>,
    pub reports: Vec<TableReport>,
    /// Rows that changed key and left a large value out. With no key: more than are remembered.
    pub moved: Vec<(Oid, Option<KeyText>)>,
    /// Captured tables that were written under a name outside the filter.
    pub escaped: Vec<Oid>,
    /// Roots, and partitions of theirs that were written and that their facts do not list.
    pub unknown_leaves: Vec<(Oid, Oid)>,
}

impl Effects {
    /// The tables whose facts this transaction changes.
    pub fn altered(&self) -> impl Iterator<Item = Oid> {
        let noticed = self.escaped.iter().chain(self.unknown_leaves.iter().map(|(root, _)| root)).copied();
        self.reports.iter().flat_map(TableReport::oids).chain(noticed)
    }

    pub fn changes_facts(&self) -> bool {
        !self.reports.is_empty() || self.altered().next().is_some()
    }
}

struct Subtransaction {
    xid: Xid,
    start: Savepoint,
    reports_before: usize,
    follows_report: bool,
}

pub struct OpenTransaction {
    pub xid: Xid,
    pub events: Transaction,
    pub effects: Effects,
    pub last_query: Vec<Statement>,
    /// A place inside the first of its WAL records that we know of. An SCN is a place between two records,
    /// so it is plainly before or after this one.
    pub began: Option<Scn>,
    /// In order of id and of start: an id is given out after those of all that began earlier.
    subtransactions: VecDeque<Subtransaction>,
    forgotten_through: Option<Xid>,
    ends_with_report: bool,
}

impl OpenTransaction {
    pub fn new(xid: Xid, events: Transaction) -> Self {
        let (effects, last_query, subtransactions) = Default::default();
        Self {
            xid,
            events,
            effects,
            last_query,
            began: None,
            subtransactions,
            forgotten_through: None,
            ends_with_report: false,
        }
    }

    /// Call with where one of its records starts; 0 stands for nowhere.
    #[inline]
    pub fn note_record_at(&mut self, start: Scn) {
        if self.began.is_none() && start != Scn(0) {
            self.began = Some(Scn(start.0.saturating_add(1)));
        }
    }

    /// For a logical message, the server gives where its record ends.
    pub fn note_record_before(&mut self, end: Scn) {
        let inside = end.0.checked_sub(1).map(Scn);
        self.began = self.began.into_iter().chain(inside).min();
    }

    /// Call before each change, with the subtransaction that made it if the stream says.
    #[inline]
    pub fn note_change(&mut self, made_by: Option<Xid>) {
        let newest = self.subtransactions.back().map_or(self.xid, |newest| newest.xid);
        if let Some(xid) = made_by.filter(|xid| newest.precedes(*xid)) {
            if self.subtransactions.len() == REMEMBERED_SUBTRANSACTIONS {
                self.forgotten_through = self.subtransactions.pop_front().map(|oldest| oldest.xid);
            }
            let (start, reports_before) = (self.events.savepoint(), self.effects.reports.len());
            self.subtransactions.push_back(Subtransaction {
                xid,
                start,
                reports_before,
                follows_report: self.ends_with_report,
            });
        }
        self.ends_with_report = false;
    }

    #[inline]
    pub fn note_write(&mut self, table: Oid, moved_to: Option<KeyText>) {
        let Effects { written, moved, .. } = &mut self.effects;
        if !written.iter().rev().any(|known| *known == table) {
            written.push(table);
        }
        if moved_to.is_some() && moved.len() < REMEMBERED_MOVES {
            moved.push((table, moved_to));
        } else if moved_to.is_some() && !moved[REMEMBERED_MOVES..].contains(&(table, None)) {
            moved.push((table, None));
        }
    }

    pub fn note_report(&mut self, report: TableReport) {
        self.effects.reports.push(report);
        self.ends_with_report = true;
    }

    /// The table as this transaction's own DDL has left it.
    pub fn facts(&self, table: Oid) -> Option<&TableFacts> {
        self.effects
            .reports
            .iter()
            .rev()
            .find_map(|report| report.tables.iter().find(|facts| facts.oid == table))
    }

    /// Undoes a subtransaction and those inside it. Returns false if it is not certain where it began:
    /// it is too old to be remembered, or it may have begun with DDL, for which the server names only
    /// the top transaction.
    pub fn roll_back(&mut self, aborted: Xid) -> Result<bool> {
        if self.forgotten_through.is_some_and(|forgotten| !forgotten.precedes(aborted)) {
            return Ok(false);
        }
        let kept = self.subtransactions.partition_point(|earlier| earlier.xid.precedes(aborted));
        if let Some(first) = self.subtransactions.drain(kept..).next() {
            self.events.roll_back_to(first.start)?;
            self.effects.reports.truncate(first.reports_before);
            self.ends_with_report = first.follows_report;
        }
        Ok(!self.ends_with_report)
    }
}
