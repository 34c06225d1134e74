//! Conditions that pick out one stored row.

use rowcast_model::quote_identifier;

use crate::schema::{Definition, KeyPart};

/// The alias of the application's table, which may itself be called `new` or `old`.
pub const ROW: &str = "rowcast_row";

pub fn all(conditions: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(conditions).join(" AND ")
}

pub fn equals(left: &str, right: &str, collation: &str) -> String {
    format!("{left} = {right} COLLATE {}", quote_identifier(collation))
}

/// Whether `ROW` has the rowid, or failing that the key, whose parts `value` gives by column name.
pub fn is_at(table: &Definition, value: impl Fn(&str) -> String) -> String {
    match &table.rowid {
        Some(rowid) => format!("{ROW}.{rowid} = {}", value(rowid)),
        None => all(table.key.iter().map(|part| {
            let name = table.quoted_column(part.column);
            equals(&format!("{ROW}.{name}"), &value(&name), &part.collation)
        })),
    }
}

/// Readers compare keys exactly, so to them `'a'` is not `'A'` and 1 is not 1.0.
pub fn is_identical(table: &Definition, part: &KeyPart, left: &str, right: &str) -> String {
    let same_value = format!("+{left} IS +{right} COLLATE BINARY");
    if table.mixes_numbers(part.column) {
        format!("{same_value} AND typeof({left}) = typeof({right})")
    } else {
        same_value
    }
}

/// Whether `ROW` has exactly the key whose parts `value` gives by their place.
pub fn has_exact_key(table: &Definition, value: impl Fn(usize) -> String) -> String {
    all(table.key.iter().enumerate().map(|(place, part)| {
        let (stored, value) = (format!("{ROW}.{}", table.quoted_column(part.column)), value(place));
        all([equals(&stored, &value, &part.collation), is_identical(table, part, &stored, &value)])
    }))
}

pub fn keeps_key(table: &Definition) -> String {
    all(table.key.iter().map(|part| {
        let name = table.quoted_column(part.column);
        is_identical(table, part, &format!("new.{name}"), &format!("old.{name}"))
    }))
}
