//! Gives columns their types and defaults, and follows changes to them.

use rowcast_apply::{Alteration, BOOKS, Failure, Field, Layout, Outcome};
use rowcast_model::{Error, Result, quote_identifier};
use rowcast_sites::ColumnType;

use super::origin::{Defined, Definition};
use super::rows::list;
use super::table::Table;
use super::{ENGINE, PostgresTarget};
use crate::site::schema::{LONGEST_NAME_BYTES, too_long};
use crate::site::values::roomy_type;
use crate::wire::{SqlError, literal};

/// The column, or its default, has no cast to the new type.
const NO_CAST: &str = "42804";

pub fn check_length(name: &str) -> Result<()> {
    if name.len() > LONGEST_NAME_BYTES { Err(too_long(name)) } else { Ok(()) }
}

pub fn key_list(layout: &Layout) -> String {
    list(layout.key.iter().map(|&place| quote_identifier(&layout.fields[place].name)))
}

/// The column as the source has it now, if that is still of this type.
fn defined<'a>(field: &Field, definition: &'a Definition) -> Option<&'a Defined> {
    let source = field.source.as_ref()?;
    let is_it = |column: &&Defined| source.id.map_or(column.name == source.name, |id| column.id == id);
    definition.columns.iter().find(is_it).filter(|column| column.type_name == source.type_name)
}

impl PostgresTarget {
    pub(super) fn definition(&mut self, layout: &Layout) -> Result<Definition> {
        let Some((origin, table)) = self.origin.as_mut().zip(layout.source_id) else {
            return Ok(Definition::default());
        };
        let mut definition = origin.read(table)?;
        for (what, statement) in &definition.needs {
            // One that this transaction has moved would keep the second connection waiting for our commit.
            let sequence =
                statement.strip_prefix("CREATE SEQUENCE ").and_then(|rest| rest.rsplit_once(" AS "));
            let is_here = |(name, _)| format!("SELECT to_json(to_regclass({}) IS NOT NULL)", literal(name));
            if !sequence.map_or(Ok(false), |sequence| self.link.one(&is_here(sequence)))? {
                definition.failures.extend(origin.make(statement)?.map(|cause| format!("{what}: {cause}")));
            }
        }
        Ok(definition)
    }

    /// The values of a column that is generated here are not written, so the source must generate it too.
    pub(super) fn require_generated_alike(&mut self, layout: &Layout, table: &Table) -> Result<()> {
        let Some((origin, id)) = self.origin.as_mut().zip(layout.source_id) else { return Ok(()) };
        for slot in table.slots.iter().filter(|slot| slot.column().is_computed) {
            let (name, is_new) = (
                &slot.field.name,
                self.generated_alike.insert((layout.name.clone(), slot.field.name.clone())),
            );
            if is_new
                && origin
                    .read(id)?
                    .columns
                    .iter()
                    .any(|column| column.name == *name && column.generation.is_none())
            {
                return Err(Error::failed(format!("its column {name:?} is generated here, and not at the source"))
                    .with_fix("make it an ordinary column with ALTER COLUMN ... DROP EXPRESSION, start the sink again, and take a snapshot"));
            }
        }
        Ok(())
    }

    /// The inner error leaves the transaction as it was.
    fn try_one(&mut self, sql: &str) -> Result<Result<(), Error>> {
        match self.link.attempt(|link| link.define(sql)) {
            Err(failure) if !failure.is_refusal() => Err(failure.into()),
            outcome => Ok(outcome.map_err(Error::from)),
        }
    }

    /// `None` if the source's type is not here.
    fn type_of(&mut self, field: &Field) -> Result<Option<String>> {
        let Some(source) = field.native(ENGINE) else { return Ok(Some(roomy_type(field.kind).into())) };
        // The name of a type that the source has dropped comes unquoted, and may be no SQL at all.
        let is_plain =
            source.type_name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _(),[]".contains(&byte));
        if !is_plain && !source.type_name.contains(['.', '"']) && !source.type_name.starts_with("numeric(") {
            return Ok(None);
        }
        let name = literal(&source.type_name);
        let query = format!(
            "SELECT to_json(EXISTS (SELECT FROM pg_type WHERE oid = to_regtype({name}) AND typtype <> 'p'))"
        );
        match self.link.attempt(|link| link.one::<bool>(&query)) {
            Err(failure) if !failure.is_refusal() => Err(failure.into()),
            found => Ok(found.is_ok_and(|is_here| is_here).then(|| source.type_name.clone())),
        }
    }

