//! One connected run of capture.
//!
//! Commits go to the log, the log is synced, and only then is the server told that it may discard
//! them. The log's head is the resume point, so the two cannot disagree.

mod feed;
mod piece;
mod snapshot;
mod start;
mod tables;
mod watch;

use std::time::{Duration, Instant};

use rowcast_capture::{Capture, Session};
use rowcast_model::{Error, ErrorKind, Result, Scn};

use self::feed::Feed;
use self::snapshot::Snapshotter;
pub use self::start::connect;
use self::tables::Tables;
use self::watch::Watch;
use crate::catalog::barrier;

use crate::decode::Committed;
use crate::install::CleanUp;
use crate::wire::Connection;

const IDLE_WAIT: Duration = Duration::from_millis(100);
const BUSY_WAIT: Duration = Duration::from_millis(2);
/// In a backlog, fsyncs are this far apart. Otherwise each read is synced at once.
const BACKLOG_SYNC_EVERY: Duration = Duration::from_millis(100);
/// How often progress through WAL that holds nothing for us is made durable and confirmed, so that
/// an idle database beside a busy one holds none.
const IDLE_SYNC_EVERY: Duration = Duration::from_secs(1);

pub struct PostgresSession {
    sql: Connection,
    feed: Feed,
    tables: Tables,
    watch: Watch,
    snapshotter: Snapshotter,
    goal: Option<Goal>,
    synced_at: Instant,
    /// Last, so that the connections are closed first.
    _clean_up: Option<CleanUp>,
}

struct Goal {
    position: Scn,
    is_reached: bool,
}

impl PostgresSession {
    fn work(&mut self, capture: &mut Capture) -> Result<()> {
        let is_busy = capture.writer.is_dirty() || capture.has_snapshots() || self.watch.is_waiting();
        self.feed.fill(if is_busy { BUSY_WAIT } else { IDLE_WAIT }, &mut self.sql)?;
        while let Some(commit) = self.feed.next_commit(capture, &mut self.sql, &mut self.tables)? {
            self.log_commit(capture, commit)?;
        }
        if !self.feed.is_far_behind() {
            self.advance_snapshots(capture)?;
        }
        // After all that moves the stream, so that no goal is reached with a look before it unapplied.
        self.watch.poll_if_due(&mut self.sql, &self.tables, Some(self.feed.passed))?;
        while let Some(observation) = self.watch.take_ready(self.feed.passed) {
            let changed =
                observation.tables.iter().filter(|table| self.tables.known.get(&table.oid) != Some(table));
            changed.for_each(|table| self.snapshotter.forget_writers(table.oid));
            self.tables.apply_observation(capture, &mut self.feed.decoder, &mut self.sql, &observation)?;
        }

        let passed = self.feed.passed;
        let goal = self.goal.as_mut().filter(|goal| !goal.is_reached && goal.position <= passed);
        let reaches_goal = goal.map(|goal| goal.is_reached = true).is_some();
        let since_sync = self.synced_at.elapsed();
        if reaches_goal || self.feed.owes_reply || since_sync >= IDLE_SYNC_EVERY {
            capture.writer.advance(passed);
            self.feed.owes_reply = false;
            self.sync(capture)?;
        } else if capture.writer.is_dirty() && (!self.feed.is_behind() || since_sync >= BACKLOG_SYNC_EVERY) {
            self.sync(capture)?;
        }
        Ok(())
    }

    #[inline]
    fn log_commit(&mut self, capture: &mut Capture, commit: Committed) -> Result<()> {
        let Committed { xid, end, time, events, effects } = commit;
        if events.is_empty() && !effects.changes_facts() {
            return Ok(());
        }
        capture.writer.commit(events, end, xid.0.into(), time)?;
        snapshot::note_moves(capture, &effects.moved)?;
        self.tables.apply_commit(capture, &mut self.feed.decoder, &mut self.sql, &effects)?;
        if !effects.escaped.is_empty() || !effects.unknown_leaves.is_empty() {
            self.watch.hurry();
        }
        self.watch.note_logged(xid, effects);
        Ok(())
    }

    fn sync(&mut self, capture: &mut Capture) -> Result<()> {
        capture.writer.sync()?;
        self.synced_at = Instant::now();
        self.feed.stream.confirm(capture.writer.head().scn)
    }
}

/// A temporary slot ends with its connection, so there is nothing to reconnect to.
fn final_unless_durable(error: Error, capture: &Capture) -> Error {
    if capture.settings.is_durable || !matches!(error.kind, ErrorKind::Unreachable | ErrorKind::Busy) {
        return error;
    }
    Error::gap(format!("{}; with no state, the changes from now on are not kept for us", error.cause))
}

impl Session for PostgresSession {
    fn step(&mut self, capture: &mut Capture) -> Result<()> {
        self.work(capture).map_err(|error| final_unless_durable(error, capture))
    }

    fn set_goal(&mut self, _capture: &mut Capture) -> Result<()> {
        // A look at the catalog comes first, so that the goal is past what that calls for.
        self.watch.hurry();
        self.watch.poll(&mut self.sql, &self.tables)?;
        self.goal = Some(Goal { position: barrier(&mut self.sql)?, is_reached: false });
        self.feed.stream.ask_position()
    }

    fn has_reached_goal(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.is_reached)
    }

    fn stand_by(&mut self, capture: &mut Capture) -> Result<()> {
        self.sync(capture)?;
        // A server that shuts down waits for us to read. The poll fails then, and we hang up.
        self.watch
            .poll_if_due(&mut self.sql, &self.tables, None)
            .map_err(|error| final_unless_durable(error, capture))
    }

    fn close(mut self: Box<Self>, capture: &mut Capture) -> Result<()> {
        capture.writer.sync()?;
        // If the server misses this, it only sends again what we have.
        let _ = self.feed.stream.confirm(capture.writer.head().scn);
        self.feed.stream.close();
        Ok(())
    }
}
