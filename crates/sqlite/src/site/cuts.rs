//! Which journal rows have which cut.
//!
//! SQLite has one writer at a time, so IDs are in commit order, and `REPL$CUT` holds ranges of them. A row
//! has no cut if it lies above every range, or in one with a NULL cut: rows that were waiting when
//! Rowcast added its own after them.

use rowcast_model::quote_identifier;
use rowcast_sites::{Cut, Journal};
use rusqlite::params;

use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::quote_text;

#[derive(Clone, Copy)]
pub struct Range {
    pub first: i64,
    pub last: i64,
}

pub fn number(cut: Cut) -> i64 {
    i64::try_from(cut.0).unwrap_or(i64::MAX)
}

/// The SQL for the cut of the row whose ID is `id`.
pub fn cut_of(journal: &Journal, id: &str) -> String {
    format!(
        r#"(SELECT CASE WHEN FIRSTID <= {id} THEN CUT END FROM "REPL$CUT" WHERE JOURNAL = {} AND LASTID >= {id} ORDER BY LASTID LIMIT 1)"#,
        quote_text(&journal.name)
    )
}

/// The rows above every range, if there are any.
fn tail(database: &Database, journal: &Journal) -> Outcome<Option<Range>> {
    let sql = r#"SELECT coalesce(max(LASTID), 0) FROM main."REPL$CUT" WHERE JOURNAL = ?1"#;
    let (covered, last): (i64, _) = (database.value(sql, [&journal.name])?, last_id(database, journal)?);
    Ok((last > covered).then(|| Range { first: covered + 1, last }))
}

pub fn last_id(database: &Database, journal: &Journal) -> Outcome<i64> {
    database.value(
        &format!("SELECT coalesce(max(ID), 0) FROM main.{}", quote_identifier(&journal.changes_table)),
        [],
    )
}

/// The ranges with no cut, lowest first.
pub fn untaken(database: &Database, journal: &Journal) -> Outcome<Vec<Range>> {
    let sql = r#"SELECT FIRSTID, LASTID FROM main."REPL$CUT" INDEXED BY "REPL$CUT$CUT"
                 WHERE JOURNAL = ?1 AND CUT ISNULL ORDER BY LASTID"#;
    let mut ranges =
        database.list(sql, [&journal.name], |row| Ok(Range { first: row.get(0)?, last: row.get(1)? }))?;
    ranges.extend(tail(database, journal)?);
    Ok(ranges)
}

/// Gives the cut to the rows of an untaken range, up to `through`.
pub fn take(database: &Database, journal: &Journal, range: Range, through: i64, cut: Cut) -> Outcome<()> {
    if through < range.last {
        let sql = r#"UPDATE main."REPL$CUT" SET FIRSTID = ?3 WHERE JOURNAL = ?1 AND LASTID = ?2"#;
        database.run(sql, params![journal.name, range.last, through + 1])?;
    }
    record(database, journal, Range { first: range.first, last: through }, Some(cut))
}

/// Gives the cut to the rows that `insert` adds, and to no others.
pub fn append(
    database: &Database,
    journal: &Journal,
    cut: Cut,
    insert: impl FnOnce() -> Outcome<()>,
) -> Outcome<()> {
    if let Some(waiting) = tail(database, journal)? {
        record(database, journal, waiting, None)?;
    }
    insert()?;
    tail(database, journal)?.map_or(Ok(()), |added| record(database, journal, added, Some(cut)))
}

fn record(database: &Database, journal: &Journal, range: Range, cut: Option<Cut>) -> Outcome<()> {
    let sql = r#"REPLACE INTO main."REPL$CUT" VALUES (?1, ?2, ?3, ?4)"#;
    database.run(sql, params![journal.name, range.first, range.last, cut.map(number)]).map(drop)
}

/// Drops the ranges that lie about these IDs and have no row left.
pub fn prune(database: &Database, journal: &Journal, among: Range) -> Outcome<()> {
    let sql = format!(
        r#"DELETE FROM main."REPL$CUT" WHERE JOURNAL = ?1 AND LASTID BETWEEN ?2 AND
           coalesce((SELECT min(LASTID) FROM main."REPL$CUT" WHERE JOURNAL = ?1 AND LASTID >= ?3), ?3)
           AND NOT EXISTS (SELECT 1 FROM main.{} WHERE ID BETWEEN FIRSTID AND LASTID)"#,
        quote_identifier(&journal.changes_table)
    );
    database.run(&sql, params![journal.name, among.first, among.last]).map(drop)
}

/// The event and body of a trigger that keeps every range below the journal's last row. A new row then has no
/// cut even if an application has emptied `sqlite_sequence`, and its ID has been used before.
pub fn trim(journal: &Journal) -> String {
    let (changes, name) = (quote_identifier(&journal.changes_table), quote_text(&journal.name));
    let last = format!("(SELECT coalesce(max(ID), 0) FROM {changes})");
    format!(
        r#"AFTER DELETE ON {changes} WHEN old.ID > {last} BEGIN
DELETE FROM "REPL$CUT" WHERE JOURNAL = {name} AND LASTID > {last} AND FIRSTID > {last};
UPDATE "REPL$CUT" SET LASTID = {last} WHERE JOURNAL = {name} AND LASTID > {last};
END"#
    )
}
