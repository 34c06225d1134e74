//! `REPL$VERSION`. Writing a row costs far more than its bytes do, and keys mostly come in runs, so one row
//! holds a page: the versions of up to ten keys that differ in one digit.
//!
//! `ROW_KEY` is like `7:12\0`: the table's id and the key, with NUL for that digit. One column is faster to
//! index than two, and no encoding can refuse bytes. `CUT` is the page's highest, and `SOURCE` is NULL unless
//! all its versions have the same.

use std::collections::HashMap;

use ring::digest::{SHA256, digest};
use rowcast_model::{Error, Result};
use rowcast_sites::engine::{StoredVersion, VersionFilter, VersionWrite};
use rowcast_sites::{Cut, Key, TableId};

use crate::site::PostgresSite;
use crate::site::link::Access;
use crate::wire::{BinaryRows, Format, Parameter};

pub const VERSIONS: &str = "repl$version";
/// An index entry has room for 2,700 bytes.
const LONGEST_INDEXED_KEY: usize = 1024;
const PATTERN: &str = "coalesce(long_key, substr(row_key, position(':' IN row_key) + 1))";

/// Each version with its key's digit, or with 0 if the key has none.
type Entries = Vec<(u8, StoredVersion)>;

struct Page {
    /// With NUL for the digit.
    pattern: Vec<u8>,
    row_key: Vec<u8>,
    /// Empty if the page has no row.
    entries: Entries,
}

/// The pages of some keys, as they are stored. A write nearly always follows a read of the same keys.
pub struct Pages {
    table: TableId,
    pages: Vec<Page>,
    by_pattern: HashMap<Vec<u8>, usize>,
}

/// Makes `pattern` that of the key's page, and returns the digit that it lacks: the last of the longest number.
fn split(key: &Key, pattern: &mut Vec<u8>) -> u8 {
    key.as_str().as_bytes().clone_into(pattern);
    let (mut run, mut longest, mut place) = (0, 1, None);
    for (index, byte) in pattern.iter().enumerate() {
        run = if byte.is_ascii_digit() { run + 1 } else { 0 };
        if run >= longest {
            (longest, place) = (run, Some(index));
        }
    }
    place.map_or(0, |place| std::mem::take(&mut pattern[place]))
}

fn key_of(pattern: &[u8], digit: u8) -> Result<Key> {
    let bytes = pattern.iter().map(|&byte| if byte == 0 { digit } else { byte }).collect();
    String::from_utf8(bytes).map(Key::from_stored).map_err(damaged)
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::failed(format!("a row of REPL$VERSION cannot be read: {error}"))
        .with_fix("restore the REPL$ tables from a backup, if they were edited")
}

impl Page {
    /// A long key is indexed by its hash, under a first character that no key has.
    fn empty(prefix: &str, pattern: Vec<u8>) -> Self {
        let row_key = match pattern.len() > LONGEST_INDEXED_KEY {
            true => [prefix.as_bytes(), b"#", digest(&SHA256, &pattern).as_ref()].concat(),
            false => [prefix.as_bytes(), &pattern].concat(),
        };
        Self { pattern, row_key, entries: Entries::new() }
    }

    fn long_key(&self) -> Option<&[u8]> {
        Some(&self.pattern[..]).filter(|pattern| pattern.len() > LONGEST_INDEXED_KEY)
    }

    fn cut(&self) -> i64 {
        self.entries.iter().map(|(_, version)| version.cut.0 as i64).max().unwrap_or(0)
    }

    fn source(&self) -> Option<u32> {
        let first = self.entries.first()?.1.source?;
        self.entries.iter().all(|(_, version)| version.source == Some(first)).then_some(first.0)
    }

    fn detail(&self) -> Result<Vec<u8>> {
        let room = self.entries.iter().map(|(_, version)| version.detail.len() + 16).sum();
        postcard::to_extend(&self.entries, Vec::with_capacity(room)).map_err(damaged)
    }
}

