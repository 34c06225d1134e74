//! The database's tables. `information_schema` is slow, so a table is read again only when its definition
//! has changed.

use std::collections::HashMap;
use std::sync::Arc;

use rowcast_model::{Error, Result};
use rowcast_sites::{ForeignKey, ReferentialAction};

use super::column::{self, Column};
use super::{APPLYING, Link, OWN_COMMENT};
use crate::wire::error::UNKNOWN_TABLE;
use crate::wire::{literal, quote_name};

/// Starts the name of each of Rowcast's own tables, indexes and triggers, in either letter case.
const OWN_PREFIX: &str = "REPL$";
pub const PRIMARY: &str = "PRIMARY";
const BAD_TABLE_NAME: u16 = 1103;

pub fn is_own_name(name: &str) -> bool {
    name.get(..OWN_PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(OWN_PREFIX))
}

pub struct Relation {
    pub name: String,
    pub quoted: String,
    /// `SHOW CREATE TABLE`, without the counter's position.
    pub definition: String,
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
}

pub struct Index {
    pub name: String,
    pub columns: Vec<String>,
    pub is_unique: bool,
    /// It is a tree of whole columns.
    pub is_plain: bool,
}

pub struct Listed {
    pub name: String,
    pub is_own: bool,
}

pub struct Reference {
    pub name: String,
    pub child: String,
    /// Its parent is in another database.
    pub leads_outside: bool,
    pub key: ForeignKey,
}

pub struct Trigger {
    pub name: String,
    pub table: String,
    pub body: String,
}

#[derive(Default)]
pub struct Relations(HashMap<String, Arc<Relation>>);

impl Relations {
    /// The table then keeps its definition until the transaction ends.
    pub fn pin(&mut self, link: &mut Link, name: &str) -> Result<Option<Arc<Relation>>> {
        let quoted = quote_name(name);
        let query = format!("SELECT 1 FROM {quoted} LIMIT 0; SHOW CREATE TABLE {quoted}");
        let definition = match link.sql.one(query, |row| Ok((row.text(), row.text()).1)) {
            Err(failure) if failure.is(&[UNKNOWN_TABLE, BAD_TABLE_NAME]) => return Ok(None),
            definition => without_counter(&definition?),
        };
        if self.0.get(name).is_none_or(|known| known.definition != definition) {
            self.0.insert(name.into(), Arc::new(Relation::read(link, name, definition)?));
        }
        Ok(self.0.get(name).cloned())
    }
}

fn without_counter(definition: &str) -> String {
    let Some((columns, options)) = definition.rsplit_once("\n) ENGINE=") else { return definition.into() };
    let options = match options.split_once(" AUTO_INCREMENT=") {
        Some((engine, rest)) => [engine, rest.trim_start_matches(|c: char| c.is_ascii_digit())].concat(),
        None => options.into(),
    };
    format!("{columns}\n) ENGINE={options}")
}

impl Relation {
    fn read(link: &mut Link, name: &str, definition: String) -> Result<Self> {
        let this = format!("TABLE_SCHEMA = {} AND TABLE_NAME = {}", literal(&link.database), literal(name));
        let query = format!(
            "SELECT {} FROM information_schema.COLUMNS WHERE {this} ORDER BY ORDINAL_POSITION",
            column::FIELDS
        );
        let mut columns = link.sql.all(query, Column::read)?;
        let parts = link.sql.texts(format!(
            "SELECT INDEX_NAME, COLUMN_NAME, NON_UNIQUE, SUB_PART IS NULL AND COLUMN_NAME IS NOT NULL AND INDEX_TYPE IN ('BTREE', 'HASH')
             FROM information_schema.STATISTICS WHERE {this} ORDER BY INDEX_NAME, SEQ_IN_INDEX"
        ))?;
        let parts: Vec<[String; 4]> = parts.into_iter().filter_map(|part| part.try_into().ok()).collect();
        let index = |parts: &[[String; 4]]| Index {
            name: parts[0][0].clone(),
            columns: parts.iter().map(|part| part[1].clone()).collect(),
            is_unique: parts[0][2] == "0",
            is_plain: parts.iter().all(|part| part[3] == "1"),
        };
        let indexes: Vec<Index> = parts.chunk_by(|a, b| a[0] == b[0]).map(index).collect();
        let referring = Vec::from_iter(
            definition.split(" FOREIGN KEY (").skip(1).filter_map(|rest| rest.split(" REFERENCES ").next()),
        );
        for column in &mut columns {
            column.is_checked_json = definition.contains(&format!("CHECK (json_valid({}))", column.quoted));
            column.is_identifier = column.is_generated()
                || indexes.iter().any(|index| index.name == PRIMARY && index.columns.contains(&column.name))
                || referring.iter().any(|list| list.contains(&column.quoted));
        }
        Ok(Self { name: name.into(), quoted: quote_name(name), definition, columns, indexes })
    }

    /// The server takes a column's name in any letter case.
    pub fn column(&self, name: &str) -> Option<&Column> {
        let exact = self.columns.iter().find(|column| column.name == name);
        exact.or_else(|| self.columns.iter().find(|column| column.name.to_lowercase() == name.to_lowercase()))
    }

