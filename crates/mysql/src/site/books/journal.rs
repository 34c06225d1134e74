//! A journal and its ledger. IDs are not in commit order, so each row has a column for its cut, and is new
//! for as long as that is NULL.
//!
//! The application inserts here. Every statement that locks therefore names its rows by their primary key:
//! a scan would wait for the application's new rows, or lock the gap that they go into.

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::engine::{JournalRow, LedgerRow, Operation, RelayedChange, Settlement};
use rowcast_sites::{Cut, Journal, SiteId, Table};

use super::{MODIFIED, time_literal};
use crate::site::replid;
use crate::store::{Frame, Link, Sql, joined};
use crate::wire::{Fields, SqlError, literal, quote_name};

pub const CHANGE_COLUMNS: &str =
    "ID, TABLENAME, REPLID, REPLGRPID, OP, MODIFYDATE, OWNGRPID, FROMGRPID, TOGRPID";
pub const LEDGER_COLUMNS: &str = "ID, REPLGRPID, DTYPE, RECEIPID";
pub const LEDGER_DEFINITION: &str =
    "ID bigint NOT NULL, REPLGRPID int NOT NULL, DTYPE smallint NOT NULL, RECEIPID bigint";

/// All but `ID`. No key is too long for `REPLID`, as that would fail the application's write.
pub fn change_definition(site: SiteId) -> String {
    format!(
        "TABLENAME varchar(255) NOT NULL, REPLID longtext NOT NULL, REPLGRPID bigint NOT NULL DEFAULT 0, OP char(1) NOT NULL,
         MODIFYDATE datetime(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6)), OWNGRPID int NOT NULL DEFAULT {site},
         FROMGRPID int NOT NULL DEFAULT {site}, TOGRPID bigint"
    )
}

/// Quoted.
pub struct Names {
    pub changes: String,
    pub ledger: String,
    pub old_changes: String,
    pub old_ledger: String,
}

impl Names {
    pub fn of(journal: &Journal) -> Self {
        let [changes, ledger, old_changes, old_ledger] = journal.tables().map(|name| quote_name(&name));
        Self { changes, ledger, old_changes, old_ledger }
    }
}

pub fn selected() -> String {
    CHANGE_COLUMNS.replace("MODIFYDATE", MODIFIED)
}

pub fn site_in(row: &mut Fields<'_>) -> Option<SiteId> {
    let id: i64 = row.optional_number()?;
    Some(if (1..=SiteId::MAX.into()).contains(&id) { SiteId(id as u32) } else { SiteId::NOWHERE })
}

pub fn read_change(row: &mut Fields<'_>) -> Result<JournalRow> {
    Ok(JournalRow {
        id: row.number()?,
        table_name: row.text(),
        replid: row.text(),
        replgrpid: row.number()?,
        operation: Operation::from_letter(&row.text()),
        modified: UnixMicros(row.number()?),
        author: site_in(row).unwrap_or(SiteId::NOWHERE),
        from: site_in(row).unwrap_or(SiteId::NOWHERE),
        address: site_in(row),
    })
}

/// Reads a ledger's `ID`, `REPLGRPID` and `DTYPE`.
pub fn read_entry(row: &mut Fields<'_>) -> Result<LedgerRow> {
    Ok(LedgerRow { id: row.number()?, destination: SiteId(row.number()?), dtype: row.number()? })
}

/// All columns but `ID`.
pub fn push_change<'a>(sql: &'a mut Sql, change: &JournalRow) -> &'a mut Sql {
    let JournalRow { replgrpid, operation, author, from, .. } = change;
    let (letter, time) = (operation.letter(), time_literal(change.modified));
    sql.text(&change.table_name).raw(",").text(&change.replid);
    sql.show(format_args!(",{replgrpid},'{letter}',{time},{author},{from},")).optional(change.address)
}

type Backlog = Option<(i64, i64)>;

/// Also gives what is left of a backlog, as the IDs after one and up to another. Starting there skips the
/// dead index entries of the rows before. Ending there leaves out rows whose predecessors commit meanwhile.
pub fn take(
    link: &mut Link,
    journal: &Journal,
    cut: Cut,
    limit: usize,
    backlog: Backlog,
) -> Result<(Vec<JournalRow>, Backlog)> {
    let table = Names::of(journal).changes;
    let within =
        backlog.map(|(after, last)| format!("AND ID > {after} AND ID <= {last}")).unwrap_or_default();
    let query = format!(
        "SELECT (SELECT max(ID) FROM {table}), {} FROM {table} FORCE INDEX (CUT) WHERE CUT IS NULL {within} ORDER BY CUT, ID LIMIT {limit}",
        selected()
    );
    let mut last = 0;
    let changes = link.sql.all(query, |row| {
        last = row.number()?;
        read_change(row)
    })?;
    let head = format!("UPDATE {table} FORCE INDEX (PRIMARY) SET CUT = {} WHERE ID IN (", cut.0);
    link.write_each(Frame::list(&head, ")"), &changes, |sql, change| _ = sql.show(change.id))?;
    let left = changes
        .last()
        .filter(|_| changes.len() == limit)
        .map(|taken| (taken.id, backlog.map_or(last, |(_, last)| last)));
    Ok((changes, left))
}

