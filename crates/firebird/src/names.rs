//! Firebird folds unquoted names to upper case, and the other engines to lower case or not at all.

use rowcast_model::{Error, Result, quote_identifier};

use crate::wire::Connection;

/// Firebird has no schemas, so all tables are shown in this one.
pub const SCHEMA: &str = "main";

fn is_plain(name: &str, is_letter: fn(&u8) -> bool) -> bool {
    name.as_bytes().first().is_some_and(is_letter)
        && name.bytes().all(|byte| is_letter(&byte) || byte.is_ascii_digit() || b"_$".contains(&byte))
}

pub fn is_unquotable(stored: &str) -> bool {
    is_plain(stored, u8::is_ascii_uppercase)
}

/// The name under which another engine's table or column is made here, so that it needs no quotes.
pub fn inward(name: &str) -> String {
    if is_plain(name, u8::is_ascii_lowercase) { name.to_ascii_uppercase() } else { name.into() }
}

/// The reverse. `ITEMS` stays as it is if there is an `"items"` beside it.
pub fn outward<'a>(name: &str, mut siblings: impl Iterator<Item = &'a str>) -> String {
    let lower = name.to_ascii_lowercase();
    if is_plain(name, u8::is_ascii_uppercase) && !siblings.any(|other| other == lower) {
        lower
    } else {
        name.into()
    }
}

/// The place of the stored name that is meant: the very same, or else the same in any letter case.
pub fn find<'a>(name: &str, stored: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    let upper = inward(name);
    (stored.clone().position(|own| own == name))
        .or_else(|| stored.clone().position(|own| own == upper))
        .or_else(|| stored.clone().position(|own| own.eq_ignore_ascii_case(name)))
}

pub type Fold = fn(&str) -> String;

/// `inward`, but dialect 1 has no names in mixed case.
pub fn folding(connection: &Connection) -> Fold {
    if connection.facts.dialect == 1 { str::to_ascii_uppercase } else { inward }
}

/// As `folding`, for a name that Firebird can hold.
pub fn usable(connection: &Connection, name: &str) -> Result<String> {
    let most = if connection.facts.is_from_version_4() { "63 characters" } else { "31 bytes" };
    if !connection.facts.has_room_for(name) || name.is_empty() || name.ends_with(' ') {
        return Err(Error::failed(format!(
            "Firebird cannot have the name {name:?}: it allows 1 to {most}, with no space at the end"
        ))
        .with_fix("rename that table or column, or leave it out"));
    }
    if connection.facts.dialect == 1 && !is_unquotable(&name.to_ascii_uppercase()) {
        return Err(Error::failed(format!(
            "the name {name:?} needs quotes, which SQL dialect 1 does not have"
        ))
        .with_fix("give it a name of letters, digits and _ that starts with a letter, or leave it out"));
    }
    Ok(folding(connection)(name))
}

/// A name of 31 bytes at most, that shows the start of `of` and differs for any other `of`.
pub fn derived(prefix: &str, of: &str) -> String {
    let plain = of.trim_start_matches("REPL$").chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_');
    let stem: String = plain.take(20usize.saturating_sub(prefix.len())).collect();
    format!("{prefix}{}_{}", stem.to_ascii_uppercase(), &digest(of.as_bytes())[..10])
}

/// SHA-256, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    data_encoding::HEXUPPER.encode(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref())
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn joined(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(parts).join(separator)
}

pub fn name_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    joined(names.into_iter().map(|name| quote_identifier(name.as_ref())), ", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_comes_back_as_it_went() {
        for name in ["items", "order$2", "Items", "_deleted_at", "товары", "a b", "hr.staff"] {
            assert_eq!(outward(&inward(name), [].into_iter()), name);
        }
        let twins = ["ITEMS", "items"];
        for (place, name) in twins.iter().enumerate() {
            assert_eq!(find(&outward(name, twins.into_iter()), twins.into_iter()), Some(place));
        }
    }

    #[test]
    fn long_names_that_start_alike_stay_apart() {
        let [a, b] = ["1", "2"].map(|end| derived("REPL$T_", &format!("{}{end}", "X".repeat(30))));
        assert!(a != b && a.len() == 31, "{a} {b}");
    }
}
