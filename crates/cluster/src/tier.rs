//! A single instance's log, whose old segments have moved to a store.
//!
//! A stub takes each one's place. The pieces are durable before the stub has its name, and that before the
//! segment goes. So a crash leaves the segment, a whole stub, or both.

#[cfg(test)]
mod power;

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rowcast_log::{Log, SEGMENT_HEADER_BYTES, Storage, StoredFile, segment_name};
use rowcast_model::{Error, LogId, Result, UnixMicros};
use serde::{Deserialize, Serialize};

use crate::pieces::{self, Folder, Piece, Pieced, PiecedFile};
use crate::{Store, to_json};

const VERSION: u32 = 1;
const STUB: &str = ".tiered";
const DRAFT: &str = "tiered.new";
/// Says which store has been marked as in use.
const MARKED: &str = "tiered.store";

#[derive(Serialize, Deserialize)]
struct Stub {
    version: u32,
    folder: String,
    /// The segment's own, so that the log opens while the store is down.
    header: Vec<u8>,
    pieces: Vec<Piece>,
}

pub struct Tiered {
    local: Arc<dyn Storage>,
    store: Option<Arc<dyn Store>>,
    source: String,
    /// Held while a segment gives way to its stub, or goes.
    changing: Mutex<()>,
    /// The oldest segment when the store was last swept.
    swept_from: Mutex<Option<u64>>,
}

impl Tiered {
    pub fn new(local: Arc<dyn Storage>, store: Option<Arc<dyn Store>>, source: &str) -> Self {
        Self { local, store, source: source.into(), changing: Mutex::default(), swept_from: Mutex::default() }
    }

    /// Moves one segment that was sealed before `time`, and returns whether there was one.
    pub fn move_one(&self, log: &Log, time: UnixMicros) -> Result<bool> {
        let Some(folder) = self.folder(log.id()) else { return Ok(false) };
        self.mark(&*folder.store)?;
        let segments = log.segments();
        self.sweep(&folder, segments.first().map_or(0, |oldest| oldest.header.sequence))?;
        let failed = |error| Error::io(format_args!("move a segment out of {}", self.locate("")), &error);
        let names = std::collections::HashSet::<String>::from_iter(self.local.list().map_err(failed)?);
        let mut old = segments
            .iter()
            .skip(1)
            .take_while(|next| next.header.created < time)
            .map(|next| next.header.sequence - 1);
        let Some(sequence) = old.find(|sequence| names.contains(&segment_name(*sequence))) else {
            return Ok(false);
        };
        let name = segment_name(sequence);
        let file = match self.local.open(&name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
            file => file.map_err(failed)?,
        };
        let (mut header, mut count) = (vec![0; SEGMENT_HEADER_BYTES as usize], 0..);
        file.read_exact_at(&mut header, 0).map_err(failed)?;
        // A second try writes the same bytes under the same names.
        let next_name = || format!("{sequence:012}-{}", count.next().unwrap_or(0));
        let pieces = folder.upload(&*file, 0..file.size().map_err(failed)?, next_name)?;
        let stub = to_json(&Stub { version: VERSION, folder: folder.name, header, pieces })?;
        self.replace(&name, stub.as_bytes()).map_err(failed).map(|()| true)
    }

    /// Removes all that the store has of a log that is given up.
    pub fn forget(store: &Arc<dyn Store>, source: &str, log: LogId) -> Result<()> {
        let folder = folder_of(store, source, log);
        folder.remove(store.list(&folder.name)?)
    }

    /// Makes the source's folder in the store, once, so that a mount that is away is not taken for a new store.
    fn mark(&self, store: &dyn Store) -> Result<()> {
        let mark = format!("{}/tiered", self.source);
        let place = store.locate(&mark).into_bytes();
        let mut noted = vec![0; place.len()];
        if self.local.open(MARKED).and_then(|file| file.read_exact_at(&mut noted, 0)).is_ok()
            && noted == place
        {
            return Ok(());
        }
        store.put(&mark, format!("{VERSION}\n").into_bytes())?;
        let note = self
            .local
            .create(MARKED)
            .and_then(|file| file.write_all_at(&place, 0).and_then(|()| file.sync()));
        note.and_then(|()| self.local.sync_names())
            .map_err(|error| Error::io(format_args!("write {}", self.locate(MARKED)), &error))
    }

    fn folder(&self, log: LogId) -> Option<Folder> {
        self.store.as_ref().map(|store| folder_of(store, &self.source, log))
    }

