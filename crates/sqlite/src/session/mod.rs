//! One reader's loop: follow the schema, log the journal, take snapshots, release what is synced.

mod release;

use std::time::{Duration, Instant, SystemTime};

use rowcast_capture::{Capture, CapturedTable, Finding, Milestones, Session, SupplementalChange};
use rowcast_model::{Naming, Result};

use crate::batch::{Batch, commit_at_next_scn, drop_table_ddl};
use crate::coverage::Coverage;
use crate::database::{Database, Patience};
use crate::failure::{Failure, Outcome};
use crate::journal::Anchor;
use crate::layouts::{Layouts, Origin};
use crate::readers::Reader;
use crate::reading::{Reading, SLICE};
use crate::releases::Releases;
use crate::schema::{self, Definition, Schema, table_name};
use crate::snapshot::{self, Snapshots};
use crate::start::{self, Resume};
use crate::supplemental;
use crate::suspects::{self, Span};
use crate::watch::Watch;

/// Well inside a lease, which cannot be renewed during a read.
const LONGEST_SLICE: Duration = Duration::from_secs(5);

pub struct SqliteSession {
    database: Database,
    reader: Reader,
    resume: Resume,
    layouts: Layouts,
    snapshots: Snapshots,
    watch: Watch,
    /// The schema version that the triggers are known to fit.
    covered_version: Option<i64>,
    /// Whether all that was committed when the goal was set is in the log.
    is_caught_up: bool,
    slice: Duration,
    releases: Releases,
    milestones: Milestones,
    has_left: bool,
}

impl SqliteSession {
    pub fn start(database: Database, capture: &mut Capture) -> Outcome<Self> {
        let filter = schema::resolve_filter(&capture.settings.filter);
        let reader = Reader::new(capture.writer.log().id().to_string(), capture.settings.is_durable);
        database.read(Patience::Of(capture), || {
            database.execute_batch(suspects::TEMPORARY_TABLES)?;
            Ok(database.execute_batch(snapshot::TEMPORARY_TABLES)?)
        })?;
        let (resume, schema) = match Resume::load(capture)? {
            Some(_) if !reader.is_durable => start::rejoin(&database, &reader, &filter, capture)?,
            Some(resume) => {
                let schema = start::come_back(&database, &reader, &filter, &resume, capture)?;
                (resume, schema)
            }
            None => start::join(&database, &reader, &filter, capture)?,
        };
        capture.snapshot_all_once(schema.tables_in(&filter).map(str::to_owned))?;
        schema.warnings(&filter).into_iter().for_each(|warning| capture.warn_once(warning));
        let mut milestones = Milestones::default();
        milestones.push(capture.writer.head().scn, resume.anchor.id);
        Ok(Self {
            releases: Releases::new(Instant::now()),
            milestones,
            database,
            reader,
            resume,
            layouts: Layouts::new(filter),
            snapshots: Snapshots::default(),
            watch: Watch::new(),
            covered_version: None,
            is_caught_up: false,
            slice: SLICE,
            has_left: false,
        })
    }

    fn advance(&mut self, capture: &mut Capture) -> Outcome<()> {
        let may_have_changed = self.watch.may_have_changed(&self.database)?;
        let is_snapshotting = capture.has_snapshots() || self.snapshots.needs_journal_after().is_some();
        if may_have_changed || !self.is_caught_up || is_snapshotting {
            while !self.read(capture)? {
                self.database.write(Patience::Of(capture), || {
                    self.reader.verify(&self.database, &self.resume.database_id, self.resume.anchor)?;
                    Coverage::renew(&self.database, Origin::Created)
                })?;
            }
        }
        capture.writer.sync()?;
        self.release_if_due(capture)
    }

    /// Logs what the journal holds, then a piece of a snapshot. Does nothing and returns false if the
    /// triggers must be renewed first.
    fn read(&mut self, capture: &mut Capture) -> Outcome<bool> {
        let database = &self.database;
        let mut reading = Reading::begin(database, &self.reader, &self.resume, self.slice, capture)?;
        self.watch.is_wal = database.is_wal()?;
        let schema_version = database.schema_version()?;
        let is_new_schema = self.covered_version != Some(schema_version);
        if is_new_schema {
            let coverage = Coverage::survey(database, Origin::Created)?;
            if !coverage.is_complete() {
                return Ok(false);
            }
            coverage
                .schema
                .warnings(&self.layouts.filter)
                .into_iter()
                .for_each(|found| capture.warn_once(found));
            self.layouts.set_live(coverage.kept);
            self.covered_version = Some(schema_version);
        }

        let anchor = Anchor::at_end(database)?;
        let has_stable_rowids = schema_version == self.resume.schema_version;
        if anchor != self.resume.anchor || !has_stable_rowids {
            let span = Span { end: anchor.id, schema_version, has_stable_rowids };
            Batch::read(&mut reading, &mut self.layouts, capture, self.resume.anchor.id, span)?
                .commit(capture)?;
            (self.resume.anchor, self.resume.schema_version) = (anchor, schema_version);
            self.resume.store(capture)?;
            self.milestones.push(capture.writer.head().scn, anchor.id);
        }
        if is_new_schema {
            self.layouts.meet_live(database, &mut capture.writer)?;
        }
        self.is_caught_up = true;

        // A piece must be read in the transaction that found the journal's end. If writers keep us from
        // getting there within one slice, the slices grow until we do.
        let is_starved = reading.was_cut && capture.has_snapshots();
        self.slice = if is_starved { (self.slice * 2).min(LONGEST_SLICE) } else { SLICE };
        if !reading.was_cut {
            self.snapshots.take_piece(database, &self.reader, &mut self.layouts, &self.resume, capture)?;
        }
        database.end()?;
        Ok(true)
    }

