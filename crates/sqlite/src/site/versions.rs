//! `REPL$VERSION`.

use rowcast_model::Result;
use rowcast_sites::engine::{StoredVersion, VersionFilter, VersionWrite};
use rowcast_sites::{Cut, Key, SiteId, TableId};
use rusqlite::{OptionalExtension, params};

use super::cuts;
use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::joined;

fn read(row: &rusqlite::Row) -> rusqlite::Result<StoredVersion> {
    Ok(StoredVersion {
        cut: Cut(row.get::<_, i64>(0)?.unsigned_abs()),
        source: row.get::<_, Option<u32>>(1)?.map(SiteId),
        detail: row.get(2)?,
    })
}

pub fn get(database: &Database, table: TableId, keys: &[&Key]) -> Outcome<Vec<Option<StoredVersion>>> {
    let sql = r#"SELECT CUT, SOURCE, DETAIL FROM main."REPL$VERSION" WHERE TABLEID = ?1 AND ROWKEY = ?2"#;
    let mut select = database.prepare_cached(sql)?;
    keys.iter().map(|key| Ok(select.query_row(params![table.0, key.as_str()], read).optional()?)).collect()
}

pub fn put(database: &Database, table: TableId, versions: &[VersionWrite]) -> Outcome<()> {
    let mut replace =
        database.prepare_cached(r#"REPLACE INTO main."REPL$VERSION" VALUES (?1, ?2, ?3, ?4, ?5)"#)?;
    for VersionWrite { key, version, .. } in versions {
        let source = version.source.map(|site| site.0);
        replace.execute(params![table.0, key.as_str(), cuts::number(version.cut), source, version.detail])?;
    }
    Ok(())
}

pub fn delete(database: &Database, table: TableId, keys: &[&Key]) -> Outcome<()> {
    let mut delete =
        database.prepare_cached(r#"DELETE FROM main."REPL$VERSION" WHERE TABLEID = ?1 AND ROWKEY = ?2"#)?;
    for key in keys {
        delete.execute(params![table.0, key.as_str()])?;
    }
    Ok(())
}

pub fn scan(
    database: &Database,
    filter: &VersionFilter,
    visit: &mut dyn FnMut(TableId, Key, StoredVersion) -> Result<()>,
) -> Outcome<()> {
    // `+` keeps SQLite from using the index on a column. From the start, the table itself is the shorter way.
    let (table, cut) = if filter.after == Cut(0) { ("TABLEID", "+CUT") } else { ("+TABLEID", "CUT") };
    let mut select = database.prepare_cached(&format!(
        r#"SELECT CUT, SOURCE, DETAIL, TABLEID, ROWKEY FROM main."REPL$VERSION"
           WHERE {cut} > ?1 AND {table} IN ({}) AND (?2 ISNULL OR SOURCE IS NOT ?2)"#,
        joined(filter.tables.iter().map(|table| table.0.to_string()))
    ))?;
    let mut rows =
        select.query(params![cuts::number(filter.after), filter.except_source.map(|site| site.0)])?;
    while let Some(row) = rows.next()? {
        visit(TableId(row.get(3)?), Key::from_stored(row.get(4)?), read(row)?)?;
    }
    Ok(())
}
