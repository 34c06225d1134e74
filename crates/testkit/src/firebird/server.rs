//! Debian's Firebird 3 in a temporary directory, on a loopback port.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use nix::sys::signal::Signal;

use crate::daemon::Daemon;
use crate::programs;
use crate::server::PASSWORD;

pub const FIREBIRD_ADMIN: &str = "SYSDBA";

pub struct FirebirdServer {
    daemon: Daemon,
    /// Held while an empty database is made.
    templates: Mutex<()>,
}

impl FirebirdServer {
    /// The one server for all tests that do not disturb it.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<FirebirdServer>> = LazyLock::new(|| FirebirdServer::start(&[]));
        Arc::clone(&SHARED)
    }

    /// A new server. Each setting is a line of `firebird.conf`.
    pub fn start(settings: &[&str]) -> Arc<Self> {
        let server = Self { daemon: Daemon::new("firebird"), templates: Mutex::default() };
        let (home, package) = (server.directory(), package_directory());
        let parts = ["plugins", "intl", "plugins.conf", "firebird.msg"].map(|part| package.join(part));
        programs::run(Command::new("cp").arg("-rL").args(parts).arg(home));
        fs::create_dir(home.join("lock")).unwrap();
        let security = home.join("security3.fdb").display().to_string();
        fs::write(home.join("databases.conf"), "").unwrap();
        server.configure(&[
            &format!("RemoteServicePort = {}", server.port()),
            "RemoteBindAddress = 127.0.0.1",
            &format!("SecurityDatabase = {security}"),
        ]);
        server.configure(settings);
        server.make_file(
            Path::new(&security),
            3,
            &format!("; CREATE USER {FIREBIRD_ADMIN} PASSWORD '{PASSWORD}' USING PLUGIN Srp; ALTER DATABASE SET LINGER TO 600"),
        );
        server.start_again();
        Arc::new(server)
    }

    pub fn port(&self) -> u16 {
        self.daemon.port
    }

    /// Holds the settings and the databases.
    pub fn directory(&self) -> &Path {
        &self.daemon.directory
    }

    /// Adds lines to `firebird.conf`, for the next start.
    pub fn configure(&self, settings: &[&str]) {
        let file = File::options().create(true).append(true).open(self.directory().join("firebird.conf"));
        writeln!(file.unwrap(), "{}", settings.join("\n")).unwrap();
    }

    /// Kills the server with SIGKILL. What it had committed is in the kernel's cache.
    pub fn crash(&self) {
        self.daemon.stop(Signal::SIGKILL);
    }

    pub fn shut_down(&self) {
        self.daemon.stop(Signal::SIGTERM);
    }

    /// Starts the server on its old port, after [`Self::crash`] or [`Self::shut_down`].
    pub fn start_again(&self) {
        let is_ready = || TcpStream::connect(("127.0.0.1", self.port())).is_ok();
        self.daemon.boot(self.program("/usr/sbin/firebird"), is_ready);
    }

    pub fn restart(&self) {
        self.shut_down();
        self.start_again();
    }

    /// A program such as `isql-fb`, `gbak` or `gfix`, which logs in as SYSDBA.
    pub fn program(&self, name: &str) -> Command {
        let (mut command, home) = (self.daemon.command(name), self.directory());
        command.env("FIREBIRD", home).env("FIREBIRD_MSG", home).env("FIREBIRD_TMP", home);
        command.env("FIREBIRD_LOCK", home.join("lock"));
        command.env("ISC_USER", FIREBIRD_ADMIN).env("ISC_PASSWORD", PASSWORD);
        command
    }

    /// An empty database to copy, as making one waits for the disk hundreds of times.
    pub(super) fn template(&self, charset: &str, dialect: u8) -> PathBuf {
        let _alone = self.templates.lock().unwrap();
        let path = self.directory().join(format!("empty-{charset}-{dialect}.fdb"));
        if !path.exists() {
            self.make_file(&path, dialect, &format!("PAGE_SIZE 8192 DEFAULT CHARACTER SET {charset}"));
        }
        path
    }

    /// With the embedded engine, and without forced writes.
    fn make_file(&self, path: &Path, dialect: u8, rest: &str) {
        let script = path.with_extension("sql");
        let sql =
            format!("SET SQL DIALECT {dialect}; CREATE DATABASE '{}' {rest}; COMMIT;\n", path.display());
        fs::write(&script, sql).unwrap();
        programs::run(self.program("isql-fb").args(["-q", "-b", "-i"]).arg(script));
        programs::run(self.program("gfix").args(["-write", "async"]).arg(path));
    }
}

fn package_directory() -> PathBuf {
    let candidates =
        fs::read_dir("/usr/lib").unwrap().flatten().map(|entry| entry.path().join("firebird/3.0"));
    let found = candidates.into_iter().find(|directory| directory.join("plugins").exists());
    found.expect("Firebird 3 is missing: run scripts/test")
}
