//! Where a source's change log lives, and how it is opened and given up.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rowcast_cluster::Tiered;
use rowcast_log::{Directory, Options, Pool, Storage, Writer, sequence_of};
use rowcast_model::{Error, Result};

use super::ServedSource;
use crate::catalog::{Catalog, SourceRecord};
use crate::{Instance, SourceSettings, Tier};

const SMALLEST_SEGMENT_BYTES: u64 = 64 << 10;

pub(super) struct LogFiles {
    data_dir: PathBuf,
    pool: Pool,
}

/// A new log gets a new directory, so that no reader of the old one can open its segments.
fn path(data_dir: &Path, source: &str, generation: u32) -> PathBuf {
    data_dir.join("sources").join(source).join(format!("log-{generation}"))
}

/// Opens a single instance's log, or makes it if the catalog has none for the source.
pub(crate) fn open_stored(
    catalog: &Catalog,
    data_dir: &Path,
    name: &str,
    tier: Option<&Tier>,
    options: Options,
    pool: Pool,
) -> Result<(Writer, Arc<Tiered>)> {
    let record = catalog.source(name)?;
    let directory = path(data_dir, name, record.generation);
    let storage = Arc::new(Tiered::new(
        Arc::new(Directory::lock(&directory)?),
        tier.map(|tier| tier.store.clone()),
        name,
    ));
    if record.log.is_some()
        && !storage.list().is_ok_and(|names| names.iter().any(|name| sequence_of(name).is_some()))
    {
        return Err(Error::gap(format!("the change log is missing from {}", directory.display())));
    }
    let writer = Writer::open_sharing(storage.clone(), options, pool)?;
    let log = writer.log().id();
    match record.log {
        None => catalog.save_source(name, SourceRecord { log: Some(log), ..record })?,
        Some(own) if own != log => {
            return Err(Error::gap(format!(
                "{} holds the change log {log}, and this source's is {own}",
                directory.display()
            )));
        }
        Some(_) => {}
    }
    // Again at each start, in case a crash came between a reset and this.
    let replaced = path(data_dir, name, record.generation.saturating_sub(1));
    if let Some(error) = fs::remove_dir_all(&replaced).err().filter(|_| replaced.exists()) {
        tracing::warn!(path = ?replaced, %error, "cannot remove a change log that is no longer used");
    }
    Ok((writer, storage))
}

impl LogFiles {
    pub fn new(data_dir: &Path, pool: Pool) -> Self {
        Self { data_dir: data_dir.into(), pool }
    }

    /// Also puts the log in the source's status.
    pub fn open(&self, instance: &Instance, source: &ServedSource) -> Result<Writer> {
        let (settings, pool, lease) =
            (&source.settings, self.pool.clone(), source.status.lock().lease.clone());
        let options = options(instance, settings);
        if let Some(((shared, lease), cluster)) =
            source.shared.as_ref().zip(lease).zip(instance.cluster.as_ref())
        {
            // Or the snapshot of a stream that we have yet to learn of would be taken for that of a dropped one.
            instance.refresh().map(drop)?;
            let writer = shared.take_over(&lease, &self.data_dir, options, pool)?;
            return instance.show_shared(cluster, source).map(|()| writer);
        }
        let (writer, storage) = open_stored(
            &instance.catalog,
            &self.data_dir,
            &settings.name,
            settings.tier.as_ref(),
            options,
            pool,
        )?;
        let mut status = source.status.lock();
        (status.log, status.tiered) = (Some(writer.log()), Some(storage));
        Ok(writer)
    }

    /// Has the source drop what it keeps for the present log. The next `open` makes a new one.
    pub fn abandon(&self, instance: &Instance, source: &ServedSource) -> Result<()> {
        let (settings, lease) = (&source.settings, source.status.lock().lease.clone());
        if let Some((shared, lease)) = source.shared.as_ref().zip(lease) {
            shared.log().map_or(Ok(()), |log| settings.source.forget(log.id(), &lease.stop))?;
            return shared.abandon(&lease);
        }
        let record = instance.catalog.source(&settings.name)?;
        record.log.map_or(Ok(()), |log| settings.source.forget(log, &instance.stop))?;
        instance
            .catalog
            .save_source(&settings.name, SourceRecord { generation: record.generation + 1, log: None })?;
        let tiered = settings.tier.as_ref().zip(record.log);
        if let Some(Err(error)) = tiered.map(|(tier, log)| Tiered::forget(&tier.store, &settings.name, log)) {
            tracing::warn!(cause = error.cause, "cannot remove a change log that is no longer used");
        }
        Ok(())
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
