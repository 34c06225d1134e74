//! A sink's own file of JSON lines, each of which is on disk before anything that relies on it is sent.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rowcast_model::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::disk::{append_to_file, replace_file, sync_directory_of};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Line<T> {
    version: u32,
    #[serde(flatten)]
    entry: T,
}

pub struct Register {
    path: PathBuf,
    ends_inside_line: bool,
}

impl Register {
    /// Also gives the entries, less any that a crash has torn.
    pub fn open<T: DeserializeOwned>(path: PathBuf) -> Result<(Self, Vec<T>)> {
        let bytes = match read_durable(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| Error::io(format_args!("read {}", path.display()), &error))?,
        };
        let mut entries = Vec::new();
        for line in bytes.split(|byte| *byte == b'\n') {
            match serde_json::from_slice::<Line<serde_json::Value>>(line) {
                Ok(Line { version, .. }) if version > VERSION => {
                    return Err(Error::failed(format!("a newer Rowcast wrote {}", path.display()))
                        .with_fix("upgrade Rowcast"));
                }
                line => entries.extend(line.and_then(|line| T::deserialize(line.entry)).ok()),
            }
        }
        Ok((Self { path, ends_inside_line: bytes.last().is_some_and(|byte| *byte != b'\n') }, entries))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn append(&mut self, entry: &impl Serialize) -> Result<()> {
        let start = if std::mem::replace(&mut self.ends_inside_line, true) { "\n" } else { "" };
        let written = line(entry).and_then(|line| append_to_file(&self.path, &format!("{start}{line}")));
        self.finish(written)
    }

    pub(crate) fn replace(&mut self, entries: impl Iterator<Item = impl Serialize>) -> Result<()> {
        let text: io::Result<String> = entries.map(line).collect();
        self.finish(text.and_then(|text| replace_file(&self.path, text.as_bytes())))
    }

    fn finish(&mut self, written: io::Result<()>) -> Result<()> {
        written.map_err(|error| Error::io(format_args!("write {}", self.path.display()), &error))?;
        self.ends_inside_line = false;
        Ok(())
    }
}

/// A run that was killed may have left its last line unsynced.
fn read_durable(path: &Path) -> io::Result<Vec<u8>> {
    File::options().append(true).open(path)?.sync_data()?;
    sync_directory_of(path)?;
    std::fs::read(path)
}

fn line(entry: impl Serialize) -> io::Result<String> {
    Ok(serde_json::to_string(&Line { version: VERSION, entry })? + "\n")
}

#[cfg(test)]
mod tests {
    use rowcast_model::TableName;

    use super::*;

    fn open(path: &Path) -> Result<(Register, Vec<TableName>)> {
        Register::open(path.into())
    }

    #[test]
    fn a_line_that_is_torn_anywhere_costs_no_other() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let [first, torn, next] = ["first", "заказы", "next"].map(|table| TableName::new("s", table));
        let (start, rest) = (line(&first).unwrap(), line(&torn).unwrap());
        for length in [1, rest.find('з').unwrap() + 1, rest.len() - 1] {
            std::fs::write(&file, [start.as_bytes(), &rest.as_bytes()[..length]].concat()).unwrap();
            open(file.path()).unwrap().0.append(&next).unwrap();
            let whole = (length == rest.len() - 1).then(|| torn.clone());
            let expected = [Some(first.clone()), whole, Some(next.clone())];
            assert_eq!(open(file.path()).unwrap().1, Vec::from_iter(expected.into_iter().flatten()));
        }
    }

    #[test]
    fn a_later_format_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, r#"{"version":2,"other":[]}"#).unwrap();
        assert!(open(file.path()).is_err_and(|error| error.cause.contains("newer")));
    }

    /// A named pipe takes a write, and refuses a sync.
    #[cfg(target_os = "linux")]
    #[test]
    fn a_line_that_cannot_be_synced_is_an_error() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("pipe");
        let (mut register, _) = open(&path).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let mut other_end = File::options().read(true).write(true).open(&path).unwrap();
        assert!(register.append(&TableName::new("s", "t")).is_err());
        io::Write::write_all(&mut other_end, b"!").unwrap();
        let mut first = [0];
        io::Read::read_exact(&mut other_end, &mut first).unwrap();
        assert_eq!(&first, b"{");
    }
}
