//! PostgreSQL as a sink. This file holds the connection, and hands each call to the file that does it.

mod binary;
mod books;
mod columns;
mod dialect;
mod merge;
mod origin;
mod rows;
mod sequences;
mod table;
mod tables;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use rowcast_apply::{Alteration, DatabaseSink, Failure, Layout, Missing, Outcome, Settings, Target, Updates};
use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, LogId, Result, Row, TableName};
use rowcast_sinks::{Context, Destination, Sink};

pub use self::books::uninstall;
pub use self::dialect::DIALECT;
use self::origin::Origin;
use self::sequences::Sequences;
use self::table::{Known, Table};
use crate::config::Config;
use crate::install::slot_name;
use crate::site::MANAGE_PATIENCE;
use crate::site::attempts::is_about_the_data;
use crate::site::link::{Access, Link};
use crate::site::rows::write::DUPLICATES;
use crate::wire::SqlError;
use crate::wire::error::{DEADLOCK, INSUFFICIENT_PRIVILEGE};

const ENGINE: &str = "postgresql";

pub struct PostgresDestination {
    config: Config,
    source: Option<Config>,
    settings: Settings,
    deadlocks: Arc<AtomicU32>,
}

impl PostgresDestination {
    /// Takes `postgres://` URLs. Types and defaults are read from `source_url`, if the source is one.
    pub fn new(url: &str, source_url: Option<&str>, settings: Settings) -> Result<Self> {
        Ok(Self {
            config: Config::from_url(url)?,
            source: source_url.map(Config::from_url).transpose()?,
            settings,
            deadlocks: Arc::default(),
        })
    }
}

impl Destination for PostgresDestination {
    fn name(&self) -> String {
        self.config.name()
    }

    fn connect(&self, context: &Context) -> Result<Box<dyn Sink>> {
        let config = self.config.primary(&context.stop)?;
        let mut link = Link::open(&config, &context.stop)?;
        // In a failover, an address may lead to the standby before it is promoted.
        if link.is_standby() {
            let cause = format!("{} is a standby", self.name());
            return Err(Error::new(ErrorKind::Unreachable, cause).with_fix("connect to the primary"));
        }
        // A session that lost us in silence must let go of the position in the end.
        let patience = self.config.timeouts.answer.as_millis().min(i32::MAX as u128 / 4);
        link.execute(&format!(
            "SET lock_timeout = {}; SET idle_in_transaction_session_timeout = {}",
            patience / 2,
            patience * 4
        ))?;
        if context.lease.is_some() {
            books::displace_others(&mut link, &context.id)?;
        }
        let has_silenced_triggers = match link.execute("SET session_replication_role = replica") {
            Err(failure) if failure.is(&[INSUFFICIENT_PRIVILEGE]) => false,
            outcome => outcome.map(|()| true)?,
        };
        let target = PostgresTarget {
            books: books::find_or_make(&mut link, &context.id)?,
            link,
            context: context.clone(),
            origin: self.source.as_ref().map(|source| Origin::new(source, &config, &context.stop)),
            config,
            has_silenced_triggers,
            known: HashMap::new(),
            opened: HashMap::new(),
            generated_alike: HashSet::new(),
            sequences: Sequences::default(),
            deadlocks: self.deadlocks.clone(),
        };
        Ok(Box::new(DatabaseSink::new(target, &self.settings, context)?))
    }
}

struct PostgresTarget {
    link: Link,
    config: Config,
    context: Context,
    books: TableName,
    /// The source, if it is PostgreSQL too.
    origin: Option<Origin>,
    has_silenced_triggers: bool,
    known: HashMap<TableName, Rc<Known>>,
    /// Those that this transaction has locked, and found to be as they are known.
    opened: HashMap<TableName, Rc<Known>>,
    /// The columns that the source was found to generate too, since its last DDL.
    generated_alike: HashSet<(TableName, String)>,
    sequences: Sequences,
    /// Lost since rows were last committed, by any connection of this sink.
    deadlocks: Arc<AtomicU32>,
}

impl PostgresTarget {
    fn warn(&self, message: String, fix: &str) {
        self.context.observer.notice(&Finding::warning(message).with_fix(fix));
    }

    fn judge(&self, failure: SqlError) -> Failure {
        if failure.is(&[DEADLOCK]) {
            self.deadlocks.fetch_add(1, Ordering::Relaxed);
        }
        match () {
            () if failure.is(&DUPLICATES) => Failure::Duplicate(failure.error),
            () if is_about_the_data(&failure) => Failure::Refused(failure.error),
            () => Failure::Other(failure.error),
        }
    }

    /// For statements whose time grows with the table.
    fn patiently<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.link.set_patience(MANAGE_PATIENCE.max(self.config.timeouts.answer));
        let outcome = work(self);
        self.link.set_patience(self.config.timeouts.answer);
        outcome
    }
}

impl Target for PostgresTarget {
    type Table = Table;

    fn begin(&mut self) -> Result<Option<String>> {
        books::begin(&mut self.link, &self.books, &self.context.id)
    }

    fn commit(&mut self, position: Option<&str>) -> Result<()> {
        let note = position.map(|text| books::set(&self.books, &self.context.id, books::POSITION, text));
        // Alone, a COMMIT of a transaction that has failed would report no error.
        let statements = format!(
            "{} {}; SELECT; COMMIT",
            self.sequences.take_advances(),
            note.transpose()?.unwrap_or_default()
        );
        self.link.execute(&statements)?;
        self.link.access = Some(Access::Free);
        if !self.opened.is_empty() {
            self.deadlocks.store(0, Ordering::Relaxed);
        }
        self.opened.clear();
        Ok(())
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        books::notes(&mut self.link, &self.books, &self.context.id)
    }

