//! Storage in memory that can fail at any step, and lose what was not synced.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::{Storage, StoredFile};

/// How many more steps succeed.
#[derive(Clone)]
struct Budget(Arc<AtomicI64>);

impl Budget {
    fn spend(&self) -> io::Result<()> {
        if self.0.fetch_sub(1, SeqCst) > 0 { Ok(()) } else { Err(io::ErrorKind::StorageFull.into()) }
    }
}

pub struct FaultyFile {
    pub bytes: Mutex<Vec<u8>>,
    synced: Mutex<Vec<u8>>,
    budget: Budget,
}

type Names = BTreeMap<String, Arc<FaultyFile>>;

pub struct Faulty {
    pub names: Mutex<Names>,
    synced_names: Mutex<Names>,
    budget: Budget,
}

impl Faulty {
    pub fn new() -> Arc<Self> {
        let budget = Budget(Arc::new(AtomicI64::new(i64::MAX)));
        Arc::new(Self { names: Mutex::default(), synced_names: Mutex::default(), budget })
    }

    pub fn fail_after(&self, steps: i64) {
        self.budget.0.store(steps, SeqCst);
    }

    pub fn heal(&self) {
        self.fail_after(i64::MAX);
    }

    /// Unsynced names may or may not last, and unsynced bytes last in part, perhaps with a hole.
    pub fn cut_power(&self, rng: &mut fastrand::Rng) {
        let mut names = self.names.lock();
        if rng.bool() {
            names.clone_from(&self.synced_names.lock());
        }
        for file in names.values() {
            let (mut bytes, synced) = (file.bytes.lock(), file.synced.lock());
            if !bytes.starts_with(&synced) {
                bytes.clone_from(&synced);
            }
            let length = rng.usize(synced.len()..=bytes.len());
            bytes.truncate(length);
            if length > synced.len() && rng.bool() {
                let hole = rng.usize(synced.len()..length);
                bytes[hole..length.min(hole + 64)].fill(0);
            }
        }
    }
}

impl StoredFile for FaultyFile {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let bytes = self.bytes.lock();
        let part = bytes.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(part.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_all_at(&self, new: &[u8], offset: u64) -> io::Result<()> {
        let outcome = self.budget.spend();
        let new = if outcome.is_ok() { new } else { &new[..new.len() / 2] };
        let (mut bytes, end) = (self.bytes.lock(), offset as usize + new.len());
        let length = bytes.len().max(end);
        bytes.resize(length, 0);
        bytes[offset as usize..end].copy_from_slice(new);
        outcome
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.bytes.lock().len() as u64)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.budget.spend().map(|()| self.bytes.lock().truncate(size as usize))
    }

    fn sync(&self) -> io::Result<()> {
        self.budget.spend().map(|()| self.synced.lock().clone_from(&self.bytes.lock()))
    }
}

impl Storage for Faulty {
    fn create(&self, name: &str) -> io::Result<Arc<dyn StoredFile>> {
        self.budget.spend()?;
        let file = Arc::new(FaultyFile {
            bytes: Mutex::default(),
            synced: Mutex::default(),
            budget: self.budget.clone(),
        });
        self.names.lock().insert(name.into(), file.clone());
        Ok(file)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn StoredFile>> {
        Ok(self.names.lock().get(name).ok_or(io::ErrorKind::NotFound)?.clone())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.names.lock().keys().cloned().collect())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.budget.spend()?;
        let mut names = self.names.lock();
        let file = names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        names.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.budget.spend().map(|()| drop(self.names.lock().remove(name)))
    }

    fn sync_names(&self) -> io::Result<()> {
        self.budget.spend().map(|()| self.synced_names.lock().clone_from(&self.names.lock()))
    }

    fn locate(&self, name: &str) -> String {
        name.into()
    }
}
