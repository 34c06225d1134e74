//! Snapshots, a piece at a time, each placed in the log exactly where its rows were true.
//!
//! A piece is read in one ordinary snapshot of the database, which sees some of the stream's
//! transactions and not others. Before reading, we follow the stream past all that it sees:
//!
//! ```text
//!  stream:  seen  seen  other │ unseen  other  unseen ┊ barrier
//!                             └ the piece goes here; what follows is held back until it is logged
//! ```
//!
//! Commit order and visibility can differ for a moment. If a seen change of the table comes after an
//! unseen one there is no right place, and we try again. So no change is ever doubled or undone by a
//! piece, with or without a key; and no writer is blocked, and no second slot is needed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rowcast_capture::{Capture, PieceSizer};
use rowcast_model::{Audience, Error, Result};

use super::PostgresSession;
use super::piece::{Cursor, PieceQuery};
use super::tables::job_name;
use crate::catalog::{Oid, TableFacts, Visibility, barrier, describe};
use crate::config::Config;
use crate::decode::Committed;
use crate::server::Server;
use crate::wire::error::{
    DEADLOCK, INSUFFICIENT_PRIVILEGE, LOCK_NOT_AVAILABLE, UNDEFINED_SCHEMA, UNDEFINED_TABLE,
};
use crate::wire::{Connection, literal};

const PIECE_TIME: Duration = Duration::from_millis(200);
/// How long the reading transaction may stand open while the stream catches up.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(2);
const MOST_HELD_BYTES: usize = 8 << 20;
const RETRY_SOON: Duration = Duration::from_millis(5);
const RETRY_LATER: Duration = Duration::from_millis(200);

pub struct Snapshotter {
    config: Config,
    /// Open only while there are snapshots to take.
    reader: Option<Connection>,
    sizer: PieceSizer,
    not_before: HashMap<Oid, Instant>,
    /// For each table, the transactions that were writing it when its snapshot was first tried.
    early_writers: HashMap<Oid, Vec<String>>,
}

/// A transaction in which a piece can be read.
struct View {
    visibility: Visibility,
    facts: Option<TableFacts>,
    estimated_rows: Option<u64>,
}

impl Snapshotter {
    pub fn new(config: &Config, capture: &Capture) -> Self {
        let sizer = PieceSizer::new(capture.settings.snapshot_piece_rows, PIECE_TIME);
        Self {
            config: config.clone(),
            reader: None,
            sizer,
            not_before: HashMap::new(),
            early_writers: HashMap::new(),
        }
    }

    /// Call when a table's snapshot may have been asked for anew.
    pub fn forget_writers(&mut self, table: Oid) {
        self.early_writers.remove(&table);
    }

    /// Publishing a table does not wait for its writers, and what they wrote until then is not in the
    /// stream. So the snapshot must see them commit.
    fn early_writers_are_done(&mut self, sql: &mut Connection, table: &TableFacts) -> Result<bool> {
        let leaves = table.leaf_oids();
        let writers: Vec<String> = sql.all(&format!(
            "SELECT to_json(virtualtransaction) FROM pg_locks WHERE mode = 'RowExclusiveLock' AND relation = ANY (ARRAY{leaves:?}::oid[])
               AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        ))?;
        let early = self.early_writers.entry(table.oid).or_insert_with(|| writers.clone());
        early.retain(|writer| writers.contains(writer));
        Ok(early.is_empty())
    }
}

impl PostgresSession {
    /// Logs one piece, if a table is ready for that.
    pub(super) fn advance_snapshots(&mut self, capture: &mut Capture) -> Result<()> {
        let now = Instant::now();
        self.snapshotter.not_before.retain(|_, time| *time > now);
        let oid_of = |job_name: &str| job_name.parse::<Oid>().unwrap_or_default();
        let is_ready = |job_name: &str| !self.snapshotter.not_before.contains_key(&oid_of(job_name));
        let Some(job) = capture.next_snapshot(is_ready)? else {
            if !capture.has_snapshots() {
                self.snapshotter.reader = None;
                self.snapshotter.early_writers.clear();
                self.snapshotter.sizer.clear();
            }
            return Ok(());
        };
        let oid = oid_of(&job.table);
        let Some(table) = self.tables.known.get(&oid).cloned() else {
            // A snapshot may be asked of a table so new that the stream has yet to reach it.
            if !describe(&mut self.sql, oid)?.is_some_and(|table| self.tables.is_captured(&table)) {
                return capture.cancel_snapshots_of(&job.table);
            }
            self.watch.hurry();
            self.snapshotter.not_before.insert(oid, now + RETRY_LATER);
            return Ok(());
        };
        let must_wait = job.cursor.is_none()
            && !job.was_requested()
            && !self.snapshotter.early_writers_are_done(&mut self.sql, &table)?;
        let retry_after =
            if must_wait { Some(RETRY_LATER) } else { self.try_piece(capture, &table, job.audience)? };
        self.snapshotter.not_before.extend(retry_after.map(|delay| (table.oid, Instant::now() + delay)));
        Ok(())
    }

