//! Turns what the application has done into row versions: new journal rows, and rows that were there
//! before the triggers.

use std::collections::BTreeMap;

use rowcast_model::{Error, Result};

use crate::cells::{Cells, ColumnId, Known};
use crate::engine::{Database, JournalRow, Operation};
use crate::held::{self, Held};
use crate::site::Site;
use crate::spool::{BLOCK_ROWS, Spool};
use crate::version::{LocalWrite, Version};
use crate::{Journal, Key, Policy, SiteId, Table, TableId};

pub(crate) fn absorb(db: &mut dyn Database, site: &mut Site) -> Result<()> {
    absorb_watching(db, site, &mut |_, _, _| {})
}

/// Is told each row that has changed, with what was known of it before.
type Watch<'a> = &'a mut dyn FnMut(TableId, &Key, Option<&Held>);

pub(crate) fn absorb_watching(db: &mut dyn Database, site: &mut Site, watch: Watch<'_>) -> Result<()> {
    let plan = site.plan.clone();
    for journal in &plan.journals {
        loop {
            let changes = db.take_changes(journal, site.next_cut(), BLOCK_ROWS)?;
            let mut by_table = BTreeMap::<&str, Vec<&JournalRow>>::new();
            changes.iter().for_each(|change| by_table.entry(&change.table_name).or_default().push(change));
            for (name, changes) in by_table {
                site.use_cut();
                match plan.table_of_change(name) {
                    Some(table) => fold(db, site, table, &changes, watch)?,
                    None => require_no_misspelling(db, journal, changes[0])?,
                }
            }
            if changes.len() < BLOCK_ROWS {
                break;
            }
        }
    }
    Ok(())
}

/// A user's trigger may outlive its table's place in the plan. One that names no table at all is wrong,
/// and its changes must not be dropped.
fn require_no_misspelling(db: &mut dyn Database, journal: &Journal, change: &JournalRow) -> Result<()> {
    let (name, journal) = (&change.table_name, &journal.changes_table);
    if db.describe(&[name])?.iter().any(Option::is_some) {
        return Ok(());
    }
    Err(Error::failed(format!(
        "row {} of {journal} is about the table {name:?}, and there is no such table",
        change.id
    ))
    .with_fix(format!(
        "mend the trigger that wrote it, and UPDATE {journal} to give such rows the right TABLENAME"
    )))
}

fn fold(
    db: &mut dyn Database,
    site: &Site,
    table: &Table,
    changes: &[&JournalRow],
    watch: Watch<'_>,
) -> Result<()> {
    let mut by_key = Vec::with_capacity(changes.len());
    for &change in changes {
        by_key.push((db.key_of_change(table, change)?, change));
    }
    // Stable, so that each row's changes stay in order.
    by_key.sort_by(|a, b| a.0.cmp(&b.0));
    let rows: Vec<_> = by_key.chunk_by(|a, b| a.0 == b.0).collect();
    let keys: Vec<&Key> = rows.iter().map(|changes| &changes[0].0).collect();
    let (mut versions, mut values) = (Vec::with_capacity(rows.len()), known_values(db, site, table, &keys)?);
    for (changes, mut held) in rows.iter().zip(held::load(db, table.id, &keys)?) {
        let is_new = held.is_none();
        watch(table.id, &changes[0].0, held.as_ref());
        let now = values.remove(&changes[0].0);
        let has_stayed = changes.iter().all(|(_, change)| change.operation != Operation::Delete);
        let before = held.as_ref().filter(|_| now.is_some() && has_stayed).cloned();
        for (_, change) in *changes {
            let write = LocalWrite {
                writer: site.writer(),
                level: site.level_in(table),
                micros: change.modified.0,
                nonce: nonce_of(change),
                is_delete: change.operation == Operation::Delete,
                address: change.address.filter(|_| table.is_routed()),
            };
            held = Some(Held::written(held.as_ref(), &write, site.next_cut()));
        }
        if let Some((held, now)) = held.as_mut().filter(|held| !held.version.is_deleted).zip(now) {
            let steps = |before: &Held| before.known.as_ref()?.steps_to(&now, table);
            held.version.cells = before.and_then(|before| {
                Some(Box::new(Cells::after(&before.version, &held.version, steps(&before)?)))
            });
            held.known = Some(now);
        }
        versions.extend(held.map(|held| (&changes[0].0, held, is_new)));
    }
    held::store(db, table.id, versions.iter().map(|(key, held, is_new)| (*key, held, *is_new)))
}

/// Those of the rows that exist, if the table's changes are merged by column.
fn known_values(
    db: &mut dyn Database,
    site: &Site,
    table: &Table,
    keys: &[&Key],
) -> Result<BTreeMap<Key, Box<Known>>> {
    let mut known = BTreeMap::new();
    if table.policy == Policy::Merge {
        let columns = ColumnId::all_of(table);
        db.read_rows(table, keys, &mut |row| {
            known.insert(table.shape.key_of(&row), Known::of(&site.plan, table, &columns, &row));
            Ok(())
        })?;
    }
    Ok(known)
}

fn nonce_of(change: &JournalRow) -> u32 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed =
        ((change.id as u64).wrapping_mul(GOLDEN_RATIO) ^ change.modified.0 as u64).wrapping_mul(GOLDEN_RATIO);
    (mixed >> 32) as u32 | 1
}

/// Gives a version to each row that has none, and notes the values of rows that are merged. The table's triggers must be committed already.
pub(crate) fn seed(db: &mut dyn Database, site: &mut Site, table: &Table) -> Result<()> {
    let route = table.route();
    let (mut rows, columns) = (Spool::new(), ColumnId::all_of(table));
    db.scan_rows(table, &mut |row| {
        let known = (table.policy == Policy::Merge).then(|| Known::of(&site.plan, table, &columns, &row));
        rows.push(&((), (table.shape.key_of(&row), route.address_of(&row), known)))
    })?;
    // After the scan, so that a row which it found and which is new has its journal row's version.
    absorb(db, site)?;
    rows.for_each_group(BLOCK_ROWS, |(), mut rows: Vec<(Key, Option<SiteId>, Option<Box<Known>>)>| {
        // SQLite lets several rows have a NULL key.
        rows.sort_unstable_by(|a, b| (&a.0, a.1).cmp(&(&b.0, b.1)));
        rows.dedup_by(|a, b| a.0 == b.0);
        let present = held::load(db, table.id, &rows.iter().map(|(key, ..)| key).collect::<Vec<_>>())?;
        let mut seeds = Vec::new();
        for ((key, address, known), present) in rows.into_iter().zip(present) {
            let lacks_values = |held: &Held| {
                let is_outdated =
                    |now: &Known| held.known.as_ref().is_none_or(|old| !old.covers_as_much_as(now));
                !held.version.is_deleted && !held.is_evicted && known.as_deref().is_some_and(is_outdated)
            };
            match present {
                Some(held) if lacks_values(&held) => seeds.push((key, Held { known, ..held }, false)),
                Some(_) => {}
                None => {
                    let version = Version::seed(site.writer(), site.is_central(), address);
                    seeds.push((key, Held { known, ..Held::new(version, site.use_cut()) }, true));
                }
            }
        }
        held::store(db, table.id, seeds.iter().map(|(key, held, is_new)| (key, held, *is_new)))
    })
}
