//! Tells from two descriptions of a table whether its rows changed with no events to show for it.
//! In doubt the answer is yes: a needless snapshot costs time, a missing one costs the truth.

use super::facts::Leaf;
use super::{ColumnFacts, Oid, TableFacts};
use crate::install::Publications;

const TEXT_TYPES: [Oid; 2] = [25, 1043];

/// The reason for a new snapshot, if there is one. `never_written` says that the table is known to
/// have had no row, and `empty_leaves` which of its new partitions are.
pub fn missed_changes(
    old: &TableFacts,
    new: &TableFacts,
    publications: &Publications,
    never_written: bool,
    empty_leaves: &[Oid],
) -> Option<String> {
    let is_new = |oid| !old.leaves.iter().any(|leaf| leaf.oid == oid);
    if new
        .leaves
        .iter()
        .any(|leaf| is_new(leaf.oid) && !leaf.was_born_attached && !empty_leaves.contains(&leaf.oid))
    {
        return Some("a partition with rows was attached".into());
    }
    if never_written {
        // An unlogged partition takes rows that we do not see, until it is rewritten as a logged one.
        return storage(old, new).filter(|_| new.is_partitioned).map(String::from);
    }
    publishing(old, new, publications)
        .or_else(|| storage(old, new))
        .map(String::from)
        .or_else(|| columns(old, new))
}

fn publishing(old: &TableFacts, new: &TableFacts, publications: &Publications) -> Option<&'static str> {
    let was_interrupted =
        |publication| match (old.publications.get(publication), new.publications.get(publication)) {
            (_, None) | (Some(_), Some(0)) => false,
            (before, after) => before != after,
        };
    let key_ids = |table: &TableFacts| -> Vec<_> {
        table.key.iter().map(|name| table.column(name).map(|c| c.id)).collect()
    };
    if was_interrupted(&publications.inserts) {
        Some("it was not published for a time")
    } else if new.has_identity && (was_interrupted(&publications.updates) || !old.has_identity) {
        Some("its updates and deletes could not be captured until now")
    } else if key_ids(old) != key_ids(new) {
        Some("its key changed")
    } else {
        None
    }
}

fn storage(old: &TableFacts, new: &TableFacts) -> Option<&'static str> {
    let is_still_attached =
        |was: &Leaf| new.leaves.iter().any(|leaf| (leaf.oid, leaf.link) == (was.oid, was.link));
    if !old.leaves.iter().all(is_still_attached)
        || !old.leaves_seen_in_stream.iter().all(|oid| new.has_leaf(*oid))
    {
        return Some("a partition was detached or dropped");
    }
    let has_its_file = |leaf: &Leaf| match old.leaves.iter().find(|was| was.oid == leaf.oid) {
        Some(was) => was.file == leaf.file,
        // A table's first file has the table's own number.
        None => leaf.file == leaf.oid || !leaf.was_born_attached,
    };
    if new.leaves.iter().all(has_its_file) {
        return None;
    }
    let is_altered =
        |column: &ColumnFacts| !old.columns.iter().any(|c| (c.id, c.version) == (column.id, column.version));
    if new.columns.iter().any(is_altered) {
        return Some("DDL rewrote its rows");
    }
    // A whole table's truncation is in the stream, and a vacuum changes no value. A partition's is not.
    new.is_partitioned.then_some("a partition was truncated or rewritten")
}

fn columns(old: &TableFacts, new: &TableFacts) -> Option<String> {
    new.columns.iter().find_map(|column| {
        let what = match old.columns.iter().find(|before| before.id == column.id) {
            None if new.filled_columns.contains(&column.name) => "was added with a default",
            None if old.column(&column.name).is_some() => "was replaced by another of that name",
            None if old.columns.iter().any(|before| before.id > column.id) => "is now captured",
            Some(before) if before.type_oid != column.type_oid => {
                let is_still_text =
                    [before, column].iter().all(|column| TEXT_TYPES.contains(&column.type_oid));
                (!is_still_text).then_some("changed its type")?
            }
            _ => return None,
        };
        Some(format!("the column {:?} {what}", column.name))
    })
}
