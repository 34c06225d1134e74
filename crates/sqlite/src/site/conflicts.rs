//! `REPL$CONFLICT`.

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::SiteId;
use rowcast_sites::engine::{Conflict, ConflictFilter};
use rusqlite::types::ValueRef;
use rusqlite::{params, params_from_iter};

use super::journal::{time_at, time_text};
use crate::database::Database;
use crate::failure::Outcome;

const COLUMNS: &str =
    "TABLENAME, REPLID, KIND, WINNER_SITE, LOSER_SITE, LOSER_ROW, STATUS, REASON, MODIFYDATE, DETAIL";
const VALUES: &str = "?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11";

pub fn add(database: &Database, conflicts: &[Conflict]) -> Outcome<()> {
    write(database, &format!(r#"INSERT INTO main."REPL$CONFLICT"({COLUMNS}) VALUES ({VALUES})"#), conflicts)
}

pub fn update(database: &Database, conflicts: &[Conflict]) -> Outcome<()> {
    write(
        database,
        &format!(r#"UPDATE main."REPL$CONFLICT" SET ({COLUMNS}) = ({VALUES}) WHERE ID = ?1"#),
        conflicts,
    )
}

fn write(database: &Database, sql: &str, conflicts: &[Conflict]) -> Outcome<()> {
    let mut statement = database.prepare_cached(sql)?;
    for conflict in conflicts {
        statement.execute(params![
            conflict.id,
            conflict.table_name,
            conflict.replid,
            conflict.kind,
            conflict.winner_site.0,
            conflict.loser_site.0,
            conflict.loser_row,
            conflict.status,
            conflict.reason,
            time_text(UnixMicros(conflict.found_micros)),
            conflict.detail
        ])?;
    }
    Ok(())
}

pub fn delete(database: &Database, ids: &[i64]) -> Outcome<()> {
    ids.iter()
        .try_for_each(|id| database.run(r#"DELETE FROM main."REPL$CONFLICT" WHERE ID = ?1"#, [id]).map(drop))
}

pub fn count(database: &Database, status: &str) -> Outcome<u64> {
    let count: i64 =
        database.value(r#"SELECT count(*) FROM main."REPL$CONFLICT" WHERE STATUS = ?1"#, [status])?;
    Ok(count.unsigned_abs())
}

pub fn scan(
    database: &Database,
    filter: ConflictFilter,
    visit: &mut dyn FnMut(Conflict) -> Result<()>,
) -> Outcome<()> {
    let (condition, value) = match filter {
        ConflictFilter::All => ("true", None),
        ConflictFilter::Status(status) => ("STATUS = ?1", Some(ValueRef::Text(status.as_bytes()))),
        ConflictFilter::Id(id) => ("ID = ?1", Some(ValueRef::Integer(id))),
    };
    let mut select = database.prepare_cached(&format!(
        r#"SELECT ID, {COLUMNS} FROM main."REPL$CONFLICT" WHERE {condition} ORDER BY TABLENAME, REPLID, ID"#
    ))?;
    let mut rows = select.query(params_from_iter(value))?;
    while let Some(row) = rows.next()? {
        visit(Conflict {
            id: row.get(0)?,
            table_name: row.get(1)?,
            replid: row.get(2)?,
            kind: row.get(3)?,
            winner_site: SiteId(row.get(4)?),
            loser_site: SiteId(row.get(5)?),
            loser_row: row.get(6)?,
            status: row.get(7)?,
            reason: row.get(8)?,
            found_micros: time_at(row, 9)?.0,
            detail: row.get(10)?,
        })?;
    }
    Ok(())
}
