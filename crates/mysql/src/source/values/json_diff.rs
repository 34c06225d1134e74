//! With `binlog_row_value_options = PARTIAL_JSON`, an update has the old document and a list of edits.

use super::json::{List, Node};
use crate::wire::Input;

const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;
const MOST_STEPS: usize = 150;

/// A document that is unpacked only along the paths that are edited.
enum Tree<'a> {
    Packed(Node<'a>),
    Open { is_object: bool, members: Vec<(Vec<u8>, Tree<'a>)> },
}

enum Step {
    Key(String),
    Index(usize),
    /// So many before the last.
    FromEnd(usize),
}

/// Writes the text of the new document.
pub fn apply_json_diff(text: &mut Vec<u8>, before: &[u8], mut edits: &[u8]) -> Option<()> {
    let mut tree = Tree::Packed(Node::of_document(before));
    while let Some(operation) = edits.take_u8() {
        let path = steps(std::str::from_utf8(edits.take_counted()?).ok()?)?;
        let value = if operation == REMOVE { &[] } else { edits.take_counted()? };
        tree.edit(&path, operation, Tree::Packed(Node::of_document(value)))?;
    }
    tree.write(text, 0)?;
    std::str::from_utf8(text).ok().map(drop)
}

/// From `$.name."other name"[3]`.
fn steps(path: &str) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() && steps.len() < MOST_STEPS {
        if let Some(index) = rest.strip_prefix('[') {
            let (index, after) = index.split_once(']')?;
            steps.push(match index.strip_prefix("last") {
                Some("") => Step::FromEnd(0),
                Some(back) => Step::FromEnd(back.trim_start_matches([' ', '-']).parse().ok()?),
                None => Step::Index(index.parse().ok()?),
            });
            rest = after;
        } else if rest.starts_with(".\"") {
            let mut strings = serde_json::Deserializer::from_str(&rest[1..]).into_iter::<String>();
            steps.push(Step::Key(strings.next()?.ok()?));
            rest = &rest[1 + strings.byte_offset()..];
        } else {
            let key = rest.strip_prefix('.')?;
            let (key, after) = key.split_at(key.find(['.', '[']).unwrap_or(key.len()));
            steps.push(Step::Key(key.into()));
            rest = after;
        }
    }
    rest.is_empty().then_some(steps)
}

impl<'a> Tree<'a> {
    fn unpack(&mut self) -> Option<()> {
        if let Self::Packed(node) = *self
            && (node.is_object() || node.is_array())
        {
            let mut members = Vec::new();
            node.for_each(|key, value| {
                members.push((key.to_vec(), Self::Packed(value)));
                Some(())
            })?;
            *self = Self::Open { is_object: node.is_object(), members };
        }
        Some(())
    }

    fn edit(&mut self, path: &[Step], operation: u8, value: Self) -> Option<()> {
        let Some((step, rest)) = path.split_first() else {
            *self = value;
            return (operation == REPLACE).then_some(());
        };
        self.unpack()?;
        let (key, place, members) = match (step, &mut *self) {
            // The server orders keys by their length first.
            (Step::Key(key), Self::Open { is_object: true, members }) => {
                let key = key.as_bytes();
                (key, members.binary_search_by_key(&(key.len(), key), |(own, _)| (own.len(), own)), members)
            }
            (Step::Index(index), Self::Open { is_object: false, members }) => {
                (&[][..], if *index < members.len() { Ok(*index) } else { Err(members.len()) }, members)
            }
            (Step::FromEnd(back), Self::Open { is_object: false, members }) => {
                (&[][..], members.len().checked_sub(back.checked_add(1)?).ok_or(0), members)
            }
            // In a path, any value is an array of itself.
            (Step::Index(0) | Step::FromEnd(0), _) => return self.edit(rest, operation, value),
            _ => return None,
        };
        match (operation, place) {
            (INSERT, Ok(_)) if rest.is_empty() && matches!(step, Step::Key(_)) => return None,
            (INSERT, Ok(place) | Err(place)) if rest.is_empty() => {
                members.insert(place, (key.to_vec(), value))
            }
            (REMOVE, Ok(place)) if rest.is_empty() => drop(members.remove(place)),
            (_, place) => members[place.ok()?].1.edit(rest, operation, value)?,
        }
        Some(())
    }

    fn write(&self, text: &mut Vec<u8>, depth: usize) -> Option<()> {
        match self {
            Self::Packed(node) => node.write(text, depth),
            Self::Open { is_object, members } => {
                let mut list = List::open(text, *is_object);
                members.iter().try_for_each(|(key, value)| value.write(list.next(key), depth + 1))?;
                list.close();
                Some(())
            }
        }
    }
}
