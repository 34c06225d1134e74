//! One test's database, reached through a client that is not the product's.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use mysql::consts::ColumnType;
use mysql::prelude::Queryable;
use mysql::{Column, Conn, OptsBuilder, Value};

use super::server::{MYSQL_ADMIN, MysqlServer, mysql_program};
use crate::rows::{self, Rows};
use crate::server::PASSWORD;

/// Each call opens its own session as root, so none is lost to a restart.
pub struct MysqlDatabase {
    pub server: Arc<MysqlServer>,
    pub name: String,
}

impl MysqlDatabase {
    /// A new utf8mb4 database on the shared server.
    pub fn shared() -> Self {
        Self::create(&MysqlServer::shared(), "CHARACTER SET utf8mb4")
    }

    /// A new utf8mb4 database on a server of its own.
    pub fn dedicated(settings: &[&str]) -> Self {
        Self::create(&MysqlServer::start(settings), "CHARACTER SET utf8mb4")
    }

    /// `options` are those of `CREATE DATABASE`.
    pub fn create(server: &Arc<MysqlServer>, options: &str) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("db{}", MADE.fetch_add(1, Ordering::Relaxed));
        server.root_session().run(&format!("CREATE DATABASE {name} {options}"));
        Self { server: Arc::clone(server), name }
    }

    /// Makes a user with the kit's password, and returns its name. A grant is like `SELECT ON db1.*`.
    pub fn create_user(&self, purpose: &str, grants: &[&str]) -> String {
        let user = format!("{}_{purpose}", self.name);
        let grants: String = grants.iter().map(|grant| format!("; GRANT {grant} TO {user}")).collect();
        self.run(&format!("CREATE USER {user} IDENTIFIED BY '{PASSWORD}'{grants}"));
        user
    }

    pub fn url(&self) -> String {
        self.url_for(MYSQL_ADMIN, self.server.port())
    }

    pub fn url_for(&self, user: &str, port: u16) -> String {
        format!("mysql://{user}:{PASSWORD}@127.0.0.1:{port}/{}", self.name)
    }

    pub fn try_session(&self) -> Result<MysqlSession, String> {
        MysqlSession::open(&self.server, Some(&self.name))
    }

    pub fn session(&self) -> MysqlSession {
        self.try_session().expect("the server answers")
    }

    /// Over TCP, as a user with the kit's password.
    pub fn session_as(&self, user: &str) -> MysqlSession {
        let options = OptsBuilder::new().ip_or_hostname(Some("127.0.0.1")).tcp_port(self.server.port());
        let options = options.prefer_socket(false).user(Some(user)).pass(Some(PASSWORD));
        MysqlSession::with(options.db_name(Some(&self.name))).expect("the server answers")
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.rows(sql);
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Rows {
        self.session().rows(sql)
    }

    /// The first column of every row, as text.
    #[track_caller]
    pub fn column(&self, sql: &str) -> Vec<String> {
        rows::first_column(self.rows(sql))
    }

    /// The first column of the last row, as text.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.column(sql).pop().expect("the query gives a row")
    }

    /// A client program such as `mariadb` or `mariadb-dump`, logged in as root. It is told no database.
    pub fn client_program(&self, name: &str) -> Command {
        let mut command = self.server.command(&mysql_program(name));
        command.arg("--user=root").arg(format!("--socket={}", self.server.socket().display()));
        command
    }
}

/// In utf8mb4, with autocommit and the server's `sql_mode`.
pub struct MysqlSession(pub Conn);

impl MysqlSession {
    pub(super) fn open(server: &MysqlServer, database: Option<&str>) -> Result<Self, String> {
        Self::with(OptsBuilder::new().socket(server.socket().to_str()).user(Some("root")).db_name(database))
    }

    fn with(options: OptsBuilder) -> Result<Self, String> {
        // A statement that the product blocks fails its test, and does not hang it.
        let options = options.init(vec!["SET NAMES utf8mb4, lock_wait_timeout = 60"]);
        Conn::new(options).map(Self).map_err(|error| error.to_string())
    }

    /// Runs any number of statements, and gives the rows of them all.
    pub fn try_rows(&mut self, sql: &str) -> Result<Rows, String> {
        self.query(sql).map_err(|error| error.to_string())
    }

    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Rows {
        rows::expect(self.try_rows(sql), sql)
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.rows(sql);
    }

    fn query(&mut self, sql: &str) -> mysql::Result<Rows> {
        let (mut all, mut results) = (Rows::new(), self.0.query_iter(sql)?);
        while let Some(set) = results.iter() {
            for row in set {
                let row = row?;
                let columns = row.columns();
                all.push(row.unwrap().into_iter().zip(&*columns).map(text).collect());
            }
        }
        Ok(all)
    }
}

fn text((value, column): (Value, &Column)) -> Option<String> {
    const BINARY_CHARSET: u16 = 63;
    let Value::Bytes(bytes) = value else { return None };
    let kind = column.column_type();
    let is_string = kind.is_character_type() || kind.is_geometry_type() || kind == ColumnType::MYSQL_TYPE_BIT;
    Some(match is_string && column.character_set() == BINARY_CHARSET {
        true => rows::hex(&bytes),
        false => String::from_utf8_lossy(&bytes).into_owned(),
    })
}
