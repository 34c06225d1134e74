//! Makes tables, and changes their columns and keys.

use rowcast_apply::{Alteration, Failure, Field, Layout, Outcome};
use rowcast_model::Result;

use super::{MysqlTarget, judge};
use crate::store::catalog::Relation;
use crate::store::column::Column;
use crate::store::types::{Wanted, check_name, column_types};
use crate::store::undo::Step;
use crate::store::{Link, fingerprint, name_list};
use crate::wire::quote_name;

fn types_of(link: &Link, fields: &[Field], key: &[usize]) -> Vec<String> {
    let wanted = Vec::from_iter(fields.iter().map(|field| Wanted {
        kind: field.kind,
        native: field.native("mysql").map(|column| column.type_name.as_str()),
        is_lax: field.native("sqlite").is_some(),
    }));
    column_types(&wanted, &[key.to_vec()], link.sql.server.is_mariadb)
}

fn definition(name: &str, made_type: &str, is_key: bool) -> String {
    format!("{} {made_type} {}", quote_name(name), if is_key { "NOT NULL" } else { "NULL" })
}

fn key_names(layout: &Layout) -> String {
    name_list(layout.key.iter().map(|&place| &layout.fields[place].name))
}

pub fn creation(link: &Link, layout: &Layout) -> Result<String> {
    layout.fields.iter().try_for_each(|field| check_name(&field.name))?;
    let columns = layout.fields.iter().zip(types_of(link, &layout.fields, &layout.key)).enumerate();
    let mut parts = Vec::from_iter(
        columns.map(|(place, (field, made))| definition(&field.name, &made, layout.key.contains(&place))),
    );
    parts.extend((!layout.key.is_empty()).then(|| format!("PRIMARY KEY ({})", key_names(layout))));
    Ok(format!(
        "CREATE TABLE {} ({}) {}",
        quote_name(&layout.name.table),
        parts.join(", "),
        link.table_options()
    ))
}

/// Whether that is its type, but for the width with which MariaDB shows an integer.
fn has_type(column: &Column, made: &str) -> bool {
    let bare = |name: &str| match name
        .split_once('(')
        .filter(|_| column.is_whole_number() && !name.starts_with("bit"))
    {
        Some((base, rest)) => [base, rest.split_once(')').map_or("", |(_, after)| after)].concat(),
        None => name.to_owned(),
    };
    bare(&column.declared_type) == bare(made) || (made == "json" && column.is_checked_json)
}

/// All in one statement, so that it is done whole or not at all. Its clauses name columns as they were.
fn clauses(link: &Link, relation: &Relation, layout: &Layout, alteration: &Alteration) -> Vec<String> {
    let types = types_of(link, &layout.fields, &layout.key);
    let mut clauses =
        Vec::from_iter(alteration.dropped.iter().map(|name| format!("DROP COLUMN {}", quote_name(name))));
    let old_key = relation.primary_key().map_or(&[][..], |index| &index.columns);
    for (place, field) in layout.fields.iter().enumerate() {
        let is_key = layout.key.contains(&place);
        if alteration.added.contains(&place) {
            clauses.push(format!("ADD COLUMN {}", definition(&field.name, &types[place], is_key)));
            continue;
        }
        let former = alteration
            .renamed
            .iter()
            .rev()
            .fold(&field.name, |name, (from, to)| if to == name { from } else { name });
        let Some(column) = relation.column(former) else { continue };
        let was_key = old_key.contains(&column.name);
        let retyped = alteration.retyped.iter().find(|(retyped, _)| *retyped == place);
        // Only a type that Rowcast would have chosen is Rowcast's to change.
        let is_ours = || {
            let mut fields = layout.fields.clone();
            retyped.inspect(|(_, before)| fields[place] = before.clone());
            let others = layout.key.iter().copied().filter(|&part| part != place);
            let keys = [
                Vec::from_iter(others.chain(was_key.then_some(place))),
                Vec::from_iter(was_key.then_some(place)),
            ];
            keys.iter().any(|key| has_type(column, &types_of(link, &fields, key)[place]))
        };
        let is_changed = retyped.is_some() || (alteration.is_rekeyed && (is_key || was_key));
        if is_changed && is_ours() {
            let counter = if column.is_generated() && is_key { " AUTO_INCREMENT" } else { "" };
            clauses.push(format!(
                "CHANGE COLUMN {} {}{counter}",
                column.quoted,
                definition(&field.name, &types[place], is_key)
            ));
        } else if *former != field.name {
            clauses.push(format!("RENAME COLUMN {} TO {}", column.quoted, quote_name(&field.name)));
        }
    }
    if alteration.is_rekeyed {
        clauses.extend((!old_key.is_empty()).then(|| "DROP PRIMARY KEY".into()));
        clauses.extend((!layout.key.is_empty()).then(|| format!("ADD PRIMARY KEY ({})", key_names(layout))));
    }
    clauses
}

impl MysqlTarget {
    pub(super) fn alter_table(&mut self, layout: &Layout, alteration: &Alteration) -> Outcome {
        layout.fields.iter().try_for_each(|field| check_name(&field.name))?;
        let relation = self.relation(&layout.name)?;
        let (table, now) = (relation.name.clone(), fingerprint(&relation.definition));
        // A run that was cut short may have done it, and two columns that swap names would swap them back.
        let is_done = |step: &Step| matches!(step, Step::Altered { table: altered, before } if *altered == table && *before != now);
        let clauses = clauses(&self.link, &relation, layout, alteration);
        if clauses.is_empty() || self.steps.iter().any(is_done) {
            return Ok(());
        }
        let statement = format!("ALTER TABLE {} {}", relation.quoted, clauses.join(", "));
        self.define(Step::Altered { table, before: now }, &statement).map_err(|failure| {
            match judge(failure) {
                Failure::Duplicate(error) => Failure::Refused(error),
                other => other,
            }
        })
    }
}
