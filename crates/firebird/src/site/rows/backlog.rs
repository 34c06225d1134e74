//! Firebird checks every foreign and unique key at once, and cannot be told to wait. So a change that breaks
//! one is held back, and counts as done. When the caller asks for violations, the backlog is written in an order
//! that works, and what is left of it is the answer. The caller then rolls back, so steps on the way do no harm.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use rowcast_model::{Error, Result};
use rowcast_sites::engine::{Refusal, Write};
use rowcast_sites::{BLOCK_ROWS, Key, Row, Spool, Value};
use serde::{Deserialize, Serialize};

use super::write::Writer;
use crate::catalog::FieldType;
use crate::names::outward;
use crate::site::FirebirdSite;
use crate::site::mapping::Mapped;
use crate::wire::Datum;

/// Past this many, rows that are stuck share one reason, which keeps each to a few bytes of memory.
const MOST_REASONS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Step {
    Delete,
    Update,
    Insert,
}

#[derive(Serialize, Deserialize)]
struct Change {
    key: Key,
    /// Empty for a delete.
    row: Row,
    /// The stored row has let go of its parents and its unique values.
    is_detached: bool,
}

struct Queue {
    writer: Writer,
    changes: Spool<(Step, Change)>,
}

#[derive(Default)]
pub struct Backlog {
    /// By the table's name, and whether they are deletes.
    queues: BTreeMap<(String, bool), Queue>,
    /// Rows to write once more at the end, as their parents' updates may cascade to them.
    exposed: BTreeMap<(String, bool), Queue>,
    /// The deletes that are still wanted.
    deletes: HashSet<u128>,
    stuck: HashMap<u128, Option<Box<str>>>,
    stand_ins: u64,
}

fn fingerprint(table: &Mapped, key: &Key) -> u128 {
    [0u8, 1].into_iter().fold(0, |print, half| {
        let mut hasher = DefaultHasher::new();
        (half, &table.name, key).hash(&mut hasher);
        print << 64 | u128::from(hasher.finish())
    })
}

impl Backlog {
    fn hold(&mut self, writer: &Writer, step: Step, change: Change) -> Result<()> {
        let queue = self.queues.entry((writer.table.name.clone(), step == Step::Delete));
        queue
            .or_insert_with(|| Queue { writer: writer.clone(), changes: Spool::new() })
            .changes
            .push(&(step, change))
    }

    pub(super) fn hold_delete(&mut self, writer: &Writer, key: &Key) -> Result<()> {
        self.deletes.insert(fingerprint(&writer.table, key));
        self.hold(writer, Step::Delete, Change { key: key.clone(), row: Row::new(), is_detached: false })
    }

    pub(super) fn hold_row(&mut self, writer: &Writer, write: Write, row: &Row) -> Result<()> {
        let step = if write == Write::Insert { Step::Insert } else { Step::Update };
        self.hold(writer, step, Change { key: writer.key_of(row), row: row.clone(), is_detached: false })
    }

    pub(super) fn hold_exposed(&mut self, writer: &Writer, row: &Row) -> Result<()> {
        let queue = self.exposed.entry((writer.table.name.clone(), false));
        let queue = queue.or_insert_with(|| Queue { writer: writer.clone(), changes: Spool::new() });
        queue
            .changes
            .push(&(Step::Update, Change { key: writer.key_of(row), row: row.clone(), is_detached: false }))
    }

    /// Says whether there was one.
    pub(super) fn cancel_delete(&mut self, writer: &Writer, row: &Row) -> bool {
        !self.deletes.is_empty() && self.deletes.remove(&fingerprint(&writer.table, &writer.key_of(row)))
    }

    pub(super) fn refusals(&self, table: &Mapped, keys: impl Iterator<Item = Key>) -> Vec<Refusal> {
        let refusal = |(index, key): (usize, Key)| {
            let reason = self.stuck.get(&fingerprint(table, &key))?.as_deref();
            Some(Refusal {
                index,
                is_duplicate: false,
                reason: reason.unwrap_or("it breaks a foreign or unique key").into(),
            })
        };
        if self.stuck.is_empty() { Vec::new() } else { keys.enumerate().filter_map(refusal).collect() }
    }

    fn len(&self) -> u64 {
        self.queues.values().map(|queue| queue.changes.len()).sum()
    }

