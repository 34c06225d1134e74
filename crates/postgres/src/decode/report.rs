//! What the event trigger says of one DDL statement.

use std::borrow::Cow;

use rowcast_model::{Ddl, Error, Filter, Result, TableName};
use serde::Deserialize;

use super::statements::{self, Statement};
use crate::catalog::{EnumLabels, Oid, TableFacts};
use crate::wire::error::UNTRANSLATABLE;
use crate::wire::{Connection, Format, Parameter};

const VERSION: u32 = 1;

#[derive(Deserialize)]
pub struct Report {
    version: u32,
    command: String,
    search_path: String,
    objects: Vec<Object>,
    query: Option<String>,
    is_nested: bool,
    /// The query is that of the transaction's last report that was not nested.
    is_repeat: bool,
    ordinal: usize,
    #[serde(rename = "changes")]
    pub tables: TableReport,
}

#[derive(Deserialize)]
struct Object {
    schema: Option<String>,
    /// As the statement would name it.
    name: Option<String>,
    /// The table that it concerns; for a partition, the root.
    table: Option<String>,
}

/// The tables that a statement changed, as it left them.
#[derive(Deserialize)]
pub struct TableReport {
    pub tables: Vec<TableFacts>,
    pub created: Vec<Oid>,
    pub dropped: Vec<Oid>,
    pub unlogged: Vec<Oid>,
    pub enum_labels: EnumLabels,
    pub empty_leaves: Vec<Oid>,
}

impl TableReport {
    pub fn oids(&self) -> impl Iterator<Item = Oid> {
        self.tables.iter().map(|table| table.oid).chain(self.dropped.iter().chain(&self.unlogged).copied())
    }
}

/// Unlike names and values, a logical message is sent as it was written: in the database's encoding.
pub fn in_utf8<'a>(content: &'a [u8], sql: &mut Connection) -> Result<Cow<'a, [u8]>> {
    let mut text = Cow::Borrowed(content);
    if content.is_ascii() {
        return Ok(text);
    }
    let query = "SELECT convert_from($1[1], getdatabaseencoding())";
    let converted = sql.query(query, &[Parameter::binaries([content])], Format::Text, |mut row| {
        text = row.bytes().to_vec().into();
        Ok(())
    });
    match converted {
        Err(failure) if !failure.is(&[UNTRANSLATABLE]) => Err(failure.into()),
        _ => Ok(text),
    }
}

impl Report {
    pub fn parse(content: &[u8]) -> Result<Self> {
        let report = serde_json::from_str::<Self>(&String::from_utf8_lossy(content));
        report.ok().filter(|report| report.version == VERSION).ok_or_else(|| {
            Error::failed("the event triggers in the database are those of a later Rowcast")
                .with_fix("upgrade this one")
        })
    }

    /// One event for each object that the filter wants. `was_wanted` says that the statement changed
    /// a captured table, which may have had another name until now.
    pub fn events(&self, last_query: &mut Vec<Statement>, filter: &Filter, was_wanted: bool) -> Vec<Ddl> {
        let mut own = statements::split(self.query.as_deref().unwrap_or_default());
        if !self.is_nested && !self.is_repeat {
            *last_query = std::mem::take(&mut own);
        }
        let query = if self.is_nested { &own } else { &*last_query };
        let is_wanted = |object: &&Object| match (&object.schema, &object.table) {
            _ if was_wanted && self.command == "ALTER TABLE" => true,
            (Some(schema), Some(table)) => filter.passes(&TableName::new(schema, table)),
            (schema, _) => filter.covers_schema(schema.as_deref().unwrap_or_default()),
        };
        let event = |object: &Object| Ddl {
            command: self.command.clone(),
            schema: object.schema.clone(),
            table: object.table.clone(),
            sql: statements::pick(query, &self.command, self.ordinal, object.name.as_deref())
                .map(String::from),
            search_path: Some(self.search_path.clone()),
            former: None,
        };
        let mut events: Vec<Ddl> = self.objects.iter().filter(is_wanted).map(event).collect();
        events.dedup();
        events
    }
}
