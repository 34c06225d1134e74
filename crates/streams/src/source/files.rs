//! Where a source's change log lives, and how it is opened and given up.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rowcast_log::{Directory, Options, Pool, Writer};
use rowcast_model::{Error, Result};

use crate::catalog::SourceRecord;
use crate::{Instance, SourceSettings};

const SMALLEST_SEGMENT_BYTES: u64 = 64 << 10;

pub(super) struct LogFiles {
    directory: PathBuf,
    pool: Pool,
}

impl LogFiles {
    pub fn new(data_dir: &Path, source: &str, pool: Pool) -> Self {
        Self { directory: data_dir.join("sources").join(source), pool }
    }

    /// A new log gets a new directory, so that no reader of the old one can open its segments.
    fn path(&self, generation: u32) -> PathBuf {
        self.directory.join(format!("log-{generation}"))
    }

    pub fn open(&self, instance: &Instance, settings: &SourceSettings) -> Result<Writer> {
        let record = instance.catalog.source(&settings.name)?;
        let path = self.path(record.generation);
        let is_segment =
            |entry: fs::DirEntry| entry.path().extension().is_some_and(|extension| extension == "segment");
        let storage = Arc::new(Directory::lock(&path)?);
        if record.log.is_some() && !fs::read_dir(&path).is_ok_and(|entries| entries.flatten().any(is_segment))
        {
            return Err(Error::gap(format!("the change log is missing from {}", path.display())));
        }
        let writer = Writer::open_sharing(storage, options(instance, settings), self.pool.clone())?;
        let log = writer.log().id();
        match record.log {
            None => {
                instance.catalog.save_source(&settings.name, SourceRecord { log: Some(log), ..record })?
            }
            Some(own) if own != log => {
                return Err(Error::gap(format!(
                    "{} holds the change log {log}, and this source's is {own}",
                    path.display()
                )));
            }
            Some(_) => {}
        }
        // Again at each start, in case a crash came between a reset and this.
        let replaced = self.path(record.generation.saturating_sub(1));
        if let Some(error) = fs::remove_dir_all(&replaced).err().filter(|_| replaced.exists()) {
            tracing::warn!(path = ?replaced, %error, "cannot remove a change log that is no longer used");
        }
        Ok(writer)
    }

    /// Has the source drop what it keeps for the present log. The next `open` makes a new one.
    pub fn abandon(&self, instance: &Instance, settings: &SourceSettings) -> Result<()> {
        let record = instance.catalog.source(&settings.name)?;
        record.log.map_or(Ok(()), |log| settings.source.forget(log, &instance.stop))?;
        instance
            .catalog
            .save_source(&settings.name, SourceRecord { generation: record.generation + 1, log: None })
    }
}

/// The log is released a segment at a time, so segments are small beside both of its limits.
fn options(instance: &Instance, settings: &SourceSettings) -> Options {
    let default = Options::default();
    let share_of_limit = settings.max_log_bytes.map_or(u64::MAX, |limit| limit / 8);
    Options {
        segment_bytes: share_of_limit.clamp(SMALLEST_SEGMENT_BYTES, default.segment_bytes),
        segment_age: (settings.retain / 4).clamp(Duration::from_secs(1), default.segment_age),
        pool_bytes: instance.pool_bytes.try_into().unwrap_or(usize::MAX),
        ..default
    }
}
