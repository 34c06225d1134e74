//! A table's definition, for other engines and for this one.

use rowcast_sites::{ColumnDefault, ColumnShape, ColumnType, Index, TableShape};
use serde::{Deserialize, Serialize};

use crate::site::ENGINE;
use crate::store::Codec;
use crate::store::catalog::{PRIMARY, Reference, Relation, is_own_name};
use crate::store::column::{Class, Column};

const NOW: [&str; 5] = ["current_timestamp", "now(", "curdate(", "curtime(", "utc_timestamp("];

#[derive(Serialize, Deserialize)]
pub struct Native {
    /// The two products cannot read all of each other's definitions.
    pub is_mariadb: bool,
    pub definition: String,
}

pub fn shape(relation: &Relation, references: &[Reference], is_mariadb: bool) -> TableShape {
    let surrogate =
        ["REPLID", "REPLGRPID"].map(|name| relation.column(name).map(|column| column.name.clone()));
    let key_names = match relation.primary_key() {
        Some(index) => index.columns.clone(),
        None => surrogate.into_iter().collect::<Option<_>>().unwrap_or_default(),
    };
    let has_generated_key =
        matches!(&key_names[..], [only] if relation.column(only).is_some_and(Column::is_generated));
    let (mut columns, mut not_portable) = (Vec::new(), Vec::new());
    for column in &relation.columns {
        let name = &column.name;
        if column.is_computed {
            not_portable.push(format!("the generated column {name:?}"));
            continue;
        }
        let is_filled = key_names.contains(name) && (has_generated_key || relation.primary_key().is_none());
        let text = column.default.as_deref().filter(|text| !(is_filled || is_mariadb && *text == "NULL"));
        let default = text.and_then(|text| portable_default(column, text, is_mariadb));
        if default.is_none() && (text.is_some() || column.is_generated() && !is_filled) {
            not_portable.push(format!("the default of {name:?}"));
        }
        if column.extra.contains("on update") {
            not_portable.push(format!("the ON UPDATE of {name:?}"));
        }
        columns.push(ColumnShape {
            name: name.clone(),
            kind: column.kind(),
            native_type: column.declared_type.clone(),
            is_nullable: column.is_nullable,
            default,
        });
    }
    let place = |name: &String| columns.iter().position(|column| column.name == *name);
    let mut indexes = Vec::new();
    for index in relation.indexes.iter().filter(|index| !is_own_name(&index.name)) {
        if index.is_unique
            && index.columns.iter().filter_map(|name| relation.column(name)).any(Column::compares_loosely)
        {
            not_portable.push(format!("the collation of the key {:?}", index.name));
        }
        match index.is_plain && index.columns.iter().all(|name| place(name).is_some()) {
            _ if index.name == PRIMARY => {}
            true => indexes.push(Index {
                name: index.name.clone(),
                columns: index.columns.clone(),
                is_unique: index.is_unique,
            }),
            false => not_portable.push(format!("the index {:?}", index.name)),
        }
    }
    let checks = relation
        .definition
        .lines()
        .filter(|line| line.contains(" CHECK (") && !line.contains(" CHECK (json_valid("));
    not_portable
        .extend(checks.filter_map(|line| line.split('`').nth(1)).map(|name| format!("the check {name:?}")));
    let native = Native { is_mariadb, definition: relation.definition.clone() };
    TableShape {
        name: relation.name.clone(),
        engine: ENGINE.into(),
        // A key with a generated column is none that another site could be given.
        key: key_names.iter().map(place).collect::<Option<_>>().unwrap_or_default(),
        columns,
        has_generated_key,
        indexes,
        foreign_keys: references
            .iter()
            .filter(|reference| reference.child == relation.name)
            .map(|reference| reference.key.clone())
            .collect(),
        native: serde_json::to_value(native).unwrap_or_default(),
        not_portable,
    }
}

/// MariaDB quotes a constant. MySQL does not, and marks an expression.
fn portable_default(column: &Column, text: &str, is_mariadb: bool) -> Option<ColumnDefault> {
    use ColumnType::{Date, Time, Timestamp, TimestampWithZone};
    let lower = text.to_lowercase();
    if matches!(column.kind(), Date | Time | Timestamp | TimestampWithZone)
        && NOW.iter().any(|start| lower.starts_with(start))
    {
        return (!text.contains(' ')).then_some(ColumnDefault::Now);
    }
    let constant = match (&column.class, text.strip_prefix('\'').and_then(|text| text.strip_suffix('\''))) {
        (Class::Bytes { .. }, _) => return None,
        (Class::Bit { .. }, _) => {
            u64::from_str_radix(text.strip_prefix("b'")?.strip_suffix('\'')?, 2).ok()?.to_string()
        }
        _ if !is_mariadb => (!column.extra.contains("default_generated")).then(|| text.to_owned())?,
        (_, Some(inside)) => {
            (!inside.replace("''", "").contains(['\'', '\\'])).then(|| inside.replace("''", "'"))?
        }
        (_, None) => text.parse::<f64>().ok().map(|_| text.to_owned())?,
    };
    // The catalog shows `?` for an emoji, and no other engine has a zero date.
    (!constant.contains('?') && !constant.starts_with("0000-"))
        .then(|| ColumnDefault::Constant(Codec::plain(column).decode(Some(constant.as_bytes()))))
}
