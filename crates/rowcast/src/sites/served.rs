//! A config's sites, as parents that children may call, and as the manager works on them.

use std::sync::Arc;

use parking_lot::Mutex;
use rowcast_link::ParentDatabase;
use rowcast_manager::{Activity, Link, ManagedSite};
use rowcast_model::{ByteSize, Error, ErrorKind, Result, UnixMicros};
use rowcast_sites::engine::Database;
use rowcast_sites::{CleanupOptions, CleanupReport, Journals, SyncReport};

use super::cleanup::clean_up;
use super::connections::Connections;
use super::{SiteSettings, Upstream};
use crate::sources::Location;

pub struct Served {
    name: String,
    location: Location,
    parent: Option<Upstream>,
    archive: Option<Location>,
    max_package_size: ByteSize,
    connections: Arc<Connections>,
    pub activity: Mutex<Activity>,
}

impl Served {
    pub fn new(site: &SiteSettings, connections: &Arc<Connections>) -> Self {
        Self {
            name: site.name.clone(),
            location: site.location.clone(),
            parent: site.parent.clone(),
            archive: site.archive.clone(),
            max_package_size: site.max_package_size,
            connections: connections.clone(),
            activity: Mutex::default(),
        }
    }

    pub fn count(&self, synced: &SyncReport) {
        self.activity.lock().synced_rows += synced.down.received + synced.up.received;
    }

    fn database(&self, link: Link) -> Option<&Location> {
        match (link, &self.parent) {
            (Link::Own, _) => Some(&self.location),
            (Link::Parent, Some(Upstream::Database(parent))) => Some(parent),
            (Link::Parent, _) => None,
            // The first cleanup makes the file.
            (Link::Archive, _) => {
                self.archive.as_ref().filter(|it| !matches!(it, Location::Sqlite(path) if !path.exists()))
            }
        }
    }

    fn lacks(&self, what: &str, fix: &str) -> Error {
        Error::new(ErrorKind::WrongState, format!("[sites.{}] names no {what}", self.name)).with_fix(fix)
    }
}

impl ParentDatabase for Served {
    fn name(&self) -> &str {
        &self.name
    }

    fn max_package_size(&self) -> ByteSize {
        self.max_package_size
    }

    fn lend(&self, work: &mut dyn FnMut(&mut dyn Database) -> Result<()>) -> Result<()> {
        self.open(Link::Own, work)
    }
}

impl ManagedSite for Served {
    fn name(&self) -> &str {
        &self.name
    }

    fn can_sync(&self) -> bool {
        self.parent.is_some()
    }

    fn has(&self, link: Link) -> bool {
        self.database(link).is_some()
    }

    fn open(&self, link: Link, work: &mut dyn FnMut(&mut dyn Database) -> Result<()>) -> Result<()> {
        let location = self
            .database(link)
            .ok_or_else(|| self.lacks("such database", "name another site of the config"))?;
        self.connections.with(location, &mut |connection| work(&mut **connection))
    }

    fn sync(&self) -> Result<SyncReport> {
        let parent = self
            .parent
            .as_ref()
            .ok_or_else(|| self.lacks("parent", "sync its children, each with its parent"))?;
        let synced =
            self.connections.with(&self.location, &mut |site| parent.sync_once(&mut **site, &Journals::All));
        synced.inspect(|synced| self.count(synced))
    }

    fn clean_up(&self, purge_before: Option<UnixMicros>) -> Result<CleanupReport> {
        self.connections.with(&self.location, &mut |site| {
            let options = CleanupOptions { purge_before, ..CleanupOptions::default() };
            clean_up(site, self.archive.as_ref(), options, self.connections.stop())
        })
    }

    fn activity(&self) -> Activity {
        self.activity.lock().clone()
    }
}
