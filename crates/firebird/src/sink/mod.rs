//! Firebird as a sink. `docs/firebird-targets.md` is the manual.

mod alter;
mod books;
mod merge;
mod rows;
mod tables;

use rowcast_apply::{Alteration, DatabaseSink, Failure, Layout, Missing, Outcome, Settings, Target, Updates};
use rowcast_capture::StopFlag;
use rowcast_format::Origin;
use rowcast_model::{Result, Row, TableName};
use rowcast_sinks::{Context, Destination, Sink};

pub use self::books::uninstall;
use self::books::{POSITION, Step};
use self::rows::Table;
use crate::config::Config;
use crate::names::{SCHEMA, outward, usable};
use crate::wire::{Connection, Options, SetAside, SqlError};

/// Takes `firebird://` URLs. `source_url` is the source's, if that is Firebird too.
pub fn destination(url: &str, source_url: Option<&str>, settings: Settings) -> Result<Box<dyn Destination>> {
    let (config, source) = (Config::from_url(url)?, source_url.map(Config::from_url).transpose()?);
    Ok(Box::new(FirebirdDestination { config, source, settings }))
}

struct FirebirdDestination {
    config: Config,
    source: Option<Config>,
    settings: Settings,
}

impl Destination for FirebirdDestination {
    fn name(&self) -> String {
        self.config.location()
    }

    fn connect(&self, context: &Context) -> Result<Box<dyn Sink>> {
        let mut connection = Connection::connect(&self.config, &context.stop)?;
        if let Some(source) = &self.source
            && is_same_database(&mut connection, source, &context.stop)?
        {
            return Err(rowcast_apply::loops());
        }
        books::install(&mut connection)?;
        let (id, origin, steps) = (context.id.clone(), context.origin.clone(), Vec::new());
        let target = FirebirdTarget { connection, id, origin, lock: None, steps, has_savepoint: false };
        Ok(Box::new(DatabaseSink::new(target, &self.settings, context)?))
    }
}

/// Nothing that is stored tells, as a restored backup has it all. But only the very database shows our session's
/// variables to the source's user, who administers it. A source that does not answer is not the one that does.
fn is_same_database(ours: &mut Connection, source: &Config, stop: &StopFlag) -> Result<bool> {
    let Ok(mut source) = Connection::connect(source, stop) else { return Ok(false) };
    let name = [format!("rowcast probe {}", fastrand::u64(..)).into()];
    let ask = |connection: &mut Connection, sql| {
        connection.transact(Options::READ_ONLY_SNAPSHOT, |c| c.value(sql, &name))
    };
    ask(ours, "SELECT RDB$SET_CONTEXT('USER_SESSION', ?, 1) FROM RDB$DATABASE")?;
    Ok(!ask(&mut source, "SELECT 1 FROM MON$CONTEXT_VARIABLES WHERE MON$VARIABLE_NAME = ?")?.is_null())
}

struct FirebirdTarget {
    connection: Connection,
    id: String,
    origin: Origin,
    /// A transaction of its own, so that it outlasts the commits of DDL.
    lock: Option<SetAside>,
    /// The DDL that the stored position does not account for.
    steps: Vec<Step>,
    has_savepoint: bool,
}

fn judged(error: SqlError) -> Failure {
    match (error.is_duplicate(), error.is_about_the_data()) {
        (true, _) => Failure::Duplicate(error.into()),
        (_, true) => Failure::Refused(error.into()),
        _ => Failure::Other(error.into()),
    }
}

impl Target for FirebirdTarget {
    type Table = Table;
    const DDL_COMMITS: bool = true;

    fn begin(&mut self) -> Result<Option<String>> {
        self.lock_and_begin()
    }

    fn commit(&mut self, position: Option<&str>) -> Result<()> {
        if let Some(position) = position {
            self.set_entry(POSITION, position)?;
            self.settle_steps()?;
        }
        self.connection.commit()?;
        self.drop_obsolete_tables();
        if let Some(lock) = self.lock.take() {
            self.connection.resume(lock);
            self.connection.roll_back();
        }
        Ok(())
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        self.read_notes()
    }

    fn set_note(&mut self, number: usize, note: &str) -> Result<()> {
        self.set_entry(number as i64, note)
    }

