//! Reads and writes a journal and its ledger.
//!
//! A row's `CUT` is its ID less `UNTAKEN` until it is taken, so one index gives both the new rows in order and the
//! rows of a range of cuts.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::tz::Offset;
use rowcast_model::{Result, UnixMicros};
use rowcast_sites::engine::{JournalRow, LedgerRow, Operation, RelayedChange, Settlement};
use rowcast_sites::{Cut, Journal, SiteId, Table};

use super::{number, replid};
use crate::names::{joined, literal};
use crate::site::FirebirdSite;
use crate::site::schema::{Names, UNTAKEN};
use crate::triggers::raise_generator;
use crate::wire::Datum;

pub const CHANGE_COLUMNS: &str =
    "ID, TABLENAME, REPLID, REPLGRPID, OP, MODIFYDATE, OWNGRPID, FROMGRPID, TOGRPID";
const GAPS_AT_ONCE: usize = 32;
/// A list after `IN` may have 1,500 values.
const LIST_LENGTH: usize = 1000;

/// The IDs that this transaction has not taken. The index keeps its entries for the others until long after the
/// commit, so walking over them for each block of a large backlog would take quadratic time.
#[derive(Default)]
pub struct Untaken {
    /// In order.
    gaps: Vec<RangeInclusive<i64>>,
    /// All from this one on.
    tail: i64,
}

impl Untaken {
    /// `runs` are in order, and each lies within a gap or the tail.
    fn remove(&mut self, runs: &[RangeInclusive<i64>]) {
        let (mut runs, mut gaps) = (runs.iter().peekable(), Vec::new());
        for gap in std::mem::take(&mut self.gaps).into_iter().chain([self.tail..=UNTAKEN]) {
            let mut start = *gap.start();
            while let Some(run) = runs.next_if(|run| run.start() <= gap.end()) {
                gaps.push(start..=run.start() - 1);
                start = run.end() + 1;
            }
            gaps.push(start..=*gap.end());
        }
        self.tail = gaps.pop().map_or(self.tail, |tail| *tail.start());
        gaps.retain(|gap| !gap.is_empty());
        self.gaps = gaps;
    }
}

pub fn runs_of(ids: &[i64]) -> Vec<RangeInclusive<i64>> {
    ids.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..=run[run.len() - 1]).collect()
}

pub fn timestamp(time: UnixMicros) -> Datum {
    let utc = Offset::UTC.to_datetime(Timestamp::from_microsecond(time.0).unwrap_or(Timestamp::UNIX_EPOCH));
    Datum::Timestamp(utc.max(jiff::civil::date(1, 1, 1).at(0, 0, 0, 0)))
}

pub fn micros(datum: &Datum) -> UnixMicros {
    let Datum::Timestamp(utc) = datum else { return UnixMicros::now() };
    Offset::UTC
        .to_timestamp(*utc)
        .map_or_else(|_| UnixMicros::now(), |time| UnixMicros(time.as_microsecond()))
}

pub fn site_in(datum: &Datum) -> Option<SiteId> {
    datum.integer().map(|id| u32::try_from(id).map_or(SiteId::NOWHERE, SiteId))
}

pub fn site_datum(site: Option<SiteId>) -> Datum {
    site.map(|site| i64::from(site.0)).into()
}

/// Reads `CHANGE_COLUMNS`.
pub fn read_change(row: &[Datum]) -> JournalRow {
    JournalRow {
        id: number(&row[0]),
        table_name: row[1].to_string().trim_end().into(),
        replid: row[2].to_string(),
        replgrpid: number(&row[3]),
        operation: Operation::from_letter(row[4].text().unwrap_or_default()),
        modified: micros(&row[5]),
        author: site_in(&row[6]).unwrap_or(SiteId::NOWHERE),
        from: site_in(&row[7]).unwrap_or(SiteId::NOWHERE),
        address: site_in(&row[8]),
    }
}

/// Reads `CHANGE_COLUMNS` followed by `EXACTID`.
fn read_exact_change(row: &[Datum]) -> JournalRow {
    JournalRow {
        replid: replid::carrying(row[9].bytes().or(row[2].bytes()).unwrap_or_default()),
        ..read_change(row)
    }
}

