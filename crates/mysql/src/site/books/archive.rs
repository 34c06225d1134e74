//! The archives of a journal and its ledger, here or in a separate database.

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::engine::Archived;
use rowcast_sites::{Journal, SiteId};

use super::journal::{self, delete_by_id, push_change, read_change, read_entry};
use super::{CHANGE_COLUMNS, LEDGER_DEFINITION, Names, change_definition, time_literal};
use crate::store::{Frame, Link};

const UNLESS_THERE: &str = " ON DUPLICATE KEY UPDATE ID = ID";

pub fn read(link: &mut Link, journal: &Journal, limit: usize) -> Result<Archived> {
    let Names { old_changes, old_ledger, .. } = Names::of(journal);
    let mut changes = link.sql.all(
        format!("SELECT {} FROM {old_changes} ORDER BY ID LIMIT {limit}", journal::selected()),
        read_change,
    )?;
    // Other engines have no NUL in text.
    changes.iter_mut().for_each(|change| change.replid = change.replid.replace('\0', "\u{fffd}"));
    let ledger = link.sql.all(
        format!("SELECT ID, REPLGRPID, DTYPE FROM {old_ledger} ORDER BY ID LIMIT {limit}"),
        read_entry,
    )?;
    Ok(Archived { changes, ledger })
}

pub fn delete(link: &mut Link, journal: &Journal, rows: &Archived) -> Result<()> {
    let Names { old_changes, old_ledger, .. } = Names::of(journal);
    delete_by_id(link, &old_changes, "", rows.changes.iter().map(|change| change.id))?;
    let head = format!("DELETE FROM {old_ledger} WHERE ");
    link.write_each(Frame { head: &head, between: " OR ", tail: "" }, &rows.ledger, |sql, row| {
        sql.show(format_args!("ID = {} AND REPLGRPID = {}", row.id, row.destination));
    })?;
    Ok(())
}

fn exists(link: &mut Link, journal: &Journal) -> Result<bool> {
    let [.., last_made] = journal.tables();
    Ok(link.probe(&last_made)?.is_some())
}

pub fn store(link: &mut Link, journal: &Journal, site: SiteId, rows: &Archived) -> Result<()> {
    let Names { old_changes, old_ledger, .. } = Names::of(journal);
    if !exists(link, journal)? {
        let columns = change_definition(SiteId::NOWHERE);
        link.create_own(&old_changes, &format!("ID bigint, {columns}, SITEID int, PRIMARY KEY (SITEID, ID, MODIFYDATE, TABLENAME, OP, REPLID(255))"))?;
        link.create_own(
            &old_ledger,
            &format!("{LEDGER_DEFINITION}, SITEID int, PRIMARY KEY (SITEID, ID, REPLGRPID, DTYPE)"),
        )?;
    }
    let head = format!("INSERT INTO {old_changes} ({CHANGE_COLUMNS}, SITEID) VALUES ");
    link.write_each(Frame::list(&head, UNLESS_THERE), &rows.changes, |sql, change| {
        push_change(sql.show(format_args!("({},", change.id)), change).show(format_args!(",{site})"));
    })?;
    let head = format!("INSERT INTO {old_ledger} (ID, REPLGRPID, DTYPE, SITEID) VALUES ");
    link.write_each(Frame::list(&head, UNLESS_THERE), &rows.ledger, |sql, row| {
        sql.show(format_args!("({},{},{},{site})", row.id, row.destination, row.dtype));
    })?;
    Ok(())
}

pub fn purge(
    link: &mut Link,
    journal: &Journal,
    site: Option<SiteId>,
    before: UnixMicros,
    limit: usize,
) -> Result<u64> {
    if !exists(link, journal)? {
        return Ok(0);
    }
    let Names { old_changes, old_ledger, .. } = Names::of(journal);
    let of_site = site.map(|site| format!("SITEID = {site} AND")).unwrap_or_default();
    let is_old = format!("{of_site} MODIFYDATE < {} AND", time_literal(before));
    let query = format!("SELECT ID FROM {old_changes} WHERE {is_old} TRUE ORDER BY ID LIMIT {limit}");
    let ids: Vec<i64> = link.patiently(|link| link.sql.all(query, |row| row.number()))?;
    delete_by_id(link, &old_changes, &is_old, ids.iter().copied())?;
    let is_alone = format!(
        "{of_site} NOT EXISTS (SELECT 1 FROM {old_changes} c WHERE {of_site} c.ID = {old_ledger}.ID) AND"
    );
    delete_by_id(link, &old_ledger, &is_alone, ids.iter().copied())?;
    Ok(ids.len() as u64)
}
