//! Finds the end of the log after a crash or a failed write.
//!
//! A segment is sealed and fsynced before the next is made, so only the last can be torn. If that
//! holds no checkpoint, nothing in it was committed, and the one before becomes the last again.

use std::ops::Range;

use rowcast_model::{Error, ErrorKind, Result};

use crate::Storage;
use crate::checkpoint::State;
use crate::frame::{self, FrameKind, LogFile};
use crate::log::SegmentInfo;
use crate::mark::Mark;
use crate::segment::{self, Header, Index};
use crate::transaction::SPILL_SUFFIX;

pub struct Tail {
    pub file: LogFile,
    pub header: Header,
    pub end: u64,
    pub index: Index,
    pub state: State,
    pub has_units: bool,
}

/// Removes spill files, and returns the sequence numbers of the segments in order.
pub fn tidy(storage: &dyn Storage) -> Result<Vec<u64>> {
    let names =
        storage.list().map_err(|error| Error::io(format_args!("list {}", storage.locate("")), &error))?;
    for name in names.iter().filter(|name| name.ends_with(SPILL_SUFFIX)) {
        remove(storage, name)?;
    }
    let mut sequences: Vec<u64> = names.iter().filter_map(|name| segment::sequence_of(name)).collect();
    sequences.sort_unstable();
    Ok(sequences)
}

/// One that is gone already is no error.
pub fn remove(storage: &dyn Storage, name: &str) -> Result<()> {
    match storage.remove(name) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(Error::io(format_args!("remove {}", storage.locate(name)), &error))
        }
        _ => Ok(()),
    }
}

pub fn sync_names(storage: &dyn Storage) -> Result<()> {
    storage.sync_names().map_err(|error| Error::io(format_args!("sync {}", storage.locate("")), &error))
}

/// After a failed fsync, Linux keeps the bytes to be read and never writes them, even for the next process.
fn write_again(file: &LogFile, range: Range<u64>) -> Result<()> {
    let mut block = Vec::new();
    range.clone().step_by(frame::BLOCK_BYTES).try_for_each(|offset| {
        block.resize((range.end - offset).min(frame::BLOCK_BYTES as u64) as usize, 0);
        file.read(&mut block, offset)?;
        file.write(&block, offset)
    })
}

/// Cuts the log back to its last checkpoint, which is at or past `synced`. With `cut_at_synced` it
/// keeps nothing later: after a failed fsync, what reads back may still never reach the disk.
/// Returns `None` for an empty log, and leaves in `sequences` the segments that remain.
pub fn find_tail(
    storage: &dyn Storage,
    sequences: &mut Vec<u64>,
    synced: Mark,
    cut_at_synced: bool,
) -> Result<Option<Tail>> {
    while let Some(&sequence) = sequences.last().filter(|sequence| **sequence >= synced.sequence) {
        let file = LogFile::open(storage, &segment::name(sequence))?;
        let promised = if sequence == synced.sequence { synced.offset } else { 0 };
        let limit = if cut_at_synced { promised } else { u64::MAX };
        if let Some(tail) = scan(file, sequence, promised, limit)? {
            // A later segment must be gone for good before this one loses its seal.
            sync_names(storage)?;
            tail.file.truncate(tail.end)?;
            write_again(&tail.file, promised..tail.end)?;
            tail.file.sync()?;
            return Ok(Some(tail));
        }
        // With no earlier segment to fall back on, this one was once complete.
        if sequence > 1 && !sequences.contains(&(sequence - 1)) {
            let location = storage.locate(&segment::name(sequence));
            return Err(Error::gap(format!("the change log is damaged: {location} holds no checkpoint")));
        }
        remove(storage, &segment::name(sequence))?;
        sequences.pop();
    }
    if synced == Mark::default() {
        Ok(None)
    } else {
        Err(frame::missing(&storage.locate(&segment::name(synced.sequence))))
    }
}

fn scan(file: LogFile, sequence: u64, promised: u64, limit: u64) -> Result<Option<Tail>> {
    let is_torn = |error: &Error, offset| error.kind == ErrorKind::Gap && offset >= promised;
    let header = match Header::read(&file, sequence) {
        Err(error) if is_torn(&error, 0) => return Ok(None),
        header => header?,
    };
    let mut tail =
        Tail { file, header, end: 0, index: Index::default(), state: State::default(), has_units: false };
    let (mut offset, mut payload, mut has_units) = (segment::HEADER_BYTES, Vec::new(), false);
    let mut index = Index::default();
    while offset < limit {
        let start = offset;
        match tail.file.read_frame(&mut offset, &mut payload) {
            Err(error) if is_torn(&error, start) => break,
            Err(error) => return Err(error),
            Ok(FrameKind::Seal) => break,
            Ok(FrameKind::Checkpoint) => {
                tail.state.apply(tail.file.parse(&payload, start)?);
                (tail.end, tail.has_units) = (offset, has_units);
            }
            Ok(kind) => {
                index.note(kind, &payload, start);
                has_units = true;
            }
        }
    }
    if tail.end < promised {
        return Err(tail.file.damaged(tail.end, "a checkpoint is missing"));
    }
    index.truncate(tail.end);
    tail.index = index;
    Ok((tail.end > 0).then_some(tail))
}

/// Describes the sealed segments, which must lead up to the tail with none missing.
pub fn sealed_segments(storage: &dyn Storage, sequences: &[u64], tail: &Header) -> Result<Vec<SegmentInfo>> {
    let first = sequences.first().copied().unwrap_or(tail.sequence);
    let describe = |sequence| {
        let file = LogFile::open(storage, &segment::name(sequence))?;
        let header = Header::read(&file, sequence)?;
        if header.log != tail.log {
            return Err(file.damaged(0, "it belongs to another change log"));
        }
        Ok(SegmentInfo { header, bytes: file.size()? })
    };
    (first..tail.sequence).map(describe).collect()
}