pub fn append(
    link: &mut Link,
    journal: &Journal,
    table: Option<&Table>,
    cut: Cut,
    changes: &[RelayedChange<'_>],
) -> Result<()> {
    let row = |&RelayedChange { key, operation, modified, author, from, address }: &RelayedChange<'_>| {
        let (replid, replgrpid) = replid::spell(key, table.is_some_and(|table| table.has_surrogate))?;
        let table_name = table.map_or("REPL$UPGRADE", Table::name).into();
        Ok(JournalRow { id: 0, table_name, replid, replgrpid, operation, modified, author, from, address })
    };
    let rows = changes.iter().map(row).collect::<Result<Vec<_>>>()?;
    let head = format!("INSERT INTO {} ({CHANGE_COLUMNS}, CUT) VALUES ", Names::of(journal).changes);
    link.write_each(Frame::list(&head, ""), &rows, |sql, row| {
        _ = push_change(sql.raw("(NULL,"), row).show(format_args!(",{})", cut.0))
    })?;
    Ok(())
}

/// The counter keeps a number whose row is rolled back. `ALTER TABLE` would commit.
pub fn raise_ids(link: &mut Link, journal: &Journal, floor: i64) -> Result<()> {
    link.run(&format!(
        "SAVEPOINT raising; INSERT IGNORE INTO {} (ID, TABLENAME, REPLID, OP, CUT) VALUES ({floor}, '', '', 'U', 0); ROLLBACK TO raising",
        Names::of(journal).changes
    ))
}

/// Under `READ COMMITTED` the journal is read with no locks.
pub fn settle(link: &mut Link, journal: &Journal, settlement: &Settlement<'_>) -> Result<()> {
    let (Names { changes, ledger, .. }, destination) = (Names::of(journal), settlement.destination);
    if settlement.tables.is_empty() {
        return Ok(());
    }
    let in_range = format!(
        "FROM {changes} FORCE INDEX (CUT) WHERE CUT > {} AND CUT <= {} AND lower(TABLENAME) IN ({})",
        settlement.after.0,
        settlement.through.0,
        joined(settlement.tables.iter().map(|name| format!("lower({})", literal(name))), ", ")
    );
    let addressed = settlement.addresses.map(|sites| {
        format!(
            "AND (TOGRPID IS NULL OR TOGRPID IN (NULL{}))",
            joined(sites.iter().map(|site| format!(",{site}")), "")
        )
    });
    let is_due = format!("FROMGRPID <> {destination} {}", addressed.unwrap_or_default());
    link.patiently(|link| {
        // Often all of the range came from the destination, and need not be sorted.
        if link.sql.texts(format!("SELECT 1 {in_range} AND {is_due} LIMIT 1"))?.is_empty() {
            return Ok(());
        }
        link.run(&format!(
            "INSERT IGNORE INTO {ledger} (ID, REPLGRPID, DTYPE) SELECT ID, {destination}, place > 1 FROM (
                 SELECT ID, FROMGRPID, TOGRPID, row_number() OVER (PARTITION BY image ORDER BY ID DESC) AS place FROM (
                     SELECT ID, FROMGRPID, TOGRPID,
                            CAST(UNHEX(SHA2(CONCAT(lower(TABLENAME), 0x00, REPLGRPID, 0x00, REPLID), 224)) AS BINARY(28)) AS image {in_range}) c) c
             WHERE {is_due} ORDER BY ID"
        ))
    })
}

pub fn taken(
    link: &mut Link,
    journal: &Journal,
    after_id: i64,
    limit: usize,
) -> Result<Vec<(JournalRow, Cut)>> {
    let query = format!(
        "SELECT {}, CUT FROM {} FORCE INDEX (PRIMARY) WHERE ID > {after_id} AND CUT > 0 ORDER BY ID LIMIT {limit}",
        selected(),
        Names::of(journal).changes
    );
    Ok(link.sql.all(query, |row| Ok((read_change(row)?, Cut(row.number()?))))?)
}

/// Row by row, as the server may scan the table for a list.
pub fn delete(link: &mut Link, journal: &Journal, ids: &[i64]) -> Result<()> {
    let head = format!("DELETE FROM {} WHERE ID = ", Names::of(journal).changes);
    Ok(link.write_each(Frame::STATEMENTS, ids, |sql, id| _ = sql.raw(&head).show(id)).map(drop)?)
}

/// `also` is empty, or a condition that ends with `AND`.
pub fn delete_by_id(
    link: &mut Link,
    table: &str,
    also: &str,
    ids: impl IntoIterator<Item = i64>,
) -> Result<(), SqlError> {
    let head = format!("DELETE FROM {table} WHERE {also} ID IN (");
    link.write_each(Frame::list(&head, ")"), ids, |sql, id| _ = sql.show(id)).map(drop)
}
