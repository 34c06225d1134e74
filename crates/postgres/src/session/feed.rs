//! The stream of commits: reads the replication connection and decodes it.

use std::time::{Duration, Instant};

use rowcast_capture::Capture;
use rowcast_model::{ErrorKind, Result, Scn};

use super::backlog::{self, Backlog};
use super::tables::Tables;
use crate::catalog::barrier;
use crate::config::Config;
use crate::decode::{Committed, Decoder, Outcome, Surroundings};
use crate::install::{Origin, open_slot};
use crate::wire::{Connection, Progress, Received, Replication, SqlError};

/// A commit sent this long after it happened is part of a backlog.
const BACKLOG_MICROS: i64 = 50_000;
const FAR_BEHIND_MICROS: i64 = 1_000_000;
/// The server makes one send for each message, and a packet for each costs it more than decoding does.
/// So in a backlog, after a read smaller than this, we pause: its kernel then gathers the messages.
const WORTHWHILE_READ_BYTES: usize = 128 << 10;
const TCP_PAUSE: Duration = Duration::from_millis(25);
/// A Unix socket holds only a few hundred messages, and then the server waits.
const UNIX_SOCKET_PAUSE: Duration = Duration::from_micros(200);
/// The result of a call comes faster, and in larger sends.
const PEEK_PAUSE: Duration = Duration::from_millis(1);
const SLOT_RELEASE_PATIENCE: Duration = Duration::from_secs(30);

pub struct Feed {
    config: Config,
    origin: Origin,
    pub stream: Replication,
    pub decoder: Decoder,
    /// Every commit up to here has been returned by `next_commit`.
    pub passed: Scn,
    /// The server is waiting for us to confirm `passed`, perhaps to shut down.
    pub owes_reply: bool,
    /// How long after it happened the last commit was sent, by the server's clock.
    lag_micros: i64,
    last_read_bytes: usize,
    call: Call,
}

/// The peek that is under way, or was last.
#[derive(Default)]
struct Call {
    from: Scn,
    reach: Scn,
    messages: u64,
    next: Next,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Next {
    #[default]
    Peek,
    Stream,
    /// After an error, `pgoutput` may keep stale state in its process.
    StreamAnew,
}

impl Feed {
    /// Reads what follows `from`. The slot is at `released`, which may be earlier.
    pub fn start(
        config: &Config,
        mut connection: Connection,
        origin: Origin,
        from: Scn,
        released: Scn,
    ) -> Result<Self> {
        let backlog = Backlog::of(&mut connection, &origin.slot)?;
        let peeks = backlog.map_or(Ok(false), |backlog| backlog.is_for_peeking(&mut connection, from))?;
        let mut stream = Replication::new(connection, Progress { logged: from, released });
        if !peeks {
            stream.start(&origin.start_command(from, true))?;
        }
        Ok(Self {
            stream,
            config: config.clone(),
            origin,
            decoder: Decoder::default(),
            passed: from,
            owes_reply: false,
            lag_micros: 0,
            last_read_bytes: 0,
            call: Call::default(),
        })
    }

    /// Whether the server has more for us already.
    pub fn is_behind(&self) -> bool {
        let is_late = self.lag_micros > BACKLOG_MICROS || self.decoder.is_mid_transaction();
        self.last_read_bytes > 0 && (is_late || !self.stream.is_streaming())
    }

    /// Whether catching up would take too long to wait for.
    pub fn is_far_behind(&self) -> bool {
        !self.stream.is_streaming() || (self.last_read_bytes > 0 && self.lag_micros > FAR_BEHIND_MICROS)
    }

    /// Whether nothing comes until `go_on`.
    pub fn is_between_calls(&mut self) -> bool {
        self.stream.idle().is_some()
    }

    /// Peeks at more of the backlog, or starts to stream. The log must be synced through `passed`.
    pub fn go_on(&mut self, capture: &Capture, sql: &mut Connection) -> Result<()> {
        // A slot that is held back would give the same changes in every call.
        if capture.release_limit.is_none() && self.call.next != Next::StreamAnew {
            match self.peek_again(sql) {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                // If it matters, the stream meets it too, and explains it.
                Err(error) if !error.state.is_empty() => self.call.next = Next::StreamAnew,
                Err(error) => return Err(error.into()),
            }
        }
        match self.stream.idle().filter(|_| self.call.next != Next::StreamAnew) {
            Some(connection) => {
                connection.reset_settings()?;
                open_slot(connection, &self.origin.slot, false, capture)?;
                self.stream.start(&self.origin.start_command(self.passed, true))
            }
            None => self.stream_anew(capture, true),
        }
    }

    fn peek_again(&mut self, sql: &mut Connection) -> Result<bool, SqlError> {
        let (released, slot) = (self.stream.progress().released, &self.origin.slot);
        let Some(connection) = self.stream.idle() else { return Ok(false) };
        let Some(before) = Backlog::of(connection, slot)? else { return Ok(false) };
        let is_first_call = self.call.reach == Scn(0);
        if !is_first_call && !before.keeps_much_before(released) {
            return Ok(false);
        }
        backlog::advance(connection, slot, released)?;
        let backlog = Backlog::of(connection, slot)?.filter(|_| self.call.next == Next::Peek);
        let Some(backlog) = backlog else { return Ok(false) };
        let Some(reach) = backlog.reach(self.passed, barrier(sql)?) else { return Ok(false) };
        backlog.set_limits(connection)?;
        if !backlog.has_small_messages(connection, &self.origin)? {
            return Ok(false);
        }
        self.call = Call { from: self.passed, reach, ..Call::default() };
        self.stream.peek(&backlog::call(&self.origin, reach))?;
        Ok(true)
    }

