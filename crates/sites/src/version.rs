//! A row's version. Its stamp alone says which of two wins, so all sites agree whatever the order of syncs.
//! What it has seen says whether the loser was replaced knowingly, or must be kept as a conflict.

use serde::{Deserialize, Serialize};

use crate::SiteId;
use crate::cells::Cells;

/// One history of writes. A site that is restored from a backup starts another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Writer {
    pub site: SiteId,
    pub epoch: u32,
}

/// One write of a row. A writer's later writes of the row have higher counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub writer: Writer,
    pub count: i64,
}

impl Mark {
    /// Not by epoch: a restored site reads again a write that its backup had yet to send.
    pub fn is_same_write(self, other: Self) -> bool {
        (self.writer.site, self.count) == (other.writer.site, other.count)
    }
}

/// Ordered field by field. A write always gets a stamp above the one that it replaces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// Times. A write raises its own level, keeps those before it and drops those after. Where the latest
    /// wins, every site writes level 0; where central wins, a site's level is its depth.
    pub levels: Vec<i64>,
    pub site: SiteId,
    pub nonce: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub stamp: Stamp,
    pub mark: Mark,
    /// For each writer, the last write that this one replaces or has beaten, apart from `mark` itself.
    pub seen: Vec<Mark>,
    /// The insert that made the row. `None` for a row that a site brought along when it joined.
    pub birth: Option<Mark>,
    pub modified_micros: i64,
    pub is_deleted: bool,
    pub address: Option<SiteId>,
    /// The row has had another address.
    pub has_moved: bool,
    /// Under the policy `merge`, if some columns are from other writes.
    pub cells: Option<Box<Cells>>,
}

/// A write at this site.
#[derive(Clone, Copy)]
pub(crate) struct LocalWrite {
    pub writer: Writer,
    pub level: usize,
    pub micros: i64,
    /// The same each time that one journal row is read, as it may be again after a restore.
    pub nonce: u32,
    pub is_delete: bool,
    pub address: Option<SiteId>,
}

/// A row that is older than replication has this time at central, and one less elsewhere.
const SEED_TIME: i64 = 1;

impl Version {
    pub fn seed(writer: Writer, is_central: bool, address: Option<SiteId>) -> Self {
        let mark = Mark { writer, count: 0 };
        Self {
            // A restored site may seed a row again, with other values.
            stamp: Stamp {
                levels: vec![SEED_TIME - i64::from(!is_central)],
                site: writer.site,
                nonce: writer.epoch,
            },
            mark,
            seen: Vec::new(),
            birth: is_central.then_some(mark),
            modified_micros: 0,
            is_deleted: false,
            address,
            has_moved: false,
            cells: None,
        }
    }

    pub fn is_seed(&self) -> bool {
        self.mark.count == 0
    }

    pub fn written(before: Option<&Self>, write: &LocalWrite) -> Self {
        let mut levels = before.map(|before| before.stamp.levels.clone()).unwrap_or_default();
        levels.resize(write.level + 1, 0);
        let micros = write.micros.max(SEED_TIME + 1);
        levels[write.level] = micros.max(levels[write.level].saturating_add(1));
        let least_count = before.map_or(1, |before| before.next_count_of(write.writer));
        let mark = Mark { writer: write.writer, count: micros.max(least_count) };
        let same_row = before.filter(|before| !before.is_deleted || write.is_delete);
        let mut version = Self {
            stamp: Stamp { levels, site: write.writer.site, nonce: write.nonce },
            mark,
            seen: Vec::new(),
            birth: same_row.map_or(Some(mark), |before| before.birth),
            modified_micros: write.micros,
            is_deleted: write.is_delete,
            address: write.address,
            has_moved: same_row.is_some_and(|before| before.has_moved || before.address != write.address),
            cells: None,
        };
        before.into_iter().for_each(|before| version.learn_from(before));
        version
    }

    fn count_of(&self, writer: Writer) -> Option<i64> {
        self.seen.iter().chain([&self.mark]).filter(|mark| mark.writer == writer).map(|mark| mark.count).max()
    }

    pub fn next_count_of(&self, writer: Writer) -> i64 {
        self.count_of(writer).unwrap_or(0).saturating_add(1)
    }

    pub fn has_seen(&self, mark: Mark) -> bool {
        self.count_of(mark.writer).is_some_and(|count| count >= mark.count)
    }

    /// Every write that the other's row is made of.
    pub fn has_seen_whole(&self, other: &Self) -> bool {
        self.has_seen(other.mark)
            && other.cells.iter().flat_map(|cells| cells.marks()).all(|mark| self.has_seen(mark))
    }

    pub fn knows_all_of(&self, other: &Self) -> bool {
        other.seen.iter().chain([&other.mark]).all(|mark| self.has_seen(*mark))
    }

    /// Whether this has seen the other, and the other this. Each has if one was lifted over a delete while
    /// it was itself replaced elsewhere; then only the one that knows more counts.
    pub fn knowledge_between(&self, other: &Self) -> (bool, bool) {
        match (self.has_seen_whole(other), other.has_seen_whole(self)) {
            (true, true) if self.mark != other.mark => {
                match (self.knows_all_of(other), other.knows_all_of(self)) {
                    (false, false) => (true, true),
                    whole => whole,
                }
            }
            each => each,
        }
    }

    /// They may still differ in their stamps, if one has been lifted.
    pub fn is_same_write(&self, other: &Self) -> bool {
        (self.mark, self.stamp.nonce) == (other.mark, other.stamp.nonce)
    }

    pub fn learn_from(&mut self, other: &Self) {
        other.seen.iter().chain([&other.mark]).for_each(|mark| self.learn(*mark));
    }

    fn learn(&mut self, mark: Mark) {
        if !self.has_seen(mark) {
            self.seen.retain(|known| known.writer != mark.writer);
            self.seen.push(mark);
        }
    }

    /// Whether the two are states of one living row, in one place.
    pub fn is_mergeable_with(&self, other: &Self) -> bool {
        let is_one_thing = match (self.birth, other.birth) {
            (Some(own), Some(its)) => own.is_same_write(its),
            (own, its) => own == its,
        };
        is_one_thing && !self.is_deleted && !other.is_deleted && self.address == other.address
    }

    /// Whether each was inserted in ignorance of the other.
    pub fn is_stranger_to(&self, other: &Self) -> bool {
        self.birth
            .zip(other.birth)
            .is_some_and(|(own, its)| !own.is_same_write(its) && !self.has_seen(its) && !other.has_seen(own))
    }

    /// Gives it the least stamp that beats the other's.
    pub fn lift_above(&mut self, other: &Self) {
        self.stamp.levels.clone_from(&other.stamp.levels);
        if let Some(last) = self.stamp.levels.last_mut() {
            *last = last.saturating_add(1);
        }
    }

    /// After a restore, `old`'s counts may stand for two different writes, so they prove nothing.
    pub fn disown(&mut self, old: Writer, new: Writer) {
        // Not dropped: a neighbour that has beaten such a write would seem to know more than what follows here.
        self.seen.iter_mut().filter(|mark| mark.writer == old).for_each(|mark| mark.writer = new);
        if self.mark.writer == old {
            let mark = Mark { writer: new, ..self.mark };
            self.birth = self.birth.map(|birth| if birth == self.mark { mark } else { birth });
            self.mark = mark;
        }
        if let Some(mut cells) = self.cells.take() {
            cells.disown(old, new);
            cells.marks().filter(|mark| mark.writer == new).for_each(|mark| self.learn(mark));
            self.cells = Some(cells);
        }
    }
}