    fn forget(&mut self) -> Result<()> {
        self.forget_entries()
    }

    fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.connection.run("SAVEPOINT attempt").map_err(judged)?;
        self.has_savepoint = true;
        let outcome = work(self);
        // A change of shape commits, and then there is nothing to go back to.
        if std::mem::take(&mut self.has_savepoint) && !matches!(outcome, Err(Failure::Other(_))) {
            if outcome.is_err() {
                self.connection.run("ROLLBACK TO SAVEPOINT attempt").map_err(judged)?;
            }
            self.connection.run("RELEASE SAVEPOINT attempt").map_err(judged)?;
        }
        outcome
    }

    fn place(&mut self, name: &TableName) -> Result<TableName> {
        let wanted = self.origin.flat_name(name);
        let stored = match self.relation(&wanted)? {
            Some(relation) => relation.name,
            None => usable(&self.connection, &wanted)?,
        };
        Ok(TableName::new(SCHEMA, outward(&stored, [].into_iter())))
    }

    fn own_place(&self, table: &str) -> TableName {
        TableName::new(SCHEMA, table)
    }

    fn column_names(&mut self, name: &TableName) -> Result<Option<Vec<String>>> {
        Ok(self.relation(&name.table)?.map(|relation| {
            let names = || relation.columns.iter().map(|column| column.name.as_str());
            names().map(|name| outward(name, names())).collect()
        }))
    }

    fn create(&mut self, layout: &Layout) -> Result<()> {
        self.create_table(layout)
    }

    fn create_like(&mut self, name: &TableName, model: &TableName) -> Result<()> {
        let (name, model) = (self.new_name(&name.table), self.existing(&model.table)?);
        self.create_copy(&name, &model)
    }

    fn alter(&mut self, layout: &Layout, alteration: &Alteration) -> Outcome {
        self.alter_table(layout, alteration)
    }

    fn rename(&mut self, from: &TableName, to: &TableName) -> Result<()> {
        let (from, to) = (self.existing(&from.table)?, self.new_name(&to.table));
        self.create_copy(&to, &from)?;
        self.move_rows(&from, &to, |target| {
            target.record(Step::Renamed { from: from.name.clone(), to: to.clone() })
        })
    }

    fn drop_own(&mut self, name: &TableName) -> Result<()> {
        self.record(Step::Obsolete(self.new_name(&name.table)))
    }

    fn is_empty(&mut self, name: &TableName) -> Result<bool> {
        let name = self.existing(&name.table)?.name;
        Ok(!self.has_row(&name, "1 = 1")?)
    }

    fn empty(&mut self, name: &TableName, _may_block: bool) -> Result<()> {
        let name = self.existing(&name.table)?.name;
        self.require_writable(&name)?;
        Ok(self.run_long(&format!("DELETE FROM {}", rowcast_model::quote_identifier(&name)), &[])?)
    }

    fn open(&mut self, layout: &Layout) -> Result<Table> {
        self.open_table(layout)
    }

    fn refuses_duplicates(table: &Table) -> bool {
        table.refuses_duplicates
    }

    fn insert(&mut self, table: &Table, rows: &[Row<'_>]) -> Outcome {
        self.insert_rows(table, rows)
    }

    fn update(&mut self, table: &Table, updates: &Updates<'_>) -> Outcome<Vec<usize>> {
        self.update_rows(table, updates)
    }

    fn delete(&mut self, table: &Table, rows: &[Row<'_>]) -> Outcome {
        if table.key.is_empty() {
            self.delete_equal_rows(table, rows)
        } else {
            self.delete_by_key(table, rows)
        }
    }

    fn mark_all(&mut self, table: &Table, time: &str) -> Result<()> {
        let (sql, time) = table.marking("1 = 1", time)?;
        Ok(self.run_long(&sql, &[time])?)
    }

    fn merge(&mut self, table: &Table, snapshot: &TableName, missing: Missing<'_>) -> Result<()> {
        let snapshot = rowcast_model::quote_identifier(&self.existing(&snapshot.table)?.name);
        match table.key.is_empty() {
            true => self.merge_without_key(table, &snapshot, missing),
            false => self.merge_by_key(table, &snapshot, missing),
        }
    }
}
