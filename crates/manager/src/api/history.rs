//! Who changed a row where, and which sites have it.

use rowcast_model::Result;
use rowcast_sites::engine::Shelf;
use rowcast_sites::inspect::{RowHistory, Sighting, recent_changes, row_history, row_now};
use serde_json::{Value, json};

use super::Request;
use crate::cells::Cells;
use crate::{Link, Manager, time_text};

const RECENT_CHANGES: usize = 50;
const MAX_CHANGES: usize = 200;
/// Each costs a connection.
const MAX_COPIES: usize = 20;

pub fn recent(manager: &Manager, request: &Request) -> Result<Value> {
    let found = manager.site(&request.name)?.with(Link::Own, |db| recent_changes(db, RECENT_CHANGES))?;
    Ok(
        json!({ "changes": Vec::from_iter(found.iter().map(|(sighting, key)| describe(sighting, key.as_deref()))) }),
    )
}

pub fn of_row(manager: &Manager, request: &Request) -> Result<Value> {
    let (site, table, key) =
        (manager.site(&request.name)?, request.required("table")?, request.required("key")?);
    let key: Vec<String> = serde_json::from_str(key).unwrap_or_else(|_| vec![key.into()]);
    let history = site.with(Link::Own, |db| match site.has(Link::Archive) {
        true => site.with(Link::Archive, |archive| row_history(db, Some(archive), table, &key, MAX_CHANGES)),
        false => row_history(db, None, table, &key, MAX_CHANGES),
    })?;
    let neighbours = history.neighbours.iter().map(|(id, state)| json!({ "id": id, "state": state }));
    Ok(json!({
        "site": history.site,
        "row": history.row.as_deref().map(|row| Cells::parse(Some(row)).shown()),
        "changes": Vec::from_iter(history.changes.iter().map(|sighting| describe(sighting, Some(&key)))),
        "has_more": history.changes.len() == MAX_CHANGES,
        "neighbours": Vec::from_iter(neighbours),
        "copies": copies(manager, &request.name, (table, &key), &history),
    }))
}

/// Reads the row at the other sites of the config that are in the same tree, and were up at the last look.
fn copies(
    manager: &Manager,
    name: &str,
    (table, key): (&str, &[String]),
    history: &RowHistory,
) -> Vec<Value> {
    let standings = manager.monitor.sites();
    let surveyed =
        || standings.iter().filter(|it| it.is_up()).filter_map(|it| Some((&it.site, &it.survey.as_ref()?.0)));
    let tree = surveyed().find(|(site, _)| site.name() == name).map(|(_, survey)| survey.tree);
    let others = surveyed().filter(|(site, survey)| site.name() != name && Some(survey.tree) == tree);
    let copies = others.take(MAX_COPIES).map(|(site, survey)| {
        let state = match site.with(Link::Own, |db| row_now(db, table, key)) {
            Ok(None) => "absent",
            Ok(row) if row == history.row => "same",
            Ok(Some(_)) => "differs",
            Err(_) => "unknown",
        };
        json!({ "id": survey.id, "state": state })
    });
    copies.collect()
}

fn describe(Sighting { change, shelf, ledger }: &Sighting, key: Option<&[String]>) -> Value {
    let kept_in = match shelf {
        Shelf::Journal => "journal",
        Shelf::Archive => "archive",
        Shelf::Separate(_) => "archive_database",
    };
    let destinations =
        |dtype| Vec::from_iter(ledger.iter().filter(|it| it.dtype == dtype).map(|it| it.destination));
    json!({
        "id": change.id.to_string(), "table": change.table_name, "replid": change.replid, "key": key,
        "op": change.operation.letter(), "time": time_text(change.modified), "author": change.author,
        "from": change.from, "address": change.address, "kept_in": kept_in, "sent_to": destinations(0),
        "superseded_for": destinations(1),
    })
}
