//! Makes the tables that a joining site lacks.

use rowcast_capture::Finding;
use rowcast_model::{Error, Result, quote_identifier};
use rowcast_sites::{ColumnDefault, ColumnShape, ColumnType, ForeignKey, Table, Value};
use serde::Deserialize;

use super::{LONGEST_NAME_BYTES, needs_ownership, too_long};
use crate::site::PostgresSite;
use crate::site::relation::SURROGATE;
use crate::site::values::{roomy_type, to_hex};
use crate::wire::literal;

/// A schema, a table or sequence, a type, a function.
pub const ALREADY_THERE: [&str; 4] = ["42P06", "42P07", "42710", "42723"];

/// What a statement makes, for people, and the statement.
type Step = (String, String);

/// `TableShape::native`. Every name in it has its schema.
#[derive(Default, Deserialize)]
struct Recipe {
    /// Quoted if it needs to be.
    site_schema: String,
    needs: Vec<Step>,
    table: String,
    parts: Vec<Step>,
    foreign_keys: Vec<Step>,
    left_out: Vec<String>,
}

impl PostgresSite {
    pub(super) fn create_missing(&mut self, tables: &[&Table]) -> Result<Vec<Finding>> {
        let known = self.names()?;
        let own_schema: String =
            self.link.one(&format!("SELECT to_json(quote_ident({}))", literal(&self.link.facts.schema)))?;
        let (mut made, mut findings) = (Vec::new(), Vec::new());
        self.link.define("SET LOCAL check_function_bodies = off")?;
        for &table in tables.iter().filter(|table| known.find(table.name()).is_none()) {
            let native =
                (table.shape.engine == "postgresql").then(|| Recipe::deserialize(&table.shape.native).ok());
            let recipe = match native.flatten() {
                Some(recipe) => recipe,
                None => portable_recipe(table, &own_schema, &mut findings)?,
            };
            let here = |sql: &str| in_schema(sql, &recipe.site_schema, &own_schema);
            let mut failures = Vec::new();
            for (what, sql) in &recipe.needs {
                failures.extend(self.try_to_make(what, &here(sql), &ALREADY_THERE)?);
            }
            self.link.define(&here(&recipe.table)).map_err(|failure| {
                let mut error =
                    needs_ownership(failure).during(format_args!("cannot make the table {:?}", table.name()));
                failures.iter().for_each(|failure| error.cause += &format!("; nor {failure}"));
                Error { fix: error.fix.or(Some("make it by hand, and run this again".into())), ..error }
            })?;
            for (what, sql) in &recipe.parts {
                failures.extend(self.try_to_make(what, &here(sql), &[])?);
            }
            made.push((table, recipe, failures));
        }
        self.forget_catalog();
        for (table, recipe, mut failures) in made {
            let mut foreign_keys = recipe.foreign_keys;
            if table.shape.engine != "postgresql" {
                for key in &table.shape.foreign_keys {
                    match self.foreign_key(table, key)? {
                        Some(step) => foreign_keys.push(step),
                        None => {
                            failures.push(format!("its foreign key to {:?}, which is not here", key.parent))
                        }
                    }
                }
            }
            for (what, sql) in &foreign_keys {
                failures.extend(self.try_to_make(
                    what,
                    &in_schema(sql, &recipe.site_schema, &own_schema),
                    &[],
                )?);
            }
            if table.has_surrogate {
                self.index_surrogate(table.name())?;
            }
            findings.extend(failures.iter().chain(&recipe.left_out).map(|what| {
                Finding::warning(format!("the table {:?} was made without {what}", table.name()))
                    .with_fix("add it by hand if this site needs it")
            }));
        }
        self.forget_catalog();
        Ok(findings)
    }

    /// Returns `what` and the cause if the server will not have it.
    fn try_to_make(&mut self, what: &str, sql: &str, harmless: &[&str]) -> Result<Option<String>> {
        // A role that may not create schemas is refused even one that exists.
        if let Some(schema) = sql.strip_prefix("CREATE SCHEMA ")
            && self.link.one(&format!("SELECT to_json(to_regnamespace({}) IS NOT NULL)", literal(schema)))?
        {
            return Ok(None);
        }
        match self.link.attempt(|link| link.define(sql)) {
            Err(failure) if !failure.is_refusal() => Err(failure.into()),
            Err(failure) if !failure.is(harmless) => Ok(Some(format!("{what} ({})", failure.error.cause))),
            _ => Ok(None),
        }
    }

    fn foreign_key(&mut self, table: &Table, key: &ForeignKey) -> Result<Option<Step>> {
        let Some(parent) = self.relations(&[&key.parent])?.pop().flatten() else { return Ok(None) };
        let child = self.relation(table.name())?;
        let list = |relation: &crate::site::relation::Relation, names: &[String]| {
            let quoted = |name: &String| {
                relation.column(name).map_or(quote_identifier(name), |column| column.quoted())
            };
            if names.is_empty() {
                String::new()
            } else {
                format!("({})", names.iter().map(quoted).collect::<Vec<_>>().join(", "))
            }
        };
        let statement = format!(
            "ALTER TABLE {} ADD FOREIGN KEY {} REFERENCES {} {} ON DELETE {} ON UPDATE {}{}",
            child.name,
            list(&child, &key.columns),
            parent.name,
            list(&parent, &key.parent_columns),
            key.on_delete.sql(),
            key.on_update.sql(),
            if key.is_deferred { " DEFERRABLE INITIALLY DEFERRED" } else { "" }
        );
        Ok(Some((format!("its foreign key to {:?}", key.parent), statement)))
    }
}

