//! A small blocking client. The usual crates have no replication mode, and one client for both kinds
//! of connection means one set of rules for URLs, TLS and timeouts.

mod ahead;
mod binary;
mod bulk;
pub mod error;
mod input;
mod login;
mod passfile;
mod primary;
mod replication;
mod transport;

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rowcast_capture::StopFlag;
use rowcast_model::{Error, ErrorKind, Result};
use rowcast_net::{Inbox, Transport};
use serde::de::DeserializeOwned;

use self::ahead::Ahead;
pub use self::bulk::{BinaryRows, Format, Parameter, time_bytes};
pub use self::error::{SqlError, unexpected};
use self::input::EPOCH_MICROS;
pub use self::input::Input;
pub use self::primary::TIMELINE_SQL;
pub use self::replication::{Progress, Received, Replication};
use crate::config::Config;

/// PostgreSQL builds no message of more than a gigabyte.
const LARGEST_MESSAGE_BYTES: usize = (1 << 30) + 64;
/// How often a wait looks at the stop flag.
const WAIT_SLICE: Duration = Duration::from_millis(100);
const TERMINATE: &[u8] = b"X\0\0\0\x04";

pub struct Connection {
    /// Shared with the thread that keeps a replication connection alive.
    transport: Arc<Mutex<Transport>>,
    inbox: Inbox,
    ahead: Ahead,
    stop: StopFlag,
    address: String,
    /// The longest silence that a wait for an answer accepts.
    pub patience: Duration,
    pub server_pid: u32,
    /// Where the user's unqualified names are, before our own search path was set.
    pub default_schema: String,
}

/// The values of a result row, as text.
#[derive(Clone)]
pub struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn into_json<T: DeserializeOwned>(mut self) -> Result<T> {
        let json = String::from_utf8_lossy(self.next().flatten().unwrap_or(b"null"));
        serde_json::from_str(&json).map_err(|error| unexpected(&format!("an answer ({error})")))
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Option<&'a [u8]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self.0.take_u32()? {
            u32::MAX => Some(None),
            length => self.0.take_bytes(length as usize).map(Some),
        }
    }
}

impl Connection {
    pub fn open(config: &Config, stop: &StopFlag) -> Result<Self, SqlError> {
        Self::open_as(config, stop, false)
    }

    pub fn open_for_replication(config: &Config, stop: &StopFlag) -> Result<Self, SqlError> {
        Self::open_as(config, stop, true)
    }

    fn open_as(config: &Config, stop: &StopFlag, for_replication: bool) -> Result<Self, SqlError> {
        let config = &config.primary(stop)?;
        let mut connection = Self {
            transport: Arc::new(Mutex::new(transport::open(config)?)),
            inbox: Inbox::default(),
            ahead: Ahead::Nothing,
            stop: stop.clone(),
            address: config.address(),
            patience: config.timeouts.connect,
            server_pid: 0,
            default_schema: String::new(),
        };
        login::log_in(&mut connection, config, for_replication)?;
        connection.patience = config.timeouts.answer;
        Ok(connection)
    }

    /// Undoes whatever `SET` has done since logging in.
    pub fn reset_settings(&mut self) -> Result<(), SqlError> {
        self.execute("RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL")?;
        login::pin_settings(self)
    }

    pub fn execute(&mut self, sql: &str) -> Result<(), SqlError> {
        self.for_each_row(sql, |_| Ok(()))
    }

    /// Runs a query whose only column is JSON.
    pub fn all<T: DeserializeOwned>(&mut self, sql: &str) -> Result<Vec<T>, SqlError> {
        let mut rows = Vec::new();
        self.for_each_row(sql, |fields| {
            rows.push(fields.into_json()?);
            Ok(())
        })?;
        Ok(rows)
    }

    /// The last row of `all`.
    pub fn one<T: DeserializeOwned>(&mut self, sql: &str) -> Result<T, SqlError> {
        Ok(self.all(sql)?.pop().ok_or_else(|| unexpected("an empty answer"))?)
    }

