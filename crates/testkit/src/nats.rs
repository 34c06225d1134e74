//! A NATS server with JetStream, in a temporary directory, on a loopback port.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::daemon::Daemon;

const PATIENCE: Duration = Duration::from_secs(90);

pub struct NatsServer(Daemon);

impl NatsServer {
    /// `config` is the server's config file.
    pub fn start(config: &str) -> Self {
        let mut server = Self(Daemon::new("nats"));
        server.restart(config);
        server
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port())
    }

    /// Of this run.
    pub fn log(&self) -> String {
        self.0.log()
    }

    pub fn kill(&mut self) {
        self.0.stop(Signal::SIGKILL);
    }

    /// Unlike a kill, this tells the rest of its cluster.
    pub fn shut_down(&mut self) {
        self.0.stop(Signal::SIGINT);
    }

    /// Kills it if it runs, and starts it on the same port and store.
    pub fn restart(&mut self, config: &str) {
        self.kill();
        let directory = &self.0.directory;
        let store = format!("jetstream {{ store_dir: {directory:?} }}\n");
        let config = if config.contains("jetstream") { config.into() } else { store + config };
        fs::write(directory.join("nats.conf"), config).unwrap();
        fs::write(directory.join("log"), "").unwrap();

        // Debian puts it where only root's PATH looks.
        let program = ["/usr/sbin/nats-server"].into_iter().find(|path| Path::new(path).exists());
        let mut command = self.0.command(program.unwrap_or("nats-server"));
        command.args(["-a", "127.0.0.1", "-p", &self.port().to_string(), "-c", "nats.conf"]);
        self.0.boot(command, || self.log().contains("Server is ready"));
    }

    /// With no login and no TLS.
    pub fn client(&self) -> NatsClient {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port())).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        let inbox = format!("answers.{}", socket.local_addr().unwrap().port());
        socket.write_all(format!("CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\n").as_bytes()).unwrap();
        NatsClient { wire: BufReader::new(socket), inbox }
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
