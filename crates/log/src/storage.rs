//! All file access of the log, behind a trait so that it can be kept elsewhere or made to fail.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rowcast_model::{Error, Position, Result};

use crate::WriteBehind;

pub trait Storage: Send + Sync {
    /// Makes an empty file, replacing any of that name.
    fn create(&self, name: &str) -> io::Result<Arc<dyn StoredFile>>;
    fn open(&self, name: &str) -> io::Result<Arc<dyn StoredFile>>;
    fn list(&self) -> io::Result<Vec<String>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes creations, renames and removals durable.
    fn sync_names(&self) -> io::Result<()>;
    /// Where a person would look for the file.
    fn locate(&self, name: &str) -> String;
    /// Comes before the oldest segment is removed, and may refuse that. `end` is its last position.
    fn retire(&self, _sequence: u64, _end: Position) -> Result<()> {
        Ok(())
    }
}

pub trait StoredFile: Send + Sync {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

struct LocalFile {
    /// Locked across each seek and transfer, which works alike on every platform.
    file: Mutex<File>,
    /// `None` for a file that need not be durable.
    behind: Option<Mutex<WriteBehind>>,
}

impl StoredFile for LocalFile {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut file = self.file.lock();
        io::Seek::seek(&mut *file, io::SeekFrom::Start(offset))?;
        io::Read::read_exact(&mut *file, buffer)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut file = self.file.lock();
        io::Seek::seek(&mut *file, io::SeekFrom::Start(offset))?;
        io::Write::write_all(&mut *file, bytes)?;
        self.behind.iter().for_each(|behind| behind.lock().wrote(&file, bytes.len()));
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.lock().metadata()?.len())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.file.lock().set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        let Some(behind) = &self.behind else { return Ok(()) };
        behind.lock().synced();
        self.file.lock().sync_data()
    }
}

/// A local directory, locked against other processes for as long as this lives.
pub struct Directory {
    path: PathBuf,
    _lock: File,
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self> {
        let failed = |error| Error::io(format_args!("use the directory {}", path.display()), &error);
        let mut builder = fs::DirBuilder::new();
        // The log holds the source's rows, so it is for this user alone.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path).map_err(failed)?;
        sync_with_ancestors(path).map_err(failed)?;
        let lock = File::create(path.join("lock")).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::Error(error)) => Err(failed(error)),
            Err(TryLockError::WouldBlock) => {
                Err(Error::failed(format!("{} is in use by another rowcast process", path.display()))
                    .with_fix("stop that process, or give this one a directory of its own"))
            }
        }
    }

    fn file(&self, name: &str, create: bool) -> io::Result<Arc<dyn StoredFile>> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(create)
            .truncate(create)
            .open(self.path.join(name))?;
        Ok(Arc::new(LocalFile { file: Mutex::new(file), behind: Some(Mutex::default()) }))
    }
}

/// Makes the names in a directory durable.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// As `sync_directory`, and also the way to it, which a run that was killed may have made.
pub fn sync_with_ancestors(directory: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    sync_directory(directory)?;
    match directory.canonicalize()?.ancestors().skip(1).try_for_each(sync_directory) {
        // An ancestor that we may not read, or that cannot be synced at all, was not made by us.
        Err(error)
            if matches!(error.kind(), PermissionDenied | InvalidInput | ReadOnlyFilesystem | Unsupported) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

impl Storage for Directory {
    fn create(&self, name: &str) -> io::Result<Arc<dyn StoredFile>> {
        self.file(name, true)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn StoredFile>> {
        self.file(name, false)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync_names(&self) -> io::Result<()> {
        sync_directory(&self.path)
    }

    fn locate(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }
}

/// Nameless temporary files, which the system removes however the process ends.
pub struct Scratch {
    directory: PathBuf,
    files: Mutex<HashMap<String, Arc<dyn StoredFile>>>,
}

impl Scratch {
    pub fn within(directory: PathBuf) -> Self {
        Self { directory, files: Mutex::default() }
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::within(std::env::temp_dir())
    }
}

impl Storage for Scratch {
    fn create(&self, name: &str) -> io::Result<Arc<dyn StoredFile>> {
        let file =
            Arc::new(LocalFile { file: Mutex::new(tempfile::tempfile_in(&self.directory)?), behind: None });
        self.files.lock().insert(name.to_owned(), file.clone());
        Ok(file)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn StoredFile>> {
        self.files.lock().get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.lock().keys().cloned().collect())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.files.lock();
        let file = files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        files.insert(to.to_owned(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.files.lock().remove(name);
        Ok(())
    }

    fn sync_names(&self) -> io::Result<()> {
        Ok(())
    }

    fn locate(&self, _name: &str) -> String {
        format!("a temporary file in {}", self.directory.display())
    }
}