    fn set_note(&mut self, number: usize, note: &str) -> Result<()> {
        Ok(self.link.execute(&books::set(&self.books, &self.context.id, number as i64, note)?)?)
    }

    fn forget(&mut self) -> Result<()> {
        books::forget(&mut self.link, &self.books, &self.context.id)
    }

    fn idle(&mut self) {
        self.origin.iter_mut().for_each(Origin::disconnect);
    }

    fn is_source_of(&mut self, log: LogId) -> Result<bool> {
        let Some(origin) = &mut self.origin else { return Ok(false) };
        let has_slot: bool = self.link.one(&format!(
            "SELECT to_json(EXISTS (SELECT FROM pg_replication_slots
                 WHERE slot_name = '{}' AND database = current_database()))",
            slot_name(log)
        ))?;
        // The slot proves nothing either way: a copy of the source has it too, and a temporary one ends with
        // capture. But with it the source is asked under any name, as a pooler may give one, and must answer.
        match has_slot {
            true => origin.is_destination(),
            false => Ok(origin.is_named_as_destination() && origin.is_destination().unwrap_or(false)),
        }
    }

    fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.link.execute("SAVEPOINT run").map_err(Error::from)?;
        let outcome = work(self);
        let ending = match &outcome {
            Ok(_) => "RELEASE run",
            Err(Failure::Other(error)) if error.kind != ErrorKind::Failed => return outcome,
            Err(_) => {
                self.link.access = None;
                "ROLLBACK TO run; RELEASE run"
            }
        };
        match (self.link.execute(ending), outcome) {
            (Err(failure), Ok(_) | Err(Failure::Duplicate(_) | Failure::Refused(_))) => {
                Err(failure.error.into())
            }
            (_, outcome) => outcome,
        }
    }

    fn place(&mut self, name: &TableName) -> Result<TableName> {
        self.place_table(name)
    }

    fn own_place(&self, table: &str) -> TableName {
        TableName::new(&self.books.schema, table)
    }

    fn column_names(&mut self, name: &TableName) -> Result<Option<Vec<String>>> {
        self.names_of_columns(name)
    }

    fn create(&mut self, layout: &Layout) -> Result<()> {
        self.create_table(layout)
    }

    fn create_like(&mut self, name: &TableName, model: &TableName) -> Result<()> {
        let (name, model) = (name.quoted(), model.quoted());
        Ok(self
            .link
            .define(&format!("CREATE TABLE {name} (LIKE {model} INCLUDING ALL EXCLUDING STATISTICS)"))?)
    }

    fn alter(&mut self, layout: &Layout, alteration: &Alteration) -> Outcome {
        self.opened.remove(&layout.name);
        self.patiently(|target| target.alter_table(layout, alteration))
    }

    fn rename(&mut self, from: &TableName, to: &TableName) -> Result<()> {
        self.opened.clear();
        self.rename_table(from, to)
    }

    fn drop_own(&mut self, name: &TableName) -> Result<()> {
        self.known.remove(name);
        Ok(self.link.define(&format!("DROP TABLE IF EXISTS {}", name.quoted()))?)
    }

    fn note_ddl(&mut self) {
        self.generated_alike.clear();
    }

    fn follow_types(&mut self) -> Result<()> {
        self.origin.iter_mut().try_for_each(|origin| origin.copy_labels().map(drop))
    }

    fn is_empty(&mut self, name: &TableName) -> Result<bool> {
        let query =
            format!("SELECT to_json(NOT EXISTS (SELECT FROM {}))", self.lock(name)?.relation.own_rows());
        self.patiently(|target| target.link.one(&query)).map_err(Error::from)
    }

    fn empty(&mut self, name: &TableName, may_block: bool) -> Result<()> {
        self.patiently(|target| target.empty_table(name, may_block))
    }

    fn open(&mut self, layout: &Layout) -> Result<Table> {
        let table = Table::new(self.lock(&layout.name)?, layout, &self.link.facts.encoding)?;
        self.require_generated_alike(layout, &table).map(|()| table)
    }

    fn refuses_duplicates(table: &Table) -> bool {
        table.refuses_duplicates
    }

    fn insert(&mut self, table: &Table, rows: &[Row<'_>]) -> Outcome {
        self.insert_rows(table, rows)
    }

    fn update(&mut self, table: &Table, updates: &Updates<'_>) -> Outcome<Vec<usize>> {
        match table.key_access {
            Access::Writing => self.update_rows(table, updates),
            _ => self.patiently(|target| target.update_rows(table, updates)),
        }
    }

    fn delete(&mut self, table: &Table, rows: &[Row<'_>]) -> Outcome {
        match table.key_access {
            Access::Writing => self.delete_rows(table, rows),
            _ => self.patiently(|target| target.delete_rows(table, rows)),
        }
    }

    fn mend(&mut self, table: &Table, rows: &[Row<'_>]) -> Result<bool> {
        let Some(origin) = &mut self.origin else { return Ok(false) };
        let has_mended = origin.copy_labels()? | origin.add_used_labels(table, rows)?;
        Ok(has_mended)
    }

    fn mark_all(&mut self, table: &Table, time: &str) -> Result<()> {
        self.patiently(|target| target.run_whole(&merge::marking(table, time, "true")))
    }

    fn merge(&mut self, table: &Table, snapshot: &TableName, missing: Missing<'_>) -> Result<()> {
        self.patiently(|target| target.merge_snapshot(table, snapshot, missing))
    }
}
