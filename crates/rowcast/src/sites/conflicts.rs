//! `conflicts list` and `conflicts resolve`.

use std::io::{self, BufWriter, Write};

use rowcast_model::{Error, Result};
use rowcast_sites::Keep;
use rowcast_sites::engine::Conflict;
use serde::de::IgnoredAny;
use serde_json::json;

use super::location;
use super::output::{report, time};
use crate::cli::{KeepChoice, SiteArguments};
use crate::console::printable;

const MAX_SHOWN_CHARS: usize = 500;

/// There may be millions, so each is written as it is read.
pub fn list(arguments: &SiteArguments, statuses: &[String]) -> Result<()> {
    let mut site = location::open(&arguments.url)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let mut is_first = true;
    rowcast_sites::conflicts(&mut *site, &mut |conflict| {
        if !statuses.is_empty() && !statuses.contains(&conflict.status) {
            return Ok(());
        }
        let written = match (arguments.json, std::mem::take(&mut is_first)) {
            (true, true) => write!(out, "[{}", as_json(&conflict)),
            (true, false) => write!(out, ",{}", as_json(&conflict)),
            (false, _) => writeln!(out, "{}", describe(&conflict)),
        };
        written.map_err(write_error)
    })?;
    let end = match (arguments.json, is_first) {
        (true, true) => "[]\n",
        (true, false) => "]\n",
        (false, true) => "none\n",
        (false, false) => "",
    };
    out.write_all(end.as_bytes()).and_then(|()| out.flush()).map_err(write_error)
}

fn write_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Error::stopped(),
        _ => Error::io("write the output", &error),
    }
}

fn as_json(conflict: &Conflict) -> String {
    let Conflict { id, winner_site, loser_site, .. } = conflict;
    let [table, replid, kind, status, reason] =
        [&conflict.table_name, &conflict.replid, &conflict.kind, &conflict.status, &conflict.reason]
            .map(|text| json!(text));
    // Passed on as text, as parsing it would round long numbers.
    let loser_row = match &conflict.loser_row {
        Some(row) if serde_json::from_str::<IgnoredAny>(row).is_ok() => row.clone(),
        other => json!(other).to_string(),
    };
    format!(
        "{{\"id\":{id},\"table\":{table},\"replid\":{replid},\"kind\":{kind},\"status\":{status},\
         \"winner_site\":{winner_site},\"loser_site\":{loser_site},\"loser_row\":{loser_row},\
         \"reason\":{reason},\"found\":\"{}\"}}",
        time(conflict.found_micros)
    )
}

fn describe(conflict: &Conflict) -> String {
    let Conflict { id, table_name, replid, kind, status, winner_site, loser_site, .. } = conflict;
    let loser = match &conflict.loser_row {
        None => "a delete".into(),
        Some(row) => match row.char_indices().nth(MAX_SHOWN_CHARS).and_then(|(end, _)| row.get(..end)) {
            Some(start) => format!("{start}... (--json has it whole)"),
            None => row.clone(),
        },
    };
    let mut lines =
        vec![format!("{id}: {table_name} {replid}, {kind}, {status}, found {}", time(conflict.found_micros))];
    lines.extend((!conflict.reason.is_empty()).then(|| format!("  reason  {}", conflict.reason)));
    lines.push(format!("  winner  site {winner_site}"));
    lines.push(format!("  loser   site {loser_site}: {loser}"));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

pub fn resolve(arguments: &SiteArguments, id: i64, keep: KeepChoice) -> Result<()> {
    let (keep, side) = match keep {
        KeepChoice::Winner => (Keep::Winner, "winner"),
        KeepChoice::Loser => (Keep::Loser, "loser"),
    };
    rowcast_sites::resolve(&mut *location::open(&arguments.url)?, id, keep)?;
    let text = format!("kept the {side} of {id}; other sites learn of it as they sync");
    report(arguments.json, &json!({ "id": id, "kept": side }), &text)
}
