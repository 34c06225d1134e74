//! Snapshots, a piece at a time, each placed in the log exactly where its rows were true.
//!
//! A view of the table is opened, the binlog is followed up to the view's place and no further, and the piece
//! goes there. So no change is doubled or undone by a piece, with or without a key.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use rowcast_capture::{Capture, Finding, PieceSizer, SnapshotJob};
use rowcast_model::{Audience, ErrorKind, Result, TableName};

use super::piece::{Cursor, Piece};
use super::view::{self, Method, View};
use super::{BUSY_WAIT, MysqlSession};
use crate::config::Config;
use crate::source::binlog::Place;
use crate::source::decode::{Decoder, Window};
use crate::source::describe::{DENIED, MISSING};
use crate::source::server::SHORT_WAITS;
use crate::source::{check, lost_reasons};
use crate::wire::{Connection, SqlError, literal};

const PIECE_TIME: Duration = Duration::from_millis(200);
/// How long a view may stand open while capture catches up with it, and how far behind capture may be.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(2);
const CATCH_UP_BYTES: u64 = 16 << 20;
const RETRY_SOON: Duration = Duration::from_millis(5);
const RETRY_LATER: Duration = Duration::from_secs(1);

pub struct Snapshotter {
    config: Config,
    /// Open only while there are snapshots to take.
    reader: Option<Connection>,
    sizer: PieceSizer,
    not_before: HashMap<String, Instant>,
    /// The tables whose lock could not be had.
    busy: HashSet<String>,
}

enum Outcome {
    Done,
    RetryIn(Duration),
}

impl Snapshotter {
    pub fn new(config: &Config, capture: &Capture) -> Self {
        let sizer = PieceSizer::new(capture.settings.snapshot_piece_rows, PIECE_TIME);
        Self { config: config.clone(), reader: None, sizer, not_before: HashMap::new(), busy: HashSet::new() }
    }