    /// Hangs up. After a call, the server has yet to hear what `confirm` was told.
    pub fn close(&mut self, capture: &Capture, sql: &mut Connection) {
        if self.is_between_calls() && self.call.next != Next::StreamAnew {
            self.call.next = Next::Stream;
            let _ = self.go_on(capture, sql).and_then(|()| self.stream.report(false));
        }
        self.stream.close();
    }

    fn end_call(&mut self, is_whole: bool) {
        let Call { from, reach, messages, .. } = self.call;
        // If the slot passed the start of one, the server would spill it to disk when it reads it again.
        let cuts_large_transaction = std::mem::take(&mut self.decoder).has_open_transactions();
        if !is_whole {
            self.call.next = Next::StreamAnew;
            return;
        }
        if !cuts_large_transaction {
            self.passed = self.passed.max(reach);
        }
        let was_mostly_in_vain = self.passed.0 < from.0.midpoint(reach.0);
        if was_mostly_in_vain || messages < backlog::LEAST_MESSAGES {
            self.call.next = Next::Stream;
        }
    }

    /// Call before a pause in reading. The server would hold a snapshot for as long as a call is unread.
    pub fn stop_peeking(&mut self, capture: &Capture) -> Result<()> {
        if self.stream.is_streaming() { Ok(()) } else { self.stream_anew(capture, true) }
    }

    /// Reads from the socket, waiting at most `wait`.
    pub fn fill(&mut self, wait: Duration, sql: &mut Connection) -> Result<()> {
        let is_peeking = !self.stream.is_streaming();
        let is_large =
            is_peeking || self.lag_micros > BACKLOG_MICROS || self.decoder.is_in_large_transaction();
        if is_large && (1..WORTHWHILE_READ_BYTES).contains(&self.last_read_bytes) {
            std::thread::sleep(match () {
                () if self.config.is_unix_socket() => UNIX_SOCKET_PAUSE,
                () if is_peeking => PEEK_PAUSE,
                () => TCP_PAUSE,
            });
        }
        self.last_read_bytes = self.stream.fill(wait)?;
        if let Err(silence) = self.stream.check_silence() {
            // A server that is decoding a large transaction of no interest to us may say nothing for long.
            let is_busy: bool = sql.one(&format!(
                "SELECT to_json(EXISTS (SELECT FROM pg_stat_activity WHERE pid = {}
                     AND coalesce(wait_event_type, '') NOT IN ('Client', 'Activity')))",
                self.stream.server_pid()
            ))?;
            if !is_busy {
                return Err(silence);
            }
            self.stream.excuse_silence();
        }
        Ok(())
    }

    /// The next commit among the messages that `fill` has read.
    #[inline]
    pub fn next_commit(
        &mut self,
        capture: &mut Capture,
        sql: &mut Connection,
        tables: &mut Tables,
    ) -> Result<Option<Committed>> {
        let Tables { shapes, filter, known, .. } = tables;
        let mut around = Surroundings { writer: &mut capture.writer, sql, shapes, filter, known };
        while let Some(received) = self.stream.next_buffered()? {
            let (message, lsn, sent_at) = match received {
                Received::Data { message, lsn, sent_at } => (message, lsn, Some(sent_at)),
                Received::Peeked { message, lsn } => {
                    self.call.messages += 1;
                    (message, lsn, None)
                }
                Received::Keepalive { lsn, wants_reply } => {
                    self.passed = self.passed.max(lsn);
                    self.owes_reply |= wants_reply;
                    // The server sends these when it has caught up. If it has not, the next commit says so.
                    self.lag_micros = 0;
                    continue;
                }
                Received::PeekEnded { is_whole } => {
                    self.end_call(is_whole);
                    continue;
                }
            };
            match self.decoder.feed(message, lsn, &mut around)? {
                // After a restart, a slot may send again what we have.
                Outcome::Committed(commit) if commit.end > self.passed => {
                    self.passed = commit.end;
                    self.lag_micros = sent_at.map_or(0, |sent_at| sent_at.0.saturating_sub(commit.time.0));
                    return Ok(Some(commit));
                }
                Outcome::Committed(_) | Outcome::Nothing => {}
                // The server then holds each transaction until it commits, and leaves out what was rolled back.
                Outcome::NeedsReplay => return self.stream_anew(capture, false).map(|()| None),
            }
        }
        Ok(None)
    }

    /// Starts over from `passed` on a new connection.
    fn stream_anew(&mut self, capture: &Capture, streams_open_transactions: bool) -> Result<()> {
        let (is_durable, stop) = (capture.settings.is_durable, &capture.stop);
        let mut connection = Connection::open_for_replication(&self.config, stop)?;
        if is_durable {
            open_slot(&mut connection, &self.origin.slot, false, capture)?;
        } else {
            // A temporary slot ends with its connection, so the new one gets a copy first.
            let copy = format!("{}_replay", self.origin.slot);
            connection.execute(&format!(
                "SELECT pg_copy_logical_replication_slot('{}', '{copy}', true)",
                self.origin.slot
            ))?;
            self.origin.slot = copy;
        }
        self.stream.close();
        self.decoder = Decoder::default();
        let (command, started) =
            (self.origin.start_command(self.passed, streams_open_transactions), Instant::now());
        loop {
            self.stream = Replication::new(connection, self.stream.progress());
            match self.stream.start(&command) {
                Err(error)
                    if error.kind == ErrorKind::Busy
                        && is_durable
                        && started.elapsed() < SLOT_RELEASE_PATIENCE =>
                {
                    stop.sleep(Duration::from_millis(100));
                    connection = Connection::open_for_replication(&self.config, stop)?;
                }
                outcome => return outcome,
            }
        }
    }
}
