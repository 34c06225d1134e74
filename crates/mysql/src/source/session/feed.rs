//! The connection on which the server sends its binlog.

use std::time::Duration;

use rowcast_capture::{Capture, StopFlag};
use rowcast_model::{Error, ErrorKind, Result};

use crate::config::Config;
use crate::source::binlog::{FILE_START, Gtids, Place};
use crate::source::decode::Decoder;
use crate::source::server::Server;
use crate::wire::error::{PRIVILEGE_NEEDED, WRONG_PASSWORD};
use crate::wire::{Connection, SqlError, literal};

const DUMP: u8 = 0x12;
const DUMP_BY_GTIDS: u8 = 0x1e;
const THROUGH_GTIDS: u16 = 4;
const CANNOT_READ_BINLOG: u16 = 1236;
const SAME_SERVER_ID: u16 = 4052;
/// Heartbeats also let the server find that a reader has gone.
const HEARTBEAT_NANOS: u64 = 500_000_000;
/// Above what people number their servers with.
const OWN_SERVER_IDS: std::ops::RangeFrom<u32> = 1 << 31..;

pub enum Start<'a> {
    /// With the files' name.
    At(&'a str, Place),
    After(&'a Gtids),
}

pub struct Feed {
    connection: Connection,
    /// The first event, which has been read to learn whether the server accepts the request.
    first: Option<Vec<u8>>,
    silence: Duration,
    pub last_read_bytes: usize,
}

impl Feed {
    pub fn open(config: &Config, server: &Server, start: Start<'_>, stop: &StopFlag) -> Result<Self> {
        let mut connection = Connection::open(config, stop)?;
        // Any algorithm tells the server that we know of checksums. With this one, its first event has none.
        connection.execute(format!(
            "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4,
                 @master_heartbeat_period = {HEARTBEAT_NANOS}, @source_heartbeat_period = {HEARTBEAT_NANOS}"
        ))?;
        // The server throws a reader off when another comes with its id, so each connection has a new one.
        let id = config.server_id.unwrap_or_else(|| fastrand::u32(OWN_SERVER_IDS)).to_le_bytes();
        let at = |file: &str, offset: u64| {
            [&(offset as u32).to_le_bytes()[..], &[0; 2], &id, file.as_bytes()].concat()
        };
        match start {
            Start::At(stem, place) => {
                connection.send_command(DUMP, &at(&format!("{stem}.{:06}", place.file), place.offset))?
            }
            Start::After(gtids) if server.is_mariadb() => {
                let state = literal(&gtids.to_string());
                connection
                    .execute(format!("SET @slave_connect_state = {state}, @slave_gtid_strict_mode = 1"))?;
                connection.send_command(DUMP, &at("", FILE_START))?
            }
            Start::After(gtids) => {
                let (gtids, no_file) = (gtids.encoded(), [&[0; 4][..], &FILE_START.to_le_bytes()].concat());
                let request = [
                    &THROUGH_GTIDS.to_le_bytes()[..],
                    &id,
                    &no_file,
                    &(gtids.len() as u32).to_le_bytes(),
                    &gtids,
                ];
                connection.send_command(DUMP_BY_GTIDS, &request.concat())?
            }
        }
        let first = connection.receive()?.to_vec();
        if first.starts_with(&[0xff]) && SqlError::parse(&first).is(&[PRIVILEGE_NEEDED, WRONG_PASSWORD]) {
            return Err(server.lacks("REPLICATION SLAVE", "read the binlog"));
        }
        let first = Some(event_in(&first)?.to_vec());
        Ok(Self { connection, first, silence: Duration::ZERO, last_read_bytes: 0 })
    }

    /// Finds whether the server would send its binlog, and throws no other reader off.
    pub fn try_out(config: &Config, server: &mut Server, stop: &StopFlag) -> Result<()> {
        let (status, config) = (server.status()?, Config { server_id: None, ..config.clone() });
        Self::open(&config, server, Start::At(&status.stem, status.end), stop).map(drop)
    }

    /// Reads from the socket, waiting at most `wait`.
    pub fn fill(&mut self, wait: Duration) -> Result<()> {
        self.last_read_bytes = self.connection.fill(wait)?;
        self.silence = if self.last_read_bytes == 0 { self.silence + wait } else { Duration::ZERO };
        if self.silence > self.connection.patience { Err(self.connection.silent()) } else { Ok(()) }
    }

    /// Decodes one of the events that `fill` has read. Returns false if there is none.
    #[inline]
    pub fn decode_next(&mut self, decoder: &mut Decoder, capture: &mut Capture) -> Result<bool> {
        if let Some(first) = self.first.take() {
            decoder.read(capture, &first)?;
        }
        let Some(packet) = self.connection.next_buffered() else { return Ok(false) };
        decoder.read(capture, event_in(packet)?)?;
        Ok(true)
    }
}

#[inline]
fn event_in(packet: &[u8]) -> Result<&[u8]> {
    match packet {
        [0, event @ ..] => Ok(event),
        [0xff, ..] => Err(explained(SqlError::parse(packet))),
        _ => Err(Error::new(ErrorKind::Unreachable, "the server has stopped sending its binlog")),
    }
}

#[cold]
fn explained(error: SqlError) -> Error {
    let says = |words: &str| error.error.cause.contains(words);
    if error.is(&[SAME_SERVER_ID]) || says("same server_uuid/server_id") {
        let taken = Error::failed("another reader of the binlog has taken this one's server_id");
        return taken.with_fix("leave server_id out of the URL, or give each reader its own");
    }
    if error.is(&[CANNOT_READ_BINLOG]) {
        return Error::gap(format!(
            "the binlog cannot be read on from where capture was: {}",
            error.error.cause
        ));
    }
    error.error
}
