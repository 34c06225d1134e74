//! `site status`.

use rowcast_model::Result;
use rowcast_sites::{Membership, SiteReport, Status};
use serde_json::{Value, json};

use super::location;
use super::output::{report, time};
use crate::cli::SiteArguments;
use crate::remote::table;

pub fn show(arguments: &SiteArguments) -> Result<()> {
    let status = rowcast_sites::status(&mut *location::open(&arguments.url)?)?;
    report(arguments.json, &status, describe(&status).trim_end())
}

fn describe(status: &Status) -> String {
    let role = match (status.parent, status.edges.iter().any(|edge| !edge.is_parent)) {
        (None, _) => "central",
        (Some(_), true) => "distributor",
        (Some(_), false) => "branch",
    };
    let state = match status.state {
        Membership::Joining => "joining",
        Membership::Active => "active",
        Membership::Leaving => "leaving",
        Membership::Left => "left",
    };
    let facts = [
        ("id", format!("{} ({role}, {state})", status.id)),
        ("parent", status.parent.map_or("none".into(), |parent| parent.to_string())),
        ("tables", format!("{} (schema version {})", status.tables, status.schema_version)),
        ("pending", status.pending.to_string()),
        ("parked", status.parked.to_string()),
        ("conflicts", format!("{} ({} open)", status.conflicts, status.open_conflicts)),
    ];
    let mut text: String = facts.iter().map(|(name, value)| format!("{name:11}{value}\n")).collect();
    if let Some(edge) = status.edges.iter().find(|edge| edge.is_parent) {
        let contact = edge.last_contact_micros.map_or("never".into(), time);
        text += &format!("upward     {} pending, last contact {contact}\n", edge.pending);
    }
    if !status.sites.is_empty() {
        let columns = ["SITE BELOW", "PARENT", "PENDING", "PARKED", "CONFLICTS", "SCHEMA", "LAST CONTACT"]
            .map(String::from);
        text.push('\n');
        text += &table::text(&columns, &status.sites.iter().map(site_row).collect::<Vec<_>>());
    }
    text
}

fn site_row(site: &SiteReport) -> Vec<Value> {
    let counts = [site.pending, site.parked, site.conflicts, site.schema_version].map(Value::from);
    let contact = site.last_contact_micros.map_or("never".into(), time);
    [&[json!(site.id), json!(site.parent)][..], &counts, &[json!(contact)]].concat()
}
