//! One reader's loop: follow the schema, log the journal, take snapshots, release what is synced.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rowcast_capture::{
    Capture, CapturedTable, Finding, Milestones, PieceSizer, Session, StopFlag, SupplementalChange,
};
use rowcast_model::{Error, ErrorKind, Filter, Naming, Result, Scn};

use super::batch::Batch;
use super::coverage;
use super::definition::{self, Definition};
use super::journal::{self, Resume, View};
use super::known::KnownTables;
use super::objects::{self, BRIEF_WAIT, locked, reading};
use super::readers::{self, Lease, Wants};
use super::snapshot::{self, PIECE_TIME};
use super::watch::Watch;
use crate::config::Config;
use crate::wire::{Connection, Options};

/// How long one transaction reads the journal. While it is open, the database keeps old versions of all rows.
const SLICE: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
const RELEASE_EVERY: Duration = Duration::from_secs(1);
const CLOSING_PATIENCE: Duration = Duration::from_secs(5);
/// On Firebird 3 it keeps no old versions of rows. Later versions do, so it lasts only a slice.
const IDLING: Options = Options { is_read_only: true, ..Options::READ_COMMITTED };

pub struct FirebirdSession {
    config: Arc<Config>,
    pub(super) connection: Connection,
    pub(super) reader: String,
    pub(super) is_durable: bool,
    /// False also where the next session will take the registration over.
    pub(super) is_registered: bool,
    lease: Option<Lease>,
    pub(super) resume: Resume,
    pub(super) watch: Watch,
    pub(super) tables: KnownTables,
    pub(super) old_filter: Option<Filter>,
    /// The cut that is being caught up with.
    backlog: Option<View>,
    has_new_coverage: bool,
    has_goal: bool,
    /// The schema is to be looked at before the next cut.
    must_look: bool,
    /// Whether the last step found nothing to do.
    is_idle: bool,
    idling_at: Instant,
    changed_at: Instant,
    sizer: PieceSizer,
    milestones: Milestones,
    released: i64,
    release_at: Instant,
}

impl FirebirdSession {
    pub fn start(config: Arc<Config>, capture: &mut Capture) -> Result<Self> {
        let (reader, is_durable) = (capture.writer.log().id().to_string(), capture.settings.is_durable);
        let mut session = Self {
            connection: Connection::connect(&config, &capture.stop)?,
            lease: (!is_durable).then(|| Lease::keep(Arc::clone(&config), reader.clone())).transpose()?,
            watch: Watch::new(Arc::clone(&config), definition::resolve(&capture.settings.filter)),
            config,
            reader,
            is_durable,
            is_registered: false,
            resume: Resume::default(),
            tables: KnownTables::default(),
            old_filter: None,
            backlog: None,
            has_new_coverage: true,
            has_goal: false,
            must_look: false,
            is_idle: false,
            idling_at: Instant::now(),
            changed_at: Instant::now(),
            sizer: PieceSizer::new(capture.settings.snapshot_piece_rows, PIECE_TIME),
            milestones: Milestones::default(),
            released: 0,
            release_at: Instant::now(),
        };
        session.find_start(capture).map_err(|error| session.explain(error))?;
        session.milestones.push(capture.writer.head().scn, session.resume.cut);
        capture.snapshot_all_once(session.watch.ours().map(|cover| cover.definition.stored_name.clone()))?;
        let existing = reading(&mut session.connection, definition::table_names)?;
        let unmatched = Finding::unmatched(&session.watch.filter, existing.iter().map(|(_, name)| name));
        let order =
            reading(&mut session.connection, |c| super::check::earlier_triggers(c, &session.watch.filter))?;
        unmatched.into_iter().chain(order).for_each(|warning| capture.warn_once(warning));
        Ok(session)
    }

    fn advance(&mut self, capture: &mut Capture) -> Result<()> {
        if self.backlog.is_none() {
            let has_news = self.peek()?;
            let is_urgent = std::mem::take(&mut self.must_look);
            self.has_new_coverage |= self.watch.follow(&mut self.connection, capture, is_urgent)?;
            let has_piece = capture.next_snapshot(|table| self.watch.is_ready(table))?.is_some();
            self.is_idle = !(has_news || self.has_new_coverage || self.has_goal || has_piece);
        }
        if !self.is_idle {
            self.read(capture)?;
        }
        capture.writer.sync()?;
        self.release_if_due(capture)
    }

