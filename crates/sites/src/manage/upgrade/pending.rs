//! What becomes of the changes that are still on their way when a site runs a script.

use std::collections::HashMap;

use rowcast_capture::Finding;
use rowcast_model::{Error, Result};

use crate::engine::{Conflict, ConflictFilter, Database, VersionFilter};
use crate::exchange::count_pending;
use crate::held::Held;
use crate::package::{Content, Entry};
use crate::record::{Kind, Loser};
use crate::site::Site;
use crate::spool::{BLOCK_ROWS, Spool};
use crate::version::Version;
use crate::{Cut, Key, Plan, Table};

/// A script's writes do not travel, so those that it computes from rows which differ for now stay different.
pub(super) fn warn_of_pending(db: &mut dyn Database, site: &Site, script: &str) -> Result<Option<Finding>> {
    let mut most = 0;
    for (&peer, edge) in &site.edges {
        most = most.max(count_pending(db, &site.plan, (peer, edge), |_| true)?);
    }
    Ok((most > 0).then(|| {
        Finding::warning(format!(
            "{script} writes rows, and site {} had changes pending ({most}), so what it computes from other rows may differ between sites",
            site.id()
        ))
        .with_fix("run `rowcast verify` once every site has synced")
    }))
}

/// For a table that is about to lose its versions. Its rows will be merged as at a join, where the upper
/// site's row wins and a deleted row comes back, so each change that this would undo is kept.
pub(super) fn keep_pending(db: &mut dyn Database, site: &Site, table: &Table) -> Result<Option<Finding>> {
    let mut pending = Spool::new();
    let filter = VersionFilter { tables: &[table.id], after: Cut::default(), except_source: None };
    db.scan_versions(&filter, &mut |_, key, stored| {
        let held = Held::parse(&stored)?;
        if site.is_central() && table.has_own_triggers && held.version.address.is_some() {
            return Err(Error::failed(format!(
                "the table {:?} is addressed by your own triggers, and new keys would lose its rows' addresses",
                table.name()
            ))
            .with_fix("make a new table, add it, and copy the rows with an ordinary INSERT"));
        }
        if would_be_undone(site, table, &held) { pending.push(&((), (key, held.version))) } else { Ok(()) }
    })?;
    let reason = "it was pending when an upgrade dropped its table or changed its keys, and did not travel";
    pending.for_each_group(BLOCK_ROWS, |(), changes: Vec<(Key, Version)>| {
        let keys: Vec<&Key> = changes.iter().map(|(key, _)| key).collect();
        let (mut unread, mut entries): (HashMap<Key, Version>, _) =
            (changes.iter().cloned().collect(), Spool::new());
        db.read_rows(table, &keys, &mut |row| match unread.remove_entry(&table.shape.key_of(&row)) {
            Some((key, version)) => entries.push(&((), Entry { key, version, content: Content::Row(row) })),
            None => Ok(()),
        })?;
        for (key, version) in unread {
            entries.push(&((), Entry { key, version, content: Content::Deleted }))?;
        }
        entries.for_each_group(BLOCK_ROWS, |(), entries| {
            let record = |entry| {
                Loser::new(table, entry, None).into_record(
                    db,
                    table,
                    Kind::Upgrade,
                    site.identity.central,
                    reason.into(),
                )
            };
            let records = entries.into_iter().map(record).collect::<Result<Vec<_>>>()?;
            db.add_conflicts(&records)
        })
    })?;
    Ok((!pending.is_empty()).then(|| {
        Finding::warning(format!(
            "site {} had changes of {:?} pending that the upgrade cannot carry ({}); each is kept there as an open conflict",
            site.id(),
            table.name(),
            pending.len()
        ))
        .with_fix("see `rowcast conflicts list URL --status open`, and make them again with ordinary SQL")
    }))
}

fn would_be_undone(site: &Site, table: &Table, held: &Held) -> bool {
    let version = &held.version;
    let is_insert = !version.is_deleted && version.birth == Some(version.mark);
    let mut edges = site.edges.iter().filter(|(peer, edge)| {
        edge.carries(table) && edge.leads_to(version.address) && held.source != Some(**peer)
    });
    !(held.is_evicted || version.is_seed() || is_insert)
        && edges.any(|(_, edge)| {
            (edge.is_to_parent || version.is_deleted) && held.cut > edge.acknowledged_cut(&table.journal)
        })
}

/// Conflicts and parked changes follow their table to its new name.
pub(in crate::manage) fn rename_records(db: &mut dyn Database, old: &Plan, new: &Plan) -> Result<()> {
    let successors = old.tables.iter().filter_map(|table| Some((table.name(), new.table(table.id)?.name())));
    let names: HashMap<&str, &str> = successors.filter(|(old, new)| old != new).collect();
    if names.is_empty() {
        return Ok(());
    }
    let mut records = Spool::new();
    db.scan_conflicts(ConflictFilter::All, &mut |record| match names.get(record.table_name.as_str()) {
        Some(&name) => records.push(&((), Conflict { table_name: name.into(), ..record })),
        None => Ok(()),
    })?;
    records.for_each_group(BLOCK_ROWS, |(), records| db.update_conflicts(&records))
}
