//! Messages in and out of one connection, within limits of size and time.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage};
use rowcast_capture::{Finding, Level};
use rustls::{ServerConfig, ServerConnection};
use socket2::{SockRef, TcpKeepalive};

use crate::sql::error::{SqlError, State, shortened_to};
use crate::sql::syntax::may_hold_password;

pub const MAX_LOGIN_MESSAGE_BYTES: usize = 10_000;
const SEND_BUFFER_BYTES: usize = 32 << 10;
/// libpq takes a longer error for a broken connection.
const MAX_MESSAGE_CHARACTERS: usize = 3000;
/// Frees the place of a client whose machine has vanished.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// How long unread input is discarded after a last error, as closing on it would reset the connection.
const LINGER: Duration = Duration::from_millis(500);

/// Why a connection ends.
pub enum Hangup {
    Gone,
    /// The client is told first.
    Refused(SqlError),
}

impl From<SqlError> for Hangup {
    fn from(error: SqlError) -> Self {
        Self::Refused(error)
    }
}

impl From<io::Error> for Hangup {
    fn from(error: io::Error) -> Self {
        if !matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock) {
            return Self::Gone;
        }
        let fix = "log in, and finish each message, within request_timeout of [listen]";
        SqlError::new(State::PROTOCOL, "the client was too slow", fix).into()
    }
}

pub fn violation(message: impl Into<String>) -> SqlError {
    SqlError::new(
        State::PROTOCOL,
        message,
        "connect with a PostgreSQL client or driver; HTTP has another port",
    )
}

/// A socket on which all reads together must end by a deadline.
struct Socket {
    stream: Arc<TcpStream>,
    deadline: Option<Instant>,
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.stream.set_read_timeout(left)?;
        (&*self.stream).read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.stream).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Wire {
    socket: Socket,
    tls: Option<Box<ServerConnection>>,
    timeout: Duration,
    unsent: BytesMut,
    is_broken: bool,
}

impl Wire {
    /// All reads must end within `timeout` from now, until `wait_for_request`.
    pub fn new(stream: Arc<TcpStream>, timeout: Duration) -> io::Result<Self> {
        stream.set_nonblocking(false)?;
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(timeout))?;
        SockRef::from(&*stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        let socket = Socket { stream, deadline: Instant::now().checked_add(timeout) };
        Ok(Self { socket, tls: None, timeout, unsent: BytesMut::new(), is_broken: false })
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// Nothing is ever read ahead, so no plain text can pass for part of the encrypted stream.
    pub fn start_tls(&mut self, config: Arc<ServerConfig>) -> io::Result<()> {
        let mut tls = Box::new(ServerConnection::new(config).map_err(io::Error::other)?);
        tls.complete_io(&mut self.socket).inspect_err(|_| self.is_broken = true)?;
        self.tls = Some(tls);
        Ok(())
    }

    /// Waits for a byte on the socket, and leaves it there.
    pub fn peek(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.socket.stream.set_read_timeout(self.socket.deadline.map(|_| self.timeout))?;
        loop {
            match self.socket.stream.peek(&mut byte) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome.map(|_| byte[0]),
            }
        }
    }