/// Reads a ledger's `ID`, `REPLGRPID` and `DTYPE`.
pub fn read_entry(row: &[Datum]) -> LedgerRow {
    LedgerRow {
        id: number(&row[0]),
        destination: site_in(&row[1]).unwrap_or(SiteId::NOWHERE),
        dtype: number(&row[2]) as i16,
    }
}

fn is_among(expression: &str, values: &[String]) -> String {
    let lists = values.chunks(LIST_LENGTH).map(|list| format!(" OR {expression} IN ({})", list.join(", ")));
    format!("(1 = 0{})", joined(lists, ""))
}

impl FirebirdSite {
    fn read_untaken(&mut self, journal: &Journal, through: i64, limit: usize) -> Result<Vec<JournalRow>> {
        let Untaken { gaps, tail } = self.transaction.untaken.entry(journal.name.clone()).or_default();
        let (table, mut changes, tail) = (Names::of(journal).changes, Vec::new(), [*tail..=through]);
        for ranges in gaps.chunks(GAPS_AT_ONCE).chain([&tail[..]]) {
            let count = if ranges.len() == 1 { 1 } else { GAPS_AT_ONCE };
            let filled = ranges.iter().chain(ranges.last().into_iter().cycle()).take(count);
            let bounds = filled.flat_map(|range| [*range.start(), through.min(*range.end())]);
            let mut parameters = Vec::from_iter(bounds.map(|id| Datum::from(id - UNTAKEN)));
            parameters.push(((limit - changes.len()) as i64).into());
            let condition = vec!["CUT BETWEEN ? AND ?"; count].join(" OR ");
            let sql = format!(
                "SELECT {CHANGE_COLUMNS}, EXACTID FROM {table} WHERE {condition} ORDER BY CUT ROWS ?"
            );
            changes.extend(self.connection.rows(&sql, &parameters)?.iter().map(|row| read_exact_change(row)));
            if changes.len() >= limit {
                break;
            }
        }
        Ok(changes)
    }

    pub(super) fn take(&mut self, journal: &Journal, cut: Cut, limit: usize) -> Result<Vec<JournalRow>> {
        let mut changes = self.read_untaken(journal, UNTAKEN - 1, limit)?;
        // Outside a snapshot, even one statement can pass a change that is about to commit, and then meet a later
        // one of the same row. Two readings that agree have missed none such.
        while let Some(last) = changes.last().filter(|_| !self.transaction.has_one_snapshot) {
            let again = self.read_untaken(journal, last.id, limit)?;
            if std::mem::replace(&mut changes, again) == changes {
                break;
            }
        }
        let runs = runs_of(&Vec::from_iter(changes.iter().map(|change| change.id)));
        let row = |run: &RangeInclusive<i64>| [cut.0 as i64, *run.start(), *run.end()].map(Datum::from);
        let sql = format!("UPDATE {} SET CUT = ? WHERE ID BETWEEN ? AND ?", Names::of(journal).changes);
        self.connection.execute_all(&sql, &Vec::from_iter(runs.iter().map(row)))?;
        self.transaction.untaken.entry(journal.name.clone()).or_default().remove(&runs);
        Ok(changes)
    }

    pub(super) fn append(
        &mut self,
        journal: &Journal,
        table: Option<&Table>,
        cut: Cut,
        changes: &[RelayedChange<'_>],
    ) -> Result<()> {
        let keys = table.map(|table| self.key_columns(table)).transpose()?;
        let row = |change: &RelayedChange<'_>| {
            let (bytes, replgrpid) =
                replid::spell(keys.as_deref(), &change.key.values()?, self.connection.charset);
            let [replid, exact] = replid::stored(bytes);
            let [author, from, address] =
                [Some(change.author), Some(change.from), change.address].map(site_datum);
            Ok([
                replid,
                replgrpid.into(),
                change.operation.letter().into(),
                timestamp(change.modified),
                author,
                from,
                address,
                exact,
                (cut.0 as i64).into(),
            ])
        };
        let rows = changes.iter().map(row).collect::<Result<Vec<_>>>()?;
        let sql = format!(
            "INSERT INTO {} ({}, EXACTID, CUT) VALUES ({}, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            Names::of(journal).changes,
            CHANGE_COLUMNS.trim_start_matches("ID, "),
            literal(table.map_or("REPL$UPGRADE", Table::name))
        );
        Ok(self.connection.execute_all(&sql, &rows)?)
    }