    /// Deletes with children first, and then the rest with parents first, as far as cycles allow.
    fn take_in_order(&mut self) -> Vec<Queue> {
        let (mut left, mut ordered) = (Vec::from_iter(std::mem::take(&mut self.queues)), Vec::new());
        while !left.is_empty() {
            let waits = |((name, _), queue): &((String, bool), Queue)| {
                let mut parents =
                    queue.writer.rules.parents.iter().filter(|reference| reference.parent != *name);
                parents.any(|reference| left.iter().any(|((other, _), _)| *other == reference.parent))
            };
            let next = left.iter().position(|entry| !waits(entry)).unwrap_or(0);
            ordered.push(left.remove(next));
        }
        let (deletes, others): (Vec<_>, Vec<_>) =
            ordered.into_iter().partition(|((_, are_deletes), _)| *are_deletes);
        deletes.into_iter().rev().chain(others).map(|(_, queue)| queue).collect()
    }

    /// A value that no row is likely to have.
    fn stand_in(&mut self, kind: FieldType) -> Option<Datum> {
        self.stand_ins += 1;
        let count = self.stand_ins;
        let lowest =
            |bits: u8, scale| Datum::Number { units: i128::from(count) - (1 << (bits.min(64) - 1)), scale };
        Some(match kind {
            FieldType::Integer { bits } => lowest(bits, 0),
            FieldType::Decimal { bits, scale, .. } => lowest(bits, scale),
            FieldType::Double => Datum::Double(-1e15 - count as f64),
            FieldType::Char { .. } | FieldType::Varchar { .. } => format!("~{count:x}").into(),
            FieldType::Binary { .. } | FieldType::Varbinary { .. } => {
                format!("~{count:x}").into_bytes().into()
            }
            _ => return None,
        })
    }
}

impl FirebirdSite {
    pub(in crate::site) fn require_no_backlog(&mut self) -> Result<()> {
        self.work_off_backlog()?;
        let Some(reason) = self.transaction.backlog.stuck.values().next() else { return Ok(()) };
        Err(Error::failed(format!(
            "a row cannot be written: {}",
            reason.as_deref().unwrap_or("it breaks a key")
        )))
    }

    pub(super) fn work_off_backlog(&mut self) -> Result<()> {
        self.work_off_queues()?;
        let backlog = &mut self.transaction.backlog;
        if !backlog.stuck.is_empty() {
            return Ok(());
        }
        backlog.queues = std::mem::take(&mut backlog.exposed);
        self.work_off_queues()
    }

    fn work_off_queues(&mut self) -> Result<()> {
        while let before @ 1.. = self.transaction.backlog.len() {
            self.transaction.backlog.stuck.clear();
            self.for_each_held(Self::retry)?;
            // Slow progress means cycles, or long chains within a table.
            let left = self.transaction.backlog.len();
            let has_loosened = left * 2 > before && self.for_each_held(Self::loosen)?;
            if left == before && !has_loosened {
                self.transaction.backlog.queues.clear();
            }
        }
        Ok(())
    }

    /// `visit` holds again what is not done. Says whether any of its calls did.
    fn for_each_held(
        &mut self,
        visit: fn(&mut Self, &Writer, Step, Vec<Change>) -> Result<bool>,
    ) -> Result<bool> {
        let mut any = false;
        for Queue { writer, changes } in self.transaction.backlog.take_in_order() {
            changes.for_each_group(BLOCK_ROWS, |step, changes| {
                any |= visit(self, &writer, step, changes)?;
                Ok(())
            })?;
        }
        Ok(any)
    }

    fn retry(&mut self, writer: &Writer, step: Step, mut changes: Vec<Change>) -> Result<bool> {
        let mut failed: HashMap<usize, String> = if step == Step::Delete {
            changes.retain(|change| {
                self.transaction.backlog.deletes.contains(&fingerprint(&writer.table, &change.key))
            });
            let children = writer
                .rules
                .children
                .iter()
                .map(|child| format!("{:?}", outward(&child.child, [].into_iter())));
            let reason = format!("rows of {} still refer to it", Vec::from_iter(children).join(" or "));
            let blocked =
                self.delete_unreferenced(writer, &Vec::from_iter(changes.iter().map(|change| &change.key)))?;
            blocked.into_iter().map(|place| (place, reason.clone())).collect()
        } else {
            let write = if step == Step::Insert { Write::Insert } else { Write::Update };
            let obstacles =
                self.put(writer, write, &Vec::from_iter(changes.iter().map(|change| &change.row)))?;
            obstacles.into_iter().map(|(place, obstacle)| (place, obstacle.reason)).collect()
        };
        let backlog = &mut self.transaction.backlog;
        for (place, change) in changes.into_iter().enumerate() {
            let print = fingerprint(&writer.table, &change.key);
            match failed.remove(&place) {
                Some(reason) => {
                    backlog.stuck.insert(print, (backlog.stuck.len() < MOST_REASONS).then(|| reason.into()));
                    backlog.hold(writer, step, change)?;
                }
                None => _ = backlog.deletes.remove(&print),
            }
        }
        Ok(false)
    }

