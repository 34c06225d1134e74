//! Picking things out of a list of events.

use serde_json::Value;

/// The events with this `op`.
pub fn with_op<'a>(events: &'a [Value], op: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["op"] == op).collect()
}

/// The events with this `op` on this table.
pub fn on_table<'a>(events: &'a [Value], op: &str, table: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["op"] == op && event["table"] == table).collect()
}

/// Inserts, updates, deletes and truncates.
pub fn changes(events: &[Value]) -> Vec<&Value> {
    events
        .iter()
        .filter(|event| matches!(text(event, "op"), "insert" | "update" | "delete" | "truncate"))
        .collect()
}

/// One field of each event, as a JSON array to compare with a `json!` literal.
pub fn pluck(events: &[&Value], field: &str) -> Value {
    events.iter().map(|event| event[field].clone()).collect()
}

/// A string field, or the empty string.
pub fn text<'a>(event: &'a Value, field: &str) -> &'a str {
    event[field].as_str().unwrap_or_default()
}

/// The start of a long text, for a failure message.
pub fn brief(text: impl ToString) -> String {
    text.to_string().chars().take(600).collect()
}
