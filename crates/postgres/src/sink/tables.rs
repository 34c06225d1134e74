//! Finds, makes, renames and empties tables.

use rowcast_apply::Layout;
use rowcast_model::{ErrorKind, Result, TableName, quote_identifier};

use super::PostgresTarget;
use super::columns::{check_length, key_list};
use super::rows::list;
use crate::wire::literal;

impl PostgresTarget {
    pub(super) fn place_table(&mut self, name: &TableName) -> Result<TableName> {
        [&name.schema, &name.table].into_iter().try_for_each(|part| check_length(part))?;
        if self.origin.is_some() {
            return Ok(name.clone());
        }
        let is_default = self.context.origin.is_database(&name.schema);
        let schema = if is_default { &self.link.facts.schema } else { &name.schema };
        // Other engines may ignore letter case.
        let (exact, folded) =
            (TableName::new(schema, &name.table), TableName::new(schema, name.table.to_ascii_lowercase()));
        let is_folded = exact != folded
            && self.names_of_columns(&exact)?.is_none()
            && self.names_of_columns(&folded)?.is_some();
        Ok(if is_folded { folded } else { exact })
    }

    pub(super) fn names_of_columns(&mut self, name: &TableName) -> Result<Option<Vec<String>>> {
        let query = format!(
            "SELECT to_json(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped))
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = {} AND relname = {} AND relkind IN ('r', 'p')",
            literal(&name.schema),
            literal(&name.table)
        );
        Ok(self.link.all(&query)?.pop())
    }

    fn make_schema(&mut self, schema: &str) -> Result<()> {
        // A role that may not create schemas is refused even one that exists.
        if self.link.one(&format!(
            "SELECT to_json(EXISTS (SELECT FROM pg_namespace WHERE nspname = {}))",
            literal(schema)
        ))? {
            return Ok(());
        }
        let statement = format!("CREATE SCHEMA IF NOT EXISTS {}", quote_identifier(schema));
        // The second connection may need the schema for a type, and must not wait for our commit.
        if let Some(origin) = &mut self.origin
            && origin.make(&statement)?.is_none()
        {
            return Ok(());
        }
        Ok(self.link.define(&statement)?)
    }

    pub(super) fn create_table(&mut self, layout: &Layout) -> Result<()> {
        self.make_schema(&layout.name.schema)?;
        let definition = self.definition(layout)?;
        let places = Vec::from_iter(0..layout.fields.len());
        let columns = places.iter().map(|&place| self.column_sql(layout, place, &definition));
        let mut parts = columns.collect::<Result<Vec<_>>>()?;
        parts.extend((!layout.key.is_empty()).then(|| format!("PRIMARY KEY ({})", key_list(layout))));
        self.link.define(&format!("CREATE TABLE {} ({})", layout.name.quoted(), list(parts.into_iter())))?;
        self.furnish(layout, &places, &definition)?;
        self.add_generated(layout, &definition)
    }

    pub(super) fn rename_table(&mut self, from: &TableName, to: &TableName) -> Result<()> {
        let mut now = from.clone();
        if from.schema != to.schema {
            self.make_schema(&to.schema)?;
            self.link.define(&format!(
                "ALTER TABLE {} SET SCHEMA {}",
                now.quoted(),
                quote_identifier(&to.schema)
            ))?;
            now.schema.clone_from(&to.schema);
        }
        if from.table != to.table {
            self.link.define(&format!(
                "ALTER TABLE {} RENAME TO {}",
                now.quoted(),
                quote_identifier(&to.table)
            ))?;
        }
        self.known.remove(from);
        Ok(())
    }

    pub(super) fn empty_table(&mut self, name: &TableName, may_block: bool) -> Result<()> {
        let rows = self.lock(name)?.relation.own_rows();
        if may_block {
            match self.link.attempt(|link| link.execute(&format!("TRUNCATE {rows}"))) {
                // A foreign key refers to it, or the role may only delete.
                Err(failure) if failure.error.kind == ErrorKind::Failed => {}
                outcome => return outcome.map_err(|failure| self.judge(failure).into()),
            }
        }
        self.run_whole(&format!("DELETE FROM {rows}"))
    }
}
