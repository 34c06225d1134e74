//! A journal. A row's cut is that of the range of IDs in `REPL$CUT` which holds it.

use rowcast_model::Result;
use rowcast_sites::engine::{JournalRow, Operation};
use rowcast_sites::{Cut, Journal, SiteId};

use crate::site::link::{Access, Link};
use crate::site::with_own_prefix;
use crate::wire::{Fields, Format, Parameter, literal};

pub const CUTS: &str = "repl$cut";
pub const COLUMNS: &str = "id, tablename, replid, replgrpid, op, modifydate, owngrpid, fromgrpid, togrpid";

/// A journal's objects, each with its schema and quoted.
pub struct JournalNames {
    pub changes: String,
    pub ledger: String,
    pub old_changes: String,
    pub old_ledger: String,
    pub sequence: String,
    pub cuts: String,
    /// A literal: the journal's name in `REPL$CUT`.
    pub label: String,
}

impl Link {
    pub fn journal(&self, journal: &Journal) -> JournalNames {
        let (changes, ledger) = (&journal.changes_table, &journal.ledger_table);
        JournalNames {
            changes: self.own(changes),
            ledger: self.own(ledger),
            old_changes: self.own(&format!("{changes}_old")),
            old_ledger: self.own(&format!("{ledger}_old")),
            sequence: self.own(&with_own_prefix(&format!("{changes}$id"))),
            cuts: self.own(CUTS),
            label: literal(label(journal)),
        }
    }
}

pub fn label(journal: &Journal) -> String {
    journal.changes_table.to_ascii_lowercase()
}

pub fn gaps_note(label: &str) -> String {
    format!("untaken:{label}")
}

pub fn site_id(number: i64) -> SiteId {
    u32::try_from(number).ok().filter(|id| *id <= SiteId::MAX).map_or(SiteId::NOWHERE, SiteId)
}

/// Reads `COLUMNS`.
#[inline]
pub fn read_change(row: &mut Fields<'_>) -> Result<JournalRow> {
    Ok(JournalRow {
        id: row.integer()?,
        table_name: row.text(),
        replid: row.text(),
        replgrpid: row.integer()?,
        operation: Operation::from_letter(str::from_utf8(row.bytes()).unwrap_or_default()),
        modified: row.time()?,
        author: site_id(row.integer()?),
        from: site_id(row.integer()?),
        address: row.optional_integer().map(site_id),
    })
}

impl Link {
    pub fn raise_change_ids(&mut self, journal: &Journal, floor: i64) -> Result<()> {
        let JournalNames { changes, sequence, .. } = self.journal(journal);
        let behind = format!("FROM {sequence} WHERE last_value - (NOT is_called)::int < {floor}");
        if self.count(&format!("SELECT count(*) {behind}"), &[])? > 0 {
            // Or a writer might pass the floor first, and the sequence would go back.
            self.lock_tables(&[changes], "SHARE ROW EXCLUSIVE")?;
            self.define(&format!("SELECT setval({}, {floor}) {behind}", literal(&sequence)))?;
        }
        Ok(())
    }

    pub fn taken_changes(
        &mut self,
        journal: &Journal,
        after_id: i64,
        limit: usize,
    ) -> Result<Vec<(JournalRow, Cut)>> {
        let JournalNames { changes, cuts, label, .. } = self.journal(journal);
        let query = format!(
            "SELECT found.*, cut
             FROM (SELECT * FROM {cuts} WHERE journal = {label} AND last_id > $1 ORDER BY last_id OFFSET 0) ranges,
             LATERAL (SELECT {COLUMNS} FROM {changes} WHERE id BETWEEN greatest(first_id, $1 + 1) AND last_id
                      ORDER BY id LIMIT {limit}) found
             LIMIT {limit}",
            limit = limit.min(i64::MAX as usize)
        );
        let mut taken = Vec::new();
        self.query(Access::ByKey, &query, &[Parameter::integer(after_id)], Format::Binary, |mut row| {
            taken.push((read_change(&mut row)?, Cut(row.integer()? as u64)));
            Ok(())
        })?;
        Ok(taken)
    }
}
