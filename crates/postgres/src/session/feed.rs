//! The stream of commits: reads the replication connection and decodes it.

use std::time::{Duration, Instant};

use rowcast_capture::{Capture, StopFlag};
use rowcast_model::{ErrorKind, Result, Scn};

use super::tables::Tables;
use crate::config::Config;
use crate::decode::{Committed, Decoder, Outcome, Surroundings};
use crate::install::Origin;
use crate::wire::{Connection, Progress, Received, Replication};

/// A commit sent this long after it happened is part of a backlog.
const BACKLOG_MICROS: i64 = 50_000;
const FAR_BEHIND_MICROS: i64 = 1_000_000;
/// The server makes one send for each message, and a packet for each costs it more than decoding does.
/// So in a backlog, after a read smaller than this, we pause: its kernel then gathers the messages.
const WORTHWHILE_READ_BYTES: usize = 128 << 10;
const TCP_PAUSE: Duration = Duration::from_millis(25);
/// A Unix socket holds only a few hundred messages, and then the server waits.
const UNIX_SOCKET_PAUSE: Duration = Duration::from_micros(200);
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
}

impl Feed {
    /// Reads what follows `from`. The slot is at `released`, which may be earlier.
    pub fn start(
        config: &Config,
        connection: Connection,
        origin: Origin,
        from: Scn,
        released: Scn,
    ) -> Result<Self> {
        Ok(Self {
            stream: Replication::start(
                connection,
                &origin.start_command(from, true),
                Progress { logged: from, released },
            )?,
            config: config.clone(),
            origin,
            decoder: Decoder::default(),
            passed: from,
            owes_reply: false,
            lag_micros: 0,
            last_read_bytes: 0,
        })
    }

    /// Whether the server has more for us already.
    pub fn is_behind(&self) -> bool {
        self.last_read_bytes > 0 && (self.lag_micros > BACKLOG_MICROS || self.decoder.is_mid_transaction())
    }

    /// Whether catching up would take too long to wait for.
    pub fn is_far_behind(&self) -> bool {
        self.last_read_bytes > 0 && self.lag_micros > FAR_BEHIND_MICROS
    }

    /// Reads from the socket, waiting at most `wait`.
    pub fn fill(&mut self, wait: Duration, sql: &mut Connection) -> Result<()> {
        let is_large = self.lag_micros > BACKLOG_MICROS || self.decoder.is_in_large_transaction();
        if is_large && (1..WORTHWHILE_READ_BYTES).contains(&self.last_read_bytes) {
            std::thread::sleep(if self.config.is_unix_socket() { UNIX_SOCKET_PAUSE } else { TCP_PAUSE });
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
            match received {
                Received::Keepalive { lsn, wants_reply } => {
                    self.passed = self.passed.max(lsn);
                    self.owes_reply |= wants_reply;
                    // The server sends these when it has caught up. If it has not, the next commit says so.
                    self.lag_micros = 0;
                }
                Received::Data { message, lsn, sent_at } => {
                    match self.decoder.feed(message, lsn, &mut around)? {
                        // After a restart, a slot may send again what we have.
                        Outcome::Committed(commit) if commit.end > self.passed => {
                            self.passed = commit.end;
                            self.lag_micros = sent_at.0.saturating_sub(commit.time.0);
                            return Ok(Some(commit));
                        }
                        Outcome::Committed(_) | Outcome::Nothing => {}
                        Outcome::NeedsReplay => {
                            self.replay_unstreamed(capture.settings.is_durable, &capture.stop)?;
                        }
                    }
                }
            }
        }
        Ok(None)
    }

    /// Starts over from `passed` on a new connection, on which the server holds each transaction until
    /// it commits and leaves out what was rolled back.
    fn replay_unstreamed(&mut self, is_durable: bool, stop: &StopFlag) -> Result<()> {
        let mut connection = Connection::open_for_replication(&self.config, stop)?;
        if !is_durable {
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
        let (command, started) = (self.origin.start_command(self.passed, false), Instant::now());
        self.stream = loop {
            match Replication::start(connection, &command, self.stream.progress()) {
                Err(error)
                    if error.kind == ErrorKind::Busy
                        && is_durable
                        && started.elapsed() < SLOT_RELEASE_PATIENCE =>
                {
                    stop.sleep(Duration::from_millis(100));
                    connection = Connection::open_for_replication(&self.config, stop)?;
                }
                stream => break stream?,
            }
        };
        Ok(())
    }
}
