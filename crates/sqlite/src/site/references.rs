//! Checks foreign keys, which are off while changes are applied.

use std::collections::BTreeMap;

use rowcast_model::quote_identifier;
use rowcast_sites::engine::{References, Refusal};
use rowcast_sites::{ForeignKey, Key, Row, Value};
use rusqlite::params_from_iter;

use super::catalog::{LocalTable, Tables};
use super::mapping::{Mapping, parameter};
use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::joined;
use crate::triggers::{ROW, all};
use crate::writing::affinity::{Affinity, bound};

/// Below SQLite's limit of 32,766 for one statement.
const MOST_PARAMETERS: usize = 30_000;

/// SQLite accepts a key whose parent lacks the table or the columns, and can never check it.
pub fn parent_of<'a>(tables: &'a Tables, key: &ForeignKey) -> Option<&'a LocalTable> {
    let parent = tables.get(&key.parent)?;
    let has = |name: &String| parent.definition.columns.iter().any(|own| own.name.eq_ignore_ascii_case(name));
    (key.parent_columns.len() == key.columns.len() && key.parent_columns.iter().all(has)).then_some(parent)
}

fn keys_to<'a>(
    tables: &'a Tables,
    parent: &'a LocalTable,
) -> impl Iterator<Item = (&'a LocalTable, &'a ForeignKey)> {
    let keys = tables.all().flat_map(|child| child.foreign_keys.iter().map(move |key| (&**child, key)));
    keys.filter(|(_, key)| key.parent == parent.name() && parent_of(tables, key).is_some())
}

pub fn of(tables: &Tables, table: &LocalTable) -> References {
    References {
        has_deferred_checks: table.foreign_keys.iter().any(|key| parent_of(tables, key).is_some()),
        is_referred_to: keys_to(tables, table).next().is_some(),
    }
}

pub fn find_violations(
    database: &Database,
    tables: &Tables,
    mapping: &Mapping,
    keys: &[&Key],
) -> Outcome<Vec<Refusal>> {
    let mut reasons = BTreeMap::new();
    for foreign_key in &mapping.local.foreign_keys {
        let Some(parent) = parent_of(tables, foreign_key) else { continue };
        let own = |place: usize| format!("{ROW}.{}", quote_identifier(&foreign_key.columns[place]));
        // With `+`, the parent's affinity decides, as it does for SQLite's own check.
        let sql = format!(
            "SELECT 1 FROM {} WHERE {} AND {} AND NOT EXISTS ({})",
            mapping.aliased(),
            mapping.has_key(parameter),
            all((0..foreign_key.columns.len()).map(|place| format!("{} NOTNULL", own(place)))),
            parent_query(parent, foreign_key, |place| format!("+{}", own(place)))
        );
        let mut statement = database.prepare_cached(&sql)?;
        for (index, key) in keys.iter().enumerate() {
            let Some(stored) = mapping.stored_key(key)? else { continue };
            if statement.exists(params_from_iter(stored.iter().map(bound)))? {
                let (columns, parent) = (foreign_key.columns.join(", "), parent.name());
                reasons.insert(index, format!("the foreign key ({columns}) refers to no row of {parent:?}"));
            }
        }
    }
    Ok(refusals(reasons))
}

