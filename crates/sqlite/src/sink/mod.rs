//! SQLite as a sink. The write lock keeps out every other process, so nothing changes under a transaction.

mod dialect;
mod merge;
mod rows;
mod tables;

use std::path::PathBuf;

use rowcast_apply::{
    Alteration, BOOKS, DatabaseSink, Failure as Refusal, Layout, Missing, Settings, Target, Updates,
    check_format,
};
use rowcast_capture::StopFlag;
use rowcast_format::Origin;
use rowcast_model::{Error, ErrorKind, Result, Row, TableName, quote_identifier};
use rowcast_sinks::{Context, Destination, Sink};
use rusqlite::ErrorCode;

pub use self::dialect::DIALECT;
use self::rows::Table;
use crate::database::Database;
use crate::failure::{Failure, Outcome, is_duplicate, message_of};
use crate::schema::{declared_columns, table_name};
use crate::writing::mirror::Mirrors;
use crate::writing::{connect, fire_triggers, patience};

/// The entry that holds the position. Notes count from 0.
const POSITION: i64 = -1;

pub struct SqliteDestination {
    path: PathBuf,
    settings: Settings,
}

impl SqliteDestination {
    /// A file that is missing is made on connecting, in WAL mode.
    pub fn new(path: PathBuf, settings: Settings) -> Self {
        Self { path, settings }
    }
}

impl Destination for SqliteDestination {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn connect(&self, context: &Context) -> Result<Box<dyn Sink>> {
        let database = connect(&self.path, true, &context.stop)
            .and_then(|database| fire_triggers(&database, false).map(|_| database))
            .map_err(|failure| failure.explain(&self.path))?;
        let (id, stop) = (context.id.clone(), context.stop.clone());
        let target =
            SqliteTarget { database, id, stop, origin: context.origin.clone(), mirrors: Mirrors::default() };
        Ok(Box::new(DatabaseSink::new(target, &self.settings, context)?))
    }
}

/// Drops the tables of all sinks, and says what they were.
pub fn uninstall(database: &Database) -> Outcome<Vec<String>> {
    let sql =
        "SELECT name FROM main.sqlite_master WHERE type = 'table' AND name GLOB ?1 || '*' ORDER BY name";
    let tables: Vec<String> = database.list(sql, [BOOKS], |row| row.get(0))?;
    tables.iter().try_for_each(|name| {
        database.execute_batch(&format!("DROP TABLE main.{}", quote_identifier(name)))
    })?;
    Ok(tables.iter().map(|name| format!("the table {name}")).collect())
}

/// What a write may come to.
enum Trouble {
    Unfit(Error),
    Failed(Failure),
}

impl<T: Into<Failure>> From<T> for Trouble {
    fn from(failure: T) -> Self {
        Self::Failed(failure.into())
    }
}

struct SqliteTarget {
    database: Database,
    id: String,
    stop: StopFlag,
    origin: Origin,
    mirrors: Mirrors,
}

impl SqliteTarget {
    fn with<T>(&self, work: impl FnOnce(&Database) -> Outcome<T>) -> Result<T> {
        self.stop.check()?;
        work(&self.database).map_err(|failure| failure.explain(&self.database.path))
    }

    fn judged<T>(&self, work: impl FnOnce(&Database) -> Result<T, Trouble>) -> Result<T, Refusal> {
        self.stop.check()?;
        work(&self.database).map_err(|trouble| match trouble {
            Trouble::Unfit(error) => Refusal::Refused(error),
            Trouble::Failed(Failure::Sqlite(error)) if is_about_the_data(&error) => {
                let reason = Error::failed(format!("SQLite says: {}", message_of(&error)));
                if is_duplicate(&error) { Refusal::Duplicate(reason) } else { Refusal::Refused(reason) }
            }
            Trouble::Failed(failure) => failure.explain(&self.database.path).into(),
        })
    }

    /// The copies of triggers would stand in the way of a change of the schema.
    fn remove_mirrors(&mut self) -> Result<()> {
        self.mirrors.remove(&self.database).map_err(|failure| failure.explain(&self.database.path))
    }

    fn mirror(&mut self, name: &TableName) -> Result<()> {
        self.mirrors
            .prepare(&self.database, &name.table)
            .map_err(|failure| failure.explain(&self.database.path))
    }

    fn set_entry(&self, entry: i64, value: &str) -> Result<()> {
        let (sql, format) =
            (format!("REPLACE INTO main.\"{BOOKS}\" VALUES (?1, ?2, ?3, ?4)"), check_format(None)?);
        self.with(|database| database.run(&sql, (&self.id, entry, format, value)).map(drop))
    }
}

fn is_about_the_data(error: &rusqlite::Error) -> bool {
    use ErrorCode::{ConstraintViolation, TooBig, TypeMismatch};
    matches!(error.sqlite_error_code(), Some(ConstraintViolation | TypeMismatch | TooBig))
}

impl Target for SqliteTarget {
    type Table = Table;

