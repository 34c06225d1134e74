//! Finds, makes and renames tables.

use rowcast_apply::Layout;
use rowcast_model::{Error, Result, quote_identifier};

use super::FirebirdTarget;
use super::books::Step;
use crate::catalog::{self, Column, Relation};
use crate::constraints;
use crate::names::{derived, find, inward, name_list, usable};
use crate::triggers::{self, Trigger};
use crate::types::{Types, Wish};
use crate::wire::{Datum, Options, SqlError};

fn index_sql(table: &str, columns: &[String], is_unique: bool) -> String {
    let name = derived("IX_", &format!("{table}_{:x}", fastrand::u64(..)));
    format!(
        "CREATE {}INDEX {name} ON {} ({})",
        if is_unique { "UNIQUE " } else { "" },
        quote_identifier(table),
        name_list(columns)
    )
}

impl FirebirdTarget {
    pub(super) fn run_long(&mut self, sql: &str, parameters: &[Datum]) -> Result<(), SqlError> {
        self.connection.patiently(|connection| connection.execute_all(sql, &[parameters]))
    }

    /// Commits with no position, so only DDL and what can be done twice may come before it.
    pub(super) fn checkpoint(&mut self) -> Result<()> {
        self.has_savepoint = false;
        Ok(self.connection.patiently(|connection| connection.end_retaining(true))?)
    }

    /// Only a name that the sink has made up can be too long here.
    pub(super) fn new_name(&self, name: &str) -> String {
        if self.connection.facts.has_room_for(name) { inward(name) } else { derived("", name) }
    }

    pub(super) fn relation(&mut self, name: &str) -> Result<Option<Relation>> {
        let usual = self.new_name(name);
        if let Some(relation) = catalog::relation(&mut self.connection, &usual)? {
            return Ok(Some(relation));
        }
        let names = catalog::table_names(&mut self.connection)?;
        let place = find(name, names.iter().map(String::as_str));
        place.map_or(Ok(None), |place| catalog::relation(&mut self.connection, &names[place]))
    }

    pub(super) fn existing(&mut self, name: &str) -> Result<Relation> {
        self.relation(name)?.ok_or_else(|| {
            Error::failed(format!("the table {name} is gone from the destination"))
                .with_fix("start the sink again, which makes it")
        })
    }

    pub(super) fn has_row(&mut self, table: &str, condition: &str) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {} WHERE {condition} ROWS 1", quote_identifier(table));
        Ok(!self.connection.patiently(|connection| connection.value(&sql, &[]))?.is_null())
    }

    /// Firebird can neither put off a foreign key nor silence a trigger. Gives the triggers that are allowed.
    pub(super) fn require_writable(&mut self, table: &str) -> Result<Vec<Trigger>> {
        let own = constraints::references_from(&mut self.connection, table)?;
        if let Some(key) = own.iter().chain(&constraints::references_to(&mut self.connection, table)?).next()
        {
            return Err(Error::failed(format!(
                "{} has a foreign key to {}, which Firebird would check, and cascade, in the middle of a batch",
                key.child, key.parent
            ))
            .with_fix(format!(
                "the source has checked it: ALTER TABLE {} DROP CONSTRAINT {}",
                quote_identifier(&key.child),
                quote_identifier(&key.name)
            )));
        }
        let triggers = triggers::of_table(&mut self.connection, table)?;
        triggers::unguarded(table, &triggers).into_iter().next().map_or(Ok(triggers), Err)
    }

    /// What a new table would have for each field.
    pub(super) fn columns_for(&mut self, layout: &Layout) -> Result<Vec<Column>> {
        let types = Types::of(&mut self.connection)?;
        let key_width = |place| if layout.key.contains(&place) { layout.key.len() } else { 0 };
        let wishes = layout.fields.iter().enumerate().map(|(place, field)| Wish {
            kind: field.kind,
            key_width: key_width(place),
            is_generated: false,
        });
        let kinds = layout.fields.iter().zip(types.choose_all(&Vec::from_iter(wishes))).enumerate();
        kinds
            .map(|(place, (field, kind))| {
                Ok(Column {
                    is_required: key_width(place) > 0,
                    ..types.column(&usable(&self.connection, &field.name)?, kind)
                })
            })
            .collect()
    }

    fn make(
        &mut self,
        name: &str,
        columns: &[Column],
        key: &[usize],
        more: &[String],
        is_copy: bool,
    ) -> Result<()> {
        let mut parts = Vec::from_iter(columns.iter().map(Column::definition));
        parts.extend(
            (!key.is_empty()).then(|| {
                format!("PRIMARY KEY ({})", name_list(key.iter().map(|&place| &columns[place].name)))
            }),
        );
        self.apart(Options::READ_COMMITTED, |target| {
            target.connection.run(&format!(
                "CREATE TABLE {} ({})",
                quote_identifier(name),
                parts.join(", ")
            ))?;
            more.iter().try_for_each(|sql| target.connection.run(sql))?;
            target.record(Step::Created { name: name.into(), is_copy })
        })
    }

    pub(super) fn create_table(&mut self, layout: &Layout) -> Result<()> {
        let columns = self.columns_for(layout)?;
        self.make(&self.new_name(&layout.name.table), &columns, &layout.key, &[], false)
    }

    /// With the model's columns, checks and indexes, and no rows.
    pub(super) fn create_copy(&mut self, name: &str, model: &Relation) -> Result<()> {
        let (mut columns, mut more) = (model.columns.clone(), Vec::new());
        let add = |part: String| format!("ALTER TABLE {} ADD {part}", quote_identifier(name));
        for column in columns.extract_if(.., |column| column.is_computed) {
            more.extend(constraints::computation(&mut self.connection, &model.name, &column.name)?.map(add));
        }
        more.extend(
            constraints::checks(&mut self.connection, &model.name)?
                .into_iter()
                .filter_map(|(_, sql)| sql)
                .map(add),
        );
        let indexes = constraints::indexes(&mut self.connection, &model.name)?;
        let indexes = indexes.iter().filter(|index| !index.is_primary && !index.columns.is_empty());
        more.extend(indexes.map(|index| index_sql(name, &index.columns, index.is_unique)));
        let key = model
            .key
            .iter()
            .filter_map(|&part| columns.iter().position(|column| *column == model.columns[part]));
        self.make(name, &columns, &Vec::from_iter(key), &more, true)
    }

    /// Firebird cannot rename a table. This fills the copy and drops the original, in one commit with `record`.
    pub(super) fn move_rows(
        &mut self,
        from: &Relation,
        to: &str,
        record: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if let Some(trigger) = self.require_writable(&from.name)?.first() {
            return Err(Error::failed(format!(
                "Firebird must copy the table for that, which would lose the trigger {}",
                trigger.name
            )));
        }
        let stored = Vec::from_iter(from.columns.iter().filter(|column| !column.is_computed));
        let (names, old, new) = (
            name_list(stored.iter().map(|column| &column.name)),
            quote_identifier(&from.name),
            quote_identifier(to),
        );
        self.run_long(&format!("INSERT INTO {new} ({names}) SELECT {names} FROM {old}"), &[])?;
        for column in self.existing(to)?.columns {
            let Some(generator) = &column.generator else { continue };
            let highest = self
                .connection
                .value(&format!("SELECT MAX({}) FROM {new}", quote_identifier(&column.name)), &[])?;
            triggers::raise_generator(&mut self.connection, generator, highest.integer().unwrap_or(0))?;
        }
        self.connection.forget_statements();
        self.connection.run(&format!("DROP TABLE {old}"))?;
        record(self)?;
        self.checkpoint()
    }
}
