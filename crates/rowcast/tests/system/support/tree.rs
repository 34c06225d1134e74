//! Databases that become sites, on any engine, and the commands that work on them.

use std::path::PathBuf;
use std::time::Duration;

use postgres::SimpleQueryMessage;
use rowcast_testkit::Database;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use serde_json::Value;
use tempfile::TempDir;

use super::process::{Launch, Output, rowcast};

/// Every value as text: a boolean of PostgreSQL is `t` or `f`, and binary is `\x` and hex digits.
pub type Rows = Vec<Vec<Option<String>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

impl Engine {
    pub const ALL: [Self; 2] = [Self::Sqlite, Self::Postgres];
}

enum Storage {
    Sqlite(TempDir),
    Postgres(Database),
}

/// Each call opens a session of its own, so a SQLite file may be copied or replaced between calls.
pub struct SiteDb(Storage);

impl SiteDb {
    pub fn new(engine: Engine) -> Self {
        match engine {
            Engine::Sqlite => Self::sqlite(),
            Engine::Postgres => Self::postgres(),
        }
    }

    /// An empty file in WAL mode.
    pub fn sqlite() -> Self {
        let site = Self::missing_sqlite();
        site.run("PRAGMA journal_mode = WAL");
        site
    }

    /// A path with no file yet.
    pub fn missing_sqlite() -> Self {
        Self(Storage::Sqlite(tempfile::tempdir().unwrap()))
    }

    /// An empty database on the shared server, used by the superuser.
    pub fn postgres() -> Self {
        Self::in_postgres(Database::shared())
    }

    pub fn in_postgres(database: Database) -> Self {
        Self(Storage::Postgres(database))
    }

    pub fn engine(&self) -> Engine {
        match self.0 {
            Storage::Sqlite(_) => Engine::Sqlite,
            Storage::Postgres(_) => Engine::Postgres,
        }
    }

    #[track_caller]
    pub fn path(&self) -> PathBuf {
        let Storage::Sqlite(directory) = &self.0 else { panic!("this is no SQLite database") };
        directory.path().join("site.db")
    }

    #[track_caller]
    pub fn database(&self) -> &Database {
        let Storage::Postgres(database) = &self.0 else { panic!("this is no PostgreSQL database") };
        database
    }

    pub fn url(&self) -> String {
        match &self.0 {
            Storage::Sqlite(_) => format!("sqlite:{}", self.path().display()),
            Storage::Postgres(database) => database.url(),
        }
    }

    /// On SQLite it enforces foreign keys, and waits for locks.
    pub fn session(&self) -> Session {
        match &self.0 {
            Storage::Sqlite(_) => {
                let connection = rusqlite::Connection::open(self.path()).unwrap();
                connection.busy_timeout(Duration::from_secs(60)).unwrap();
                connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = OFF").unwrap();
                Session::Sqlite(connection)
            }
            Storage::Postgres(database) => Session::Postgres(Box::new(database.session())),
        }
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.session().run(sql);
    }

