//! `REPL$STATE`, which also holds a few notes that only this engine reads.

use rowcast_model::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::site::link::{Access, Link};
use crate::wire::error::INSUFFICIENT_PRIVILEGE;
use crate::wire::{Format, Parameter, literal};

pub const STATE: &str = "repl$state";
const PRIVATE: &str = "postgresql:";

impl Link {
    /// `name` has its schema, and is quoted.
    pub fn has_table(&mut self, name: &str) -> Result<bool> {
        let query = format!("SELECT (to_regclass({}) IS NOT NULL)::int", literal(name));
        Ok(self.count(&query, &[])? > 0)
    }

    pub fn notes(&mut self, prefix: &str) -> Result<Vec<(String, String)>> {
        let mut notes = Vec::new();
        if self.has_table(&self.own(STATE))? {
            let query = format!(
                "SELECT name, value FROM {} WHERE starts_with(name, $1) AND NOT starts_with(name, '{PRIVATE}')",
                self.own(STATE)
            );
            let read =
                self.query(Access::ByKey, &query, &[Parameter::text(prefix)], Format::Binary, |mut row| {
                    notes.push((row.text(), row.text()));
                    Ok(())
                });
            read.map_err(|failure| match failure.is(&[INSUFFICIENT_PRIVILEGE]) {
                true => failure
                    .error
                    .with_fix("connect as the role that owns the REPL$ tables, or a member of it"),
                false => failure.error,
            })?;
        }
        Ok(notes)
    }

    pub fn set_note(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let state = self.own(STATE);
        Ok(match value {
            Some(value) => self.change(
                &format!("INSERT INTO {state} VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2"),
                &[Parameter::text(name), Parameter::text(value)],
            ),
            None => self.change(&format!("DELETE FROM {state} WHERE name = $1"), &[Parameter::text(name)]),
        }?)
    }

    pub fn private_note<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let (query, mut note) = (format!("SELECT value FROM {} WHERE name = $1", self.own(STATE)), None);
        let name = [PRIVATE, name].concat();
        let damaged = |error| Error::failed(format!("the row {name:?} of REPL$STATE is damaged: {error}"));
        self.query(Access::ByKey, &query, &[Parameter::text(&name)], Format::Binary, |mut row| {
            note = Some(serde_json::from_slice(row.bytes()).map_err(damaged)?);
            Ok(())
        })?;
        Ok(note)
    }

    pub fn set_private_note(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(value).map_err(|error| Error::failed(error.to_string()))?;
        self.set_note(&[PRIVATE, name].concat(), Some(&json))
    }
}
