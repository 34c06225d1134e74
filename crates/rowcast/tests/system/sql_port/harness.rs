//! A server on small SQLite sources, and clients of its SQL port.

use std::io::Write;
use std::ops::Deref;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use postgres::error::DbError;
use postgres::{Client, Config, NoTls, SimpleQueryMessage};
use tempfile::TempDir;

use crate::support::server::{ADMIN_PASSWORD, Served};
use crate::support::wait::wait_until;

pub struct Shop {
    served: Served,
    files: TempDir,
}

impl Deref for Shop {
    type Target = Served;

    fn deref(&self) -> &Served {
        &self.served
    }
}

impl Shop {
    pub fn start() -> Self {
        Self::with(&["shop"], "")
    }

    /// Each source has a table `orders`. `config` goes in front of them.
    pub fn with(sources: &[&str], config: &str) -> Self {
        let files = tempfile::tempdir().unwrap();
        let mut config = format!("{config}\n");
        for name in sources {
            let path = files.path().join(name);
            let database = rusqlite::Connection::open(&path).unwrap();
            database
                .execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE orders (id INTEGER PRIMARY KEY)")
                .unwrap();
            config += &format!("[sources.{name}]\nurl = {:?}\n", path.to_str().unwrap());
        }
        let served = Served::with_config(config);
        wait_until("the sources capture", || {
            served.sql("SELECT 1 FROM V$SOURCE WHERE STATUS <> 'CAPTURING'").is_empty()
        });
        Self { served, files }
    }

    /// Commits in the source `shop`.
    pub fn write(&self, sql: &str) {
        let database = rusqlite::Connection::open(self.files.path().join("shop")).unwrap();
        database.execute_batch(sql).unwrap();
    }

    pub fn admin(&self) -> Session {
        self.log_in("admin", ADMIN_PASSWORD, "shop").unwrap()
    }

    pub fn log_in(&self, user: &str, password: &str, database: &str) -> Result<Session, postgres::Error> {
        Session::open(self, user, password, database)
    }

    /// A client program that connects as admin, whatever the developer's own `PG*` variables say.
    pub fn program(&self, path: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(path);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("LC_ALL", "C.UTF-8");
        command
            .env("HOME", self.directory())
            .env("PGHOST", "127.0.0.1")
            .env("PGPORT", self.sql_port().to_string());
        command.env("PGUSER", "admin").env("PGPASSWORD", ADMIN_PASSWORD).env("PGDATABASE", "shop");
        command
    }

    pub fn psql(&self) -> Command {
        let mut psql = self.program(rowcast_testkit::program("psql"));
        psql.args(["--no-psqlrc", "--no-align", "--no-password"]);
        psql
    }
}

/// Runs `command` on `input`, and gives its stdout and its stderr.
pub fn feed(command: &mut Command, input: &str) -> (String, String) {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child =
        piped.spawn().unwrap_or_else(|error| panic!("run scripts/test to install clients: {error}"));
    // A client that cannot connect reads nothing.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

pub struct Session {
    pub client: Client,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Session {
    pub fn open(
        served: &Served,
        user: &str,
        password: &str,
        database: &str,
    ) -> Result<Self, postgres::Error> {
        let notices = Arc::<Mutex<Vec<String>>>::default();
        let seen = notices.clone();
        let mut config = Config::new();
        config.host("127.0.0.1").port(served.sql_port()).user(user).password(password).dbname(database);
        config.notice_callback(move |notice| {
            seen.lock().unwrap().push(format!("{}: {}", notice.severity(), notice.message()))
        });
        Ok(Self { client: config.connect(NoTls)?, notices })
    }

    /// The rows of all statements, each as `a|b`.
    #[track_caller]
    pub fn run(&mut self, text: &str) -> Vec<String> {
        let messages =
            self.client.simple_query(text).unwrap_or_else(|error| panic!("{error:?}\nin: {text:.300}"));
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|index| row.get(index).unwrap_or("NULL")))
            }
            _ => None,
        });
        rows.map(|values| values.collect::<Vec<_>>().join("|")).collect()
    }

    /// `call` is like `START('s')`.
    #[track_caller]
    pub fn call(&mut self, call: &str) {
        self.run(&exec(call));
    }

    #[track_caller]
    pub fn error(&mut self, text: &str) -> DbError {
        let Err(error) = self.client.simple_query(text) else { panic!("no error in: {text:.300}") };
        let error = error.as_db_error().unwrap_or_else(|| panic!("{error:?}")).clone();
        assert!(error.hint().is_some_and(|hint| !hint.is_empty()), "no hint: {error:?}");
        error
    }

    /// Asserts that `text` fails with this SQLSTATE, and says `words` in its message or its hint.
    #[track_caller]
    pub fn refuses(&mut self, text: &str, sqlstate: &str, words: &str) {
        let error = self.error(text);
        assert!(
            error.code().code() == sqlstate && error.to_string().contains(words),
            "{error:?}\nin: {text:.300}"
        );
    }

    /// Those since it was last called.
    pub fn notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock().unwrap())
    }
}

pub fn exec(call: &str) -> String {
    format!("EXEC DBMS_YSTREAM_ADM.{call};")
}

#[track_caller]
pub fn sqlstate<T>(outcome: Result<T, postgres::Error>) -> String {
    let Err(error) = outcome else { panic!("no error") };
    error.code().unwrap_or_else(|| panic!("{error:?}")).code().into()
}
