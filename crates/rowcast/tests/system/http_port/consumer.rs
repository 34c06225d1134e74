//! Readers that die at random.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rowcast_client::{Client, ErrorKind, ReadOptions};
use serde_json::Value;

use crate::support::events::text;
use crate::support::server::{ADMIN_PASSWORD, Served};
use crate::support::wait::wait_until;

const PATIENCE: Duration = Duration::from_secs(240);

type Lines = Box<dyn Iterator<Item = String>>;

/// Whether the event has a position of its own, and so must come exactly once.
pub fn is_unique(event: &Value) -> bool {
    !matches!(text(event, "op"), "schema" | "heartbeat" | "end")
}

/// A program that dies at random, and then forgets all that it has not acknowledged.
#[derive(Clone, Copy)]
pub struct Consumer<'a> {
    pub served: &'a Served,
    pub uses_curl: bool,
    /// It resumes with `after`. Otherwise it trusts the server's checkpoint, and acknowledges durably.
    pub keeps_position: bool,
}

impl Consumer<'_> {
    pub fn stream(&self) -> String {
        format!("{}_{}", if self.uses_curl { "curl" } else { "client" }, u8::from(self.keeps_position))
    }

    /// Returns the lines that it acknowledged, once `is_running` is cleared and it has caught up.
    pub fn run(self, mut rng: Rng, is_running: &AtomicBool) -> Vec<String> {
        let client = Client::new(&self.served.http_url(), "admin", ADMIN_PASSWORD).unwrap();
        let client = client.with_retry_timeout(Duration::from_secs(30));
        let (mut acknowledged, mut position, began) = (Vec::new(), None, Instant::now());
        loop {
            assert!(began.elapsed() < PATIENCE, "{} never caught up", self.stream());
            let is_last_lap = !is_running.load(SeqCst);
            let mut options = ReadOptions::new().until_caught_up(is_last_lap).compressed(rng.bool());
            options.after = position.clone().filter(|_| self.keeps_position);
            let lines = if self.uses_curl { self.curl(&options) } else { self.reader(&client, options) };
            let (lifetime, mut pending) = (1 << rng.u32(..16), Vec::new());
            for line in lines.take(rng.usize(lifetime..lifetime * 2)) {
                let event: Value = serde_json::from_str(&line).unwrap();
                pending.extend(is_unique(&event).then_some(line));
                let odds = match text(&event, "op") {
                    "end" => 1,
                    "schema" | "heartbeat" => 2,
                    "commit" => 10,
                    _ => 1000,
                };
                if let Some(reached) = event["position"].as_str().filter(|_| rng.u32(..odds) == 0) {
                    self.acknowledge(&client, reached);
                    acknowledged.append(&mut pending);
                    position = position.max(Some(reached.to_owned()));
                }
                if event["op"] == "end" {
                    assert_eq!(event["reason"], "caught-up", "{event}");
                    return acknowledged;
                }
                if !is_last_lap && !is_running.load(SeqCst) {
                    break;
                }
            }
            sleep(Duration::from_millis(rng.u64(..50)));
        }
    }

    fn acknowledge(&self, client: &Client, position: &str) {
        let send = if self.keeps_position { Client::acknowledge } else { Client::acknowledge_durably };
        wait_until("the server takes an acknowledgement", || {
            let outcome = send(client, &self.stream(), position);
            outcome.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Unreachable, "{error}")).is_ok()
        });
    }

    fn reader(&self, client: &Client, options: ReadOptions) -> Lines {
        match client.read(&self.stream(), options) {
            Ok(reader) => Box::new(reader.map(|event| event.unwrap().line().to_owned())),
            Err(error) if matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::InUse) => {
                Box::new(std::iter::empty())
            }
            Err(error) => panic!("{error}"),
        }
    }

    fn curl(&self, options: &ReadOptions) -> Lines {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--fail", "--no-buffer", "--get", "--noproxy", "*", "--user"]);
        curl.arg(format!("admin:{ADMIN_PASSWORD}")).args(options.compressed.then_some("--compressed"));
        curl.args(options.after.iter().map(|position| format!("-dafter={position}")));
        curl.args(options.until_caught_up.then_some("-duntil=caught-up"));
        curl.arg(format!("{}/v1/streams/{}/events", self.served.http_url(), self.stream()));
        let mut child = curl.stdout(Stdio::piped()).spawn().expect("curl is installed");
        Box::new(Curl { output: BufReader::new(child.stdout.take().unwrap()), child })
    }
}

/// Gives whole lines, and gets SIGKILL when dropped.
struct Curl {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Iterator for Curl {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        (line.pop() == Some('\n')).then_some(line)
    }
}

impl Drop for Curl {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
