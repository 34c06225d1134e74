//! Databases that become sites, on any engine, and the commands that work on them.

use std::path::PathBuf;
use std::time::Duration;

use rowcast_testkit::{Database, FirebirdDatabase, MysqlDatabase};
use serde_json::Value;
use tempfile::TempDir;

use super::process::{Launch, Output, rowcast};
pub use super::session::Session;

/// Every value as text: a boolean of PostgreSQL or Firebird is `t` or `f`, and binary is `\x` and hex digits.
pub type Rows = rowcast_testkit::Rows;

/// Quotes, `||` and backslashes as in standard SQL.
const STANDARD_MYSQL: &str =
    "SET sql_mode = 'STRICT_ALL_TABLES,ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES'";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
    /// MariaDB, or the server in `ROWCAST_TEST_MYSQL_BIN`.
    Mysql,
    Firebird,
}

impl Engine {
    /// For tests of what does not depend on the engine: one with a journal, and one with a log.
    pub const ALL: [Self; 2] = [Self::Sqlite, Self::Postgres];
}

enum Storage {
    Sqlite(TempDir),
    Postgres(Database),
    Mysql(MysqlDatabase),
    Firebird(FirebirdDatabase),
}

/// Each call opens a session of its own, so a SQLite file may be copied or replaced between calls.
pub struct SiteDb(Storage);

impl SiteDb {
    pub fn new(engine: Engine) -> Self {
        match engine {
            Engine::Sqlite => Self::sqlite(),
            Engine::Postgres => Self::postgres(),
            Engine::Mysql => Self::in_mysql(MysqlDatabase::shared()),
            Engine::Firebird => Self::in_firebird(FirebirdDatabase::shared()),
        }
    }

    /// On a server that no other test uses.
    pub fn dedicated(engine: Engine) -> Self {
        match engine {
            Engine::Sqlite => Self::sqlite(),
            Engine::Postgres => Self::in_postgres(Database::dedicated(&[])),
            Engine::Mysql => Self::in_mysql(MysqlDatabase::dedicated(&[])),
            Engine::Firebird => Self::in_firebird(FirebirdDatabase::dedicated(&[])),
        }
    }

    /// Kills the server of a [`Self::dedicated`] database, and starts it again.
    pub fn crash_and_restart(&self) {
        match &self.0 {
            Storage::Sqlite(_) => {}
            Storage::Postgres(Database { server, .. }) => {
                server.crash();
                server.start_again();
            }
            Storage::Mysql(MysqlDatabase { server, .. }) => {
                server.crash();
                server.start_again();
            }
            Storage::Firebird(FirebirdDatabase { server, .. }) => {
                server.crash();
                server.start_again();
            }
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

    pub fn in_mysql(database: MysqlDatabase) -> Self {
        Self(Storage::Mysql(database))
    }

    pub fn in_firebird(database: FirebirdDatabase) -> Self {
        Self(Storage::Firebird(database))
    }

    pub fn engine(&self) -> Engine {
        match self.0 {
            Storage::Sqlite(_) => Engine::Sqlite,
            Storage::Postgres(_) => Engine::Postgres,
            Storage::Mysql(_) => Engine::Mysql,
            Storage::Firebird(_) => Engine::Firebird,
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

    /// Its own sessions take SQL as it is written.
    #[track_caller]
    pub fn mysql(&self) -> &MysqlDatabase {
        let Storage::Mysql(database) = &self.0 else { panic!("this is no MySQL database") };
        database
    }

    /// Its own sessions take SQL as it is written.
    #[track_caller]
    pub fn firebird(&self) -> &FirebirdDatabase {
        let Storage::Firebird(database) = &self.0 else { panic!("this is no Firebird database") };
        database
    }

    pub fn url(&self) -> String {
        match &self.0 {
            Storage::Sqlite(_) => format!("sqlite:{}", self.path().display()),
            Storage::Postgres(database) => database.url(),
            Storage::Mysql(database) => database.url(),
            Storage::Firebird(database) => database.url(),
        }
    }

    pub fn session(&self) -> Session {
        self.try_session().expect("the server answers")
    }

    /// `None` while the server is down. On SQLite it enforces foreign keys, and waits for locks.
    pub fn try_session(&self) -> Option<Session> {
        Some(match &self.0 {
            Storage::Sqlite(_) => {
                let connection = rusqlite::Connection::open(self.path()).unwrap();
                connection.busy_timeout(Duration::from_secs(60)).unwrap();
                connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = OFF").unwrap();
                Session::Sqlite(connection)
            }
            Storage::Postgres(database) => Session::Postgres(Box::new(database.try_session().ok()?)),
            Storage::Mysql(database) => {
                let mut session = database.try_session().ok()?;
                session.try_rows(STANDARD_MYSQL).ok()?;
                Session::Mysql(session)
            }
            Storage::Firebird(database) => Session::Firebird(Box::new(database.try_session().ok()?)),
        })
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

    /// The rows of a table of whole numbers, as events show them. `columns` may name more than it has.
    #[track_caller]
    pub fn numbers_as_json(&self, table: &str, columns: &[&str]) -> Vec<Value> {
        let number = |text: Option<String>| Value::from(text.map(|text| text.parse::<i64>().unwrap()));
        let object = |row: Vec<_>| columns.iter().copied().zip(row.into_iter().map(number)).collect();
        self.rows(&format!("SELECT * FROM {table}")).into_iter().map(object).collect()
    }

    /// What events call the schema of its tables.
    pub fn schema(&self) -> &str {
        match &self.0 {
            Storage::Sqlite(_) | Storage::Firebird(_) => "main",
            Storage::Postgres(_) => "public",
            Storage::Mysql(database) => &database.name,
        }
    }

    /// Updates and deletes of a table with no key then have their old rows.
    pub fn log_whole_rows(&self, table: &str) {
        if self.engine() == Engine::Postgres {
            self.run(&format!("ALTER TABLE {table} REPLICA IDENTITY FULL"));
        }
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
