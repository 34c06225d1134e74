//! MySQL and MariaDB as a sink. This file holds the connection, and hands each call to the file that does it.

mod books;
mod merge;
mod rows;
mod tables;

use std::collections::HashMap;
use std::sync::Arc;

use rowcast_apply::{Alteration, DatabaseSink, Failure, Layout, Missing, Outcome, Settings, Target, Updates};
use rowcast_model::{Error, ErrorKind, Result, Row, TableName};
use rowcast_sinks::{Context, Destination, Sink};

pub use self::books::uninstall;
use self::rows::Table;
use crate::config::Config;
use crate::store::catalog::{Relation, Relations};
use crate::store::types::check_name;
use crate::store::undo::Step;
use crate::store::{APPLYING, Link, is_about_the_data};
use crate::wire::error::DUPLICATE_KEY;
use crate::wire::{Connection, SqlError, quote_name};

/// `source_url` is the source's, if that is MySQL or MariaDB too.
pub fn destination(url: &str, source_url: Option<&str>, settings: Settings) -> Result<Box<dyn Destination>> {
    let config = Config::from_url(url)?;
    config.named_database()?;
    Ok(Box::new(MysqlDestination { config, source: source_url.map(Config::from_url).transpose()?, settings }))
}

struct MysqlDestination {
    config: Config,
    source: Option<Config>,
    settings: Settings,
}

impl Destination for MysqlDestination {
    fn name(&self) -> String {
        Link::name(&self.config)
    }

    fn connect(&self, context: &Context) -> Result<Box<dyn Sink>> {
        let mut link = Link::open(&self.config, &context.stop)?;
        link.run(&format!("SET {APPLYING} = 1, foreign_key_checks = 0"))?;
        if context.lease.is_some() {
            link.end_holder(&books::lock_of(&context.id))?;
        }
        books::make(&mut link)?;
        let target = MysqlTarget {
            grants: link.sql.all("SHOW GRANTS", |row| Ok(row.text()))?,
            link,
            unchecked_source: self.source.clone(),
            context: context.clone(),
            relations: Relations::default(),
            opened: HashMap::new(),
            steps: Vec::new(),
            discarded: Vec::new(),
            has_written: false,
            has_savepoint: false,
        };
        Ok(Box::new(DatabaseSink::new(target, &self.settings, context)?))
    }
}

struct MysqlTarget {
    link: Link,
    /// Until it is known to be another server.
    unchecked_source: Option<Config>,
    context: Context,
    grants: Vec<String>,
    relations: Relations,
    /// Those that this transaction has found fit to write to.
    opened: HashMap<String, Arc<Relation>>,
    /// The DDL since the last position.
    steps: Vec<Step>,
    /// Tables that go after the commit.
    discarded: Vec<Step>,
    /// The open transaction holds something that must not commit without a position.
    has_written: bool,
    has_savepoint: bool,
}

fn judge(failure: SqlError) -> Failure {
    match () {
        () if failure.is(&[DUPLICATE_KEY]) => Failure::Duplicate(failure.error),
        () if is_about_the_data(&failure) => Failure::Refused(failure.error),
        () => Failure::Other(failure.error),
    }
}

impl MysqlTarget {
    fn relation(&mut self, name: &TableName) -> Result<Arc<Relation>> {
        let gone = || Error::new(ErrorKind::Busy, format!("{name} is gone from the destination"));
        self.relations.pin(&mut self.link, &name.table)?.ok_or_else(gone)
    }

    fn writable(&mut self, name: &TableName) -> Result<Arc<Relation>> {
        self.has_written = true;
        if let Some(known) = self.opened.get(&name.table) {
            return Ok(known.clone());
        }
        let relation = self.relation(name)?;
        relation.require_transactions()?;
        self.link.require_sight_of_triggers(&self.grants, &name.table)?;
        self.link.triggers(Some(&name.table))?.iter().try_for_each(|trigger| trigger.require_guard())?;
        self.opened.insert(name.table.clone(), relation.clone());
        Ok(relation)
    }

    /// Ids do not tell, as MariaDB servers that do not replicate all have the same. But only the very server sees
    /// a lock that is taken on it. A source that does not answer is not the one that does.
    fn is_on_server_of(&mut self, source: &Config) -> Result<bool> {
        let Ok(mut source) = Connection::open(source, &self.link.stop) else { return Ok(false) };
        let lock = format!("'rowcast probe {}'", fastrand::u64(..));
        source.execute(format!("DO GET_LOCK({lock}, 0)"))?;
        Ok(self.link.number(&format!("SELECT IS_USED_LOCK({lock}) IS NOT NULL"))? == 1)
    }

    /// Runs DDL, which commits. Only a note of `step` is open by then.
    fn define(&mut self, step: Step, statement: &str) -> Result<(), SqlError> {
        self.opened.clear();
        self.has_savepoint = false;
        self.steps.push(step);
        self.save_steps()?;
        let outcome =
            self.link.run("COMMIT").map_err(SqlError::from).and_then(|()| self.link.define(statement));
        if outcome
            .as_ref()
            .is_err_and(|failure| failure.code != 0 && failure.error.kind != ErrorKind::Unreachable)
        {
            self.steps.pop();
            self.save_steps()?;
            self.link.run("COMMIT")?;
        }
        outcome
    }
}

