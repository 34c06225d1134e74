//! A private `rowcast serve`, and plain HTTP requests to it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::Agent;

pub const PASSWORD: &str = "bench";
/// `admin:bench` in base64.
const AUTHORIZATION: &str = "Basic YWRtaW46YmVuY2g=";
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Served {
    process: Child,
    rowcast: PathBuf,
    pub url: String,
    agent: Agent,
    directory: TempDir,
}

impl Served {
    pub fn start(rowcast: &Path, source_url: &str) -> Self {
        Self::with_config(rowcast, &format!("[sources.bench]\nurl = {}\n", json!(source_url)))
    }

    /// `more` goes on from the keys of `[listen]`.
    pub fn with_config(rowcast: &Path, more: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let config = directory.path().join("rowcast.toml");
        let text = format!(
            "admin_password = '{PASSWORD}'\nreader_timeout = '1h'\n\
             [listen]\nsql = '127.0.0.1:0'\nhttp = '127.0.0.1:0'\n{more}"
        );
        fs::write(&config, text).unwrap();
        let process = launch(rowcast, directory.path());
        let agent = Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent =
            agent.timeout_per_read(Some(PATIENCE)).max_idle_age(Duration::from_secs(1)).build().new_agent();
        let mut served = Self { process, rowcast: rowcast.into(), url: String::new(), agent, directory };
        served.wait_for_address();
        served
    }

    /// Asks it to end, and waits for that.
    pub fn stop(&mut self) {
        self.signal("TERM");
        assert!(self.process.wait().unwrap().success());
    }

    pub fn start_again(&mut self) {
        self.process = launch(&self.rowcast, self.directory.path());
        self.wait_for_address();
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("kill")
                .args(["-s", name, &self.process.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }

    /// `kind` is `task` for threads, or `fd` for open files.
    pub fn count_of(&self, kind: &str) -> usize {
        fs::read_dir(format!("/proc/{}/{kind}", self.process.id())).unwrap().count()
    }

    fn wait_for_address(&mut self) {
        let address = retry("the server listens", || {
            assert!(self.process.try_wait().unwrap().is_none(), "the server has ended");
            let text = fs::read(self.directory.path().join("data/addresses.json")).ok()?;
            Some(serde_json::from_slice::<Value>(&text).ok()?["http"].as_str()?.to_owned())
        });
        self.url = format!("http://{address}");
    }

    pub fn http_port(&self) -> u16 {
        self.url.rsplit(':').next().unwrap().parse().unwrap()
    }

    /// The first value of the last statement's first row, or null.
    pub fn sql(&self, text: &str) -> Value {
        self.sql_on(None, text)
    }

    pub fn sql_on(&self, source: Option<&str>, text: &str) -> Value {
        let request = self.agent.post(format!("{}/v1/sql", self.url)).header("authorization", AUTHORIZATION);
        let response = request
            .content_type("application/json")
            .send(json!({ "sql": text, "source": source }).to_string());
        let outcome: Value = serde_json::from_reader(response.unwrap().into_body().into_reader()).unwrap();
        assert!(outcome["error"].is_null(), "{}", outcome["error"]);
        outcome["results"].as_array().and_then(|results| results.last()).unwrap()["rows"][0][0].clone()
    }

    /// The body, whatever the status.
    pub fn get(&self, route: &str) -> String {
        let request = self.agent.get(format!("{}{route}", self.url)).header("authorization", AUTHORIZATION);
        request.call().unwrap().into_body().read_to_string().unwrap()
    }

    /// `call` is like `START('a')`.
    pub fn call(&self, call: &str) {
        self.sql(&format!("CALL DBMS_YSTREAM_ADM.{call}"));
    }

    /// The events from the stream's start, decompressed. `query` is empty or starts with `?`.
    pub fn open(&self, stream: &str, query: &str, encoding: &str) -> Box<dyn BufRead + Send> {
        let url = format!("{}/v1/streams/{stream}/events{query}", self.url);
        let response = retry("the reader before has left", || {
            let request = self.agent.get(&url).header("authorization", AUTHORIZATION);
            Some(request.header("accept-encoding", encoding).call().unwrap())
                .filter(|answer| answer.status() != 409)
        });
        assert_eq!(response.status(), 200);
        let body = response.into_body().into_reader();
        let plain: Box<dyn Read + Send> = match encoding {
            "zstd" => Box::new(zstd::Decoder::new(body).unwrap()),
            _ => Box::new(body),
        };
        Box::new(BufReader::with_capacity(256 << 10, plain))
    }

    /// Whether the server honours gzip. The HTTP library decodes that, and hides that it did.
    pub fn sends_gzip(&self, stream: &str) -> bool {
        let address = self.url.trim_start_matches("http://");
        let mut socket = TcpStream::connect(address).unwrap();
        let headers =
            format!("host: {address}\r\nauthorization: {AUTHORIZATION}\r\naccept-encoding: gzip\r\n");
        write!(socket, "GET /v1/streams/{stream}/events HTTP/1.1\r\n{headers}\r\n").unwrap();
        let mut head = BufReader::new(socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        head.any(|line| line.eq_ignore_ascii_case("content-encoding: gzip"))
    }

    pub fn cpu_seconds(&self) -> f64 {
        cpu_seconds_of(self.process.id())
    }

    pub fn resident_megabytes(&self) -> f64 {
        self.megabytes("VmRSS:")
    }

    pub fn peak_megabytes(&self) -> f64 {
        self.megabytes("VmHWM:")
    }

    fn megabytes(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
    }
}

fn launch(rowcast: &Path, directory: &Path) -> Child {
    // It must not outlive a benchmark that is killed.
    let mut command = Command::new("setpriv");
    command
        .args(["--pdeathsig", "KILL"])
        .arg(rowcast)
        .args(["serve", "-c"])
        .arg(directory.join("rowcast.toml"));
    command.stderr(File::create(directory.join("log")).unwrap()).spawn().unwrap()
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            let log = fs::read_to_string(self.directory.path().join("log")).unwrap_or_default();
            log.lines().rev().take(20).collect::<Vec<_>>().iter().rev().for_each(|line| eprintln!("{line}"));
        }
    }
}

/// User and system time of all threads, also those that have ended.
pub fn cpu_seconds_of(pid: u32) -> f64 {
    const TICKS_A_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let after_name = stat.rsplit_once(')').unwrap().1.split_whitespace();
    after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}

pub fn retry<T>(until: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(outcome) = attempt() {
            return outcome;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {until}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