    /// A type that the source no longer has becomes the nearest of the built-in ones.
    fn type_sql(&mut self, layout: &Layout, field: &Field, definition: &Definition) -> Result<String> {
        if let Some(name) = self.type_of(field)? {
            let collation = defined(field, definition).and_then(|column| column.collation.as_ref());
            return Ok(match collation {
                Some(collation) if self.try_one(&format!("SELECT '' COLLATE {collation}"))?.is_ok() => {
                    format!("{name} COLLATE {collation}")
                }
                _ => name,
            });
        }
        let (name, nearest) = (&field.name, roomy_type(field.kind));
        let missing = field.source.as_ref().map_or("", |source| &source.type_name);
        if defined(field, definition).is_some() {
            let why = definition.failures.iter().map(|failure| format!("; cannot make {failure}"));
            return Err(Error::failed(format!(
                "the destination has no type {missing}{}",
                String::from_iter(why)
            )));
        }
        let message = format!(
            "the column {name:?} of {} is made {nearest}, as its type {missing} is no longer the source's",
            layout.name
        );
        self.warn(message, "change its type by hand if you need another");
        Ok(nearest.into())
    }

    pub(super) fn column_sql(
        &mut self,
        layout: &Layout,
        place: usize,
        definition: &Definition,
    ) -> Result<String> {
        let field = &layout.fields[place];
        check_length(&field.name)?;
        if field.kind == ColumnType::Any && !layout.name.table.starts_with(BOOKS) {
            let message = format!(
                "the column {:?} of {} has no type, and is text here: a blob, or text that reads as a number, is refused",
                field.name, layout.name
            );
            self.warn(message, "give it a type in the source, or make the table by hand");
        }
        Ok(format!("{} {}", quote_identifier(&field.name), self.type_sql(layout, field, definition)?))
    }

    /// Gives new columns the source's defaults and identities, for whoever writes to the table after us.
    pub(super) fn furnish(
        &mut self,
        layout: &Layout,
        places: &[usize],
        definition: &Definition,
    ) -> Result<()> {
        if layout.name.table.starts_with(BOOKS) {
            return Ok(());
        }
        for field in places.iter().map(|&place| &layout.fields[place]) {
            let Some(column) = defined(field, definition) else { continue };
            let (table, name) = (layout.name.quoted(), quote_identifier(&field.name));
            let change = match (&column.identity, &column.default) {
                (Some(identity), _) => format!("SET NOT NULL, ALTER {name} ADD {identity}"),
                (_, Some(default)) => format!("SET DEFAULT {default}"),
                _ => continue,
            };
            if let Err(error) = self.try_one(&format!("ALTER TABLE {table} ALTER {name} {change}"))? {
                let message = format!(
                    "the column {:?} of {} lacks its default ({})",
                    field.name, layout.name, error.cause
                );
                self.warn(message, "add it by hand if you write to this table");
            } else if let Some(sequence) = &column.owned_sequence {
                // It fails for a table in another schema, and the default works all the same.
                let _ = self.try_one(&format!("ALTER SEQUENCE {sequence} OWNED BY {table}.{name}"))?;
            }
        }
        Ok(())
    }

    /// To a new table. Events have no such columns before version 18, and from then on they are not written.
    pub(super) fn add_generated(&mut self, layout: &Layout, definition: &Definition) -> Result<()> {
        for column in &definition.columns {
            let Some(expression) = &column.generation else { continue };
            let (table, name) = (layout.name.quoted(), quote_identifier(&column.name));
            if layout.key.iter().any(|&place| layout.fields[place].name == column.name) {
                continue;
            }
            let statement = format!(
                "ALTER TABLE {table} DROP IF EXISTS {name}, ADD {name} {} GENERATED ALWAYS AS ({expression}) STORED",
                column.type_name
            );
            if let Err(error) = self.try_one(&statement)? {
                let message = format!(
                    "the column {:?} of {} is not generated ({})",
                    column.name, layout.name, error.cause
                );
                self.warn(message, "add it by hand if you need it");
            }
        }
        Ok(())
    }

