//! A NATS server with JetStream, in a temporary directory, on a loopback port.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::server::free_port;

const PATIENCE: Duration = Duration::from_secs(90);

pub struct NatsServer {
    directory: TempDir,
    port: u16,
    process: Option<Child>,
}

impl NatsServer {
    /// `config` is the server's config file. It dies with the thread that starts it.
    pub fn start(config: &str) -> Self {
        let mut server = Self { directory: tempfile::tempdir().unwrap(), port: free_port(), process: None };
        server.restart(config);
        server
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    /// Of this run.
    pub fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap()
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = (process.kill(), process.wait());
        }
    }

    /// Unlike a kill, this tells the rest of its cluster.
    pub fn shut_down(&mut self) {
        let mut process = self.process.take().expect("the server is running");
        kill(Pid::from_raw(process.id() as i32), Signal::SIGINT).unwrap();
        process.wait().unwrap();
    }

    /// Kills it if it runs, and starts it on the same port and store.
    pub fn restart(&mut self, config: &str) {
        self.kill();
        let [config_path, log] = ["nats.conf", "log"].map(|name| self.directory.path().join(name));
        let store = format!("jetstream {{ store_dir: {:?} }}\n", self.directory.path());
        fs::write(&config_path, if config.contains("jetstream") { config.into() } else { store + config })
            .unwrap();

        // Debian puts it where only root's PATH looks.
        let program = ["/usr/sbin/nats-server"].into_iter().find(|path| Path::new(path).exists());
        let program = program.unwrap_or("nats-server");
        let mut command = Command::new(if cfg!(target_os = "linux") { "setpriv" } else { program });
        if cfg!(target_os = "linux") {
            command.args(["--pdeathsig", "KILL", program]);
        }
        command.args(["-a", "127.0.0.1", "-p", &self.port.to_string(), "-c"]).arg(config_path);
        command.stdin(Stdio::null()).stderr(File::create(&log).unwrap());
        let process =
            self.process.insert(command.spawn().expect("nats-server is installed; run scripts/test"));
        let began = Instant::now();
        loop {
            let said = fs::read_to_string(&log).unwrap();
            if said.contains("Server is ready") {
                return;
            }
            let has_hope = process.try_wait().unwrap().is_none() && began.elapsed() < PATIENCE;
            assert!(has_hope, "nats-server does not start:\n{said}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// With no login and no TLS.
    pub fn client(&self) -> NatsClient {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        let inbox = format!("answers.{}", socket.local_addr().unwrap().port());
        socket.write_all(format!("CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\n").as_bytes()).unwrap();
        NatsClient { wire: BufReader::new(socket), inbox }
    }
}

impl Drop for NatsServer {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct NatsClient {
    wire: BufReader<TcpStream>,
    inbox: String,
}

impl NatsClient {
    pub fn request(&mut self, subject: &str, body: &str) -> String {
        let request = format!("PUB {subject} {} {}\r\n{body}\r\n", self.inbox, body.len());
        self.wire.get_mut().write_all(request.as_bytes()).unwrap();
        loop {
            let mut line = String::new();
            assert!(
                self.wire.read_line(&mut line).unwrap() > 0 && !line.starts_with("-ERR"),
                "NATS hung up: {line}"
            );
            if line.starts_with("PING") {
                self.wire.get_mut().write_all(b"PONG\r\n").unwrap();
            } else if line.starts_with("MSG") {
                let length: usize = line.split_whitespace().last().unwrap().parse().unwrap();
                let mut answer = vec![0; length];
                self.wire.read_exact(&mut answer).unwrap();
                return String::from_utf8(answer).unwrap();
            }
        }
    }
}
