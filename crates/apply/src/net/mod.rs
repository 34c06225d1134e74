//! What a run of changes to one table comes to.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use rowcast_model::{Error, Row, RowWriter, Value};

use crate::layout::time_text;
use crate::pending::{Op, RowChange};
use crate::{Failure, Outcome};

pub type Image<'a> = Cow<'a, [u8]>;

/// The part of a layout that matters here.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub key: &'a [usize],
    pub has_marker: bool,
}

/// To be written in the order of its fields.
#[derive(Default)]
pub struct Net<'a> {
    pub deleted: Vec<Image<'a>>,
    /// Rows with values left out, before and after, by the columns to set.
    pub patched: BTreeMap<Vec<usize>, Vec<(Image<'a>, Image<'a>)>>,
    /// Whole rows whose keys should be there.
    pub updated: Vec<Image<'a>>,
    /// Whole rows whose keys should not.
    pub inserted: Vec<Image<'a>>,
}

enum Fate<'a> {
    Deleted(Image<'a>),
    Whole {
        row: Image<'a>,
        is_new: bool,
    },
    Patched(Image<'a>),
    /// The stored row moves to this key, as only it has the values that were left out.
    MovedHere {
        before: Image<'a>,
        after: Image<'a>,
    },
    MovedAway,
}

impl<'a> Net<'a> {
    /// Takes as many changes as can be written at once, and says how many. It is at least one.
    pub fn of(changes: &[RowChange<'a>], rules: Rules<'_>) -> Outcome<(Self, usize)> {
        if rules.key.is_empty() {
            return Ok((Self::of_keyless(changes, rules)?, changes.len()));
        }
        let mut fates = Fates { rules, places: HashMap::new(), fates: Vec::new(), unkeyed: Vec::new() };
        let taken = changes.iter().take_while(|change| fates.add(change)).count();
        Ok((fates.into_net(), taken))
    }

    /// Spares looking at the keys, if there are only new rows.
    pub fn of_new_rows(changes: &[RowChange<'a>], rules: Rules<'_>) -> Option<Self> {
        changes.iter().all(|change| matches!(change.op, Op::Insert | Op::Read)).then(|| Self {
            inserted: changes.iter().map(|change| rules.live(change.after)).collect(),
            ..Self::default()
        })
    }

    fn of_keyless(changes: &[RowChange<'a>], rules: Rules<'_>) -> Outcome<Self> {
        let (mut places, mut counts) = (HashMap::<Image<'a>, usize>::new(), Vec::new());
        let mut count = |row: Image<'a>, more: isize| {
            let place = *places.entry(row.clone()).or_insert(counts.len());
            match counts.get_mut(place) {
                Some((_, count)) => *count += more,
                None => counts.push((row, more)),
            }
        };
        for change in changes {
            if matches!(change.op, Op::Update | Op::Delete) {
                if change.before.is_empty() || is_partial(change.before) || is_partial(change.after) {
                    let cause = "the table has no key, and the change lacks a part of its row";
                    return Err(Failure::Refused(
                        Error::failed(cause).with_fix("give the table a primary key"),
                    ));
                }
                count(rules.live(change.before), -1);
            }
            match change.op {
                Op::Delete if rules.has_marker => count(marked(Row::new(change.before), change).into(), 1),
                Op::Delete => {}
                _ => count(rules.live(change.after), 1),
            }
        }
        let mut net = Self::default();
        for (row, count) in counts {
            let list = if count < 0 { &mut net.deleted } else { &mut net.inserted };
            list.extend(std::iter::repeat_n(row, count.unsigned_abs()));
        }
        Ok(net)
    }
}

/// The encoded values of a key. Most are short enough to need no allocation.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Key {
    Short(u128),
    Long(Vec<u8>),
}

impl Rules<'_> {
    /// `None` if a part is NULL, as it may be on SQLite: such a row equals no other.
    fn key_of(&self, row: &[u8]) -> Option<Key> {
        let part = |column: usize| Row::new(row).nth(column).filter(|value| *value != Value::Null);
        if let [column] = self.key
            && let Value::Integer(digits) = part(*column)?
            && digits.len() <= size_of::<u128>()
        {
            return Some(Key::Short(digits.iter().fold(0, |key, &digit| key << 8 | u128::from(digit))));
        }
        let mut key = Vec::new();
        self.key
            .iter()
            .try_for_each(|&column| part(column).map(|part| RowWriter::new(&mut key).push(part)))?;
        Some(Key::Long(key))
    }

    #[inline]
    pub fn live<'a>(&self, row: &'a [u8]) -> Image<'a> {
        if self.has_marker { encode(Row::new(row).chain([Value::Null])).into() } else { row.into() }
    }
}

