//! With `binlog_row_value_options = PARTIAL_JSON`, an update has the old document and a list of edits.

use super::json::{List, Node, longest_text};
use crate::wire::Input;

const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;
const MOST_STEPS: usize = 150;
/// A type and an offset.
const LEAST_ENTRY_BYTES: usize = 3;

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
    let (mut packed_bytes, longest) = (before.len() + edits.len(), longest_text(before.len() + edits.len()));
    let mut tree = Tree::Packed(Node::of_document(before));
    while let Some(operation) = edits.take_u8() {
        let path = steps(std::str::from_utf8(edits.take_counted()?).ok()?)?;
        let value = if operation == REMOVE { &[] } else { edits.take_counted()? };
        tree.edit(&path, operation, Tree::Packed(Node::of_document(value)), &mut packed_bytes)?;
    }
    tree.write(text, 0, longest)?;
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
    /// `packed_bytes` counts down, so that entries that share their bytes cannot fill the memory.
    fn unpack(&mut self, packed_bytes: &mut usize) -> Option<()> {
        if let Self::Packed(node) = *self
            && (node.is_object() || node.is_array())
        {
            let mut members = Vec::new();
            node.for_each(|key, value| {
                *packed_bytes = packed_bytes.checked_sub(LEAST_ENTRY_BYTES + key.len())?;
                members.push((key.to_vec(), Self::Packed(value)));
                Some(())
            })?;
            *self = Self::Open { is_object: node.is_object(), members };
        }
        Some(())
    }

    fn edit(&mut self, path: &[Step], operation: u8, value: Self, packed_bytes: &mut usize) -> Option<()> {
        let Some((step, rest)) = path.split_first() else {
            *self = value;
            return (operation == REPLACE).then_some(());
        };
        self.unpack(packed_bytes)?;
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
            (Step::Index(0) | Step::FromEnd(0), _) => return self.edit(rest, operation, value, packed_bytes),
            _ => return None,
        };
        match (operation, place) {
            (INSERT, Ok(_)) if rest.is_empty() && matches!(step, Step::Key(_)) => return None,
            (INSERT, Ok(place) | Err(place)) if rest.is_empty() => {
                members.insert(place, (key.to_vec(), value))
            }
            (REMOVE, Ok(place)) if rest.is_empty() => drop(members.remove(place)),
            (_, place) => members[place.ok()?].1.edit(rest, operation, value, packed_bytes)?,
        }
        Some(())
    }

    fn write(&self, text: &mut Vec<u8>, depth: usize, longest: usize) -> Option<()> {
        match self {
            Self::Packed(node) => node.write(text, depth, longest),
            Self::Open { is_object, members } => {
                let mut list = List::open(text, *is_object);
                members
                    .iter()
                    .try_for_each(|(key, value)| value.write(list.next(key), depth + 1, longest))?;
                list.close();
                Some(())
            }
        }
    }
}
