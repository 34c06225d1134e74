//! The first bytes of a package. Every later format keeps them as they are, so that its version can be read.

use std::io::Read;

use rowcast_model::{Error, Result};

use crate::SiteId;

const MAGIC: &[u8; 8] = b"ROWCASTP";
const FORMAT_VERSION: u32 = 1;
pub const LABEL_BYTES: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    pub tree: u64,
    pub from: SiteId,
    pub to: SiteId,
    pub packed_bytes: u64,
    pub unpacked_bytes: u64,
}

impl Label {
    pub(super) fn to_bytes(self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend([FORMAT_VERSION, self.from.0, self.to.0].map(u32::to_le_bytes).as_flattened());
        bytes
            .extend([self.tree, self.packed_bytes, self.unpacked_bytes].map(u64::to_le_bytes).as_flattened());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn read(input: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        input.take(LABEL_BYTES as u64).read_to_end(&mut bytes).map_err(super::unreadable)?;
        if !is_like_magic(&bytes) {
            return Err(Error::failed("this is not a package")
                .with_fix("give a file that `rowcast package export` has written"));
        }
        if bytes.len() < LABEL_BYTES {
            return Err(cut_short(&format!("it has only {} bytes", bytes.len())));
        }
        let short = |place: usize| u32::from_le_bytes(std::array::from_fn(|byte| bytes[place + byte]));
        let long = |place: usize| u64::from_le_bytes(std::array::from_fn(|byte| bytes[place + byte]));
        if short(LABEL_BYTES - 4) != crc32fast::hash(&bytes[..LABEL_BYTES - 4]) {
            return Err(damaged());
        }
        if short(8) != FORMAT_VERSION {
            let cause = format!(
                "the package has format version {}, and this Rowcast reads version {FORMAT_VERSION}",
                short(8)
            );
            return Err(Error::failed(cause).with_fix("upgrade Rowcast"));
        }
        let (from, to) = (SiteId(short(12)), SiteId(short(16)));
        Ok(Self { from, to, tree: long(20), packed_bytes: long(28), unpacked_bytes: long(36) })
    }
}

/// One wrong byte is damage, and not another kind of file.
fn is_like_magic(start: &[u8]) -> bool {
    let wrong = start.iter().zip(MAGIC).filter(|(found, right)| found != right).count();
    wrong <= usize::from(start.len() >= MAGIC.len())
}

/// Whether a file that begins so is meant to be a package.
pub fn is_package(input: impl Read) -> bool {
    let mut start = Vec::new();
    input
        .take(MAGIC.len() as u64)
        .read_to_end(&mut start)
        .is_ok_and(|read| read == MAGIC.len() && is_like_magic(&start))
}

const COPY_AGAIN: &str =
    "nothing of it was taken; copy it again, or export another, which holds all that this one did";

pub(super) fn damaged() -> Error {
    Error::failed("the package is damaged").with_fix(COPY_AGAIN)
}

pub(super) fn cut_short(how: &str) -> Error {
    Error::failed(format!("the package is cut short: {how}")).with_fix(COPY_AGAIN)
}
