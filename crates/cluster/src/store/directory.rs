//! A directory as a store. It needs no locks and no renames, only that a synced file can be read elsewhere.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rowcast_log::sync_directory;
use rowcast_model::{Error, ErrorKind, Result};

use super::Store;

pub struct Directory {
    root: PathBuf,
    /// The folders whose names this run has synced.
    durable: Mutex<HashSet<PathBuf>>,
}

impl Directory {
    pub fn new(root: PathBuf) -> Self {
        Self { root, durable: Mutex::default() }
    }

    /// `None` if the file is missing. The directory itself may be a mount that is away, so that is an error.
    fn attempt<T>(
        &self,
        step: &str,
        name: &str,
        work: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<Option<T>> {
        let path = self.root.join(name);
        match work(&path) {
            Ok(outcome) => Ok(Some(outcome)),
            Err(_) if !self.root.is_dir() => Err(Error::new(
                ErrorKind::Unreachable,
                format!("the store {} is not a directory", self.root.display()),
            )
            .with_fix("make it, or mount it")),
            Err(_) if self.lacks_top_of(name) => Err(Error::new(
                ErrorKind::Unreachable,
                format!("{} lacks what Rowcast put there", self.root.display()),
            )
            .with_fix("mount it")),
            Err(error) if error.kind() == io::ErrorKind::NotFound && step != "write" => Ok(None),
            Err(error) => Err(match Error::io(format_args!("{step} {}", path.display()), &error) {
                // A network file system fails in ways that pass.
                error @ Error { fix: None, .. } => Error { kind: ErrorKind::Unreachable, ..error },
                error => error,
            }),
        }
    }

    /// A mount point with nothing mounted is a directory too, and what is written there is lost from sight.
    fn lacks_top_of(&self, name: &str) -> bool {
        name.split_once('/').is_some_and(|(top, rest)| rest.contains('/') && !self.root.join(top).is_dir())
    }

    /// One that is there may have been made by a run that was killed, or whose fsync failed.
    fn make_folder(&self, folder: &Path, sync: &dyn Fn(&Path) -> io::Result<()>) -> io::Result<()> {
        let is_made = folder == self.root || (self.durable.lock().contains(folder) && folder.exists());
        let Some(parent) = folder.parent().filter(|_| !is_made) else { return Ok(()) };
        self.make_folder(parent, sync)?;
        let mut builder = fs::DirBuilder::new();
        // It holds the source's rows. Instances that run as different users can share a group.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o770);
        builder.create(folder).or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
        sync(parent)?;
        self.durable.lock().insert(folder.into());
        Ok(())
    }
}

impl Store for Directory {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let write = |path: &Path| {
            let folder = path.parent().unwrap_or(&self.root);
            if self.lacks_top_of(name) {
                return Err(io::ErrorKind::NotFound.into());
            }
            self.make_folder(folder, &sync_directory)?;
            let mut file = File::create(path)?;
            file.write_all(&bytes)?;
            file.sync_data()?;
            sync_directory(folder)
        };
        self.attempt("write", name, write).map(drop)
    }

    fn get(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        self.attempt("read", name, |path| {
            let (mut file, length) = (File::open(path)?, range.end - range.start);
            file.seek(io::SeekFrom::Start(range.start))?;
            let mut bytes = Vec::with_capacity(length as usize);
            file.take(length).read_to_end(&mut bytes).map(|_| bytes)
        })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        Ok(self.attempt("list", folder, |path| fs::read_dir(path)?.map(name).collect())?.unwrap_or_default())
    }

    fn remove(&self, names: &[String]) -> Result<()> {
        names.iter().try_for_each(|name| self.attempt("remove", name, |path| fs::remove_file(path)).map(drop))
    }

    fn locate(&self, name: &str) -> String {
        self.root.join(name).display().to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_whose_name_was_never_synced_is_synced_once() {
        let root = tempfile::tempdir().unwrap();
        let (store, folder) = (Directory::new(root.path().into()), root.path().join("a/b"));
        store.make_folder(&folder, &|_| Err(io::ErrorKind::StorageFull.into())).unwrap_err();
        let synced = Mutex::new(Vec::new());
        let sync = |path: &Path| {
            synced.lock().push(path.to_owned());
            Ok(())
        };
        (0..2).try_for_each(|_| store.make_folder(&folder, &sync)).unwrap();
        assert_eq!(*synced.lock(), [root.path().to_owned(), root.path().join("a")]);
    }
}
