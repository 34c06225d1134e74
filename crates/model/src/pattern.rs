//! Names with wildcards. Outside double quotes, `*` is any run of characters and `?` is any one.

use std::fmt::{self, Write};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::names::{Input, Parsed, dotted_names, identifier, is_plain};
use crate::{Error, Identifier, NameCase, NameList, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Piece {
    Quoted(char),
    /// Matches in either ASCII case.
    Unquoted(char),
    One,
    Run,
}

/// One part of a dotted name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Pattern(Vec<Piece>);

impl Pattern {
    pub fn exactly(name: &str) -> Self {
        Self(name.chars().map(Piece::Quoted).collect())
    }

    fn parse(chars: &mut Input<'_>) -> Parsed<Self> {
        let mut pieces = Vec::new();
        // Text may follow only a wildcard, so that `a"b"` is still a missing comma.
        let mut takes_text = true;
        loop {
            if let Some(wildcard) = chars.next_if(|c| "*?".contains(*c)) {
                pieces.push(if wildcard == '*' { Piece::Run } else { Piece::One });
                takes_text = true;
            } else if pieces.is_empty()
                || (takes_text && chars.peek().is_some_and(|&c| c == '"' || is_plain(c)))
            {
                pieces.extend(Self::from(identifier(chars, "?")?).0);
                takes_text = false;
            } else {
                return Ok(Self(pieces));
            }
        }
    }

    /// What it stands for in a source, to match names in the form that `NameCase::comparable` gives.
    pub fn folded(&self, case: NameCase) -> Self {
        let fold = |piece: &Piece| match *piece {
            Piece::Quoted(c) if case == NameCase::FoldsToLower => Piece::Quoted(c),
            Piece::Quoted(c) | Piece::Unquoted(c) => Piece::Quoted(c.to_ascii_lowercase()),
            wildcard => wildcard,
        };
        Self(self.0.iter().map(fold).collect())
    }

    /// The one name that it matches, if it has no wildcard.
    pub fn literal(&self) -> Option<String> {
        let letter = |piece: &Piece| match *piece {
            Piece::Quoted(c) | Piece::Unquoted(c) => Some(c),
            Piece::One | Piece::Run => None,
        };
        self.0.iter().map(letter).collect()
    }

    pub fn occurs_in(&self, text: &str) -> bool {
        Self([&[Piece::Run], &self.0[..], &[Piece::Run]].concat()).matches(text)
    }

    pub fn matches(&self, name: &str) -> bool {
        let (mut at, mut rest) = (0, name.chars());
        // Only the last `*` is ever stretched, so the time is at most the product of the lengths.
        let mut last_run = None;
        loop {
            if self.0.get(at) == Some(&Piece::Run) {
                at += 1;
                last_run = Some((at, rest.clone()));
                continue;
            }
            let fits = match (self.0.get(at), rest.next()) {
                (piece, None) => return piece.is_none(),
                (Some(Piece::Quoted(wanted)), Some(c)) => *wanted == c,
                (Some(Piece::Unquoted(wanted)), Some(c)) => wanted.eq_ignore_ascii_case(&c),
                (piece, Some(_)) => piece.is_some(),
            };
            match &mut last_run {
                _ if fits => at += 1,
                Some((after_run, stretched)) => {
                    stretched.next();
                    (at, rest) = (*after_run, stretched.clone());
                }
                None => return false,
            }
        }
    }

    pub fn dotted(parts: &[Self]) -> String {
        parts.iter().map(Self::to_string).collect::<Vec<_>>().join(".")
    }
}

impl From<Identifier> for Pattern {
    fn from(name: Identifier) -> Self {
        Self(name.text.chars().map(if name.quoted { Piece::Quoted } else { Piece::Unquoted }).collect())
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|piece| match *piece {
            Piece::Quoted(c) | Piece::Unquoted(c) => f.write_char(c),
            Piece::One => f.write_char('?'),
            Piece::Run => f.write_char('*'),
        })
    }
}

/// A `NameList` whose names may have wildcards, such as `tmp_*, audit.*, *."Old "*`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PatternList(pub(crate) Vec<Vec<Pattern>>);

impl From<NameList> for PatternList {
    fn from(list: NameList) -> Self {
        Self(list.0.into_iter().map(|name| name.into_iter().map(Pattern::from).collect()).collect())
    }
}

impl FromIterator<PatternList> for PatternList {
    fn from_iter<I: IntoIterator<Item = PatternList>>(lists: I) -> Self {
        Self(lists.into_iter().flat_map(|list| list.0).collect())
    }
}

impl FromStr for PatternList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        dotted_names(text, Pattern::parse).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> Pattern {
        text.parse::<PatternList>().unwrap().0.remove(0).remove(0)
    }

    #[test]
    fn a_wildcard_counts_only_outside_quotes() {
        assert!(pattern(r#""Old "*"#).matches("Old é") && !pattern(r#""Old "*"#).matches("old é"));
        assert!(pattern(r#""a*""#).matches("a*") && !pattern(r#""a*""#).matches("ab"));
        assert!(pattern("T?").matches("té") && !pattern("t?").matches("t"));
        for wrong in ["a%", "a\"b\"", "a* b", "*.", "\"a"] {
            assert!(wrong.parse::<PatternList>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn matching_agrees_with_trying_every_way() {
        fn every_way(pattern: &[char], name: &[char]) -> bool {
            match (pattern, name) {
                (['*', rest @ ..], _) => (0..=name.len()).any(|skip| every_way(rest, &name[skip..])),
                ([wanted, rest @ ..], [c, more @ ..]) => ['?', *c].contains(wanted) && every_way(rest, more),
                _ => pattern.is_empty() && name.is_empty(),
            }
        }
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..20_000 {
            let typed: Vec<_> = (0..rng.usize(1..7)).map(|_| ['a', 'é', '*', '?'][rng.usize(..4)]).collect();
            let name: Vec<_> = (0..rng.usize(..7)).map(|_| ['a', 'é'][rng.usize(..2)]).collect();
            let matches = pattern(&String::from_iter(&typed)).matches(&String::from_iter(&name));
            assert_eq!(matches, every_way(&typed, &name), "{typed:?} {name:?}");
        }
    }
}
