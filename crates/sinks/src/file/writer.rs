//! The file that is being written, and the steps that keep it true to its marks.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use rowcast_capture::Finding;
use rowcast_model::{Error, ErrorKind, Position, Result};

use super::marks::{Marks, MarksFile};
use crate::disk::{directory_of, make_directory, sync_directory_of};
use crate::output::torn_line_start;
use crate::{Context, Stored};

pub(super) struct Writer {
    path: PathBuf,
    file: File,
    marks: Marks,
    /// `None` if the sink keeps no state.
    kept: Option<(MarksFile, PathBuf)>,
}

impl Writer {
    pub fn open(path: &Path, context: &Context) -> Result<Self> {
        let file = open_locked(path)?;
        let mut writer = Self { path: path.to_owned(), file, marks: Marks::default(), kept: None };
        let mut old = None;
        if let Some(path) = context.directory.as_ref().map(|directory| directory.join("file-marks")) {
            let opened = MarksFile::open(&path);
            let (kept, marks) =
                opened.map_err(|error| Error::io(format_args!("read {}", path.display()), &error))?;
            (writer.kept, old) = (Some((kept, path)), marks);
        }
        writer.recover(old, context).map_err(|error| failure(path, &error))?;
        writer.settle()?;
        Ok(writer)
    }

    fn recover(&mut self, old: Option<Marks>, context: &Context) -> io::Result<()> {
        let size = self.file.metadata()?.len();
        let path_hash = crc32fast::hash(std::fs::canonicalize(&self.path)?.as_os_str().as_encoded_bytes());
        let old = old.unwrap_or(Marks { is_closed: true, ..Marks::default() });
        self.marks = Marks { is_closed: false, path_hash, ..old };
        if !old.is_closed && old.path_hash == path_hash && size >= old.settled.bytes {
            let latest = old.latest_in(&self.file)?;
            self.marks.settle_at(latest.bytes, latest.through);
            return self.file.set_len(latest.bytes);
        }
        if old.intended.bytes > old.settled.bytes {
            context.observer.notice(&Finding::warning(format!(
                "{} was moved or cut after a crash, so its last changes may be written again",
                self.path.display()
            )));
        }
        let whole = torn_line_start(&mut self.file)?.unwrap_or(size);
        self.marks.settle_at(whole, old.settled.through);
        self.file.set_len(whole)
    }

    /// Begins a new file if the one that is open no longer has its name. Says whether it did.
    pub fn reopen_if_gone(&mut self) -> Result<bool> {
        #[cfg(unix)]
        let identity = |metadata: std::fs::Metadata| {
            use std::os::unix::fs::MetadataExt;
            (metadata.dev(), metadata.ino())
        };
        #[cfg(not(unix))]
        let identity = drop;
        if self.path.metadata().map(identity).ok() == self.file.metadata().map(identity).ok() {
            return Ok(false);
        }
        self.settle()?;
        self.file = open_locked(&self.path)?;
        self.marks.written.bytes = self.file.metadata().map_err(|error| failure(&self.path, &error))?.len();
        self.settle().map(|()| true)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn stored(&self) -> Stored {
        match (&self.kept, self.marks.written.through) {
            (None, _) => Stored::Never,
            (Some(_), through) => through.map_or(Stored::Nothing, Stored::Through),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.marks.written.bytes
    }

    pub fn append(&mut self, bytes: &[u8], through: Position) -> Result<()> {
        let size = self.file.metadata().map_err(|error| failure(&self.path, &error))?.len();
        if size != self.bytes() {
            // Someone has emptied it, or written to it.
            self.marks.written.bytes = size;
            self.settle()?;
        }
        self.marks.intended = self.marks.written.followed_by(bytes, through);
        self.keep_marks(false)?;
        if let Err(error) = self.file.write_all(bytes) {
            // With no marks kept, nothing else would take the torn line away.
            let _ = self.file.set_len(size);
            return Err(failure(&self.path, &error));
        }
        self.marks.written = self.marks.intended;
        Ok(())
    }

    pub fn settle(&mut self) -> Result<()> {
        self.file.sync_data().map_err(|error| failure(&self.path, &error))?;
        self.marks.settle_at(self.bytes(), self.marks.written.through);
        self.keep_marks(true)
    }

    pub fn close(mut self) -> Result<()> {
        self.marks.is_closed = true;
        self.settle()
    }

    /// Gives the file the next number, and begins a new one under its name.
    pub fn rotate(&mut self) -> Result<()> {
        let failed = |error| Error::io(format_args!("rotate {}", self.path.display()), &error);
        let number = self.marks.number.max(highest_number(&self.path).map_err(failed)?).saturating_add(1);
        (self.marks.number, self.marks.is_closed) = (number, true);
        self.settle()?;
        match std::fs::rename(&self.path, numbered(&self.path, number)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failure(&self.path, &error)),
            _ => self.file = open_locked(&self.path)?,
        }
        (self.marks.written.bytes, self.marks.is_closed) = (0, false);
        self.settle()
    }

    fn keep_marks(&mut self, must_sync: bool) -> Result<()> {
        let Some((kept, path)) = &mut self.kept else { return Ok(()) };
        let written = kept.write(self.marks).and_then(|()| if must_sync { kept.sync() } else { Ok(()) });
        written.map_err(|error| failure(path, &error))
    }
}

fn failure(path: &Path, error: &io::Error) -> Error {
    Error::io(format_args!("write {}", path.display()), error)
}

fn open_locked(path: &Path) -> Result<File> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(Error::usage(format!("{} is not a plain file", path.display()))
            .with_fix("name a file, as in file:out/changes.jsonl; or pipe to - for the standard output"));
    }
    let open = || {
        make_directory(directory_of(path))?;
        let file = File::options().read(true).append(true).create(true).open(path)?;
        sync_directory_of(path).map(|()| file)
    };
    let file = open().map_err(|error| failure(path, &error))?;
    let mut start = Vec::new();
    (&file).take(64).read_to_end(&mut start).map_err(|error| failure(path, &error))?;
    if start.contains(&0) {
        return Err(Error::failed(format!(
            "{} is not a text file, so no line is added to it",
            path.display()
        ))
        .with_fix("name another file; a SQLite database is written sqlite:PATH"));
    }
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(Error::new(ErrorKind::Exists, format!("another sink is writing {}", path.display()))
                .with_fix("give each sink a file of its own"))
        }
        // Some network file systems have no locks.
        _ => Ok(file),
    }
}

/// `changes.jsonl` becomes `changes.00000007.jsonl`.
fn numbered(path: &Path, number: u64) -> PathBuf {
    let mut name = OsString::from(path.file_stem().unwrap_or_default());
    name.push(format!(".{number:08}"));
    if let Some(extension) = path.extension() {
        name.extend([".".as_ref(), extension]);
    }
    path.with_file_name(name)
}

fn highest_number(path: &Path) -> io::Result<u64> {
    let mut highest = 0;
    for entry in directory_of(path).read_dir()? {
        let name = entry?.file_name();
        let numbers =
            name.to_string_lossy().split('.').filter_map(|part| part.parse().ok()).collect::<Vec<u64>>();
        let is_ours = |number: &u64| numbered(path, *number).file_name() == Some(&name);
        highest = numbers.into_iter().filter(is_ours).fold(highest, u64::max);
    }
    Ok(highest)
}
