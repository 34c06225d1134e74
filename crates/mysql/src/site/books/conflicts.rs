//! `REPL$CONFLICT`.

use rowcast_model::{Result, UnixMicros};
use rowcast_sites::SiteId;
use rowcast_sites::engine::{Conflict, ConflictFilter};

use super::{MODIFIED, time_literal};
use crate::store::{Frame, Link};
use crate::wire::literal;

pub const CONFLICTS: &str = "REPL$CONFLICT";
pub const CONFLICT_DEFINITION: &str = "ID bigint AUTO_INCREMENT PRIMARY KEY, TABLENAME varchar(255) NOT NULL, REPLID longtext NOT NULL,
    KIND varchar(32) NOT NULL, WINNER_SITE int NOT NULL, LOSER_SITE int NOT NULL, LOSER_ROW longtext, STATUS varchar(32) NOT NULL,
    REASON longtext NOT NULL, MODIFYDATE datetime(6) NOT NULL, DETAIL longblob NOT NULL, KEY (STATUS)";
const COLUMNS: &str =
    "ID, TABLENAME, REPLID, KIND, WINNER_SITE, LOSER_SITE, LOSER_ROW, STATUS, REASON, MODIFYDATE, DETAIL";

pub fn write(link: &mut Link, conflicts: &[Conflict], keeps_ids: bool) -> Result<()> {
    let head =
        format!("{} INTO {CONFLICTS} ({COLUMNS}) VALUES ", if keeps_ids { "REPLACE" } else { "INSERT" });
    link.write_each(Frame::list(&head, ""), conflicts, |sql, conflict| {
        sql.raw("(").optional(keeps_ids.then_some(conflict.id));
        sql.raw(",").text(&conflict.table_name).raw(",").text(&conflict.replid).raw(",").text(&conflict.kind);
        sql.show(format_args!(",{},{},", conflict.winner_site, conflict.loser_site));
        match &conflict.loser_row {
            Some(row) => sql.text(row),
            None => sql.raw("NULL"),
        };
        sql.raw(",").text(&conflict.status).raw(",").text(&conflict.reason);
        sql.raw(",")
            .raw(&time_literal(UnixMicros(conflict.found_micros)))
            .raw(",")
            .bytes(&conflict.detail)
            .raw(")");
    })?;
    Ok(())
}

pub fn scan(
    link: &mut Link,
    filter: ConflictFilter<'_>,
    visit: &mut dyn FnMut(Conflict) -> Result<()>,
) -> Result<()> {
    let condition = match filter {
        ConflictFilter::All => "TRUE".into(),
        ConflictFilter::Status(status) => format!("STATUS = {}", literal(status)),
        ConflictFilter::Id(id) => format!("ID = {id}"),
    };
    // A sort looks at the start of a text alone, so the hash keeps each long key's rows together.
    let query = format!(
        "SELECT {} FROM {CONFLICTS} WHERE {condition} ORDER BY CAST(TABLENAME AS BINARY), left(CAST(REPLID AS BINARY), 255), SHA2(REPLID, 224), ID",
        COLUMNS.replace("MODIFYDATE", MODIFIED)
    );
    let read = |mut row: crate::wire::Fields<'_>| {
        visit(Conflict {
            id: row.number()?,
            table_name: row.text(),
            replid: row.text(),
            kind: row.text(),
            winner_site: SiteId(row.number()?),
            loser_site: SiteId(row.number()?),
            loser_row: row.optional_text(),
            status: row.text(),
            reason: row.text(),
            found_micros: row.number()?,
            detail: row.bytes().into(),
        })
    };
    Ok(link.patiently(|link| link.sql.for_each_row(query, read))?)
}
