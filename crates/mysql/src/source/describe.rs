//! A table as the server has it now.

use rowcast_model::{Error, TableName};

use super::ddl::{self, Created, Statement, Storage, Tokens, classify};
use super::schema::{DataType, Definition};
use super::server::{Server, quoted};
use crate::wire::error::{DATABASE_DENIED, TABLE_DENIED, UNKNOWN_DATABASE, UNKNOWN_TABLE};
use crate::wire::{SqlError, quote_name};

const COLUMN_DENIED: u16 = 1143;
pub const DENIED: [u16; 3] = [DATABASE_DENIED, TABLE_DENIED, COLUMN_DENIED];
pub const MISSING: [u16; 2] = [UNKNOWN_TABLE, UNKNOWN_DATABASE];

fn not_understood(name: &TableName) -> SqlError {
    let cause = format!("the definition of {name} has a type or an attribute that Rowcast does not know");
    Error::failed(cause).with_fix("exclude the table, or upgrade Rowcast").into()
}

impl Server {
    /// `None` if there is no such table. `known` may spare asking for labels.
    pub fn describe(
        &mut self,
        name: &TableName,
        known: Option<&Definition>,
    ) -> Result<Option<(Definition, Storage)>, SqlError> {
        let sql = match self
            .sql
            .one(format!("SHOW CREATE TABLE {}", quoted(name)), |row| Ok((row.text(), row.text())))
        {
            Err(error) if error.is(&MISSING) => return Ok(None),
            shown => shown?.1,
        };
        let context = self.context(&self.charsets.widths);
        let tokens = Tokens::lex(&sql, context);
        let created = match classify(Tokens::new(&tokens, context)) {
            Statement::CreateTable { body, .. } => ddl::create(body, name, None),
            Statement::Object { .. } => return Ok(None),
            _ => None,
        };
        let Some(Created::Defined(mut definition, storage)) = created else {
            return Err(not_understood(name));
        };
        self.restore_labels(name, &mut definition, known)?;
        Ok(Some((definition, storage)))
    }

    /// The server shows a character past U+FFFF in a label as `?`, and MariaDB any binary byte past ASCII.
    /// Only a value has the real one.
    fn restore_labels(
        &mut self,
        name: &TableName,
        definition: &mut Definition,
        known: Option<&Definition>,
    ) -> Result<(), SqlError> {
        let as_shown = |label: &String| label.replace(|c| c > '\u{ffff}', "?");
        for column in definition.columns.iter_mut().filter(|column| column.may_have_lost_labels()) {
            let old = known.and_then(|known| known.columns[known.position(&column.name)?].data_type.labels());
            let is_set = matches!(column.data_type, DataType::Set(_));
            let (DataType::Enum(labels) | DataType::Set(labels)) = &mut column.data_type else { continue };
            if let Some(old) = old.filter(|old| old.iter().map(as_shown).eq(labels.iter().cloned())) {
                labels.clone_from(old);
                continue;
            }
            let (copy, column) =
                (quoted(&TableName::new(&name.schema, "repl$labels")), quote_name(&column.name));
            let value = |place: usize| format!("({})", if is_set { 1 << place } else { place as u64 + 1 });
            let values = Vec::from_iter((0..labels.len()).map(value)).join(",");
            let query = format!(
                "DROP TEMPORARY TABLE IF EXISTS {copy};
                 CREATE TEMPORARY TABLE {copy} ENGINE = MEMORY SELECT {column} AS label FROM {} LIMIT 0;
                 INSERT INTO {copy} VALUES {values}; SELECT label FROM {copy} ORDER BY label + 0",
                quoted(name)
            );
            *labels = self.sql.all(query, |row| Ok(row.text())).map_err(|error| match error.is(&DENIED) {
                true => Error::failed(format!(
                    "a label of the column {column} of {name} shows a question mark, which may stand for another \
                     character; only a temporary table can tell"
                ))
                .with_fix(format!("GRANT CREATE TEMPORARY TABLES ON {}.* TO {};", quote_name(&name.schema), self.user))
                .into(),
                false => error,
            })?;
            if labels.iter().any(|label| label.contains(char::REPLACEMENT_CHARACTER)) {
                return Err(not_understood(name));
            }
        }
        Ok(())
    }

    pub fn unreadable(&self, name: &TableName) -> Error {
        Error::failed(format!("the account {} may not read {name}", self.user)).with_fix(format!(
            "GRANT SELECT ON {} TO {}; or exclude the table",
            quoted(name),
            self.user
        ))
    }

    /// Why a snapshot of the table would fail.
    pub fn why_unreadable(&mut self, name: &TableName) -> Result<Option<Error>, Error> {
        match self.sql.execute(format!("SELECT * FROM {} LIMIT 0", quoted(name))) {
            Err(error) if error.is(&DENIED) => Ok(Some(self.unreadable(name))),
            Err(error) if error.code == 0 => Err(error.error),
            _ => Ok(None),
        }
    }

    pub fn explain(&self, name: &TableName, error: SqlError) -> Error {
        if error.is(&DENIED) { self.unreadable(name) } else { error.error }
    }
}
