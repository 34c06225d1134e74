//! The replication manager. `docs/manager.md` is the manual.
//!
//! ```text
//!  page/ ─▶ the HTTP port ─▶ api ─┬─▶ monitor ◀─ its threads ─▶ sites, and the sources' disks
//!                                 ├─▶ jobs ─▶ sites
//!                                 └─▶ the instance
//! ```
//!
//! Every call blocks, and nothing here knows of HTTP but the table of routes. An overview only reads what the
//! monitor has found, so a database that is down or slow never holds it up.

mod api;
mod cells;
mod charts;
mod jobs;
mod monitor;
mod page;
mod problems;
mod site;
mod tree;

use std::sync::Arc;

use rowcast_model::{Error, ErrorKind, Result, UnixMicros, nearest};
use rowcast_streams::Instance;

pub use self::api::{Method, ROUTES, Request, Route};
use self::jobs::Jobs;
pub use self::monitor::{Monitor, SiteStanding};
pub use self::page::page_file;
pub use self::site::{Activity, Link, ManagedSite};
pub use self::tree::{Node, nodes};

/// Dropping it ends the monitor.
pub struct Manager {
    instance: Arc<Instance>,
    sites: Vec<Arc<dyn ManagedSite>>,
    pub monitor: Arc<Monitor>,
    jobs: Arc<Jobs>,
}

impl Manager {
    pub fn start(instance: Arc<Instance>, sites: Vec<Arc<dyn ManagedSite>>) -> Result<Self> {
        let monitor = Monitor::start(&instance, &sites)?;
        Ok(Self { jobs: Arc::new(Jobs::new(instance.clone(), monitor.clone())), instance, sites, monitor })
    }

    fn site(&self, name: &str) -> Result<&Arc<dyn ManagedSite>> {
        self.sites.iter().find(|site| site.name() == name).ok_or_else(|| {
            let fix = nearest(name, self.sites.iter().map(|site| site.name()))
                .map_or("name a [sites.NAME] section".into(), |meant| format!("did you mean {meant:?}?"));
            Error::new(ErrorKind::NotFound, format!("the config has no site {name:?}")).with_fix(fix)
        })
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        self.monitor.stop();
    }
}

/// In UTC, as in events.
fn time_text(time: UnixMicros) -> String {
    format!("{:.6}", jiff::Timestamp::from_microsecond(time.0).unwrap_or_default())
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name(name.into()).spawn(work);
    thread.map(drop).map_err(|error| Error::io("start a thread", &error))
}
