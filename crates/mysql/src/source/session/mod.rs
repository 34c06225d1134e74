//! One connected run of capture. The server keeps nothing for it: the resume point is a note in the log.

mod cascaded;
mod feed;
mod piece;
mod snapshot;
mod start;
mod view;

use std::time::{Duration, Instant};

use rowcast_capture::{Capture, CapturedTable, Finding, Session, SupplementalChange};
use rowcast_model::{Error, Naming, Result, UnixMicros};
use rowcast_net::Lookout;

use self::cascaded::Rests;
pub use self::feed::Feed;
use self::snapshot::Snapshotter;
pub use self::start::connect;
use super::binlog::Place;
use super::decode::Decoder;
use super::scope;
use crate::config::Config;

const IDLE_WAIT: Duration = Duration::from_millis(100);
const BUSY_WAIT: Duration = Duration::from_millis(1);
/// A commit this old is part of a backlog. MariaDB gives times in whole seconds.
const BACKLOG_MICROS: i64 = 2_000_000;
/// In a backlog, fsyncs are this far apart. Otherwise each read is synced at once.
const BACKLOG_SYNC_EVERY: Duration = Duration::from_millis(100);
/// How often progress through a binlog that holds nothing for us is made durable.
const IDLE_SYNC_EVERY: Duration = Duration::from_secs(1);

pub struct MysqlSession {
    feed: Feed,
    decoder: Decoder,
    snapshotter: Snapshotter,
    rests: Rests,
    lookout: Option<Lookout>,
    goal: Option<Goal>,
    /// How far the server's clock is ahead of ours.
    skew_micros: i64,
    synced_at: Instant,
}

struct Goal {
    place: Place,
    is_reached: bool,
}

impl MysqlSession {
    fn new(
        config: &Config,
        feed: Feed,
        mut decoder: Decoder,
        lookout: Option<Lookout>,
        capture: &Capture,
    ) -> Result<Self> {
        let seconds: i64 = decoder.server.sql.one("SELECT UNIX_TIMESTAMP()", |row| row.number())?;
        Ok(Self {
            feed,
            decoder,
            snapshotter: Snapshotter::new(config, capture),
            rests: Rests::default(),
            lookout,
            goal: None,
            skew_micros: seconds.saturating_mul(1_000_000).saturating_sub(UnixMicros::now().0),
            synced_at: Instant::now(),
        })
    }

    fn is_in_backlog(&self) -> bool {
        let age = UnixMicros::now()
            .0
            .saturating_add(self.skew_micros)
            .saturating_sub(self.decoder.last_commit_time.0);
        self.feed.last_read_bytes > 0 && age > BACKLOG_MICROS
    }

    fn sync(&mut self, capture: &mut Capture) -> Result<()> {
        self.decoder.store(capture)?;
        capture.writer.sync()?;
        self.synced_at = Instant::now();
        Ok(())
    }

    /// Readers get every transaction before the one that cannot be read, and the next attempt begins with that.
    fn keep_what_came_before(&mut self, capture: &mut Capture, error: Error) -> Error {
        if self.decoder.is_intact() {
            // If this fails, the log goes back to its last sync.
            let _ = self.sync(capture);
        }
        error
    }

    /// Says whether the goal has just been reached.
    fn reaches_goal(&mut self) -> bool {
        let passed = self.decoder.passed();
        let goal = self.goal.as_mut().filter(|goal| !goal.is_reached && passed >= Some(goal.place));
        goal.map(|goal| goal.is_reached = true).is_some()
    }
}

impl Session for MysqlSession {
    fn step(&mut self, capture: &mut Capture) -> Result<()> {
        self.lookout.iter().try_for_each(Lookout::check)?;
        let has_goal = self.goal.as_ref().is_some_and(|goal| !goal.is_reached);
        let is_busy = capture.writer.is_dirty() || capture.has_snapshots() || has_goal;
        self.feed.fill(if is_busy { BUSY_WAIT } else { IDLE_WAIT })?;
        loop {
            match self.feed.decode_next(&mut self.decoder, capture) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => return Err(self.keep_what_came_before(capture, error)),
            }
        }
        let reaches_goal = self.reaches_goal();
        self.request_cascaded(capture, reaches_goal)?;
        self.advance_snapshots(capture)?;
        let since_sync = self.synced_at.elapsed();
        if since_sync >= IDLE_SYNC_EVERY {
            self.decoder.spill_old()?;
        }
        if reaches_goal || since_sync >= IDLE_SYNC_EVERY {
            self.sync(capture)
        } else if !capture.writer.is_dirty() {
            Ok(())
        } else if since_sync >= BACKLOG_SYNC_EVERY || !self.is_in_backlog() {
            self.sync(capture)
        } else {
            // The log may be synced between two steps.
            self.decoder.store(capture)
        }
    }

    fn set_goal(&mut self, _capture: &mut Capture) -> Result<()> {
        self.goal = Some(Goal { place: self.decoder.server.end()?, is_reached: false });
        Ok(())
    }

    fn has_reached_goal(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.is_reached)
    }

    fn naming(&self) -> Naming {
        scope::naming(self.decoder.server.database.as_deref())
    }

    fn tables(&mut self, _capture: &mut Capture) -> Result<Vec<CapturedTable>> {
        let Decoder { history, server, .. } = &mut self.decoder;
        let mut tables = Vec::new();
        for entry in history.all().filter(|entry| entry.is_captured()) {
            tables.push(CapturedTable {
                job_name: entry.job_name(),
                name: entry.name.clone(),
                columns: entry.definition.captured_columns().map(|column| column.name.clone()).collect(),
                unreadable: server.why_unreadable(&entry.name)?.map(Finding::from),
            });
        }
        Ok(tables)
    }

    /// Capture needs `binlog_row_image = FULL`, so there is nothing to add, and nothing may be dropped.
    fn set_supplemental_logging(
        &mut self,
        capture: &mut Capture,
        change: &SupplementalChange,
    ) -> Result<Result<Vec<Finding>>> {
        let tables = Vec::from_iter(self.decoder.history.all().filter(|entry| entry.is_captured()));
        match change.find_table(&self.naming(), &tables, |entry| entry.name.clone()) {
            Err(refusal) => return Ok(Err(refusal)),
            Ok(None) => capture.store_supplemental_logging(capture.supplemental_logging()?.after(change))?,
            Ok(Some(_)) => {}
        }
        let stays =
            "updates and deletes still carry whole old rows, as capture needs binlog_row_image = FULL";
        Ok(Ok(Vec::from_iter((!change.add).then(|| Finding::warning(stays)))))
    }

    fn stand_by(&mut self, capture: &mut Capture) -> Result<()> {
        self.sync(capture)
    }

    /// Each step has stored the resume point that goes with its commits.
    fn close(self: Box<Self>, capture: &mut Capture) -> Result<()> {
        capture.writer.sync()
    }
}