    pub fn stored_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.is_computed)
    }

    pub fn primary_key(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.name == PRIMARY)
    }

    /// Nothing could be undone in a table without transactions, not even half of a write.
    pub fn require_transactions(&self) -> Result<()> {
        if self.definition.contains("\n) ENGINE=InnoDB") {
            return Ok(());
        }
        Err(Error::failed(format!("{:?} is not an InnoDB table, so it has no transactions", self.name))
            .with_fix(format!("ALTER TABLE {} ENGINE = InnoDB", self.quoted)))
    }
}

impl Trigger {
    /// It would do again what it has done where the row was first written.
    pub fn require_guard(&self) -> Result<()> {
        if is_own_name(&self.name) || self.body.to_lowercase().contains(APPLYING) {
            return Ok(());
        }
        Err(Error::failed(format!(
            "the trigger {:?} would fire again for the rows that Rowcast writes to {:?}",
            self.name, self.table
        ))
        .with_fix(format!("make it again with its body inside IF {APPLYING} IS NULL THEN ... END IF")))
    }
}

impl Link {
    pub fn tables(&mut self) -> Result<Vec<Listed>> {
        let query = format!(
            "SELECT TABLE_NAME, TABLE_COMMENT FROM information_schema.TABLES
             WHERE TABLE_SCHEMA = {} AND TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY 1",
            literal(&self.database)
        );
        Ok(self.sql.all(query, |row| {
            let name = row.text();
            Ok(Listed { is_own: is_own_name(&name) || row.text() == OWN_COMMENT, name })
        })?)
    }

    pub fn triggers(&mut self, table: Option<&str>) -> Result<Vec<Trigger>> {
        let of_table =
            table.map(|table| format!("AND EVENT_OBJECT_TABLE = {}", literal(table))).unwrap_or_default();
        let query = format!(
            "SELECT TRIGGER_NAME, EVENT_OBJECT_TABLE, ACTION_STATEMENT FROM information_schema.TRIGGERS
             WHERE EVENT_OBJECT_SCHEMA = {} {of_table}",
            literal(&self.database)
        );
        Ok(self
            .sql
            .all(query, |row| Ok(Trigger { name: row.text(), table: row.text(), body: row.text() }))?)
    }

    /// Without the privilege `TRIGGER` a table seems to have none, and they would fire unseen.
    pub fn require_sight_of_triggers(&self, grants: &[String], table: &str) -> Result<()> {
        let database = quote_name(&self.database);
        let scopes = ["*.*".into(), format!("{database}.*"), format!("{database}.{}", quote_name(table))];
        let covers = |grant: &String| {
            let (rights, rest) = grant.split_once(" ON ").unwrap_or_default();
            let scope = rest.split(" TO ").next().unwrap_or_default().replace('\\', "");
            let is_by_pattern = scope.split_once('%').is_some_and(|(start, _)| database.starts_with(start));
            (rights.contains("TRIGGER") || rights.contains("ALL PRIVILEGES"))
                && (is_by_pattern || scopes.contains(&scope))
        };
        if grants.iter().any(covers) {
            return Ok(());
        }
        Err(Error::failed(format!("the account cannot see whether {table:?} has triggers, which would fire"))
            .with_fix(format!("GRANT TRIGGER ON {database}.* TO {}", quote_name(&self.config.user))))
    }

    /// The foreign keys of all its tables.
    pub fn references(&mut self) -> Result<Vec<Reference>> {
        let database = literal(&self.database);
        let rules = self.sql.all(
            format!(
                "SELECT TABLE_NAME, CONSTRAINT_NAME, DELETE_RULE, UPDATE_RULE
                 FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = {database}"
            ),
            |row| Ok(((row.text(), row.text()), (action(row.bytes()), action(row.bytes())))),
        )?;
        let rules: HashMap<_, _> = rules.into_iter().collect();
        let parts = self.sql.all(
            format!(
                "SELECT TABLE_NAME, CONSTRAINT_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME
                 FROM information_schema.KEY_COLUMN_USAGE WHERE TABLE_SCHEMA = {database} AND REFERENCED_TABLE_NAME IS NOT NULL
                 ORDER BY CAST(TABLE_NAME AS BINARY), CONSTRAINT_NAME, ORDINAL_POSITION"
            ),
            |row| Ok([(); 6].map(|()| row.text())),
        )?;
        let reference = |parts: &[[String; 6]]| {
            let [child, name, schema, parent, ..] = parts[0].clone();
            let unknown = (ReferentialAction::NoAction, ReferentialAction::NoAction);
            let (on_delete, on_update) =
                rules.get(&(child.clone(), name.clone())).copied().unwrap_or(unknown);
            let leads_outside = schema != self.database;
            let key = ForeignKey {
                columns: parts.iter().map(|part| part[4].clone()).collect(),
                parent: if leads_outside { format!("{schema}.{parent}") } else { parent },
                parent_columns: parts.iter().map(|part| part[5].clone()).collect(),
                on_delete,
                on_update,
                is_deferred: false,
            };
            Reference { name, child, leads_outside, key }
        };
        Ok(parts.chunk_by(|a, b| a[..2] == b[..2]).map(reference).collect())
    }
}

fn action(rule: &[u8]) -> ReferentialAction {
    match rule {
        b"CASCADE" => ReferentialAction::Cascade,
        b"SET NULL" => ReferentialAction::SetNull,
        _ => ReferentialAction::NoAction,
    }
}