    fn begin(&mut self) -> Result<Option<String>> {
        self.with(|database| {
            // The next connection finds out what the file at that path lacks.
            let replaced = || format!("{} was removed or replaced", database.path.display());
            database.metadata().map_err(|_| Error::new(ErrorKind::Busy, replaced()))?;
            database.retry(patience(&self.stop), || database.run("BEGIN EXCLUSIVE", []))?;
            let columns =
                "sink TEXT, entry INTEGER, format INTEGER NOT NULL, value TEXT, PRIMARY KEY (sink, entry)";
            database
                .run(&format!("CREATE TABLE IF NOT EXISTS main.\"{BOOKS}\" ({columns}) WITHOUT ROWID"), [])?;
            let sql =
                format!("SELECT format, value FROM main.\"{BOOKS}\" WHERE sink = ?1 AND entry = {POSITION}");
            let (format, position) =
                database.list::<(i64, String)>(&sql, [&self.id], |row| row.try_into())?.pop().unzip();
            check_format(format)?;
            Ok(position)
        })
    }

    fn commit(&mut self, position: Option<&str>) -> Result<()> {
        position.map_or(Ok(()), |position| self.set_entry(POSITION, position))?;
        self.remove_mirrors()?;
        self.with(Database::end)
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        let sql = format!("SELECT value FROM main.\"{BOOKS}\" WHERE sink = ?1 AND entry >= 0 ORDER BY entry");
        self.with(|database| database.list(&sql, [&self.id], |row| row.get(0)))
    }

    fn set_note(&mut self, number: usize, note: &str) -> Result<()> {
        self.set_entry(number as i64, note)
    }

    fn forget(&mut self) -> Result<()> {
        self.with(|database| {
            database.run(&format!("DELETE FROM main.\"{BOOKS}\" WHERE sink = ?1"), [&self.id]).map(drop)
        })
    }

    fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Refusal>) -> Result<T, Refusal> {
        self.with(|database| database.run("SAVEPOINT run", []))?;
        let (mirrors, outcome) = (self.mirrors.clone(), work(self));
        match &outcome {
            Err(Refusal::Other(_)) => {}
            Err(_) => {
                self.with(|database| Ok(database.execute_batch("ROLLBACK TO run; RELEASE run")?))?;
                // That has brought back the copies which a change of the schema took away.
                self.mirrors = mirrors;
            }
            Ok(_) => self.with(|database| database.run("RELEASE run", []).map(drop))?,
        }
        outcome
    }

    fn place(&mut self, name: &TableName) -> Result<TableName> {
        let wanted = self.origin.flat_name(name);
        let sql = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND name = ?1 COLLATE NOCASE";
        let present: Option<String> = self.with(|database| database.find(sql, [&wanted]))?;
        Ok(table_name(&present.unwrap_or(wanted)))
    }

    fn own_place(&self, table: &str) -> TableName {
        table_name(table)
    }

    fn column_names(&mut self, name: &TableName) -> Result<Option<Vec<String>>> {
        let columns = self.with(|database| declared_columns(database, &name.table, true))?;
        Ok((!columns.is_empty()).then(|| columns.into_iter().map(|column| column.name).collect()))
    }

    fn create(&mut self, layout: &Layout) -> Result<()> {
        self.with(|database| tables::create(database, layout))
    }

    fn create_like(&mut self, name: &TableName, model: &TableName) -> Result<()> {
        self.with(|database| tables::create_like(database, name, model))
    }

    fn alter(&mut self, layout: &Layout, alteration: &Alteration) -> Result<(), Refusal> {
        self.remove_mirrors()?;
        self.judged(|database| tables::alter(database, layout, alteration))
    }

    fn rename(&mut self, from: &TableName, to: &TableName) -> Result<()> {
        self.remove_mirrors()?;
        let sql = format!("ALTER TABLE {} RENAME TO {}", from.quoted(), quote_identifier(&to.table));
        self.with(|database| Ok(database.execute_batch(&sql)?))
    }

    fn drop_own(&mut self, name: &TableName) -> Result<()> {
        self.with(|database| Ok(database.execute_batch(&format!("DROP TABLE IF EXISTS {}", name.quoted()))?))
    }

    fn is_empty(&mut self, name: &TableName) -> Result<bool> {
        self.with(|database| {
            database.value(&format!("SELECT NOT EXISTS (SELECT 1 FROM {})", name.quoted()), [])
        })
    }

    fn empty(&mut self, name: &TableName, _may_block: bool) -> Result<()> {
        self.mirror(name)?;
        self.with(|database| database.run(&format!("DELETE FROM {} WHERE true", name.quoted()), []).map(drop))
    }

    fn open(&mut self, layout: &Layout) -> Result<Table> {
        self.mirror(&layout.name)?;
        self.with(|database| Table::new(database, layout, &self.mirrors))
    }

    fn refuses_duplicates(table: &Table) -> bool {
        table.refuses_duplicates
    }

    fn insert(&mut self, table: &Table, rows: &[Row<'_>]) -> Result<(), Refusal> {
        self.judged(|database| table.insert(database, rows))
    }

    fn update(&mut self, table: &Table, updates: &Updates<'_>) -> Result<Vec<usize>, Refusal> {
        self.judged(|database| table.update(database, updates))
    }

    fn delete(&mut self, table: &Table, rows: &[Row<'_>]) -> Result<(), Refusal> {
        self.judged(|database| table.delete(database, rows))
    }

    fn mark_all(&mut self, table: &Table, time: &str) -> Result<()> {
        self.with(|database| table.mark(database, time, "true"))
    }

    fn merge(&mut self, table: &Table, snapshot: &TableName, missing: Missing<'_>) -> Result<()> {
        self.with(|database| table.merge(database, &snapshot.quoted(), missing))
    }
}
