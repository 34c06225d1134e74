//! The files of a sink that follow it from one instance of a cluster to the next, by way of the catalog.

use std::collections::HashMap;
use std::time::SystemTime;

use rowcast_cluster::{Cluster, Lease};
use rowcast_model::{Error, Result};

use super::ServedSink;

pub(crate) const SHARED_FILES: [&str; 4] = ["stream.json", "stored", "names.jsonl", "topics.jsonl"];

/// The time and size of each file when it was last saved.
pub(super) type Saved = HashMap<&'static str, (SystemTime, u64)>;

pub(crate) fn folder_of(sink: &str) -> String {
    format!("sinks/{sink}")
}

impl ServedSink {
    pub(super) fn fetch_files(&self, cluster: &Cluster) -> Result<()> {
        let files = cluster.files(&folder_of(&self.settings.name))?;
        let write = || {
            std::fs::create_dir_all(&self.directory)?;
            let mut known = SHARED_FILES.iter().filter_map(|name| Some((name, files.get(*name)?)));
            known.try_for_each(|(name, content)| {
                rowcast_sinks::replace_file(&self.directory.join(name), content)
            })
        };
        write().map_err(|error| Error::io(format_args!("write in {}", self.directory.display()), &error))
    }

    pub fn save_files(&self, cluster: &Cluster, lease: &Lease) -> Result<()> {
        let mut saved = self.saved_files.lock();
        for name in SHARED_FILES {
            let path = self.directory.join(name);
            let stamp = path.metadata().and_then(|file| Ok((file.modified()?, file.len()))).ok();
            let Some(stamp) = stamp.filter(|stamp| saved.get(name) != Some(stamp)) else { continue };
            let content = std::fs::read(&path)
                .map_err(|error| Error::io(format_args!("read {}", path.display()), &error))?;
            cluster.save_file(lease, &folder_of(&self.settings.name), name, &content)?;
            saved.insert(name, stamp);
        }
        Ok(())
    }
}
