//! A client that sends the protocol's messages byte by byte, for what drivers never send.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use postgres_protocol::authentication::sasl::{ChannelBinding, ScramSha256};

use crate::support::server::{ADMIN_PASSWORD, Served};

pub struct Raw(pub TcpStream);

pub fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

pub fn startup(minor_version: u8) -> Vec<u8> {
    message(0, &[&[0, 3, 0, minor_version][..], b"user\0admin\0\0"].concat())[1..].to_vec()
}

impl Raw {
    pub fn connect(served: &Served) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", served.sql_port())).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
        Self(socket)
    }

    pub fn logged_in(served: &Served) -> Self {
        let mut raw = Self::connect(served);
        raw.send(&startup(0));
        raw.receive().unwrap();
        let mut scram = ScramSha256::new(ADMIN_PASSWORD.as_bytes(), ChannelBinding::unsupported());
        let length = (scram.message().len() as u32).to_be_bytes();
        raw.send(&message(b'p', &[&b"SCRAM-SHA-256\0"[..], &length, scram.message()].concat()));
        scram.update(&raw.receive().unwrap().1[4..]).unwrap();
        raw.send(&message(b'p', scram.message()));
        assert!(raw.answers().ends_with("K Z"));
        raw
    }

    /// The server may have hung up already.
    pub fn send(&mut self, bytes: &[u8]) {
        let _ = self.0.write_all(bytes);
    }

    /// `None` once the server has hung up.
    pub fn receive(&mut self) -> Option<(char, Vec<u8>)> {
        let mut header = [0; 5];
        if let Err(error) = self.0.read_exact(&mut header) {
            assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock, "the server says nothing");
            return None;
        }
        let mut body = vec![0; u32::from_be_bytes(header[1..].try_into().unwrap()) as usize - 4];
        self.0.read_exact(&mut body).ok()?;
        Some((header[0].into(), body))
    }

    /// The tags of the messages until the server is ready, or `closed`. An error shows as its SQLSTATE.
    pub fn answers(&mut self) -> String {
        let mut tags: Vec<String> = Vec::new();
        while tags.last().is_none_or(|last| last != "Z" && last != "closed") {
            tags.push(match self.receive() {
                None => "closed".into(),
                Some(('E', body)) => {
                    let fields = String::from_utf8(body).unwrap();
                    fields.split('\0').find_map(|field| field.strip_prefix('C')).unwrap().into()
                }
                Some((tag, _)) => tag.into(),
            });
        }
        tags.join(" ")
    }

    /// Sends the messages and a Sync.
    pub fn exchange(&mut self, messages: &[(u8, &[u8])]) -> String {
        let bytes: Vec<u8> = messages.iter().flat_map(|(tag, body)| message(*tag, body)).collect();
        self.send(&[bytes, message(b'S', b"")].concat());
        self.answers()
    }
}
