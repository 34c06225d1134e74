//! Packets. One of 16 MB or more travels in pieces, and is joined in the buffer.

use std::ops::Range;
use std::time::{Duration, Instant};

use rowcast_model::{Error, ErrorKind, Result};

use super::{Connection, Input, unexpected};

const HEADER_BYTES: usize = 4;
const FULL_PIECE_BYTES: usize = 0xff_ffff;
/// `max_allowed_packet` ends at a gigabyte, and a binlog event may be a little larger.
const LARGEST_PACKET_BYTES: usize = (1 << 30) + (1 << 20);
/// How often a wait looks at the stop flag.
const WAIT_SLICE: Duration = Duration::from_millis(100);

impl Connection {
    /// Starts an exchange. What the server answers is read with `receive`, or `fill` and `next_buffered`.
    pub fn send_command(&mut self, command: u8, arguments: &[u8]) -> Result<()> {
        self.sequence = 0;
        self.send(&[command], arguments)
    }

    /// Sends `head`, which is short, and `rest` as one packet.
    pub(super) fn send(&mut self, mut head: &[u8], mut rest: &[u8]) -> Result<()> {
        loop {
            let length = FULL_PIECE_BYTES.min(head.len() + rest.len());
            let [low, middle, high, ..] = length.to_le_bytes();
            let body = rest.take_bytes(length - head.len()).unwrap_or_default();
            let piece = [&[low, middle, high, self.sequence][..], std::mem::take(&mut head), body].concat();
            self.sequence = self.sequence.wrapping_add(1);
            self.transport.write(&piece).map_err(|error| self.lost(error))?;
            if length < FULL_PIECE_BYTES {
                return Ok(());
            }
        }
    }

    /// Waits for the next packet, for as long as `patience` and the stop flag allow.
    pub fn receive(&mut self) -> Result<&[u8]> {
        self.await_packet().map(|packet| &self.inbox.bytes[packet])
    }

    #[inline]
    pub(super) fn await_packet(&mut self) -> Result<Range<usize>> {
        let mut silent_since = None;
        loop {
            if let Some(packet) = self.take_buffered() {
                return Ok(packet);
            }
            self.stop.check()?;
            if self.fill(WAIT_SLICE)? > 0 {
                silent_since = None;
            } else if silent_since.get_or_insert_with(Instant::now).elapsed() > self.patience {
                return Err(self.silent());
            }
        }
    }

    /// The next whole packet that `fill` has brought in.
    #[inline]
    pub fn next_buffered(&mut self) -> Option<&[u8]> {
        self.take_buffered().map(|packet| &self.inbox.bytes[packet])
    }

    /// The size of the packet at the front with its headers, or as much of that as is known yet.
    #[inline]
    fn next_packet_bytes(&self) -> usize {
        let (unread, mut total) = (self.inbox.unread(), 0);
        loop {
            let length = unread.get(total..).and_then(|mut header| header.take_u32()).unwrap_or(0);
            let length = length as usize & FULL_PIECE_BYTES;
            total += HEADER_BYTES + length;
            if length < FULL_PIECE_BYTES {
                return total;
            }
        }
    }

    #[inline]
    fn take_buffered(&mut self) -> Option<Range<usize>> {
        let Range { start, end } = self.inbox.take(self.next_packet_bytes())?;
        self.sequence = self.inbox.bytes[start + 3].wrapping_add(1);
        let mut header = start + HEADER_BYTES + FULL_PIECE_BYTES;
        let mut joined = header.min(end);
        while header < end {
            let body = header + HEADER_BYTES..end.min(header + HEADER_BYTES + FULL_PIECE_BYTES);
            self.inbox.bytes.copy_within(body.clone(), joined);
            (joined, header) = (joined + body.len(), body.end);
        }
        Some(start + HEADER_BYTES..joined)
    }

    /// Reads from the socket, waiting at most `wait`, and says how much came.
    pub fn fill(&mut self, wait: Duration) -> Result<usize> {
        let needed = self.next_packet_bytes();
        if needed > LARGEST_PACKET_BYTES + FULL_PIECE_BYTES {
            return Err(unexpected("a packet of more than 1 GB"));
        }
        self.inbox.fill(needed, |room| self.transport.read(room, wait)).map_err(|error| self.lost(error))
    }

    pub fn lost(&self, why: impl std::fmt::Display) -> Error {
        let cause = format!("the connection to {} at {} is lost: {why}", self.server.product(), self.address);
        Error::new(ErrorKind::Unreachable, cause)
    }

    pub fn silent(&self) -> Error {
        self.lost(format_args!("no answer for {} s", self.patience.as_secs()))
    }
}
