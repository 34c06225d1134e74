//! A table's definition in the terms that all engines share.

use rowcast_sites::{ColumnShape, Index, TableShape};
use serde::{Deserialize, Serialize};

use super::catalog::LocalTable;
use super::{ENGINE, objects};
use crate::database::Database;
use crate::failure::Outcome;
use crate::schema::{StoredTrigger, has_words, lossy_text};
use crate::writing::mirror::{Role, role_of};
use crate::writing::types;

/// `TableShape::native`.
#[derive(Serialize, Deserialize)]
pub struct Native {
    pub table: String,
    pub indexes: Vec<String>,
    /// The names of the application's triggers, which are not carried.
    pub triggers: Vec<String>,
}

pub fn shape(database: &Database, table: &LocalTable, triggers: &[StoredTrigger]) -> Outcome<TableShape> {
    let mut not_portable =
        Vec::from_iter(table.generated_columns.iter().map(|name| format!("the generated column {name:?}")));
    let key_names = table.key_names();
    let mut columns = Vec::new();
    for column in &table.columns {
        let kind = types::kind_of(&column.type_name, table.affinity(column));
        let stated = column.default.as_ref().filter(|sql| !sql.eq_ignore_ascii_case("null"));
        let default = stated.and_then(|sql| types::default_of(database, sql, kind));
        if stated.is_some() && default.is_none() {
            not_portable.push(format!("the default of the column {:?}", column.name));
        }
        columns.push(ColumnShape {
            name: column.name.clone(),
            kind,
            native_type: column.type_name.clone(),
            is_nullable: !column.is_required && !key_names.contains(&column.name),
            default,
        });
    }
    let sql = &table.definition.sql;
    for (word, what) in [("check", "its CHECK constraints"), ("collate", "its collations")] {
        not_portable.extend(has_words(sql, &[word]).then(|| what.into()));
    }
    let is_theirs = |on: &&StoredTrigger| {
        on.table.eq_ignore_ascii_case(table.name()) && role_of(on, &[]) == Role::Application
    };
    let triggers = Vec::from_iter(triggers.iter().filter(is_theirs).map(|trigger| trigger.name.clone()));
    not_portable.extend(triggers.iter().map(|name| format!("the trigger {name:?}")));
    let mut native = Native { table: sql.clone(), indexes: Vec::new(), triggers };
    let indexes = indexes(database, table, &mut native, &mut not_portable)?;
    Ok(TableShape {
        name: table.name().into(),
        engine: ENGINE.into(),
        key: key_names
            .iter()
            .filter_map(|name| columns.iter().position(|column| column.name == *name))
            .collect(),
        columns,
        has_generated_key: table.has_rowid_key,
        indexes,
        foreign_keys: table.foreign_keys.clone(),
        native: serde_json::to_value(native)?,
        not_portable,
    })
}

fn indexes(
    database: &Database,
    table: &LocalTable,
    native: &mut Native,
    not_portable: &mut Vec<String>,
) -> Outcome<Vec<Index>> {
    let sql = r#"SELECT list.name, "unique", partial, sql FROM pragma_index_list(?1, 'main') AS list
                 LEFT JOIN main.sqlite_master AS stored ON stored.name = list.name AND type = 'index'
                 WHERE origin <> 'pk' ORDER BY list.name"#;
    let listed: Vec<(String, bool, bool, String)> = database
        .list(sql, [table.name()], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?, lossy_text(row, 3)?)))?;
    let mut indexes = Vec::new();
    for (name, is_unique, is_partial, sql) in
        listed.into_iter().filter(|index| !objects::is_own_name(&index.0))
    {
        let terms = "SELECT name FROM pragma_index_info(?1, 'main') ORDER BY seqno";
        let terms: Vec<Option<String>> = database.list(terms, [&name], |row| row.get(0))?;
        let columns = terms.into_iter().map(|term| term.filter(|name| table.column(name).is_some()));
        match columns.collect::<Option<Vec<_>>>().filter(|_| !is_partial) {
            // A constraint's index has no SQL, and a name that only SQLite may give.
            Some(columns) if sql.is_empty() => {
                indexes.push(Index {
                    name: format!("{}_{}_key", table.name(), columns.join("_")),
                    columns,
                    is_unique,
                });
            }
            Some(columns) => indexes.push(Index { name, columns, is_unique }),
            None => not_portable.push(format!("the index {name:?}")),
        }
        native.indexes.extend(Some(sql).filter(|sql| !sql.is_empty()));
    }
    Ok(indexes)
}
