//! MariaDB compresses single events and values, and MySQL whole transactions.

use std::io::Read;

use flate2::read::{DeflateDecoder, ZlibDecoder};

use super::HEADER_BYTES;
use crate::wire::Input;

/// No event or value is larger.
const LARGEST_BYTES: u64 = (1 << 30) + (1 << 20);

/// The first byte gives the method, whether zlib's own header is left out, and the size of the length.
pub fn inflate(mut stored: &[u8]) -> Option<Vec<u8>> {
    let header = stored.take_u8().filter(|header| header >> 4 == 8)?;
    let length = stored.take_bytes(usize::from(header & 7))?;
    let length = length.iter().fold(0, |length, &byte| length << 8 | u64::from(byte));
    let (mut bytes, most) = (Vec::new(), length.min(LARGEST_BYTES) + 1);
    let read = match header & 8 {
        0 => ZlibDecoder::new(stored).take(most).read_to_end(&mut bytes),
        _ => DeflateDecoder::new(stored).take(most).read_to_end(&mut bytes),
    };
    (read.ok()? as u64 == length).then_some(bytes)
}

/// The events of a transaction, unpacked one at a time. They have no checksums.
pub struct Payload<'a> {
    source: Box<dyn Read + 'a>,
    event: Vec<u8>,
}

impl<'a> Payload<'a> {
    pub fn parse(mut body: &'a [u8]) -> Option<Self> {
        const COMPRESSION_FIELD: u64 = 2;
        const ZSTD: u64 = 0;
        const NONE: u64 = 255;
        let mut compression = NONE;
        while let field @ 1.. = body.take_packed()? {
            let mut value = body.take_counted()?;
            if field == COMPRESSION_FIELD {
                compression = value.take_packed()?;
            }
        }
        let source: Box<dyn Read> = match compression {
            ZSTD => Box::new(zstd::Decoder::with_buffer(body).ok()?),
            NONE => Box::new(body),
            _ => return None,
        };
        Some(Self { source, event: Vec::new() })
    }

    /// Empty after the last, and `None` if the payload is damaged.
    pub fn next_event(&mut self) -> Option<&[u8]> {
        self.event.clear();
        if self.read(HEADER_BYTES as u64)? > 0 {
            let bytes = u64::from(self.event.get(9..)?.take_u32()?).min(LARGEST_BYTES);
            self.read(bytes.checked_sub(HEADER_BYTES as u64)?)?;
        }
        Some(&self.event)
    }

    fn read(&mut self, bytes: u64) -> Option<usize> {
        self.source.by_ref().take(bytes).read_to_end(&mut self.event).ok()
    }
}
