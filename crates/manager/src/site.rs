//! A site of the config, as the manager needs it. Only the binary knows how to reach each engine.

use rowcast_model::{Error, Result, UnixMicros};
use rowcast_sites::engine::Database;
use rowcast_sites::{CleanupReport, SyncReport};

/// One of the databases that a site's section names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Own,
    Parent,
    Archive,
}

/// What the site's schedules have done since the server started.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// Both ways, with its parent.
    pub synced_rows: u64,
    /// Of each task whose last run failed.
    pub failures: Vec<Error>,
}

pub trait ManagedSite: Send + Sync {
    fn name(&self) -> &str;

    /// Whether the config names its parent, as a database or as a server.
    fn can_sync(&self) -> bool;

    /// Whether that database can be opened from here.
    fn has(&self, link: Link) -> bool;

    fn open(&self, link: Link, work: &mut dyn FnMut(&mut dyn Database) -> Result<()>) -> Result<()>;

    fn sync(&self) -> Result<SyncReport>;

    fn clean_up(&self, purge_before: Option<UnixMicros>) -> Result<CleanupReport>;

    fn activity(&self) -> Activity;
}

impl dyn ManagedSite {
    pub(crate) fn with<T>(
        &self,
        link: Link,
        mut work: impl FnMut(&mut dyn Database) -> Result<T>,
    ) -> Result<T> {
        let mut done = None;
        self.open(link, &mut |db| work(db).map(|outcome| done = Some(outcome)))?;
        done.ok_or_else(Error::stopped)
    }
}
