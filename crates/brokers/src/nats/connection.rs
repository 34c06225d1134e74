//! As much of the NATS protocol as a publisher needs. Unlike a general client it never reconnects by itself,
//! so nothing is sent after a message that may have been lost.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};
use serde::Deserialize;

use super::Nats;
use super::socket::{Socket, silence};
use crate::settings::Address;
use crate::tls;

const LONGEST_LINE: u64 = 64 << 10;
const LONGEST_REPLY: usize = 8 << 20;

trait Wire: Read + Write {}
impl<T: Read + Write> Wire for T {}

/// What the server says of itself.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Info {
    pub max_payload: usize,
    pub jetstream: bool,
    tls_required: bool,
    tls_available: bool,
    nonce: String,
}

impl Info {
    fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line.strip_prefix("INFO ")?).ok()
    }
}

pub struct Connection {
    pub name: String,
    pub info: Info,
    wire: BufReader<Box<dyn Wire>>,
    timeout: Duration,
    stop: StopFlag,
    inbox: String,
    next_ticket: u64,
    unsent: Vec<u8>,
    line: String,
    reply: Vec<u8>,
}

enum Heard {
    Pong,
    Reply { ticket: u64, header_bytes: usize },
}

impl Connection {
    /// To the first server that can be reached.
    pub fn open(nats: &Nats, stop: &StopFlag) -> Result<Self> {
        let mut outcome = Err(Error::new(ErrorKind::Unreachable, "no server is named"));
        for address in &nats.servers {
            if outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Unreachable) {
                outcome = Self::open_one(nats, address, stop);
            }
        }
        outcome
    }

    fn open_one(nats: &Nats, address: &Address, stop: &StopFlag) -> Result<Self> {
        let name = format!("nats://{address}");
        let failed = |error| failure(&name, stop, &error);
        let mut socket = Socket::connect(address, nats.timeout, stop).map_err(failed)?;
        let mut line = String::new();
        // The server says no more until we speak, so nothing is left in this buffer.
        read_line(&mut BufReader::new(&mut socket), &mut line).map_err(failed)?;
        let info = Info::parse(&line)
            .ok_or_else(|| Error::failed(format!("{name} does not speak NATS")).with_fix("check the port"))?;

        let is_tls = info.tls_required || nats.needs_tls;
        let wire: Box<dyn Wire> = if !is_tls {
            Box::new(socket)
        } else if info.tls_required || info.tls_available {
            let host = ServerName::try_from(address.host.clone())
                .map_err(|_| Error::usage(format!("{name} has a host name that TLS does not allow")))?;
            let session = ClientConnection::new(Arc::new(nats.tls.for_rustls()?), host);
            Box::new(StreamOwned::new(session.map_err(|error| tls::failure(&name, &error))?, socket))
        } else {
            return Err(Error::failed(format!("{name} does not offer TLS"))
                .with_fix("set up TLS on the server, or remove the options for it"));
        };

        let mut hello = nats.login.fields(&info.nonce)?;
        for (field, truth) in
            [("verbose", false), ("headers", true), ("no_responders", true), ("tls_required", is_tls)]
        {
            hello[field] = truth.into();
        }
        for (field, text) in [("name", "rowcast"), ("lang", "rust"), ("version", env!("CARGO_PKG_VERSION"))] {
            hello[field] = text.into();
        }
        // Only then does the server say that the account has a lower `max_payload` than its own.
        hello["protocol"] = 1.into();
        let inbox = format!("_INBOX.{:032x}.", fastrand::u128(..));
        let mut connection = Self {
            unsent: format!("CONNECT {hello}\r\nSUB {inbox}* 1\r\n").into_bytes(),
            name,
            info,
            wire: BufReader::with_capacity(64 << 10, wire),
            timeout: nats.timeout,
            stop: stop.clone(),
            inbox,
            next_ticket: 0,
            line,
            reply: Vec::new(),
        };
        connection.ping()?;
        Ok(connection)
    }

    /// Also answers the server's pings, without which it would hang up.
    pub fn ping(&mut self) -> Result<()> {
        self.unsent.extend_from_slice(b"PING\r\n");
        while !matches!(self.listen()?, Heard::Pong) {}
        Ok(())
    }

    /// Queues a message, and returns the ticket that its reply will have. Tickets count up.
    pub fn publish(&mut self, subject: &str, headers: &[u8], body: &[u8]) -> u64 {
        let (inbox, ticket, length) = (&self.inbox, self.next_ticket, headers.len() + body.len());
        // Writing to a vector cannot fail.
        let _ = match headers.len() {
            0 => write!(self.unsent, "PUB {subject} {inbox}{ticket} {length}\r\n"),
            header_bytes => write!(self.unsent, "HPUB {subject} {inbox}{ticket} {header_bytes} {length}\r\n"),
        };
        [headers, body, b"\r\n"].into_iter().for_each(|part| self.unsent.extend_from_slice(part));
        self.next_ticket += 1;
        ticket
    }

    /// Sends what is queued, and waits for a ticket and its reply. That is empty if nobody listens.
    pub fn next_reply(&mut self) -> Result<(u64, &[u8])> {
        loop {
            if let Heard::Reply { ticket, header_bytes } = self.listen()? {
                return Ok((ticket, &self.reply[header_bytes..self.reply.len() - 2]));
            }
        }
    }

    pub fn request(&mut self, subject: &str, body: &[u8]) -> Result<Vec<u8>> {
        let ticket = self.publish(subject, b"", body);
        loop {
            if let Some((_, reply)) = Some(self.next_reply()?).filter(|(other, _)| *other == ticket) {
                return Ok(reply.to_vec());
            }
        }
    }

    fn listen(&mut self) -> Result<Heard> {
        let began = Instant::now();
        loop {
            match self.exchange() {
                Ok(Some(heard)) => return Ok(heard),
                Ok(None) if self.line.starts_with("-ERR") => return Err(self.complaint()),
                Ok(None) if began.elapsed() < self.timeout => {}
                Ok(None) => return Err(failure(&self.name, &self.stop, &silence(self.timeout))),
                Err(error) => return Err(failure(&self.name, &self.stop, &error)),
            }
        }
    }

    /// Reads one line, and the message that it announces.
    fn exchange(&mut self) -> io::Result<Option<Heard>> {
        if !self.unsent.is_empty() {
            self.wire.get_mut().write_all(&self.unsent)?;
            self.wire.get_mut().flush()?;
            crate::empty(&mut self.unsent);
        }
        read_line(&mut self.wire, &mut self.line)?;
        let mut words = self.line.split_ascii_whitespace();
        let has_headers = match words.next() {
            Some("MSG") => false,
            Some("HMSG") => true,
            Some("PONG") => return Ok(Some(Heard::Pong)),
            Some("PING") => {
                self.unsent.extend_from_slice(b"PONG\r\n");
                return Ok(None);
            }
            _ => {
                if let Some(info) = Info::parse(&self.line).filter(|info| info.max_payload > 0) {
                    self.info.max_payload = info.max_payload;
                }
                return Ok(None);
            }
        };
        let ticket = words.next().and_then(|subject| subject.strip_prefix(&self.inbox)?.parse().ok());
        let mut number = |most| {
            let number = words.next_back().and_then(|word| word.parse().ok());
            number.filter(|number| *number <= most).ok_or(io::Error::from(io::ErrorKind::InvalidData))
        };
        let length = number(LONGEST_REPLY)?;
        let header_bytes = if has_headers { number(length)? } else { 0 };
        self.reply.resize(length + 2, 0);
        self.wire.read_exact(&mut self.reply)?;
        Ok(ticket.map(|ticket| Heard::Reply { ticket, header_bytes }))
    }

    fn complaint(&self) -> Error {
        let words = crate::shown(self.line["-ERR".len()..].trim().trim_matches('\''));
        let (kind, fix) = match words.to_ascii_lowercase() {
            lower if lower.starts_with("authorization") => {
                (ErrorKind::Denied, "check the login in the URL, or the option credentials_file")
            }
            lower if lower.starts_with("permissions") => (
                ErrorKind::Denied,
                "let the user publish to the tables' subjects and $JS.API.STREAM.>, and subscribe to _INBOX.>",
            ),
            _ => (ErrorKind::Unreachable, "look at the server's log"),
        };
        Error::new(kind, format!("{} says: {words}", self.name)).with_fix(fix)
    }
}

fn read_line(from: &mut impl BufRead, line: &mut String) -> io::Result<()> {
    line.clear();
    from.take(LONGEST_LINE).read_line(line)?;
    if line.ends_with('\n') { Ok(()) } else { Err(io::Error::other("the connection was closed")) }
}

fn failure(name: &str, stop: &StopFlag, error: &io::Error) -> Error {
    match tls::cause_of(error) {
        _ if stop.is_raised() => Error::stopped(),
        Some(cause) => tls::failure(name, cause),
        None => Error::new(ErrorKind::Unreachable, format!("cannot reach {name}: {error}"))
            .with_fix("check that nats-server runs and listens there"),
    }
}
