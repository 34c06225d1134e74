//! A MariaDB or MySQL server in a temporary directory, on a loopback port.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use nix::sys::signal::Signal;
use nix::unistd::Uid;

use super::database::MysqlSession;
use crate::daemon::Daemon;
use crate::programs;
use crate::server::PASSWORD;

/// Has every privilege, and the kit's password.
pub const MYSQL_ADMIN: &str = "admin";

const BIN_VARIABLE: &str = "ROWCAST_TEST_MYSQL_BIN";

/// What a killed process wrote is still in the kernel's cache, so crash tests need no fsync.
const SETTINGS: &[&str] = &[
    "--bind-address=127.0.0.1",
    "--skip-name-resolve",
    "--server-id=1",
    "--log-bin=binlog",
    "--binlog-format=ROW",
    "--sync-binlog=0",
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-flush-method=nosync",
    "--innodb-use-native-aio=0",
    "--performance-schema=OFF",
    "--max-allowed-packet=64M",
    "--max-connections=500",
    "--default-time-zone=+00:00",
];
const MARIADB_SETTINGS: &[&str] = &["--debug-no-sync", "--innodb-log-file-size=32M"];
const MYSQL_SETTINGS: &[&str] = &["--mysqlx=OFF", "--gtid-mode=ON", "--enforce-gtid-consistency=ON"];

pub struct MysqlServer {
    daemon: Daemon,
    program: PathBuf,
    settings: Mutex<Vec<String>>,
}

impl MysqlServer {
    /// The one server for all tests that do not disturb it. Its binlog holds the changes of them all.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<MysqlServer>> = LazyLock::new(|| MysqlServer::start(&[]));
        Arc::clone(&SHARED)
    }

    /// A new server, from `ROWCAST_TEST_MYSQL_BIN` or else Debian's MariaDB. Each setting is an option of its
    /// command line, such as `--binlog-format=STATEMENT`, and overrides the kit's.
    pub fn start(settings: &[&str]) -> Arc<Self> {
        let (daemon, program) = (Daemon::new("mysql"), server_program());
        let server = Self { daemon, program, settings: Mutex::default() };
        server.configure(SETTINGS);
        server.configure(if server.is_mariadb() { MARIADB_SETTINGS } else { MYSQL_SETTINGS });
        server.configure(settings);
        server.make_data_directory(settings);
        server.start_again();
        server.root_session().run(&format!(
            "SET sql_log_bin = 0; CREATE USER {MYSQL_ADMIN} IDENTIFIED BY '{PASSWORD}';
             GRANT ALL ON *.* TO {MYSQL_ADMIN} WITH GRANT OPTION"
        ));
        Arc::new(server)
    }

    pub fn is_mariadb(&self) -> bool {
        self.program.ends_with("mariadbd")
    }

    pub fn port(&self) -> u16 {
        self.daemon.port
    }

    /// Holds the Unix socket, and the tables and binlogs in `data`.
    pub fn directory(&self) -> &Path {
        &self.daemon.directory
    }

    pub fn socket(&self) -> PathBuf {
        self.directory().join("socket")
    }

    pub fn log(&self) -> String {
        self.daemon.log()
    }

    /// Adds options, for the next start.
    pub fn configure(&self, settings: &[&str]) {
        self.settings.lock().unwrap().extend(settings.iter().map(ToString::to_string));
    }

    /// In no database.
    pub fn root_session(&self) -> MysqlSession {
        MysqlSession::open(self, None).expect("the server answers")
    }

    /// By GTIDs, from the first. The two need different server ids.
    pub fn replicate_from(&self, primary: &Self) {
        let port = primary.port();
        self.root_session().run(&match self.is_mariadb() {
            true => format!(
                "CHANGE MASTER TO master_host = '127.0.0.1', master_port = {port}, master_user = '{MYSQL_ADMIN}',
                 master_password = '{PASSWORD}', master_use_gtid = slave_pos; START SLAVE"
            ),
            false => format!(
                "CHANGE REPLICATION SOURCE TO source_host = '127.0.0.1', source_port = {port}, source_user = '{MYSQL_ADMIN}',
                 source_password = '{PASSWORD}', source_auto_position = 1, get_source_public_key = 1; START REPLICA"
            ),
        });
    }

    /// Kills the server with SIGKILL.
    pub fn crash(&self) {
        self.daemon.stop(Signal::SIGKILL);
    }

    pub fn shut_down(&self) {
        self.daemon.stop(Signal::SIGTERM);
    }

    /// Starts the server on its old port, after [`Self::crash`] or [`Self::shut_down`].
    pub fn start_again(&self) {
        let mut command = self.on_data(&self.program);
        command.arg(format!("--port={}", self.port())).arg(format!("--socket={}", self.socket().display()));
        command.args(&*self.settings.lock().unwrap());
        self.daemon.boot(command, || MysqlSession::open(self, None).is_ok());
    }

    pub fn restart(&self) {
        self.shut_down();
        self.start_again();
    }

    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = self.daemon.command(program);
        command.arg("--no-defaults");
        command
    }

    fn on_data(&self, program: &Path) -> Command {
        let mut command = self.command(program);
        command.arg(format!("--datadir={}/data", self.directory().display()));
        // A server that starts deletes the temporary tables that it finds, another's too.
        command.arg(format!("--tmpdir={}", self.directory().display()));
        command.args(Uid::effective().is_root().then_some("--user=root"));
        command
    }

    fn make_data_directory(&self, settings: &[&str]) {
        let mut command;
        if self.is_mariadb() {
            command = self.on_data(&mysql_program("mariadb-install-db"));
            command.args([
                "--auth-root-authentication-method=normal",
                "--skip-test-db",
                "--skip-name-resolve",
            ]);
            command.args(MARIADB_SETTINGS);
        } else {
            command = self.on_data(&self.program);
            command.arg("--initialize-insecure");
        }
        // MySQL refuses to start with another value than it was initialised with.
        command.args(settings.iter().filter(|setting| setting.starts_with("--lower")));
        programs::run(command.args(["--innodb-flush-method=nosync", "--innodb-use-native-aio=0"]));
    }
}

fn server_program() -> PathBuf {
    let directory = std::env::var_os(BIN_VARIABLE).map_or("/usr/sbin".into(), PathBuf::from);
    let found =
        ["mariadbd", "mysqld"].map(|name| directory.join(name)).into_iter().find(|path| path.exists());
    found.unwrap_or_else(|| {
        panic!("MariaDB is missing: run scripts/test, or set {BIN_VARIABLE} to its directory")
    })
}

/// The path of a program such as `mariadb-binlog`: in `ROWCAST_TEST_MYSQL_BIN`, or else Debian's.
pub fn mysql_program(name: &str) -> PathBuf {
    let directories =
        std::env::var_os(BIN_VARIABLE).map(PathBuf::from).into_iter().chain(["/usr/bin".into()]);
    let found = directories.map(|directory| directory.join(name)).find(|path| path.exists());
    found.unwrap_or_else(|| panic!("{name} is missing: run scripts/test"))
}