    /// After a lease has run out, the journal may hold half a transaction, so all of it is skipped.
    fn start_over(&mut self, capture: &mut Capture) -> Outcome<()> {
        let filter = self.layouts.filter.clone();
        let (resume, schema) = start::rejoin(&self.database, &self.reader, &filter, capture)?;
        let mut drops = capture.writer.begin();
        for table in self.layouts.live_tables().filter(|table| !schema.has_table(table)) {
            drops.ddl(&drop_table_ddl(table))?;
        }
        commit_at_next_scn(&mut capture.writer, drops, SystemTime::now().into())?;
        (self.resume, self.layouts, self.snapshots) = (resume, Layouts::new(filter), Snapshots::default());
        (self.covered_version, self.is_caught_up) = (None, false);
        self.releases = Releases::new(Instant::now());
        self.milestones = Milestones::default();
        self.milestones.push(capture.writer.head().scn, self.resume.anchor.id);
        Ok(capture.writer.sync()?)
    }

    fn settle(&mut self, outcome: Outcome<()>, capture: &mut Capture) -> Result<()> {
        match outcome {
            Err(Failure::Lapsed) => self.start_over(capture),
            outcome => outcome,
        }
        .map_err(|failure| failure.explain(&self.database.path))
    }
}

impl Session for SqliteSession {
    fn step(&mut self, capture: &mut Capture) -> Result<()> {
        if self.is_caught_up && !capture.has_snapshots() {
            let until_purge = self.releases.pause(Instant::now()).unwrap_or(Duration::MAX);
            std::thread::park_timeout(self.watch.pause().min(until_purge));
        }
        let outcome = self.advance(capture);
        self.settle(outcome, capture)
    }

    fn set_goal(&mut self, _: &mut Capture) -> Result<()> {
        // The next batch runs to the journal's end, which is at or past where it ends now.
        self.is_caught_up = false;
        // More requests tend to follow, and each waits for a step to end.
        self.watch.stir();
        Ok(())
    }

    fn has_reached_goal(&self) -> bool {
        self.is_caught_up
    }

    fn naming(&self) -> Naming {
        schema::naming()
    }

    fn tables(&mut self, capture: &mut Capture) -> Result<Vec<CapturedTable>> {
        let (database, filter) = (&self.database, std::slice::from_ref(&self.layouts.filter));
        let schema = database.read(Patience::Of(capture), || Schema::read(database, filter));
        let listed = |table: Definition| CapturedTable {
            name: table_name(&table.name),
            job_name: table.name,
            columns: table.columns.into_iter().map(|column| column.name).collect(),
            unreadable: None,
        };
        Ok(schema
            .map_err(|failure| failure.explain(&database.path))?
            .tables
            .into_iter()
            .map(listed)
            .collect())
    }

    fn set_supplemental_logging(
        &mut self,
        capture: &mut Capture,
        change: &SupplementalChange,
    ) -> Result<Result<Vec<Finding>>> {
        // The watch does not see our own writes.
        self.is_caught_up = false;
        let Self { database, reader, resume, layouts, .. } = self;
        match supplemental::change(database, reader, resume, &layouts.filter, capture, change) {
            Err(failure) if failure.is_busy() => Ok(Err(failure.explain(&database.path))),
            outcome => outcome.map_err(|failure| failure.explain(&database.path)),
        }
    }

    fn stand_by(&mut self, capture: &mut Capture) -> Result<()> {
        capture.writer.sync()?;
        let outcome = self.release_if_due(capture);
        self.settle(outcome, capture)
    }

    fn close(mut self: Box<Self>, capture: &mut Capture) -> Result<()> {
        capture.writer.sync()?;
        match if self.reader.is_durable { self.release_all(capture) } else { self.leave() } {
            // The next run releases what this one could not.
            Err(failure) if failure.is_busy() && self.reader.is_durable => Ok(()),
            Err(failure) if failure.is_busy() => {
                let path = self.database.path.display();
                capture.warn_once(
                    Finding::warning(format!(
                        "{path} is locked, so Rowcast's triggers stay in it, and go idle"
                    ))
                    .with_fix("run `rowcast uninstall` on it to remove them"),
                );
                Ok(())
            }
            outcome => outcome.map_err(|failure| failure.explain(&self.database.path)),
        }
    }
}

impl Drop for SqliteSession {
    fn drop(&mut self) {
        if !self.reader.is_durable && !self.has_left {
            // An error is already on its way to the user, and the lease runs out by itself.
            let _ = self.leave();
        }
    }
}
