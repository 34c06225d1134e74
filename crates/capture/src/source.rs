use rowcast_model::{FilterLists, LogId, Naming, Result, Scn, TableName};
use serde::{Deserialize, Serialize};

use crate::{Capture, Finding, StopFlag, SupplementalChange};

/// A database that changes can be captured from. Making one does not connect.
pub trait Source: Send + Sync {
    /// Names the database for people, with no secret in it.
    fn name(&self) -> String;

    /// As in a URL, such as `postgresql`.
    fn engine(&self) -> &'static str;

    /// The database's own short name, such as `shop`. A file's is its name without the extension.
    fn database(&self) -> String;

    /// An SCN at or above every commit that finished before the call, and below every commit that begins
    /// after it. A running session soon takes the log's head that far. `None` if the log assigns the SCNs.
    /// Any thread may call it, and it fails within about 5 s.
    fn current_scn(&self) -> Result<Option<Scn>>;

    /// The disk that the database cannot give back until that log has read on. `None` if it is not known.
    /// Any thread may call it.
    fn held_bytes(&self, _log: LogId) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Says whether the database is ready. Changes nothing in it.
    fn check(&self, filter: &FilterLists) -> Result<Vec<Finding>>;

    /// What an administrator can run once so that a lesser role captures in full.
    fn administrator_script(&self) -> Option<String> {
        None
    }

    /// Removes all that Rowcast put in the database, and says what that was.
    fn uninstall(&self, stop: &StopFlag) -> Result<Vec<String>>;

    /// Drops what the database keeps for one log, if anything. No session of that log may be open.
    fn forget(&self, log: LogId, stop: &StopFlag) -> Result<()>;

    /// Goes on from where the log's notes say, or sets the start point if there are none. On return,
    /// every later commit is certain to be captured.
    fn connect(&self, capture: &mut Capture) -> Result<Box<dyn Session>>;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CapturedTable {
    /// What `Capture::request_snapshot` takes.
    pub job_name: String,
    pub name: TableName,
    pub columns: Vec<String>,
    /// Why a snapshot of it would fail.
    pub unreadable: Option<Finding>,
}

/// One connection to a source. After an error it is dropped, and all that it did since the log's last
/// sync is forgotten.
pub trait Session {
    /// Does a bounded amount of work: logs changes or a piece of a snapshot, syncs the log when that is
    /// due, and releases the source's own log. With nothing to do it waits, 200 ms at most;
    /// unparking the thread may end that sooner.
    fn step(&mut self, capture: &mut Capture) -> Result<()>;

    /// Takes note of what is committed in the source now, for `has_reached_goal`. It replaces any earlier goal.
    fn set_goal(&mut self, capture: &mut Capture) -> Result<()>;

    /// Whether all of that is in the log, and every snapshot that it calls for is requested.
    fn has_reached_goal(&self) -> bool;

    /// What the names that users type mean in this source.
    fn naming(&self) -> Naming;

    /// The tables that are captured, as the database has them now.
    fn tables(&mut self, capture: &mut Capture) -> Result<Vec<CapturedTable>>;

    /// The outer error breaks the session. The inner one only refuses the request.
    fn set_supplemental_logging(
        &mut self,
        capture: &mut Capture,
        change: &SupplementalChange,
    ) -> Result<Result<Vec<Finding>>>;

    /// Called about every 100 ms in place of `step` while the log is full, to stay registered.
    fn stand_by(&mut self, capture: &mut Capture) -> Result<()>;

    /// Syncs the log, tells the source, and for a capture that is not durable leaves nothing behind.
    /// If a stop cut a step short, the log is already back at its last sync: trust it, not the session.
    fn close(self: Box<Self>, capture: &mut Capture) -> Result<()>;
}