    /// Asks many times in one transaction, as each new one costs the server a write.
    fn peek(&mut self) -> Result<bool> {
        if !self.connection.is_in_transaction() || self.idling_at.elapsed() > SLICE {
            self.connection.begin(IDLING)?;
            self.idling_at = Instant::now();
        }
        let view = self.resume.view(&mut self.connection, &self.reader)?;
        self.connection.forget_statements();
        Ok(view.has_uncut_rows || view.last_cut > self.resume.cut)
    }

    /// Logs cuts for a while. If that reaches the last one, it goes on to the tables and to a piece of a snapshot.
    fn read(&mut self, capture: &mut Capture) -> Result<()> {
        let (started, mut is_view_at_end) = (Instant::now(), self.backlog.is_none());
        self.connection.begin(BRIEF_WAIT)?;
        let Some(view) = self.backlog.take().map_or_else(|| self.cut(), |view| Ok(Some(view)))? else {
            return Ok(());
        };
        while self.resume.cut < view.last_cut {
            is_view_at_end &= self.read_cut(&view, capture)?;
            if started.elapsed() > SLICE && self.resume.cut < view.last_cut {
                self.backlog = Some(view);
                return Ok(self.connection.commit()?);
            }
        }
        if std::mem::take(&mut self.has_new_coverage) {
            self.adopt_tables(capture)?;
        }
        // A goal that was set during a backlog needs a later cut.
        self.has_goal &= self.must_look;
        if is_view_at_end && !self.must_look {
            self.take_piece(capture)?;
        }
        Ok(self.connection.commit()?)
    }

    /// Has the open transaction see the journal end with a cut. `None` if another reader got in between.
    fn cut(&mut self) -> Result<Option<View>> {
        let mut view = self.resume.view(&mut self.connection, &self.reader)?;
        if view.has_uncut_rows {
            view.last_cut = match journal::make_cut(&mut self.connection) {
                Err(error) if error.kind == ErrorKind::Busy => {
                    self.connection.roll_back();
                    return Ok(None);
                }
                made => made?.0,
            };
            // This keeps the snapshot.
            self.connection.run("COMMIT RETAIN")?;
        }
        Ok(Some(view))
    }

    /// Returns whether the transaction is still the same.
    fn read_cut(&mut self, view: &View, capture: &mut Capture) -> Result<bool> {
        let (cut, mut slice_at, mut is_same) = (self.resume.cut + 1, Instant::now(), true);
        let mut batch = Batch::begin(&mut self.connection, &self.tables, cut, view.zone)?;
        while batch.read_page(&mut self.connection, capture)? {
            if slice_at.elapsed() > SLICE {
                self.connection.commit()?;
                self.connection.begin(Options::READ_ONLY_SNAPSHOT)?;
                (slice_at, is_same) = (Instant::now(), false);
            }
        }
        let lost =
            || Error::gap("changes of the Firebird database were missed: rows of its journal were deleted");
        (self.resume.cut, self.resume.token) = (cut, batch.finish(capture)?.ok_or_else(lost)?);
        self.milestones.push(capture.writer.head().scn, cut);
        self.changed_at = Instant::now();
        self.resume.store(capture).map(|()| is_same)
    }

    fn take_piece(&mut self, capture: &mut Capture) -> Result<()> {
        let Some(job) = capture.next_snapshot(|table| self.watch.is_ready(table))? else {
            self.sizer.clear();
            return Ok(());
        };
        let Some(known) = self.tables.named(&job.table) else {
            return capture.cancel_snapshots_of(&job.table);
        };
        let outcome = snapshot::take_piece(&mut self.connection, known, job, &mut self.sizer, capture);
        match outcome {
            Err(error) if error.kind != ErrorKind::Failed => Err(error),
            // DDL is not isolated: the statement met the table as it is now.
            Err(_) if self.connection.is_open() && self.watch.has_new_schema(&mut self.connection)? => {
                self.must_look = true;
                Ok(())
            }
            outcome => outcome
                .map_err(|error| error.during(format_args!("cannot read {}", known.note.definition.name))),
        }
    }

    /// Call only when the log is synced.
    fn release_if_due(&mut self, capture: &Capture) -> Result<()> {
        if Instant::now() >= self.release_at && self.release(capture)? {
            self.release_at = Instant::now() + RELEASE_EVERY;
        }
        Ok(())
    }

    /// Returns false if rows are left to purge.
    fn release(&mut self, capture: &Capture) -> Result<bool> {
        let cut =
            self.milestones.position_at(capture.release_limit.unwrap_or(Scn(u64::MAX))).min(self.resume.cut);
        if cut <= self.released {
            return Ok(true);
        }
        let outcome = self.connection.transact(BRIEF_WAIT, |connection| {
            objects::lock(connection)?;
            readers::acknowledge(connection, &self.reader, cut)?;
            readers::end_with_the_leases(connection)?;
            journal::purge(connection)
        });
        let is_done =
            outcome.or_else(|error| if error.kind == ErrorKind::Busy { Ok(false) } else { Err(error) })?;
        self.released = if is_done { cut } else { self.released };
        Ok(is_done)
    }

