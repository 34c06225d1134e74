//! A shared log's segments as its readers see them: from the writer's scratch files if that is here, or else
//! from the store.

use std::io;
use std::sync::{Arc, Weak};

use rowcast_log::{Storage, StoredFile, expired, sequence_of};
use rowcast_model::{Error, LogId, Position, Result};

use super::{Segment, SharedLog};
use crate::View;
use crate::pieces::{self, Pieced, PiecedFile, read_only};

/// A large row comes in several reads, so that it is not in memory twice.
const LOCAL_READ_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Reading {
    shared: Weak<SharedLog>,
    log: LogId,
}

impl Reading {
    pub fn new(shared: &Arc<SharedLog>, log: LogId) -> Self {
        Self { shared: Arc::downgrade(shared), log }
    }

    fn shared(&self) -> Result<Arc<SharedLog>> {
        self.shared.upgrade().ok_or_else(Error::stopped)
    }

    pub fn segment(&self, sequence: u64) -> PiecedFile<impl Pieced + use<>> {
        PiecedFile::new(SharedSegment { reading: self.clone(), sequence })
    }
}

impl Storage for Reading {
    fn open(&self, name: &str) -> io::Result<Arc<dyn StoredFile>> {
        Ok(Arc::new(self.segment(sequence_of(name).ok_or(io::ErrorKind::NotFound)?)))
    }

    fn retire(&self, sequence: u64, end: Position) -> Result<()> {
        self.shared()?.retire(sequence, end)
    }

    /// Its pieces became litter when it was retired.
    fn remove(&self, _name: &str) -> io::Result<()> {
        Ok(())
    }

    fn sync_names(&self) -> io::Result<()> {
        Ok(())
    }

    fn locate(&self, name: &str) -> String {
        let folder = self.shared().map(|shared| shared.folder.store.locate(&shared.folder.name));
        format!("{name} in {}", folder.unwrap_or_default())
    }

    fn create(&self, _name: &str) -> io::Result<Arc<dyn StoredFile>> {
        read_only()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        read_only()
    }

    fn rename(&self, _from: &str, _to: &str) -> io::Result<()> {
        read_only()
    }
}

struct SharedSegment {
    reading: Reading,
    sequence: u64,
}

impl SharedSegment {
    fn look<T>(&self, shared: &SharedLog, look: impl FnOnce(&Segment) -> T) -> Result<T> {
        let known = shared.known.lock();
        let is_ours = known.log.as_ref().is_some_and(|log| log.id() == self.reading.log);
        let segment = known.segments.get(&self.sequence).filter(|_| is_ours);
        segment.map(look).ok_or_else(expired)
    }
}

impl Pieced for SharedSegment {
    fn fetch(&self, offset: u64, wanted: usize) -> Result<Vec<u8>> {
        let shared = self.reading.shared()?;
        let term = shared.term.lock().clone();
        let local = term.and_then(|term| {
            term.read(self.reading.log, self.sequence, offset, wanted.min(LOCAL_READ_BYTES))
        });
        if let Some(bytes) = local {
            return Ok(bytes);
        }
        let mut missing = None;
        loop {
            let piece = self.look(&shared, |segment| pieces::piece_at(&segment.pieces, offset).cloned())?;
            let Some(piece) = piece else { return Ok(Vec::new()) };
            if missing.as_ref() == Some(&piece) {
                return Err(shared.folder.missing(&piece));
            }
            if let Some(bytes) = shared.folder.read(&piece, offset)? {
                return Ok(bytes);
            }
            // It may have been merged into a larger one since we looked.
            shared.refresh(View::Latest)?;
            missing = Some(piece);
        }
    }

    fn size(&self) -> Result<u64> {
        self.look(&*self.reading.shared()?, |segment| pieces::size_of(&segment.pieces))
    }
}
