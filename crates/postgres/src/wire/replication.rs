//! A connection that streams from a slot.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use rowcast_model::{Error, Result, Scn, UnixMicros};

use super::error::{NOT_IN_PREREQUISITE_STATE, UNDEFINED_OBJECT};
use super::input::EPOCH_MICROS;
use super::{Connection, Input, SqlError, TERMINATE, unexpected};

/// Well inside any `wal_sender_timeout` of a second or more.
const STATUS_EVERY: Duration = Duration::from_millis(400);
const GOODBYE_WAIT: Duration = Duration::from_secs(2);

pub enum Received<'a> {
    /// A `pgoutput` message, and the server's clock when it was sent.
    Data { message: &'a [u8], sent_at: UnixMicros },
    /// Every commit up to `lsn` has been sent.
    Keepalive { lsn: Scn, wants_reply: bool },
}

pub struct Replication {
    connection: Connection,
    confirmed: Arc<AtomicU64>,
    heard_at: Instant,
    /// When we first asked for a keepalive that has not come. Time in which we did not ask is no silence.
    unanswered_since: Option<Instant>,
    /// Dropping it ends the status thread.
    _status_thread: mpsc::Sender<()>,
}

impl Replication {
    /// Runs a `START_REPLICATION` command. A thread then reports `confirmed` at intervals, so that the
    /// server keeps the connection however long we are busy elsewhere.
    pub fn start(mut connection: Connection, command: &str, confirmed: Scn) -> Result<Self> {
        connection.send_query(command)?;
        loop {
            match connection.receive()? {
                (b'W', _) => break,
                (b'E', body) => return Err(stream_error(body)),
                _ => {}
            }
        }
        let confirmed = Arc::new(AtomicU64::new(confirmed.0));
        let (keep_running, running) = mpsc::channel();
        let (transport, position) = (Arc::downgrade(&connection.transport), confirmed.clone());
        let report = move || {
            while running.recv_timeout(STATUS_EVERY) == Err(RecvTimeoutError::Timeout) {
                let Some(transport) = transport.upgrade() else { return };
                let mut transport = transport.lock();
                // The reading side reports a broken connection.
                let _ = transport.write(&status(position.load(Ordering::SeqCst), false));
            }
        };
        std::thread::Builder::new()
            .name("status".into())
            .spawn(report)
            .map_err(|error| Error::io("start a thread", &error))?;

        Ok(Self {
            connection,
            confirmed,
            heard_at: Instant::now(),
            unanswered_since: None,
            _status_thread: keep_running,
        })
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
        while let Some((tag, range)) = self.connection.take_buffered() {
            let body = &self.connection.buffer[range.clone()];
            match tag {
                b'd' => {
                    return parse(&self.connection.buffer[range])
                        .map(Some)
                        .ok_or_else(|| unexpected("a message"));
                }
                b'E' => return Err(stream_error(body)),
                // From version 18 a missing publication is only a warning, and its changes are skipped.
                b'N' if SqlError::parse(body).is(&[NOT_IN_PREREQUISITE_STATE]) => {
                    return Err(stream_error(body));
                }
                b'c' | b'C' => return Err(self.connection.lost("the server is shutting down")),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Lets the server discard its log up to `lsn`, which must be durable in ours.
    pub fn confirm(&mut self, lsn: Scn) -> Result<()> {
        self.confirmed.store(lsn.0, Ordering::SeqCst);
        self.connection.send(&status(lsn.0, false))
    }

    /// Asks for a keepalive.
    pub fn ask_position(&mut self) -> Result<()> {
        self.unanswered_since.get_or_insert_with(Instant::now);
        self.connection.send(&status(self.confirmed.load(Ordering::SeqCst), true))
    }

    /// Hangs up, and waits a little for the server to do so too: by then it has taken the last
    /// confirmation and let go of the slot.
    pub fn close(&mut self) {
        let started = Instant::now();
        let mut is_open = self.connection.send(TERMINATE).is_ok();
        while is_open && started.elapsed() < GOODBYE_WAIT {
            self.connection.unread = 0..0;
            is_open = self.connection.fill(GOODBYE_WAIT / 10).is_ok();
        }
    }
}

fn stream_error(body: &[u8]) -> Error {
    match SqlError::parse(body) {
        // The slot is invalid or gone, or a publication was missing when a change was made.
        error if error.is(&[NOT_IN_PREREQUISITE_STATE, UNDEFINED_OBJECT]) => {
            Error::gap(error.error.cause).during("changes can no longer be read")
        }
        error => error.into(),
    }
}

#[inline]
fn parse(mut body: &[u8]) -> Option<Received<'_>> {
    match body.take_u8()? {
        b'w' => {
            body.take_bytes(16)?;
            let sent_at = body.take_time()?;
            Some(Received::Data { message: body, sent_at })
        }
        b'k' => Some(Received::Keepalive { lsn: Scn(body.take_u64()?), wants_reply: *body.get(8)? == 1 }),
        _ => None,
    }
}

fn status(lsn: u64, wants_reply: bool) -> Vec<u8> {
    let (lsn, now) = (lsn.to_be_bytes(), UnixMicros::from(SystemTime::now()).0 - EPOCH_MICROS);
    [&b"d\0\0\0\x26r"[..], &lsn, &lsn, &lsn, &now.to_be_bytes(), &[u8::from(wants_reply)]].concat()
}
