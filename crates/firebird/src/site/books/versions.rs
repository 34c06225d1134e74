//! `REPL$VERSION`. `ROWKEY` is the table's id and the row's key, or a digest of those if they are long. Then, or if
//! the detail is long, `OVERFLOW` has both the key and the detail.

use std::collections::HashMap;

use rowcast_model::{Error, Result};
use rowcast_sites::engine::{StoredVersion, VersionFilter, VersionWrite};
use rowcast_sites::{Cut, Key, TableId};

use super::journal::{site_datum, site_in};
use super::number;
use crate::lookup::for_keys;
use crate::names::digest;
use crate::wire::{Connection, Datum};

pub const ROWKEY_BYTES: usize = 100;
pub const DETAIL_BYTES: usize = 250;
const SELECT: &str = "SELECT ROWKEY, TABLEID, CUT, SOURCEID, DETAIL, OVERFLOW FROM REPL$VERSION";

fn row_key(table: TableId, key: &Key) -> Vec<u8> {
    let whole = format!("{:x}:{key}", table.0).into_bytes();
    if whole.len() <= ROWKEY_BYTES { whole } else { format!("#{}", digest(&whole)).into_bytes() }
}

fn read(row: &[Datum]) -> Result<(Key, StoredVersion)> {
    let (key, detail) = match row[5].bytes() {
        Some(overflow) => postcard::from_bytes(overflow).ok(),
        None => str::from_utf8(row[0].bytes().unwrap_or_default()).ok().and_then(|text| {
            Some((Key::from_stored(text.split_once(':')?.1.into()), row[4].bytes()?.to_vec()))
        }),
    }
    .ok_or_else(|| {
        Error::failed("a row of REPL$VERSION cannot be read").with_fix("restore the database from a backup")
    })?;
    Ok((key, StoredVersion { cut: Cut(number(&row[2]) as u64), source: site_in(&row[3]), detail }))
}

pub fn get(connection: &mut Connection, table: TableId, keys: &[&Key]) -> Result<Vec<Option<StoredVersion>>> {
    let (wanted, mut found) =
        (Vec::from_iter(keys.iter().map(|key| vec![row_key(table, key).into()])), HashMap::new());
    for_keys(connection, [SELECT, "ROWKEY = ?", ""], &wanted, |_, row| {
        read(&row).map(|version| found.extend([version]))
    })?;
    Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
}

pub fn put(connection: &mut Connection, table: TableId, versions: &[VersionWrite<'_>]) -> Result<()> {
    let row = |VersionWrite { key, version, .. }: &VersionWrite<'_>| {
        let row_key = row_key(table, key);
        let (detail, overflow) = if row_key.starts_with(b"#") || version.detail.len() > DETAIL_BYTES {
            (
                None,
                Some(
                    postcard::to_stdvec(&(key, &version.detail))
                        .map_err(|error| Error::failed(error.to_string()))?,
                ),
            )
        } else {
            (Some(version.detail.clone()), None)
        };
        let (table, cut) = (i64::from(table.0).into(), (version.cut.0 as i64).into());
        Ok([table, cut, site_datum(version.source), detail.into(), overflow.into(), row_key.into()])
    };
    for (is_new, sql) in [
        (
            true,
            "INSERT INTO REPL$VERSION (TABLEID, CUT, SOURCEID, DETAIL, OVERFLOW, ROWKEY) VALUES (?, ?, ?, ?, ?, ?)",
        ),
        (
            false,
            "UPDATE REPL$VERSION SET TABLEID = ?, CUT = ?, SOURCEID = ?, DETAIL = ?, OVERFLOW = ? WHERE ROWKEY = ?",
        ),
    ] {
        let rows = versions
            .iter()
            .filter(|version| version.is_new == is_new)
            .map(row)
            .collect::<Result<Vec<_>>>()?;
        connection.execute_all(sql, &rows)?;
    }
    Ok(())
}

pub fn delete(connection: &mut Connection, table: TableId, keys: &[&Key]) -> Result<()> {
    let keys = Vec::from_iter(keys.iter().map(|key| [row_key(table, key).into()]));
    Ok(connection.execute_all("DELETE FROM REPL$VERSION WHERE ROWKEY = ?", &keys)?)
}

pub fn scan(
    connection: &mut Connection,
    filter: &VersionFilter<'_>,
    visit: &mut dyn FnMut(TableId, Key, StoredVersion) -> Result<()>,
) -> Result<()> {
    let others =
        filter.except_source.map(|site| format!("AND SOURCEID IS DISTINCT FROM {site}")).unwrap_or_default();
    for tables in filter.tables.chunks(1000) {
        let tables = Vec::from_iter(tables.iter().map(|table| table.0.to_string())).join(", ");
        let sql = format!("{SELECT} WHERE CUT > ? AND TABLEID IN ({tables}) {others}");
        connection.patiently(|connection| {
            connection.for_each(&sql, &[(filter.after.0 as i64).into()], |row| {
                read(&row).and_then(|(key, version)| visit(TableId(number(&row[1]) as u32), key, version))
            })
        })?;
    }
    Ok(())
}
