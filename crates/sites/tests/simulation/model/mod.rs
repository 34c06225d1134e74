//! The judge. It never reads a version or a note: it knows each write by its mark, what the write's site
//! had held by then, and what a user can see in the tables, the journal, the ledger and the conflicts.

mod commits;
mod outcome;

use std::collections::{BTreeMap, BTreeSet};

use rowcast_sites::engine::Conflict;
use rowcast_sites::{Keep, SiteId};

use crate::engine::{Effect, Store};
use crate::tables::{Kind, Mark, Record, RowId};
use crate::world::World;

/// For each row, the writes that a site has applied, and those that they had seen.
pub type Seen = BTreeMap<RowId, BTreeSet<Mark>>;

#[derive(Debug)]
pub struct Write {
    row: RowId,
    author: SiteId,
    /// `None` for a delete.
    record: Option<Record>,
    saw: BTreeSet<Mark>,
    /// Someone wrote over it where it stood, or a restore destroyed its last copy.
    may_vanish: bool,
    /// `resolve` chose it, which makes it a new change with an old mark.
    is_chosen: bool,
    /// It was made before its table had triggers there.
    is_unjournalled: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Activity {
    #[default]
    Other,
    Sync(SiteId, SiteId),
    Import {
        from: SiteId,
        exported: u64,
    },
    Resolve {
        row: RowId,
        loser: Option<Mark>,
        held_at_first: Option<Mark>,
        keep: Keep,
    },
}

#[derive(Default)]
pub struct Model {
    pub writes: Vec<Write>,
    pub activity: Activity,
    pub restored: BTreeSet<SiteId>,
    resolved: BTreeSet<RowId>,
    /// How often each generated key was given out.
    births: BTreeMap<RowId, usize>,
    /// By sender and receiver: the receiver has committed nothing that the sender wrote after this tick.
    heard: BTreeMap<(SiteId, SiteId), u64>,
}

pub fn row_of(conflict: &Conflict) -> RowId {
    (Kind::named(&conflict.table_name).unwrap(), conflict.replid.parse().unwrap())
}

pub fn loser_of(conflict: &Conflict) -> Option<Mark> {
    let row: serde_json::Value = serde_json::from_str(conflict.loser_row.as_ref()?).unwrap();
    Some(row["mark"].as_u64().unwrap() as Mark)
}

fn marks_in(store: &Store) -> impl Iterator<Item = Mark> + '_ {
    store.records.values().map(|record| record.mark).chain(store.conflicts.values().filter_map(loser_of))
}

impl World {
    pub fn note_write(&mut self, author: SiteId, effect: &Effect, before: Option<Record>) {
        if let Some(before) = before {
            self.model.writes[before.mark].may_vanish = true;
        } else {
            self.forget_if_routed(author, effect.row);
            *self.model.births.entry(effect.row).or_default() += usize::from(effect.row.0 == Kind::Generated);
        }
        let mark = self.add_write(author, effect.row, effect.record);
        self.model.writes[mark].is_unjournalled = effect.journalled.is_none();
        // A delete that no trigger saw is never known elsewhere.
        if effect.record.is_some() || effect.journalled.is_some() {
            self.see(author, mark);
        }
    }

    /// An eviction leaves no tombstone, and looks like a delete from outside.
    fn forget_if_routed(&mut self, site: SiteId, row: RowId) {
        if row.0 == Kind::Routed {
            self.site(site).seen.remove(&row);
        }
    }

    fn add_write(&mut self, author: SiteId, row: RowId, record: Option<Record>) -> Mark {
        let saw = self.sites[&author].seen.get(&row).cloned().unwrap_or_default();
        self.model.writes.push(Write {
            row,
            author,
            record,
            saw,
            may_vanish: false,
            is_chosen: false,
            is_unjournalled: false,
        });
        self.model.writes.len() - 1
    }

    fn see(&mut self, site: SiteId, mark: Mark) {
        let write = &self.model.writes[mark];
        let seen = self.sites.get_mut(&site).unwrap().seen.entry(write.row).or_default();
        seen.extend(write.saw.iter().chain([&mark]));
    }

    pub fn note_restore(&mut self, site: SiteId, before: &Store) {
        let is_again = !self.model.restored.insert(site);
        let surviving = self.surviving_marks();
        for mark in marks_in(before).filter(|mark| !surviving.contains(mark)) {
            self.model.writes[mark].may_vanish = true;
        }
        // A loser need only be kept where the two versions first met.
        let kept = &self.sites[&site].store.conflicts;
        for mark in
            before.conflicts.values().filter(|old| kept.get(&old.id) != Some(old)).filter_map(loser_of)
        {
            self.model.writes[mark].may_vanish = true;
        }
        // When both ends of an edge go back, neither can tell the other what it has forgotten.
        let edges = self
            .edges()
            .into_iter()
            .filter(|(a, b)| [*a, *b].contains(&site) && self.model.restored.is_superset(&[*a, *b].into()));
        // A site that goes back twice cannot tell whether one of the writes that it forgot had seen another.
        let unwitnessed: Vec<_> = edges.flat_map(<[_; 2]>::from).chain(is_again.then_some(site)).collect();
        for (mark, write) in
            self.model.writes.iter_mut().enumerate().filter(|(_, write)| unwitnessed.contains(&write.author))
        {
            write.may_vanish |=
                self.sites[&write.author].seen.get(&write.row).is_none_or(|seen| !seen.contains(&mark));
        }
    }

    /// Several things have had the generated key. The delete of one then gives way to another, even to one
    /// that has been deleted elsewhere meanwhile, so their changes are in no one order.
    fn is_contested(&self, row: RowId) -> bool {
        self.model.births.get(&row).is_some_and(|&births| births > 1)
    }

    /// What a site that has left holds is out of the tree's reach, but for its conflicts and its own
    /// changes to a table that never travels up.
    fn surviving_marks(&self) -> BTreeSet<Mark> {
        let mut marks = BTreeSet::new();
        for site in self.sites.values() {
            let has_left = site.standing == crate::world::Standing::Left;
            let rows = site.store.records.iter().filter(|(row, _)| !has_left || row.0 == Kind::Down);
            marks.extend(rows.map(|(_, record)| record.mark));
            marks.extend(site.store.conflicts.values().filter_map(loser_of));
        }
        marks
    }

    fn writes_of(&self, row: RowId) -> impl Iterator<Item = (Mark, &Write)> {
        self.model.writes.iter().enumerate().filter(move |(_, write)| write.row == row)
    }

    fn held(&self, site: SiteId, row: RowId) -> Option<Record> {
        self.sites[&site].store.records.get(&row).copied()
    }
}
