//! A PostgreSQL server in a temporary directory, on a loopback port.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};

use crate::programs;

pub const SUPERUSER: &str = "postgres";
/// The password of every role that the kit makes.
pub const PASSWORD: &str = "s3cret-word";

const PATIENCE: Duration = Duration::from_secs(90);
const POLL_EVERY: Duration = Duration::from_millis(10);

/// `fsync` can be off even for crash tests, as what a killed process wrote is still in the kernel's cache.
const SETTINGS: &[&str] = &[
    "listen_addresses = '127.0.0.1'",
    "wal_level = logical",
    "max_replication_slots = 64",
    "max_wal_senders = 64",
    "max_prepared_transactions = 8",
    "fsync = off",
    // It would visit the database of every test so far, once a minute.
    "autovacuum = off",
    "timezone = 'UTC'",
    "dynamic_shared_memory_type = mmap",
];

/// Its stdin closes when this process ends in any way, which no destructor can promise.
const WATCHDOG: &str = r#"read -r _; "$1" stop -D "$2/data" -m immediate; rm -rf "$2""#;

pub struct Server {
    directory: PathBuf,
    port: u16,
    /// PostgreSQL refuses to run as root, so root lends it another account.
    account: Option<User>,
    postmaster: Mutex<Option<Child>>,
    watchdog: Option<Child>,
}