pub fn find_orphaning(
    database: &Database,
    tables: &Tables,
    mapping: &Mapping,
    former_rows: &[&Row],
) -> Outcome<Vec<Refusal>> {
    let mut reasons = BTreeMap::new();
    for (child, foreign_key) in keys_to(tables, &mapping.local) {
        let gone = gone_values(database, mapping, foreign_key, former_rows)?;
        let pairs = foreign_key.columns.iter().zip(&foreign_key.parent_columns);
        let referring =
            joined(pairs.map(|(own, parents)| as_in_parent((child, own), (&mapping.local, parents))));
        let tuple = format!("({})", joined(foreign_key.columns.iter().map(|_| "?".into())));
        // A child with no index on its key is scanned for each query, so each asks for many values.
        let mut groups = Vec::from_iter(gone.chunks(MOST_PARAMETERS / foreign_key.columns.len()));
        while let Some(group) = groups.pop() {
            let sql = format!(
                "SELECT 1 FROM {} WHERE ({referring}) IN (SELECT * FROM (VALUES {}))",
                child.qualified_name(),
                joined(group.iter().map(|_| tuple.clone()))
            );
            let values = group.iter().flat_map(|(_, values)| values.iter().map(bound));
            if !database.prepare(&sql)?.exists(params_from_iter(values))? {
                continue;
            }
            if let [(index, _)] = group {
                let (columns, child) = (foreign_key.columns.join(", "), child.name());
                reasons.insert(
                    *index,
                    format!("rows of {child:?} still refer to it by the foreign key ({columns})"),
                );
            } else {
                groups.extend(group.chunks(group.len().div_ceil(2)));
            }
        }
    }
    Ok(refusals(reasons))
}

/// A child's column, as SQLite compares it with its parent's: under that one's collation and affinity.
fn as_in_parent((child, own): (&LocalTable, &str), (parent, parents): (&LocalTable, &str)) -> String {
    let makes_numbers = |table: &LocalTable, name| {
        table
            .column(name)
            .is_some_and(|column| matches!(table.affinity(column), Affinity::Numeric | Affinity::Real))
    };
    let mut value = quote_identifier(own);
    if makes_numbers(parent, parents) && !makes_numbers(child, own) {
        // A cast makes a number of any text, but equals only text that the affinity would convert.
        value = format!("iif(CAST({value} AS NUMERIC) = {value}, CAST({value} AS NUMERIC), {value})");
    }
    format!("{value} COLLATE {}", quote_identifier(collation(parent, parents)))
}

/// The values that the rows had for the key to refer to, and that no row has now.
fn gone_values(
    database: &Database,
    mapping: &Mapping,
    foreign_key: &ForeignKey,
    former_rows: &[&Row],
) -> Outcome<Vec<(usize, Vec<Value>)>> {
    let place_of = |name: &String| mapping.columns.iter().position(|own| own.name.eq_ignore_ascii_case(name));
    // A generated column is not in the rows.
    let Some(places) = foreign_key.parent_columns.iter().map(place_of).collect::<Option<Vec<_>>>() else {
        return Ok(Vec::new());
    };
    let mut find = database.prepare_cached(&parent_query(&mapping.local, foreign_key, parameter))?;
    let mut gone = Vec::new();
    for (index, row) in former_rows.iter().enumerate() {
        let stored = |&place: &usize| {
            let value = row.get(place).filter(|value| **value != Value::Null)?;
            Some(mapping.columns[place].storage.affinity.apply(value).into_owned())
        };
        if let Some(values) = places.iter().map(stored).collect::<Option<Vec<_>>>()
            && !find.exists(params_from_iter(values.iter().map(bound)))?
        {
            gone.push((index, values));
        }
    }
    Ok(gone)
}

fn parent_query(parent: &LocalTable, key: &ForeignKey, value: impl Fn(usize) -> String) -> String {
    let equals =
        |(place, name): (usize, &String)| format!("parent.{} = {}", quote_identifier(name), value(place));
    let matches = all(key.parent_columns.iter().enumerate().map(equals));
    format!("SELECT 1 FROM {} AS parent WHERE {matches}", parent.qualified_name())
}

/// A column that is referred to has a unique index under its own collation. Constraints say it best.
fn collation<'a>(table: &'a LocalTable, column: &str) -> &'a str {
    let mut uniques = Vec::from_iter(&table.definition.uniques);
    uniques.sort_by_key(|unique| unique.index.is_some());
    let quoted = quote_identifier(column);
    let term =
        uniques.iter().flat_map(|unique| &unique.terms).find(|term| term.sql.eq_ignore_ascii_case(&quoted));
    term.map_or("BINARY", |term| &term.collation)
}

fn refusals(reasons: BTreeMap<usize, String>) -> Vec<Refusal> {
    reasons.into_iter().map(|(index, reason)| Refusal { index, is_duplicate: false, reason }).collect()
}