    /// A session may be idle for ever; the clock starts with the first byte of its next message.
    pub fn wait_for_request(&mut self) -> io::Result<()> {
        let state =
            self.tls.as_mut().map(|tls| tls.process_new_packets()).transpose().map_err(io::Error::other)?;
        if state.is_none_or(|state| state.plaintext_bytes_to_read() == 0 && !state.peer_has_closed()) {
            self.socket.deadline = None;
            self.peek()?;
        }
        self.socket.deadline = Instant::now().checked_add(self.timeout);
        Ok(())
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        match &mut self.tls {
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.socket).read_exact(buffer),
            None => self.socket.read_exact(buffer),
        }
    }

    /// A whole message, whose length comes after `tag_bytes`: 0 for the first of a connection, else 1.
    pub fn read_frame(&mut self, tag_bytes: usize, limit: usize) -> Result<BytesMut, Hangup> {
        let mut frame = BytesMut::zeroed(tag_bytes + 4);
        self.read_exact(&mut frame)?;
        let length = frame.last_chunk().map_or(0, |length| u32::from_be_bytes(*length) as usize);
        if length < 4 || (tag_bytes == 0 && length > limit) {
            return Err(
                violation(format!("a message gives its length as {length}; the limit is {limit}")).into()
            );
        }
        if length > limit {
            let message = format!("a message of {length} bytes is over the limit of {limit}");
            return Err(SqlError::new(State::LIMIT, message, "send the statements in several parts").into());
        }
        frame.resize(tag_bytes + length, 0);
        self.read_exact(frame.get_mut(tag_bytes + 4..).unwrap_or_default())?;
        Ok(frame)
    }

    /// Queues a message. A failure shows at the next `flush`.
    pub fn send(&mut self, message: impl Message) {
        self.is_broken |= message.encode(&mut self.unsent).is_err();
        self.send_bytes(&[]);
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.unsent.extend_from_slice(bytes);
        if self.unsent.len() >= SEND_BUFFER_BYTES {
            let _ = self.flush();
        }
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken
    }

    pub fn flush(&mut self) -> Result<(), Hangup> {
        let unsent = std::mem::take(&mut self.unsent);
        self.is_broken = self.is_broken || self.write_all(&unsent).is_err();
        if self.is_broken { Err(Hangup::Gone) } else { Ok(()) }
    }

    fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let Some(tls) = &mut self.tls else { return self.socket.write_all(bytes) };
        while !bytes.is_empty() || tls.wants_write() {
            bytes = bytes.get(tls.writer().write(bytes)?..).unwrap_or_default();
            if tls.write_tls(&mut self.socket)? == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
        }
        Ok(())
    }

    pub fn send_notice(&mut self, finding: &Finding) {
        let (severity, code) =
            if finding.level == Level::Ok { ("NOTICE", "00000") } else { ("WARNING", "01000") };
        self.send(NoticeResponse::new(fields(severity, code, &finding.message, finding.fix.as_deref())));
    }

    /// `text` is the SQL that the error is about.
    pub fn send_error(&mut self, error: &SqlError, text: &str) {
        let mut fields = fields("ERROR", error.state.0, &error.message, Some(&error.fix));
        fields.extend(error.place_in(text).map(|place| match may_hold_password(text) {
            // Given a position, clients print that line of the text.
            true => (b'D', format!("at line {}, column {}", place.line, place.column)),
            false => (b'P', place.character.to_string()),
        }));
        self.send(ErrorResponse::new(fields));
    }

    pub fn close(mut self, hangup: Hangup) {
        let Hangup::Refused(error) = hangup else { return };
        self.send(ErrorResponse::new(fields("FATAL", error.state.0, &error.message, Some(&error.fix))));
        if self.flush().is_ok() && self.socket.stream.shutdown(Shutdown::Write).is_ok() {
            self.socket.deadline = Some(Instant::now() + LINGER);
            let _ = io::copy(&mut self.socket, &mut io::sink());
        }
    }
}

fn fields(severity: &str, code: &str, message: &str, fix: Option<&str>) -> Vec<(u8, String)> {
    let given = [
        (b'S', Some(severity)),
        (b'V', Some(severity)),
        (b'C', Some(code)),
        (b'M', Some(message)),
        (b'H', fix),
    ];
    let clean = |text| shortened_to(text, MAX_MESSAGE_CHARACTERS).replace('\0', " ");
    given.into_iter().filter_map(|(tag, text)| Some((tag, clean(text?)))).collect()
}

/// Decodes a frame that has a tag.
pub fn decode(mut frame: BytesMut) -> Result<PgWireFrontendMessage, Hangup> {
    let mut context = DecodeContext::default();
    (context.awaiting_frontend_ssl, context.awaiting_frontend_startup) = (false, false);
    let message = PgWireFrontendMessage::decode(&mut frame, &context).ok().flatten();
    Ok(message.ok_or_else(|| violation("a message is malformed, or of an unknown type"))?)
}