/// Moves names from the default schema of the site that described the table to ours.
fn in_schema(sql: &str, theirs: &str, ours: &str) -> String {
    if theirs == ours {
        return sql.into();
    }
    let (prefix, mut moved) = (format!("{theirs}."), String::new());
    let mut pieces = sql.split(&prefix).peekable();
    while let Some(piece) = pieces.next() {
        moved += piece;
        if pieces.peek().is_some() {
            let is_whole_name = moved.ends_with([' ', '(', ',', ':', '\'', '[', '\n']);
            moved.extend([if is_whole_name { ours } else { theirs }, "."]);
        }
    }
    moved
}

fn portable_recipe(table: &Table, schema: &str, findings: &mut Vec<Finding>) -> Result<Recipe> {
    let shape = &table.shape;
    let mut names = shape.columns.iter().map(|column| &column.name).chain([&shape.name]);
    if let Some(name) = names.find(|name| name.len() > LONGEST_NAME_BYTES) {
        return Err(too_long(name));
    }
    let quoted = |name: &String| match SURROGATE
        .iter()
        .find(|own| table.has_surrogate && own.eq_ignore_ascii_case(name))
    {
        Some(own) => own.to_string(),
        None => quote_identifier(shape.column(name).map_or(name, |index| &shape.columns[index].name)),
    };
    let name = format!("{schema}.{}", quote_identifier(&shape.name));
    let mut recipe =
        Recipe { site_schema: schema.into(), left_out: shape.not_portable.clone(), ..Recipe::default() };
    let mut definitions = Vec::new();
    for (index, column) in shape.columns.iter().enumerate() {
        let is_generated = shape.has_generated_key && shape.key == [index];
        definitions.push(format!(
            "{} {}{}{}",
            quoted(&column.name),
            roomy_type(column.kind),
            if column.is_nullable { "" } else { " NOT NULL" },
            if is_generated { " GENERATED BY DEFAULT AS IDENTITY" } else { "" }
        ));
        if let Some(default) = default_sql(column).filter(|_| !is_generated) {
            let statement =
                format!("ALTER TABLE {name} ALTER {} SET DEFAULT {default}", quoted(&column.name));
            recipe.parts.push((format!("the default of {:?}", column.name), statement));
        }
        if column.kind == ColumnType::Any {
            let message = format!(
                "the column {:?} of {:?} has no type, and is text here: a blob, or text that reads as a number, is parked",
                column.name, shape.name
            );
            findings.push(Finding::warning(message).with_fix("give it a type at central"));
        }
    }
    if !table.has_surrogate {
        let key: Vec<String> =
            shape.key.iter().filter_map(|&index| Some(quoted(&shape.columns.get(index)?.name))).collect();
        definitions.push(format!("PRIMARY KEY ({})", key.join(", ")));
    }
    recipe.table = format!("CREATE TABLE {name} ({})", definitions.join(", "));
    for index in &shape.indexes {
        let columns = index.columns.iter().map(quoted).collect::<Vec<_>>().join(", ");
        let has_own_name = !index.name.is_empty()
            && !index.name.starts_with("sqlite_")
            && index.name.len() <= LONGEST_NAME_BYTES;
        let statement = format!(
            "CREATE {}INDEX {} ON {name} ({columns})",
            if index.is_unique { "UNIQUE " } else { "" },
            if has_own_name { quote_identifier(&index.name) } else { String::new() }
        );
        recipe.parts.push((format!("the index {:?}", index.name), statement));
    }
    Ok(recipe)
}

fn default_sql(column: &ColumnShape) -> Option<String> {
    Some(match (column.default.as_ref()?, column.kind) {
        (ColumnDefault::Now, ColumnType::TimestampWithZone) => "now()".into(),
        // SQLite's present is in UTC, and in whole seconds.
        (ColumnDefault::Now, _) => "date_trunc('second', now() AT TIME ZONE 'UTC')".into(),
        (ColumnDefault::Constant(value), _) => literal(match value {
            Value::Integer(number) => number.to_string().into_bytes(),
            Value::Float(number) => number.to_string().into_bytes(),
            Value::Text(text) if !text.contains('\0') => text.clone().into_bytes(),
            Value::Binary(bytes) => to_hex(bytes),
            Value::Null | Value::Text(_) | Value::RawText(_) => return None,
        }),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_schema_names_move() {
        let moved = super::in_schema("ON public.t (nextval('public.s'), 1::republic.d)", "public", "app");
        assert_eq!(moved, "ON app.t (nextval('app.s'), 1::republic.d)");
    }
}