impl Pages {
    /// Each key's page and digit, if all are here.
    fn locate(&self, table: TableId, keys: &[&Key]) -> Option<Vec<(usize, u8)>> {
        let mut pattern = Vec::new();
        let place = |key: &&Key| {
            let digit = split(key, &mut pattern);
            Some((*self.by_pattern.get(&pattern).filter(|_| table == self.table)?, digit))
        };
        keys.iter().map(place).collect()
    }
}

impl PostgresSite {
    /// Also returns each key's page and digit.
    fn take_pages(&mut self, table: TableId, keys: &[&Key]) -> Result<(Pages, Vec<(usize, u8)>)> {
        if let Some(pages) = self.transaction.pages.take()
            && let Some(places) = pages.locate(table, keys)
        {
            return Ok((pages, places));
        }
        let (mut pages, mut by_pattern) = (Vec::new(), HashMap::new());
        let (prefix, mut pattern, mut places) =
            (format!("{}:", table.0), Vec::new(), Vec::with_capacity(keys.len()));
        for key in keys {
            let digit = split(key, &mut pattern);
            let page = by_pattern.get(&pattern).copied().unwrap_or_else(|| {
                by_pattern.insert(pattern.clone(), pages.len());
                pages.push(Page::empty(&prefix, pattern.clone()));
                pages.len() - 1
            });
            places.push((page, digit));
        }
        let query =
            format!("SELECT {PATTERN}, detail FROM {} WHERE row_key = ANY ($1)", self.link.own(VERSIONS));
        let row_keys = Parameter::binaries(pages.iter().map(|page| &page.row_key));
        self.link.query(Access::ByKey, &query, &[row_keys], Format::Binary, |mut row| {
            let page = *by_pattern.get(row.bytes()).ok_or_else(|| damaged("its key is another's"))?;
            pages[page].entries = postcard::from_bytes(row.bytes()).map_err(damaged)?;
            Ok(())
        })?;
        Ok((Pages { table, pages, by_pattern }, places))
    }

    pub(super) fn read_versions(
        &mut self,
        table: TableId,
        keys: &[&Key],
    ) -> Result<Vec<Option<StoredVersion>>> {
        let (pages, places) = self.take_pages(table, keys)?;
        let find = |(page, digit): (usize, u8)| {
            pages.pages[page].entries.iter().find(|entry| entry.0 == digit).map(|entry| entry.1.clone())
        };
        let versions = places.into_iter().map(find).collect();
        self.transaction.pages = Some(pages);
        Ok(versions)
    }

