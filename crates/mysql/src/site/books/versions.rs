//! `REPL$VERSION`.

use std::borrow::Cow;
use std::collections::HashMap;

use ring::digest::{SHA256, digest};
use rowcast_model::Result;
use rowcast_sites::engine::{StoredVersion, VersionFilter, VersionWrite};
use rowcast_sites::{Cut, Key, SiteId, TableId};

use crate::store::{Frame, Link, joined};
use crate::wire::Fields;

pub const VERSIONS: &str = "REPL$VERSION";
pub const VERSION_DEFINITION: &str =
    "TABLE_ID int unsigned, ROW_KEY varbinary(255), CUT bigint NOT NULL, SOURCE int,
    DETAIL mediumblob NOT NULL, LONG_KEY longblob, PRIMARY KEY (TABLE_ID, ROW_KEY), KEY CUT (CUT)";
const LONGEST_KEY_BYTES: usize = 255;

/// A key that is too long for the index is there by its hash, after a byte that starts no key.
fn row_key(key: &Key) -> Cow<'_, [u8]> {
    match key.as_str().as_bytes() {
        long if long.len() > LONGEST_KEY_BYTES => [&[0], digest(&SHA256, long).as_ref()].concat().into(),
        short => short.into(),
    }
}

fn read_version(row: &mut Fields<'_>) -> Result<StoredVersion> {
    Ok(StoredVersion {
        cut: Cut(row.number()?),
        source: row.optional_number().map(SiteId),
        detail: row.bytes().into(),
    })
}

pub fn read(link: &mut Link, table: TableId, keys: &[&Key]) -> Result<Vec<Option<StoredVersion>>> {
    let (keys, mut found) = (Vec::from_iter(keys.iter().map(|key| row_key(key))), HashMap::new());
    let head = format!(
        "SELECT ROW_KEY, CUT, SOURCE, DETAIL FROM {VERSIONS} FORCE INDEX (PRIMARY) WHERE TABLE_ID = {} AND ROW_KEY IN (",
        table.0
    );
    link.read_each(
        Frame::list(&head, ")"),
        &keys,
        |sql, key| _ = sql.bytes(key),
        |mut row| {
            found.insert(row.bytes().to_vec(), read_version(&mut row)?);
            Ok(())
        },
    )?;
    Ok(keys.iter().map(|key| found.get(&**key).cloned()).collect())
}

pub fn put(link: &mut Link, table: TableId, versions: &[VersionWrite<'_>]) -> Result<()> {
    let head = format!("INSERT INTO {VERSIONS} (TABLE_ID, CUT, SOURCE, ROW_KEY, DETAIL, LONG_KEY) VALUES ");
    let tail = " ON DUPLICATE KEY UPDATE CUT = VALUES(CUT), SOURCE = VALUES(SOURCE), DETAIL = VALUES(DETAIL)";
    link.write_each(Frame::list(&head, tail), versions, |sql, VersionWrite { key, version, .. }| {
        sql.show(format_args!("({},{},", table.0, version.cut.0)).optional(version.source);
        sql.raw(",").bytes(&row_key(key)).raw(",").bytes(&version.detail);
        match key.as_str().as_bytes() {
            long if long.len() > LONGEST_KEY_BYTES => sql.raw(",").bytes(long).raw(")"),
            _ => sql.raw(",NULL)"),
        };
    })?;
    Ok(())
}

pub fn delete(link: &mut Link, table: TableId, keys: &[&Key]) -> Result<()> {
    let head = format!("DELETE FROM {VERSIONS} WHERE TABLE_ID = {} AND ROW_KEY IN (", table.0);
    Ok(link.write_each(Frame::list(&head, ")"), keys, |sql, key| _ = sql.bytes(&row_key(key))).map(drop)?)
}

pub fn scan(
    link: &mut Link,
    filter: &VersionFilter<'_>,
    visit: &mut dyn FnMut(TableId, Key, StoredVersion) -> Result<()>,
) -> Result<()> {
    if filter.tables.is_empty() {
        return Ok(());
    }
    let query = format!(
        "SELECT TABLE_ID, coalesce(LONG_KEY, ROW_KEY), CUT, SOURCE, DETAIL FROM {VERSIONS} FORCE INDEX ({})
         WHERE CUT > {} AND TABLE_ID IN ({}) {}",
        if filter.after == Cut(0) { "PRIMARY" } else { "CUT" },
        filter.after.0,
        joined(filter.tables.iter().map(|table| table.0), ","),
        filter.except_source.map(|site| format!("AND NOT SOURCE <=> {site}")).unwrap_or_default()
    );
    link.patiently(|link| {
        link.sql.for_each_row(query, |mut row| {
            visit(TableId(row.number()?), Key::from_stored(row.text()), read_version(&mut row)?)
        })
    })?;
    Ok(())
}
