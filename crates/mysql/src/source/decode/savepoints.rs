//! The savepoints of a transaction, in bounded memory. The binlog does not say when one is released.

use std::collections::HashMap;

use rowcast_model::{Error, Result};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

const NAMES_AT_EACH_END: usize = 10_000;

/// Keeps the first names and the last, as a rollback goes either to an outer block or to the present one.
pub struct Savepoints<Point> {
    /// The first, the last, and those before the last: the order in which a name is looked up.
    /// Each is under its folded name.
    names: [HashMap<String, (String, Point)>; 3],
    has_forgotten: bool,
    /// One took the place of another that the server may have kept.
    has_displaced: bool,
}

impl<Point> Default for Savepoints<Point> {
    fn default() -> Self {
        Self { names: Default::default(), has_forgotten: false, has_displaced: false }
    }
}

impl<Point: Copy + PartialOrd> Savepoints<Point> {
    pub fn set(&mut self, name: String, point: Point) {
        let ([first, last, before_last], key) = (&mut self.names, folded(&name));
        let names = if first.len() < NAMES_AT_EACH_END || first.contains_key(&key) {
            first
        } else {
            if last.len() == NAMES_AT_EACH_END {
                self.has_forgotten |= !before_last.is_empty();
                *before_last = std::mem::take(last);
            }
            last
        };
        self.has_displaced |= names.get(&key).is_some_and(|(other, _)| !other.eq_ignore_ascii_case(&name));
        names.insert(key, (name, point));
    }

    /// `None` for the transaction's beginning, as the binlog may lack a savepoint from before the first change.
    pub fn roll_back_to(&mut self, name: &str) -> Result<Option<Point>> {
        let key = folded(name);
        let found = self.names.iter().find_map(|names| names.get(&key));
        // The server ignores most accents and letter cases, but not all.
        if found.map_or(self.has_displaced, |(spelt, _)| !spelt.eq_ignore_ascii_case(name)) {
            return Err(Error::gap(format!(
                "a transaction spelt a savepoint in two ways and rolled back to {name:?}, so Rowcast cannot tell \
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

/// Names that the server takes for the same are folded alike, and so are some others.
fn folded(name: &str) -> String {
    let letters = name.chars().map(|letter| match letter {
        'ß' => 's',
        // To the server this accent is a letter.
        '\u{345}' => 'ι',
        _ => letter,
    });
    letters.nfkd().filter(|&letter| !is_combining_mark(letter)).flat_map(char::to_uppercase).collect()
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
    fn a_name_that_another_displaced_is_not_taken_for_the_beginning() {
        let mut savepoints = Savepoints::default();
        ["и", "a", "й"].into_iter().zip(1..).for_each(|(name, point)| savepoints.set(name.into(), point));
        assert_eq!(savepoints.roll_back_to("A").unwrap(), Some(2));
        assert!(savepoints.roll_back_to("и").is_err());
    }

    #[test]
    fn names_that_the_server_takes_for_the_same_are_folded_alike() {
        let mut session = rowcast_testkit::MysqlDatabase::shared().session();
        let letters = Vec::from_iter(('\u{1}'..='\u{ffff}').map(String::from));
        let hex = data_encoding::HEXUPPER.encode(letters.concat().as_bytes());
        let query = format!("SELECT hex(weight_string(_utf8mb3 x'{hex}' COLLATE utf8mb3_general_ci))");
        let weights = session.rows(&query).remove(0).remove(0).unwrap();
        assert_eq!(weights.len(), 4 * letters.len());
        let mut first_of_weight = HashMap::new();
        let pairs = letters.iter().zip(weights.as_bytes().chunks(4));
        let pairs = pairs.map(|(letter, weight)| (letter, *first_of_weight.entry(weight).or_insert(letter)));
        assert_eq!(Vec::from_iter(pairs.filter(|(letter, first)| folded(letter) != folded(first))), []);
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