    /// Breaks cycles: a new row goes in without its parents, and a stored one lets go of what others may want.
    fn loosen(&mut self, writer: &Writer, step: Step, changes: Vec<Change>) -> Result<bool> {
        let table = &writer.table;
        let is_free = |place: &usize| {
            let name = &table.columns[*place].column.name;
            !table.key.contains(place)
                && writer.rules.children.iter().all(|child| !child.parent_columns.contains(name))
        };
        let places = |names: &[String]| {
            Vec::from_iter(names.iter().filter_map(|name| table.place_of(name)).filter(is_free))
        };
        let is_optional = |place: &usize| !table.columns[*place].column.is_required;
        let all_links =
            Vec::from_iter(writer.rules.parents.iter().flat_map(|parent| places(&parent.columns)));
        let links = Vec::from_iter(
            (0..table.columns.len()).filter(|place| all_links.contains(place)).filter(is_optional),
        );

        if step == Step::Insert {
            let mut bare =
                Vec::from_iter(changes.iter().filter(|_| !links.is_empty()).map(|change| change.row.clone()));
            bare.iter_mut().for_each(|row| links.iter().for_each(|&place| row[place] = Value::Null));
            let failed: HashSet<usize> =
                self.put(writer, Write::Insert, &Vec::from_iter(&bare))?.into_iter().map(|f| f.0).collect();
            for (place, change) in changes.into_iter().enumerate() {
                let is_in = !links.is_empty() && !failed.contains(&place);
                let step = if is_in { Step::Update } else { Step::Insert };
                self.transaction.backlog.hold(writer, step, Change { is_detached: is_in, ..change })?;
            }
            return Ok(failed.len() < bare.len());
        }

        let due =
            Vec::from_iter(changes.iter().filter(|change| !change.is_detached).map(|change| &change.key));
        if !links.is_empty() {
            self.overwrite(writer, &links, &due, |_| Datum::Null)?;
        }
        let mut clinging = HashSet::new();
        for unique in &writer.rules.uniques {
            let candidates = places(&unique.columns);
            // Two keys with NULL in the same place and the same values elsewhere are duplicates here.
            let alone = candidates.iter().find(|place| unique.columns.len() == 1 && is_optional(place));
            let failed = match (alone, candidates.iter().find(|place| !all_links.contains(place))) {
                (Some(&place), _) => self.overwrite(writer, &[place], &due, |_| Datum::Null)?,
                (_, Some(&place)) => {
                    let kind = table.columns[place].column.kind;
                    self.overwrite(writer, &[place], &due, |backlog| {
                        backlog.stand_in(kind).unwrap_or(Datum::Null)
                    })?
                }
                _ => due.clone(),
            };
            clinging.extend(failed);
        }
        // The last resort is to take the row out, which only one with no children allows.
        let clinging = Vec::from_iter(clinging.into_iter().filter(|_| step == Step::Update));
        let staying: HashSet<usize> = self.delete_unreferenced(writer, &clinging)?.into_iter().collect();
        let gone = clinging.iter().enumerate().filter(|(place, _)| !staying.contains(place));
        let (gone, any): (HashSet<Key>, _) = (gone.map(|(_, &key)| key.clone()).collect(), !due.is_empty());
        for change in changes {
            let step = if gone.contains(&change.key) { Step::Insert } else { step };
            self.transaction.backlog.hold(writer, step, Change { is_detached: true, ..change })?;
        }
        Ok(any)
    }

    /// Gives the keys of the rows that refuse the value.
    fn overwrite<'a>(
        &mut self,
        writer: &Writer,
        columns: &[usize],
        keys: &[&'a Key],
        mut value: impl FnMut(&mut Backlog) -> Datum,
    ) -> Result<Vec<&'a Key>> {
        let (mut sent, mut rows, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for (key, parts) in keys.iter().filter_map(|&key| Some((key, writer.table.encode_key(key)?))) {
            sent.push(key);
            rows.push([vec![value(&mut self.transaction.backlog); columns.len()], parts].concat());
        }
        for (key, outcome) in
            sent.into_iter().zip(self.connection.execute_each(&writer.update_sql(columns), &rows)?)
        {
            match outcome {
                Err(error) if error.is_about_the_data() => refused.push(key),
                outcome => outcome?,
            }
        }
        Ok(refused)
    }
}