    pub(super) fn raise_ids(&mut self, journal: &Journal, floor: i64) -> Result<()> {
        raise_generator(&mut self.connection, &Names::of(journal).generator, floor).map(drop)
    }

    pub(super) fn write_ledger(&mut self, journal: &Journal, settlement: &Settlement<'_>) -> Result<()> {
        let Names { changes, ledger, .. } = Names::of(journal);
        let Settlement { destination, after, through, .. } = *settlement;
        let tables = Vec::from_iter(settlement.tables.iter().map(|name| format!("UPPER({})", literal(name))));
        let in_range = format!(
            "FROM {changes} WHERE CUT > {} AND CUT <= {} AND {}",
            after.0,
            through.0.min(UNTAKEN as u64),
            is_among("UPPER(TABLENAME)", &tables)
        );
        let is_routed_there = settlement.addresses.map_or("1 = 1".into(), |addresses| {
            format!(
                "TOGRPID IS NULL OR {}",
                is_among("TOGRPID", &Vec::from_iter(addresses.iter().map(SiteId::to_string)))
            )
        });
        let is_due = format!("IIF(FROMGRPID IS DISTINCT FROM {destination} AND ({is_routed_there}), 1, 0)");
        self.connection.patiently(|connection| {
            let survey = format!("SELECT MAX({is_due}), MAX(OCTET_LENGTH(UPPER(TABLENAME))), MAX(OCTET_LENGTH(REPLID)) {in_range}");
            let [any, name_bytes, key_bytes] = *Vec::from_iter(connection.rows(&survey, &[])?.iter().flatten().map(number)) else {
                return Ok(());
            };
            if any == 0 {
                return Ok(());
            }
            // A sort takes the declared width of each column that it reads. The union hides all but the narrow copies.
            let narrow = format!(
                "SELECT ID, CAST(UPPER(TABLENAME) AS VARCHAR({}) CHARACTER SET OCTETS) AS T, \
                 CAST(REPLID AS VARCHAR({}) CHARACTER SET OCTETS) AS K, REPLGRPID AS G, {is_due} AS IS_DUE {in_range} \
                 UNION ALL SELECT NULL, NULL, NULL, NULL, NULL FROM RDB$DATABASE WHERE 1 = 0",
                name_bytes.max(1),
                key_bytes.max(1)
            );
            Ok(connection.run(&format!(
                "INSERT INTO {ledger} (ID, REPLGRPID, DTYPE) SELECT ID, {destination}, IIF(ID = LATEST, 0, 1) \
                 FROM (SELECT ID, IS_DUE, MAX(ID) OVER (PARTITION BY T, K, G) AS LATEST FROM ({narrow})) c WHERE IS_DUE = 1 \
                 AND NOT EXISTS (SELECT 1 FROM {ledger} d WHERE d.ID = c.ID AND d.REPLGRPID = {destination})"
            ))?)
        })
    }

    pub(super) fn taken(
        &mut self,
        journal: &Journal,
        after_id: i64,
        limit: usize,
    ) -> Result<Vec<(JournalRow, Cut)>> {
        let sql = format!(
            "SELECT {CHANGE_COLUMNS}, EXACTID, CUT FROM {} WHERE ID > ? AND CUT + 0 > 0 ORDER BY ID ROWS ?",
            Names::of(journal).changes
        );
        let rows = self.connection.rows(&sql, &[after_id.max(-1).into(), (limit as i64).into()])?;
        Ok(rows.iter().map(|row| (read_exact_change(row), Cut(number(&row[10]) as u64))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_taken_stays_to_be_looked_at() {
        let mut untaken = Untaken::default();
        untaken.remove(&runs_of(&[3, 4, 5, 9]));
        untaken.remove(&runs_of(&[6, 8, 10, 12]));
        untaken.remove(&runs_of(&[7, 11, 13]));
        assert_eq!((untaken.gaps, untaken.tail), (vec![0..=2], 14));
    }
}