    pub(super) fn write_versions(&mut self, table: TableId, writes: &[VersionWrite<'_>]) -> Result<()> {
        let keys: Vec<&Key> = writes.iter().map(|write| write.key).collect();
        self.change_versions(table, &keys, |index| Some(writes[index].version.clone()))
    }

    /// `version_of` is given a key's place, and returns `None` to delete its version.
    pub(super) fn change_versions(
        &mut self,
        table: TableId,
        keys: &[&Key],
        version_of: impl Fn(usize) -> Option<StoredVersion>,
    ) -> Result<()> {
        let (Pages { mut pages, .. }, places) = self.take_pages(table, keys)?;
        // For each page that changes, whether it has a row.
        let mut is_stored = vec![None; pages.len()];
        for (index, (page, digit)) in places.into_iter().enumerate() {
            let entries = &mut pages[page].entries;
            is_stored[page].get_or_insert(!entries.is_empty());
            entries.retain(|entry| entry.0 != digit);
            entries.extend(version_of(index).map(|version| (digit, version)));
        }
        let those = |was_stored: bool, is_empty: bool| -> Vec<&Page> {
            let pages = pages.iter().zip(&is_stored).filter(|(_, is_stored)| **is_stored == Some(was_stored));
            pages.map(|(page, _)| page).filter(|page| page.entries.is_empty() == is_empty).collect()
        };
        self.store_pages(table, [those(true, true), those(true, false), those(false, false)])
    }

    fn store_pages(&mut self, TableId(table): TableId, [emptied, known, new]: [Vec<&Page>; 3]) -> Result<()> {
        let versions = self.link.own(VERSIONS);
        let target = format!("{versions} (table_id, cut, source, row_key, detail, long_key)");
        let row_keys = |pages: &[&Page]| Parameter::binaries(pages.iter().map(|page| &page.row_key));
        if !emptied.is_empty() {
            self.link
                .change(&format!("DELETE FROM {versions} WHERE row_key = ANY ($1)"), &[row_keys(&emptied)])?;
        }
        if !known.is_empty() {
            // An upsert has no join for the planner to get wrong.
            let statement = format!(
                "INSERT INTO {target} SELECT {table}, * FROM unnest($1, $2, $3, $4, $5)
                 ON CONFLICT (row_key) DO UPDATE SET cut = excluded.cut, source = excluded.source, detail = excluded.detail"
            );
            let parameters = [
                Parameter::integers(known.iter().map(|page| page.cut())),
                Parameter::optional_integers(known.iter().map(|page| page.source().map(i64::from))),
                row_keys(&known),
                Parameter::binaries(known.iter().map(|page| page.detail()).collect::<Result<Vec<_>>>()?),
                Parameter::optional_binaries(known.iter().map(|page| page.long_key())),
            ];
            self.link.change(&statement, &parameters)?;
        }
        if !new.is_empty() {
            let mut rows = BinaryRows::new();
            for page in new {
                rows.push(&[
                    Some(&table.to_be_bytes()),
                    Some(&page.cut().to_be_bytes()),
                    page.source().map(u32::to_be_bytes).as_ref().map(|bytes| &bytes[..]),
                    Some(&page.row_key),
                    Some(&page.detail()?),
                    page.long_key(),
                ]);
            }
            self.link.copy_ahead(&format!("COPY {target} FROM STDIN (FORMAT binary)"), &rows.finish())?;
        }
        Ok(())
    }

    pub(super) fn scan_pages(
        &mut self,
        filter: &VersionFilter<'_>,
        visit: &mut dyn FnMut(TableId, Key, StoredVersion) -> Result<()>,
    ) -> Result<()> {
        let range = match (filter.tables, filter.after) {
            // From the start, one table's versions are fewer than all.
            ([TableId(table)], Cut(0)) => {
                format!("row_key > '{table}:' AND row_key < '{table};' AND cut + 0")
            }
            _ => "cut".into(),
        };
        let query = format!(
            "SELECT table_id, {PATTERN}, detail
             FROM {} WHERE {range} > $1 AND table_id = ANY ($2) AND source IS DISTINCT FROM $3",
            self.link.own(VERSIONS)
        );
        let parameters = [
            Parameter::integer(filter.after.0 as i64),
            Parameter::integers(filter.tables.iter().map(|table| table.0.into())),
            Parameter::integer(filter.except_source.map_or(-1, |site| site.0.into())),
        ];
        let is_wanted = |version: &StoredVersion| {
            version.cut > filter.after && filter.except_source.is_none_or(|site| version.source != Some(site))
        };
        Ok(self.link.query(Access::ByKey, &query, &parameters, Format::Binary, |mut row| {
            let (table, pattern) = (TableId(row.integer()? as u32), row.bytes());
            let entries: Entries = postcard::from_bytes(row.bytes()).map_err(damaged)?;
            let mut wanted = entries.into_iter().filter(|(_, version)| is_wanted(version));
            wanted.try_for_each(|(digit, version)| visit(table, key_of(pattern, digit)?, version))
        })?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_its_page_and_a_digit() {
        for (text, page) in [
            ("7", "_"),
            ("-120", "-12_"),
            ("345,2", "34_,2"),
            ("1,2", "1,_"),
            ("\"я-09x\"", "\"я-0_x\""),
            ("n", "n"),
        ] {
            let (key, mut pattern) = (Key::from_stored(text.into()), Vec::new());
            let digit = split(&key, &mut pattern);
            assert_eq!(
                (key_of(&pattern, digit).unwrap(), pattern),
                (key, page.replace('_', "\0").into_bytes())
            );
        }
    }
}
