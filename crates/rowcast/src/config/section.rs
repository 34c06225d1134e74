//! One table of the config, whose every error points at a line.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use rowcast_model::{Error, Result, nearest};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::document::Document;
use super::{values, variables};

const URL_KEYS: [&str; 7] = ["url", "parent", "archive", "catalog", "primary_catalog", "store", "tier_to"];

pub struct Section<'a> {
    document: &'a Document,
    /// None for a section that the file leaves out.
    table: Option<&'a DeTable<'a>>,
    /// As in its header; empty at the top.
    name: String,
    offset: usize,
}

impl<'a> Section<'a> {
    pub fn top(document: &'a Document, table: &'a DeTable<'a>) -> Self {
        Self { document, table: Some(table), name: String::new(), offset: 0 }
    }

    pub fn directory(&self) -> &Path {
        self.document.directory()
    }

    /// In the file's order.
    pub fn keys(&self) -> Vec<&'a str> {
        let mut keys: Vec<_> = self.table.into_iter().flat_map(DeTable::keys).collect();
        keys.sort_by_key(|key| key.span().start);
        keys.into_iter().map(|key| key.get_ref().as_ref()).collect()
    }

    /// The names of its sections, each of which also names a directory. `noun` reads like "source".
    pub fn directory_names(&self, noun: &str) -> Result<Vec<&'a str>> {
        let names = self.keys();
        for (place, name) in names.iter().enumerate() {
            let invalid = |error: Error| Error {
                fix: error.fix,
                ..self.error(name, format!("the {noun}'s name is not valid"))
            };
            values::name(name).map_err(invalid)?;
            if let Some(other) = names[..place].iter().find(|other| other.eq_ignore_ascii_case(name)) {
                let cause = format!("the {noun}s {other} and {name} differ only in case");
                return Err(self.error(name, cause).with_fix("rename one of them"));
            }
        }
        Ok(names)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Points at the key, or if that is missing at the section's header.
    pub fn error(&self, key: &str, cause: impl Display) -> Error {
        self.document.error(self.offset_of(key), cause)
    }

    pub fn allow_only(&self, known: &[&str]) -> Result<()> {
        let Some(key) = self.keys().into_iter().find(|key| !known.contains(key)) else { return Ok(()) };
        let fix = match (super::home_of(key), nearest(key, known.iter().copied())) {
            (Some(home), right) if right != Some(&format!("{key}s")) => format!("move it {home}"),
            (_, Some(right)) => format!("did you mean {right}?"),
            (_, None) => format!("use only these: {}", known.join(", ")),
        };
        let place = if self.name.is_empty() { String::new() } else { format!(" in [{}]", self.name) };
        let shown = if crate::sources::may_hold_secret(key) { "<URL>" } else { key };
        Err(self.error(key, format!("unknown key {shown:?}{place}")).with_fix(fix))
    }

    pub fn section(&self, key: &str) -> Result<Self> {
        let name = if self.name.is_empty() { key.into() } else { format!("{}.{key}", self.name) };
        let table = match self.get(key).map(Spanned::get_ref) {
            None => None,
            Some(DeValue::Table(table)) => Some(table),
            Some(_) => {
                let header = match name.split('.').collect::<Vec<_>>()[..] {
                    ["sources", ..] => "sources.NAME",
                    ["sinks", _] => "sinks.NAME",
                    ["sites", _, "journals", ..] => "sites.NAME.journals.JOURNAL",
                    ["sites", _, "folders", ..] => "sites.NAME.folders.ID",
                    ["sites", ..] => "sites.NAME",
                    _ => &name,
                };
                let fix = format!("write [{header}] on a line of its own, and its keys below it");
                return Err(self.error(key, format!("{name} is not a section")).with_fix(fix));
            }
        };
        Ok(Self { document: self.document, table, name, offset: self.offset_of(key) })
    }

    /// Gives the value to `parse` as text, with its variables filled in.
    pub fn value<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(|value| self.parse(key, value, &parse)).transpose()
    }

    /// An array, or one comma-separated string. `check` sees each on its own, so that its line is known.
    pub fn list<L>(&self, key: &str, check: impl Fn(&L) -> Result<()>) -> Result<L>
    where
        L: Default + FromIterator<L> + std::str::FromStr<Err = Error>,
    {
        let parse = |text: &str| values::list(text).and_then(|list| check(&list).map(|()| list));
        match self.get(key).map(Spanned::get_ref) {
            Some(DeValue::Array(items)) => items.iter().map(|item| self.parse(key, item, parse)).collect(),
            _ => Ok(self.value(key, parse)?.unwrap_or_default()),
        }
    }

    /// An array, or one string, as one comma-separated text.
    pub fn joined<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let Some(DeValue::Array(items)) = self.get(key).map(Spanned::get_ref) else {
            return self.value(key, parse);
        };
        let items = items.iter().map(|item| self.parse(key, item, |text| Ok(text.to_owned())));
        let text = items.collect::<Result<Vec<_>>>()?.join(",");
        parse(&text).map(Some).map_err(|error| self.blame(key, error))
    }

    /// Its keys and their values. A dotted key is one key, whether or not it is quoted.
    pub fn pairs(&self) -> Result<Vec<(String, String)>> {
        let mut pairs = Vec::new();
        for key in self.keys() {
            if let Some(DeValue::Table(_)) = self.get(key).map(Spanned::get_ref) {
                let inner = self.section(key)?.pairs()?.into_iter();
                pairs.extend(inner.map(|(rest, value)| (format!("{key}.{rest}"), value)));
            } else {
                pairs.extend(self.value(key, |text| Ok((key.to_owned(), text.to_owned())))?);
            }
        }
        Ok(pairs)
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.value(key, |text| values::choice(text, [("true", true), ("false", false)]))? == Some(true))
    }

    /// Puts the key and its line in front of the error.
    pub fn blame(&self, key: &str, error: Error) -> Error {
        Error { fix: error.fix, ..self.error(key, format!("{key}: {}", error.cause)) }
    }

    pub fn path(&self, key: &str) -> Result<Option<PathBuf>> {
        self.value(key, |text| values::path(text, self.directory()))
    }

    pub fn readable_file(&self, key: &str) -> Result<Option<PathBuf>> {
        self.value(key, |text| values::readable_file(text, self.directory()))
    }

    fn parse<T>(&self, key: &str, value: &Spanned<DeValue>, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
        let text = match value.get_ref() {
            DeValue::String(text) => {
                variables::expand(text, URL_KEYS.contains(&key), |name| std::env::var(name))
            }
            DeValue::Integer(number) if number.radix() == 10 => Ok(number.as_str().into()),
            DeValue::Boolean(truth) if self.name.starts_with("sinks.") => Ok(truth.to_string()),
            other => Err(Error::usage(format!("a TOML {} is not allowed here", other.type_str()))
                .with_fix("write one value, in double quotes")),
        };
        text.and_then(|text| parse(&text)).map_err(|error| Error {
            fix: error.fix,
            ..self.document.error(value.span().start, format!("{key}: {}", error.cause))
        })
    }

    fn get(&self, key: &str) -> Option<&'a Spanned<DeValue<'a>>> {
        self.table?.get(key)
    }

    fn offset_of(&self, key: &str) -> usize {
        self.table.and_then(|table| table.get_key_value(key)).map_or(self.offset, |(key, _)| key.span().start)
    }
}