    pub fn try_run(&self, sql: &str) -> Result<(), String> {
        self.session().try_run(sql)
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Rows {
        self.session().rows(sql)
    }

    /// Each row as one text, such as `1|tea|NULL`.
    #[track_caller]
    pub fn lines(&self, sql: &str) -> Vec<String> {
        let text = |value: Option<String>| value.unwrap_or_else(|| "NULL".into());
        let line = |row: Vec<_>| row.into_iter().map(text).collect::<Vec<_>>().join("|");
        self.rows(sql).into_iter().map(line).collect()
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> i64 {
        self.session().number(sql)
    }

    /// `rowcast WORDS... URL MORE...`
    pub fn command(&self, words: &[&str], more: &[&str]) -> Launch {
        rowcast(words).args([self.url()]).args(more)
    }

    #[track_caller]
    pub fn init(&self, id: u32) -> Output {
        self.command(&["site", "init"], &["--id", &id.to_string()]).run().succeeded()
    }

    /// Warnings are in the output's stderr.
    #[track_caller]
    pub fn add_tables(&self, arguments: &[&str]) -> Output {
        self.command(&["site", "add-tables"], arguments).run().succeeded()
    }

    pub fn joining(&self, id: u32, parent: &Self) -> Launch {
        self.command(&["site", "join"], &["--id", &id.to_string(), "--parent", &parent.url()])
    }

    /// Asserts exit 0, so nothing is parked.
    #[track_caller]
    pub fn join(&self, id: u32, parent: &Self) -> Output {
        self.joining(id, parent).run().succeeded()
    }

    pub fn syncing(&self, other: &Self) -> Launch {
        self.command(&["sync"], &[&other.url(), "--json"])
    }

    /// Asserts exit 0, so nothing is parked, and gives the report.
    #[track_caller]
    pub fn sync(&self, other: &Self) -> Value {
        report(self.syncing(other).run().succeeded())
    }

    /// Asserts a sync that ran to its end and left something parked, and gives the report.
    #[track_caller]
    pub fn sync_with_parked(&self, other: &Self) -> Value {
        report(self.syncing(other).run().failed_with("parked", "conflicts list"))
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        report(self.command(&["site", "status"], &["--json"]).run().succeeded())
    }

    #[track_caller]
    pub fn conflicts(&self) -> Vec<Value> {
        let output = self.command(&["conflicts", "list"], &["--json"]).run().succeeded();
        serde_json::from_value(report(output)).expect("the conflicts are an array")
    }
}

#[track_caller]
fn report(output: Output) -> Value {
    match serde_json::from_str(&output.stdout()) {
        Ok(report) => report,
        Err(error) => panic!("the report is not JSON: {error}\n{}", output.summary()),
    }
}

/// One connection of the application's.
pub enum Session {
    Sqlite(rusqlite::Connection),
    Postgres(Box<postgres::Client>),
}

impl Session {
    /// Runs any number of statements, and gives the rows of them all.
    pub fn try_rows(&mut self, sql: &str) -> Result<Rows, String> {
        match self {
            Self::Sqlite(connection) => sqlite_rows(connection, sql).map_err(|error| error.to_string()),
            Self::Postgres(client) => postgres_rows(client, sql).map_err(|error| format!("{error:?}")),
        }
    }

    pub fn try_run(&mut self, sql: &str) -> Result<(), String> {
        self.try_rows(sql).map(drop)
    }

    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Rows {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {sql}"),
        }
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.rows(sql);
    }

    /// The first column of the last row.
    #[track_caller]
    pub fn number(&mut self, sql: &str) -> i64 {
        let value = self.rows(sql).pop().and_then(|row| row.into_iter().next()).flatten();
        match value.as_deref().map(str::parse) {
            Some(Ok(number)) => number,
            _ => panic!("{value:?} is no whole number\nin: {sql}"),
        }
    }
}

fn sqlite_rows(connection: &rusqlite::Connection, sql: &str) -> rusqlite::Result<Rows> {
    let text = |value: ValueRef| match value {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(number.to_string()),
        ValueRef::Text(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
        ValueRef::Blob(bytes) => {
            Some(bytes.iter().fold("\\x".into(), |hex, byte| format!("{hex}{byte:02x}")))
        }
    };
    let (mut all, mut statements) = (Rows::new(), rusqlite::Batch::new(connection, sql));
    while let Some(mut statement) = statements.next()? {
        let width = statement.column_count();
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            all.push((0..width).map(|column| text(row.get_ref_unwrap(column))).collect());
        }
    }
    Ok(all)
}

fn postgres_rows(client: &mut postgres::Client, sql: &str) -> Result<Rows, postgres::Error> {
    let values = |message: &SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|at| row.get(at).map(Into::into)).collect()),
        _ => None,
    };
    Ok(client.simple_query(sql)?.iter().filter_map(values).collect())
}
