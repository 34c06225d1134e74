//! A server that is one process, with a temporary directory. Both go when the test program ends.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::server::free_port;

const PATIENCE: Duration = Duration::from_secs(120);

/// Its stdin closes when this process ends in any way, which no destructor can promise.
const WATCHDOG: &str = r#"read -r _; kill -KILL "$(cat "$1/running")" && sleep 0.2; rm -rf "$1""#;

pub(crate) struct Daemon {
    pub directory: PathBuf,
    pub port: u16,
    process: Mutex<Option<Child>>,
    watchdog: Child,
}

impl Daemon {
    pub fn new(kind: &str) -> Self {
        let directory =
            tempfile::Builder::new().prefix(&format!("rowcast-{kind}-")).tempdir().unwrap().keep();
        let mut shell = Command::new("sh");
        shell.args(["-c", WATCHDOG, "watchdog"]).arg(&directory);
        // In a group of its own, it outlives a Ctrl-C.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self {
            directory,
            port: free_port(),
            process: Mutex::new(None),
            watchdog: shell.spawn().expect("sh runs"),
        }
    }

    /// A command that the developer's own variables cannot steer to another server.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.current_dir(&self.directory);
        command
    }

    pub fn boot(&self, mut command: Command, is_ready: impl Fn() -> bool) {
        let log = File::options().create(true).append(true).open(self.directory.join("log")).unwrap();
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let mut slot = self.process.lock().unwrap();
        assert!(slot.is_none(), "the server is running");
        let process = slot.insert(command.spawn().expect("the server is installed; run scripts/test"));
        fs::write(self.directory.join("running"), process.id().to_string()).unwrap();
        let began = Instant::now();
        while !is_ready() {
            let has_hope = process.try_wait().unwrap().is_none() && began.elapsed() < PATIENCE;
            assert!(has_hope, "{command:?} does not start:\n{}", self.log());
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn stop(&self, signal: Signal) {
        let Some(mut process) = self.process.lock().unwrap_or_else(|held| held.into_inner()).take() else {
            return;
        };
        if let Ok(None) = process.try_wait() {
            let _ = (kill(Pid::from_raw(process.id() as i32), signal), process.wait());
        }
        // The id may be another program's from now on.
        let _ = fs::remove_file(self.directory.join("running"));
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.directory.join("log")).unwrap_or_default()).into_owned()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop(Signal::SIGKILL);
        let _ = self.watchdog.wait();
    }
}
