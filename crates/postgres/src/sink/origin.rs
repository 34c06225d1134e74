//! What a source that is PostgreSQL too can tell beyond its events: types, defaults and sequences.
//!
//! They are made over a second connection, and committed at once, as a transaction may not use a label
//! that it has added to an enum.

use std::collections::BTreeSet;

use rowcast_capture::StopFlag;
use rowcast_model::{Result, Row, Value};
use serde::Deserialize;

use super::rows::column;
use super::table::Table;
use crate::config::Config;
use crate::site::schema::{ALREADY_THERE, SEQUENCE_OPTIONS};
use crate::wire::{Connection, SqlError, literal};

const LABELS: &str =
    "SELECT json_build_array(enumtypid::regtype::text, json_agg(enumlabel ORDER BY enumsortorder))
    FROM pg_enum GROUP BY enumtypid";
/// Another sink made it at the same moment.
const MADE_MEANWHILE: &str = "23505";

/// A table as the source has it now, which may be later than the events.
#[derive(Default, Deserialize)]
pub struct Definition {
    /// What each statement makes, and the statement.
    pub needs: Vec<(String, String)>,
    pub columns: Vec<Defined>,
    /// Why some of its needs could not be made.
    #[serde(skip)]
    pub failures: Vec<String>,
}

#[derive(Deserialize)]
pub struct Defined {
    pub id: u32,
    pub name: String,
    pub type_name: String,
    pub collation: Option<String>,
    pub default: Option<String>,
    pub generation: Option<String>,
    pub identity: Option<String>,
    pub owned_sequence: Option<String>,
}

struct Lazy(Config, Option<Connection>);

pub struct Origin {
    source: Lazy,
    destination: Lazy,
    stop: StopFlag,
}

impl Lazy {
    fn get(&mut self, stop: &StopFlag) -> Result<&mut Connection> {
        Ok(match &mut self.1 {
            Some(connection) => connection,
            none => {
                let connection = none.insert(Connection::open(&self.0, stop)?);
                connection.execute(
                    "SET lock_timeout = '10s'; SET check_function_bodies = off; SET synchronous_commit = on",
                )?;
                connection
            }
        })
    }
}

impl Origin {
    pub fn new(source: &Config, destination: &Config, stop: &StopFlag) -> Self {
        Self {
            source: Lazy(source.clone(), None),
            destination: Lazy(destination.clone(), None),
            stop: stop.clone(),
        }
    }

    pub fn disconnect(&mut self) {
        (self.source.1, self.destination.1) = (None, None);
    }

    pub fn is_named_as_destination(&self) -> bool {
        self.source.0.database == self.destination.0.database
    }

    /// Whether both are one database of one running server.
    pub fn is_destination(&mut self) -> Result<bool> {
        let started = |end: &mut Lazy| -> Result<String> {
            Ok(end.get(&self.stop)?.one(
                "SELECT to_json(extract(epoch FROM pg_postmaster_start_time()) || ' ' || current_database())",
            )?)
        };
        let is_same = started(&mut self.source).and_then(|time| Ok(time == started(&mut self.destination)?));
        self.disconnect();
        is_same
    }

    /// Commits at once. Gives the cause if the destination will not have it.
    pub fn make(&mut self, statement: &str) -> Result<Option<String>> {
        match self.destination.get(&self.stop)?.execute(statement) {
            Err(failure) if !failure.is_refusal() => Err(failure.into()),
            Err(failure) if !failure.is(&ALREADY_THERE) && !failure.is(&[MADE_MEANWHILE]) => {
                Ok(Some(failure.error.cause))
            }
            _ => Ok(None),
        }
    }

    /// It is empty if the table is gone.
    pub fn read(&mut self, table: u64) -> Result<Definition> {
        let query = include_str!("definition.sql")
            .replace("{needs}", include_str!("../site/schema/needs.sql"))
            .replace("{sequence_options}", SEQUENCE_OPTIONS)
            .replace("{schema}", "''")
            .replace("{oid}", &table.to_string());
        Ok(self
            .source
            .get(&self.stop)?
            .all::<Definition>(&query)
            .map_err(from_source)?
            .pop()
            .unwrap_or_default())
    }

    /// Gives each enum that both databases have the source's labels, in their order. Says if any was new.
    pub fn copy_labels(&mut self) -> Result<bool> {
        let here: Vec<(String, Vec<String>)> = self.destination.get(&self.stop)?.all(LABELS)?;
        if here.is_empty() {
            return Ok(false);
        }
        let there: Vec<(String, Vec<String>)> =
            self.source.get(&self.stop)?.all(LABELS).map_err(from_source)?;
        let mut has_added = false;
        for (name, present) in &here {
            let Some((_, labels)) = there.iter().find(|(other, _)| other == name) else { continue };
            for (place, label) in labels.iter().enumerate().filter(|(_, label)| !present.contains(label)) {
                let next = labels[place..].iter().find(|next| present.contains(next));
                let before = next.map(|next| format!("BEFORE {}", literal(next))).unwrap_or_default();
                has_added |=
                    self.make(&format!("ALTER TYPE {name} ADD VALUE {} {before}", literal(label)))?.is_none();
            }
        }
        Ok(has_added)
    }

    /// The source may have renamed a label since these rows were written.
    pub fn add_used_labels(&mut self, table: &Table, rows: &[Row<'_>]) -> Result<bool> {
        let mut has_added = false;
        for (place, slot) in table.slots.iter().enumerate() {
            let Some(source) =
                slot.field.source.as_ref().filter(|source| source.type_name == slot.column().declared_type)
            else {
                continue;
            };
            if !slot.column().is_enum && !source.is_array {
                continue;
            }
            let name = slot.column().base_type.trim_end_matches("[]");
            let here: Vec<(String, Vec<String>)> = self.destination.get(&self.stop)?.all(LABELS)?;
            let Some((_, present)) = here.iter().find(|(other, _)| other == name) else { continue };
            let mut used = BTreeSet::new();
            column(rows.iter(), place).for_each(|value| gather_texts(value, &mut used));
            for label in
                used.into_iter().filter(|label| !present.iter().any(|known| known.as_bytes() == *label))
            {
                has_added |= self.make(&format!("ALTER TYPE {name} ADD VALUE {}", literal(label)))?.is_none();
            }
        }
        Ok(has_added)
    }
}

fn gather_texts<'a>(value: Value<'a>, texts: &mut BTreeSet<&'a [u8]>) {
    match value {
        Value::Text(text) => _ = texts.insert(text),
        Value::Array(array) => array.elements().for_each(|element| gather_texts(element, texts)),
        _ => {}
    }
}

fn from_source(failure: SqlError) -> rowcast_model::Error {
    failure.error.during("cannot read a definition from the source")
}
