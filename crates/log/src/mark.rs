//! The `synced` file: how far the log is known to have been fsynced.
//!
//! It tells a torn tail, which recovery may cut, from damage to what was promised, which it must not.
//! It is written after each fsync but not itself synced, so it can lag and is never ahead.

use rowcast_model::Result;

use crate::frame::{LogFile, Take};

pub const NAME: &str = "synced";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    pub sequence: u64,
    pub offset: u64,
}

impl Mark {
    pub fn write(self, file: &LogFile) -> Result<()> {
        let mut bytes = [self.sequence.to_le_bytes(), self.offset.to_le_bytes()].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        file.write(&bytes, 0)
    }

    /// A mark that a power cut tore promises nothing.
    pub fn read(file: &LogFile) -> Option<Self> {
        let mut bytes = [0; 20];
        file.read(&mut bytes, 0).ok()?;
        let mut rest = &bytes[..];
        let mark = Self { sequence: rest.take_u64()?, offset: rest.take_u64()? };
        (rest.take_u32()? == crc32fast::hash(&bytes[..16])).then_some(mark)
    }
}