    /// The fields of the last row, for commands that cannot answer in JSON.
    pub fn texts(&mut self, command: &str) -> Result<Vec<String>, SqlError> {
        let mut texts = Vec::new();
        self.for_each_row(command, |fields| {
            texts =
                fields.map(|field| String::from_utf8_lossy(field.unwrap_or_default()).into_owned()).collect();
            Ok(())
        })?;
        Ok(texts)
    }

    /// After an error of the server's, the connection can be used again. After any other, it cannot.
    pub fn for_each_row(
        &mut self,
        sql: &str,
        visit: impl FnMut(Fields<'_>) -> Result<()>,
    ) -> Result<(), SqlError> {
        self.await_ahead()?;
        self.send_query(sql)?;
        self.read_answer(visit)
    }

    fn read_answer(&mut self, mut visit: impl FnMut(Fields<'_>) -> Result<()>) -> Result<(), SqlError> {
        let mut failure = None;
        loop {
            match self.receive() {
                Ok((b'D', body)) => visit(Fields(body.get(2..).unwrap_or_default()))?,
                Ok((b'E', body)) => failure = Some(SqlError::parse(body)),
                Ok((b'Z', _)) => return failure.map_or(Ok(()), Err),
                Ok(_) => {}
                // A server that hangs up has often said why. Whatever that was, a new session may fare better.
                Err(error) => {
                    let Some(mut why) = failure.filter(|_| error.kind != ErrorKind::Stopped) else {
                        return Err(error.into());
                    };
                    why.error.kind = error.kind;
                    return Err(why);
                }
            }
        }
    }

    fn send_query(&mut self, sql: &str) -> Result<()> {
        self.send(&[b"Q", &(sql.len() as u32 + 5).to_be_bytes()[..], sql.as_bytes(), b"\0"].concat())
    }

    fn send(&mut self, message: &[u8]) -> Result<()> {
        self.transport.lock().write(message).map_err(|error| self.lost(error))
    }

    fn lost(&self, why: impl std::fmt::Display) -> Error {
        Error::new(
            ErrorKind::Unreachable,
            format!("the connection to PostgreSQL at {} is lost: {why}", self.address),
        )
    }

    fn silent(&self) -> Error {
        self.lost(format_args!("no answer for {} s", self.patience.as_secs()))
    }

    /// Waits for the next message: its tag and body.
    fn receive(&mut self) -> Result<(u8, &[u8])> {
        let mut silent_since = None;
        loop {
            if let Some((tag, body)) = self.take_buffered() {
                return Ok((tag, &self.inbox.bytes[body]));
            }
            self.stop.check()?;
            if self.fill(WAIT_SLICE)? > 0 {
                silent_since = None;
            } else if silent_since.get_or_insert_with(Instant::now).elapsed() > self.patience {
                return Err(self.silent());
            }
        }
    }

    /// The size of the message at the front of the buffer, if enough of it is there to tell.
    #[inline]
    fn next_message_bytes(&self) -> Option<usize> {
        Some(1 + self.inbox.unread().get(1..)?.take_u32()?.max(4) as usize)
    }

    #[inline]
    fn take_buffered(&mut self) -> Option<(u8, Range<usize>)> {
        let Range { start, end } = self.inbox.take(self.next_message_bytes()?)?;
        Some((self.inbox.bytes[start], start + 5..end))
    }

    /// Reads from the socket, waiting at most `wait`, and says how much came.
    fn fill(&mut self, wait: Duration) -> Result<usize> {
        let needed = self.next_message_bytes().unwrap_or(0);
        if needed > LARGEST_MESSAGE_BYTES {
            return Err(unexpected("a message"));
        }
        let read = self.inbox.fill(needed, |room| self.transport.lock().read(room, wait));
        read.map_err(|error| self.lost(error))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Without this the server logs a complaint.
        let _ = self.send(TERMINATE);
    }
}

/// A SQL string literal. Bytes that are not UTF-8 can only have come from a SQL_ASCII database.
pub fn literal(text: impl AsRef<[u8]>) -> String {
    let mut quoted = String::from("E'");
    for chunk in text.as_ref().utf8_chunks() {
        quoted.push_str(&chunk.valid().replace('\\', "\\\\").replace('\'', "''"));
        for byte in chunk.invalid() {
            let _ = write!(quoted, "\\x{byte:02x}");
        }
    }
    quoted + "'"
}
