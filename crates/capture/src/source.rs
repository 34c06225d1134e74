use rowcast_model::{FilterLists, Result};

use crate::{Capture, Finding, StopFlag};

/// A database that changes can be captured from. Making one does not connect.
pub trait Source: Send + Sync {
    /// Names the database for people, with no secret in it.
    fn name(&self) -> String;

    /// Says whether the database is ready. Changes nothing in it.
    fn check(&self, filter: &FilterLists) -> Result<Vec<Finding>>;

    /// What an administrator can run once so that a lesser role captures in full.
    fn administrator_script(&self) -> Option<String> {
        None
    }

    /// Removes all that Rowcast put in the database, and says what that was.
    fn uninstall(&self, stop: &StopFlag) -> Result<Vec<String>>;

    /// Goes on from where the log's notes say, or sets the start point if there are none. On return,
    /// every later commit is certain to be captured.
    fn connect(&self, capture: &mut Capture) -> Result<Box<dyn Session>>;
}

/// One connection to a source. After an error it is dropped, and all that it did since the log's last
/// sync is forgotten.
pub trait Session {
    /// Does a bounded amount of work: logs changes or a piece of a snapshot, syncs the log when that is
    /// due, and releases the source's own log. With nothing to do it waits, 200 ms at most.
    fn step(&mut self, capture: &mut Capture) -> Result<()>;

    /// Takes note of what is committed in the source now, for `has_reached_goal`.
    fn set_goal(&mut self, capture: &mut Capture) -> Result<()>;

    /// Whether all of that is in the log, and every snapshot that it calls for is requested.
    fn has_reached_goal(&self) -> bool;

    /// Called about every 100 ms in place of `step` while the log is full, to stay registered.
    fn stand_by(&mut self, capture: &mut Capture) -> Result<()>;

    /// Syncs the log, tells the source, and for a capture that is not durable leaves nothing behind.
    /// If a stop cut a step short, the log is already back at its last sync: trust it, not the session.
    fn close(self: Box<Self>, capture: &mut Capture) -> Result<()>;
}
