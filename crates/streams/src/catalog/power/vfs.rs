//! SQLite's files on a faulty storage, for one connection at a time.

use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Once};
use std::time::Duration;

use rowcast_log::faulty::Faulty;
use rowcast_log::{Storage, StoredFile};
use rusqlite::{Connection, OpenFlags};
use sqlite_vfs::wip::{WalIndex, WalIndexLock};
use sqlite_vfs::{DatabaseHandle, LockKind, OpenAccess, OpenKind, OpenOptions, Vfs};

thread_local! {
    static DISK: RefCell<Arc<Faulty>> = RefCell::default();
}

/// It must stay on this thread.
pub fn connect(disk: &Arc<Faulty>) -> rusqlite::Result<Connection> {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| sqlite_vfs::register("faulty", FaultyVfs, false).unwrap());
    DISK.set(disk.clone());
    Connection::open_with_flags_and_vfs("catalog.db", OpenFlags::default(), "faulty")
}

fn disk() -> Arc<Faulty> {
    DISK.with_borrow(Arc::clone)
}

struct FaultyVfs;

impl Vfs for FaultyVfs {
    type Handle = Handle;

    fn open(&self, name: &str, options: OpenOptions) -> io::Result<Handle> {
        let may_create = matches!(options.access, OpenAccess::Create | OpenAccess::CreateNew);
        let file =
            disk().open(name).or_else(|error| if may_create { disk().create(name) } else { Err(error) })?;
        let syncs_name = may_create && matches!(options.kind, OpenKind::MainJournal | OpenKind::Wal);
        Ok(Handle { file, syncs_name, lock: LockKind::None })
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        disk().remove(name)
    }

    fn exists(&self, name: &str) -> io::Result<bool> {
        // SQLite's own layer takes an empty file for a missing one.
        Ok(disk().open(name).and_then(|file| file.size()).is_ok_and(|size| size > 0))
    }

    fn temporary_name(&self) -> String {
        format!("temporary-{}", fastrand::u64(..))
    }

    fn random(&self, buffer: &mut [i8]) {
        buffer.fill_with(|| fastrand::i8(..));
    }

    fn sleep(&self, duration: Duration) -> Duration {
        duration
    }
}

struct Handle {
    file: Arc<dyn StoredFile>,
    syncs_name: bool,
    lock: LockKind,
}

impl DatabaseHandle for Handle {
    type WalIndex = PrivateIndex;

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn read_exact_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let there = buffer.len().min(self.size()?.saturating_sub(offset) as usize);
        let (start, rest) = buffer.split_at_mut(there);
        rest.fill(0);
        self.file.read_exact_at(start, offset)?;
        if rest.is_empty() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn write_all_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn sync(&mut self, _data_only: bool) -> io::Result<()> {
        self.file.sync()?;
        // As SQLite's own layer on Unix: with a journal's first sync, and ignoring a failure.
        if std::mem::take(&mut self.syncs_name) {
            let _ = disk().sync_names();
        }
        Ok(())
    }

    fn set_len(&mut self, size: u64) -> io::Result<()> {
        self.file.truncate(size)
    }

    fn lock(&mut self, lock: LockKind) -> io::Result<bool> {
        self.lock = lock;
        Ok(true)
    }

    fn reserved(&mut self) -> io::Result<bool> {
        Ok(self.lock > LockKind::Shared)
    }

    fn current_lock(&self) -> io::Result<LockKind> {
        Ok(self.lock)
    }

    fn wal_index(&self, _is_read_only: bool) -> io::Result<PrivateIndex> {
        Ok(PrivateIndex)
    }
}

/// It starts empty, as the shared one does for the first connection to a file.
struct PrivateIndex;

impl WalIndex for PrivateIndex {
    fn map(&mut self, _region: u32) -> io::Result<[u8; 32768]> {
        Ok([0; 32768])
    }

    fn lock(&mut self, _locks: Range<u8>, _lock: WalIndexLock) -> io::Result<bool> {
        Ok(true)
    }

    fn delete(self) -> io::Result<()> {
        Ok(())
    }
}