impl Target for MysqlTarget {
    type Table = Table;
    const DDL_COMMITS: bool = true;

    fn begin(&mut self) -> Result<Option<String>> {
        self.open_books()
    }

    fn commit(&mut self, position: Option<&str>) -> Result<()> {
        self.close_books(position)?;
        self.opened.clear();
        self.has_written = false;
        Ok(())
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        self.read_notes()
    }

    fn set_note(&mut self, number: usize, note: &str) -> Result<()> {
        self.write_note(number as i64, Some(note))
    }

    fn forget(&mut self) -> Result<()> {
        self.steps.clear();
        self.delete_notes()
    }

    fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.link.run("SAVEPOINT run")?;
        self.has_savepoint = true;
        let outcome = work(self);
        if self.has_savepoint && matches!(outcome, Err(Failure::Duplicate(_) | Failure::Refused(_))) {
            self.link.run("ROLLBACK TO run")?;
        }
        outcome
    }

    /// All go to the URL's database.
    fn place(&mut self, name: &TableName) -> Result<TableName> {
        let origin = &self.context.origin;
        let is_ours = origin.engine == "mysql" && name.schema == self.link.database;
        let wanted = if is_ours { name.table.clone() } else { origin.flat_name(name) };
        check_name(&wanted)?;
        // Those engines ignore letter case, or fold it their own way.
        let (folded, is_loose) = (wanted.to_lowercase(), ["sqlite", "firebird"].contains(&origin.engine));
        if let Some(source) = self.unchecked_source.take_if(|_| is_ours)
            && self.is_on_server_of(&source)?
        {
            return Err(rowcast_apply::loops());
        }
        let is_folded = is_loose
            && folded != wanted
            && self.link.probe(&wanted)?.is_none()
            && self.link.probe(&folded)?.is_some();
        Ok(self.own_place(if is_folded { &folded } else { &wanted }))
    }

    fn own_place(&self, table: &str) -> TableName {
        TableName::new(&self.link.database, table)
    }

    fn column_names(&mut self, name: &TableName) -> Result<Option<Vec<String>>> {
        let relation = self.relations.pin(&mut self.link, &name.table)?;
        Ok(relation.map(|relation| relation.columns.iter().map(|column| column.name.clone()).collect()))
    }

    fn create(&mut self, layout: &Layout) -> Result<()> {
        let statement = tables::creation(&self.link, layout)?;
        if self.has_written {
            // The rows of the open transaction must not commit yet.
            let mut aside = Link::open(&self.link.config, &self.link.stop)?;
            return Ok(aside.define(&statement)?);
        }
        match self.steps.is_empty() {
            true => Ok(self.link.define(&statement)?),
            // It may stand in the way of a rename that is to be undone.
            false => Ok(self.define(Step::Created(layout.name.table.clone()), &statement)?),
        }
    }

    fn create_like(&mut self, name: &TableName, model: &TableName) -> Result<()> {
        let statement = format!("CREATE TABLE {} LIKE {}", quote_name(&name.table), quote_name(&model.table));
        Ok(self.define(Step::Created(name.table.clone()), &statement)?)
    }

    fn alter(&mut self, layout: &Layout, alteration: &Alteration) -> Outcome {
        self.alter_table(layout, alteration)
    }

    fn rename(&mut self, from: &TableName, to: &TableName) -> Result<()> {
        let statement = format!("RENAME TABLE {} TO {}", quote_name(&from.table), quote_name(&to.table));
        Ok(self.define(Step::Renamed { from: from.table.clone(), to: to.table.clone() }, &statement)?)
    }

    fn drop_own(&mut self, name: &TableName) -> Result<()> {
        self.discarded.push(Step::Discarded(name.table.clone()));
        Ok(())
    }

    fn is_empty(&mut self, name: &TableName) -> Result<bool> {
        Ok(self.link.probe(&name.table)? != Some(true))
    }

    /// `TRUNCATE` would commit.
    fn empty(&mut self, name: &TableName, _may_block: bool) -> Result<()> {
        let statement = format!("DELETE FROM {}", self.writable(name)?.quoted);
        self.link.patiently(|link| link.run(&statement))
    }

    fn open(&mut self, layout: &Layout) -> Result<Table> {
        Table::new(&self.writable(&layout.name)?, layout)
    }

    fn refuses_duplicates(table: &Table) -> bool {
        table.view.key_index().is_some()
    }

    fn insert(&mut self, table: &Table, rows: &[Row<'_>]) -> Outcome {
        table.insert(&mut self.link, rows).map_err(judge)
    }

    fn update(&mut self, table: &Table, updates: &Updates<'_>) -> Outcome<Vec<usize>> {
        table.with_patience(&mut self.link, |link| table.update(link, updates)).map_err(judge)
    }

    fn delete(&mut self, table: &Table, rows: &[Row<'_>]) -> Outcome {
        table.with_patience(&mut self.link, |link| table.delete(link, rows)).map_err(judge)
    }

    fn mark_all(&mut self, table: &Table, time: &str) -> Result<()> {
        self.link.patiently(|link| link.run(&merge::marking(&table.view, time, "TRUE")))
    }

    fn merge(&mut self, table: &Table, snapshot: &TableName, missing: Missing<'_>) -> Result<()> {
        Ok(self
            .link
            .patiently(|link| merge::merge(link, &table.view, &quote_name(&snapshot.table), missing))?)
    }
}
