//! Reads and writes a journal and its ledger.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use rowcast_model::UnixMicros;
use rowcast_sites::engine::{JournalRow, LedgerRow, Operation, RelayedChange, Settlement};
use rowcast_sites::{Cut, Journal, Key, SiteId, Value};
use rusqlite::params;
use rusqlite::types::ValueRef;

use super::cuts::{self, Range};
use super::mapping::Mapping;
use super::objects::Names;
use super::replid;
use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::lossy_text;
use crate::writing::affinity::value_of;
use crate::writing::with_triggers;

/// The place of `KEYPARTS`, which the `KEY` columns follow.
const KEY_PARTS: usize = 9;

/// In UTC, so that it sorts as text.
pub fn time_text(time: UnixMicros) -> String {
    let utc = Offset::UTC.to_datetime(Timestamp::from_microsecond(time.0).unwrap_or(Timestamp::UNIX_EPOCH));
    format!("{} {:.6}", utc.date(), utc.time())
}

/// The user's trigger may have written anything.
pub fn time_at(row: &rusqlite::Row, index: usize) -> rusqlite::Result<UnixMicros> {
    let text = row.get_ref(index)?.as_str().unwrap_or_default();
    let utc = text.trim_end_matches('Z').parse::<DateTime>().and_then(|time| Offset::UTC.to_timestamp(time));
    Ok(utc.map_or_else(|_| UnixMicros::now(), |time| UnixMicros(time.as_microsecond())))
}

pub fn site_at(row: &rusqlite::Row, index: usize) -> rusqlite::Result<Option<SiteId>> {
    Ok(match row.get_ref(index)? {
        ValueRef::Null => None,
        ValueRef::Integer(id) if (1..=SiteId::MAX.into()).contains(&id) => Some(SiteId(id as u32)),
        _ => Some(SiteId::NOWHERE),
    })
}

/// Reads the columns that a journal and its archive share.
pub fn read_change(row: &rusqlite::Row) -> rusqlite::Result<JournalRow> {
    Ok(JournalRow {
        id: row.get(0)?,
        table_name: lossy_text(row, 1)?,
        replid: lossy_text(row, 2)?,
        replgrpid: row.get(3).unwrap_or(0),
        operation: Operation::from_letter(row.get_ref(4)?.as_str().unwrap_or_default()),
        modified: time_at(row, 5)?,
        author: site_at(row, 6)?.unwrap_or(SiteId::NOWHERE),
        from: site_at(row, 7)?.unwrap_or(SiteId::NOWHERE),
        address: site_at(row, 8)?,
    })
}

pub fn read_ledger_row(row: &rusqlite::Row) -> rusqlite::Result<LedgerRow> {
    Ok(LedgerRow { id: row.get(0)?, destination: SiteId(row.get(1)?), dtype: row.get(2)? })
}

/// Reads a row of the journal itself, with its exact key.
fn read_exact_change(row: &rusqlite::Row) -> rusqlite::Result<JournalRow> {
    let mut change = read_change(row)?;
    let stored: Option<Vec<Value>> = match row.get::<_, Option<u16>>(KEY_PARTS)?.map(usize::from) {
        None => None,
        Some(0) => Key::from_stored(row.get(KEY_PARTS + 1)?).values().ok(),
        Some(count) => Some(
            (1..=count).map(|part| row.get_ref(KEY_PARTS + part).map(value_of)).collect::<Result<_, _>>()?,
        ),
    };
    if let Some(stored) = stored {
        change.replid = replid::carrying(&stored);
    }
    Ok(change)
}

fn as_limit(limit: usize) -> i64 {
    i64::try_from(limit).unwrap_or(i64::MAX)
}

pub fn take(database: &Database, journal: &Journal, cut: Cut, limit: usize) -> Outcome<Vec<JournalRow>> {
    let sql = format!(
        "SELECT * FROM main.{} WHERE ID BETWEEN ?1 AND ?2 ORDER BY ID LIMIT ?3",
        Names::of(journal).changes
    );
    let mut taken = Vec::new();
    for range in cuts::untaken(database, journal)? {
        let room = limit - taken.len();
        if room == 0 {
            break;
        }
        let rows = database.list(&sql, [range.first, range.last, as_limit(room)], read_exact_change)?;
        let through = rows.get(room - 1).map_or(range.last, |last| last.id);
        cuts::take(database, journal, range, through, cut)?;
        taken.extend(rows);
    }
    Ok(taken)
}

pub fn count_untaken(database: &Database, journal: &Journal) -> Outcome<u64> {
    let sql = format!("SELECT count(*) FROM main.{} WHERE ID BETWEEN ?1 AND ?2", Names::of(journal).changes);
    let count = |range: &Range| Ok(database.value::<i64>(&sql, [range.first, range.last])?.unsigned_abs());
    cuts::untaken(database, journal)?.iter().map(count).sum()
}

