//! Frames: the checksummed blocks that segments and spill files are made of.

use std::fmt::Display;
use std::sync::Arc;

use rowcast_model::{Error, Result};
use serde::de::DeserializeOwned;

use crate::{Storage, StoredFile};

pub const HEADER_BYTES: usize = 16;
/// Records are gathered to about this size before they are written.
pub const BLOCK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Records = 1,
    Shape = 2,
    Checkpoint = 3,
    /// Ends a segment, with its index.
    Seal = 4,
}

pub fn header(kind: FrameKind, payload: &[u8]) -> Result<[u8; HEADER_BYTES]> {
    let length = u32::try_from(payload.len())
        .map_err(|_| Error::failed("a row is larger than 4 GB, which is the change log's limit"))?;
    let mut header = [0; HEADER_BYTES];
    header[..4].copy_from_slice(&length.to_le_bytes());
    header[4] = kind as u8;
    header[8..12].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
    // The header has its own checksum, so that a damaged length is never allocated.
    let checksum = crc32fast::hash(&header[..12]);
    header[12..].copy_from_slice(&checksum.to_le_bytes());
    Ok(header)
}

pub fn to_json(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value)
        .map_err(|error| Error::failed(format!("cannot encode for the change log: {error}")))
}

/// Takes little-endian numbers off the front of a slice.
pub trait Take {
    fn take_u32(&mut self) -> Option<u32>;
    fn take_u64(&mut self) -> Option<u64>;
}

impl Take for &[u8] {
    #[inline]
    fn take_u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.split_off(..4)?.try_into().ok()?))
    }

    #[inline]
    fn take_u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.split_off(..8)?.try_into().ok()?))
    }
}

/// A file of the log, whose errors say which file and which step.
#[derive(Clone)]
pub struct LogFile {
    file: Arc<dyn StoredFile>,
    pub location: String,
}

impl LogFile {
    pub fn create(storage: &dyn Storage, name: &str) -> Result<Self> {
        let location = storage.locate(name);
        let file =
            storage.create(name).map_err(|error| Error::io(format_args!("create {location}"), &error))?;
        Ok(Self { file, location })
    }

    pub fn open(storage: &dyn Storage, name: &str) -> Result<Self> {
        let location = storage.locate(name);
        match storage.open(name) {
            Ok(file) => Ok(Self { file, location }),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(missing(&location)),
            Err(error) => Err(Error::io(format_args!("open {location}"), &error)),
        }
    }

    pub fn damaged(&self, offset: u64, problem: impl Display) -> Error {
        Error::gap(format!("the change log is damaged: {} at byte {offset}: {problem}", self.location))
    }

    fn failed(&self, step: &str, error: &std::io::Error) -> Error {
        Error::io(format_args!("{step} {}", self.location), error)
    }

    pub fn read(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.file.read_exact_at(buffer, offset).map_err(|error| match error.kind() {
            std::io::ErrorKind::UnexpectedEof => self.damaged(offset, "the file is cut short"),
            _ => self.failed("read", &error),
        })
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_all_at(bytes, offset).map_err(|error| self.failed("write", &error))
    }

    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(|error| self.failed("measure", &error))
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.file.truncate(size).map_err(|error| self.failed("shorten", &error))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(|error| self.failed("sync", &error))
    }

    /// Returns the offset after the frame.
    pub fn write_frame(&self, kind: FrameKind, payload: &[u8], offset: u64) -> Result<u64> {
        self.write(&header(kind, payload)?, offset)?;
        self.write(payload, offset + HEADER_BYTES as u64)?;
        Ok(offset + (HEADER_BYTES + payload.len()) as u64)
    }

    /// Reads and checks the frame at `offset`, and moves `offset` past it.
    pub fn read_frame(&self, offset: &mut u64, payload: &mut Vec<u8>) -> Result<FrameKind> {
        let mut found = [0; HEADER_BYTES];
        self.read(&mut found, *offset)?;
        let field = |at: usize| (&found[at..]).take_u32().unwrap_or_default();
        let kind = [FrameKind::Records, FrameKind::Shape, FrameKind::Checkpoint, FrameKind::Seal]
            .into_iter()
            .find(|kind| *kind as u32 == field(4) && crc32fast::hash(&found[..12]) == field(12))
            .ok_or_else(|| self.damaged(*offset, "a block's header fails its checksum"))?;
        // Room for a large block is made only if the file holds it.
        if field(0) as usize > 4 * BLOCK_BYTES && u64::from(field(0)) > self.size()?.saturating_sub(*offset) {
            return Err(self.damaged(*offset, "the file is cut short"));
        }
        payload.resize(field(0) as usize, 0);
        payload.shrink_to(4 * BLOCK_BYTES);
        self.read(payload, *offset + HEADER_BYTES as u64)?;
        if crc32fast::hash(payload) != field(8) {
            return Err(self.damaged(*offset, "a block fails its checksum"));
        }
        *offset += (HEADER_BYTES + payload.len()) as u64;
        Ok(kind)
    }

    pub fn parse<T: DeserializeOwned>(&self, payload: &[u8], offset: u64) -> Result<T> {
        serde_json::from_slice(payload).map_err(|error| self.damaged(offset, error))
    }
}

pub fn missing(location: &str) -> Error {
    Error::gap(format!("the change log is damaged: {location} is missing"))
}
