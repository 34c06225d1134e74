//! One test's database, and the role that works in it.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use postgres::{Client, NoTls, SimpleQueryMessage};

use crate::programs;
use crate::server::{PASSWORD, SUPERUSER, Server};

/// Each call opens its own session, so none is lost to a restart, and each call is one transaction.
pub struct Database {
    pub server: Arc<Server>,
    pub name: String,
    pub role: String,
}

impl Database {
    /// A new database on the shared server, used by the superuser.
    pub fn shared() -> Self {
        Self::create(&Server::shared(), "")
    }

    /// A new database on a server of its own, used by the superuser.
    pub fn dedicated(settings: &[&str]) -> Self {
        Self::create(&Server::start(settings), "")
    }

    /// `options` are those of `CREATE DATABASE`.
    pub fn create(server: &Arc<Server>, options: &str) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("db{}", MADE.fetch_add(1, Ordering::Relaxed));
        let mut session = connect(server, "postgres", SUPERUSER).expect("the server answers");
        query(&mut session, &format!("CREATE DATABASE {name} TEMPLATE template0 {options}"));
        Self { server: Arc::clone(server), name, role: SUPERUSER.into() }
    }

    /// Hands the database to a role that has REPLICATION and no other power, as on a managed server.
    pub fn with_owner_role(mut self) -> Self {
        let (name, role) = (&self.name, format!("{}_owner", self.name));
        self.run_as(
            SUPERUSER,
            &format!(
                "CREATE ROLE {role} LOGIN REPLICATION PASSWORD '{PASSWORD}'; ALTER DATABASE {name} OWNER TO {role}"
            ),
        );
        self.role = role;
        self
    }

    /// Makes a role that can log in, and returns its name. Roles belong to the whole server.
    pub fn create_role(&self, purpose: &str, options: &str) -> String {
        let role = format!("{}_{purpose}", self.name);
        self.run_as(SUPERUSER, &format!("CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}' {options}"));
        role
    }

    pub fn url(&self) -> String {
        self.url_for(&self.role, self.server.port())
    }

    pub fn url_for(&self, role: &str, port: u16) -> String {
        format!("postgres://{role}:{PASSWORD}@127.0.0.1:{port}/{}", self.name)
    }

    pub fn try_session(&self) -> Result<Client, postgres::Error> {
        connect(&self.server, &self.name, &self.role)
    }

    pub fn session(&self) -> Client {
        self.try_session().expect("the server answers")
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.column(sql);
    }

    #[track_caller]
    pub fn run_as(&self, role: &str, sql: &str) {
        query(&mut connect(&self.server, &self.name, role).expect("the server answers"), sql);
    }

    /// The first column of every row, as text.
    #[track_caller]
    pub fn column(&self, sql: &str) -> Vec<String> {
        query(&mut self.session(), sql)
    }

    /// The first column of the last row, as text.
    #[track_caller]
    pub fn value(&self, sql: &str) -> String {
        self.column(sql).pop().expect("the query gives a row")
    }

    #[track_caller]
    pub fn is_true(&self, condition: &str) -> bool {
        self.value(&format!("SELECT {condition}")) == "t"
    }

    /// The names of this database's replication slots.
    pub fn slots(&self) -> Vec<String> {
        self.column("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")
    }

    pub fn major_version(&self) -> u32 {
        self.value("SHOW server_version_num").parse::<u32>().unwrap() / 10_000
    }

    /// A client program such as `psql` or `pgbench`, set to reach this database over TCP.
    pub fn client_program(&self, name: &str) -> Command {
        let mut command = programs::command(name);
        command.env("PGHOST", "127.0.0.1").env("PGPORT", self.server.port().to_string());
        command.env("PGUSER", &self.role).env("PGPASSWORD", PASSWORD).env("PGDATABASE", &self.name);
        command
    }

    #[track_caller]
    pub fn run_program(&self, name: &str, args: &[&str]) {
        programs::run(self.client_program(name).args(args));
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // The shared server would run out of slots.
        if let Ok(mut session) = connect(&self.server, &self.name, SUPERUSER) {
            let _ = session.batch_execute(
                "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
                 WHERE database = current_database() AND NOT active",
            );
        }
    }
}

fn connect(server: &Server, database: &str, role: &str) -> Result<Client, postgres::Error> {
    let mut config = Client::configure();
    config.host_path(server.directory()).port(server.port()).dbname(database).user(role);
    // A statement that the product blocks fails its test, and does not hang it.
    config.application_name("test").options("-c lock_timeout=60s -c statement_timeout=0").connect(NoTls)
}

#[track_caller]
fn query(session: &mut Client, sql: &str) -> Vec<String> {
    let messages = match session.simple_query(sql) {
        Ok(messages) => messages,
        Err(error) => panic!("{error:?}\nin: {sql}"),
    };
    let first_value = |message: &SimpleQueryMessage| match message {
        SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
        _ => None,
    };
    messages.iter().filter_map(first_value).collect()
}
