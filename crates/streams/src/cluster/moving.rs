//! Moves a single instance's catalog and logs into a cluster.
//!
//! Two servers must never read a source for one log. So the data directory is marked before the cluster has
//! anything, and the mark's token is stored in the cluster with all the rest.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use rowcast_cluster::{Cluster, Role, SharedLog, Upload};
use rowcast_log::{Directory, Options, Pool};
use rowcast_model::sql::Sql;
use rowcast_model::{Error, ErrorKind, Result};

use crate::catalog::{Catalog, CatalogFile, copy_filter, insert_record, read_accounts, read_streams};
use crate::procedures::require_room;
use crate::sinks::{SHARED_FILES, folder_of, read_shared_file};
use crate::source::open_stored;
use crate::{InstanceSettings, users};

const MARK: &str = "moved-to-cluster";
const MOVES: &str = "moves";

#[derive(Debug, Default, serde::Serialize)]
pub struct Moved {
    /// If so, the counts are zero.
    pub was_done_before: bool,
    pub sources: usize,
    pub streams: usize,
    pub users: usize,
    pub log_bytes: u64,
    pub store: String,
}

/// Refuses a data directory that belongs to the other kind of instance.
pub(crate) fn choose_catalog(data_dir: &Path, cluster: Option<&Arc<Cluster>>) -> Result<Catalog> {
    let shown = data_dir.display();
    match cluster {
        None if data_dir.join(MARK).exists() => {
            Err(Error::failed(format!("{shown} has been moved into a cluster")).with_fix(format!(
                "put [cluster] back in the config; only if the move never ended, remove the file {MARK} there"
            )))
        }
        None => CatalogFile::open(data_dir).map(Catalog::File),
        Some(cluster) if !has_own_catalog(data_dir) || is_moved(data_dir, cluster)? => {
            Ok(Catalog::Shared(cluster.clone()))
        }
        Some(_) => Err(Error::failed(format!(
            "{shown} holds the catalog and the change logs of a single instance"
        ))
        .with_fix(
            "move them into the cluster with `rowcast cluster move -c FILE`, or choose another data_dir",
        )),
    }
}

fn has_own_catalog(data_dir: &Path) -> bool {
    data_dir.join("catalog.db").exists()
}

fn is_moved(data_dir: &Path, cluster: &Cluster) -> Result<bool> {
    let token = fs::read_to_string(data_dir.join(MARK)).unwrap_or_default();
    Ok(cluster.files(MOVES)?.contains_key(token.trim()))
}

/// The server must be stopped. It can be called again, whatever became of an earlier call.
pub fn move_into_cluster(mut settings: InstanceSettings) -> Result<Moved> {
    let data_dir = &settings.data_dir;
    let cluster = settings.cluster.take().ok_or_else(|| {
        Error::usage("the config has no [cluster]")
            .with_fix("add that section, with instance, catalog and store")
    })?;
    if !has_own_catalog(data_dir) {
        return Err(Error::failed(format!("{} holds no single instance's catalog", data_dir.display()))
            .with_fix("use the config of the instance that is to move; a new one only needs to be started"));
    }
    let _lock = Directory::lock(data_dir).map_err(|error| error.with_fix("stop the server first"))?;
    let cluster = Cluster::open(cluster)?;
    if cluster.role() == Role::Standby {
        return Err(Error::usage("a standby has nothing of its own")
            .with_fix("move it as a primary, with no primary_catalog"));
    }
    let mut moved = Moved {
        was_done_before: is_moved(data_dir, &cluster)?,
        store: cluster.store_name(),
        ..Moved::default()
    };
    if moved.was_done_before {
        return Ok(moved);
    }
    let own = Catalog::File(CatalogFile::open(data_dir)?);
    let mut uploads = Vec::new();
    for name in own.source_names()? {
        let tier = settings
            .sources
            .iter()
            .find(|source| source.name == name)
            .and_then(|source| source.tier.as_ref());
        let (writer, storage) =
            open_stored(&own, data_dir, &name, tier, Options::default(), Pool::default())?;
        uploads.push(SharedLog::new(&cluster, &name).upload(&writer, &*storage)?);
        (moved.sources, moved.log_bytes) = (moved.sources + 1, moved.log_bytes + writer.log().bytes());
    }
    (moved.streams, moved.users) = cluster.move_in(|sql| {
        uploads.iter().try_for_each(|upload: &Upload| upload.list(sql))?;
        copy_files_of_sinks(&settings, sql)?;
        let counts = (copy_streams(&own, sql, cluster.instance())?, copy_users(&own, sql)?);
        let (token, mark) = (format!("{:032x}", u128::from_le_bytes(users::random()?)), data_dir.join(MARK));
        Cluster::move_file_in(sql, MOVES, &token, cluster.instance().as_bytes())?;
        let marked = rowcast_sinks::replace_file(&mark, format!("{token}\n").as_bytes());
        marked.map(|()| counts).map_err(|error| Error::io(format_args!("write {}", mark.display()), &error))
    })?;
    Ok(moved)
}

fn copy_streams(own: &Catalog, sql: &mut dyn Sql, instance: &str) -> Result<usize> {
    let records = own.read(read_streams)?;
    for record in &records {
        let room = require_room(read_streams(sql)?.iter().map(|other| &other.name), &record.name);
        room.map_err(|error| error.during("in the cluster").with_fix("drop a stream on one side"))?;
        let id = insert_record(sql, record)?;
        sql.execute("UPDATE streams SET instance = ?2 WHERE id = ?1", &[id.into(), instance.into()])?;
        copy_filter(own, record.id, sql, id)?;
    }
    Ok(records.len())
}

fn copy_users(own: &Catalog, sql: &mut dyn Sql) -> Result<usize> {
    let (accounts, existing) = (own.read(read_accounts)?, read_accounts(sql)?);
    if let Some(twin) =
        accounts.iter().find(|account| existing.iter().any(|other| other.name() == account.name()))
    {
        return Err(Error::new(
            ErrorKind::Exists,
            format!("the cluster has a user {:?} already", twin.name()),
        )
        .with_fix("drop that user on one side"));
    }
    accounts.iter().try_for_each(|account| account.copy_to(sql)).map(|()| accounts.len())
}

fn copy_files_of_sinks(settings: &InstanceSettings, sql: &mut dyn Sql) -> Result<()> {
    for folder in settings.sinks.iter().map(|sink| folder_of(&sink.name)) {
        for name in SHARED_FILES {
            let path = settings.data_dir.join(&folder).join(name);
            Cluster::move_file_in(sql, &folder, name, &read_shared_file(&path)?)?;
        }
    }
    Ok(())
}
