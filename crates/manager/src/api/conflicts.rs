//! Conflicts and parked changes.

use rowcast_model::{Error, Result, UnixMicros};
use rowcast_sites::Keep;
use rowcast_sites::inspect::{CONFLICT_STATUSES, Dispute, disputes, resolve_as_seen, retry_parked};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Request;
use super::site_work::Nothing;
use crate::cells::Cells;
use crate::{Link, Manager, time_text};

const PAGE: usize = 25;

pub fn list(manager: &Manager, request: &Request) -> Result<Value> {
    let (status, before) = (request.required("status")?, request.parameter("before")?.unwrap_or(i64::MAX));
    if !CONFLICT_STATUSES.contains(&status) {
        let fix = format!("give one of {}", CONFLICT_STATUSES.join(", "));
        return Err(Error::usage(format!("status cannot be {status:?}")).with_fix(fix));
    }
    let found =
        manager.site(&request.name)?.with(Link::Own, |db| disputes(db, status, before, PAGE, describe))?;
    Ok(json!({ "next": found.get(PAGE - 1).map(|last| &last["id"]), "conflicts": found }))
}

fn describe(dispute: Dispute) -> Value {
    let (fingerprint, Dispute { record, key, present_row }) = (dispute.fingerprint(), dispute);
    let (winner, loser) = (Cells::parse(present_row.as_deref()), Cells::parse(record.loser_row.as_deref()));
    json!({
        "id": record.id, "table": record.table_name, "replid": record.replid, "key": key, "kind": record.kind,
        "status": record.status, "reason": record.reason, "found": time_text(UnixMicros(record.found_micros)),
        "winner_site": record.winner_site, "loser_site": record.loser_site, "has_row": present_row.is_some(),
        "loser_is_delete": record.loser_row.is_none(), "columns": winner.beside(&loser), "fingerprint": fingerprint,
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Side {
    Winner,
    Loser,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Decision {
    id: i64,
    keep: Side,
    fingerprint: Option<String>,
}

pub fn resolve(manager: &Manager, request: &Request) -> Result<Value> {
    let Decision { id, keep, fingerprint } = request.body()?;
    let keep = match keep {
        Side::Winner => Keep::Winner,
        Side::Loser => Keep::Loser,
    };
    manager
        .site(&request.name)?
        .with(Link::Own, |db| resolve_as_seen(db, id, keep, fingerprint.as_deref()))?;
    Ok(json!({ "id": id }))
}

pub fn retry(manager: &Manager, request: &Request) -> Result<Value> {
    let Nothing {} = request.body()?;
    Ok(json!({ "parked": manager.site(&request.name)?.with(Link::Own, retry_parked)? }))
}
