//! Joins two versions of one row, column by column. The outcome is the same whichever of the two is here.

use std::collections::BTreeSet;

use super::known::{Print, value_of};
use super::{Cell, Cells, ColumnId, History, Tally};
use crate::version::{Mark, Version};
use crate::{ColumnType, Row, SiteId, Table, Value};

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
    /// A change of that side has given way to one that had not seen it.
    pub has_lost: [bool; 2],
    /// The sites whose changes the first side lacked.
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
        has_lost: [false; 2],
        authors: BTreeSet::new(),
    };
    for (place, (shape, &id)) in table.shape.columns.iter().zip(columns).enumerate() {
        let values = sides.map(|side| side.row.get(place).unwrap_or(&Value::Null));
        let column = Column {
            versions,
            histories: cells.each_ref().map(|cells| cells.history(id)),
            prints: values.map(|value| Print::of(value, shape.kind)),
        };
        let (history, print) = column.join(&mut joined.has_lost);
        joined.note(&column, &history, print);
        joined.row.push(column.value(print, values, shape.kind));
        if history != History::set_by(rest) {
            joined.cells.columns.push((id, history));
        }
    }
    joined
}

impl Joined {
    fn note(&mut self, column: &Column<'_>, history: &History, print: Print) {
        for side in 0..2 {
            self.has_values_of[side] &= print == column.prints[side];
            self.equals[side] &= print == column.prints[side] && *history == column.histories[side];
        }
        let own = &column.histories[0];
        let gained =
            history.tallies.iter().filter(|tally| !own.tallies.contains(tally)).map(|tally| tally.mark);
        let is_set_anew = !history.cell.mark.is_same_write(own.cell.mark);
        self.authors
            .extend(gained.chain(is_set_anew.then_some(history.cell.mark)).map(|mark| mark.writer.site));
        // What no write accounts for is put down to the other side's last.
        let has_lost_tallies = own.tallies.len() > history.tallies.len();
        if !is_set_anew && (has_lost_tallies || start_of(print, history) != start_of(column.prints[0], own)) {
            self.authors.insert(column.versions[1].stamp.site);
        }
    }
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
            has_lost[1 - winner] |= (self.prints[0] != self.prints[1] && is_unseen(loser.cell.mark))
                || loser.tallies.iter().any(|tally| is_unseen(tally.mark));
            return (self.histories[winner].clone(), self.prints[winner]);
        }
        // They start alike, unless a script, a repair or a restore has come between.
        let starts = [0, 1].map(|side| start_of(self.prints[side], &self.histories[side]));
        let winner = usize::from((&self.versions[1].stamp, starts[1]) > (&self.versions[0].stamp, starts[0]));
        has_lost[1 - winner] |=
            starts[0] != starts[1] && !self.versions[winner].has_seen_whole(self.versions[1 - winner]);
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
        match print {
            Print::Count(count) if !self.prints.contains(&print) => value_of(count, kind),
            _ => values[usize::from(print != self.prints[0])].clone(),
        }
    }
}
