//! Applies DDL to the history, and logs its events.

use rowcast_capture::{Capture, Level};
use rowcast_model::{Ddl, Result, TableName};

use super::Decoder;
use crate::source::ddl::{self, Altered, Created, Statement, Tokens};
use crate::source::schema::{Definition, Entry, Oddity};
use crate::source::{check, lost_reasons};

/// One statement.
pub struct Applying<'a> {
    pub decoder: &'a mut Decoder,
    pub capture: &'a mut Capture,
    /// `None` if it may hold a password.
    pub sql: Option<&'a str>,
    pub database: &'a str,
    pub server_charset: Option<String>,
    /// It is the `CREATE TABLE` that the server writes before the rows of a query.
    pub is_in_transaction: bool,
}

impl Applying<'_> {
    pub fn apply(&mut self, statement: Statement<'_>) -> Result<()> {
        match statement {
            Statement::CreateTable { name, may_exist, body } => self.create(&name, may_exist, body),
            Statement::AlterTable { name, body, new_name, partner, drops_rows } => {
                self.alter(&name, body, drops_rows)?;
                partner
                    .iter()
                    .for_each(|partner| self.lose(partner, "it gave or took the rows of a partition"));
                match new_name.filter(|new_name| *new_name != name) {
                    Some(new_name) => self.rename("ALTER TABLE", &[(name, new_name)]),
                    None => self.log_table("ALTER TABLE", &name, None),
                }
            }
            Statement::Index { command, table, drops_key } => {
                if drops_key {
                    self.lose(&table, "its key changed");
                }
                self.log_table(command, &table, None)
            }
            Statement::DropTables(names) => names.iter().try_for_each(|name| self.drop(name, "DROP TABLE")),
            Statement::RenameTables(pairs) => self.rename("RENAME TABLE", &pairs),
            Statement::Truncate(name) => self.truncate(&name),
            Statement::Database { verb, name, may_exist, replaces, options } => {
                if verb == "DROP" || replaces {
                    self.tables_in(&name).iter().try_for_each(|table| self.drop(table, "DROP TABLE"))?;
                    self.decoder.history.set_charset(&name, None);
                }
                if verb != "DROP" && !(may_exist && self.decoder.history.charset(&name).is_some()) {
                    self.set_database_charset(&name, options, verb == "CREATE");
                }
                self.log_object(&format!("{verb} DATABASE"), &name)
            }
            Statement::Object { command, name } if self.decoder.scope.covers(&name) => {
                if command == "CREATE SEQUENCE" {
                    let sequence = Definition { oddity: Some(Oddity::Sequence), ..Definition::default() };
                    self.decoder.history.insert(Entry::new(name.clone(), sequence));
                } else if command == "DROP SEQUENCE" {
                    self.decoder.history.remove(&name);
                }
                self.log_object(&command, &name.schema)
            }
            _ => Ok(()),
        }
    }

    /// For a statement whose effect is in doubt: the tables that it names are described again.
    pub fn distrust(&mut self, statement: Statement<'_>) -> Result<()> {
        let names = match statement {
            Statement::CreateTable { name, .. }
            | Statement::Truncate(name)
            | Statement::Index { table: name, .. } => {
                vec![name]
            }
            Statement::AlterTable { name, new_name, partner, .. } => {
                [name].into_iter().chain(new_name).chain(partner).collect()
            }
            Statement::DropTables(names) => names,
            Statement::RenameTables(pairs) => pairs.into_iter().flat_map(<[_; 2]>::from).collect(),
            Statement::Database { name, .. } => {
                self.decoder.history.set_charset(&name, None);
                self.tables_in(&name)
            }
            _ => Vec::new(),
        };
        names.iter().for_each(|name| self.lose(name, lost_reasons::DOUBTFUL));
        Ok(())
    }

    pub(super) fn lose(&mut self, name: &TableName, reason: &str) {
        if self.decoder.scope.covers(name) {
            self.decoder.history.lose(name, reason);
        }
    }

    fn tables_in(&self, database: &str) -> Vec<TableName> {
        self.decoder
            .history
            .all()
            .map(|entry| &entry.name)
            .filter(|name| name.schema == database)
            .cloned()
            .collect()
    }

    fn set_database_charset(&mut self, name: &str, options: Tokens<'_>, is_new: bool) {
        let charset = match ddl::database_charset(options) {
            Some(charset) if charset != "default" => Some(charset),
            None if !is_new => return,
            _ => self.server_charset.clone(),
        };
        if self.decoder.scope.touches(name) {
            self.decoder.history.set_charset(name, charset);
        }
    }

    fn create(&mut self, name: &TableName, may_exist: bool, body: Tokens<'_>) -> Result<()> {
        if !self.decoder.scope.covers(name) || (may_exist && self.decoder.history.get(name).is_some()) {
            return Ok(());
        }
        let history = &self.decoder.history;
        let definition = match ddl::create(body, name, history.charset(&name.schema)) {
            Some(Created::Defined(definition, _))
                if self.is_in_transaction && definition.may_have_lost_labels() =>
            {
                None
            }
            Some(Created::Defined(definition, _)) => Some(definition),
            Some(Created::Like(model)) => history.get(&model).filter(|model| !model.is_lost).map(|model| {
                let mut definition = Definition { cascades: Vec::new(), ..model.definition.clone() };
                definition.columns.iter_mut().for_each(|column| column.id = None);
                definition
            }),
            None => None,
        };
        // `OR REPLACE` drops the old one.
        self.truncate(name)?;
        self.decoder.history.remove(name);
        match definition {
            Some(definition) => self.decoder.history.insert(Entry::new(name.clone(), definition)),
            None => self.lose(name, lost_reasons::NOT_UNDERSTOOD),
        }
        self.log_table("CREATE TABLE", name, None)
    }

    fn alter(&mut self, name: &TableName, body: Tokens<'_>, drops_rows: bool) -> Result<()> {
        let history = &mut self.decoder.history;
        let Some(entry) = history.get(name) else { return Ok(()) };
        // The order of its keys may have changed.
        self.capture.restart_snapshots_of(&entry.job_name())?;
        let old = entry.definition.clone();
        let altered = if entry.is_lost { None } else { ddl::alter(body, name, &old) };
        let Some(Altered { definition, rewrite }) = altered else {
            history.lose(name, lost_reasons::NOT_UNDERSTOOD);
            return Ok(());
        };
        let renamed = |column: &mut String| {
            let id = old.position(column).and_then(|place| old.columns[place].id);
            definition
                .columns
                .iter()
                .filter(|now| id.is_some() && now.id == id)
                .for_each(|now| column.clone_from(&now.name));
        };
        history.edit(name, |entry| entry.define(definition.clone()));
        for child in history.children_of(name) {
            history.edit(&child, |child| {
                let keys = child.definition.cascades.iter_mut().filter(|key| key.parent == *name);
                keys.flat_map(|key| &mut key.parent_columns).for_each(renamed);
            });
        }
        if let Some(reason) =
            rewrite.as_deref().or(drops_rows.then_some("ALTER IGNORE may have deleted rows"))
        {
            history.want_snapshot(name, reason);
        }
        Ok(())
    }

    fn drop(&mut self, name: &TableName, command: &str) -> Result<()> {
        match self.decoder.history.remove(name) {
            Some(entry) if entry.is_captured() => self.log(command, &name.schema, Some(name), None),
            _ => Ok(()),
        }
    }

    fn truncate(&mut self, name: &TableName) -> Result<()> {
        match self.decoder.history.shape(name, &mut self.capture.writer)? {
            Some(shape) => self.decoder.open_group()?.events.truncate(&shape),
            None => Ok(()),
        }
    }

    /// Logs the statement, and the shape that it has left the table with.
    pub(super) fn log_table(
        &mut self,
        command: &str,
        name: &TableName,
        former: Option<&TableName>,
    ) -> Result<()> {
        if !self.decoder.history.get(name).is_some_and(Entry::is_captured) {
            return Ok(());
        }
        let Decoder { server, scope, history, .. } = &*self.decoder;
        let findings = history.get(name).map(|entry| check::of_table(server, scope, name, &entry.definition));
        let warnings = findings.into_iter().flatten().filter(|finding| finding.level == Level::Warning);
        warnings.for_each(|warning| self.capture.warn_once(warning));
        // Making the shape tells the log which of the columns are excluded.
        let shape = self.decoder.history.shape(name, &mut self.capture.writer)?;
        self.log(command, &name.schema, Some(name), former)?;
        shape.map_or(Ok(()), |shape| self.decoder.open_group()?.events.describe(&shape))
    }

    fn log_object(&mut self, command: &str, schema: &str) -> Result<()> {
        if self.decoder.scope.covers_whole(schema) { self.log(command, schema, None, None) } else { Ok(()) }
    }

    pub(super) fn log(
        &mut self,
        command: &str,
        schema: &str,
        table: Option<&TableName>,
        former: Option<&TableName>,
    ) -> Result<()> {
        let mut ddl = Ddl {
            command: command.into(),
            schema: Some(schema.into()),
            table: table.map(|name| name.table.clone()),
            sql: self.sql.map(String::from),
            search_path: (!self.database.is_empty()).then(|| self.database.into()),
            former: former.cloned(),
        };
        if self.capture.writer.may_reveal_excluded(&ddl) {
            ddl.sql = None;
        }
        self.decoder.open_group()?.events.ddl(&ddl)
    }
}
