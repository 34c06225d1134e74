//! Gives journal rows their cuts: those that triggers wrote, and those that we add.

use std::collections::hash_map::Entry;

use rowcast_model::Result;
use rowcast_sites::engine::{JournalRow, RelayedChange};
use rowcast_sites::{Cut, Journal, SiteId, Table};

use super::journal::{COLUMNS, JournalNames, gaps_note, label, read_change};
use super::replid::{plain_text, replid_of};
use super::untaken::{Gap, Snapshot, Untaken, runs_of};
use crate::site::PostgresSite;
use crate::site::link::{Access, Link};
use crate::wire::{BinaryRows, Format, Parameter, literal, time_bytes};

const GAPS: &str = "ROWS FROM (unnest($1), unnest($2)) gap (first_id, last_id)";

fn bounds(gaps: &[Gap]) -> [Parameter; 2] {
    [
        Parameter::integers(gaps.iter().map(|gap| gap.first)),
        Parameter::integers(gaps.iter().map(|gap| gap.last)),
    ]
}

impl Link {
    /// As of the last commit.
    pub fn highest_seen_id(&mut self, journal: &Journal) -> Result<i64> {
        let gaps: Option<Vec<Gap>> = self.private_note(&gaps_note(&label(journal)))?;
        Ok(gaps.and_then(|gaps| Some(gaps.last()?.first - 1)).unwrap_or(0))
    }

    fn load_untaken(&mut self, journal: &Journal) -> Result<Untaken> {
        let stored = self.private_note(&gaps_note(&label(journal)))?;
        let query = "SELECT unnest(ARRAY[pg_snapshot_xmin(s), pg_snapshot_xmax(s)]::text[]::int8[]) FROM pg_current_snapshot() s";
        let numbers = self.integers(Access::ByKey, query, &[])?;
        let number = |index: usize| numbers.get(index).map_or(0, |number| *number as u64);
        Ok(Untaken::new(stored, Snapshot { oldest_open: number(0), next: number(1) }))
    }
}

