//! Writes one table's changes in as few statements as they allow, and finds those that are refused.

use std::ops::Range;

use rowcast_model::{Error, Result, Row};

use crate::net::{Image, Net, Rules};
use crate::pending::RowChange;
use crate::{Failure, Layout, Outcome, Target, Update, Updates};

/// Around a refused change, how far apart two rows may be that swap a unique value.
const WIDEST_SWAP: usize = 256;

/// Each is tried when the one before it meets a duplicate.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    /// Takes it that new rows are not there.
    Hopeful,
    /// Inserts only what an update does not find.
    Careful,
    AllAtOnce,
    /// First deletes any row under the key that a row moves to, such as one that is marked as deleted.
    Displacing,
}

#[derive(Default)]
pub struct Written {
    /// The place of each change that is left out, and why.
    pub refused: Vec<(usize, Error)>,
    /// Some new rows were there already, as happens while a snapshot and changes overlap.
    pub found_new_rows: bool,
    /// Some updates left values out, and found no row to take them from.
    pub lacked_rows: bool,
}

pub struct Writer<'a, T: Target> {
    target: &'a mut T,
    table: T::Table,
    rules: Rules<'a>,
    /// Every column but the key's.
    values: Vec<usize>,
    written: Written,
}

impl<'a, T: Target> Writer<'a, T> {
    pub fn new(target: &'a mut T, layout: &'a Layout) -> Result<Self> {
        Ok(Self {
            table: target.open(layout)?,
            target,
            rules: Rules { key: &layout.key, has_marker: layout.has_marker() },
            values: (0..layout.fields.len()).filter(|column| !layout.key.contains(column)).collect(),
            written: Written::default(),
        })
    }

