//! The rows of a result until the client takes them. They wait here, in a temporary file if they are
//! many, so that a slow client does not hold one of the few turns to run a query.

use std::io::{self, BufReader, Read, Seek, Write};

use bytes::BytesMut;
use pgwire::messages::Message;
use pgwire::messages::data::DataRow;
use rowcast_model::Error;
use tempfile::SpooledTempFile;

use super::wire::Wire;
use crate::sql::error::{Result, SqlError, State};

/// For all results of one session together.
pub const MAX_RESULT_BYTES: usize = 256 << 20;
const CHUNK_BYTES: usize = 16 << 10;

pub struct Spool {
    file: BufReader<SpooledTempFile>,
    unwritten: BytesMut,
    room: usize,
    pub bytes: usize,
    pub rows_left: u64,
}

fn failed(error: io::Error) -> SqlError {
    Error::io("keep the result in a temporary file", &error).into()
}

impl Spool {
    pub fn new(room: usize) -> Self {
        let file = BufReader::new(SpooledTempFile::new(CHUNK_BYTES));
        Self { file, unwritten: BytesMut::new(), room, bytes: 0, rows_left: 0 }
    }

    pub fn push(&mut self, row: &DataRow) -> Result<()> {
        self.bytes += row.message_length();
        if self.bytes > self.room || row.encode(&mut self.unwritten).is_err() {
            let message =
                format!("the open results of this session are larger than {} MB", MAX_RESULT_BYTES >> 20);
            return Err(SqlError::new(State::LIMIT, message, "narrow the query with WHERE or LIMIT"));
        }
        self.rows_left += 1;
        if self.unwritten.len() >= CHUNK_BYTES { self.write_out() } else { Ok(()) }
    }

    fn write_out(&mut self) -> Result<()> {
        self.file.get_mut().write_all(&std::mem::take(&mut self.unwritten)).map_err(failed)
    }

    /// Ends the writing.
    pub fn finish(&mut self) -> Result<()> {
        self.write_out()?;
        self.file.rewind().map_err(failed)
    }

    /// Sends the next rows, at most `limit`, and tells how many.
    pub fn send(&mut self, wire: &mut Wire, limit: u64) -> Result<u64> {
        let count = self.rows_left.min(limit);
        let mut message = Vec::new();
        for _ in 0..count {
            let mut header = [0; 5];
            self.file.read_exact(&mut header).map_err(failed)?;
            let [_, length @ ..] = header;
            message.resize((u32::from_be_bytes(length) as usize).saturating_sub(4), 0);
            self.file.read_exact(&mut message).map_err(failed)?;
            wire.send_bytes(&header);
            wire.send_bytes(&message);
            if wire.is_broken() {
                break;
            }
        }
        self.rows_left -= count;
        Ok(count)
    }
}