    /// Removes the pieces of released segments.
    fn sweep(&self, folder: &Folder, oldest: u64) -> Result<()> {
        let mut swept_from = self.swept_from.lock();
        if *swept_from != Some(oldest) {
            // The log forgets a segment just before its stub goes, and a crash then would bring it back.
            let names = self.list().and_then(|names| self.sync_names().map(|()| names));
            let names = names.map_err(|error| Error::io(format_args!("list {}", self.locate("")), &error))?;
            let kept = names.iter().filter_map(|name| rowcast_log::sequence_of(name)).min().unwrap_or(0);
            let is_released = |name: &String| {
                name.split('-').next().and_then(|it| it.parse::<u64>().ok()).is_some_and(|it| it < kept)
            };
            folder.remove(folder.store.list(&folder.name)?.into_iter().filter(is_released))?;
            *swept_from = Some(kept);
        }
        Ok(())
    }

    fn replace(&self, name: &str, stub: &[u8]) -> io::Result<()> {
        let draft = self.local.create(DRAFT)?;
        draft.write_all_at(stub, 0)?;
        draft.sync()?;
        let _changing = self.changing.lock();
        if self.local.open(name).is_err() {
            // It was released meanwhile, so its pieces are still to be swept.
            return self.local.remove(DRAFT);
        }
        self.local.rename(DRAFT, &format!("{name}{STUB}"))?;
        self.local.sync_names()?;
        self.local.remove(name)?;
        self.local.sync_names()
    }

    fn open_stub(&self, name: &str) -> io::Result<Arc<dyn StoredFile>> {
        let name = format!("{name}{STUB}");
        let file = self.local.open(&name)?;
        let mut text = vec![0; file.size()? as usize];
        file.read_exact_at(&mut text, 0)?;
        let location = self.locate(&name);
        let error = match (serde_json::from_slice::<Stub>(&text), self.store.clone()) {
            (Ok(stub @ Stub { version: VERSION, .. }), Some(store)) => {
                let folder = Folder { store, name: stub.folder.clone() };
                return Ok(Arc::new(PiecedFile::new(Moved { stub, folder })));
            }
            (Ok(Stub { version: VERSION, .. }), None) => Error::failed(format!(
                "{location} stands for a segment in a store, and the source has no tier_to"
            ))
            .with_fix("put tier_to back; a long tier_after keeps more from moving there"),
            (Ok(_), _) => {
                Error::failed(format!("a later Rowcast wrote {location}")).with_fix("upgrade Rowcast")
            }
            (Err(_), _) => Error::gap(format!("the change log is damaged: {location} cannot be understood")),
        };
        Err(io::Error::other(error))
    }
}

fn folder_of(store: &Arc<dyn Store>, source: &str, log: LogId) -> Folder {
    Folder { store: store.clone(), name: format!("{source}/{log}") }
}

struct Moved {
    stub: Stub,
    folder: Folder,
}

impl Pieced for Moved {
    fn fetch(&self, offset: u64, _wanted: usize) -> Result<Vec<u8>> {
        if offset == 0 {
            return Ok(self.stub.header.clone());
        }
        let Some(piece) = pieces::piece_at(&self.stub.pieces, offset) else { return Ok(Vec::new()) };
        self.folder.read(piece, offset)?.ok_or_else(|| self.folder.missing(piece))
    }

    fn size(&self) -> Result<u64> {
        Ok(pieces::size_of(&self.stub.pieces))
    }
}

fn is_missing<T>(outcome: &io::Result<T>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

impl Storage for Tiered {
    fn create(&self, name: &str) -> io::Result<Arc<dyn StoredFile>> {
        self.local.create(name)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn StoredFile>> {
        let local = self.local.open(name);
        if is_missing(&local) { self.open_stub(name) } else { local }
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let _changing = self.changing.lock();
        let names = self.local.list()?.into_iter().map(|name| name.trim_end_matches(STUB).to_owned());
        Ok(std::collections::BTreeSet::from_iter(names).into_iter().collect())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.local.rename(from, to)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let _changing = self.changing.lock();
        let (stub, local) = (self.local.remove(&format!("{name}{STUB}")), self.local.remove(name));
        if is_missing(&stub) { local } else { stub.and(if is_missing(&local) { Ok(()) } else { local }) }
    }

    fn sync_names(&self) -> io::Result<()> {
        self.local.sync_names()
    }

    fn locate(&self, name: &str) -> String {
        self.local.locate(name)
    }
}
