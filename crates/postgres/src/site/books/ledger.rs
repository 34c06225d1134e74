//! Writes a journal's ledger.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;

use rowcast_model::Result;
use rowcast_sites::engine::Settlement;
use rowcast_sites::{Cut, Journal, SiteId};

use super::journal::JournalNames;
use crate::site::link::{Access, Link};
use crate::wire::{BinaryRows, Format, Parameter};

/// This many changes are settled here and sent by `COPY`, at half the server's work. Fewer are not worth
/// the journey, and more would not fit in memory.
const SETTLED_HERE: RangeInclusive<u64> = 1000..=250_000;

impl Link {
    pub fn settle(&mut self, journal: &Journal, settlement: &Settlement<'_>) -> Result<()> {
        let JournalNames { changes, ledger, cuts, label, .. } = self.journal(journal);
        let Settlement { destination, after: Cut(after), through: Cut(through), .. } = *settlement;
        let sites = |sites: &[SiteId]| sites.iter().map(SiteId::to_string).collect::<Vec<_>>().join(",");
        let is_allowed = (settlement.addresses)
            .map_or("true".into(), |allowed| format!("togrpid = ANY ('{{{}}}')", sites(allowed)));
        let is_due = format!("fromgrpid <> {destination} AND (togrpid IS NULL OR {is_allowed})");
        // What came from the destination gets no ledger row, and matters only if it supersedes something else.
        let in_cuts = format!("journal || '' = {label} AND cut > {after} AND cut <= {through}");
        let ranges = format!(
            "{in_cuts} AND first_id >= (
                 SELECT min(first_id + 0) FROM {cuts} WHERE {in_cuts} AND source IS DISTINCT FROM {destination})"
        );
        let count =
            format!("SELECT coalesce(sum(last_id - first_id + 1), 0)::int8 FROM {cuts} WHERE {ranges}");
        let rows = format!(
            "{cuts}, LATERAL (
                 SELECT id, replid, replgrpid, lower(tablename) AS folded, {is_due} AS is_due
                 FROM {changes} WHERE id BETWEEN first_id AND last_id OFFSET 0) j
             WHERE {ranges} AND folded = ANY ($1)"
        );
        let tables = [Parameter::texts(settlement.tables.iter().map(|table| table.to_ascii_lowercase()))];
        let target = format!("{ledger} (id, replgrpid, dtype)");
        match self.count(&count, &[])? {
            0 => Ok(()),
            count if SETTLED_HERE.contains(&count) => self.settle_here(&target, destination, &rows, &tables),
            _ => {
                let statement = format!(
                    "INSERT INTO {target} SELECT id, {destination}, is_superseded::int FROM (
                         SELECT id, is_due, lead(true, 1, false)
                             OVER (PARTITION BY replid, replgrpid, folded ORDER BY id) AS is_superseded
                         FROM {rows}) settled
                     WHERE is_due ORDER BY id"
                );
                Ok(self.change(&statement, &tables)?)
            }
        }
    }

    fn settle_here(
        &mut self,
        target: &str,
        destination: SiteId,
        rows: &str,
        tables: &[Parameter],
    ) -> Result<()> {
        let (hashers, mut changes) = (<[RandomState; 2]>::default(), Vec::new());
        let query = format!("SELECT id, is_due, replid, replgrpid, folded FROM {rows}");
        self.query(Access::ByKey, &query, tables, Format::Binary, |mut row| {
            let (id, is_due, key) =
                (row.integer()?, row.bytes() == [1], [row.bytes(), row.bytes(), row.bytes()]);
            changes.push((id, is_due, hashers.each_ref().map(|hasher| hasher.hash_one(key))));
            Ok(())
        })?;
        changes.sort_unstable_by_key(|(id, ..)| *id);
        let mut later = HashSet::with_capacity(changes.len());
        let superseded: Vec<bool> = changes.iter().rev().map(|(.., key)| !later.insert(*key)).collect();
        let mut ledger = BinaryRows::new();
        for ((id, is_due, _), is_superseded) in changes.iter().zip(superseded.into_iter().rev()) {
            if *is_due {
                let dtype = i16::from(is_superseded).to_be_bytes();
                ledger.push(&[Some(&id.to_be_bytes()), Some(&destination.0.to_be_bytes()), Some(&dtype)]);
            }
        }
        Ok(self.copy_in(&format!("COPY {target} FROM STDIN (FORMAT binary)"), &ledger.finish())?)
    }
}
