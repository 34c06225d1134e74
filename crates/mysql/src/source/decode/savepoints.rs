//! The savepoints of a transaction, in bounded memory. The binlog does not say when one is released.

use std::collections::HashMap;

use rowcast_model::{Error, Result};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

const NAMES_AT_EACH_END: usize = 10_000;

/// Keeps the first names and the last, as a rollback goes either to an outer block or to the present one.
pub struct Savepoints<Point> {
    /// The first, the last, and those before the last: the order in which a name is looked up.
    /// Each is under its name without accents.
    names: [HashMap<String, (String, Point)>; 3],
    has_forgotten: bool,
}

impl<Point> Default for Savepoints<Point> {
    fn default() -> Self {
        Self { names: Default::default(), has_forgotten: false }
    }
}

impl<Point: Copy + PartialOrd> Savepoints<Point> {
    pub fn set(&mut self, name: String, point: Point) {
        let ([first, last, before_last], plain) = (&mut self.names, without_accents(&name));
        if first.len() < NAMES_AT_EACH_END || first.contains_key(&plain) {
            first.insert(plain, (name, point));
            return;
        }
        if last.len() == NAMES_AT_EACH_END {
            self.has_forgotten |= !before_last.is_empty();
            *before_last = std::mem::take(last);
        }
        last.insert(plain, (name, point));
    }

    /// `None` for the transaction's beginning, as the binlog may lack a savepoint from before the first change.
    pub fn roll_back_to(&mut self, name: &str) -> Result<Option<Point>> {
        let plain = without_accents(name);
        let found = self.names.iter().find_map(|names| names.get(&plain));
        // The server ignores most accents, but not all.
        if let Some((other, _)) = found.filter(|(spelt, _)| spelt != name) {
            return Err(Error::gap(format!(
                "a transaction set the savepoint {other:?} and rolled back to {name:?}, so Rowcast cannot tell \
                 which of its rows remain"
            )));
        }
        let point = found.map(|(_, point)| *point);
        if point.is_none() && self.has_forgotten {
            return Err(Error::gap(format!(
                "a transaction rolled back to a savepoint that is neither among its first {NAMES_AT_EACH_END} nor \
                 among its last {NAMES_AT_EACH_END}, so Rowcast cannot tell which of its rows remain"
            )));
        }
        for names in &mut self.names {
            names.retain(|_, (_, other)| point.is_some_and(|point| *other <= point));
        }
        Ok(point)
    }
}

fn without_accents(name: &str) -> String {
    name.nfd()
        .filter(|&letter| !is_combining_mark(letter))
        .map(|letter| if letter == 'ß' { 's' } else { letter })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_other_accents_is_not_taken_for_the_beginning() {
        let mut savepoints = Savepoints::default();
        savepoints.set("café".into(), 1);
        savepoints.set("thé".into(), 2);
        assert!(savepoints.roll_back_to("cafe").is_err());
        assert_eq!(savepoints.roll_back_to("café").unwrap(), Some(1));
    }

    #[test]
    fn the_first_and_the_last_are_kept_and_a_forgotten_one_is_an_error() {
        let (mut savepoints, count) = (Savepoints::default(), 5 * NAMES_AT_EACH_END + 1);
        assert_eq!(savepoints.roll_back_to("unlogged").unwrap(), None);
        (0..count).for_each(|n| savepoints.set(format!("s{n}"), n));
        assert!(savepoints.names.iter().all(|names| names.len() <= NAMES_AT_EACH_END));

        savepoints.set("s7".into(), count);
        assert!(savepoints.roll_back_to(&format!("s{}", count / 2)).is_err());
        for (name, point) in [(7, count), (count - NAMES_AT_EACH_END, count - NAMES_AT_EACH_END), (8, 8)] {
            assert_eq!(savepoints.roll_back_to(&format!("s{name}")).unwrap(), Some(point));
        }
    }
}
