//! Runs `rowcast serve` on ports of its own. `requests.rs` talks to it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use serde_json::Value;
use tempfile::TempDir;

use super::ports::Port;
use super::process::{Launch, Output, Running, rowcast};

pub const ADMIN_PASSWORD: &str = "admin-s3cret";

/// A server that is killed when this is dropped. Threads may share it, also to kill and restart it.
pub struct Served {
    process: Mutex<Process>,
    sql: Port,
    http: Port,
    directory: TempDir,
}

#[derive(Default)]
struct Process {
    /// The sender keeps the thread that started the process alive, as the process dies with it.
    running: Option<(Running, mpsc::Sender<()>)>,
    earlier_logs: String,
}

impl Served {
    /// Each source is a name and a URL.
    #[track_caller]
    pub fn with_sources(sources: &[(&str, impl AsRef<str>)]) -> Self {
        let section = |name, url: &str| format!("[sources.{name}]\nurl = {}\n", Value::from(url));
        Self::with_config(sources.iter().map(|(name, url)| section(name, url.as_ref())).collect::<String>())
    }

    /// The data directory, the admin password and both addresses are added. `[listen]` may hold other keys.
    #[track_caller]
    pub fn with_config(config: impl AsRef<str>) -> Self {
        let served = Self::unstarted(config);
        served.restart();
        served
    }

    /// Only writes the config; [`Self::restart`] starts the server.
    pub fn unstarted(config: impl AsRef<str>) -> Self {
        let (sql, http, config) = (Port::claim(), Port::claim(), config.as_ref());
        let listen =
            format!("[listen]\nsql = \"127.0.0.1:{}\"\nhttp = \"127.0.0.1:{}\"", sql.number, http.number);
        let rest = match config.contains("[listen]") {
            true => config.replacen("[listen]", &listen, 1),
            false => format!("{config}\n{listen}\n"),
        };
        let served = Self { process: Mutex::default(), sql, http, directory: tempfile::tempdir().unwrap() };
        let config = format!("data_dir = \"data\"\nadmin_password = \"{ADMIN_PASSWORD}\"\n{rest}");
        fs::write(served.config_path(), config).unwrap();
        served
    }

    /// Starts the server on the same ports, and waits until it listens. One that still runs is stopped first.
    #[track_caller]
    pub fn restart(&self) {
        if self.is_running() {
            assert!(self.terminate().success(), "{}", self.log_text());
        }
        let launch = self.command(["serve"]);
        let (started, wait_for_start) = mpsc::channel();
        let (keep_alive, wait_for_end) = mpsc::channel::<()>();
        std::thread::spawn(move || {
            let _ = started.send(launch.start());
            let _ = wait_for_end.recv();
        });
        let mut running = wait_for_start.recv().unwrap();
        running.wait_for_stderr("listening");
        self.process().running = Some((running, keep_alive));
    }

    /// As `kill -9`.
    #[track_caller]
    pub fn kill(&self) {
        self.end(Running::kill);
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn terminate(&self) -> std::process::ExitStatus {
        let code = self.end(Running::stop);
        std::os::unix::process::ExitStatusExt::from_raw(if code < 0 { -code } else { code << 8 })
    }

    #[track_caller]
    fn end(&self, how: fn(Running) -> Output) -> i32 {
        let (running, _keep_alive) = self.process().running.take().expect("the server is running");
        let output = how(running);
        self.process().earlier_logs += &output.stderr;
        output.code
    }

    pub fn is_running(&self) -> bool {
        self.process().running.is_some()
    }

    /// Rewrites the config, for the next start.
    pub fn edit_config(&self, edit: impl FnOnce(String) -> String) {
        fs::write(self.config_path(), edit(self.config_text())).unwrap();
    }

    pub fn config_text(&self) -> String {
        fs::read_to_string(self.config_path()).unwrap()
    }

    /// A command of the binary, with `-c` and this server's config after its arguments.
    pub fn command<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Launch {
        rowcast(arguments).args(["-c"]).args([self.config_path()])
    }

    pub fn sql_port(&self) -> u16 {
        self.sql.number
    }

    pub fn http_port(&self) -> u16 {
        self.http.number
    }

    /// With no slash at its end.
    pub fn http_url(&self) -> String {
        let scheme = if self.config_text().contains("tls_cert") { "https" } else { "http" };
        format!("{scheme}://127.0.0.1:{}", self.http.number)
    }

    /// Holds the config, so relative paths start here.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn config_path(&self) -> PathBuf {
        self.directory().join("rowcast.toml")
    }

    pub fn data_dir(&self) -> PathBuf {
        self.directory().join("data")
    }

    pub fn pid(&self) -> u32 {
        self.process().running.as_ref().expect("the server is running").0.pid()
    }

    /// The most memory that this run of the server has held so far.
    pub fn peak_memory_bytes(&self) -> u64 {
        self.process().running.as_ref().expect("the server is running").0.peak_memory_bytes()
    }

    /// The stderr of every run so far.
    pub fn log_text(&self) -> String {
        let process = self.process();
        let latest = process.running.as_ref().map(|(running, _)| running.stderr());
        format!("{}{}", process.earlier_logs, latest.unwrap_or_default())
    }

    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let log = self.log_text();
        self.process().running = None;
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            eprintln!("the server's log ends:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