impl PostgresSite {
    fn untaken(&mut self, journal: &Journal) -> Result<(&mut Untaken, &mut Link)> {
        let untaken = match self.transaction.untaken.entry(label(journal)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let mut untaken = self.link.load_untaken(journal)?;
                if untaken.lacks_horizon() {
                    untaken.set_horizon(self.link.count("SELECT pg_current_xact_id()::text::int8", &[])?);
                }
                entry.insert(untaken)
            }
        };
        Ok((untaken, &mut self.link))
    }

    pub(in crate::site) fn save_untaken(&mut self) -> Result<()> {
        for (label, untaken) in std::mem::take(&mut self.transaction.untaken) {
            if let Some(gaps) = untaken.to_store() {
                self.link.set_private_note(&gaps_note(&label), &gaps)?;
            }
        }
        Ok(())
    }

    fn give_cut(
        &mut self,
        journal: &Journal,
        ids: impl IntoIterator<Item = i64>,
        cut: Cut,
        source: Option<SiteId>,
    ) -> Result<()> {
        let runs = runs_of(ids);
        if runs.is_empty() {
            return Ok(());
        }
        let (untaken, link) = self.untaken(journal)?;
        untaken.remove(&runs);
        let JournalNames { cuts, label, .. } = link.journal(journal);
        let source = source.map_or("NULL".into(), |site| site.to_string());
        let (firsts, lasts) = (runs.iter().map(|run| run.0), runs.iter().map(|run| run.1));
        Ok(link.change(
            &format!(
                "INSERT INTO {cuts} (journal, first_id, last_id, cut, source) SELECT {label}, gap.*, $3, {source} FROM {GAPS}"
            ),
            &[Parameter::integers(firsts), Parameter::integers(lasts), Parameter::integer(cut.0 as i64)],
        )?)
    }

    pub(super) fn take(&mut self, journal: &Journal, cut: Cut, limit: usize) -> Result<Vec<JournalRow>> {
        let has_one_snapshot = self.transaction.has_one_snapshot;
        let (untaken, link) = self.untaken(journal)?;
        let query = format!(
            "SELECT found.* FROM {GAPS}, LATERAL (
                 SELECT {COLUMNS} FROM {} WHERE id BETWEEN first_id AND last_id ORDER BY id LIMIT {limit}) found
             LIMIT {limit}",
            link.journal(journal).changes,
            limit = limit.min(i64::MAX as usize)
        );
        let mut changes = Vec::new();
        link.query(Access::ByKey, &query, &bounds(untaken.to_look_at()), Format::Binary, |mut row| {
            changes.push(read_change(&mut row)?);
            Ok(())
        })?;
        let last_id = changes.last().map_or(0, |change| change.id);
        self.give_cut(journal, changes.iter().map(|change| change.id), cut, None)?;
        let (untaken, _) = self.untaken(journal)?;
        untaken.close(if changes.len() < limit { i64::MAX } else { last_id });
        if has_one_snapshot {
            untaken.looked_through = untaken.looked_through.max(last_id);
        }
        Ok(changes)
    }

    pub(super) fn untaken_count(&mut self, journal: &Journal) -> Result<u64> {
        let parameters = match self.transaction.untaken.get(&label(journal)) {
            Some(untaken) => bounds(untaken.to_look_at()),
            None => bounds(self.link.load_untaken(journal)?.to_look_at()),
        };
        let query = format!(
            "SELECT coalesce(sum((SELECT count(*) FROM {} WHERE id BETWEEN first_id AND last_id)), 0)::int8 FROM {GAPS}",
            self.link.journal(journal).changes
        );
        self.link.count(&query, &parameters)
    }

    pub(super) fn append(
        &mut self,
        journal: &Journal,
        table: Option<&Table>,
        cut: Cut,
        changes: &[RelayedChange<'_>],
    ) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let mapped = table.map(|table| self.mapped(table)).transpose()?;
        let replid = |change: &RelayedChange<'_>| match &mapped {
            Some(mapped) => replid_of(mapped, change.key),
            None => Ok((change.key.values()?.iter().map(plain_text).collect(), 0)),
        };
        let replids = changes.iter().map(replid).collect::<Result<Vec<_>>>()?;
        let names = self.link.journal(journal);
        let draw = format!(
            "SELECT nextval({}) FROM generate_series(1, {})",
            literal(&names.sequence),
            changes.len()
        );
        let ids = self.link.integers(Access::ByKey, &draw, &[])?;
        // Nearly always they all come from one neighbour.
        let source = changes
            .first()
            .map(|change| change.from)
            .filter(|from| changes.iter().all(|change| change.from == *from));
        self.give_cut(journal, ids.iter().copied(), cut, source)?;
        let table_name = table.map_or("REPL$UPGRADE", Table::name);
        self.link.with_storable_text(|link, storable| {
            let mut rows = BinaryRows::new();
            for ((change, (replid, replgrpid)), id) in changes.iter().zip(&replids).zip(&ids) {
                rows.push(&[
                    Some(&id.to_be_bytes()),
                    Some(table_name.as_bytes()),
                    Some(storable(replid).as_bytes()),
                    Some(&replgrpid.to_be_bytes()),
                    Some(change.operation.letter().as_bytes()),
                    Some(&time_bytes(change.modified)),
                    Some(&change.author.0.to_be_bytes()),
                    Some(&change.from.0.to_be_bytes()),
                    change
                        .address
                        .map(|site| i64::from(site.0).to_be_bytes())
                        .as_ref()
                        .map(|bytes| &bytes[..]),
                ]);
            }
            let copy = if link.takes_any_character() { Link::copy_ahead } else { Link::copy_in };
            copy(
                link,
                &format!("COPY {} ({COLUMNS}) FROM STDIN (FORMAT binary)", names.changes),
                &rows.finish(),
            )
        })
    }
}
