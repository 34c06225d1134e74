//! The archives of a journal and its ledger, here or in a separate database.

use rowcast_model::UnixMicros;
use rowcast_sites::engine::Archived;
use rowcast_sites::{Journal, SiteId};
use rusqlite::params;

use super::cuts;
use super::journal::{read_change, read_ledger_row, time_text};
use super::objects::{
    self, ARCHIVE_TRIGGER_PREFIX, ARCHIVED_CHANGE, CHANGE_COLUMNS, LEDGER_COLUMNS, LEDGER_ROW, Names,
    TRIGGER_PREFIX,
};
use super::triggers::Trigger;
use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::joined;

/// Followed by the name of a journal.
pub const KEEP_TRIGGER_PREFIX: &str = "rowcast_site_keep_";

pub fn triggers(journal: &Journal) -> [Trigger; 4] {
    let Names { changes, ledger, old_changes, old_ledger } = Names::of(journal);
    let old = |columns: &str| joined(columns.split(", ").map(|column| format!("old.{column}")));
    let keep = format!(
        "BEFORE DELETE ON {changes} WHEN {} ISNULL BEGIN\nSELECT RAISE(ABORT, 'Rowcast has not read this journal row yet, \
         and its change would be lost: run rowcast sync or rowcast journal cleanup first');\nEND",
        cuts::cut_of(journal, "old.ID")
    );
    let archive_change = format!(
        "AFTER DELETE ON {changes} BEGIN\nINSERT OR REPLACE INTO {old_changes}({CHANGE_COLUMNS}) VALUES ({});\n\
         DELETE FROM {ledger} WHERE ID = old.ID;\nEND",
        old(CHANGE_COLUMNS).replace("old.MODIFYDATE", "coalesce(old.MODIFYDATE, '')")
    );
    let archive_ledger = format!(
        "AFTER DELETE ON {ledger} BEGIN\nINSERT OR REPLACE INTO {old_ledger}({LEDGER_COLUMNS}) VALUES ({});\nEND",
        old(LEDGER_COLUMNS)
    );
    [
        Trigger::new(format!("{KEEP_TRIGGER_PREFIX}{}", journal.changes_table), &keep),
        Trigger::new(format!("{TRIGGER_PREFIX}trim_{}", journal.changes_table), &cuts::trim(journal)),
        Trigger::new(format!("{ARCHIVE_TRIGGER_PREFIX}{}", journal.changes_table), &archive_change),
        Trigger::new(format!("{ARCHIVE_TRIGGER_PREFIX}{}", journal.ledger_table), &archive_ledger),
    ]
}

pub fn read(database: &Database, journal: &Journal, limit: usize) -> Outcome<Archived> {
    let Names { old_changes, old_ledger, .. } = Names::of(journal);
    let changes =
        format!("SELECT {CHANGE_COLUMNS} FROM main.{old_changes} ORDER BY ID, MODIFYDATE LIMIT {limit}");
    let ledger = format!("SELECT {LEDGER_COLUMNS} FROM main.{old_ledger} ORDER BY ID LIMIT {limit}");
    let mut changes = database.list(&changes, [], read_change)?;
    // Other engines have no NUL in text.
    changes.iter_mut().for_each(|change| change.replid = change.replid.replace('\0', "\u{fffd}"));
    Ok(Archived { changes, ledger: database.list(&ledger, [], read_ledger_row)? })
}

pub fn delete(database: &Database, journal: &Journal, rows: &Archived) -> Outcome<()> {
    let Names { old_changes, old_ledger, .. } = Names::of(journal);
    let mut delete = database.prepare_cached(&format!(
        "DELETE FROM main.{old_changes}
         WHERE ID = ?1 AND MODIFYDATE = (SELECT min(MODIFYDATE) FROM main.{old_changes} WHERE ID = ?1)"
    ))?;
    for change in &rows.changes {
        delete.execute([change.id])?;
    }
    let mut delete = database
        .prepare_cached(&format!("DELETE FROM main.{old_ledger} WHERE ID = ?1 AND REPLGRPID = ?2"))?;
    for row in &rows.ledger {
        delete.execute(params![row.id, row.destination.0])?;
    }
    Ok(())
}

pub fn store(database: &Database, journal: &Journal, site: SiteId, rows: &Archived) -> Outcome<()> {
    let Names { old_changes, old_ledger, .. } = Names::of(journal);
    database.execute_batch(&format!(
        "CREATE TABLE IF NOT EXISTS main.{old_changes}({ARCHIVED_CHANGE}, SITEID INTEGER,
             PRIMARY KEY (SITEID, ID, MODIFYDATE, TABLENAME, REPLID, OP)) WITHOUT ROWID;
         CREATE TABLE IF NOT EXISTS main.{old_ledger}({LEDGER_ROW}, SITEID INTEGER,
             PRIMARY KEY (SITEID, ID, REPLGRPID, DTYPE)) WITHOUT ROWID"
    ))?;
    let mut insert = database.prepare_cached(&format!(
        "INSERT OR IGNORE INTO main.{old_changes}({CHANGE_COLUMNS}, SITEID) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    ))?;
    for change in &rows.changes {
        insert.execute(params![
            change.id,
            change.table_name,
            change.replid,
            change.replgrpid,
            change.operation.letter(),
            time_text(change.modified),
            change.author.0,
            change.from.0,
            change.address.map(|address| address.0),
            site.0
        ])?;
    }
    let sql = format!(
        "INSERT OR IGNORE INTO main.{old_ledger}({LEDGER_COLUMNS}, SITEID) VALUES (?, ?, ?, NULL, ?)"
    );
    let mut insert = database.prepare_cached(&sql)?;
    for row in &rows.ledger {
        insert.execute(params![row.id, row.destination.0, row.dtype, site.0])?;
    }
    Ok(())
}

pub fn purge(
    database: &Database,
    journal: &Journal,
    site: Option<SiteId>,
    before: UnixMicros,
    limit: usize,
) -> Outcome<u64> {
    if !objects::exists(database, &objects::archive_of(&journal.changes_table))? {
        return Ok(0);
    }
    let Names { old_changes, old_ledger, .. } = Names::of(journal);
    let of_site = site.map_or("true".into(), |site| format!("SITEID = {site}"));
    // Triggers write three digits of the second's fraction, and those sort before the same with zeros after.
    let before = time_text(before);
    let before = before.strip_suffix("000").unwrap_or(&before);
    let sql = format!(
        "SELECT ID FROM main.{old_changes} WHERE {of_site} AND MODIFYDATE < ?1 ORDER BY ID LIMIT {limit}"
    );
    let ids = serde_json::to_string(&database.list(&sql, [before], |row| row.get::<_, i64>(0))?)?;
    let chosen = format!("{of_site} AND ID IN (SELECT value FROM json_each(?1))");
    let count = database
        .run(&format!("DELETE FROM main.{old_changes} WHERE {chosen} AND MODIFYDATE < ?2"), [&ids, before])?;
    let sql = format!(
        "DELETE FROM main.{old_ledger} AS ledger WHERE {chosen}
         AND NOT EXISTS (SELECT 1 FROM main.{old_changes} WHERE {of_site} AND ID = ledger.ID)"
    );
    database.run(&sql, [&ids])?;
    Ok(count as u64)
}
