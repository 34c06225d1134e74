//! One connected run of capture.
//!
//! Commits go to the log, the log is synced, and only then is the server told that it may discard
//! them. The log's head is the resume point, so the two cannot disagree.

mod backlog;
mod feed;
mod observation;
mod piece;
mod snapshot;
mod start;
mod tables;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_capture::{Capture, CapturedTable, Finding, Session, SupplementalChange};
use rowcast_model::{Error, ErrorKind, Naming, Result, Scn};
use rowcast_net::Lookout;

use self::feed::Feed;
use self::snapshot::Snapshotter;
pub use self::start::connect;
use self::tables::{Tables, job_name};
use self::watch::Watch;
use crate::catalog::{barrier, describe_all};
use crate::clock::Clock;
use crate::decode::Committed;
use crate::identity::Identities;
use crate::install::CleanUp;
use crate::server::Server;
use crate::wire::Connection;

const IDLE_WAIT: Duration = Duration::from_millis(100);
const BUSY_WAIT: Duration = Duration::from_millis(2);
/// In a backlog, fsyncs are this far apart. Otherwise each read is synced at once.
const BACKLOG_SYNC_EVERY: Duration = Duration::from_millis(100);
/// How often progress through WAL that holds nothing for us is made durable and confirmed, so that
/// an idle database beside a busy one holds none.
const IDLE_SYNC_EVERY: Duration = Duration::from_secs(1);
const SPILL_EVERY: Duration = Duration::from_millis(500);

pub struct PostgresSession {
    sql: Connection,
    feed: Feed,
    tables: Tables,
    watch: Watch,
    snapshotter: Snapshotter,
    identities: Identities,
    clock: Arc<Clock>,
    lookout: Option<Lookout>,
    naming: Naming,
    goal: Option<Goal>,
    synced_at: Instant,
    spilled_at: Instant,
    /// Last, so that the connections are closed first.
    _clean_up: Option<CleanUp>,
}

struct Goal {
    position: Scn,
    is_reached: bool,
}

impl PostgresSession {
    fn work(&mut self, capture: &mut Capture) -> Result<()> {
        self.lookout.iter().try_for_each(Lookout::check)?;
        if self.feed.is_between_calls() {
            capture.writer.advance(self.feed.passed);
            self.sync(capture)?;
            self.feed.go_on(capture, &mut self.sql)?;
        }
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
            // A stream may have started anywhere up to here, and must get the shapes that this announces.
            capture.writer.advance(self.feed.passed);
            self.tables.apply_observation(capture, &mut self.feed.decoder, &mut self.sql, &observation)?;
            self.identities.review_soon();
        }
        self.identities.review_if_due(capture, &mut self.sql, &self.tables.filter)?;
        if self.spilled_at.elapsed() >= SPILL_EVERY {
            self.feed.decoder.spill_old()?;
            self.spilled_at = Instant::now();
        }
        self.sync_if_due(capture)
    }

    fn sync_if_due(&mut self, capture: &mut Capture) -> Result<()> {
        let passed = self.feed.passed;
        let is_passed = |position| position <= passed && self.watch.is_settled_through(position);
        let goal = self.goal.as_mut().filter(|goal| !goal.is_reached && is_passed(goal.position));
        let reaches_goal = goal.map(|goal| goal.is_reached = true).is_some();
        let reaches_clock = (capture.writer.head().scn.0 + 1..=passed.0).contains(&self.clock.latest().0);
        let since_sync = self.synced_at.elapsed();
        if reaches_goal || reaches_clock || self.feed.owes_reply || since_sync >= IDLE_SYNC_EVERY {
            capture.writer.advance(passed);
            self.sync(capture)?;
            if std::mem::take(&mut self.feed.owes_reply) {
                self.feed.stream.allow_shutdown()?;
            }
        } else if capture.writer.is_dirty() && (!self.feed.is_behind() || since_sync >= BACKLOG_SYNC_EVERY) {
            self.sync(capture)?;
        }
        Ok(())
    }

    #[inline]
    fn log_commit(&mut self, capture: &mut Capture, commit: Committed) -> Result<()> {
        let Committed { xid, end, time, events, effects, .. } = commit;
        if events.is_empty() && !effects.changes_facts() {
            return Ok(());
        }
        capture.writer.commit(events, end, xid.0.into(), time)?;
        piece::note_moves(capture, &effects.moved)?;
        self.tables.apply_commit(capture, &mut self.feed.decoder, &mut self.sql, &effects)?;
        if !effects.escaped.is_empty() || !effects.unknown_leaves.is_empty() {
            self.watch.hurry();
        }
        if !effects.reports.is_empty() {
            self.identities.review_soon();
        }
        self.watch.note_logged(xid, effects);
        Ok(())
    }

    fn sync(&mut self, capture: &mut Capture) -> Result<()> {
        capture.writer.sync()?;
        self.synced_at = Instant::now();
        self.feed.stream.confirm(capture.writer.head().scn, capture.release_limit)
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
        self.watch.poll(&mut self.sql, &self.tables)?;
        self.goal = Some(Goal { position: barrier(&mut self.sql)?, is_reached: false });
        self.feed.stream.ask_position()
    }

    fn has_reached_goal(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.is_reached)
    }

    fn naming(&self) -> Naming {
        self.naming.clone()
    }

    fn tables(&mut self, _capture: &mut Capture) -> Result<Vec<CapturedTable>> {
        // This publishes the tables that are new.
        self.watch.poll(&mut self.sql, &self.tables)?;
        let all = describe_all(&mut self.sql)?;
        let captured = Vec::from_iter(all.iter().filter(|table| self.tables.is_captured(table)));
        let obstacles = Server::read(&mut self.sql)?.why_unreadable(&mut self.sql, &captured)?;
        let listed = captured.iter().zip(obstacles).map(|(table, unreadable)| CapturedTable {
            job_name: job_name(table.oid),
            name: table.name.clone(),
            columns: table.columns.iter().map(|column| column.name.clone()).collect(),
            unreadable,
        });
        Ok(listed.collect())
    }

    fn set_supplemental_logging(
        &mut self,
        capture: &mut Capture,
        change: &SupplementalChange,
    ) -> Result<Result<Vec<Finding>>> {
        let outcome =
            self.identities.change(capture, &mut self.sql, &self.tables.filter, &self.naming, change)?;
        // With no event trigger, this publishes the updates of a table that has gained an identity.
        self.watch.poll(&mut self.sql, &self.tables)?;
        Ok(outcome)
    }

    fn stand_by(&mut self, capture: &mut Capture) -> Result<()> {
        self.sync(capture)?;
        self.feed.stop_peeking(capture)?;
        // A server that shuts down waits for us to read. The poll fails then, and we hang up.
        self.watch
            .poll_if_due(&mut self.sql, &self.tables, None)
            .map_err(|error| final_unless_durable(error, capture))
    }

    fn close(mut self: Box<Self>, capture: &mut Capture) -> Result<()> {
        capture.writer.sync()?;
        // If the server misses this, it only sends again what we have.
        let _ = self.feed.stream.confirm(capture.writer.head().scn, capture.release_limit);
        self.feed.close(capture, &mut self.sql);
        Ok(())
    }
}