    /// The session's own connection ends with a stop, or an error.
    fn reconnect(&mut self) -> Result<()> {
        Connection::connect(&self.config, &StopFlag::default()).map(|connection| self.connection = connection)
    }

    /// Unregisters, and removes what no other reader needs.
    fn leave(&mut self) -> Result<()> {
        (self.is_registered, self.lease) = (false, None);
        self.reconnect()?;
        let connection = &mut self.connection;
        if objects::installation(connection)?.is_none() {
            return Ok(());
        }
        readers::unregister(connection, &self.reader)?;
        let was_last = locked(connection, |connection| {
            let was_last = Wants::of_all(connection)?.is_empty();
            if was_last {
                objects::retire(connection)?
            } else {
                journal::purge(connection).map(drop)?
            }
            Ok(was_last)
        })?;
        if was_last {
            objects::drop_all(connection, &StopFlag::default()).map(drop)
        } else {
            coverage::renew(connection).map(drop)
        }
    }

    /// Other readers tidy up after a lease that has run out, and the next session makes up for it.
    fn explain(&mut self, mut error: Error) -> Error {
        if error.kind == ErrorKind::Gap && self.lease.as_ref().is_some_and(Lease::may_have_run_out) {
            error = journal::lease_has_run_out();
        }
        self.is_registered &= !matches!(error.kind, ErrorKind::Busy | ErrorKind::Unreachable);
        error
    }
}

impl Session for FirebirdSession {
    fn step(&mut self, capture: &mut Capture) -> Result<()> {
        if !self.has_goal && self.backlog.is_none() && (self.is_idle || !capture.has_snapshots()) {
            std::thread::park_timeout((self.changed_at.elapsed() / 50).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
        self.advance(capture).map_err(|error| self.explain(error))
    }

    fn set_goal(&mut self, _: &mut Capture) -> Result<()> {
        (self.has_goal, self.must_look, self.changed_at) = (true, true, Instant::now());
        Ok(())
    }

    fn has_reached_goal(&self) -> bool {
        !self.has_goal
    }

    fn naming(&self) -> Naming {
        definition::naming()
    }

    fn tables(&mut self, _: &mut Capture) -> Result<Vec<CapturedTable>> {
        // A snapshot of one of them may be requested next, and must find it covered.
        self.must_look = true;
        let listed = |definition: Definition| CapturedTable {
            columns: definition.table().columns.into_iter().map(|column| column.name).collect(),
            job_name: definition.stored_name,
            name: definition.name,
            unreadable: None,
        };
        let all =
            reading(&mut self.connection, |connection| Definition::read_all(connection, &self.watch.filter));
        Ok(all.map_err(|error| self.explain(error))?.into_iter().map(listed).collect())
    }

    fn set_supplemental_logging(
        &mut self,
        capture: &mut Capture,
        change: &SupplementalChange,
    ) -> Result<Result<Vec<Finding>>> {
        self.has_new_coverage = true;
        self.change_logging(capture, change).map_err(|error| self.explain(error))
    }

    fn stand_by(&mut self, capture: &mut Capture) -> Result<()> {
        self.connection.roll_back();
        capture.writer.sync()?;
        self.release_if_due(capture).map_err(|error| self.explain(error))
    }

    fn close(mut self: Box<Self>, capture: &mut Capture) -> Result<()> {
        capture.writer.sync()?;
        if !self.is_durable {
            return self.leave().or_else(|error| {
                capture.warn_once(Finding { level: rowcast_capture::Level::Warning, ..error.into() });
                Ok(())
            });
        }
        // After a stop, the log may have dropped the last cuts that we read.
        let Some(synced) = Resume::load(capture)? else { return Ok(()) };
        self.resume = synced;
        let started = Instant::now();
        if capture.stop.is_raised() && self.reconnect().is_err() {
            // The next run releases what this one could not.
            return Ok(());
        }
        while !self.release(capture)? && started.elapsed() < CLOSING_PATIENCE {}
        Ok(())
    }
}

impl Drop for FirebirdSession {
    fn drop(&mut self) {
        if !self.is_durable && self.is_registered {
            // An error is already on its way to the user, and the lease runs out by itself.
            let _ = self.leave();
        }
    }
}