    /// Leaves out what is refused, and gives up after `most_refused` of those.
    pub fn write(mut self, changes: &[RowChange<'_>], is_wary: bool, most_refused: usize) -> Result<Written> {
        let is_safe = self.rules.key.is_empty() || (!is_wary && T::refuses_duplicates(&self.table));
        let first = if is_safe { Way::Hopeful } else { Way::Careful };
        match self.write_run(changes, first) {
            Ok(()) => return Ok(self.written),
            Err(Failure::Other(error)) => return Err(error),
            Err(_) => {}
        }
        let rows = Vec::from_iter(changes.iter().map(|change| Row::new(change.after)));
        if !self.target.mend(&self.table, &rows)? || self.refusal(changes)?.is_some() {
            self.sift(changes, most_refused)?;
        }
        Ok(self.written)
    }

    /// Goes through the changes in their order. Runs shrink after a refusal and grow after a success, so
    /// good changes go in bulk and bad ones cost little.
    fn sift(&mut self, changes: &[RowChange<'_>], most_refused: usize) -> Result<()> {
        let (mut start, mut length) = (0, changes.len().div_ceil(2));
        while start < changes.len() && self.written.refused.len() < most_refused {
            let end = changes.len().min(start + length);
            (start, length) = match self.refusal(&changes[start..end])? {
                None => (end, length * 2),
                Some(_) if end - start > 1 => (start, (end - start) / 2),
                Some(failure) => {
                    let is_duplicate = matches!(failure, Failure::Duplicate(_));
                    let swap = if is_duplicate { self.write_swap(changes, start)? } else { None };
                    self.written.refused.extend(swap.is_none().then(|| (start, failure.into())));
                    (swap.map_or(end, |run| run.end), 1)
                }
            };
        }
        Ok(())
    }

    /// Under a deferred constraint of the source, a duplicate lasts until a later change.
    fn write_swap(&mut self, changes: &[RowChange<'_>], start: usize) -> Result<Option<Range<usize>>> {
        let is_together = |change: &&RowChange<'_>| change.time == changes[start].time;
        let last = start + changes[start..].iter().take(WIDEST_SWAP).take_while(is_together).count();
        let mut end = start + 1;
        while end < last {
            end = last.min(end + (end - start).div_ceil(2));
            match self.refusal(&changes[start..end])? {
                None => return Ok(Some(start..end)),
                Some(Failure::Duplicate(_)) => {}
                Some(_) => break,
            }
        }
        Ok(None)
    }

    fn refusal(&mut self, changes: &[RowChange<'_>]) -> Result<Option<Failure>> {
        match self.write_run(changes, Way::Careful) {
            Err(Failure::Other(error)) => Err(error),
            outcome => Ok(outcome.err()),
        }
    }

    /// Writes all of them, or none.
    fn write_run(&mut self, changes: &[RowChange<'_>], first: Way) -> Outcome {
        let last = match changes {
            _ if self.rules.key.is_empty() => first,
            [_] => Way::Displacing,
            _ => Way::AllAtOnce,
        };
        let mut outcome = Ok(());
        let ways = [Way::Hopeful, Way::Careful, Way::AllAtOnce, Way::Displacing];
        for way in ways.into_iter().filter(|way| (first..=last).contains(way)) {
            let Self { table, rules, values, written, .. } = self;
            let mut pass = Pass::<T> { table, rules: *rules, values, way, written };
            outcome = self.target.attempt(|target| pass.write(target, changes));
            if !matches!(outcome, Err(Failure::Duplicate(_))) {
                break;
            }
        }
        outcome
    }
}

struct Pass<'a, T: Target> {
    table: &'a T::Table,
    rules: Rules<'a>,
    values: &'a [usize],
    way: Way,
    written: &'a mut Written,
}

impl<T: Target> Pass<'_, T> {
    fn write(&mut self, target: &mut T, mut changes: &[RowChange<'_>]) -> Outcome {
        if let Some(net) = Net::of_new_rows(changes, self.rules).filter(|_| self.way == Way::Hopeful) {
            return self.write_net(target, &net);
        }
        while !changes.is_empty() {
            let (net, taken) = Net::of(changes, self.rules)?;
            self.write_net(target, &net)?;
            changes = &changes[taken..];
        }
        Ok(())
    }

    fn write_net(&mut self, target: &mut T, net: &Net<'_>) -> Outcome {
        let (table, all_at_once) = (self.table, self.way >= Way::AllAtOnce);
        if !net.deleted.is_empty() {
            target.delete(table, &rows(&net.deleted))?;
        }
        for (columns, patches) in &net.patched {
            let updates = Vec::from_iter(patches.iter().map(|(before, after)| update(before, after)));
            if self.way == Way::Displacing && self.rules.key.iter().all(|part| columns.contains(part)) {
                target.delete(table, &Vec::from_iter(updates.iter().map(|update| update.after.clone())))?;
            }
            let missed = target.update(table, &Updates { columns, rows: &updates, all_at_once })?;
            let only_marks = self.rules.has_marker && columns.len() == 1;
            self.written.lacked_rows |= !missed.is_empty() && !only_marks;
        }
        let is_sure = self.way == Way::Hopeful || self.rules.key.is_empty();
        let (doubtful, sure) = net.inserted.split_at(if is_sure { 0 } else { net.inserted.len() });
        let updates = Vec::from_iter(net.updated.iter().chain(doubtful).map(|row| update(row, row)));
        let mut inserts = rows(sure);
        if !updates.is_empty() {
            let missed =
                target.update(table, &Updates { columns: self.values, rows: &updates, all_at_once })?;
            let truly_new = missed.iter().filter(|&&place| place >= net.updated.len()).count();
            self.written.found_new_rows |= truly_new < doubtful.len();
            inserts.extend(missed.into_iter().map(|place| updates[place].after.clone()));
        }
        if inserts.is_empty() { Ok(()) } else { target.insert(table, &inserts) }
    }
}

fn rows<'a>(images: &'a [Image<'_>]) -> Vec<Row<'a>> {
    images.iter().map(|image| Row::new(image)).collect()
}

fn update<'a>(before: &'a [u8], after: &'a [u8]) -> Update<'a> {
    Update { before: Row::new(before), after: Row::new(after) }
}
