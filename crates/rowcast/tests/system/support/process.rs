//! Runs the built binary and collects what it prints.
//!
//! `rowcast(["tail", url])` gives a [`Launch`]; `run` turns that into an [`Output`], and `start` into a
//! [`Running`] process.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use super::events::brief;
use super::wait::comes_true;

const BINARY: &str = env!("CARGO_BIN_EXE_rowcast");

pub fn rowcast(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Launch {
    Launch::new(mortal(BINARY)).args(args)
}

/// As on a disk that is full once a file reaches `bytes`: the write fails, and no signal comes.
pub fn rowcast_with_file_limit(bytes: u64, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Launch {
    let mut shell = mortal("sh");
    shell.arg("-c").arg(format!("trap '' XFSZ; ulimit -f {}; exec \"$0\" \"$@\"", bytes / 512)).arg(BINARY);
    Launch::new(shell).args(args)
}

/// A script for bash, which finds the binary as `rowcast`.
pub fn shell(script: &str) -> Launch {
    let directory = std::path::Path::new(BINARY).parent().unwrap().display();
    let path = format!("{directory}:{}", std::env::var("PATH").unwrap());
    Launch::new(mortal("bash")).args(["-c", script]).env("PATH", path)
}

/// A command that dies with the thread that starts it. Otherwise a `tail --state` would outlive a test run
/// that is killed, and try to reconnect for ever.
fn mortal(program: &str) -> Command {
    if !cfg!(target_os = "linux") {
        return Command::new(program);
    }
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", program]);
    command
}

pub struct Launch {
    command: Command,
    home: TempDir,
}

impl Launch {
    fn new(mut command: Command) -> Self {
        // The developer's own PG* variables and ~/.pgpass must not steer a test to another server.
        let home = tempfile::tempdir().unwrap();
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.env("HOME", home.path()).env("TMPDIR", home.path()).env("RUST_BACKTRACE", "1");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, home }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn in_directory(mut self, directory: &std::path::Path) -> Self {
        self.command.current_dir(directory);
        self
    }

    pub fn stdin(mut self, from: impl Into<Stdio>) -> Self {
        self.command.stdin(from);
        self
    }

    pub fn stdout(mut self, to: impl Into<Stdio>) -> Self {
        self.command.stdout(to);
        self
    }

    /// Starts the process with nobody reading its stdout, until [`Running::read_stdout`].
    pub fn start_unread(mut self) -> Running {
        let mut child = self.command.spawn().expect("rowcast starts");
        let output = Arc::new(Mutex::new(Output::default()));
        let stderr = collect(child.stderr.take().unwrap(), &output, |output, line| {
            output.stderr += &line;
            output.stderr.push('\n');
        });
        Running { unread: child.stdout.take(), child, output, readers: vec![stderr], _home: self.home }
    }

    pub fn start(self) -> Running {
        let mut running = self.start_unread();
        running.read_stdout();
        running
    }

    /// Starts the process and waits until every change from now on is certain to be captured.
    #[track_caller]
    pub fn capturing(self) -> Running {
        let mut running = self.start();
        running.wait_for_stderr("rowcast: capturing");
        running
    }

    /// Runs the process to its end.
    #[track_caller]
    pub fn run(self) -> Output {
        self.start().finish()
    }
}

fn collect(
    pipe: impl Read + Send + 'static,
    output: &Arc<Mutex<Output>>,
    add: fn(&mut Output, String),
) -> JoinHandle<()> {
    let output = Arc::clone(output);
    std::thread::spawn(move || {
        let mut pipe = BufReader::new(pipe);
        loop {
            let mut line = Vec::new();
            pipe.read_until(b'\n', &mut line).unwrap();
            // A killed process may leave half a line, which a consumer drops too.
            if line.pop() != Some(b'\n') {
                return;
            }
            let line = String::from_utf8(line).expect("rowcast prints UTF-8");
            add(&mut output.lock().unwrap(), line);
        }
    })
}

/// A process that is killed when this is dropped.
pub struct Running {
    child: Child,
    unread: Option<ChildStdout>,
    output: Arc<Mutex<Output>>,
    readers: Vec<JoinHandle<()>>,
    _home: TempDir,
}

impl Running {
    pub fn read_stdout(&mut self) {
        if let Some(pipe) = self.unread.take() {
            self.readers.push(collect(pipe, &self.output, |output, line| {
                output.events.push(serde_json::from_str(&line).unwrap_or_default());
                output.lines.push(line);
            }));
        }
    }

    /// Closes the reading end of a stdout that was never read.
    pub fn close_stdout(&mut self) {
        self.unread = None;
    }

    /// Waits for a condition on all that was printed so far. Fails at once if the process ends without it.
    #[track_caller]
    pub fn wait_for(&mut self, what: &str, mut condition: impl FnMut(&Output) -> bool) {
        let mut met = false;
        let in_time = comes_true(|| {
            let ended = self.has_ended();
            met = condition(&self.output.lock().unwrap());
            met || ended
        });
        let how = if in_time { "rowcast ended" } else { "timed out" };
        assert!(met, "{how} while waiting for {what}\n{}", self.output.lock().unwrap().summary());
    }

    #[track_caller]
    pub fn wait_for_stderr(&mut self, text: &str) {
        self.wait_for(&format!("{text:?} on stderr"), |output| output.stderr.contains(text));
    }

    /// Waits until `count` events match, counted from the start of the output.
    #[track_caller]
    pub fn wait_for_events(&mut self, what: &str, count: usize, matches: impl Fn(&Value) -> bool) {
        let (mut seen, mut found) = (0, 0);
        self.wait_for(what, |output| {
            found += output.events[seen..].iter().filter(|event| matches(event)).count();
            seen = output.events.len();
            found >= count
        });
    }

    /// Waits until `count` events have this `op` and table.
    #[track_caller]
    pub fn wait_for_op(&mut self, count: usize, op: &str, table: &str) {
        let what = format!("{count} {op} of {table}");
        self.wait_for_events(&what, count, |event| event["op"] == op && event["table"] == table);
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// All of stderr so far.
    pub fn stderr(&self) -> String {
        self.output.lock().unwrap().stderr.clone()
    }

    /// The most memory that the process has held so far.
    pub fn peak_memory_bytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("rowcast is running");
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        self.read_stdout();
        let ended = comes_true(|| self.has_ended());
        assert!(ended, "rowcast did not end\n{}", self.output.lock().unwrap().summary());
        let status = self.child.wait().unwrap();
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        let mut output = std::mem::take(&mut *self.output.lock().unwrap());
        output.code = status.code().or(status.signal().map(|signal| -signal)).unwrap();
        assert!(!output.stderr.contains("panicked"), "{}", output.summary());
        output
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn stop(self) -> Output {
        self.stop_with(Signal::SIGTERM)
    }

    #[track_caller]
    pub fn stop_with(mut self, signal: Signal) -> Output {
        if self.child.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
        }
        self.finish()
    }

    /// Suspends the process for a time, as a long stall would.
    pub fn freeze_for(&self, time: std::time::Duration) {
        let pid = Pid::from_raw(self.child.id() as i32);
        kill(pid, Signal::SIGSTOP).unwrap();
        std::thread::sleep(time);
        kill(pid, Signal::SIGCONT).unwrap();
    }

    /// As `kill -9`.
    #[track_caller]
    pub fn kill(mut self) -> Output {
        self.child.kill().unwrap();
        self.finish()
    }

    fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some() && self.readers.iter().all(JoinHandle::is_finished)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Default)]
pub struct Output {
    /// The exit code, or minus the signal that ended the process.
    pub code: i32,
    /// Whole lines of stdout. Check digits here: parsing rounds long numbers.
    pub lines: Vec<String>,
    /// Each line parsed, or null where it is not JSON.
    pub events: Vec<Value>,
    pub stderr: String,
}

impl Output {
    pub fn stdout(&self) -> String {
        self.lines.join("\n")
    }

    /// Asserts exit 0.
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, 0, "{}", self.summary());
        self
    }

    /// Asserts exit 1 with one error, whose cause and fix hold these words.
    #[track_caller]
    pub fn failed_with(self, cause: &str, fix: &str) -> Self {
        assert_eq!(self.code, 1, "{}", self.summary());
        let errors: Vec<_> = self.stderr.split("rowcast: error: ").skip(1).collect();
        assert_eq!(errors.len(), 1, "expected one error\n{}", self.summary());
        let (found_cause, found_fix) = errors[0].split_once("fix: ").unwrap_or((errors[0], ""));
        assert!(found_cause.contains(cause), "the cause lacks {cause:?}\n{}", self.summary());
        assert!(!found_fix.is_empty() && found_fix.contains(fix), "no fix with {fix:?}\n{}", self.summary());
        self
    }

    pub fn summary(&self) -> String {
        let last: Vec<_> = self.lines[self.lines.len().saturating_sub(8)..].iter().map(brief).collect();
        format!(
            "stderr:\n{}stdout, the last of {} lines:\n{}",
            self.stderr,
            self.lines.len(),
            last.join("\n")
        )
    }
}
