//! The bodies of this crate's targets in `fuzz/`.

use crate::{Identifier, NameCase, NameList, PatternList, Position, quote_identifier};

/// A position has one spelling, and two of them sort as their texts do.
pub fn positions(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut previous: Option<Position> = None;
    for line in text.lines() {
        let Ok(position) = line.parse::<Position>() else { continue };
        assert_eq!(position.to_string(), line.strip_suffix(Position::HALFWAY).unwrap_or(line));
        assert!(position.index <= Position::LAST_INDEX);
        if let Some(previous) = previous.replace(position) {
            assert_eq!(previous.cmp(&position), previous.text().cmp(&position.text()));
        }
    }
}

/// A list reads back from its own spelling, and a pattern matches its own text.
pub fn name_lists(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(list) = text.parse::<NameList>() {
        let spell =
            |part: &Identifier| if part.quoted { quote_identifier(&part.text) } else { part.text.clone() };
        let names = list.names().iter().map(|name| name.iter().map(spell).collect::<Vec<_>>().join("."));
        assert_eq!(names.collect::<Vec<_>>().join(",").parse().as_ref(), Ok(&list));
        if !text.contains('?') {
            assert_eq!(text.parse(), Ok(PatternList::from(list)));
        }
    }
    for pattern in text.parse::<PatternList>().unwrap_or_default().0.iter().flatten() {
        assert!(pattern.matches(&pattern.to_string()));
        pattern.folded(NameCase::FoldsToLower).occurs_in(&text);
    }
}
