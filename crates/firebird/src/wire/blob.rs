//! Blobs, which travel apart from their rows.

use rowcast_model::Result;

use super::error::{SqlError, unexpected};
use super::message::{self, Cell};
use super::{Connection, LAST_OBJECT, op};

const SEGMENT_BYTES: usize = 32_000;
/// How many segments are asked for, or sent, before an answer is awaited.
const SEGMENTS_AHEAD: usize = 16;
const END_OF_BLOB: u32 = 2;

impl Connection {
    /// Reads those that are short, all in one round trip, and leaves the others.
    pub(super) fn load_short_blobs(&mut self, cells: &mut [&mut Cell]) -> Result<(), SqlError> {
        let transaction = self.transaction()?;
        for cell in cells.iter() {
            if let Cell::Blob { id, .. } = **cell {
                self.channel.put(&[op::OPEN_BLOB, transaction]).put_padded(&id.to_be_bytes());
                self.channel.put(&[op::GET_SEGMENT, LAST_OBJECT, SEGMENT_BYTES as u32, 0]);
                self.channel.put(&[op::CLOSE_BLOB, LAST_OBJECT]);
            }
        }
        self.ping();
        let mut outcome = Ok(());
        for cell in cells {
            let Cell::Blob { charset, .. } = **cell else { continue };
            let (opened, read, _closed) =
                (self.channel.response()?, self.channel.response()?, self.channel.response()?);
            match opened.and(read) {
                Ok(read) if read.handle == END_OF_BLOB => {
                    let mut bytes = Vec::with_capacity(read.data.len());
                    join_segments(&read.data, &mut bytes).map_err(|error| self.channel.fail(error))?;
                    **cell = Cell::Value(message::decode(bytes, charset, self.charset));
                }
                Ok(_) => {}
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        self.channel.response()?.and(outcome)
    }

    pub(super) fn read_blob(&mut self, id: u64) -> Result<Vec<u8>, SqlError> {
        let transaction = self.transaction()?;
        self.channel.put(&[op::OPEN_BLOB, transaction]).put_padded(&id.to_be_bytes());
        let handle = self.answer()?.handle;
        let mut bytes = Vec::new();
        let outcome = loop {
            self.channel.put(&[op::GET_SEGMENT, handle, SEGMENT_BYTES as u32, 0]);
            match self.channel.response()? {
                Ok(read) => {
                    join_segments(&read.data, &mut bytes)?;
                    if read.handle == END_OF_BLOB {
                        break Ok(bytes);
                    }
                }
                Err(error) => break Err(error),
            }
        };
        self.send_unawaited(&[op::CLOSE_BLOB, handle]);
        outcome
    }

    pub(super) fn write_blob(&mut self, bytes: &[u8]) -> Result<u64, SqlError> {
        let transaction = self.transaction()?;
        self.channel.put(&[op::CREATE_BLOB, transaction, 0, 0]);
        let blob = self.answer()?;
        for run in bytes.chunks(SEGMENT_BYTES * SEGMENTS_AHEAD) {
            for segment in run.chunks(SEGMENT_BYTES) {
                self.channel.put(&[op::PUT_SEGMENT, blob.handle, segment.len() as u32]).put_string(segment);
            }
            self.answers(run.len().div_ceil(SEGMENT_BYTES))?.into_iter().try_for_each(|put| put.map(drop))?;
        }
        self.channel.put(&[op::CLOSE_BLOB, blob.handle]);
        self.answer().map(|_| blob.blob_id)
    }
}

fn join_segments(mut segments: &[u8], into: &mut Vec<u8>) -> Result<()> {
    while let Some((length, rest)) = segments.split_first_chunk() {
        let (segment, rest) =
            rest.split_at_checked(u16::from_le_bytes(*length).into()).ok_or_else(|| unexpected("a blob"))?;
        into.extend_from_slice(segment);
        segments = rest;
    }
    Ok(())
}
