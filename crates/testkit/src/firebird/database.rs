//! One test's database.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::server::{FIREBIRD_ADMIN, FirebirdServer};
use super::session::FirebirdSession;
use crate::programs;
use crate::rows::{self, Rows};
use crate::server::PASSWORD;

/// Each call opens its own session as SYSDBA, so none is lost to a restart.
pub struct FirebirdDatabase {
    pub server: Arc<FirebirdServer>,
    pub name: String,
    pub dialect: u8,
}

impl FirebirdDatabase {
    /// A new UTF8 database on the shared server.
    pub fn shared() -> Self {
        Self::create(&FirebirdServer::shared(), "UTF8", 3)
    }

    /// A new UTF8 database on a server of its own.
    pub fn dedicated(settings: &[&str]) -> Self {
        Self::create(&FirebirdServer::start(settings), "UTF8", 3)
    }

    pub fn create(server: &Arc<FirebirdServer>, charset: &str, dialect: u8) -> Self {
        let database = Self::missing(server, dialect);
        std::fs::copy(server.template(charset, dialect), database.path()).unwrap();
        database
    }

    /// A path with no file yet.
    pub fn missing(server: &Arc<FirebirdServer>, dialect: u8) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        Self {
            server: Arc::clone(server),
            name: format!("db{}", MADE.fetch_add(1, Ordering::Relaxed)),
            dialect,
        }
    }

    /// A copy by `gbak`'s backup and restore, which numbers tables and transactions anew.
    pub fn restored(&self) -> Self {
        let copy = Self::missing(&self.server, self.dialect);
        let backup = copy.path().with_extension("fbk");
        self.back_up(&backup);
        copy.filled_from(&backup)
    }

    /// Through a pipe, as the server's account may not reach the file.
    pub fn back_up(&self, file: &Path) {
        let file = File::create(file).unwrap();
        programs::run(self.server.program("gbak").args(["-b", &self.address(), "stdout"]).stdout(file));
    }

    /// On the shared server, of a database in dialect 3.
    pub fn from_backup(file: &Path) -> Self {
        Self::missing(&FirebirdServer::shared(), 3).filled_from(file)
    }

    fn filled_from(self, file: &Path) -> Self {
        let file = File::open(file).unwrap();
        programs::run(self.server.program("gbak").args(["-c", "stdin", &self.address()]).stdin(file));
        self
    }

    /// Makes a user with the kit's password and no privilege, and returns its name.
    pub fn create_user(&self, purpose: &str) -> String {
        let user = format!("{}_{purpose}", self.name).to_uppercase();
        self.run(&format!("CREATE USER {user} PASSWORD '{PASSWORD}' USING PLUGIN Srp"));
        user
    }

    pub fn path(&self) -> PathBuf {
        self.server.directory().join(format!("{}.fdb", self.name))
    }

    /// As Firebird's own programs name it.
    pub fn address(&self) -> String {
        format!("127.0.0.1/{}:{}", self.server.port(), self.path().display())
    }

    pub fn url(&self) -> String {
        self.url_for(FIREBIRD_ADMIN, self.server.port())
    }

    pub fn url_for(&self, user: &str, port: u16) -> String {
        format!("firebird://{user}:{PASSWORD}@127.0.0.1:{port}/{}", self.path().display())
    }

    pub fn try_session(&self) -> Result<FirebirdSession, String> {
        FirebirdSession::open(self, FIREBIRD_ADMIN)
    }

    pub fn session(&self) -> FirebirdSession {
        self.session_as(FIREBIRD_ADMIN)
    }

    pub fn session_as(&self, user: &str) -> FirebirdSession {
        FirebirdSession::open(self, user).expect("the server answers")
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
}

impl Drop for FirebirdDatabase {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.path());
    }
}
