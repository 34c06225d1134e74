//! The files of a sink that follow it from one instance of a cluster to the next, by way of the catalog.

use std::collections::HashMap;
use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use rowcast_cluster::Cluster;
use rowcast_model::{ByteSize, Error, ErrorKind, Result};

use super::ServedSink;

pub(crate) const SHARED_FILES: [&str; 5] =
    [SET_UP_NOTE, "stored", "names.jsonl", "topics.jsonl", "parked.jsonl"];
pub(super) const SET_UP_NOTE: &str = "stream.json";
/// Each is sent whole when it changes.
const MOST_BYTES: ByteSize = ByteSize(16 << 20);

/// The time and size of each file when it was last saved, if it was there.
pub(super) type Saved = HashMap<&'static str, Option<(SystemTime, u64)>>;

pub(crate) fn folder_of(sink: &str) -> String {
    format!("sinks/{sink}")
}

/// Empty if it is missing.
pub(crate) fn read_shared_file(path: &Path) -> Result<Vec<u8>> {
    if path.metadata().is_ok_and(|file| file.len() > MOST_BYTES.0) {
        let cause = format!("{} is over {MOST_BYTES}, which is the limit in a cluster", path.display());
        return Err(Error::new(ErrorKind::Limit, cause).with_fix("see to what it lists, and move it away"));
    }
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read.map_err(|error| Error::io(format_args!("read {}", path.display()), &error)),
    }
}

impl ServedSink {
    /// Returns whether the sink has been set up before.
    pub(super) fn fetch_files(&self, cluster: &Cluster) -> Result<bool> {
        let mut files = cluster.files(&folder_of(&self.settings.name))?;
        files.retain(|_, content| !content.is_empty());
        let write = |name: &&str| match (self.directory.join(name), files.get(*name)) {
            (path, Some(content)) => rowcast_sinks::replace_file(&path, content),
            (path, None) if path.exists() => fs::remove_file(path),
            _ => Ok(()),
        };
        let written = rowcast_sinks::make_directory(&self.directory)
            .and_then(|()| SHARED_FILES.iter().try_for_each(write));
        written.map_err(|error| Error::io(format_args!("write in {}", self.directory.display()), &error))?;
        self.saved_files.lock().clear();
        Ok(files.contains_key(SET_UP_NOTE))
    }

    pub fn save_files(&self, cluster: &Cluster) -> Result<()> {
        let Some(lease) = self.lease.lock().clone() else { return Ok(()) };
        let mut saved = self.saved_files.lock();
        for name in SHARED_FILES {
            let path = self.directory.join(name);
            let stamp = path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok();
            if saved.get(name) != Some(&stamp) {
                cluster.save_file(
                    &lease,
                    &folder_of(&self.settings.name),
                    name,
                    &read_shared_file(&path)?,
                )?;
                saved.insert(name, stamp);
            }
        }
        Ok(())
    }
}
