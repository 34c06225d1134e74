//! `REPLACE` deletes the rows in its way without firing a delete trigger. So before each write, guards
//! journal every row that the new one conflicts with, as a suspect. They cannot know the statement's
//! conflict clause; the reader works out which suspects were really deleted.

use rowcast_model::quote_identifier;

use super::ROW;
use super::rows::{all, equals, is_at};
use super::statements::{Statements, fallbacks};
use crate::journal::Op;
use crate::schema::{Definition, Input, Stored, Unique, cannot_fail, quote_text};

/// SQLite loads every column past this many for a trigger that names any one of them.
const COLUMNS_LOADED_ON_DEMAND: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Write {
    Insert,
    Update,
}

pub fn before_insert(write: &Statements) -> String {
    write
        .table
        .uniques
        .iter()
        .map(|unique| suspect(write, &is_in_way_of_insert(write.table, unique)))
        .collect()
}

pub fn is_in_way_of_insert(table: &Definition, unique: &Unique) -> String {
    conflicts(table, unique, Write::Insert)
}

/// The trigger's event and body. It fires only for an update that can touch the index.
pub fn before_update(write: &Statements, unique: &Unique) -> (String, String) {
    update_guard(write.table, unique, |condition| suspect(write, condition))
}

/// As `before_update`, with the statement that `note` gives for the `ROW` that meets a condition.
pub fn update_guard(table: &Definition, unique: &Unique, note: impl Fn(&str) -> String) -> (String, String) {
    let is_itself = is_at(table, |name| format!("old.{name}"));
    let body = note(&format!("{} AND NOT ({is_itself})", conflicts(table, unique, Write::Update)));
    if unique.inputs.is_empty() || unique.inputs.iter().any(|input| input.is_generated) {
        // SQLite computes a generated column of `new` from only those columns that triggers name.
        let mentions = Statements { layout: 0, table }.mention_columns(COLUMNS_LOADED_ON_DEMAND + 1);
        return ("BEFORE UPDATE".into(), body + &mentions);
    }
    let mut names = input_names(unique);
    if unique.inputs.iter().any(|input| input.is_rowid) {
        names.push("rowid, _rowid_, oid".into());
    }
    (format!("BEFORE UPDATE OF {}", names.join(", ")), body)
}

fn suspect(write: &Statements, condition: &str) -> String {
    if write.table.is_keyless() || write.table.keeps_old_rows {
        write.stored_row(&Op::Suspect.literal(), condition)
    } else {
        write.stored_key(Op::Suspect, condition)
    }
}

fn input_names(unique: &Unique) -> Vec<String> {
    unique.inputs.iter().map(|input| quote_identifier(&input.name)).collect()
}

/// Whether `ROW` is in the way of `new`.
fn conflicts(table: &Definition, unique: &Unique, write: Write) -> String {
    let terms = unique.terms.iter().map(|term| {
        let new = match term.input {
            Some(input) => new_value(&unique.inputs[input]),
            None => new_expression(&term.sql, table, unique, write),
        };
        equals(&term.sql, &new, &term.collation)
    });
    let matches = all(terms.chain(unique.predicate.iter().map(|predicate| format!("({predicate})"))));
    let Some(index) = &unique.index else { return matches };
    // An index can be dropped, and then its columns. Without it the search would scan the table for
    // each row written, and its expressions might fail, so the search goes with it.
    let is_indexed = still_exists(index);
    let scope = fallbacks(input_names(unique).into_iter().chain(["rowcast_absent".into()])).join(", ");
    let search = format!("FROM {} AS {ROW} WHERE {matches}", table.quoted_name());
    let find = |name: &str| format!("(SELECT (SELECT {name} {search}) FROM (SELECT {scope}) AS new)");
    is_at(table, |name| format!("CASE WHEN {is_indexed} THEN {} END", find(name)))
}

/// `sqlite_master` has no index, so the row where it was last seen is tried before the others.
fn still_exists(index: &Stored) -> String {
    let among = |rows: &str| {
        format!("EXISTS (SELECT 1 FROM sqlite_master WHERE {rows} AND sql = {})", quote_text(&index.sql))
    };
    format!("{} OR {}", among(&format!("rowid = {}", index.rowid)), among("type = 'index'"))
}

fn new_value(input: &Input) -> String {
    let value = format!("new.{}", quote_identifier(&input.name));
    input
        .null_becomes
        .as_ref()
        .map_or_else(|| value.clone(), |default| format!("coalesce({value}, {default})"))
}

fn new_expression(expression: &str, table: &Definition, unique: &Unique, write: Write) -> String {
    // A needless suspect does no harm, so the predicate is asked only if it may keep the expression from failing.
    let predicate = unique.predicate.as_deref().filter(|_| !cannot_fail(expression)).unwrap_or("1");
    let (mut plain, mut typed, mut casts_keep_values) = (Vec::new(), Vec::new(), Vec::new());
    for input in &unique.inputs {
        let (name, mut value) = (quote_identifier(&input.name), new_value(input));
        if input.is_rowid && write == Write::Insert {
            // A rowid that SQLite has yet to choose shows as -1.
            let next =
                format!("SELECT coalesce(max({ROW}.{name}), 0) + 1 FROM {} AS {ROW}", table.quoted_name());
            value = format!("coalesce(nullif({value}, -1), ({next}))");
        }
        plain.push(format!("{value} AS {name}"));
        // The columns of `new` have no affinity, so without a cast 1 would not equal '1'.
        if let Some(affinity) = table.affinity(&input.name) {
            let cast = format!("CAST({value} AS {affinity})");
            casts_keep_values.push(format!("typeof({cast}) = typeof({value})"));
            value = cast;
        }
        typed.push(format!("{value} AS {name}"));
    }
    let over = |mut inputs: Vec<String>| {
        inputs.push("1".into());
        format!("(SELECT {expression} FROM (SELECT {}) WHERE {predicate})", inputs.join(", "))
    };
    if casts_keep_values.is_empty() {
        return over(plain);
    }
    format!("CASE WHEN {} THEN {} ELSE {} END", all(casts_keep_values), over(typed), over(plain))
}
