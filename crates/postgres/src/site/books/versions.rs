//! `REPL$VERSION`. Keys are bytes there, so that no encoding can refuse one.

use std::borrow::Cow;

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
fn indexed(key: &Key) -> Cow<'_, [u8]> {
    match long(key) {
        Some(bytes) => [b"#", digest(&SHA256, bytes).as_ref()].concat().into(),
        None => key.as_str().as_bytes().into(),
    }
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
    pub fn versions(&mut self, TableId(table): TableId, keys: &[&Key]) -> Result<Vec<Option<StoredVersion>>> {
        let mut versions = vec![None; keys.len()];
        if keys.is_empty() {
            return Ok(versions);
        }
        let query = format!(
            "SELECT n, found.* FROM unnest($1) WITH ORDINALITY u (key, n), LATERAL (
                 SELECT cut, source, detail FROM {} WHERE table_id = {table} AND row_key = key OFFSET 0) found",
            self.own(VERSIONS)
        );
        let keys = [Parameter::binaries(keys.iter().map(|key| indexed(key)))];
        self.query(Access::ByKey, &query, &keys, Format::Binary, |mut row| {
            if let Some(version) = versions.get_mut(row.integer()? as usize - 1) {
                *version = Some(read_version(&mut row)?);
            }
            Ok(())
        })?;
        Ok(versions)
    }

    pub fn put_versions(&mut self, TableId(table): TableId, writes: &[VersionWrite<'_>]) -> Result<()> {
        let target = format!("{} (table_id, cut, source, row_key, detail, long_key)", self.own(VERSIONS));
        let (new, known): (Vec<_>, Vec<_>) = writes.iter().partition(|write| write.is_new);
        if !new.is_empty() {
            let mut rows = BinaryRows::new();
            for VersionWrite { key, version, .. } in new {
                rows.push(&[
                    Some(&table.to_be_bytes()),
                    Some(&version.cut.0.to_be_bytes()),
                    version.source.map(|site| site.0.to_be_bytes()).as_ref().map(|bytes| &bytes[..]),
                    Some(&indexed(key)),
                    Some(&version.detail),
                    long(key),
                ]);
            }
            self.copy_in(&format!("COPY {target} FROM STDIN (FORMAT binary)"), &rows.finish())?;
        }
        if known.is_empty() {
            return Ok(());
        }
        // An upsert has no join for the planner to get wrong.
        let statement = format!(
            "INSERT INTO {target} SELECT {table}, * FROM unnest($1, $2, $3, $4, $5)
             ON CONFLICT (table_id, row_key)
             DO UPDATE SET cut = excluded.cut, source = excluded.source, detail = excluded.detail"
        );
        let versions = || known.iter().map(|write| &write.version);
        let parameters = [
            Parameter::integers(versions().map(|version| version.cut.0 as i64)),
            Parameter::optional_integers(versions().map(|version| version.source.map(|site| site.0.into()))),
            Parameter::binaries(known.iter().map(|write| indexed(write.key))),
            Parameter::binaries(versions().map(|version| &version.detail)),
            Parameter::optional_binaries(known.iter().map(|write| long(write.key))),
        ];
        Ok(self.change(&statement, &parameters)?)
    }

    pub fn delete_versions(&mut self, TableId(table): TableId, keys: &[&Key]) -> Result<()> {
        let statement = format!(
            "DELETE FROM {versions} WHERE ctid = ANY (ARRAY(
                 SELECT (SELECT ctid FROM {versions} WHERE table_id = {table} AND row_key = key) FROM unnest($1) key))",
            versions = self.own(VERSIONS)
        );
        Ok(self.change(&statement, &[Parameter::binaries(keys.iter().map(|key| indexed(key)))])?)
    }

    pub fn scan_versions(
        &mut self,
        filter: &VersionFilter<'_>,
        visit: &mut dyn FnMut(TableId, Key, StoredVersion) -> Result<()>,
    ) -> Result<()> {
        // From the start, one table's versions are fewer than all. Otherwise `+ 0` rules that index out.
        let table = if filter.after == Cut(0) { "table_id" } else { "table_id + 0" };
        let query = format!(
            "SELECT table_id, coalesce(long_key, row_key), cut, source, detail FROM {}
             WHERE cut > $1 AND {table} = ANY ($2) AND source IS DISTINCT FROM $3",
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
