//! For the policy `merge`: which write each column of a row is from, and what each site has added to a counter.

mod join;
mod known;

use serde::{Deserialize, Serialize};

pub(crate) use self::join::{Joined, Side, join};
pub(crate) use self::known::{ColumnId, Known};
use crate::version::{Mark, Version, Writer};

/// The write that last set a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Cell {
    time: i64,
    mark: Mark,
}

/// All that one site has added to a counter since the counter was last set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Tally {
    /// The last write that added to it.
    mark: Mark,
    total: i128,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct History {
    cell: Cell,
    /// In the order of their sites.
    tallies: Vec<Tally>,
}

/// A version that has none has set every column itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cells {
    /// Of each column that is not listed.
    rest: Cell,
    columns: Vec<(ColumnId, History)>,
}

/// What a write did to one column.
pub(crate) enum Step {
    Set,
    Add(i128),
}

impl Cell {
    fn of(version: &Version) -> Self {
        Self { time: version.stamp.levels.first().copied().unwrap_or_default(), mark: version.mark }
    }
}

impl History {
    fn set_by(cell: Cell) -> Self {
        Self { cell, tallies: Vec::new() }
    }

    fn marks(&self) -> impl Iterator<Item = Mark> {
        self.tallies.iter().map(|tally| tally.mark).chain([self.cell.mark])
    }

    fn sum(&self) -> i128 {
        self.tallies.iter().fold(0, |sum, tally| sum.wrapping_add(tally.total))
    }
}

impl Cells {
    fn of(version: &Version) -> Self {
        let whole = || Self { rest: Cell::of(version), columns: Vec::new() };
        version.cells.as_deref().map_or_else(whole, Self::clone)
    }

    /// Those of `written`, which replaces `before` and changes only these columns.
    pub fn after(before: &Version, written: &Version, steps: Vec<(ColumnId, Step)>) -> Self {
        let (mut cells, mark) = (Self::of(before), written.mark);
        for (column, step) in steps {
            let mut history = cells.history(column);
            let place =
                history.tallies.binary_search_by_key(&mark.writer.site, |tally| tally.mark.writer.site);
            match (step, place) {
                (Step::Set, _) => history = History::set_by(Cell::of(written)),
                (Step::Add(more), Ok(place)) => {
                    let total = history.tallies[place].total.wrapping_add(more);
                    history.tallies[place] = Tally { mark, total };
                }
                (Step::Add(total), Err(place)) => history.tallies.insert(place, Tally { mark, total }),
            }
            cells.columns.retain(|(listed, _)| *listed != column);
            cells.columns.push((column, history));
        }
        cells
    }

    fn history(&self, column: ColumnId) -> History {
        let listed = self.columns.iter().find(|(listed, _)| *listed == column);
        listed.map_or_else(|| History::set_by(self.rest), |(_, history)| history.clone())
    }

    /// The writes that changed single columns, and whose effect the row still has.
    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        self.columns.iter().flat_map(|(_, history)| history.marks())
    }

    /// As `Version::disown`.
    pub fn disown(&mut self, old: Writer, new: Writer) {
        for (_, History { cell, tallies }) in &mut self.columns {
            let marks = tallies.iter_mut().map(|tally| &mut tally.mark).chain([&mut cell.mark]);
            marks.filter(|mark| mark.writer == old).for_each(|mark| mark.writer = new);
        }
    }
}