struct Fates<'a, 'r> {
    rules: Rules<'r>,
    places: HashMap<Key, usize>,
    fates: Vec<(Key, Fate<'a>)>,
    unkeyed: Vec<Image<'a>>,
}

impl<'a> Fates<'a, '_> {
    /// Returns false, with nothing changed, if what is here must be written first.
    fn add(&mut self, change: &RowChange<'a>) -> bool {
        let rules = self.rules;
        let is_delete = change.op == Op::Delete;
        let Some(key) = rules.key_of(if is_delete { change.before } else { change.after }) else {
            if let Some(old_key) = rules.key_of(change.before) {
                if self.is_moving(&old_key) {
                    return false;
                }
                self.set(old_key, Fate::Deleted(change.before.into()));
            }
            self.unkeyed.extend((!is_delete).then(|| rules.live(change.after)));
            return true;
        };
        if self.is_moving(&key) {
            return false;
        }
        let row = match change.op {
            Op::Delete if rules.has_marker => {
                let of_key =
                    |(column, value)| if rules.key.contains(&column) { value } else { Value::Absent };
                marked(Row::new(change.before).enumerate().map(of_key), change).into()
            }
            Op::Delete => {
                self.set(key, Fate::Deleted(change.before.into()));
                return true;
            }
            Op::Update => rules.live(change.after),
            Op::Insert | Op::Read => {
                let is_new = matches!(self.get(&key), None | Some(Fate::Whole { is_new: true, .. }));
                self.set(key, Fate::Whole { row: rules.live(change.after), is_new });
                return true;
            }
        };
        match rules.key_of(change.before).filter(|old_key| *old_key != key) {
            Some(old_key) => return self.add_move(old_key, key, change.before, row),
            None => self.add_update(key, row),
        }
        true
    }

    fn add_update(&mut self, key: Key, row: Image<'a>) {
        let earlier = self.get(&key);
        let is_new = matches!(earlier, Some(Fate::Whole { is_new: true, .. }));
        let fate = match earlier {
            _ if !is_partial(&row) => Fate::Whole { row, is_new },
            Some(Fate::Whole { row: earlier, .. }) => Fate::Whole { row: completed(&row, earlier), is_new },
            Some(Fate::Patched(earlier)) => Fate::Patched(completed(&row, earlier)),
            Some(_) => return,
            None => Fate::Patched(row),
        };
        self.set(key, fate);
    }

    fn add_move(&mut self, old_key: Key, key: Key, before: &'a [u8], row: Image<'a>) -> bool {
        let whole = match (self.get(&old_key), self.get(&key)) {
            (Some(Fate::MovedHere { .. } | Fate::MovedAway), _) => return false,
            _ if !is_partial(&row) => row,
            (Some(Fate::Whole { row: earlier, .. }), _) => completed(&row, earlier),
            (None, None) => {
                self.set(old_key, Fate::MovedAway);
                self.set(key, Fate::MovedHere { before: before.into(), after: row });
                return true;
            }
            _ => return false,
        };
        let is_new = self.get(&key).is_none();
        self.set(old_key, Fate::Deleted(before.into()));
        self.set(key, Fate::Whole { row: whole, is_new });
        true
    }

    fn is_moving(&self, key: &Key) -> bool {
        matches!(self.get(key), Some(Fate::MovedHere { .. } | Fate::MovedAway))
    }

    fn get(&self, key: &Key) -> Option<&Fate<'a>> {
        self.places.get(key).map(|&place| &self.fates[place].1)
    }

    fn set(&mut self, key: Key, fate: Fate<'a>) {
        match self.places.entry(key) {
            Entry::Occupied(place) => self.fates[*place.get()].1 = fate,
            Entry::Vacant(free) => {
                self.fates.push((free.key().clone(), fate));
                free.insert(self.fates.len() - 1);
            }
        }
    }

    fn into_net(mut self) -> Net<'a> {
        // Near keys share pages, of the index and often of the table.
        self.fates.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let mut net = Net { inserted: self.unkeyed, ..Net::default() };
        let present = |row: &[u8], unless: &[usize]| -> Vec<usize> {
            let values = Row::new(row).enumerate().filter(|(_, value)| *value != Value::Absent);
            values.map(|(column, _)| column).filter(|column| !unless.contains(column)).collect()
        };
        for (_, fate) in self.fates {
            match fate {
                Fate::Deleted(row) => net.deleted.push(row),
                Fate::Whole { row, is_new: true } => net.inserted.push(row),
                Fate::Whole { row, is_new: false } => net.updated.push(row),
                Fate::Patched(row) => {
                    net.patched.entry(present(&row, self.rules.key)).or_default().push((row.clone(), row))
                }
                Fate::MovedHere { before, after } => {
                    net.patched.entry(present(&after, &[])).or_default().push((before, after))
                }
                Fate::MovedAway => {}
            }
        }
        net
    }
}

fn is_partial(row: &[u8]) -> bool {
    Row::new(row).any(|value| value == Value::Absent)
}

fn encode<'a>(values: impl Iterator<Item = Value<'a>>) -> Vec<u8> {
    let mut row = Vec::new();
    values.for_each(|value| RowWriter::new(&mut row).push(value));
    row
}

fn marked<'a>(values: impl Iterator<Item = Value<'a>>, delete: &RowChange<'_>) -> Vec<u8> {
    let mut row = encode(values);
    RowWriter::new(&mut row).push(Value::Text(time_text(delete.time).as_bytes()));
    row
}

fn completed(row: &[u8], earlier: &[u8]) -> Image<'static> {
    let value = |(value, earlier)| if value == Value::Absent { earlier } else { value };
    encode(Row::new(row).zip(Row::new(earlier)).map(value)).into()
}

#[cfg(test)]
mod tests;
