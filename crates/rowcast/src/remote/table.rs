//! A query's rows, for people or as JSON.

use rowcast_client::SqlResult;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::console::printable;

/// An array of objects, with the columns in their order.
pub fn json(result: &SqlResult) -> String {
    // A name that a join repeats would hide a value from most JSON readers.
    let mut names: Vec<String> = Vec::new();
    for column in &result.columns {
        let numbered = (2..).map(|number| format!("{column}_{number}"));
        let free = numbered.filter(|name| !result.columns.contains(name));
        names.extend(std::iter::once(column.clone()).chain(free).find(|name| !names.contains(name)));
    }
    let names: Vec<_> = names.into_iter().map(Value::from).collect();
    let object = |row: &Vec<Value>| {
        let fields: Vec<_> = names.iter().zip(row).map(|(name, value)| format!("{name}:{value}")).collect();
        format!("{{{}}}", fields.join(","))
    };
    format!("[{}]\n", result.rows.iter().map(object).collect::<Vec<_>>().join(","))
}

/// Aligned columns under a heading. Numbers go to the right, and NULL is blank.
pub fn text(columns: &[String], rows: &[Vec<Value>]) -> String {
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => printable(text),
        other => other.to_string(),
    };
    let mut lines = vec![columns.iter().map(|name| printable(name)).collect::<Vec<_>>()];
    lines.extend(rows.iter().map(|row| row.iter().map(cell).collect()));
    let width =
        |column: usize| lines.iter().filter_map(|line| line.get(column)).map(|cell| cell.width()).max();
    let is_numeric = |column: usize| rows.iter().any(|row| row.get(column).is_some_and(Value::is_number));
    let layout: Vec<_> =
        (0..columns.len()).map(|column| (width(column).unwrap_or(0), is_numeric(column))).collect();
    lines.insert(1, layout.iter().map(|&(width, _)| "-".repeat(width)).collect());

    let pad = |(cell, &(width, is_numeric)): (&String, &(usize, bool))| {
        let padding = " ".repeat(width - cell.width());
        if is_numeric { format!("{padding}{cell}  ") } else { format!("{cell}{padding}  ") }
    };
    let line = |cells: &Vec<String>| {
        format!("{}\n", cells.iter().zip(&layout).map(pad).collect::<String>().trim_end())
    };
    lines.iter().map(line).collect()
}

/// The columns of `result` that have one of these names, as a table.
pub fn summary(result: &SqlResult, wanted: &[&str]) -> String {
    let place = |name: &&str| result.columns.iter().position(|column| column == name);
    let places: Vec<_> = wanted.iter().filter_map(place).collect();
    let columns: Vec<_> = places.iter().filter_map(|&place| result.columns.get(place).cloned()).collect();
    let pick = |row: &Vec<Value>| places.iter().filter_map(|&place| row.get(place).cloned()).collect();
    text(&columns, &result.rows.iter().map(pick).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn columns_line_up_whatever_they_hold() {
        let rows = [vec![json!("表"), json!(7), json!("a\nb")], vec![json!("abc"), json!(100), json!(null)]];
        let table = super::text(&["A", "N", "B"].map(String::from), &rows);
        assert_eq!(table, "A      N  B\n---  ---  ----\n表     7  a\\nb\nabc  100\n");
    }
}
