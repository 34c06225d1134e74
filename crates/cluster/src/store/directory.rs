//! A directory as a store. It needs no locks and no renames, only that a synced file can be read elsewhere.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rowcast_model::{Error, ErrorKind, Result};

use super::Store;

pub struct Directory(pub PathBuf);

impl Directory {
    /// `None` if the file is missing. The directory itself may be a mount that is away, so that is an error.
    fn attempt<T>(
        &self,
        step: &str,
        name: &str,
        work: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<Option<T>> {
        let path = self.0.join(name);
        match work(&path) {
            Ok(outcome) => Ok(Some(outcome)),
            Err(_) if !self.0.is_dir() => Err(Error::new(
                ErrorKind::Unreachable,
                format!("the store {} is not a directory", self.0.display()),
            )
            .with_fix("make it, or mount it")),
            Err(_) if self.lacks_top_of(name) => Err(Error::new(
                ErrorKind::Unreachable,
                format!("{} lacks what Rowcast put there", self.0.display()),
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
        name.split_once('/').is_some_and(|(top, rest)| rest.contains('/') && !self.0.join(top).is_dir())
    }

    fn make_folder(&self, folder: &Path) -> io::Result<()> {
        let Some(parent) = folder.parent().filter(|_| folder != self.0 && !folder.exists()) else {
            return Ok(());
        };
        self.make_folder(parent)?;
        let mut builder = fs::DirBuilder::new();
        // It holds the source's rows. Instances that run as different users can share a group.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o770);
        builder.create(folder).or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
        sync_folder(parent)
    }
}

fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

impl Store for Directory {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let write = |path: &Path| {
            let folder = path.parent().unwrap_or(&self.0);
            if self.lacks_top_of(name) {
                return Err(io::ErrorKind::NotFound.into());
            }
            self.make_folder(folder)?;
            let mut file = File::create(path)?;
            file.write_all(&bytes)?;
            file.sync_data()?;
            sync_folder(folder)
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
        self.0.join(name).display().to_string()
    }
}
