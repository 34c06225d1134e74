//! Joins two versions of one row, column by column. The outcome is the same whichever of the two is here.

use std::collections::BTreeSet;

use super::known::{Print, value_of};
use super::{Cell, Cells, ColumnId, History, Tally};
use crate::version::{Mark, Version};
use crate::{ColumnType, Row, SiteId, Table, Value, is_same_value};

#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub version: &'a Version,
    pub row: &'a [Value],
}

/// Its pairs are in the order of the sides.
pub(crate) struct Joined {
    pub cells: Cells,
    pub row: Row,
    pub has_values_of: [bool; 2],
    /// Its values and their histories too, so that side has nothing to learn.
    pub equals: [bool; 2],
    /// The columns in which a change of that side has given way to one that had not seen it.
    pub lost: [Vec<String>; 2],
    /// The sites of those of its writes that the first side had not seen.
    pub authors: BTreeSet<SiteId>,
}

pub(crate) fn join(table: &Table, columns: &[ColumnId], sides: [Side<'_>; 2]) -> Joined {
    let versions = sides.map(|side| side.version);
    let cells = versions.map(Cells::of);
    let rest = std::cmp::min_by_key(cells[0].rest, cells[1].rest, |cell| cell.rank());
    let mut joined = Joined {
        cells: Cells { rest, columns: Vec::new() },
        row: Row::new(),
        has_values_of: [true; 2],
        equals: [true; 2],
        lost: Default::default(),
        authors: BTreeSet::new(),
    };
    for (place, (shape, &id)) in table.shape.columns.iter().zip(columns).enumerate() {
        let (values, is_counter) =
            (sides.map(|side| side.row.get(place).unwrap_or(&Value::Null)), table.is_counter(&shape.name));
        let column = Column {
            versions,
            is_counter,
            histories: cells.each_ref().map(|cells| cells.history(id)),
            prints: values.map(|value| Print::of(value, shape.kind, is_counter)),
        };
        let mut has_lost = [false; 2];
        let (history, print) = column.join(&mut has_lost);
        let value = column.value(print, values, shape.kind);
        for side in 0..2 {
            let is_same = is_same_value(&value, values[side], shape.kind);
            joined.has_values_of[side] &= is_same;
            joined.equals[side] &= is_same && history == column.histories[side];
            joined.lost[side].extend(has_lost[side].then(|| shape.name.clone()));
        }
        joined
            .authors
            .extend(history.marks().filter(|mark| !versions[0].has_seen(*mark)).map(|mark| mark.writer.site));
        joined.row.push(value);
        if history != History::set_by(rest) {
            joined.cells.columns.push((id, history));
        }
    }
    joined
}

/// What the column was set to, before anything was added.
fn start_of(print: Print, history: &History) -> Print {
    match print {
        Print::Count(count) => Print::Count(count.wrapping_sub(history.sum())),
        other => other,
    }
}

impl Cell {
    fn rank(&self) -> impl Ord + use<> {
        (self.time, self.mark.writer.site, self.mark.count, self.mark.writer.epoch)
    }
}

struct Column<'a> {
    versions: [&'a Version; 2],
    is_counter: bool,
    histories: [History; 2],
    prints: [Print; 2],
}

impl Column<'_> {
    fn join(&self, has_lost: &mut [bool; 2]) -> (History, Print) {
        let cells = self.histories.each_ref().map(|history| history.cell);
        if !cells[0].mark.is_same_write(cells[1].mark) {
            let winner = self.choose(cells.map(|cell| Some(cell.mark)), cells[1].rank() > cells[0].rank());
            let (loser, is_unseen) =
                (&self.histories[1 - winner], |mark| !self.versions[winner].has_seen(mark));
            // Two sales that leave the same stock are still two.
            let matters = self.prints[0] != self.prints[1] || (self.is_counter && loser.cell.mark.count != 0);
            has_lost[1 - winner] = (matters && is_unseen(loser.cell.mark))
                || loser.tallies.iter().any(|tally| is_unseen(tally.mark));
            return (self.histories[winner].clone(), self.prints[winner]);
        }
        // They start alike, unless a script, a repair or a restore has come between.
        let starts = [0, 1].map(|side| start_of(self.prints[side], &self.histories[side]));
        let knows_other = [0, 1].map(|side| self.versions[side].knows_all_of(self.versions[1 - side]));
        let rank = |side: usize| (knows_other[side], &self.versions[side].stamp, starts[side]);
        let winner = usize::from(rank(1) > rank(0));
        has_lost[1 - winner] = starts[0] != starts[1] && !knows_other[winner];
        let cell = std::cmp::max_by_key(cells[0], cells[1], Cell::rank);
        let history = History { cell, tallies: self.join_tallies(has_lost) };
        match starts[winner] {
            Print::Count(start) => {
                let count = start.wrapping_add(history.sum());
                (history, Print::Count(count))
            }
            other => (history, other),
        }
    }

    fn join_tallies(&self, has_lost: &mut [bool; 2]) -> Vec<Tally> {
        let site_of = |tally: &Tally| tally.mark.writer.site;
        let sites: BTreeSet<_> =
            self.histories.iter().flat_map(|history| &history.tallies).map(site_of).collect();
        let join = |site| {
            let tallies = (self.histories.each_ref())
                .map(|history| history.tallies.iter().find(|tally| site_of(tally) == site).copied());
            let rank = |side: usize| {
                tallies[side].map(|tally| (tally.mark.count, tally.total, tally.mark.writer.epoch))
            };
            let (marks, is_second_later) = (tallies.map(|tally| Some(tally?.mark)), rank(1) > rank(0));
            if let [Some(a), Some(b)] = tallies
                && a.mark.is_same_write(b.mark)
            {
                has_lost[usize::from(!is_second_later)] |= a.total != b.total;
                return tallies[usize::from(is_second_later)];
            }
            let winner = self.choose(marks, is_second_later);
            // Only a restored site has two tallies of which neither follows the other.
            has_lost[1 - winner] |=
                marks[1 - winner].is_some_and(|mark| !self.versions[winner].has_seen(mark));
            tallies[winner]
        };
        sites.into_iter().filter_map(join).collect()
    }

    /// The side whose write stands. If each has seen the other's, then the one with the earlier write has let
    /// the later go, as when that lost to a delete, and it must not come back.
    fn choose(&self, marks: [Option<Mark>; 2], is_second_later: bool) -> usize {
        let has_seen_other =
            |side: usize| marks[1 - side].is_none_or(|mark| self.versions[side].has_seen(mark));
        usize::from(match (has_seen_other(0), has_seen_other(1)) {
            (false, false) => is_second_later,
            (true, true) => !is_second_later,
            (_, second) => second,
        })
    }

    fn value(&self, print: Print, values: [&Value; 2], kind: ColumnType) -> Value {
        let Print::Count(count) = print else { return values[usize::from(print != self.prints[0])].clone() };
        let exact = value_of(count, kind);
        values.into_iter().find(|value| is_same_value(value, &exact, kind)).cloned().unwrap_or(exact)
    }
}