    /// Returns when to try again, if the piece could not be taken.
    fn try_piece(
        &mut self,
        capture: &mut Capture,
        table: &TableFacts,
        audience: Audience,
    ) -> Result<Option<Duration>> {
        let mut reader = match self.snapshotter.reader.take() {
            Some(reader) => reader,
            None => Connection::open(&self.snapshotter.config, &capture.stop)?,
        };
        let (mut held, latest_start) = (Vec::new(), self.clock.latest());
        let retry_after = match self.open_view(&mut reader, table)? {
            None => Some(RETRY_LATER),
            Some(view) if !self.reach_view(capture, table.oid, &view.visibility, &mut held)? => {
                Some(RETRY_SOON)
            }
            // A stream that starts after the piece's place would not get it.
            Some(_) if held.first().is_some_and(|next| next.start < latest_start) => Some(RETRY_SOON),
            Some(View { facts: Some(facts), estimated_rows, .. })
                if self.tables.known.get(&table.oid) == Some(&facts) =>
            {
                capture.writer.advance(held.first().map_or(self.feed.passed, |next| next.start));
                self.log_piece(capture, &mut reader, &facts, audience, estimated_rows)?;
                None
            }
            // The table is not as we know it, and that may call for a new start.
            Some(_) => {
                self.watch.hurry();
                Some(RETRY_LATER)
            }
        };
        reader.execute("ROLLBACK")?;
        self.snapshotter.reader = Some(reader);
        held.into_iter().try_for_each(|commit| self.log_commit(capture, commit))?;
        Ok(retry_after)
    }

    fn open_view(&mut self, reader: &mut Connection, table: &TableFacts) -> Result<Option<View>> {
        // The lock comes before the snapshot, to which a table rewritten after it would look empty.
        let opened = reader.one::<(Visibility, Oid, f64)>(&format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
             SET LOCAL lock_timeout = '100ms';
             LOCK TABLE {} IN ACCESS SHARE MODE;
             SELECT json_build_array({}, {}::regclass::oid::int8, (
                 SELECT coalesce(sum(greatest(reltuples, 0)), 0) FROM pg_class WHERE oid = ANY (ARRAY{:?}::oid[])))",
            table.own_rows(),
            Visibility::SQL,
            literal(table.name.quoted()),
            table.leaf_oids(),
        ));
        match opened {
            Ok((visibility, oid, rows)) => Ok(Some(View {
                visibility,
                facts: describe(reader, oid)?,
                estimated_rows: (rows >= 1.0).then_some(rows as u64),
            })),
            Err(error) if error.is(&[LOCK_NOT_AVAILABLE, DEADLOCK, UNDEFINED_TABLE, UNDEFINED_SCHEMA]) => {
                Ok(None)
            }
            Err(error) => Err(self.snapshot_error(table, error)),
        }
    }

    /// Follows the stream until the log is at the view's place, holding back what comes after it.
    /// Returns false if there is no such place, or it takes too long to reach.
    fn reach_view(
        &mut self,
        capture: &mut Capture,
        table: Oid,
        view: &Visibility,
        held: &mut Vec<Committed>,
    ) -> Result<bool> {
        if !self.watch.all_logged_are_seen(table, view) {
            return Ok(false);
        }
        let (end, started) = (barrier(&mut self.sql)?, Instant::now());
        self.feed.stream.ask_position()?;
        let mut held_bytes = 0;
        while self.feed.passed < end {
            let Some(commit) = self.feed.next_commit(capture, &mut self.sql, &mut self.tables)? else {
                if started.elapsed() > CATCH_UP_PATIENCE {
                    return Ok(false);
                }
                if self.feed.passed < end {
                    self.feed.fill(super::BUSY_WAIT, &mut self.sql)?;
                }
                continue;
            };
            let (writes, is_seen) = (commit.effects.written.contains(&table), view.sees(commit.xid));
            // Later rows are decoded by what DDL says, so that cannot be held back.
            let has_ddl = commit.effects.changes_facts();
            let alters = commit.effects.altered().any(|oid| oid == table);
            if held.is_empty() && (is_seen || !(writes || alters)) {
                self.log_commit(capture, commit)?;
                continue;
            }
            held_bytes += commit.events.unpooled_bytes();
            held.push(commit);
            if (writes && is_seen) || has_ddl || held_bytes > MOST_HELD_BYTES {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn log_piece(
        &mut self,
        capture: &mut Capture,
        reader: &mut Connection,
        table: &TableFacts,
        audience: Audience,
        estimated_rows: Option<u64>,
    ) -> Result<()> {
        // What was logged on the way here may have restarted the job, ended it, or put another before it.
        let Some(mut job) = capture.snapshot_of(&job_name(table.oid), audience)? else { return Ok(()) };
        let shape = self.tables.shapes.of_facts(table, &mut self.sql, &mut capture.writer)?;
        let query = PieceQuery::new(reader, table, &shape)?;
        // Changes are not kept waiting behind a long read.
        self.sync(capture)?;
        let mut piece = capture.begin_piece(&job, &shape.shape)?;
        let (started, observer) = (Instant::now(), capture.observer.clone());
        let mut show_progress =
            |rows| observer.snapshot_progress(&table.name, job.rows + rows, estimated_rows);
        let read = query.read(
            reader,
            &shape,
            Cursor::of(&job)?,
            self.snapshotter.sizer.rows(&job),
            &mut piece,
            &mut show_progress,
        );
        let (rows, next) = read.map_err(|error| self.snapshot_error(table, error))?;
        self.snapshotter.sizer.took(&job, started.elapsed());
        (job.rows, job.cursor) = (job.rows + rows, None);
        next.into_iter().for_each(|next| next.save_in(&mut job));
        capture.commit_piece(piece, job, &shape.shape, estimated_rows)
    }

    fn snapshot_error(&mut self, table: &TableFacts, error: crate::wire::SqlError) -> Error {
        let explain = |sql: &mut Connection| Server::read(sql).ok()?.unreadable(sql, &[table]).ok()?.pop();
        let explained = if error.is(&[INSUFFICIENT_PRIVILEGE]) { explain(&mut self.sql) } else { None };
        explained.map_or_else(
            || error.error.during(format_args!("the snapshot of {} failed", table.name)),
            Error::from,
        )
    }
}
