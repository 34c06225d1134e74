//! Comma-separated lists of names, as users type them.

use std::iter::Peekable;
use std::str::{Chars, FromStr};

use crate::{Error, Result};

const MISPLACED_PATTERN: &str = "patterns are not supported, but for * and ? in exclusions; there is one";

pub fn quote_identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Identifier {
    pub text: String,
    pub quoted: bool,
}

impl Identifier {
    /// For names that no one source folds: one with no quotes matches in any letter case.
    pub fn matches_loosely(&self, name: &str) -> bool {
        if self.quoted { self.text == name } else { self.text.eq_ignore_ascii_case(name) }
    }

    pub fn dotted(parts: &[Self]) -> String {
        parts.iter().map(|part| part.text.as_str()).collect::<Vec<_>>().join(".")
    }
}

/// The known name that was most likely meant, if any is close.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(200).flat_map(char::to_lowercase).collect();
    let likeness = |name: &'a str| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name);
    let best = known.into_iter().map(likeness).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(likeness, _)| *likeness >= 0.75).map(|(_, name)| name)
}

/// Names such as `orders, sales."Order Lines"`. Each is one or more identifiers joined by dots.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NameList(pub(crate) Vec<Vec<Identifier>>);

impl NameList {
    pub fn names(&self) -> &[Vec<Identifier>] {
        &self.0
    }
}

impl FromIterator<NameList> for NameList {
    fn from_iter<I: IntoIterator<Item = NameList>>(lists: I) -> Self {
        Self(lists.into_iter().flat_map(|list| list.0).collect())
    }
}

impl FromStr for NameList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        dotted_names(text, |chars| identifier(chars, "")).map(Self)
    }
}

pub(crate) type Input<'a> = Peekable<Chars<'a>>;
pub(crate) type Parsed<T> = Result<T, &'static str>;

pub(crate) fn dotted_names<T>(text: &str, part: fn(&mut Input<'_>) -> Parsed<T>) -> Result<Vec<Vec<T>>> {
    let mut chars = text.chars().peekable();
    let mut names = Vec::new();
    loop {
        while chars.next_if(|&c| c == ',' || is_blank(c)).is_some() {}
        if chars.peek().is_none() {
            return Ok(names);
        }
        names.push(dotted_name(&mut chars, part).map_err(|problem| {
            let column = text.chars().count() - chars.clone().count() + 1;
            Error::usage(format!("{problem} at character {column} of the list {text:?}")).with_fix(
                "separate names with commas, and put double quotes around one that holds other \
                 characters, as in: orders,sales.\"Order Lines\"",
            )
        })?);
    }
}

/// A byte order mark counts, as a list may be pasted from a file.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

fn dotted_name<T>(chars: &mut Input<'_>, part: fn(&mut Input<'_>) -> Parsed<T>) -> Parsed<Vec<T>> {
    let mut parts = Vec::new();
    loop {
        while chars.next_if(|&c| is_blank(c)).is_some() {}
        parts.push(part(chars)?);
        while chars.next_if(|&c| is_blank(c)).is_some() {}
        match chars.peek() {
            None | Some(',') => return Ok(parts),
            Some('.') => chars.next(),
            Some('*' | '%') => return Err(MISPLACED_PATTERN),
            Some(_) => return Err("a comma is missing"),
        };
    }
}

pub(crate) fn is_plain(c: char) -> bool {
    !is_blank(c) && !",.\";'`[]*%".contains(c)
}

/// One with no quotes also ends at any of `ends`.
pub(crate) fn identifier(chars: &mut Input<'_>, ends: &str) -> Parsed<Identifier> {
    let quoted = chars.next_if_eq(&'"').is_some();
    let mut text = String::new();
    if quoted {
        loop {
            match chars.next().ok_or("a closing double quote is missing")? {
                '"' if chars.next_if_eq(&'"').is_none() => break,
                c => text.push(c),
            }
        }
    } else {
        while let Some(c) = chars.next_if(|&c| is_plain(c) && !ends.contains(c)) {
            text.push(c);
        }
    }
    match chars.peek() {
        _ if !text.is_empty() => Ok(Identifier { text, quoted }),
        Some('*' | '%') => Err(MISPLACED_PATTERN),
        _ => Err("a name is missing"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(list: &str) -> Vec<Vec<String>> {
        let names = list.parse::<NameList>().unwrap().0;
        names.into_iter().map(|name| name.into_iter().map(|part| part.text).collect()).collect()
    }

    #[test]
    fn quotes_protect_everything() {
        assert_eq!(texts(r#"a."b.c, d",  "say ""hi""" "#), [vec!["a", "b.c, d"], vec!["say \"hi\""]]);
    }

    #[test]
    fn stray_commas_and_blanks_do_not_matter() {
        assert_eq!(texts("\u{feff}a ,\r\n s . б$,,"), [vec!["a"], vec!["s", "б$"]]);
        assert!(texts("").is_empty());
    }

    #[test]
    fn a_mistake_is_pointed_at() {
        for (list, expected) in [
            ("a b", "a comma is missing at character 3"),
            ("a;b", "a comma is missing at character 2"),
            ("a.", "a name is missing at character 3"),
            ("'a'", "a name is missing at character 1"),
            ("\"a", "a closing double quote is missing"),
            ("public.*", "patterns are not supported"),
        ] {
            let cause = list.parse::<NameList>().unwrap_err().cause;
            assert!(cause.contains(expected), "{cause}");
        }
    }
}
