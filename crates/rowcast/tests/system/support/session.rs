//! Runs the stories' SQL on any engine.

use postgres::SimpleQueryMessage;
use rowcast_testkit::{FirebirdSession, MysqlSession, Rows, hex};
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;

use super::spelling::respell;
use super::tree::Engine;

/// One connection of the application's.
pub enum Session {
    Sqlite(rusqlite::Connection),
    Postgres(Box<postgres::Client>),
    Mysql(MysqlSession),
    Firebird(Box<FirebirdSession>),
}

impl Session {
    /// Runs any number of statements, and gives the rows of them all.
    pub fn try_rows(&mut self, sql: &str) -> Result<Rows, String> {
        match self {
            Self::Sqlite(connection) => sqlite_rows(connection, sql).map_err(|error| error.to_string()),
            Self::Postgres(client) => postgres_rows(client, sql).map_err(|error| format!("{error:?}")),
            Self::Mysql(session) => until_no_conflict(sql, || mysql_rows(session, sql)),
            Self::Firebird(session) => until_no_conflict(sql, || firebird_rows(session, sql)),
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
        ValueRef::Blob(bytes) => Some(hex(bytes)),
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

fn mysql_rows(session: &mut MysqlSession, sql: &str) -> Result<Rows, String> {
    let mut all = Rows::new();
    for mut statement in respell(Engine::Mysql, sql) {
        if let Some(index) = statement.strip_prefix("DROP INDEX ").filter(|rest| !rest.contains(' ')) {
            let table = session.try_rows(&format!(
                "SELECT table_name FROM information_schema.statistics
                 WHERE table_schema = database() AND index_name = '{index}'"
            ))?;
            statement +=
                &format!(" ON \"{}\"", table.concat().pop().flatten().ok_or("there is no such index")?);
        }
        all.extend(session.try_rows(&statement).inspect_err(|_| drop(session.try_rows("ROLLBACK")))?);
    }
    Ok(all)
}

fn firebird_rows(session: &mut FirebirdSession, sql: &str) -> Result<Rows, String> {
    let mut all = Rows::new();
    for statement in respell(Engine::Firebird, sql) {
        // DDL takes effect at its commit.
        let is_ddl = ["CREATE", "ALTER", "DROP"].iter().any(|word| statement.starts_with(word));
        let statement = if is_ddl && session.is_in_transaction() {
            format!("COMMIT; {statement}; BEGIN")
        } else {
            statement
        };
        all.extend(session.try_rows(&statement).inspect_err(|_| drop(session.try_rows("ROLLBACK")))?);
    }
    // Literals are CHAR, which is padded.
    all.iter_mut().flatten().flatten().for_each(|text| text.truncate(text.trim_end_matches(' ').len()));
    Ok(all)
}

/// As an application must, it repeats a transaction that lost a race for a row.
fn until_no_conflict(sql: &str, mut run: impl FnMut() -> Result<Rows, String>) -> Result<Rows, String> {
    let statements = rowcast_testkit::sql::statements(sql);
    let is_one_transaction = statements.len() == 1 || (sql.starts_with("BEGIN") && sql.ends_with("COMMIT"));
    for _ in 0..if is_one_transaction { 1000 } else { 0 } {
        match run() {
            Err(error) if error.to_lowercase().contains("deadlock") => continue,
            Err(error) if error.contains("violation of PRIMARY") && error.contains("UPDATE OR INSERT") => {
                continue;
            }
            outcome => return outcome,
        }
    }
    run()
}
