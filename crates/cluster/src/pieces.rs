//! A segment as pieces in a store: how they are put there, and read back.

use std::io;
use std::ops::Range;

use parking_lot::Mutex;
use rowcast_log::StoredFile;
use rowcast_model::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::Store;

/// A piece is in memory while it is sent.
const PIECE_BYTES: u64 = 8 << 20;
/// Each reader holds this much, and makes a request for each.
const READ_AHEAD_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub name: String,
    /// Its place in the segment.
    pub range: Range<u64>,
}

pub(crate) fn size_of(pieces: &[Piece]) -> u64 {
    pieces.last().map_or(0, |last| last.range.end)
}

/// The pieces of one log.
#[derive(Clone)]
pub(crate) struct Folder {
    pub store: std::sync::Arc<dyn Store>,
    pub name: String,
}

impl Folder {
    pub fn path(&self, piece: &str) -> String {
        format!("{}/{piece}", self.name)
    }

    pub fn upload(
        &self,
        file: &dyn StoredFile,
        range: Range<u64>,
        mut next_name: impl FnMut() -> String,
    ) -> Result<Vec<Piece>> {
        let upload = |start: u64| {
            let piece = Piece { name: next_name(), range: start..range.end.min(start + PIECE_BYTES) };
            let mut bytes = vec![0; (piece.range.end - start) as usize];
            file.read_exact_at(&mut bytes, start).map_err(|error| Error::io("read a segment", &error))?;
            self.store.put(&self.path(&piece.name), bytes).map(|()| piece)
        };
        range.clone().step_by(PIECE_BYTES as usize).map(upload).collect()
    }

    /// Some of the bytes from `offset` on, which is within the piece. `None` if the piece is missing.
    pub fn read(&self, piece: &Piece, offset: u64) -> Result<Option<Vec<u8>>> {
        let Range { start, end } = piece.range;
        let read = self
            .store
            .get(&self.path(&piece.name), offset - start..end.min(offset + READ_AHEAD_BYTES) - start)?;
        Ok(read.filter(|bytes| !bytes.is_empty()))
    }

    pub fn missing(&self, piece: &Piece) -> Error {
        Error::gap(format!(
            "the change log is damaged: {} is missing or cut short",
            self.store.locate(&self.path(&piece.name))
        ))
    }

    pub fn remove(&self, pieces: impl IntoIterator<Item = String>) -> Result<()> {
        let paths = Vec::from_iter(pieces.into_iter().map(|piece| self.path(&piece)));
        if paths.is_empty() { Ok(()) } else { self.store.remove(&paths) }
    }
}

pub(crate) fn piece_at(pieces: &[Piece], offset: u64) -> Option<&Piece> {
    pieces.get(pieces.partition_point(|piece| piece.range.end <= offset))
}

pub(crate) trait Pieced: Send + Sync {
    /// Some of the bytes from `offset` on, and none only at the end. `wanted` are needed now.
    fn fetch(&self, offset: u64, wanted: usize) -> Result<Vec<u8>>;
    fn size(&self) -> Result<u64>;
}

/// A segment that can only be read.
pub(crate) struct PiecedFile<P> {
    pieced: P,
    /// What was last fetched, and from where.
    ahead: Mutex<(u64, Vec<u8>)>,
}

impl<P> PiecedFile<P> {
    pub fn new(pieced: P) -> Self {
        Self { pieced, ahead: Mutex::default() }
    }
}

pub(crate) fn read_only<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "it is in a store, where it cannot be changed"))
}

impl<P: Pieced> StoredFile for PiecedFile<P> {
    fn read_exact_at(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        let (start, ahead) = &mut *self.ahead.lock();
        while !buffer.is_empty() {
            if !(*start..*start + ahead.len() as u64).contains(&offset) {
                (*start, *ahead) =
                    (offset, self.pieced.fetch(offset, buffer.len()).map_err(io::Error::other)?);
            }
            match io::Write::write(&mut buffer, &ahead[(offset - *start) as usize..])? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => offset += count as u64,
            }
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        self.pieced.size().map_err(io::Error::other)
    }

    fn write_all_at(&self, _bytes: &[u8], _offset: u64) -> io::Result<()> {
        read_only()
    }

    fn truncate(&self, _size: u64) -> io::Result<()> {
        read_only()
    }

    fn sync(&self) -> io::Result<()> {
        read_only()
    }
}
