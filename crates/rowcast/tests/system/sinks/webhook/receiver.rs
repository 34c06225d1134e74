//! An HTTP server that answers as a test says, and remembers what it was sent.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Instant;

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

use crate::sinks::messages::json;
use crate::support::ports::{Port, listen};

#[derive(Clone)]
pub struct Request {
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    pub time: Instant,
    is_taken: bool,
}

impl Request {
    pub fn events(&self) -> Vec<Value> {
        json(&self.body).as_array().unwrap().clone()
    }
}

pub enum Answer {
    /// A status, and any header lines after it.
    Head(&'static str),
    /// Takes the batch, and dies before it can say so.
    HangUp,
    Silence,
}

pub const OK: Answer = Answer::Head("200 OK");

type Script = dyn Fn(usize, &Request) -> Answer + Send + Sync;

struct Shared {
    script: Box<Script>,
    tls: Option<Arc<ServerConfig>>,
    requests: Mutex<Vec<Request>>,
    sockets: Mutex<Vec<TcpStream>>,
    is_down: AtomicBool,
}

pub struct Receiver {
    port: Port,
    shared: Arc<Shared>,
    listener: Option<JoinHandle<()>>,
}

impl Receiver {
    /// `script` is told how many requests came before.
    pub fn start(script: impl Fn(usize, &Request) -> Answer + Send + Sync + 'static) -> Self {
        Self::start_with(Box::new(script), None)
    }

    pub fn with_tls(config: Arc<ServerConfig>) -> Self {
        Self::start_with(Box::new(|_, _| OK), Some(config))
    }

    fn start_with(script: Box<Script>, tls: Option<Arc<ServerConfig>>) -> Self {
        let shared = Shared {
            script,
            tls,
            requests: Mutex::default(),
            sockets: Mutex::default(),
            is_down: true.into(),
        };
        let mut receiver = Self { port: Port::claim(), shared: Arc::new(shared), listener: None };
        receiver.come_up();
        receiver
    }

    pub fn url(&self) -> String {
        format!(
            "{}://127.0.0.1:{}",
            if self.shared.tls.is_some() { "https" } else { "http" },
            self.port.number
        )
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// Those of the batches that it took.
    pub fn events(&self) -> Vec<Value> {
        self.requests().iter().filter(|request| request.is_taken).flat_map(Request::events).collect()
    }

    pub fn come_up(&mut self) {
        let (listener, shared) = (listen(self.port.number), self.shared.clone());
        shared.is_down.store(false, Ordering::SeqCst);
        self.listener = Some(std::thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !shared.is_down.load(Ordering::SeqCst))
            {
                shared.sockets.lock().unwrap().push(socket.try_clone().unwrap());
                let shared = shared.clone();
                std::thread::spawn(move || {
                    let _ = match shared.tls.clone() {
                        Some(tls) => {
                            shared.serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), &socket))
                        }
                        None => shared.serve(&socket),
                    };
                    let _ = socket.shutdown(std::net::Shutdown::Write);
                });
            }
        }));
    }

    pub fn go_down(&mut self) {
        let Some(listener) = self.listener.take() else { return };
        self.shared.is_down.store(true, Ordering::SeqCst);
        // Wakes the thread that waits for a connection.
        let _ = TcpStream::connect(("127.0.0.1", self.port.number));
        listener.join().unwrap();
        for socket in self.shared.sockets.lock().unwrap().drain(..) {
            let _ = socket.shutdown(std::net::Shutdown::Both);
        }
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.go_down();
    }
}

impl Shared {
    fn serve(&self, wire: impl Read + Write) -> io::Result<()> {
        let mut wire = BufReader::new(wire);
        loop {
            let head = (&mut wire).lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
            let head = head.collect::<io::Result<Vec<_>>>()?;
            let pairs = head.iter().filter_map(|line| line.split_once(": "));
            let headers: HashMap<_, _> =
                pairs.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
            let length = headers.get("content-length").and_then(|length| length.parse().ok());
            let mut body = vec![0; length.ok_or(io::ErrorKind::UnexpectedEof)?];
            wire.read_exact(&mut body)?;
            let (target, body) = (head[0].clone(), String::from_utf8(body).unwrap());
            let mut request = Request { target, headers, body, time: Instant::now(), is_taken: false };

            let mut requests = self.requests.lock().unwrap();
            let answer = (self.script)(requests.len(), &request);
            request.is_taken = matches!(answer, Answer::HangUp | Answer::Head("200 OK"));
            requests.push(request);
            drop(requests);
            match answer {
                Answer::Head(status) => {
                    // Like many an error page, it repeats the request.
                    let page = format!("no\nto {}", head[0]);
                    let response =
                        format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{page}", page.len());
                    wire.get_mut().write_all(response.as_bytes())?;
                }
                Answer::HangUp => return Ok(()),
                Answer::Silence => {}
            }
        }
    }
}
