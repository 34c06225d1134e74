//! Connections for work that repeats.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rowcast_capture::StopFlag;
use rowcast_model::Result;
use rowcast_sites::{Journals, SyncReport};

use super::location::Connection;
use crate::sources::Location;

const MAX_IDLE: usize = 8;
/// A firewall may silently drop a connection that is idle for longer.
const MAX_IDLE_TIME: Duration = Duration::from_secs(60);

/// Keeps a few connections to servers between uses. A SQLite file is opened anew each time, which is cheap,
/// so that one that is replaced by its backup is noticed.
pub struct Connections {
    /// The oldest first.
    idle: Mutex<Vec<(Location, Connection, Instant)>>,
    stop: StopFlag,
}

impl Connections {
    pub fn new(stop: StopFlag) -> Self {
        Self { idle: Mutex::default(), stop }
    }

    pub fn stop(&self) -> &StopFlag {
        &self.stop
    }

    pub fn sync(&self, a: &Location, b: &Location, journals: &Journals) -> Result<SyncReport> {
        self.with(a, &mut |a| self.with(b, &mut |b| rowcast_sites::sync(&mut **a, &mut **b, journals)))
    }

    pub fn close_unused(&self) {
        let is_old = |(_, _, since): &mut (_, _, Instant)| since.elapsed() > MAX_IDLE_TIME;
        let old: Vec<_> = self.idle.lock().extract_if(.., is_old).collect();
        drop(old);
    }

    /// After an error the connection is closed.
    pub fn with<T>(
        &self,
        location: &Location,
        work: &mut dyn FnMut(&mut Connection) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.take(location).map_or_else(|| location.connect(&self.stop), Ok)?;
        let done = work(&mut connection)?;
        if !matches!(location, Location::Sqlite(_)) {
            let mut idle = self.idle.lock();
            idle.push((location.clone(), connection, Instant::now()));
            let oldest = (idle.len() > MAX_IDLE).then(|| idle.remove(0));
            drop((idle, oldest));
        }
        Ok(done)
    }

    /// One that its server has closed meanwhile opens again at its next transaction.
    fn take(&self, location: &Location) -> Option<Connection> {
        self.close_unused();
        let mut idle = self.idle.lock();
        let newest = idle.iter().rposition(|(other, ..)| other == location)?;
        Some(idle.remove(newest).1)
    }
}
