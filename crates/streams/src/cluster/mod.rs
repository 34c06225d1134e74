//! An instance as one of a cluster. For a single instance, each of these calls does nothing or allows all.
//!
//! Streams and users are kept in memory, as for a single instance. A thread follows the catalog, and a
//! procedure or a new reader looks at it first. A write from what has become stale is refused there.

mod activity;
mod binding;
mod errands;
mod follow;
mod moving;
mod refresh;

use std::sync::Arc;

use rowcast_capture::StopFlag;
use rowcast_cluster::{Cluster, Lease, Role, View};
use rowcast_model::{Error, ErrorKind, Result};

pub use self::activity::InstanceReport;
pub(crate) use self::follow::follow;
pub(crate) use self::moving::choose_catalog;
pub use self::moving::{Moved, move_into_cluster};
use crate::Instance;

impl Instance {
    pub(crate) fn join(&self, cluster: &Arc<Cluster>, has_left: &StopFlag) -> Result<()> {
        cluster.join()?;
        let (staying, has_left) = (cluster.clone(), has_left.clone());
        // It is not waited for, as it may be waiting for the catalog.
        let thread =
            std::thread::Builder::new().name("lease".into()).spawn(move || staying.stay_until(&has_left));
        thread.map_err(|error| Error::io("start a thread", &error))?;
        self.refresh().map(drop)?;
        for source in &self.sources {
            if source.settings.tier.is_some() {
                tracing::warn!(
                    source = source.name(),
                    fix = "remove it",
                    "tier_to does nothing in a cluster"
                );
            }
            self.refresh_source(cluster, source, View::Latest)?;
        }
        Ok(())
    }

    /// An error while the instance is offline.
    pub(crate) fn lease(&self) -> Result<Option<Arc<Lease>>> {
        self.cluster.as_ref().map(|cluster| cluster.lease()).transpose()
    }

    pub fn is_online(&self) -> bool {
        self.lease().is_ok()
    }

    pub fn role(&self) -> Role {
        self.cluster.as_ref().map_or(Role::Primary, |cluster| cluster.role())
    }

    /// Whether this instance is the one to do some work that only one should. It takes work that is free.
    pub fn has_duty(&self, duty: &str) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| cluster.claim(duty).is_some())
    }

    pub(crate) fn name_in_cluster(&self) -> Option<String> {
        self.cluster.as_ref().map(|_| self.name.clone())
    }

    pub(crate) fn require_primary(&self, action: &str) -> Result<()> {
        if self.role() == Role::Primary {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::WrongState,
            format!("{action} is not allowed on {:?}, which is a standby", self.name),
        )
        .with_fix("call it on a primary instance; V$INSTANCE lists them"))
    }
}
