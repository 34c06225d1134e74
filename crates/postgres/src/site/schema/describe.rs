//! A table's definition, for other engines and for this one.

use std::collections::HashMap;

use rowcast_model::Result;
use rowcast_sites::{ColumnDefault, ColumnShape, ColumnType, ForeignKey, Index, TableShape, Value};
use serde::Deserialize;

use super::wanted::fill;
use crate::catalog::Oid;
use crate::site::PostgresSite;
use crate::site::relation::{Column, Relation, oid_array};
use crate::site::values::Codec;
use crate::wire::literal;

const ACTIONS: &str =
    r#"'{"a": "no_action", "r": "restrict", "c": "cascade", "n": "set_null", "d": "set_default"}'::json"#;
pub const SEQUENCE_OPTIONS: &str = "format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s%s', \
    seqincrement, seqmin, seqmax, seqstart, seqcache, CASE WHEN seqcycle THEN ' CYCLE' END)";
const NOW: [&str; 9] = [
    "now()",
    "CURRENT_TIMESTAMP",
    "CURRENT_DATE",
    "CURRENT_TIME",
    "LOCALTIMESTAMP",
    "LOCALTIME",
    "clock_timestamp()",
    "statement_timestamp()",
    "transaction_timestamp()",
];

#[derive(Deserialize)]
struct Definition {
    oid: Oid,
    defaults: HashMap<String, String>,
    /// One with no columns is more than a list of them.
    indexes: Vec<Index>,
    foreign_keys: Vec<ForeignKey>,
    checks: Vec<String>,
    native: serde_json::Value,
}

impl PostgresSite {
    pub(super) fn shapes(&mut self, names: &[&str]) -> Result<Vec<Option<TableShape>>> {
        let relations = self.relations(names)?;
        let schema = literal(&self.link.facts.schema);
        let shared = [("schema", schema.as_str()), ("sequence_options", SEQUENCE_OPTIONS)];
        let (needs, oids) =
            (fill(include_str!("needs.sql"), &shared), relations.iter().flatten().map(|found| found.oid));
        let oids = oid_array(oids);
        let values = [shared[0], shared[1], ("needs", &needs), ("oids", &oids), ("actions", ACTIONS)];
        let definitions: Vec<Definition> =
            self.link.all_by_key(&fill(include_str!("definition.sql"), &values))?;
        let definitions: HashMap<Oid, Definition> =
            definitions.into_iter().map(|found| (found.oid, found)).collect();
        let known = self.names()?;
        let shape = |relation: &Relation| {
            Some(shape(known.of(relation.oid)?, relation, definitions.get(&relation.oid)?))
        };
        Ok(relations.iter().map(|relation| shape(relation.as_ref()?)).collect())
    }
}

fn shape(name: &str, relation: &Relation, definition: &Definition) -> TableShape {
    let primary_key = relation.primary_key();
    let has_generated_key = matches!(primary_key.as_deref(), Some([only]) if only.sequence.is_some());
    let surrogate = relation.surrogate_key().filter(|_| primary_key.is_none());
    let is_surrogate = |column: &Column| surrogate.iter().flatten().any(|part| part.number == column.number);
    let mut not_portable: Vec<String> =
        definition.checks.iter().map(|name| format!("the check {name:?}")).collect();
    let mut columns = Vec::new();
    for column in &relation.columns {
        if column.is_computed {
            not_portable.push(format!("the generated column {:?}", column.name));
            continue;
        }
        let expression = definition.defaults.get(&column.name).filter(|_| !is_surrogate(column));
        let default = expression.and_then(|expression| portable_default(column, expression));
        let is_the_key =
            has_generated_key && primary_key.iter().flatten().any(|key| key.number == column.number);
        if default.is_none()
            && (expression.is_some() || column.sequence.is_some())
            && !is_the_key
            && !is_surrogate(column)
        {
            not_portable.push(format!("the default of {:?}", column.name));
        }
        columns.push(ColumnShape {
            name: column.name.clone(),
            kind: column.kind(),
            native_type: column.declared_type.clone(),
            is_nullable: column.is_nullable,
            default,
        });
    }
    let place = |name: &String| columns.iter().position(|column| column.name == *name);
    let (indexes, others): (Vec<Index>, Vec<Index>) =
        (definition.indexes.iter().cloned()).partition(|index| {
            !index.columns.is_empty() && index.columns.iter().all(|name| place(name).is_some())
        });
    not_portable.extend(others.iter().map(|index| format!("the index {:?}", index.name)));
    let left_out = definition.native["left_out"].as_array().into_iter().flatten();
    not_portable.extend(left_out.filter_map(|what| what.as_str().map(String::from)));
    TableShape {
        name: name.into(),
        engine: "postgresql".into(),
        key: primary_key
            .iter()
            .chain(&surrogate)
            .flatten()
            .filter_map(|column| place(&column.name))
            .collect(),
        columns,
        has_generated_key,
        indexes,
        foreign_keys: definition.foreign_keys.clone(),
        native: definition.native.clone(),
        not_portable,
    }
}

/// From the server's text of a default, such as `0`, `true` or `'it''s'::character varying`.
fn portable_default(column: &Column, expression: &str) -> Option<ColumnDefault> {
    use ColumnType::{Date, Time, Timestamp, TimestampWithZone};
    if NOW.contains(&expression) && matches!(column.kind(), Date | Time | Timestamp | TimestampWithZone) {
        return Some(ColumnDefault::Now);
    }
    let text = match expression.strip_prefix('\'') {
        Some(quoted) => {
            let (inside, type_name) = quoted.rsplit_once("'::")?;
            let is_one_constant = !inside.replace("''", "").contains('\'') && !type_name.contains("::");
            is_one_constant.then(|| inside.replace("''", "'"))?
        }
        None if matches!(expression, "true" | "false") || expression.parse::<f64>().is_ok() => {
            expression.into()
        }
        None => return None,
    };
    let value = Codec::new(column.clone(), column.kind(), "UTF8").decode(Some(text.as_bytes()));
    // The plan is JSON, which has no infinity.
    (!matches!(value, Value::Float(number) if !number.is_finite())).then_some(ColumnDefault::Constant(value))
}
