//! Gives a table, `t`, the rows of its snapshot, `s`.

use rowcast_apply::Missing;

use crate::store::column::Column;
use crate::store::{Link, View, joined};
use crate::wire::error::DUPLICATE_KEY;
use crate::wire::{SqlError, literal};

fn marker(view: &View) -> &str {
    view.codecs.last().map_or("", |codec| &codec.column.quoted)
}

fn time_literal(time: &str) -> String {
    literal(time.trim_end_matches("+00:00"))
}

pub fn marking(view: &View, time: &str, condition: &str) -> String {
    let (table, marker) = (&view.relation.quoted, marker(view));
    format!(
        "UPDATE {table} t SET t.{marker} = {} WHERE t.{marker} IS NULL AND {condition}",
        time_literal(time)
    )
}

fn list(columns: &[&Column], each: impl Fn(&str) -> String) -> String {
    joined(columns.iter().map(|column| each(&column.quoted)), ", ")
}

fn is_same(column: &Column) -> String {
    let [ours, theirs] = ["t", "s"].map(|alias| column.exact(&format!("{alias}.{}", column.quoted)));
    format!("{ours} <=> {theirs}")
}

pub fn merge(link: &mut Link, view: &View, snapshot: &str, missing: Missing<'_>) -> Result<(), SqlError> {
    let written = Vec::from_iter(view.written().into_iter().map(|place| &view.codecs[place].column));
    let stored = Vec::from_iter(view.relation.stored_columns());
    if view.key.is_empty() {
        return replace(link, view, snapshot, missing, [&written, &stored]);
    }
    let table = &view.relation.quoted;
    let same_key = view
        .key_codecs()
        .map(|codec| format!("t.{0} = s.{0} AND {1}", codec.column.quoted, is_same(&codec.column)));
    let same_key = joined(same_key, " AND ");
    let is_missing = format!("NOT EXISTS (SELECT 1 FROM {snapshot} s WHERE {same_key})");
    match missing {
        Missing::Deleted => link.run(&format!("DELETE t FROM {table} t WHERE {is_missing}"))?,
        Missing::Marked(time) => link.run(&marking(view, time, &is_missing))?,
        Missing::Kept => {}
    }
    let differing = format!(
        "{table} t JOIN {snapshot} s ON {same_key} AND NOT ({})",
        joined(written.iter().map(|column| is_same(column)), " AND ")
    );
    let insert_new = |columns: &[&Column]| {
        let names = list(columns, str::to_owned);
        format!(
            "INSERT INTO {table} ({names}) SELECT {names} FROM {snapshot} s WHERE NOT EXISTS (SELECT 1 FROM {table} t WHERE {same_key})"
        )
    };
    let values = Vec::from_iter(
        written
            .iter()
            .copied()
            .filter(|column| view.key_codecs().all(|part| part.column.name != column.name)),
    );
    let updated = match values.is_empty() {
        true => Ok(()),
        false => link.sql.execute(format!(
            "UPDATE {differing} SET {}",
            list(&values, |name| format!("t.{name} = s.{name}"))
        )),
    };
    match updated {
        // They swap unique values, so all go out before any comes back. The user's own columns go with them.
        Err(failure) if failure.is(&[DUPLICATE_KEY]) => {
            let own = Vec::from_iter(
                stored.iter().copied().filter(|column| written.iter().all(|ours| ours.name != column.name)),
            );
            if !own.is_empty() {
                link.run(&format!(
                    "UPDATE {differing} SET {}",
                    list(&own, |name| format!("s.{name} = t.{name}"))
                ))?;
            }
            Ok(link.run(&format!("DELETE t FROM {differing}; {}", insert_new(&stored)))?)
        }
        updated => updated.and_then(|()| Ok(link.run(&insert_new(&written))?)),
    }
}

/// Nothing tells equal rows apart, so those that are to stay join the snapshot, and it replaces them all.
fn replace(
    link: &mut Link,
    view: &View,
    snapshot: &str,
    missing: Missing<'_>,
    [written, stored]: [&[&Column]; 2],
) -> Result<(), SqlError> {
    let (table, names) = (&view.relation.quoted, list(written, str::to_owned));
    let hashes =
        written.iter().map(|column| format!("coalesce(SHA2({}, 224), '-')", column.readable(&column.quoted)));
    let image = format!("CAST(SHA2(CONCAT({}), 224) AS BINARY(56))", joined(hashes, ", "));
    let kept = |name: &str| match missing {
        Missing::Marked(time) if name == marker(view) => format!("coalesce({name}, {})", time_literal(time)),
        _ => name.to_owned(),
    };
    if !matches!(missing, Missing::Deleted) {
        link.run(&format!(
            "INSERT INTO {snapshot} ({all}) SELECT {} FROM (
                 SELECT {all}, {image} AS repl$image, row_number() OVER (PARTITION BY {image}) AS repl$place FROM {table}) t
             LEFT JOIN (SELECT {image} AS repl$image, count(*) AS repl$count FROM {snapshot} GROUP BY 1) s USING (repl$image)
             WHERE repl$place > coalesce(repl$count, 0)",
            list(stored, kept),
            all = list(stored, str::to_owned)
        ))?;
    }
    let names = if matches!(missing, Missing::Deleted) { names } else { list(stored, str::to_owned) };
    Ok(link
        .run(&format!("DELETE FROM {table}; INSERT INTO {table} ({names}) SELECT {names} FROM {snapshot}"))?)
}