    pub(super) fn alter_table(&mut self, layout: &Layout, alteration: &Alteration) -> Outcome {
        let table = layout.name.quoted();
        for name in &alteration.dropped {
            self.change(&format!("ALTER TABLE {table} DROP {}", quote_identifier(name)))?;
        }
        for (from, to) in &alteration.renamed {
            check_length(to)?;
            self.change(&format!(
                "ALTER TABLE {table} RENAME {} TO {}",
                quote_identifier(from),
                quote_identifier(to)
            ))?;
        }
        let needs_types = !alteration.added.is_empty() || !alteration.retyped.is_empty();
        let definition = if needs_types { self.definition(layout)? } else { Definition::default() };
        for &place in &alteration.added {
            let column = self.column_sql(layout, place, &definition)?;
            self.change(&format!("ALTER TABLE {table} ADD {column}"))?;
        }
        self.furnish(layout, &alteration.added, &definition)?;
        for (place, former) in &alteration.retyped {
            self.retype(layout, *place, former, &definition)?;
        }
        if alteration.is_rekeyed { self.rekey(layout) } else { Ok(()) }
    }

    fn change(&mut self, statement: &str) -> Outcome {
        self.link.define(statement).map_err(|failure| self.judge_change(failure))
    }

    fn judge_change(&self, failure: SqlError) -> Failure {
        if failure.is(&[NO_CAST]) { Failure::Refused(failure.error) } else { self.judge(failure) }
    }

    fn retype(&mut self, layout: &Layout, place: usize, former: &Field, definition: &Definition) -> Outcome {
        let (field, known) = (&layout.fields[place], self.describe(&layout.name, "ROW EXCLUSIVE")?);
        let Some(column) = known.relation.column(&field.name) else { return Ok(()) };
        let ours = self.type_of(former)?.unwrap_or_else(|| roomy_type(former.kind).into());
        let spelt = match ours.as_str() {
            "timestamptz" => "timestamp with time zone".into(),
            "time" | "timestamp" => format!("{ours} without time zone"),
            _ => ours,
        };
        if column.declared_type != spelt {
            return Ok(());
        }
        let (table, name, new) =
            (layout.name.quoted(), column.quoted(), self.type_sql(layout, field, definition)?);
        // With no USING, a wider type needs no rewrite.
        match self.link.attempt(|link| link.define(&format!("ALTER TABLE {table} ALTER {name} TYPE {new}"))) {
            Err(failure) if failure.is(&[NO_CAST]) => {}
            outcome => return outcome.map_err(|failure| self.judge_change(failure)),
        }
        let bare = new.split(" COLLATE ").next().unwrap_or_default();
        self.change(&format!("ALTER TABLE {table} ALTER {name} DROP DEFAULT, ALTER {name} TYPE {new} USING {name}::text::{bare}"))?;
        Ok(self.furnish(layout, &[place], definition)?)
    }

    fn rekey(&mut self, layout: &Layout) -> Outcome {
        let (table, known) = (layout.name.quoted(), self.describe(&layout.name, "ROW EXCLUSIVE")?);
        let wanted = Vec::from_iter(
            layout.key.iter().filter_map(|&place| known.relation.column(&layout.fields[place].name)),
        );
        let present = known.relation.primary_key().unwrap_or_default();
        if present.len() == wanted.len()
            && present.iter().all(|part| wanted.iter().any(|own| own.number == part.number))
        {
            return Ok(());
        }
        let query = format!(
            "SELECT to_json(conname) FROM pg_constraint WHERE conrelid = {} AND contype = 'p'",
            known.relation.oid
        );
        for name in self.link.all::<String>(&query).map_err(Error::from)? {
            self.change(&format!("ALTER TABLE {table} DROP CONSTRAINT {}", quote_identifier(&name)))?;
        }
        // The source may let the old key's columns be NULL from now on.
        for column in present.iter().filter(|column| column.sequence.is_none()) {
            self.change(&format!("ALTER TABLE {table} ALTER {} DROP NOT NULL", column.quoted()))?;
        }
        if wanted.is_empty() {
            return Ok(());
        }
        self.change(&format!(
            "ALTER TABLE {table} ADD PRIMARY KEY ({})",
            list(wanted.iter().map(|column| column.quoted()))
        ))
    }
}