    fn take_reader(&mut self, capture: &Capture) -> Result<Connection> {
        if let Some(reader) = self.reader.take() {
            return Ok(reader);
        }
        let mut reader = Connection::open(&self.config, &capture.stop)?;
        reader.execute(format!(
            "SET {SHORT_WAITS}, character_set_results = binary; SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        ))?;
        Ok(reader)
    }
}

impl MysqlSession {
    /// Logs one piece, if a table is ready for that.
    pub(super) fn advance_snapshots(&mut self, capture: &mut Capture) -> Result<()> {
        let (snapshotter, now) = (&mut self.snapshotter, Instant::now());
        snapshotter.not_before.retain(|_, time| *time > now);
        let Some(job) = capture.next_snapshot(|table| !snapshotter.not_before.contains_key(table))? else {
            if !capture.has_snapshots() {
                snapshotter.reader = None;
                snapshotter.sizer.clear();
                snapshotter.busy.clear();
            }
            return Ok(());
        };
        let Some(passed) = self.decoder.passed().filter(|_| !self.is_in_backlog()) else { return Ok(()) };
        let end = self.decoder.server.end()?;
        if end.file != passed.file
            || end.offset.saturating_sub(passed.offset) > CATCH_UP_BYTES
            || !self.reach(capture, passed)?
        {
            return Ok(());
        }
        let entry = self.decoder.history.with_id(job.table.parse().unwrap_or_default());
        let Some(name) = entry.filter(|entry| entry.is_captured()).map(|entry| entry.name.clone()) else {
            return capture.cancel_snapshots_of(&job.table);
        };
        let mut reader = self.snapshotter.take_reader(capture)?;
        let outcome = match self.try_piece(capture, &mut reader, &name, &job) {
            Err(error) if error.is(&MISSING) => self.give_up(capture, &name, None)?,
            Err(error) if error.is(&DENIED) => self.give_up(capture, &name, Some(error))?,
            Err(error)
                if error.error.kind == ErrorKind::Busy && self.snapshotter.busy.insert(job.table.clone()) =>
            {
                Outcome::RetryIn(RETRY_SOON)
            }
            Err(error) if error.error.kind == ErrorKind::Busy => {
                let message =
                    format!("the snapshot of {name} waits for the table's open transactions or DDL");
                let fix = "end them; on MySQL, a table with no primary key needs a moment with no open write";
                capture.warn_once(Finding::warning(message).with_fix(fix));
                Outcome::RetryIn(RETRY_LATER)
            }
            outcome => {
                outcome.map_err(|error| error.error.during(format_args!("the snapshot of {name} failed")))?
            }
        };
        self.decoder.window = None;
        view::close(&mut reader)?;
        self.snapshotter.reader = Some(reader);
        if let Outcome::RetryIn(delay) = outcome {
            self.snapshotter.not_before.insert(job.table, Instant::now() + delay);
        }
        Ok(())
    }

    /// Follows the binlog to the first end of a group at or after `place`. Returns false if that takes too long.
    fn reach(&mut self, capture: &mut Capture, place: Place) -> Result<bool> {
        self.follow_until(capture, |decoder| decoder.passed() >= Some(place))
    }

    /// Says whether the server has committed all that came before the window.
    fn await_earlier_commits(&mut self, capture: &mut Capture) -> Result<bool> {
        if !self.decoder.server.has_gtids() {
            return self
                .follow_until(capture, |decoder| decoder.window.as_ref().is_none_or(|open| open.is_settled));
        }
        let wait = format!(
            "SELECT WAIT_FOR_EXECUTED_GTID_SET({}, 1)",
            literal(&self.decoder.resume().gtids.to_string())
        );
        Ok(self.decoder.server.sql.one(wait, |row| row.number::<u8>())? == 0)
    }

    fn follow_until(&mut self, capture: &mut Capture, is_there: impl Fn(&Decoder) -> bool) -> Result<bool> {
        let started = Instant::now();
        while self.decoder.is_in_group() || !is_there(&self.decoder) {
            if !self.feed.decode_next(&mut self.decoder, capture)? {
                if started.elapsed() > CATCH_UP_PATIENCE {
                    return Ok(false);
                }
                capture.stop.check()?;
                self.feed.fill(BUSY_WAIT)?;
            }
        }
        Ok(true)
    }

    /// The server has no such table for us. Mostly the binlog is about to say why.
    fn give_up(
        &mut self,
        capture: &mut Capture,
        name: &TableName,
        denial: Option<SqlError>,
    ) -> Result<Outcome> {
        let (version, end) = (self.decoder.history.version, self.decoder.server.end()?);
        if !self.reach(capture, end)? || version != self.decoder.history.version {
            return Ok(Outcome::RetryIn(RETRY_SOON));
        }
        if let Some(denial) = denial {
            return Err(self.decoder.server.explain(name, denial));
        }
        if self.decoder.history.remove(name).is_some_and(|entry| !entry.is_lost) {
            capture.warn_once(Finding::warning(format!("{name} is gone, though the binlog does not say so")));
        }
        self.decoder.store(capture)?;
        Ok(Outcome::Done)
    }

    fn try_piece(
        &mut self,
        capture: &mut Capture,
        reader: &mut Connection,
        name: &TableName,
        job: &SnapshotJob,
    ) -> Result<Outcome, SqlError> {
        let retry = Ok(Outcome::RetryIn(RETRY_SOON));
        let Some(entry) = self.decoder.history.get(name).cloned() else { return retry };
        let Some((definition, storage)) = self.decoder.server.describe(name, Some(&entry.definition))? else {
            return Ok(self.give_up(capture, name, None)?);
        };
        let is_busy = self.snapshotter.busy.contains(&job.table);
        let method = Method::of(&self.decoder.server, &definition, &storage, is_busy);
        // Even a window that follows no table tells of an XA commit, which a view may have too early or too late.
        self.decoder.window = Some(Window::default());
        if method == Method::Window {
            self.decoder.window = Some(Window::new(entry.id, &definition.to_table(entry.id, name).key));
            if !self.await_earlier_commits(capture)? {
                self.snapshotter.busy.remove(&job.table);
                return retry;
            }
        }
        let view = View::open(&mut self.decoder.server, reader, name, &definition, method)?;
        let Some(view) = view.filter(|view| (&view.definition, &view.storage) == (&definition, &storage))
        else {
            return retry;
        };
        if self.decoder.last_group_end > view.place
            || !self.reach(capture, view.place)?
            || self.decoder.history.get(name).is_none_or(|now| now.id != entry.id)
        {
            return retry;
        }
        self.adopt(capture, name, &view)?;
        // What was logged on the way here may have restarted the job, ended it, or put another before it.
        match capture.snapshot_of(&job.table, job.audience)?.zip(self.decoder.window.take()) {
            Some((job, window)) => self.log_piece(capture, reader, name, job, &view, window),
            None => retry,
        }
    }

    /// At the view's place the server's description is right, whatever the history says.
    fn adopt(&mut self, capture: &mut Capture, name: &TableName, view: &View) -> Result<()> {
        let Decoder { server, scope, history, .. } = &mut self.decoder;
        let findings = check::require(check::of_table(server, scope, name, &view.definition))?;
        findings.into_iter().for_each(|warning| capture.warn_once(warning));
        let trusted = history.get(name).filter(|entry| !entry.is_lost);
        if trusted.is_some_and(|entry| !entry.definition.reads_like(&view.definition)) {
            history.want_snapshot(name, lost_reasons::MISFIT);
        }
        history.adopt(name, view.definition.clone(), &mut capture.writer)?;
        if history.charset(&name.schema).is_none() {
            let database =
                server.databases(scope)?.into_iter().find(|(database, _)| *database == name.schema);
            history.set_charset(&name.schema, database.map(|(_, charset)| charset));
        }
        self.decoder.store(capture)
    }

    fn log_piece(
        &mut self,
        capture: &mut Capture,
        reader: &mut Connection,
        name: &TableName,
        mut job: SnapshotJob,
        view: &View,
        window: Window,
    ) -> Result<Outcome, SqlError> {
        let Some(shape) = self.decoder.history.shape(name, &mut capture.writer)? else {
            capture.cancel_snapshots_of(&job.table)?;
            return Ok(Outcome::Done);
        };
        // Changes are not kept waiting behind a long read.
        self.sync(capture)?;
        let (started, is_first) = (Instant::now(), job.cursor.is_none());
        let mut events = capture.begin_piece(&job, &shape)?;
        let mut cursor = Cursor::of(&job, &mut self.decoder.server, name)?;
        // A row that is made within a window is in no piece, so all windows must follow the snapshot's beginning.
        let mut goes_on = view.method == Method::Window && is_first;
        if !goes_on {
            let piece = Piece::new(&mut self.decoder.server, name, view, window)?;
            let (observer, estimate) = (capture.observer.clone(), cursor.estimated_rows);
            let show_progress = |rows| observer.snapshot_progress(name, job.rows + rows, estimate);
            let most_rows = self.snapshotter.sizer.rows(&job);
            let rows;
            (rows, goes_on) =
                piece.read(reader, &mut cursor, most_rows, &shape, &mut events, show_progress)?;
            self.snapshotter.sizer.took(&job, started.elapsed());
            job.rows += rows;
        }
        job.cursor = goes_on.then(|| cursor.to_json());
        let covers_cascades = is_first && job.audience == Audience::ALL;
        capture.commit_piece(events, job, &shape, cursor.estimated_rows)?;
        if covers_cascades {
            self.decoder.history.set_cascaded_from(name, None);
        }
        self.rests.earn(shape.table().id.unwrap_or_default(), started);
        self.decoder.store(capture)?;
        Ok(Outcome::Done)
    }
}
