//! A table, in the terms that every engine understands.

use rowcast_model::Result;
use rowcast_sites::{
    ColumnDefault, ColumnShape, ForeignKey, Index, ReferentialAction, TableShape, Value, canonical,
};
use serde::{Deserialize, Serialize};

use super::surrogate;
use crate::catalog::{Column, Relation};
use crate::constraints;
use crate::names::outward;
use crate::site::FirebirdSite;
use crate::tokens::token_length;
use crate::triggers::generator_of;
use crate::values::column_type;

const NOW: [&str; 8] = [
    "CURRENT_TIMESTAMP",
    "CURRENT_DATE",
    "CURRENT_TIME",
    "LOCALTIMESTAMP",
    "LOCALTIME",
    "'NOW'",
    "'TODAY'",
    "CURRENT_TIMESTAMP(3)",
];

/// What another Firebird site makes again as it is.
#[derive(Default, Serialize, Deserialize)]
pub struct Native {
    pub columns: Vec<Column>,
    /// Each as `TableShape::not_portable` has it, and as it follows `ALTER TABLE name ADD`, if that is known.
    pub extras: Vec<(String, Option<String>)>,
}

fn action(rule: &str) -> ReferentialAction {
    use ReferentialAction::*;
    [Cascade, SetNull, SetDefault].into_iter().find(|action| action.sql() == rule).unwrap_or(NoAction)
}

/// `None` if no other engine could have it.
fn default_of(column: &Column, sql: &str) -> Option<Option<ColumnDefault>> {
    let (kind, upper) = (column_type(column), sql.to_uppercase());
    let text = match sql.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        _ if upper == "NULL" => return Some(None),
        _ if NOW.contains(&upper.as_str()) && !column.kind.is_text() => {
            return Some(Some(ColumnDefault::Now));
        }
        Some(quoted) if token_length(sql) == sql.len() => quoted.replace("''", "'"),
        _ if sql.parse::<f64>().is_ok() || ["TRUE", "FALSE"].contains(&upper.as_str()) => sql.into(),
        _ => return None,
    };
    let value = canonical(&Value::Text(text), kind).into_owned();
    let codec = crate::values::Codec::new(column, kind, crate::charset::Charset::Utf8).ok()?;
    codec.encode(&value).map(|_| Some(ColumnDefault::Constant(value)))
}

fn shown(relation: &Relation, column: &str) -> String {
    outward(column, relation.columns.iter().map(|column| column.name.as_str()))
}

impl FirebirdSite {
    pub(super) fn shape_of(
        &mut self,
        name: &str,
        surrogates: &Option<Vec<String>>,
    ) -> Result<Option<TableShape>> {
        let Some(relation) = self.relation(name)? else { return Ok(None) };
        let (table, rules) = (&relation.name, self.rules(&relation.name)?);
        let all_shown = |names: &[String]| Vec::from_iter(names.iter().map(|name| shown(&relation, name)));
        let stored = Vec::from_iter(relation.columns.iter().filter(|column| !column.is_computed));
        let place = |name: &str| stored.iter().position(|column| column.name == name);
        let mut key =
            Vec::from_iter(relation.key.iter().filter_map(|&part| place(&relation.columns[part].name)));
        if key.is_empty() && surrogates.as_ref().is_none_or(|tables| tables.contains(table)) {
            key = surrogate::COLUMNS.into_iter().map(place).collect::<Option<_>>().unwrap_or_default();
        }
        let (mut native, mut not_portable, mut columns) = (Native::default(), Vec::new(), Vec::new());
        for &column in &stored {
            let (name, default) =
                (shown(&relation, &column.name), column.default.as_ref().map(|sql| default_of(column, sql)));
            not_portable.extend((default == Some(None)).then(|| format!("the default of {name:?}")));
            let (kind, native_type, default) =
                (column_type(column), column.type_sql(), default.flatten().flatten());
            columns.push(ColumnShape { name, kind, native_type, is_nullable: !column.is_required, default });
            // The numbers and the generators' names may change in a restore.
            native.columns.push(Column {
                id: 0,
                generator: generator_of(column, &rules.triggers).map(|_| String::new()),
                ..column.clone()
            });
        }
        for column in relation.columns.iter().filter(|column| column.is_computed) {
            let sql = constraints::computation(&mut self.connection, table, &column.name)?;
            native.extras.push((format!("the computed column {:?}", shown(&relation, &column.name)), sql));
        }
        native.extras.extend(
            constraints::checks(&mut self.connection, table)?
                .into_iter()
                .map(|(name, sql)| (format!("the check {name:?}"), sql)),
        );
        let own_work = rules
            .triggers
            .iter()
            .filter(|trigger| trigger.numbering.is_none() && !trigger.name.contains("$ROWCAST"));
        not_portable.extend(own_work.map(|trigger| format!("the trigger {:?}", trigger.name)));

        let mut indexes = Vec::new();
        for index in constraints::indexes(&mut self.connection, table)? {
            if index.columns.is_empty() {
                native.extras.push((format!("the index {:?}, which is on an expression", index.name), None));
            } else if !index.is_primary && !index.is_foreign && !index.name.starts_with("REPL$") {
                let (columns, is_unique) = (all_shown(&index.columns), index.is_unique);
                let name = match index.name.starts_with("RDB$") {
                    true => format!("{}_{}_key", outward(table, [].into_iter()), columns.join("_")),
                    false => outward(&index.name, [].into_iter()),
                };
                indexes.push(Index { name, columns, is_unique });
            }
        }
        not_portable.extend(native.extras.iter().map(|(name, _)| name.clone()));
        let mut foreign_keys = Vec::new();
        for reference in &rules.parents {
            foreign_keys.push(ForeignKey {
                columns: all_shown(&reference.columns),
                parent: self.shown_name(&reference.parent)?,
                parent_columns: reference
                    .parent_columns
                    .iter()
                    .map(|name| outward(name, [].into_iter()))
                    .collect(),
                on_delete: action(&reference.on_delete),
                on_update: action(&reference.on_update),
                is_deferred: false,
            });
        }
        Ok(Some(TableShape {
            name: self.shown_name(table)?,
            engine: "firebird".into(),
            has_generated_key: matches!(key[..], [only] if generator_of(stored[only], &rules.triggers).is_some()),
            columns,
            key,
            indexes,
            foreign_keys,
            native: serde_json::to_value(native).unwrap_or_default(),
            not_portable,
        }))
    }
}
