//! `REPL$CONFLICT`.

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::SiteId;
use rowcast_sites::engine::{Conflict, ConflictFilter};

use super::journal::{micros, site_datum, site_in, timestamp};
use super::number;
use crate::wire::{Connection, Datum};

const COLUMNS: [&str; 10] = [
    "TABLENAME",
    "REPLID",
    "KIND",
    "WINNER_SITE",
    "LOSER_SITE",
    "LOSER_ROW",
    "STATUS",
    "REASON",
    "MODIFYDATE",
    "DETAIL",
];

fn values(conflict: &Conflict) -> Vec<Datum> {
    vec![
        conflict.table_name.as_str().into(),
        conflict.replid.as_str().into(),
        conflict.kind.as_str().into(),
        site_datum(Some(conflict.winner_site)),
        site_datum(Some(conflict.loser_site)),
        conflict.loser_row.clone().into(),
        conflict.status.as_str().into(),
        conflict.reason.as_str().into(),
        timestamp(UnixMicros(conflict.found_micros)),
        conflict.detail.clone().into(),
    ]
}

pub fn add(connection: &mut Connection, conflicts: &[Conflict]) -> Result<()> {
    let sql = format!(
        "INSERT INTO REPL$CONFLICT (ID, {}) VALUES (GEN_ID(REPL$CONFLICT_ID, 1){})",
        COLUMNS.join(", "),
        ", ?".repeat(COLUMNS.len())
    );
    Ok(connection.execute_all(&sql, &Vec::from_iter(conflicts.iter().map(values)))?)
}

pub fn update(connection: &mut Connection, conflicts: &[Conflict]) -> Result<()> {
    let sql = format!("UPDATE REPL$CONFLICT SET {} = ? WHERE ID = ?", COLUMNS.join(" = ?, "));
    let rows = conflicts.iter().map(|conflict| [values(conflict), vec![conflict.id.into()]].concat());
    Ok(connection.execute_all(&sql, &Vec::from_iter(rows))?)
}

pub fn scan(
    connection: &mut Connection,
    filter: ConflictFilter<'_>,
    visit: &mut dyn FnMut(Conflict) -> Result<()>,
) -> Result<()> {
    let (condition, parameters) = match filter {
        ConflictFilter::All => ("", vec![]),
        ConflictFilter::Status(status) => ("WHERE STATUS = ?", vec![status.into()]),
        ConflictFilter::Id(id) => ("WHERE ID = ?", vec![id.into()]),
    };
    // The length keeps apart keys that differ only in trailing spaces.
    let order = "TABLENAME, REPLID, CHAR_LENGTH(REPLID), ID";
    let sql = format!("SELECT {}, ID FROM REPL$CONFLICT {condition} ORDER BY {order}", COLUMNS.join(", "));
    let conflict = |row: Vec<Datum>| Conflict {
        table_name: row[0].to_string(),
        replid: row[1].to_string(),
        kind: row[2].to_string(),
        winner_site: site_in(&row[3]).unwrap_or(SiteId::NOWHERE),
        loser_site: site_in(&row[4]).unwrap_or(SiteId::NOWHERE),
        loser_row: row[5].text().map(String::from),
        status: row[6].to_string(),
        reason: row[7].to_string(),
        found_micros: micros(&row[8]).0,
        detail: row[9].bytes().unwrap_or_default().into(),
        id: number(&row[10]),
    };
    Ok(connection
        .patiently(|connection| connection.for_each(&sql, &parameters, |row| visit(conflict(row))))?)
}
