//! HTTP spelled out on a socket, for what a library would not send or would hide.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::support::server::{ADMIN_PASSWORD, Served};

pub fn login(user: &str, password: &str) -> String {
    format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

pub fn admin() -> String {
    login("admin", ADMIN_PASSWORD)
}

/// Each of `headers` ends with a line break.
pub fn head(method: &str, target: &str, headers: &str) -> String {
    format!("{method} {target} HTTP/1.1\r\nHost: rowcast.test\r\n{headers}\r\n")
}

pub fn get(served: &Served, target: &str, headers: &str) -> Answer {
    Wire::sending(served, &head("GET", target, headers)).answer()
}

pub fn post(served: &Served, target: &str, headers: &str, body: &str) -> Answer {
    let headers = format!("{headers}Content-Length: {}\r\n", body.len());
    Wire::sending(served, &(head("POST", target, &headers) + body)).answer()
}

pub struct Wire(pub BufReader<TcpStream>);

impl Wire {
    pub fn sending(served: &Served, text: &str) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", served.http_port())).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        let mut wire = Self(BufReader::new(socket));
        wire.send(text);
        wire
    }

    /// Connects as a stream's reader, and takes only the head of the answer.
    #[track_caller]
    pub fn reading(served: &Served, stream: &str, headers: &str) -> (Self, Answer) {
        let target = format!("/v1/streams/{stream}/events");
        let mut wire = Self::sending(served, &head("GET", &target, &(admin() + headers)));
        let answer = wire.answer();
        assert_eq!(answer.status, 200, "{}", answer.body);
        (wire, answer)
    }

    pub fn send(&mut self, text: &str) {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
    }

    /// A chunked body is left for [`Self::chunk`].
    pub fn answer(&mut self) -> Answer {
        let head: Vec<_> =
            (&mut self.0).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let status = head.first().expect("the server answers").split(' ').nth(1).unwrap().parse().unwrap();
        let mut answer = Answer { status, head, body: String::new() };
        let length = answer.header("content-length").map_or(0, |length| length.parse().unwrap());
        (&mut self.0).take(length).read_to_string(&mut answer.body).unwrap();
        answer
    }

    /// Empty at the end of the body.
    pub fn chunk(&mut self) -> Vec<u8> {
        let size = (&mut self.0).lines().next().unwrap().unwrap();
        let mut chunk = vec![0; usize::from_str_radix(&size, 16).unwrap()];
        self.0.read_exact(&mut chunk).unwrap();
        self.0.read_exact(&mut [0; 2]).unwrap();
        chunk
    }

    /// Takes what is left, and fails if the server keeps the connection open.
    #[track_caller]
    pub fn assert_closes(mut self) {
        if let Err(error) = std::io::copy(&mut self.0, &mut std::io::sink()) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
    }

    /// Whether the server has reset the connection. Takes nothing from it.
    pub fn is_reset(&self) -> bool {
        self.0.get_ref().peer_addr().is_err()
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    head: Vec<String>,
    pub body: String,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"), "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }

    /// `words` are in the error's message or its fix.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, words: &str) -> &Self {
        assert_eq!(self.status, status, "{self:?}");
        let error = &self.json()["error"];
        let said =
            format!("{}\n{}", error["message"].as_str().unwrap(), error["fix"].as_str().unwrap_or_default());
        assert!(said.contains(words), "{said}");
        self
    }
}
