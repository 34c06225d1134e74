//! A segment's name, header and index.

use rowcast_model::{Error, LogId, Result, Scn, UnitId, UnixMicros};
use serde::{Deserialize, Serialize};

use crate::frame::{FrameKind, LogFile, Take, to_json};
use crate::record;

const MAGIC: &[u8; 8] = b"ROWCLOG\n";
const VERSION: u32 = 1;
pub const HEADER_BYTES: u64 = 48;
const INDEX_EVERY_BYTES: u64 = 1 << 20;

pub fn name(sequence: u64) -> String {
    format!("{sequence:012}.segment")
}

pub fn sequence_of(name: &str) -> Option<u64> {
    name.strip_suffix(".segment")?.parse().ok()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub log: LogId,
    pub sequence: u64,
    /// The last unit in earlier segments. A reader at its end needs none of them.
    pub after: UnitId,
    pub created: UnixMicros,
}

impl Header {
    pub fn write(&self, file: &LogFile) -> Result<()> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend(self.log.0.to_le_bytes());
        bytes.extend(self.sequence.to_le_bytes());
        bytes.extend(self.after.scn.0.to_le_bytes());
        bytes.extend(self.after.step.to_le_bytes());
        bytes.extend(self.created.0.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        file.write(&bytes, 0)
    }

    pub fn read(file: &LogFile, expected_sequence: u64) -> Result<Self> {
        let mut bytes = [0; HEADER_BYTES as usize];
        file.read(&mut bytes, 0)?;
        let parse = || {
            let mut rest = bytes.strip_prefix(MAGIC)?;
            let (version, log, sequence) = (rest.take_u32()?, LogId(rest.take_u32()?), rest.take_u64()?);
            let after = UnitId { scn: Scn(rest.take_u64()?), step: rest.take_u32()? };
            let created = UnixMicros(rest.take_u64()? as i64);
            (rest.take_u32()? == crc32fast::hash(&bytes[..44]))
                .then_some((version, Self { log, sequence, after, created }))
        };
        match parse() {
            None => Err(file.damaged(0, "the header fails its checksum")),
            Some((VERSION, header)) if header.sequence == expected_sequence => Ok(header),
            Some((VERSION, header)) => {
                Err(file.damaged(0, format_args!("it is segment {}", header.sequence)))
            }
            Some((version, _)) => Err(Error::failed(format!(
                "{} has format version {version}, and this Rowcast reads version {VERSION}",
                file.location
            ))
            .with_fix("upgrade Rowcast")),
        }
    }
}

/// Where to start reading for a unit, without reading all that is before it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Index {
    /// Frames that start with a unit, about one a megabyte.
    units: Vec<(UnitId, u64)>,
    shape_offsets: Vec<u64>,
}

impl Index {
    pub fn note(&mut self, kind: FrameKind, payload: &[u8], offset: u64) {
        let is_due = offset >= self.units.last().map_or(0, |(_, last)| *last) + INDEX_EVERY_BYTES;
        match kind {
            FrameKind::Shape => self.shape_offsets.push(offset),
            FrameKind::Records if is_due => {
                self.units.extend(record::leading_unit(payload).map(|id| (id, offset)))
            }
            _ => {}
        }
    }

    pub fn truncate(&mut self, end: u64) {
        self.units.retain(|(_, offset)| *offset < end);
        self.shape_offsets.retain(|offset| *offset < end);
    }

    /// The offset of a frame at or before `unit`, and those of the shapes defined before it.
    pub fn seek(&self, unit: UnitId) -> (u64, &[u64]) {
        let earlier = &self.units[..self.units.partition_point(|(id, _)| *id <= unit)];
        let offset = earlier.last().map_or(HEADER_BYTES, |(_, offset)| *offset);
        (offset, &self.shape_offsets[..self.shape_offsets.partition_point(|shape| *shape < offset)])
    }

    /// Ends the segment: the seal frame, then its offset. Returns the file's size.
    pub fn write_seal(&self, file: &LogFile, offset: u64) -> Result<u64> {
        let end = file.write_frame(FrameKind::Seal, &to_json(self)?, offset)?;
        file.write(&offset.to_le_bytes(), end)?;
        Ok(end + 8)
    }

    pub fn read_seal(file: &LogFile) -> Result<Self> {
        let (mut trailer, mut payload) = ([0; 8], Vec::new());
        let size = file.size()?;
        file.read(&mut trailer, size.saturating_sub(8))?;
        let mut offset = u64::from_le_bytes(trailer).min(size);
        match file.read_frame(&mut offset, &mut payload)? {
            FrameKind::Seal => file.parse(&payload, offset),
            _ => Err(file.damaged(offset, "the index is missing")),
        }
    }
}
