//! Bucardo, with its own database on the private server and all its files in a temporary directory.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_testkit::{Database, PASSWORD, SUPERUSER, Server, program};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(300);
/// The daemon detaches itself. This stops it when stdin closes, which it does however the benchmark ends.
const WATCHDOG: &str = r#"read -r _; : > "$1/fullstopbucardo""#;

pub struct Bucardo {
    control: Database,
    directory: TempDir,
}

impl Bucardo {
    pub fn install(server: &Arc<Server>) -> Self {
        let database =
            |name: &str| Database { server: Arc::clone(server), name: name.into(), role: SUPERUSER.into() };
        database("postgres").run(&format!("CREATE ROLE bucardo LOGIN SUPERUSER PASSWORD '{PASSWORD}'"));
        let bucardo = Self {
            control: database("bucardo"),
            directory: tempfile::tempdir().expect("a temporary directory"),
        };
        let (directory, socket, port) =
            (bucardo.directory.path().display(), server.directory().display(), server.port());
        let settings = format!(
            "dbhost = {socket}\ndbport = {port}\ndbname = bucardo\ndbuser = bucardo\npiddir = {directory}\nlogdest = {directory}\n"
        );
        fs::write(bucardo.directory.path().join("bucardorc"), settings).unwrap();
        bucardo.run("install --batch --dbname postgres");
        bucardo.control.run(&format!(
            "UPDATE bucardo.bucardo_config SET setting = '{directory}/' || name
             WHERE name IN ('reason_file', 'warning_file', 'log_conflict_file')"
        ));
        bucardo
    }

    /// Replicates the table both ways, when kicked. Returns the name of the sync.
    pub fn add_pair(&self, a: &Database, b: &Database) -> String {
        for Database { name, server, .. } in [a, b] {
            let port = server.port();
            self.run(&format!(
                "add db {name} dbname={name} host=127.0.0.1 port={port} user=bucardo pass={PASSWORD}"
            ));
        }
        let (a, b) = (&a.name, &b.name);
        self.run(&format!("add table public.wide db={a} relgroup={a}"));
        self.run(&format!(
            "add sync {a} relgroup={a} dbs={a}:source,{b}:source autokick=0 conflict_strategy=bucardo_latest"
        ));
        a.clone()
    }

    /// Returns once every sync can be kicked.
    pub fn start(&self, syncs: &[String]) -> Daemon<'_> {
        let mut watchdog = Command::new("sh");
        watchdog
            .args(["-c", WATCHDOG, "sh"])
            .arg(self.directory.path())
            .stdin(Stdio::piped())
            .process_group(0);
        let daemon = Daemon { bucardo: self, watchdog: watchdog.spawn().expect("sh starts") };
        self.run("start");
        for sync in syncs {
            let pid_file = self.directory.path().join(format!("bucardo.ctl.sync.{sync}.pid"));
            self.wait_until("Bucardo has started", || pid_file.exists());
        }
        daemon
    }

    fn run(&self, arguments: &str) {
        let directory = self.directory.path();
        let mut command = Command::new("bucardo");
        command
            .arg("--bucardorc")
            .arg(directory.join("bucardorc"))
            .args(arguments.split(' '))
            .current_dir(directory);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", directory);
        command.env("PGBINDIR", program("psql").parent().unwrap());
        // The daemon would hold a pipe open.
        let output = File::options().create(true).append(true).open(directory.join("output")).unwrap();
        let status = command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output).status();
        assert!(status.expect("bucardo runs").success(), "bucardo {arguments} failed:\n{}", self.logs());
    }

    fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !condition() {
            assert!(Instant::now() < deadline, "timed out waiting until {what}:\n{}", self.logs());
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    fn logs(&self) -> String {
        ["output", "log.bucardo"]
            .map(|name| fs::read_to_string(self.directory.path().join(name)).unwrap_or_default())
            .concat()
    }
}

pub struct Daemon<'a> {
    bucardo: &'a Bucardo,
    watchdog: Child,
}

impl Daemon<'_> {
    /// The seconds that the sync took by Bucardo's own clock, which leaves out its start, its connecting and
    /// its wait for the kick.
    pub fn kick(&self, sync: &str) -> f64 {
        self.bucardo.run(&format!("kick {sync} 0"));
        let query = format!(
            "SELECT extract(epoch FROM ended - started) FROM bucardo.syncrun WHERE sync = '{sync}' AND lastgood AND inserts > 0"
        );
        let mut seconds = None;
        self.bucardo.wait_until("Bucardo has synced", || {
            seconds = self.bucardo.control.column(&query).pop();
            seconds.is_some()
        });
        seconds.unwrap().parse().unwrap()
    }
}

impl Drop for Daemon<'_> {
    fn drop(&mut self) {
        // Waiting closes its stdin.
        let _ = self.watchdog.wait();
        let pid_file = self.bucardo.directory.path().join("bucardo.mcp.pid");
        let deadline = Instant::now() + Duration::from_secs(30);
        while pid_file.exists() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}
