//! `REPL$VERSION`. Its `ROW_KEY` is like `7:"tea"`: the table's id and the row's key in one column, which is
//! faster to index than two, and as bytes, which no encoding can refuse.

use std::collections::HashMap;

use ring::digest::{SHA256, digest};
use rowcast_model::Result;
use rowcast_sites::engine::{StoredVersion, VersionFilter, VersionWrite};
use rowcast_sites::{Cut, Key, SiteId, TableId};

use crate::site::link::{Access, Link};
use crate::wire::{BinaryRows, Fields, Format, Parameter};

pub const VERSIONS: &str = "repl$version";
/// An index entry has room for 2,700 bytes.
const LONGEST_INDEXED_KEY: usize = 1024;

/// A long key is indexed by its hash, under a first character that no key has.
fn indexed(prefix: &str, key: &Key) -> Vec<u8> {
    match long(key) {
        Some(bytes) => [prefix.as_bytes(), b"#", digest(&SHA256, bytes).as_ref()].concat(),
        None => [prefix, key.as_str()].concat().into_bytes(),
    }
}

fn prefix(TableId(table): TableId) -> String {
    format!("{table}:")
}

fn long(key: &Key) -> Option<&[u8]> {
    Some(key.as_str().as_bytes()).filter(|bytes| bytes.len() > LONGEST_INDEXED_KEY)
}

#[inline]
fn read_version(row: &mut Fields<'_>) -> Result<StoredVersion> {
    Ok(StoredVersion {
        cut: Cut(row.integer()? as u64),
        source: row.optional_integer().map(|site| SiteId(site as u32)),
        detail: row.bytes().into(),
    })
}

impl Link {
    pub fn versions(&mut self, table: TableId, keys: &[&Key]) -> Result<Vec<Option<StoredVersion>>> {
        let (prefix, mut found) = (prefix(table), HashMap::new());
        let keys: Vec<Vec<u8>> = keys.iter().map(|key| indexed(&prefix, key)).collect();
        if !keys.is_empty() {
            let query = format!(
                "SELECT row_key, cut, source, detail FROM {} WHERE row_key = ANY ($1)",
                self.own(VERSIONS)
            );
            self.query(Access::ByKey, &query, &[Parameter::binaries(&keys)], Format::Binary, |mut row| {
                found.insert(row.bytes().to_vec(), read_version(&mut row)?);
                Ok(())
            })?;
        }
        Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
    }

    pub fn put_versions(&mut self, table: TableId, writes: &[VersionWrite<'_>]) -> Result<()> {
        let (prefix, TableId(table)) = (prefix(table), table);
        let target = format!("{} (table_id, cut, source, row_key, detail, long_key)", self.own(VERSIONS));
        let (new, known): (Vec<_>, Vec<_>) = writes.iter().partition(|write| write.is_new);
        if !new.is_empty() {
            let mut rows = BinaryRows::new();
            for VersionWrite { key, version, .. } in new {
                rows.push(&[
                    Some(&table.to_be_bytes()),
                    Some(&version.cut.0.to_be_bytes()),
                    version.source.map(|site| site.0.to_be_bytes()).as_ref().map(|bytes| &bytes[..]),
                    Some(&indexed(&prefix, key)),
                    Some(&version.detail),
                    long(key),
                ]);
            }
            self.copy_ahead(&format!("COPY {target} FROM STDIN (FORMAT binary)"), &rows.finish())?;
        }
        if known.is_empty() {
            return Ok(());
        }
        // An upsert has no join for the planner to get wrong.
        let statement = format!(
            "INSERT INTO {target} SELECT {table}, * FROM unnest($1, $2, $3, $4, $5)
             ON CONFLICT (row_key)
             DO UPDATE SET cut = excluded.cut, source = excluded.source, detail = excluded.detail"
        );
        let versions = || known.iter().map(|write| &write.version);
        let parameters = [
            Parameter::integers(versions().map(|version| version.cut.0 as i64)),
            Parameter::optional_integers(versions().map(|version| version.source.map(|site| site.0.into()))),
            Parameter::binaries(known.iter().map(|write| indexed(&prefix, write.key))),
            Parameter::binaries(versions().map(|version| &version.detail)),
            Parameter::optional_binaries(known.iter().map(|write| long(write.key))),
        ];
        Ok(self.change(&statement, &parameters)?)
    }

    pub fn delete_versions(&mut self, table: TableId, keys: &[&Key]) -> Result<()> {
        let (prefix, statement) =
            (prefix(table), format!("DELETE FROM {} WHERE row_key = ANY ($1)", self.own(VERSIONS)));
        Ok(self.change(&statement, &[Parameter::binaries(keys.iter().map(|key| indexed(&prefix, key)))])?)
    }

    pub fn scan_versions(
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
            "SELECT table_id, coalesce(long_key, substr(row_key, position(':' IN row_key) + 1)), cut, source, detail
             FROM {} WHERE {range} > $1 AND table_id = ANY ($2) AND source IS DISTINCT FROM $3",
            self.own(VERSIONS)
        );
        let parameters = [
            Parameter::integer(filter.after.0 as i64),
            Parameter::integers(filter.tables.iter().map(|table| table.0.into())),
            Parameter::integer(filter.except_source.map_or(-1, |site| site.0.into())),
        ];
        Ok(self.query(Access::ByKey, &query, &parameters, Format::Binary, |mut row| {
            visit(TableId(row.integer()? as u32), Key::from_stored(row.text()), read_version(&mut row)?)
        })?)
    }
}
