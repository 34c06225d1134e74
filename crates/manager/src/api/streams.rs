//! What the page needs of streams, and SQL does not give.

use rowcast_model::Result;
use rowcast_streams::PeekedChange;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Request;
use crate::cells::Cells;
use crate::{Manager, time_text};

const MAX_FILTER_ENTRIES: usize = 100_000;

pub fn source_tables(manager: &Manager, request: &Request) -> Result<Value> {
    let mut tables = manager.instance.source_tables(&request.name)?;
    tables.sort_unstable_by(|a, b| (&a.schema, &a.table).cmp(&(&b.schema, &b.table)));
    Ok(table_list(tables.iter().map(|it| (&it.schema, Some(&it.table)))))
}

pub fn filter(manager: &Manager, request: &Request) -> Result<Value> {
    let entries = manager.instance.filter_entries(&request.user, &request.name, None, MAX_FILTER_ENTRIES)?;
    Ok(table_list(entries.iter().map(|it| (&it.schema, it.table.as_ref()))))
}

fn table_list<'a>(names: impl Iterator<Item = (&'a String, Option<&'a String>)>) -> Value {
    let tables: Value = names.map(|(schema, table)| json!({ "schema": schema, "table": table })).collect();
    Value::from_iter([("tables", tables)])
}

#[derive(Default, Deserialize)]
struct Event {
    op: String,
    key: Option<Cells>,
    before: Option<Cells>,
    after: Option<Cells>,
    sql: Option<String>,
}

pub fn peek(manager: &Manager, request: &Request) -> Result<Value> {
    let peek = manager.instance.peek(&request.user, &request.name, request.parameter("after")?)?;
    let changes = Vec::from_iter(peek.changes.iter().map(change));
    Ok(json!({ "changes": changes, "position": peek.position.to_string(), "has_skipped": peek.has_skipped }))
}

fn change(change: &PeekedChange) -> Value {
    let event = change.line.as_ref().and_then(|line| serde_json::from_slice(line).ok());
    let Event { op, key, before, after, sql } =
        event.unwrap_or(Event { op: "too_large".into(), ..Event::default() });
    let (schema, table) = change.table.as_ref().map(|name| (&name.schema, &name.table)).unzip();
    json!({
        "position": change.position.to_string(), "time": time_text(change.time), "op": op, "schema": schema,
        "table": table, "sql": sql, "key": key.unwrap_or_default().shown(),
        "columns": before.unwrap_or_default().beside(&after.unwrap_or_default()),
    })
}