pub fn append(
    database: &Database,
    journal: &Journal,
    table: Option<(&str, &Mapping)>,
    cut: Cut,
    changes: &[RelayedChange],
) -> Outcome<()> {
    let (table_name, mapping) = table.unzip();
    let mut insert = database.prepare_cached(&format!(
        "INSERT INTO main.{}(TABLENAME, REPLID, REPLGRPID, OP, MODIFYDATE, OWNGRPID, FROMGRPID, TOGRPID, KEYPARTS, KEY1)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)",
        Names::of(journal).changes
    ))?;
    let (mut time, mut text) = (None, String::new());
    cuts::append(database, journal, cut, || {
        for change in changes {
            if time.replace(change.modified) != Some(change.modified) {
                text = time_text(change.modified);
            }
            let key = replid::spell(database, mapping, change.key)?;
            insert.execute(params![
                table_name.unwrap_or("REPL$UPGRADE"),
                key.replid,
                key.replgrpid,
                change.operation.letter(),
                text,
                change.author.0,
                change.from.0,
                change.address.map(|site| site.0),
                key.exact.as_ref().map(|_| 0),
                key.exact.as_ref().map(Key::as_str)
            ])?;
        }
        Ok(())
    })
}

pub fn raise_ids(database: &Database, journal: &Journal, floor: i64) -> Outcome<()> {
    let values = params![journal.changes_table, floor];
    let raise = "UPDATE main.sqlite_sequence SET seq = max(seq, ?2) WHERE name = ?1 COLLATE NOCASE";
    if database.run(raise, values)? == 0 {
        database.run("INSERT INTO main.sqlite_sequence VALUES (?1, ?2)", values)?;
    }
    Ok(())
}

pub fn settle(database: &Database, journal: &Journal, settlement: &Settlement) -> Outcome<()> {
    let Names { changes, ledger, .. } = Names::of(journal);
    let in_range = format!(
        r#"FROM main."REPL$CUT" AS cuts INDEXED BY "REPL$CUT$CUT" CROSS JOIN main.{changes}
           WHERE JOURNAL = ?1 AND CUT > ?2 AND CUT <= ?3 AND ID BETWEEN FIRSTID AND LASTID
           AND TABLENAME COLLATE NOCASE IN (SELECT value FROM json_each(?4))"#
    );
    let is_due = "FROMGRPID IS NOT ?5 AND (TOGRPID ISNULL OR ?6 ISNULL OR TOGRPID IN (SELECT value FROM json_each(?6)))";
    let values = params![
        journal.name,
        cuts::number(settlement.after),
        cuts::number(settlement.through),
        serde_json::to_string(settlement.tables)?,
        settlement.destination.0,
        settlement.addresses.map(serde_json::to_string).transpose()?
    ];
    // Often all of the range came from the destination, and need not be sorted.
    if database.find::<i64>(&format!("SELECT 1 {in_range} AND {is_due}"), values)?.is_none() {
        return Ok(());
    }
    // Writing the ledger in order and then marking the few rows that are superseded beats a window function.
    let insert =
        format!("INSERT OR IGNORE INTO main.{ledger} SELECT ID, ?5, 0, NULL {in_range} AND {is_due}");
    database.run(&insert, values)?;
    let repeated = format!(
        "SELECT json_group_array(ID) AS ids, max(ID) AS latest {in_range}
         GROUP BY REPLID, REPLGRPID, TABLENAME COLLATE NOCASE HAVING count(*) > 1"
    );
    let mark = format!(
        "UPDATE main.{ledger} SET DTYPE = 1 WHERE REPLGRPID = ?5
         AND ID IN (SELECT each.value FROM ({repeated}), json_each(ids) AS each WHERE each.value < latest)"
    );
    database.run(&mark, &values[..5]).map(drop)
}

pub fn taken(
    database: &Database,
    journal: &Journal,
    after_id: i64,
    limit: usize,
) -> Outcome<Vec<(JournalRow, Cut)>> {
    let sql = format!(
        r#"SELECT changes.*, CUT FROM main."REPL$CUT" CROSS JOIN main.{} AS changes
           WHERE JOURNAL = ?1 AND LASTID > ?2 AND +CUT NOTNULL AND ID BETWEEN max(FIRSTID, ?2 + 1) AND LASTID
           ORDER BY LASTID, ID LIMIT ?3"#,
        Names::of(journal).changes
    );
    database.list(&sql, params![journal.name, after_id, as_limit(limit)], |row| {
        let cut: i64 = row.get(row.as_ref().column_count() - 1)?;
        Ok((read_exact_change(row)?, Cut(cut.unsigned_abs())))
    })
}

pub fn delete(database: &Database, journal: &Journal, ids: &[i64]) -> Outcome<()> {
    let (Some(&first), Some(&last)) = (ids.iter().min(), ids.iter().max()) else { return Ok(()) };
    let sql = format!(
        "DELETE FROM main.{} WHERE ID IN (SELECT value FROM json_each(?1))",
        Names::of(journal).changes
    );
    with_triggers(database, true, || database.run(&sql, [serde_json::to_string(ids)?]))?;
    cuts::prune(database, journal, Range { first, last })
}