impl Server {
    /// The one server for all tests that neither disturb it nor keep a transaction open. Making a slot waits
    /// for the open transactions of every database.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Server>> = LazyLock::new(|| Server::start(&[]));
        Arc::clone(&SHARED)
    }

    /// A new server. Each setting is a line of `postgresql.conf`.
    pub fn start(settings: &[&str]) -> Arc<Self> {
        let server = Self::without_data();
        let password_file = server.write_file("password", PASSWORD);
        let mut initdb = server.as_account(programs::command("initdb"));
        initdb.args(["-D", "data", "-U", SUPERUSER, "-E", "UTF8", "--locale=C", "--no-sync"]);
        initdb.args(["--auth-host=scram-sha-256", "--auth-local=trust", "--pwfile"]).arg(password_file);
        programs::run(&mut initdb);
        server.configure(SETTINGS);
        server.configure(settings);
        server.boot()
    }

    /// A copy that streams from this server, through a new physical slot.
    pub fn start_standby(&self, slot: &str) -> Arc<Self> {
        let standby = Self::without_data();
        let mut backup = standby.as_account(programs::command("pg_basebackup"));
        backup.args(["-D", "data", "-U", SUPERUSER, "-d", "dbname=postgres", "-p", &self.port.to_string()]);
        backup.args([
            "--checkpoint=fast",
            "--no-sync",
            "--write-recovery-conf",
            "--create-slot",
            "--slot",
            slot,
        ]);
        programs::run(backup.arg("-h").arg(&self.directory));
        standby.boot()
    }

    fn without_data() -> Self {
        let directory = tempfile::Builder::new().prefix("rowcast-pg-").tempdir().unwrap().keep();
        fs::set_permissions(&directory, Permissions::from_mode(0o700)).unwrap();
        let account = Uid::effective().is_root().then(unprivileged_account);
        let mut server =
            Self { directory, port: free_port(), account, postmaster: Mutex::new(None), watchdog: None };
        server.hand_over(&server.directory);
        server.watchdog = Some(server.start_watchdog());
        server
    }

    fn boot(mut self) -> Arc<Self> {
        // Another process may take the port between our look at it and the server's.
        for _ in 0..5 {
            if self.try_to_boot() {
                return Arc::new(self);
            }
            self.port = free_port();
        }
        panic!("PostgreSQL does not start:\n{}", self.log());
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Holds the Unix socket, and the cluster in `data`.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.directory.join("log")).unwrap_or_default()).into_owned()
    }

    /// Writes a file that only the server can read, such as a key or `data/pg_hba.conf`.
    pub fn write_file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.directory.join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        self.hand_over(&path);
        path
    }

    /// Adds lines to `postgresql.conf`, for the next start.
    pub fn configure(&self, settings: &[&str]) {
        let mut file =
            File::options().append(true).open(self.directory.join("data/postgresql.conf")).unwrap();
        writeln!(file, "{}", settings.join("\n")).unwrap();
    }

    /// Kills every process of the server with SIGKILL.
    pub fn crash(&self) {
        let mut postmaster = self.postmaster.lock().unwrap().take().expect("the server is running");
        let pid = Pid::from_raw(postmaster.id() as i32);
        // Stopped, it can neither fork nor reap, so its children's ids stay theirs.
        kill(pid, Signal::SIGSTOP).unwrap();
        for child in children_of(pid) {
            let _ = kill(child, Signal::SIGKILL);
        }
        postmaster.kill().unwrap();
        postmaster.wait().unwrap();
    }

    /// A fast shutdown, which waits for replication clients to confirm what they were sent.
    pub fn shut_down(&self) {
        let mut postmaster = self.postmaster.lock().unwrap().take().expect("the server is running");
        kill(Pid::from_raw(postmaster.id() as i32), Signal::SIGINT).unwrap();
        self.wait_until("shut down", || postmaster.try_wait().unwrap().is_some());
    }

    /// Starts the server on its old port, after [`Self::crash`] or [`Self::shut_down`].
    pub fn start_again(&self) {
        // It refuses while a killed process still holds the shared memory.
        self.wait_until("start again", || self.try_to_boot());
    }

    pub fn restart(&self) {
        self.shut_down();
        self.start_again();
    }

    fn try_to_boot(&self) -> bool {
        let log = File::options().create(true).append(true).open(self.directory.join("log")).unwrap();
        let mut command = self.as_account(programs::command("postgres"));
        command.args(["-D", "data", "-p", &self.port.to_string(), "-k"]).arg(&self.directory);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        let mut slot = self.postmaster.lock().unwrap();
        let postmaster = slot.insert(command.spawn().expect("postgres runs"));
        let mut is_ready = false;
        self.wait_until("become ready", || {
            let status = fs::read_to_string(self.directory.join("data/postmaster.pid")).unwrap_or_default();
            is_ready =
                status.starts_with(&format!("{}\n", postmaster.id())) && status.trim_end().ends_with("ready");
            is_ready || postmaster.try_wait().unwrap().is_some()
        });
        is_ready
    }

    fn start_watchdog(&self) -> Child {
        let mut shell = self.as_account(Command::new("sh"));
        shell.args(["-c", WATCHDOG, "watchdog"]).arg(programs::program("pg_ctl")).arg(&self.directory);
        // In a group of its own, it outlives a Ctrl-C.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.spawn().expect("sh runs")
    }

    fn as_account(&self, mut command: Command) -> Command {
        if let Some(account) = &self.account {
            command.uid(account.uid.as_raw()).gid(account.gid.as_raw());
        }
        command.current_dir(&self.directory);
        command
    }

    fn hand_over(&self, path: &Path) {
        if let Some(account) = &self.account {
            chown(path, Some(account.uid.as_raw()), Some(account.gid.as_raw())).unwrap();
        }
    }

    fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !condition() {
            assert!(Instant::now() < deadline, "PostgreSQL did not {what}:\n{}", self.log());
            std::thread::sleep(POLL_EVERY);
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(Some(postmaster)) = self.postmaster.get_mut()
            && let Ok(None) = postmaster.try_wait()
        {
            let _ = kill(Pid::from_raw(postmaster.id() as i32), Signal::SIGQUIT);
            let _ = postmaster.wait();
        }
        // What a crash left names a process id that may be another program's by now.
        let _ = fs::remove_file(self.directory.join("data/postmaster.pid"));
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.wait();
        }
    }
}

fn unprivileged_account() -> User {
    let account = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
    account.expect("root needs an account named postgres or nobody to run PostgreSQL")
}

/// A port below those that the kernel hands out, so that no connection takes it while a server is down.
pub(crate) fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let start = std::process::id().wrapping_mul(211) % 12_000;
    let ports =
        (0..12_000).map(|_| 20_000 + ((start + TAKEN.fetch_add(1, Ordering::Relaxed)) % 12_000) as u16);
    ports.into_iter().find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a port is free")
}

fn children_of(parent: Pid) -> Vec<Pid> {
    let listing = Command::new("pgrep").args(["-P", &parent.to_string()]).output().expect("pgrep runs");
    String::from_utf8_lossy(&listing.stdout)
        .lines()
        .map(|line| Pid::from_raw(line.parse().unwrap()))
        .collect()
}
