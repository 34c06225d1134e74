//! An application with a database of its own, and a consumer that follows it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rowcast_model::quote_identifier;
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::events::{changes, text, with_op};
use crate::support::process::{Launch, Output, rowcast};
use crate::support::replay::Replay;

pub const JOURNAL_MODES: [&str; 2] = ["wal", "delete"];

pub struct App {
    pub connection: Connection,
    pub path: PathBuf,
    pub dir: TempDir,
}

pub fn connect(path: &Path) -> Connection {
    let connection = Connection::open(path).unwrap();
    connection.busy_timeout(Duration::from_secs(60)).unwrap();
    connection.execute_batch("PRAGMA synchronous = OFF").unwrap();
    connection
}

/// Runs SQL in the `sqlite3` program, which is another and mostly an older SQLite than ours.
#[track_caller]
pub fn run_in_shell(path: &Path, sql: &str) {
    let program = std::env::var_os("ROWCAST_TEST_SQLITE3").unwrap_or("sqlite3".into());
    let mut command = Command::new(program);
    command.args(["-init", "/dev/null", "-batch", "-bail"]).arg(path);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut shell = command.spawn().expect("the sqlite3 program is installed");
    writeln!(shell.stdin.take().unwrap(), ".timeout 60000\n{sql};").unwrap();
    let output = shell.wait_with_output().unwrap();
    assert!(output.status.success(), "{sql}\n{}", String::from_utf8_lossy(&output.stderr));
}

impl App {
    pub fn new(schema: &str) -> Self {
        Self::in_mode("wal", schema)
    }

    pub fn in_mode(journal_mode: &str, schema: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("app.db");
        let app = Self { connection: connect(&path), path, dir };
        app.connection.pragma_update(None, "journal_mode", journal_mode).unwrap();
        app.run(schema);
        app
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.connection.execute_batch(sql).unwrap();
    }

    #[track_caller]
    pub fn run_in_shell(&self, sql: &str) {
        run_in_shell(&self.path, sql);
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> i64 {
        self.connection.query_row(sql, [], |row| row.get(0)).unwrap()
    }

    /// A query's rows, as events show them.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<Value> {
        let mut query = self.connection.prepare(sql).unwrap();
        let to_json = |row: &rusqlite::Row| {
            let names = row.as_ref().column_names().enumerate();
            Ok(names.map(|(index, name)| (name.to_owned(), shown(row.get_ref_unwrap(index)))).collect())
        };
        query.query_map([], to_json).unwrap().map(Result::unwrap).collect()
    }

    pub fn rows(&self, table: &str) -> Vec<Value> {
        self.query(&format!("SELECT * FROM {}", quote_identifier(table)))
    }

    pub fn tables(&self) -> Vec<String> {
        let sql = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'
                   AND name NOT GLOB 'sqlite_*' AND name NOT GLOB 'rowcast_*'";
        self.query(sql).iter().map(|row| text(row, "name").to_owned()).collect()
    }

    pub fn schema(&self) -> Vec<Value> {
        self.query("SELECT type, name, sql FROM sqlite_master ORDER BY name")
    }

    pub fn journal_rows(&self) -> i64 {
        self.number("SELECT count(*) FROM rowcast_journal")
    }

    pub fn command(&self, name: &str) -> Launch {
        rowcast([name]).args([&self.path])
    }

    pub fn tail(&self) -> Launch {
        self.command("tail")
    }

    pub fn snapshot(&self) -> Output {
        self.tail().args(["--snapshot", "--until-caught-up"]).run().succeeded()
    }

    #[track_caller]
    pub fn assert_rebuilt_by(&self, replay: &Replay) {
        replay.assert_complete();
        for table in self.tables() {
            replay.assert_table("main", &table, &self.rows(&table));
        }
    }
}

fn shown(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(f64::INFINITY) => "Infinity".into(),
        ValueRef::Real(f64::NEG_INFINITY) => "-Infinity".into(),
        // Through text, so that it is rounded as the events are when they are parsed.
        ValueRef::Real(number) => json!(number).to_string().parse().unwrap(),
        ValueRef::Text(bytes) => {
            str::from_utf8(bytes).map_or_else(|_| STANDARD.encode(bytes).into(), Value::from)
        }
        ValueRef::Blob(bytes) => STANDARD.encode(bytes).into(),
    }
}

/// Follows a database with a state of its own.
pub struct Consumer<'a> {
    app: &'a App,
    pub state: TempDir,
    pub replay: Replay,
}

impl<'a> Consumer<'a> {
    pub fn new(app: &'a App, replay: Replay) -> Self {
        Self { app, state: tempfile::tempdir().unwrap(), replay }
    }

    /// One that has taken a snapshot, and accepts no change that does not fit its rows.
    #[track_caller]
    pub fn started(app: &'a App) -> Self {
        Self::started_with(app, Replay::strict())
    }

    #[track_caller]
    pub fn started_with(app: &'a App, replay: Replay) -> Self {
        let mut consumer = Self::new(app, replay);
        consumer.catch_up_with(&["--snapshot"]);
        consumer
    }

    pub fn tail(&self) -> Launch {
        self.app.tail().args(["--state"]).args([self.state.path()])
    }

    #[track_caller]
    pub fn catch_up_with(&mut self, flags: &[&str]) -> Output {
        let output = self.tail().args(["--until-caught-up"]).args(flags).run().succeeded();
        self.replay.feed(&output);
        output
    }

    /// Also asserts that its tables then equal the application's.
    #[track_caller]
    pub fn catch_up(&mut self) -> Output {
        let output = self.catch_up_with(&[]);
        self.app.assert_rebuilt_by(&self.replay);
        output
    }

    /// Also asserts that the changes alone were enough, and returns them as `outline` does.
    #[track_caller]
    pub fn follow(&mut self) -> Vec<String> {
        let output = self.catch_up();
        assert!(snapshotted(&output).is_empty(), "{}", output.summary());
        outline(&output)
    }
}

/// Each change as its op and the values of its key, or of its row if it has none.
pub fn outline(output: &Output) -> Vec<String> {
    let describe = |event: &Value| {
        let row = ["key", "after", "before"].iter().find_map(|field| event[field].as_object()).unwrap();
        format!("{} {}", text(event, "op"), Vec::from_iter(row.values().map(Value::to_string)).join(","))
    };
    changes(&output.events).into_iter().map(describe).collect()
}

/// The table of each snapshot that began.
pub fn snapshotted(output: &Output) -> Vec<&str> {
    with_op(&output.events, "snapshot_begin").into_iter().map(|event| text(event, "table")).collect()
}

/// A table `n` of the numbers `i` from 1 to `count`, to put before a statement.
pub fn numbers(count: usize) -> String {
    format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})")
}
