//! A connection that reads a slot: by streaming, or by calls that peek at it.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use rowcast_model::{Error, ErrorKind, Result, Scn, UnixMicros};

use super::error::{
    NOT_IN_PREREQUISITE_STATE, REVIVE_THE_STANDBY, UNDEFINED_FILE, UNDEFINED_OBJECT, UNTRANSLATABLE,
};
use super::input::EPOCH_MICROS;
use super::{BinaryRows, Connection, Input, SqlError, TERMINATE, unexpected};

/// Well inside any `wal_sender_timeout` of a second or more.
const STATUS_EVERY: Duration = Duration::from_millis(400);
const GOODBYE_WAIT: Duration = Duration::from_secs(2);

pub enum Received<'a> {
    /// A `pgoutput` message, its place in the WAL (0 if it has none), and the server's clock when it was sent.
    Data { message: &'a [u8], lsn: Scn, sent_at: UnixMicros },
    /// Every commit up to `lsn` has been sent.
    Keepalive { lsn: Scn, wants_reply: bool },
    /// A `pgoutput` message from a peek, and its place in the WAL.
    Peeked { message: &'a [u8], lsn: Scn },
    /// The peek has ended: with all that was asked for, or with an error of the server's.
    PeekEnded { is_whole: bool },
}

enum Mode {
    Idle,
    Peeking {
        has_failed: bool,
    },
    Streaming {
        /// Dropping it ends the status thread.
        _status_thread: mpsc::Sender<()>,
    },
}

/// What the server is told of us.
#[derive(Clone, Copy)]
pub struct Progress {
    /// All up to here is durable in the change log.
    pub logged: Scn,
    /// The server may discard its log up to here.
    pub released: Scn,
}

pub struct Replication {
    connection: Connection,
    progress: Arc<Mutex<Progress>>,
    heard_at: Instant,
    /// When we first asked for a keepalive that has not come. Time in which we did not ask is no silence.
    unanswered_since: Option<Instant>,
    mode: Mode,
}

impl Replication {
    pub fn new(connection: Connection, progress: Progress) -> Self {
        let progress = Arc::new(Mutex::new(progress));
        Self { connection, progress, heard_at: Instant::now(), unanswered_since: None, mode: Mode::Idle }
    }

    /// The connection, while it neither peeks nor streams.
    pub fn idle(&mut self) -> Option<&mut Connection> {
        matches!(self.mode, Mode::Idle).then_some(&mut self.connection)
    }

    pub fn is_streaming(&self) -> bool {
        matches!(self.mode, Mode::Streaming { .. })
    }

    /// Sends a binary `COPY` of LSNs and messages.
    pub fn peek(&mut self, sql: &str) -> Result<()> {
        self.mode = Mode::Peeking { has_failed: false };
        self.excuse_silence();
        self.connection.send_query(sql)
    }

    /// Runs a `START_REPLICATION` command. A thread then reports our progress at intervals, so that the
    /// server keeps the connection however long we are busy elsewhere.
    pub fn start(&mut self, command: &str) -> Result<()> {
        self.connection.send_query(command)?;
        loop {
            match self.connection.receive()? {
                (b'W', _) => break,
                (b'E', body) => return Err(stream_error(body)),
                _ => {}
            }
        }
        let (keep_running, running) = mpsc::channel();
        let (transport, latest) = (Arc::downgrade(&self.connection.transport), self.progress.clone());
        let report = move || {
            while running.recv_timeout(STATUS_EVERY) == Err(RecvTimeoutError::Timeout) {
                let Some(transport) = transport.upgrade() else { return };
                let mut transport = transport.lock();
                let progress = *latest.lock();
                // The reading side reports a broken connection.
                let _ = transport.write(&status(progress, false));
            }
        };
        std::thread::Builder::new()
            .name("status".into())
            .spawn(report)
            .map_err(|error| Error::io("start a thread", &error))?;
        self.mode = Mode::Streaming { _status_thread: keep_running };
        self.excuse_silence();
        Ok(())
    }

    pub fn server_pid(&self) -> u32 {
        self.connection.server_pid
    }

    /// Reads from the socket, waiting at most `wait`, and says how much came.
    pub fn fill(&mut self, wait: Duration) -> Result<usize> {
        let count = self.connection.fill(wait)?;
        if count > 0 {
            self.excuse_silence();
        } else if self.unanswered_since.is_none() && self.heard_at.elapsed() > self.connection.patience / 4 {
            self.ask_position()?;
        }
        Ok(count)
    }

    /// An error if the server has not spoken for too long, though asked to.
    pub fn check_silence(&self) -> Result<()> {
        if self.unanswered_since.is_some_and(|asked| asked.elapsed() > self.connection.patience) {
            Err(self.connection.silent())
        } else {
            Ok(())
        }
    }

    pub fn excuse_silence(&mut self) {
        (self.heard_at, self.unanswered_since) = (Instant::now(), None);
    }

    /// The next message that `fill` has brought in.
    #[inline]
    pub fn next_buffered(&mut self) -> Result<Option<Received<'_>>> {
        if !self.is_streaming() {
            return self.next_peeked();
        }
        while let Some((tag, range)) = self.connection.take_buffered() {
            let body = &self.connection.inbox.bytes[range.clone()];
            match tag {
                b'd' => {
                    return parse(&self.connection.inbox.bytes[range])
                        .map(Some)
                        .ok_or_else(|| unexpected("a message"));
                }
                b'E' => return Err(stream_error(body)),
                // From version 18 a missing publication is only a warning, and its changes are skipped.
                b'N' if SqlError::parse(body).is(&[NOT_IN_PREREQUISITE_STATE]) => {
                    return Err(stream_error(body));
                }
                b'N' if SqlError::parse(body).is_wait_for_standby() => return Err(stream_error(body)),
                b'c' | b'C' => return Err(self.connection.lost("the server is shutting down")),
                _ => {}
            }
        }
        Ok(None)
    }

    #[inline]
    fn next_peeked(&mut self) -> Result<Option<Received<'_>>> {
        let Mode::Peeking { has_failed } = &mut self.mode else { return Ok(None) };
        while let Some((tag, range)) = self.connection.take_buffered() {
            match tag {
                b'd' if *has_failed || is_copy_trailer(&self.connection.inbox.bytes[range.clone()]) => {}
                b'd' => {
                    let peeked = parse_peeked(&self.connection.inbox.bytes[range]);
                    return peeked.map(Some).ok_or_else(|| unexpected("a message"));
                }
                // A warning comes before the rows, and may say that changes were skipped.
                b'E' | b'N' => *has_failed = true,
                b'Z' => {
                    let is_whole = !*has_failed;
                    self.mode = Mode::Idle;
                    return Ok(Some(Received::PeekEnded { is_whole }));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn progress(&self) -> Progress {
        *self.progress.lock()
    }

    /// Lets the server discard its log up to `logged`, which must be durable in ours, but not past `limit`.
    pub fn confirm(&mut self, logged: Scn, limit: Option<Scn>) -> Result<()> {
        // Some versions would move the slot back if told to.
        let released = logged.min(limit.unwrap_or(logged)).max(self.progress().released);
        *self.progress.lock() = Progress { logged, released };
        self.report(false)
    }

    /// Only a stream can be told.
    pub fn report(&mut self, wants_reply: bool) -> Result<()> {
        if self.is_streaming() { self.connection.send(&status(self.progress(), wants_reply)) } else { Ok(()) }
    }

    /// A server that shuts down waits until we have flushed all that it sent, which we may not say while
    /// we hold its log back. Told no flush position, it goes by the written one and leaves the slot alone.
    pub fn allow_shutdown(&mut self) -> Result<()> {
        match self.progress() {
            Progress { logged, released } if released < logged => {
                self.connection.send(&status(Progress { logged, released: Scn(0) }, false))
            }
            _ => Ok(()),
        }
    }

    /// Asks for a keepalive.
    pub fn ask_position(&mut self) -> Result<()> {
        self.unanswered_since.get_or_insert_with(Instant::now);
        self.report(true)
    }

    /// Hangs up, and waits a little for the server to do so too: by then it has taken the last
    /// confirmation and let go of the slot. A peek has neither to wait for.
    pub fn close(&mut self) {
        let started = Instant::now();
        let mut is_open = self.connection.send(TERMINATE).is_ok() && self.is_streaming();
        while is_open && started.elapsed() < GOODBYE_WAIT {
            self.connection.inbox.clear();
            is_open = self.connection.fill(GOODBYE_WAIT / 10).is_ok();
        }
    }
}

fn stream_error(body: &[u8]) -> Error {
    match SqlError::parse(body) {
        error if error.is_wait_for_standby() => {
            Error::new(ErrorKind::Busy, error.error.cause).with_fix(REVIVE_THE_STANDBY)
        }
        // The slot is invalid or gone, or its WAL is; a publication was missing when a change was made; or a
        // change has a character that UTF-8 lacks. The server would fail at the same place each time.
        error if error.is(&[NOT_IN_PREREQUISITE_STATE, UNDEFINED_OBJECT, UNDEFINED_FILE, UNTRANSLATABLE]) => {
            Error::gap(error.error.cause).during("changes can no longer be read")
        }
        error => error.into(),
    }
}

#[inline]
fn parse(mut body: &[u8]) -> Option<Received<'_>> {
    match body.take_u8()? {
        b'w' => {
            let lsn = Scn(body.take_u64()?);
            body.take_bytes(8)?;
            let sent_at = body.take_time()?;
            Some(Received::Data { message: body, lsn, sent_at })
        }
        b'k' => Some(Received::Keepalive { lsn: Scn(body.take_u64()?), wants_reply: *body.get(8)? == 1 }),
        _ => None,
    }
}

#[inline]
fn is_copy_trailer(body: &[u8]) -> bool {
    body.strip_prefix(BinaryRows::HEADER).unwrap_or(body) == BinaryRows::TRAILER
}

#[inline]
fn parse_peeked(body: &[u8]) -> Option<Received<'_>> {
    let mut row = body.strip_prefix(BinaryRows::HEADER).unwrap_or(body);
    let (fields, lsn_bytes, lsn, bytes) =
        (row.take_u16()?, row.take_u32()?, row.take_u64()?, row.take_u32()?);
    ((fields, lsn_bytes, bytes as usize) == (2, 8, row.len()))
        .then_some(Received::Peeked { message: row, lsn: Scn(lsn) })
}

fn status(progress: Progress, wants_reply: bool) -> Vec<u8> {
    let (written, flushed) = (progress.logged.0.to_be_bytes(), progress.released.0.to_be_bytes());
    let now = UnixMicros::from(SystemTime::now()).0 - EPOCH_MICROS;
    [&b"d\0\0\0\x26r"[..], &written, &flushed, &flushed, &now.to_be_bytes(), &[u8::from(wants_reply)]]
        .concat()
}
