//! The statements that change the application's rows. Each row succeeds or fails alone.

use std::collections::HashSet;
use std::sync::Arc;

use rowcast_model::{Result, quote_identifier};
use rowcast_sites::engine::Write;
use rowcast_sites::{Key, Row, Table, Value};

use crate::catalog::insert_sql;
use crate::constraints::Reference;
use crate::names::joined;
use crate::site::FirebirdSite;
use crate::site::mapping::{Mapped, Rules};
use crate::triggers::{EVERY_TABLE, announce};
use crate::wire::{Datum, code};

#[derive(Clone)]
pub struct Writer {
    pub table: Arc<Mapped>,
    pub rules: Arc<Rules>,
    /// Whose deletes are not journalled. A cascade to any other table is, should one ever slip through.
    silenced: String,
}

pub struct Obstacle {
    /// A unique or a foreign key, so the row may fit once others have changed.
    pub may_pass: bool,
    pub reason: String,
}

impl Writer {
    pub fn key_of(&self, row: &Row) -> Key {
        Key::of(self.table.key.iter().filter_map(|&place| row.get(place)))
    }

    /// Takes the columns' values, and then the key's.
    pub fn update_sql(&self, columns: &[usize]) -> String {
        let codecs = columns.iter().map(|&place| &self.table.columns[place]);
        let settings = codecs.map(|codec| format!("{} = {}", codec.quoted(), codec.column.placeholder()));
        format!(
            "UPDATE {} t SET {} WHERE {}",
            self.table.quoted,
            joined(settings, ", "),
            self.table.has_key()
        )
    }

    fn encode(&self, places: &[usize], row: &Row) -> Result<Vec<Datum>, String> {
        let encode = |&place: &usize| {
            let (codec, value) = (&self.table.columns[place], row.get(place).unwrap_or(&Value::Null));
            let datum = match self.table.key.contains(&place) {
                true => codec.encode_key(value).filter(|datum| !datum.is_null()),
                false => codec.encode(value),
            };
            datum.ok_or_else(|| codec.cannot_hold(value))
        };
        places.iter().map(encode).collect()
    }

    fn is_unreferenced(&self, reference: &Reference) -> String {
        let pairs = reference.columns.iter().zip(&reference.parent_columns);
        let pairs = pairs
            .map(|(own, parent)| format!("c.{} = t.{}", quote_identifier(own), quote_identifier(parent)));
        let other = if reference.child == self.table.name { " AND c.RDB$DB_KEY <> t.RDB$DB_KEY" } else { "" };
        let child = quote_identifier(&reference.child);
        format!(" AND NOT EXISTS (SELECT 1 FROM {child} c WHERE {}{other})", joined(pairs, " AND "))
    }
}

impl FirebirdSite {
    pub(super) fn writer(&mut self, table: &Table) -> Result<Writer> {
        let mapped = self.mapped(table)?;
        self.require_guards(&mapped.name)?;
        let silenced = if table.has_own_triggers { EVERY_TABLE } else { table.name() }.into();
        Ok(Writer { rules: self.rules(&mapped.name)?, table: mapped, silenced })
    }

    /// Gives the place of each row that was not written.
    pub(super) fn put(
        &mut self,
        writer: &Writer,
        write: Write,
        rows: &[&Row],
    ) -> Result<Vec<(usize, Obstacle)>> {
        let table = &writer.table;
        let values = Vec::from_iter((0..table.columns.len()).filter(|place| !table.key.contains(place)));
        let (sql, places) = match write {
            Write::Insert => (
                insert_sql(&table.quoted, table.columns.iter().map(|codec| &codec.column)),
                Vec::from_iter(0..table.columns.len()),
            ),
            Write::Update if values.is_empty() => return Ok(Vec::new()),
            Write::Update => (writer.update_sql(&values), [&values[..], &table.key].concat()),
        };
        let (mut obstacles, mut sent, mut parameters) = (Vec::new(), Vec::new(), Vec::new());
        for (place, row) in rows.iter().enumerate() {
            match writer.encode(&places, row) {
                Ok(encoded) => _ = (sent.push(place), parameters.push(encoded)),
                Err(reason) => obstacles.push((place, Obstacle { may_pass: false, reason })),
            }
        }
        for (place, outcome) in sent.into_iter().zip(self.connection.execute_each(&sql, &parameters)?) {
            match outcome {
                Err(error) if error.is_about_the_data() => {
                    let may_pass = error.is_duplicate() || error.is(&[code::FOREIGN_KEY]);
                    obstacles.push((place, Obstacle { may_pass, reason: error.reason().into() }));
                }
                outcome => outcome?,
            }
        }
        Ok(obstacles)
    }

    /// Never cascades. Gives the place of each row that stays, as others refer to it.
    pub(super) fn delete_unreferenced(&mut self, writer: &Writer, keys: &[&Key]) -> Result<Vec<usize>> {
        let (table, children) = (&writer.table, &writer.rules.children);
        let (mut sent, mut parameters) = (Vec::new(), Vec::new());
        for (place, key) in keys.iter().enumerate() {
            if let Some(parts) = self.findable(table, key)? {
                sent.push(place);
                parameters.push(parts);
            }
        }
        let guards = joined(children.iter().map(|reference| writer.is_unreferenced(reference)), "");
        let sql = format!("DELETE FROM {} t WHERE {}{guards}", table.quoted, table.has_key());
        if children.is_empty() {
            return Ok(self.connection.execute_all(&sql, &parameters).map(|()| Vec::new())?);
        }
        announce(&mut self.connection, &writer.silenced)?;
        let outcomes = self.connection.count_each(&sql, &parameters)?;
        announce(&mut self.connection, EVERY_TABLE)?;
        let mut missed = Vec::new();
        for (place, outcome) in sent.into_iter().zip(outcomes) {
            match outcome {
                Ok(0) => missed.push(place),
                Err(error) if error.is(&[code::FOREIGN_KEY]) => missed.push(place),
                outcome => _ = outcome?,
            }
        }
        let present: HashSet<Key> =
            self.lock(table, &Vec::from_iter(missed.iter().map(|&place| keys[place])))?.into_iter().collect();
        missed.retain(|&place| present.contains(keys[place]));
        Ok(missed)
    }
}
